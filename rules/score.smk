rule write_columns:
    """Write the corpus' extra columns, by which scores are grouped."""
    input:
        plan.bind_inputs("write_columns"),
    output:
        paths.COLUMNS,
    log:
        paths.get_log_path(paths.COLUMNS),
    localrule: True
    resources:
        mem_mb=1500,
        runtime=20,
    params:
        **plan.bind_params("write_columns"),
    shell:
        STEP_COMMAND


rule check_labels:
    """Rank one fold's utterances by how badly their texts fit."""
    input:
        plan.bind_inputs("check_labels"),
    output:
        paths.LABELS,
    log:
        paths.get_log_path(paths.LABELS),
    resources:
        mem_mb=1500,
        runtime=60,
    params:
        **plan.bind_params("check_labels"),
    shell:
        STEP_COMMAND


rule score:
    """Pool one system's folds, and count its errors."""
    input:
        plan.bind_inputs("score"),
    output:
        directory(paths.SCORES),
    log:
        paths.get_log_path(paths.SCORES),
    localrule: True
    resources:
        mem_mb=1500,
        runtime=20,
    params:
        **plan.bind_params("score"),
    shell:
        STEP_COMMAND
