rule train_system:
    """Train and adapt the acoustic model of one system on one fold."""
    input:
        plan.bind_inputs("train_system"),
    output:
        directory(paths.ACOUSTIC_MODELS),
    log:
        paths.get_log_path(paths.ACOUSTIC_MODELS),
    threads: plan.get_training_threads
    resources:
        mem_mb=1800,
        runtime=240,
    params:
        **plan.bind_params("train_system"),
    shell:
        STEP_COMMAND


rule tune_system:
    """Give one system its grammar or language model, and tune its weights on one fold."""
    input:
        plan.bind_inputs("tune_system"),
    output:
        directory(paths.MODELS),
    log:
        paths.get_log_path(paths.MODELS),
    resources:
        mem_mb=1800,
        runtime=240,
    params:
        **plan.bind_params("tune_system"),
    shell:
        STEP_COMMAND


rule export_system:
    """Copy a trained system to a model directory for `speechread recognize`."""
    input:
        plan.bind_inputs("export_system"),
    output:
        directory(paths.EXPORT),
    log:
        paths.get_log_path(paths.EXPORT),
    localrule: True
    resources:
        mem_mb=500,
        runtime=10,
    params:
        **plan.bind_params("export_system"),
    shell:
        STEP_COMMAND
