"""The jobs around a user's system: the media that its rules get, and the scores or hypotheses that it returns."""

from abc import ABC, abstractmethod

from speechread.augmentation.augmenter import STORED_COPIES
from speechread.config.condition_files import CLEAN, CLEAN_VIDEO
from speechread.corpus.splits import ALL_DATA_FOLD
from speechread.features.front_end import format_variant_name
from speechread.plan import input_files, paths
from speechread.plan.front_end_jobs import USER_RULE, FrontEndJobs
from speechread.plan.job import Job, cache_job
from speechread.plan.job_keys import AugmentedVariant, NoisyVariant, RuleCondition, RuleFold, Scope, Variant
from speechread.plan.recipe import TestSet
from speechread.systems.user.hypotheses import HypothesesSystem
from speechread.systems.user.rule import STREAM_PREFIX, RuleScoresSystem, RuleSystem

EVALUATION_PARTITIONS = ("dev", "test")


class UserSystemJobs(FrontEndJobs, ABC):
    @abstractmethod
    def _plan_training(self, split: str, fold: str, system: str, subset: str) -> Job: ...

    @cache_job
    def write_training_data(self, system: str, rule_fold: RuleFold) -> Job:
        """Plan the media, text and alignments that the training rule of `system` gets on `rule_fold`."""
        (split, fold, subset, stage), settings = rule_fold, self._get_rule_settings(system)
        videos = self._list_rule_videos(system, subset)
        sources = [
            self._plan_video_source(Scope(split, fold), settings, settings.tracker_name, v, True) for v in videos
        ]
        aligner = settings.align_with
        options = {
            "split": self.split_data(split, fold),
            "media": settings.extract_media_settings(),
            "video": [source.option for source in sources],
            "corpus": self.prepare_data() if any(self._define.video[v].has_bystander for v in videos) else None,
            "task": list(self._define.subsets[subset].tasks),
            "aligner": aligner and self._plan_training(split, fold, aligner, subset),
            "features": aligner and self._list_feature_jobs(split, fold, aligner, subset, is_training=True),
            "stage": stage,
        }
        keys = (f"define.systems.{system}", f"define.subsets.{subset}", *(k for s in sources for k in s.setting_keys))
        output = paths.TRAINING_DATA.format(system=system, rule_fold=rule_fold)
        tracks = [job for source in sources for job in source.jobs]
        return Job("write_training_data", output, options, keys, tracks, ignored_files=input_files.NOT_FOR_TRAINING)

    @cache_job
    def write_test_media(self, system: str, rule_fold: RuleFold, partition: str, condition: RuleCondition) -> Job:
        """Plan the clips of `partition` under `condition` that the decoding rule of `system` gets."""
        settings, scope = self._get_rule_settings(system), Scope(rule_fold.split, rule_fold.fold)
        source = self._plan_video_source(scope, settings, settings.tracker_name, condition.video, False)
        options: dict[str, object] = {
            "data": self.prepare_data(),
            "split": self._plan_data(scope),
            "partition": partition,
            "media": settings.extract_media_settings(),
            "video": source.option,
            "task": list(self._define.subsets[condition.subset].tasks),
        }
        keys = [f"define.systems.{system}", f"define.subsets.{condition.subset}", "seed", *source.setting_keys]
        match condition.variant:
            case AugmentedVariant() as variant:
                options |= self._build_augmentation_options(variant)
            case NoisyVariant() as variant:
                options["condition"] = self._build_single_snr_condition(variant)
                keys += self._list_noise_keys(variant.experiment, variant.noise)
        output = paths.TEST_MEDIA.format(system=system, rule_fold=rule_fold, partition=partition, condition=condition)
        return Job("write_test_media", output, options, tuple(keys), source.jobs)

    @cache_job
    def read_scores(
        self, split: str, fold: str, system: str, subset: str, condition: RuleCondition, partition: str
    ) -> Job:
        """Plan the shard of the scores that `system`, trained on `subset`, gives `partition` under `condition`."""
        settings = self._define.systems[system]
        assert isinstance(settings, RuleScoresSystem)
        rule_fold = self._select_rule_fold(split, fold, subset, partition)
        name = STREAM_PREFIX + system
        feature = {"kind": "rule_audio" if settings.audio else "rule_video", "rate": settings.rate}
        clean = condition._replace(video=CLEAN_VIDEO, variant=None)
        options = {
            "front_end": {
                "name": format_variant_name(name, condition.variant.label) if condition.variant else name,
                "feature": feature,
            },
            "data": f"{self.split_data(split, fold).output}/{partition}",
            "own": self._plan_user_decoding(system, rule_fold, partition, condition),
            "media": self.write_test_media(system, rule_fold, partition, condition),
            "training": self.write_training_data(system, rule_fold),
            "reference": None
            if condition == clean
            else self.read_scores(split, fold, system, subset, clean, partition),
        }
        wildcards = {"system": system, "subset": subset, "condition": condition, "partition": partition}
        output = paths.RULE_SCORES.format(split=split, fold=fold, **wildcards)
        return Job("read_scores", output, options, (f"define.systems.{system}",), stored_paths=(self._recipe.out,))

    @cache_job
    def read_hypotheses(self, split: str, fold: str, experiment: str, system: str, test_set: str, noise: str) -> Job:
        """Plan the outcomes of the hypothesis files of `system` on `test_set` in `noise`, at all of its SNRs."""
        settings, test = self._define.systems[system], self._define.experiments[experiment].test_sets[test_set]
        (video,) = self._define.subsets[test.test].video
        files: list[dict[str, object]] = []
        inputs: list[Job] = []
        for snr_db in self._selection.build_audio_conditions(experiment, system, video)[noise].snrs or (None,):
            if isinstance(settings, HypothesesSystem):
                names = settings.find_condition_paths(settings.name_condition(noise, snr_db, video))
                files.append({"paths": names, "snr_db": snr_db})
                continue
            variant = None if noise == CLEAN else NoisyVariant(experiment, noise, snr_db)
            condition = self._build_rule_condition(test.test, self._list_rule_videos(system, test.test)[0], variant)
            for partition in EVALUATION_PARTITIONS:
                rule_fold = self._select_rule_fold(split, fold, test.train, partition)
                own = self._plan_user_decoding(system, rule_fold, partition, condition)
                files.append({"paths": [own.output], "partitions": [partition], "snr_db": snr_db})
                inputs += [own, self.write_training_data(system, rule_fold)]
        options = {
            "data": self.prepare_data(),
            "split": self.split_data(split, fold),
            "hypotheses": files,
            "noise": noise,
            "task": list(self._define.subsets[test.test].tasks),
        }
        keys = [f"define.systems.{system}", f"define.experiments.{experiment}", f"define.subsets.{test.test}", "seed"]
        keys += [f"define.video.{video}", *self._list_noise_keys(experiment, noise)]
        wildcards = {"experiment": experiment, "system": system, "test_set": test_set, "noise": noise}
        return Job(
            "read_hypotheses", paths.HYPOTHESES.format(split=split, fold=fold, **wildcards), options, (*keys,), inputs
        )

    @cache_job
    def _plan_user_training(self, system: str, rule_fold: RuleFold) -> Job:
        output = paths.USER_MODEL.format(system=system, rule_fold=rule_fold)
        return Job(USER_RULE, output, {}, extra_inputs=[self.write_training_data(system, rule_fold)])

    @cache_job
    def _plan_user_decoding(self, system: str, rule_fold: RuleFold, partition: str, condition: RuleCondition) -> Job:
        training = self._plan_user_training(system, rule_fold)
        # The user's rules may keep their model at another path, or train in the decoding rule.
        models = [training] if self._provenance.get_user_keys(training.output) else training.inputs
        output = paths.USER_OUTPUT.format(system=system, rule_fold=rule_fold, partition=partition, condition=condition)
        media = self.write_test_media(system, rule_fold, partition, condition)
        return Job(USER_RULE, output, {}, extra_inputs=[media, *models])

    def _list_stream_jobs(self, split: str, fold: str, system: str, train: str, test: str | None = None) -> list[Job]:
        """List the feature and score shards of `system`: for training on the subset `train`, or testing on `test`."""
        subset, partitions = (test, EVALUATION_PARTITIONS) if test else (train, ("dev",))
        return self._list_feature_jobs(split, fold, system, subset, is_training=not test) + [
            self.read_scores(split, fold, name, train, self._build_rule_condition(subset, video), partition)
            for name in self._list_score_systems(system)
            for video in self._list_rule_videos(name, subset)
            for partition in partitions
        ]

    def _list_augmented_stream_jobs(self, split: str, fold: str, system: str, subset: str) -> list[Job]:
        """List the shards of the augmented copies that `system` trains on, or tunes its fusion on."""
        settings = self._define.systems[system]
        conditions = [
            (
                name,
                self._build_rule_condition(
                    subset, self._list_rule_videos(name, subset)[0], AugmentedVariant(system, label)
                ),
            )
            for name in self._list_score_systems(system)
            if settings.augmentation and self._get_rule_settings(name).audio
            for label in STORED_COPIES
        ]
        scores = [self.read_scores(split, fold, name, subset, condition, "dev") for name, condition in conditions]
        return self._list_augmented_jobs(Scope(split, fold), system) + scores

    def _list_noisy_stream_jobs(
        self, split: str, fold: str, system: str, test: TestSet, variants: list[NoisyVariant]
    ) -> list[Job]:
        """List the shards of `system` for `variants` that the decoding job cannot compute itself."""
        subset = self._define.subsets[test.test]
        conditions = [
            (name, self._build_rule_condition(test.test, self._list_rule_videos(name, test.test)[0], variant))
            for name in self._list_score_systems(system)
            if self._get_rule_settings(name).audio
            for variant in variants
        ]
        return self._list_noisy_jobs(Scope(split, fold, subset.pairs), system, variants, subset.video[0]) + [
            self.read_scores(split, fold, name, test.train, condition, partition)
            for name, condition in conditions
            for partition in EVALUATION_PARTITIONS
        ]

    def _build_rule_condition(self, subset: str, video: str, variant: Variant | None = None) -> RuleCondition:
        """Name the first subset with the tasks of `subset`, so that a rule decodes the same clips only once."""
        subsets = self._define.subsets
        return RuleCondition(
            next(key for key in subsets if subsets[key].tasks == subsets[subset].tasks), video, variant
        )

    def _select_final_stage(self, split: str, fold: str) -> str:
        return "refit" if self._define.splits[split].refit or fold == ALL_DATA_FOLD else "tuned"

    def _select_rule_fold(self, split: str, fold: str, subset: str, partition: str) -> RuleFold:
        """Select the user's model that decodes `partition`. That for dev is never trained on it."""
        return RuleFold(split, fold, subset, "tuned" if partition == "dev" else self._select_final_stage(split, fold))

    def _list_score_systems(self, system: str) -> list[str]:
        """List the systems of kind rule_scores among `system` and its subsystems."""
        settings = self._define.systems[system]
        nested = (name for subsystem in settings.subsystem_names for name in self._list_score_systems(subsystem))
        return list(dict.fromkeys([*[system] * isinstance(settings, RuleScoresSystem), *nested]))

    def _list_rule_videos(self, system: str, subset: str) -> tuple[str, ...]:
        has_video = self._get_rule_settings(system).frames != "none"
        return self._define.subsets[subset].video if has_video else (CLEAN_VIDEO,)

    def _get_rule_settings(self, system: str) -> RuleSystem:
        settings = self._define.systems[system]
        assert isinstance(settings, RuleSystem)
        return settings
