"""The experiments and systems that a config selects."""

import shlex
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import chain
from pathlib import Path

from speechread.config.condition_files import CLEAN_VIDEO
from speechread.errors import format_names
from speechread.media.conditions.audio_conditions import CLEAN, GENERATED_NOISES, NOISE_SUFFIXES, AudioCondition
from speechread.plan.job_keys import ScoreKey
from speechread.plan.recipe import Recipe, TestSet
from speechread.plan.user_conditions import UserConditions
from speechread.scoring.outcomes import Task
from speechread.systems.system import System


class Selection:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self.define = recipe, recipe.define
        self.get_user_conditions = cache(lambda system: UserConditions(self.define, self.collect_systems(system)))

    @cached_property
    def experiment_systems(self) -> list[ScoreKey]:
        """The (experiment, system) pairs to run."""
        selected = {name: self.define.experiments[name] for name in self.recipe.experiments}
        listed = {system for experiment in selected.values() for system in experiment.systems}
        return [
            ScoreKey(name, system)
            for name, experiment in selected.items()
            for system in dict.fromkeys(self.recipe.systems or experiment.systems)
            if system in experiment.systems or (system not in listed and self.select_test_sets(name, system))
        ]

    def resolve_system_name(self, experiment: str, system: str) -> str:
        """Return the key of define.systems that the name `system` refers to in `experiment`."""
        return self.define.experiments[experiment].stand_ins.get(system, system)

    def select_test_sets(self, experiment: str, system: str) -> dict[str, TestSet]:
        """Select the test sets of `experiment` whose task `system` supports, and for whose video it has files."""
        settings = self.define.experiments[experiment]
        if (name := self.resolve_system_name(experiment, system)) not in self.define.systems:
            return {}
        tasks = self.define.systems[name].tasks
        if "verify" not in tasks:  # a verifier's speech recognizer has no part in its tasks
            tasks = tasks.intersection(*(subsystem.tasks for subsystem in self.collect_systems(name)))
        return {
            key: test_set
            for key, test_set in settings.test_sets.items()
            if test_set.task in tasks and (system in test_set.systems or not test_set.systems)
            if self.get_user_conditions(name).supports_test_set(test_set)
        }

    def collect_systems(self, name: str) -> list[System]:
        """Collect the system `name` and, recursively, its subsystems."""
        system = self.define.systems[name]
        return [system, *chain.from_iterable(map(self.collect_systems, system.subsystem_names))]

    def collect_tasks(self, name: str) -> set[Task]:
        """Collect the tasks of the system `name` and of any that contains it, in selected experiments or not."""
        pairs = [(key, system) for key, settings in self.define.experiments.items() for system in settings.systems]
        return {
            test_set.task
            for pair in [*pairs, *self.experiment_systems]
            for test_set in self.select_test_sets(*pair).values()
            for subsystem in self.collect_systems(self.resolve_system_name(*pair))
            if subsystem is self.define.systems[name]
        }

    def list_features(self, system: str) -> list[str]:
        """List the names of the features that `system` and its subsystems read."""
        subsystems = self.collect_systems(system)
        return list(dict.fromkeys(name for subsystem in subsystems for name in subsystem.feature_names))

    def build_audio_conditions(
        self, experiment: str, system: str | None = None, video: str = CLEAN_VIDEO
    ) -> dict[str, AudioCondition]:
        """Build the audio conditions of `experiment`, by name.

        A video-only `system` has only the clean one. One that reads a user's files has those with files under `video`.
        """
        settings = self.define.experiments[experiment]
        conditions = {CLEAN: AudioCondition()}
        if system and not self.get_user_conditions(system).uses_audio:
            return conditions
        snrs = tuple(sorted(set(settings.snrs), reverse=True))
        for name in self.noises if settings.noises == ("all",) else settings.noises:
            conditions[name] = AudioCondition(name=name, snrs=snrs, file=self.noises[name], seed=self.recipe.seed)
        for name in settings.effects:
            conditions[name] = AudioCondition(name=name, effects=tuple(shlex.split(self.define.effects[name])))
        return self.get_user_conditions(system).select_audio_conditions(conditions, video) if system else conditions

    def describe_unscored_conditions(self) -> Iterator[str]:
        """Name the conditions in which a selected system gets no score, since a user's files lack them."""
        missing: dict[tuple[str, Path], dict[str, None]] = defaultdict(dict)
        for experiment, system in self.experiment_systems:
            user_conditions = self.get_user_conditions(self.resolve_system_name(experiment, system))
            test_sets = self.define.experiments[experiment].test_sets.values()
            for video in (self.define.subsets[test_set.test].video[0] for test_set in test_sets):
                for noise, condition in self.build_audio_conditions(experiment).items():
                    for snr_db in condition.snrs or (None,):
                        for source, name in user_conditions.iter_missing_entries(noise, snr_db, video):
                            missing[system, source.path][name] = None
        for (system, path), names in missing.items():
            yield f"{system} gets no score in {format_names(list(names))}: {path} has no entry of that name"

    @cached_property
    def noises(self) -> dict[str, Path | None]:
        if self.recipe.noise_dir is None:
            return dict.fromkeys(GENERATED_NOISES)
        return {derive_noise_name(path): path for path in self._list_noise_files()}

    def _list_noise_files(self) -> list[Path]:
        files = sorted(self.recipe.noise_dir.iterdir()) if self.recipe.noise_dir else []
        return [path for path in files if path.suffix.lower() in NOISE_SUFFIXES and not path.name.startswith(".")]

    def collect_dependencies(self, name: str) -> set[str]:
        """Collect the transitive dependencies of the system `name`, which may form a cycle."""
        systems = self.define.systems
        dependencies = set(systems[name].dependency_names)
        while added := {child for parent in dependencies for child in systems[parent].dependency_names} - dependencies:
            dependencies |= added
        return dependencies


def derive_noise_name(path: Path) -> str:
    """Return the stem of `path`, with '_' for each character that is not allowed in an output path."""
    return "".join(c if c.isascii() and (c.isalnum() or c in "_-") else "_" for c in path.stem).strip("_-") or "noise"
