# From talking-face video to results.tsv. For example: snakemake -j8 --config recipe=grid corpus=DIR

from speechread.plan import paths
from speechread.plan.run import Run

plan = Run(config, is_imported=workflow.snakefile != workflow.main_snakefile, is_spawned=not workflow.is_main_process)

# Every rule runs the script of its name in steps/, with the options that `plan` derives from the config.
STEP_COMMAND = "{params.step} {params.options:q} --out={output[0]:q} >{log:q} 2>&1"


workdir: plan.recipe.out


wildcard_constraints:
    scope=r"shared|folds/[^/]+/[^/]+(?:/pairs/[^/]+)?",
    split="[^/]+",
    fold="[^/]+",
    feature="[^/]+",
    rule_fold="[^/]+@[^/]+",
    partition="dev|test",


rule all:
    default_target: True
    input:
        paths.RESULTS,
        paths.REPORT,


include: "rules/records.smk"
include: "rules/data.smk"
include: "rules/pairs.smk"
include: "rules/track.smk"
include: "rules/features.smk"
include: "rules/train.smk"
include: "rules/decode.smk"
include: "rules/user_systems.smk"
include: "rules/score.smk"
include: "rules/report.smk"


onstart:
    # Snakemake's default rate limit is never reached, but it starts a repeating timer after each job, whose CPU time
    # grows with the square of the job count. No command-line value turns it off. A user's own limit is kept.
    rate_limit = workflow.scheduling_settings.max_jobs_per_timespan
    if rate_limit and (rate_limit.max_jobs, rate_limit.timespan) == (100, 1):
        workflow.scheduler.job_rate_limiter = None
    plan.prepare_execution()


onsuccess:
    print(plan.format_summary())
