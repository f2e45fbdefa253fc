# Snakemake judges outputs by mtime and by .snakemake, runs every job downstream of one that runs, and deletes whatever
# is at an output's path. It has no public hook for these, so the wrappers here delegate them to `plan`. They also apply
# when a user's Snakefile imports ours.

from pathlib import Path

from snakemake.dag import DAG
from snakemake.exceptions import WorkflowError
from snakemake.io import _IOFile
from snakemake.jobs import Job
from snakemake.persistence import NO_PARAMS_CHANGE, PersistenceBase
from snakemake.scheduling.job_scheduler import JobScheduler

from speechread.errors import SpeechreadError
from speechread.plan.run import Step, exit_on_error

FORCED_OUTPUTS = set()  # of the jobs that the command line forces
SKIPPED_OUTPUTS = set()


def is_user_rule(rule):
    return not isinstance(rule.params.get("step"), Step)


def describe_rule(rule):
    """List what a rule's output depends on, other than its input files."""
    params = [value for value in rule.params if isinstance(value, str | int | float | list | tuple | dict)]
    return [rule.shellcmd, rule.run_func_src, rule.wrapper, params]


def find_user_dependencies(dag, job):
    """Find the user's rules that lead to `job`, and the source files that they read."""
    upstream = list(dag.bfs(dag.dependencies, job, stop=lambda ancestor: not is_user_rule(ancestor.rule)))
    generated = {file for ancestor in upstream for files in dag.dependencies[ancestor].values() for file in files}
    files = {Path(file) for ancestor in upstream for file in ancestor.input if file not in generated}
    files |= {
        Path(str(ancestor.rule.basedir), str(ancestor.rule.script)) for ancestor in upstream if ancestor.rule.script
    }
    return {ancestor.rule.name for ancestor in upstream}, files


def list_source_files():
    """List the main Snakefile, then the files that it includes, if it is the user's."""
    if not plan.is_imported:
        return []
    included = (source.get_path_or_uri(secret_free=True) for source in workflow.included)
    return list(map(Path, [workflow.main_snakefile, *included, *workflow.configfiles]))


def list_outputs(jobs):
    return [file for job in jobs for file in job.output]


async def update_needrun(dag, create_inventory=False, *, original=DAG.update_needrun):
    if not create_inventory or not workflow.is_main_process:  # only the first call, for a new DAG, takes the inventory
        return await original(dag, create_inventory)
    with exit_on_error():
        plan.open_output_directory(
            is_dry_run=workflow.dryrun or workflow.executor_plugin is None,
            user_rules={rule.name: describe_rule(rule) for rule in workflow.rules if is_user_rule(rule)},
            user_jobs={
                file: find_user_dependencies(dag, job)
                for job in dag.jobs
                if is_user_rule(job.rule)
                for file in job.output
            },
            source_files=list_source_files(),
        )
        FORCED_OUTPUTS.update(dag.forcefiles, list_outputs(job for job in dag.jobs if job.rule in dag.forcerules))
        dag.forcefiles.update(file for file in list_outputs(dag.jobs) if plan.is_stale(file))
        await original(dag, create_inventory)
        plan.check_replaceable(list_outputs(dag.needrun_jobs()))


async def clean(dag, only_temp=False, dryrun=False, *, original=DAG.clean):
    with exit_on_error():
        plan.check_replaceable([] if only_temp else list_outputs(dag.jobs))
    await original(dag, only_temp, dryrun)


async def prepare(job, original=Job.prepare):
    try:
        plan.start_job(job.output, is_forced=not FORCED_OUTPUTS.isdisjoint(job.output))
    except (SpeechreadError, OSError) as error:
        raise WorkflowError(str(error)) from None
    await original(job)


def is_unchanged(job):
    """Check whether `job` was scheduled only because of inputs that turned out to have the same content."""
    if job.is_group() or not FORCED_OUTPUTS.isdisjoint(job.output):
        return False
    if is_user_rule(job.rule):  # its record covers neither a function in `params` nor an output that `plan` lacks
        upstream = [dependency for dependency in workflow.dag.dependencies[job] if is_user_rule(dependency.rule)]
        if not plan.has_inputs(job.output, list_outputs(upstream)) or workflow.persistence.params_changed(job):
            return False
    return plan.is_current(job.output)


def run_jobs(scheduler, jobs, executor=None, *, original=JobScheduler.run):
    if workflow.is_main_process and not workflow.dryrun and not workflow.remote_execution_settings.immediate_submit:
        for job in [job for job in jobs if is_unchanged(job)]:
            jobs = [other for other in jobs if other is not job]
            SKIPPED_OUTPUTS.update(job.output)
            scheduler.finish_callback(job)
    if jobs:
        original(scheduler, jobs, executor)


async def postprocess(job, *args, original=Job.postprocess, **options):
    if SKIPPED_OUTPUTS.isdisjoint(job.output):
        await record_job(job, original(job, *args, **options), options)
    elif is_user_rule(job.rule):
        await original(job, *args, **options)  # it updates the mtimes, by which Snakemake judges a user's rule
    else:
        await workflow.persistence.finished(job)
    if paths.RESULTS in job.output and not options.get("error") and not workflow.dryrun:
        plan.collect_garbage()


async def record_job(job, postprocessing, options):
    has_succeeded = False
    try:
        await postprocessing
        has_succeeded = not options.get("error")
    finally:
        if not workflow.dryrun:
            plan.finish_job(job.output, has_succeeded)


async def is_newer(file, time, original=_IOFile.is_newer):
    """Ignore the mtimes of our rules' inputs. `ancient` would also stop a rerun from propagating downstream."""
    return (file.rule is None or is_user_rule(file.rule)) and await original(file, time)


def params_changed(persistence, job, file=None, *, original=PersistenceBase.params_changed):
    """Leave our rules' options and inputs to `plan`, for which a job's shortcuts are no change."""
    return original(persistence, job, file) if is_user_rule(job.rule) else NO_PARAMS_CHANGE


def input_changed(persistence, job, file=None, *, original=PersistenceBase._input_changed):
    return is_user_rule(job.rule) and original(persistence, job, file)


PersistenceBase.params_changed, PersistenceBase._input_changed = params_changed, input_changed
DAG.update_needrun, DAG.clean = update_needrun, clean
Job.prepare, Job.postprocess = prepare, postprocess
JobScheduler.run = run_jobs
_IOFile.is_newer = is_newer
