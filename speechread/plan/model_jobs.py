"""The jobs that train, tune and decode a system. `Jobs` adds those that score it."""

from dataclasses import replace

from speechread.config.condition_files import format_condition_name
from speechread.media.conditions.audio_conditions import CLEAN, AudioCondition
from speechread.plan import input_files, paths
from speechread.plan.job import Job, cache_job, collect_upstream_jobs
from speechread.plan.job_keys import NoisyVariant
from speechread.plan.user_system_jobs import UserSystemJobs
from speechread.systems.user.hypotheses import TranscriptSystem

DECODER_STEPS = ("make_features", "train_system", "tune_system", "decode")  # decoding runs the code of their kinds


class ModelJobs(UserSystemJobs):
    @cache_job
    def train_system(self, split: str, fold: str, system: str, subset: str) -> Job:
        """Plan the training of `system` on `subset` of `fold`, after the systems that it depends on."""
        settings = self._define.systems[system]
        dependencies = {name: self.train_system(split, fold, name, subset) for name in settings.dependency_names}
        tracks = [
            (name, job)
            for name in settings.feature_names
            if settings.has_augmentation and self._define.features[name].is_augmented_by_track
            for job in self._list_track_jobs(split, fold, name, self._define.subsets[subset].video[0])
        ]
        options = {
            "system": settings,
            "split": self.split_data(split, fold),
            "task": list(self._define.subsets[subset].tasks),
            "features": self._list_stream_jobs(split, fold, system, subset)
            + self._list_augmented_stream_jobs(split, fold, system, subset),
            "tracks": [f"{name}={job.output}" for name, job in tracks],
            "lexicon": self._recipe.lexicon,
            "other": [f"{name}={job.output}" for name, job in dependencies.items()],
            "final": self._select_final_stage(split, fold),
            "seed": self._recipe.get_training_seed(system),
            "cache": self._list_stream_caches(system),
        }
        keys = (f"define.systems.{system}", f"define.subsets.{subset}", "lexicon", "seed")
        output = paths.ACOUSTIC_MODELS.format(split=split, fold=fold, system=system, subset=subset)
        inputs = [*dependencies.values(), *(job for _, job in tracks)]
        return Job("train_system", output, options, keys, inputs, ignored_files=input_files.NOT_FOR_TRAINING)

    @cache_job
    def tune_system(self, split: str, fold: str, system: str, subset: str) -> Job:
        """Plan the grammar and weights of `system`. One that only combines subsystems has no job `train_system`."""
        settings = self._define.systems[system]
        is_trained = settings.has_acoustic_model
        names = () if is_trained else settings.subsystem_names
        subsystems = {name: self.tune_system(split, fold, name, subset) for name in names}
        options = {
            "system": settings,
            "split": self.split_data(split, fold),
            "trained": self.train_system(split, fold, system, subset) if is_trained else None,
            "other": [f"{name}={job.output}" for name, job in subsystems.items()],
            "task": list(self._define.subsets[subset].tasks),
            "features": self._list_stream_jobs(split, fold, system, subset)
            + self._list_augmented_stream_jobs(split, fold, system, subset),
            "grammar": self._recipe.grammar,
            "cache": None if is_trained else self._list_stream_caches(system),
            "final": self._select_final_stage(split, fold),
            "seed": self._recipe.get_training_seed(system),
        }
        keys = (f"define.systems.{system}", f"define.subsets.{subset}", "grammar", "seed")
        output = paths.MODELS.format(split=split, fold=fold, system=system, subset=subset)
        inputs = list(subsystems.values())
        return Job("tune_system", output, options, keys, inputs, ignored_files=input_files.NOT_FOR_TRAINING)

    @cache_job
    def align_phones(self, split: str, fold: str, system: str, subset: str) -> Job:
        """Plan the forced alignment, by `system`, that provides the reference phones of `fold`."""
        options = {
            "models": self.train_system(split, fold, system, subset),
            "split": self.split_data(split, fold),
            "features": self._list_feature_jobs(split, fold, system, subset),
        }
        return Job("align_phones", paths.PHONES.format(split=split, fold=fold, system=system, subset=subset), options)

    @cache_job
    def check_labels(self, split: str, fold: str, system: str, subset: str) -> Job:
        """Plan the ranking of the utterances of `fold` by how badly their texts fit the features of `system`."""
        options = {
            "models": self.train_system(split, fold, system, subset),
            "split": self.split_data(split, fold),
            "features": self._list_feature_jobs(split, fold, system, subset, is_training=True),
            "task": list(self._define.subsets[subset].tasks),
        }
        return Job("check_labels", paths.LABELS.format(split=split, fold=fold, system=system, subset=subset), options)

    @cache_job
    def decode(self, split: str, fold: str, experiment: str, system: str, test_set: str, noise: str) -> Job:
        """Plan the evaluation of `system` on `test_set` in `noise`, at all of its SNRs."""
        test = self._define.experiments[experiment].test_sets[test_set]
        condition = self._build_conditions(experiment, system, test_set)[noise]
        variants = [NoisyVariant(experiment, noise, snr_db) for snr_db in condition.snrs or (None,) if noise != CLEAN]
        pairs = self._define.subsets[test.test].pairs
        trials = {
            "task": test.task,
            "corpus_tasks": self._define.subsets[test.test].tasks,
            "cut_words": self._recipe.cut_words,
            "condition": condition,
            "adaptation": test.adaptation,
            "verification": test.verification,
        }
        options = {
            "models": self.tune_system(split, fold, system, test.train),
            "split": self.split_data(split, fold),
            "features": self._list_stream_jobs(split, fold, system, test.train, test.test)
            + self._list_noisy_stream_jobs(split, fold, system, test, variants),
            "pairs": pairs and self.compose_pairs(split, fold, pairs),
            "trials": trials,
            "cache": self._list_stream_caches(system, is_audio_only=True) if noise != CLEAN else None,
            "talk": self.prepare_data() if condition.snrs and not condition.file else None,
            "phones": test.phones_from and self.align_phones(split, fold, test.phones_from, test.train),
        }
        keys = [f"define.experiments.{experiment}", f"define.subsets.{test.test}", "cut_words"]
        keys += self._list_noise_keys(experiment, noise)
        wildcards = {"experiment": experiment, "system": system, "test_set": test_set, "noise": noise}
        output = paths.OUTCOMES.format(split=split, fold=fold, **wildcards)
        fused = self._find_fusing_system(experiment, system, test_set)
        shortcuts = {"reuse": self.decode(split, fold, experiment, fused, test_set, noise)} if fused else {}
        return self._add_outcome_reuse(Job("decode", output, options, tuple(keys), shortcuts=shortcuts))

    @cache_job
    def fuse_decisions(self, split: str, fold: str, experiment: str, system: str, test_set: str) -> Job:
        """Plan the late fusion of the outcomes of the two subsystems of `system` on `test_set`."""
        settings = self._define.systems[system]
        subset = self._define.experiments[experiment].test_sets[test_set].train
        first, second = (
            self._list_outcome_jobs(split, fold, experiment, name, test_set) for name in settings.subsystem_names
        )
        options = {
            "system": settings,
            "first": first,
            "second": second,
            "models": [self.tune_system(split, fold, name, subset) for name in settings.subsystem_names],
            "cut_word": list(self._recipe.cut_words),
            "condition": [
                format_condition_name(noise, snr_db)
                for noise, condition in self._build_conditions(experiment, system, test_set).items()
                for snr_db in condition.snrs or (None,)
            ],
        }
        output = paths.FUSED.format(split=split, fold=fold, experiment=experiment, system=system, test_set=test_set)
        return Job("fuse_decisions", output, options, (f"define.systems.{system}",))

    def _find_fusing_system(self, experiment: str, system: str, test_set: str) -> str | None:
        """Find a selected system whose decoding of `test_set` also decodes `system`, as its first stream."""
        test, selection = self._define.experiments[experiment].test_sets[test_set], self._selection
        if test.task != "transcribe" or self._define.subsets[test.test].pairs:
            return None
        for key in selection.experiment_systems:
            if key.experiment == experiment and test_set in selection.select_test_sets(*key):
                settings = self._define.systems[name := selection.resolve_system_name(*key)]
                if (
                    settings.kind == "multistream"
                    and settings.subsystem_names[0] == system
                    and self._build_conditions(experiment, name, test_set)
                    == self._build_conditions(experiment, system, test_set)
                ):
                    return name
        return None

    def _add_outcome_reuse(self, job: Job) -> Job:
        """Let the decode `job` copy its previous outcomes, while the code and settings of decoding are unchanged."""
        jobs = (other for other in collect_upstream_jobs([job]) if other.step in DECODER_STEPS)
        keys = {key for other in jobs for key in self._provenance.list_step_keys(other.step, other.setting_keys)}
        options = {"previous": f"{paths.PREVIOUS_OUTPUTS}/*/{job.output}", "settings_key": self._hash_keys(keys)}
        # A costly feature's cache keeps only the entries that the last job of an output read.
        is_reusable = not job.options["cache"]
        return replace(job, options={**job.options, **options}, reusable_output=job.output if is_reusable else None)

    def _plan_training(self, split: str, fold: str, system: str, subset: str) -> Job:
        return self.train_system(split, fold, system, subset)

    def _build_conditions(self, experiment: str, system: str, test_set: str) -> dict[str, AudioCondition]:
        subset = self._define.subsets[self._define.experiments[experiment].test_sets[test_set].test]
        return self._selection.build_audio_conditions(experiment, system, subset.video[0])

    def _list_outcome_jobs(self, split: str, fold: str, experiment: str, system: str, test_set: str) -> list[Job]:
        if self._define.systems[system].fuses_outcomes:
            return [self.fuse_decisions(split, fold, experiment, system, test_set)]
        noises = self._build_conditions(experiment, system, test_set)
        plan_job = self.read_hypotheses if isinstance(self._define.systems[system], TranscriptSystem) else self.decode
        return [plan_job(split, fold, experiment, system, test_set, noise) for noise in noises]
