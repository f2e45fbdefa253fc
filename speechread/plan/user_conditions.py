"""The test conditions for which a system has the files that a user must provide."""

from collections.abc import Iterator, Mapping, Sequence

from speechread.config.condition_files import CLEAN, CLEAN_VIDEO, ConditionFileSettings
from speechread.media.conditions.audio_conditions import AudioCondition
from speechread.plan.recipe import Definitions, TestSet
from speechread.systems.system import System
from speechread.systems.user.hypotheses import HypothesesSystem
from speechread.systems.user.rule import RuleSystem


class UserConditions:
    def __init__(self, define: Definitions, systems: Sequence[System]) -> None:
        """Inspect `systems`, which are one system and its subsystems, with their features and trackers."""
        self._define, self._systems = define, systems
        self._features = [define.features[name] for system in systems for name in system.feature_names]
        self._rule_systems = [system for system in systems if isinstance(system, RuleSystem)]
        tracker_names = [feature.tracker_name for feature in self._features]
        tracker_names += [system.tracker_name for system in self._rule_systems]
        entries: list[object] = [*systems, *self._features, *(define.trackers[name] for name in tracker_names if name)]
        self.sources = [entry for entry in entries if isinstance(entry, ConditionFileSettings)]

    @property
    def uses_audio(self) -> bool:
        """Whether an audio condition can change the system's output."""
        return (
            any(feature.uses_audio for feature in self._features)
            or any(system.audio for system in self._rule_systems)
            or any("audio" in source.modalities for source in self.sources)
        )

    @property
    def has_exportable_model(self) -> bool:
        return not any(isinstance(system, RuleSystem | HypothesesSystem) for system in self._systems)

    def supports_test_set(self, test_set: TestSet) -> bool:
        """Check that there are files for the video conditions of `test_set`. No user's system gets composed pairs."""
        train, test = self._define.subsets[test_set.train], self._define.subsets[test_set.test]
        if test.pairs and (self.sources or self._rule_systems):
            return False
        is_trained = not isinstance(self._systems[0], HypothesesSystem)
        return not any(
            any(self.iter_missing_entries(video=video)) for video in [*test.video, *train.video * is_trained]
        )

    def select_audio_conditions(
        self, conditions: Mapping[str, AudioCondition], video: str
    ) -> dict[str, AudioCondition]:
        """Reduce `conditions` to the noises and SNRs that have files under the condition `video`."""
        selected = {}
        for name, condition in conditions.items():
            snrs = [snr for snr in condition.snrs or (None,) if not any(self.iter_missing_entries(name, snr, video))]
            if snrs:
                selected[name] = condition.model_copy(update={"snrs": tuple(snrs) if condition.snrs else ()})
        return selected

    def iter_missing_entries(
        self, noise: str = CLEAN, snr_db: float | None = None, video: str = CLEAN_VIDEO
    ) -> Iterator[tuple[ConditionFileSettings, str]]:
        """Yield each source that has no entry for `noise` at `snr_db` under `video`, with that entry's name."""
        for source in self.sources:
            if not source.find_condition_paths(name := source.name_condition(noise, snr_db, video)):
                yield source, name
