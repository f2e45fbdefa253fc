rule compose_pairs:
    """Compose two-speaker clips from a fold's dev clips, and from its test clips."""
    input:
        plan.bind_inputs("compose_pairs"),
    output:
        directory(paths.PAIRS),
    log:
        paths.get_log_path(paths.PAIRS),
    resources:
        mem_mb=1500,
        runtime=120,
    params:
        **plan.bind_params("compose_pairs"),
    shell:
        STEP_COMMAND
