rule train_tracker:
    """Fit a trainable tracker."""
    input:
        plan.bind_inputs("train_tracker"),
    output:
        paths.TRACKER,
    log:
        paths.get_log_path(paths.TRACKER),
    resources:
        mem_mb=1500,
        runtime=120,
    params:
        **plan.bind_params("train_tracker"),
    shell:
        STEP_COMMAND


rule track_lips:
    """Track the mouth in one shard. No other rule decodes its video."""
    input:
        plan.bind_inputs("track_lips"),
    output:
        paths.TRACKS,
    log:
        paths.get_log_path(paths.TRACKS),
    priority: 1  # the longest jobs start first, so that no core idles at the end
    resources:
        mem_mb=1500,
        runtime=240,
    params:
        **plan.bind_params("track_lips"),
    shell:
        STEP_COMMAND
