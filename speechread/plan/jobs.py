"""The jobs of a run. Each cached method has the name of a rule and its step, and takes the rule's wildcards."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from speechread.config.condition_files import CLEAN_VIDEO, PARTIAL_NOTE
from speechread.corpus.splits import ALL_DATA_FOLD
from speechread.plan import paths
from speechread.plan.job import Job, cache_job, collect_upstream_jobs
from speechread.plan.job_keys import ScoreKey
from speechread.plan.label_checks import select_label_checks
from speechread.plan.model_jobs import ModelJobs
from speechread.plan.provenance import Provenance
from speechread.plan.selection import Selection
from speechread.systems.user.hypotheses import TranscriptSystem


class Jobs(ModelJobs):
    def __init__(self, selection: Selection, provenance: Provenance, earlier_scores: Sequence[ScoreKey] = ()) -> None:
        """Plan `selection`. `earlier_scores` are the scores of earlier runs that are still current."""
        super().__init__(selection, provenance)
        self._earlier_scores = earlier_scores

    @cache_job
    def write_columns(self) -> Job:
        """Plan the corpus' extra columns. They are not in the data directory, so that an edit retrains nothing."""
        options = {"reader": self._recipe.reader, "corpus": self._recipe.corpus}
        return Job("write_columns", paths.COLUMNS, options, ("reader", "corpus"))

    @cache_job
    def score(self, experiment: str, system: str) -> Job:
        """Plan the scoring of `system` in `experiment`, pooled over the folds."""
        split = self._define.experiments[experiment].split
        name, folds = self._selection.resolve_system_name(experiment, system), self._define.splits[split].folds
        test_sets = self._selection.select_test_sets(experiment, system)
        outcomes = {
            test_set: [
                job for fold in folds for job in self._list_outcome_jobs(split, fold, experiment, name, test_set)
            ]
            for test_set in test_sets
        }
        inputs = [job for jobs in outcomes.values() for job in jobs]
        if columns := self.write_columns() if self._recipe.reader.has_columns else None:
            inputs.append(columns)
        upstream = collect_upstream_jobs(inputs)
        keys = self._provenance.list_step_keys("score", ["keywords"]).union(*map(self.list_job_keys, upstream))
        variants = {
            key: v.model_dump(mode="json")
            for key, v in self._recipe.variants.items()
            if f"define.systems.{key}" in keys
        }
        description = {
            "experiment": experiment,
            "system": system,
            "outcomes": {test_set: [job.output for job in jobs] for test_set, jobs in outcomes.items()},
            "task_subsets": {task: key for key, test in test_sets.items() for task in test.by_task},
            "notes": {
                key: {
                    noise: self._format_notes(experiment, name, key, noise)
                    for noise in self._build_conditions(experiment, name, key)
                }
                for key, test in test_sets.items()
            },
            "uses_audio": self._selection.get_user_conditions(name).uses_audio,
            "keywords": self._recipe.keywords,
            "lexicon": self._recipe.lexicon,
            "columns": columns and columns.output,
            "variant": self._recipe.get_variant(name),
            "made_from": self._provenance.compute_digests(keys),
            "config": self._provenance.dump_settings(keys) | ({"variants": variants} if variants else {}),
        }
        # Options but not inputs: the report shows only what the scores needed, and triggers no further job.
        tracks = [
            f"{track_key.tracker}={job.output}"
            for job in upstream
            if (track_key := job.track_key) and track_key.video == CLEAN_VIDEO and not track_key.scope.staging
        ]
        fold_sources = [
            self._describe_fold(experiment, name, key, fold) | overrides
            for key, test in test_sets.items()
            for overrides in [{}, *({"test_set": task, "test_tasks": (task,)} for task in test.by_task)]
            for fold in folds
        ]
        options = {
            "scoring": description,
            "data": paths.DATA,
            "fold": fold_sources,
            "tracks": sorted(tracks),
            "log": sorted(paths.get_log_path(job.output) for job in upstream),
        }
        output = ScoreKey(experiment, system).path
        return Job("score", output, options, ("keywords", "lexicon"), inputs, stored_paths=(self._recipe.corpus,))

    @cache_job
    def export_system(self, experiment: str, system: str) -> Job:
        """Plan the export of `system`, trained on all data if `experiment` has several folds."""
        split = self._define.experiments[experiment].split
        name, folds = self._selection.resolve_system_name(experiment, system), self._define.splits[split].folds
        fold = folds[0] if len(folds) == 1 else ALL_DATA_FOLD
        test_set = next(iter(self._selection.select_test_sets(experiment, system)))
        source = self._plan_models(fold, experiment, name, test_set)
        return Job("export_system", paths.EXPORT.format(experiment=experiment, system=system), {"models": source})

    @cache_job
    def collect_results(self) -> Job:
        """Plan results.tsv, from the selected scores and the earlier ones."""
        selected = self._selection.experiment_systems
        scores = [self.score(*key) for key in selected]
        earlier = tuple(key.path for key in self._earlier_scores if key not in selected)
        options = {"scores": [key.path for key in sorted({*selected, *self._earlier_scores}, key=self._rank_score)]}
        # The exports are inputs, so that results.tsv exists only once they do.
        exports = [
            self.export_system(*key)
            for key in selected
            if self._selection.get_user_conditions(self._selection.resolve_system_name(*key)).has_exportable_model
        ]
        return Job("collect_results", paths.RESULTS, options, extra_inputs=scores + exports, earlier_inputs=earlier)

    @cache_job
    def write_report(self) -> Job:
        """Plan report.html and the tables."""
        results = self.collect_results()
        label_jobs = [(check.system, self.check_labels(*check)) for check in select_label_checks(self._selection)]
        options = {
            "labels": [f"{system}={job.output}" for system, job in label_jobs],
            "scores": results.options["scores"],
            "layouts": {name: experiment.table for name, experiment in self._define.experiments.items()},
            "tables": paths.TABLES,
            "title": self._recipe.recipe,
            "reader_log": paths.get_log_path(paths.DATA),
        }
        job = Job("write_report", paths.REPORT, options, extra_outputs=(paths.TABLES,))
        inputs = [results, *results.inputs, *(label_job for _, label_job in label_jobs)]
        return replace(job, extra_inputs=inputs, earlier_inputs=results.earlier_inputs)

    def collect_score_digests(self) -> dict[str, dict[str, str | None]]:
        """Collect the content of made_from.json for each selected score directory."""
        jobs = (self.score(*key) for key in self._selection.experiment_systems)
        return {job.output: cast(dict[str, Any], job.options["scoring"])["made_from"] for job in jobs}

    def list_job_keys(self, job: Job) -> frozenset[str]:
        """List the provenance keys that `job` depends on directly."""
        return self._provenance.list_step_keys(job.step, job.setting_keys) | self._provenance.get_user_keys(job.output)

    def _rank_score(self, key: ScoreKey) -> tuple[int, str, int, str]:
        """Return a sort key for the config's order, with unlisted experiments and systems last."""
        experiment, system = key
        experiments = self._define.experiments
        systems = experiments[experiment].systems if experiment in experiments else ()
        order = [*self._recipe.experiments, *experiments, experiment]
        return order.index(experiment), experiment, [*systems, system].index(system), system

    def _plan_models(self, fold: str, experiment: str, system: str, test_set: str) -> Job:
        settings = self._define.experiments[experiment]
        if self._define.systems[system].fuses_outcomes:
            return self.fuse_decisions(settings.split, fold, experiment, system, test_set)
        return self.tune_system(settings.split, fold, system, settings.test_sets[test_set].train)

    def _describe_fold(self, experiment: str, system: str, test_set: str, fold: str) -> dict[str, object]:
        """Return the fields of one fold's record in sources.json."""
        settings = self._define.experiments[experiment]
        split, test = settings.split, settings.test_sets[test_set]
        if isinstance(self._define.systems[system], TranscriptSystem):  # it has no model, so that path does not exist
            models = paths.MODELS.format(split=split, fold=fold, system=system, subset=test.train)
        else:
            models = self._plan_models(fold, experiment, system, test_set).output
        return {
            "test_set": test_set,
            "name": fold,
            "split": self.split_data(split, fold).output,
            "models": models,
            "features": [job.output for job in self._list_stream_jobs(split, fold, system, test.train, test.test)],
            "train_features": [
                job.output for job in self._list_feature_jobs(split, fold, system, test.train, is_training=True)
            ],
            "train_tasks": self._define.subsets[test.train].tasks,
            "test_tasks": self._define.subsets[test.test].tasks,
        }

    def _format_notes(self, experiment: str, system: str, test_set: str, noise: str) -> str:
        test = self._define.experiments[experiment].test_sets[test_set]
        subsystems = self._selection.collect_systems(system)
        notes = [note for subsystem in subsystems for note in subsystem.get_result_notes(test.task, noise)]
        notes += ["adapted"] if test.adaptation and test.adaptation.mode != "none" else []
        is_complete = self._build_conditions(experiment, system, test_set) == self._selection.build_audio_conditions(
            experiment
        )
        notes += [PARTIAL_NOTE] * (self._selection.get_user_conditions(system).uses_audio and not is_complete)
        return " ".join(dict.fromkeys(["synthetic"] * self._recipe.reader.is_synthetic + notes))
