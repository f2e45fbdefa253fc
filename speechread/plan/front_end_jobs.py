"""The jobs from the corpus to stored features. Subclasses add training, decoding and scoring."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from speechread.augmentation.augmenter import STORED_COPIES
from speechread.config.condition_files import CLEAN_VIDEO, ConditionFileSettings
from speechread.errors import SpeechreadError
from speechread.features.front_end import format_variant_name
from speechread.features.user.media_settings import MediaSettings
from speechread.media.conditions.audio_conditions import CLEAN, AudioCondition
from speechread.plan import input_files, paths
from speechread.plan.cache_directory import list_reuse_patterns
from speechread.plan.code_keys import list_code_keys
from speechread.plan.job import Job, NeededClips, cache_job
from speechread.plan.job_keys import AugmentedVariant, NoisyVariant, Scope, Shard, TrackKey, Variant
from speechread.plan.needed_clips import find_needed_tasks
from speechread.plan.provenance import Provenance
from speechread.plan.selection import Selection
from speechread.runtime.digests import hash_value

TRAIN_PARTITION, EVALUATION_PARTITION = "train", "tested"  # most video conditions need only the second: dev and test
USER_RULE = "user rule"  # the step of a job that the user's Snakefile runs


class VideoSource(NamedTuple):
    """The video of a job that writes media."""

    option: dict[str, object]  # the fields of `VideoSourceSettings`
    jobs: list[Job]  # of its tracks
    setting_keys: tuple[str, ...]


class FrontEndJobs:
    def __init__(self, selection: Selection, provenance: Provenance) -> None:
        self._selection, self._provenance = selection, provenance
        self._recipe, self._define = selection.recipe, selection.define
        self._needed_tasks = find_needed_tasks(selection)

    @cache_job
    def obtain_corpus(self) -> Job:
        """Plan the download or generation of the corpus."""
        return Job("obtain_corpus", paths.CORPUS, {"reader": self._recipe.reader}, ("reader",))

    @cache_job
    def prepare_data(self) -> Job:
        """Plan the corpus' data directory."""
        recipe = self._recipe
        options = {
            "reader": recipe.reader,
            "corpus": recipe.corpus or self.obtain_corpus(),
            "audio": recipe.out / paths.AUDIO,
            "reuse": f"{paths.PREVIOUS_OUTPUTS}/*/{paths.AUDIO}",
            "settings_key": self._hash_keys(list_code_keys("speechread.media.audio_cache")),
        }
        job = Job("prepare_data", paths.DATA, options, ("reader", "corpus"), extra_outputs=(paths.AUDIO,))
        return replace(job, stored_paths=(recipe.corpus, recipe.out), reusable_output=paths.AUDIO)

    @cache_job
    def split_data(self, split: str, fold: str) -> Job:
        """Plan the data directories of one `fold` of `split`."""
        options = {"data": self.prepare_data(), "split": self._define.splits[split], "fold": fold}
        output = paths.SPLIT.format(split=split, fold=fold)
        return Job("split_data", output, options, (f"define.splits.{split}",), ignored_files=input_files.FEATURE_PATHS)

    @cache_job
    def compose_pairs(self, split: str, fold: str, staging: str) -> Job:
        """Plan the two-speaker clips of `fold`; `staging` is a `PairMode`."""
        options = {"split": self.split_data(split, fold), "staging": staging, "seed": self._recipe.seed}
        output = paths.PAIRS.format(split=split, fold=fold, staging=staging)
        return Job("compose_pairs", output, options, ("seed",), stored_paths=(self._recipe.out,))

    @cache_job
    def train_tracker(self, split: str, fold: str, tracker: str) -> Job:
        """Plan the training of `tracker` on `fold`."""
        options = {
            "split": self.split_data(split, fold),
            "tracker": self._define.trackers[tracker],
            "face_models": self._recipe.face_models,
        }
        output = paths.TRACKER.format(split=split, fold=fold, tracker=tracker)
        keys = (f"define.trackers.{tracker}",)
        return Job("train_tracker", output, options, keys, ignored_files=input_files.NOT_FOR_TRAINING)

    @cache_job
    def track_lips(self, scope: Scope, tracker: str, video: str, shard: Shard) -> Job:
        """Plan `tracker` on one `shard` of `scope`, under the video condition `video`."""
        settings = self._define.trackers[tracker]
        if isinstance(settings, ConditionFileSettings):
            if not (directories := settings.find_condition_paths(settings.name_condition(video=video))):
                raise SpeechreadError(f"{settings.path} has no entry '{video}', which training needs")
            settings = settings.model_copy(update={"path": directories[0]})
        options = self._build_shard_options(scope, shard) | {
            "tracker": settings,
            "learned": self._plan_tracker_training(scope, tracker),
            "condition": self._define.video[video],
            "condition_name": video if video != CLEAN_VIDEO else None,
            "seed": self._recipe.seed if video != CLEAN_VIDEO else None,
            "corpus": self.prepare_data() if self._define.video[video].has_bystander else None,
            "face_models": self._recipe.face_models,
        }
        keys = (f"define.trackers.{tracker}", f"define.video.{video}", *(["seed"] if video != CLEAN_VIDEO else []))
        track_key = TrackKey(scope, tracker, video, shard)
        output = paths.TRACKS.format_map(track_key._asdict())
        ignored = input_files.NOT_FOR_TRACKS if video == CLEAN_VIDEO else input_files.NOT_FOR_VIDEO_CONDITIONS
        job = Job("track_lips", output, options, keys, [self._plan_data(scope)], ignored_files=ignored)
        return self._add_clip_reuse(replace(job, track_key=track_key), scope, video)

    @cache_job
    def make_features(self, scope: Scope, feature: str, video: str | Variant, shard: Shard) -> Job:
        """Plan `feature` for one `shard`. `video` is a video condition, or a variant of a rule-based feature."""
        settings, keys = self._define.features[feature], (f"define.features.{feature}",)
        wildcards = {"scope": scope, "feature": feature, "video": video, "shard": shard}
        name = feature if isinstance(video, str) else format_variant_name(feature, video.label)
        front_end: dict[str, object] = {"name": name, "feature": settings}
        options: dict[str, object] = {"front_end": front_end}
        if tracker := settings.tracker_name:
            front_end["tracker"] = self._define.trackers[tracker]
        if settings.is_rule_based and video != CLEAN_VIDEO and not scope.staging:
            is_training = shard.partition == TRAIN_PARTITION or isinstance(video, AugmentedVariant)
            clean_keys = self._list_feature_shard_keys(scope, feature, CLEAN_VIDEO, is_training)
            options["reference"] = [self.make_features(key, feature, CLEAN_VIDEO, index) for key, index in clean_keys]
        if isinstance(settings, ConditionFileSettings):
            assert not isinstance(video, AugmentedVariant)
            condition = (CLEAN, None, video) if isinstance(video, str) else (video.noise, video.snr_db, video.video)
            options |= {"precomputed": settings.name_condition(*condition), "corpus": self.prepare_data()}
            options["data"] = f"{self._plan_data(scope).output}/{shard.partition or EVALUATION_PARTITION}"
        elif settings.is_rule_based:
            options["media"] = media = self.write_media(feature, scope, video, shard)
            options["own"] = Job(USER_RULE, paths.USER_FEATURES.format_map(wildcards), {}, extra_inputs=[media])
        elif tracker:
            options["tracks"] = self.track_lips(scope, tracker, video, shard)
            options["learned"] = self._plan_tracker_training(scope, tracker)
        else:
            options |= self._build_shard_options(scope, shard)
        output, ignored = paths.FEATURES.format_map(wildcards), input_files.NOT_FOR_FEATURES
        job = Job("make_features", output, options, keys, [self._plan_data(scope)], stored_paths=(self._recipe.out,))
        if settings.is_rule_based:
            return job
        assert isinstance(video, str)
        return self._add_clip_reuse(replace(job, ignored_files=ignored), scope, video)

    @cache_job
    def write_media(self, feature: str, scope: Scope, video: str | Variant, shard: Shard) -> Job:
        """Plan the input clips of the user's rule for `feature`. The parameters are those of `make_features`."""
        settings, keys = self._define.features[feature], [f"define.features.{feature}"]
        media = settings.extract_media_settings() if isinstance(settings, MediaSettings) else MediaSettings()
        options: dict[str, object] = {"media": media, "data": self.prepare_data()}
        tracker = settings.tracker_name
        match video:
            case AugmentedVariant():
                options |= {"split": self._plan_data(scope), **self._build_augmentation_options(video)}
                source = self._plan_video_source(scope, media, tracker, CLEAN_VIDEO, is_training=True)
            case NoisyVariant(experiment, noise):
                test_sets = self._define.experiments[experiment].test_sets.values()
                options["condition"] = self._build_single_snr_condition(video)
                options["split"] = self.split_data(scope.split, scope.fold)
                options["pairs"] = self._plan_data(scope) if scope.staging else None
                options["identify"] = any(test_set.task != "transcribe" for test_set in test_sets) or None
                keys += self._list_noise_keys(experiment, noise)
                source = self._plan_video_source(scope, media, tracker, video.video, is_training=False)
            case _:
                options |= self._build_shard_options(scope, shard)
                options["corpus"] = self.prepare_data() if self._define.video[video].has_bystander else None
                source = self._plan_video_source(scope, media, tracker, video, shard=shard)
        output = paths.MEDIA.format(feature=feature, scope=scope, video=video, shard=shard)
        options, inputs = options | {"video": source.option}, [self._plan_data(scope), *source.jobs]
        return Job("write_media", output, options, (*keys, *source.setting_keys), inputs, reads_whole_shards=True)

    def _plan_video_source(
        self,
        scope: Scope,
        media: MediaSettings,
        tracker: str | None,
        video: str,
        is_training: bool = False,
        shard: Shard | None = None,
    ) -> VideoSource:
        """Plan the video that `media` selects, under the condition `video`: for one `shard`, or for all of `scope`."""
        if tracker:
            shard_keys = [(scope, shard)] if shard else self._list_shard_keys(scope, tracker, video, is_training)
            jobs = [self.track_lips(key, tracker, video, index) for key, index in shard_keys]
            return VideoSource({"tracks": [job.output for job in jobs]}, jobs, ())
        if media.frames == "none":
            return VideoSource({}, [], ())
        option = {"condition": self._define.video[video], "face_models": self._recipe.face_models}
        return VideoSource(option | {"seed": self._recipe.seed}, [], (f"define.video.{video}", "seed"))

    def _build_augmentation_options(self, variant: AugmentedVariant) -> dict[str, object]:
        seed = f"{self._recipe.get_training_seed(variant.system)} {variant.label}"
        return {"variation": self._define.systems[variant.system].augmentation, "seed": seed}

    def _build_single_snr_condition(self, variant: NoisyVariant) -> AudioCondition:
        condition = self._selection.build_audio_conditions(variant.experiment)[variant.noise]
        return condition.model_copy(update={"snrs": (variant.snr_db,) if condition.snrs else ()})

    def _add_clip_reuse(self, job: Job, scope: Scope, video: str) -> Job:
        """Let the shard `job` copy clips from other shards, and limit it to the utterances needed under `video`.

        The first of `job.setting_keys` is that of its tracker or feature.
        """
        settings_key = self._hash_keys(self._provenance.list_step_keys(job.step, job.setting_keys))
        directory = job.output.removeprefix(str(scope)).rpartition("/")[0]
        scopes = [scope] if scope.staging else [Scope(), Scope("*", "*")]
        needed = None if scope.staging else self._plan_needed_clips(job.setting_keys[0], scope, video)
        options = {
            **job.options,
            "needed": needed and list(needed.selections),
            "reuse": list_reuse_patterns(*(f"{other}{directory}/[!.]*" for other in scopes)),
            "settings_key": settings_key,
        }
        job = replace(job, options=options, settings_key=settings_key, needed=needed)
        return replace(job, reusable_output=job.output, reads_whole_shards=True)

    def _plan_needed_clips(self, key: str, scope: Scope, video: str) -> NeededClips | None:
        """Plan the utterances of `scope` for the feature or tracker `key` under `video`; None means all."""
        selections = {}
        for split, task_lists in sorted(self._needed_tasks.get((key, video), {}).items()):
            if scope.split and (scope.split != split or not all(task_lists)):
                continue
            suffix = "=" + ",".join(sorted(set().union(*task_lists))) if all(task_lists) else ""
            folds = [scope.fold] if scope.split else self._define.splits[split].folds
            for job in (self.split_data(split, fold) for fold in folds):
                selections[job] = f"{job.output}/all{suffix}"
        return NeededClips(tuple(selections), tuple(selections.values())) if selections else None

    def _list_stream_caches(self, system: str, is_audio_only: bool = False) -> list[str]:
        """List FEATURE=DIRECTORY for the cache of each costly feature of `system`."""
        features = {name: self._define.features[name] for name in self._selection.list_features(system)}
        names = (name for name, f in features.items() if f.is_costly and (f.uses_audio or not is_audio_only))
        keys = {name: self._provenance.list_step_keys("make_features", [f"define.features.{name}"]) for name in names}
        return [f"{name}={paths.STREAM_CACHES}/{self._hash_keys(keys[name])}" for name in keys]

    def _hash_keys(self, keys: Iterable[str]) -> str:
        return hash_value(self._provenance.strip_corpus_directory(json.dumps(self._provenance.compute_digests(keys))))

    def _list_feature_jobs(
        self, split: str, fold: str, system: str, subset: str, is_training: bool = False
    ) -> list[Job]:
        """List the feature shards of the dev and test utterances and, if `is_training`, the training utterances."""
        settings = self._define.subsets[subset]
        return [
            self.make_features(scope, name, video, shard)
            for name in self._selection.list_features(system)
            for video in (settings.video if self._define.features[name].modality == "video" else (CLEAN_VIDEO,))
            for scope, shard in self._list_feature_shard_keys(
                Scope(split, fold, settings.pairs), name, video, is_training
            )
        ]

    def _list_track_jobs(self, split: str, fold: str, feature: str, video: str = CLEAN_VIDEO) -> list[Job]:
        if not (tracker := self._define.features[feature].tracker_name):
            return []
        shard_keys = self._list_shard_keys(Scope(split, fold), tracker, video, is_training=True)
        return [self.track_lips(scope, tracker, video, shard) for scope, shard in shard_keys]

    def _list_augmented_jobs(self, scope: Scope, system: str) -> list[Job]:
        """List the rule-based features of the augmented copies that `system` trains on, or tunes its fusion on."""
        settings = self._define.systems[system]
        if not settings.augmentation or not (settings.has_augmentation or settings.subsystem_names):
            return []
        return [
            self.make_features(scope, name, AugmentedVariant(system, label), Shard())
            for name in self._selection.list_features(system)
            if (feature := self._define.features[name]).is_rule_based and not isinstance(feature, ConditionFileSettings)
            if feature.uses_audio or feature.tracker_name  # augmentation leaves full frames unchanged
            for label in STORED_COPIES
        ]

    def _list_noisy_jobs(self, scope: Scope, system: str, variants: Sequence[NoisyVariant], video: str) -> list[Job]:
        """List the rule-based features of `system` that the noise of `variants` changes, under `video`."""
        return [
            self.make_features(scope, name, replace(v, video=video) if feature.modality == "video" else v, Shard())
            for name in self._selection.list_features(system)
            if (feature := self._define.features[name]).is_rule_based and feature.uses_audio
            for v in variants
        ]

    def _list_noise_keys(self, experiment: str, noise: str) -> list[str]:
        if noise == CLEAN:
            return []
        is_additive = bool(self._selection.build_audio_conditions(experiment)[noise].snrs)
        return [f"noises:{experiment}" if is_additive else f"define.effects.{noise}"]

    def _list_feature_shard_keys(
        self, scope: Scope, feature: str, video: str, is_training: bool
    ) -> list[tuple[Scope, Shard]]:
        if isinstance(settings := self._define.features[feature], ConditionFileSettings):
            return [(scope, Shard(0, name)) for name in [TRAIN_PARTITION] * is_training + [EVALUATION_PARTITION]]
        return self._list_shard_keys(scope, settings.tracker_name, video, is_training)

    def _list_shard_keys(
        self, scope: Scope, tracker: str | None, video: str, is_training: bool
    ) -> list[tuple[Scope, Shard]]:
        """List the shards that cover `scope`: the shared ones if possible, and only the partitions that are needed."""
        partitions = [TRAIN_PARTITION] * is_training + [EVALUATION_PARTITION]
        if video == CLEAN_VIDEO and not scope.staging:
            partitions = [""]
            if not tracker or not self._define.trackers[tracker].is_trainable:
                scope = Scope()
        return [(scope, Shard(index, name)) for name in partitions for index in range(self._count_shards(name))]

    def _count_shards(self, partition: str) -> int:
        return max(1, self._recipe.shards // 4) if partition == EVALUATION_PARTITION else self._recipe.shards

    def _plan_data(self, scope: Scope) -> Job:
        """Plan the job that writes the data directories of `scope`."""
        if scope.staging:
            return self.compose_pairs(scope.split, scope.fold, scope.staging)
        return self.split_data(scope.split, scope.fold) if scope.split else self.prepare_data()

    def _build_shard_options(self, scope: Scope, shard: Shard) -> dict[str, object]:
        directory = self._plan_data(scope).output
        data = f"{directory}/{shard.partition or 'all'}" if scope.split else directory
        return {"data": data, "shard": shard.index, "shards": self._count_shards(shard.partition)}

    def _plan_tracker_training(self, scope: Scope, tracker: str) -> Job | None:
        is_trainable = self._define.trackers[tracker].is_trainable
        return self.train_tracker(scope.split, scope.fold, tracker) if is_trainable else None
