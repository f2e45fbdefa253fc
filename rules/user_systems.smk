rule write_training_data:
    """Write one fold's media, text and alignments for a user's training rule."""
    input:
        plan.bind_inputs("write_training_data"),
    output:
        directory(paths.TRAINING_DATA),
    log:
        paths.get_log_path(paths.TRAINING_DATA),
    resources:
        mem_mb=1500,
        runtime=240,
    params:
        **plan.bind_params("write_training_data"),
    shell:
        STEP_COMMAND


rule write_test_media:
    """Write one condition's clips for a user's decoding rule."""
    input:
        plan.bind_inputs("write_test_media"),
    output:
        directory(paths.TEST_MEDIA),
    log:
        paths.get_log_path(paths.TEST_MEDIA),
    resources:
        mem_mb=1500,
        runtime=120,
    params:
        **plan.bind_params("write_test_media"),
    shell:
        STEP_COMMAND


rule read_scores:
    """Validate and store the state scores of a user's decoding rule."""
    input:
        plan.bind_inputs("read_scores"),
    output:
        directory(paths.RULE_SCORES),
    log:
        paths.get_log_path(paths.RULE_SCORES),
    resources:
        mem_mb=1500,
        runtime=60,
    params:
        **plan.bind_params("read_scores"),
    shell:
        STEP_COMMAND


rule read_hypotheses:
    """Convert a user's hypotheses for one test set in one noise to outcomes."""
    input:
        plan.bind_inputs("read_hypotheses"),
    output:
        paths.HYPOTHESES,
    log:
        paths.get_log_path(paths.HYPOTHESES),
    localrule: True
    resources:
        mem_mb=1000,
        runtime=20,
    params:
        **plan.bind_params("read_hypotheses"),
    shell:
        STEP_COMMAND
