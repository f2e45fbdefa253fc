def list_decode_inputs(wildcards):
    """Another system's outcomes are only a shortcut (`Job.shortcuts`): rebuilding them must not rerun this job."""
    files = plan.bind_inputs("decode")(wildcards)
    return [ancient(file) if file.endswith(".jsonl") else file for file in files]


rule align_phones:
    """Force-align the reference phones for the task `phones`."""
    input:
        plan.bind_inputs("align_phones"),
    output:
        paths.PHONES,
    log:
        paths.get_log_path(paths.PHONES),
    resources:
        mem_mb=1500,
        runtime=30,
    params:
        **plan.bind_params("align_phones"),
    shell:
        STEP_COMMAND


rule decode:
    """Evaluate one system on one test set in one noise, at all its SNRs."""
    input:
        list_decode_inputs,
    output:
        paths.OUTCOMES,
    log:
        paths.get_log_path(paths.OUTCOMES),
    resources:
        mem_mb=1500,
        runtime=120,
    params:
        **plan.bind_params("decode"),
    shell:
        STEP_COMMAND


rule fuse_decisions:
    """Fuse two systems' stored scores over a sweep of weights."""
    input:
        plan.bind_inputs("fuse_decisions"),
    output:
        directory(paths.FUSED),
    log:
        paths.get_log_path(paths.FUSED),
    resources:
        mem_mb=1500,
        runtime=30,
    params:
        **plan.bind_params("fuse_decisions"),
    shell:
        STEP_COMMAND
