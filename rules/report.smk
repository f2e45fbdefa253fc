rule collect_results:
    """Collect every current score under `out` into results.tsv."""
    input:
        plan.bind_inputs("collect_results"),
    output:
        report(paths.RESULTS, category="Results"),
    log:
        paths.get_log_path(paths.RESULTS),
    localrule: True
    resources:
        mem_mb=1500,
        runtime=20,
    params:
        **plan.bind_params("collect_results"),
    shell:
        STEP_COMMAND


rule write_report:
    """Render the scores as an HTML report, and as tables and plots for a paper."""
    input:
        plan.bind_inputs("write_report"),
    output:
        report(paths.REPORT, category="Results"),
        directory(paths.TABLES),
    log:
        paths.get_log_path(paths.REPORT),
    localrule: True
    resources:
        mem_mb=1500,
        runtime=20,
    params:
        **plan.bind_params("write_report"),
    shell:
        STEP_COMMAND
