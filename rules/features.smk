rule make_features:
    """Compute one feature for one shard."""
    input:
        plan.bind_inputs("make_features"),
    output:
        directory(paths.FEATURES),
    log:
        paths.get_log_path(paths.FEATURES),
    resources:
        mem_mb=1500,
        runtime=120,
    params:
        **plan.bind_params("make_features"),
    shell:
        STEP_COMMAND


rule write_media:
    """Write the input clips of a user's feature rule."""
    input:
        plan.bind_inputs("write_media"),
    output:
        directory(paths.MEDIA),
    log:
        paths.get_log_path(paths.MEDIA),
    resources:
        mem_mb=1500,
        runtime=120,
    params:
        **plan.bind_params("write_media"),
    shell:
        STEP_COMMAND
