"""The validation of a config's selection, before any job starts."""

import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial

from speechread.config.condition_files import CLEAN_VIDEO
from speechread.corpus.lexicon import read_lexicon
from speechread.errors import SpeechreadError, format_unknown, raise_errors
from speechread.media.conditions.audio_conditions import CLEAN, NOISE_SUFFIXES
from speechread.plan.recipe import Recipe
from speechread.plan.selection import Selection, derive_noise_name
from speechread.plan.unused_settings import find_unused_settings
from speechread.systems.user.hypotheses import TranscriptSystem
from speechread.systems.user.rule import RuleSystem


class CheckedSelection(Selection):
    def __init__(self, recipe: Recipe) -> None:
        """Raise SpeechreadError with every error of the first check that `recipe` fails."""
        super().__init__(recipe)
        # Each check assumes that the preceding ones passed.
        checks = (
            self._find_path_errors,
            self._find_reference_errors,
            self._find_system_errors,
            self._find_user_file_errors,
            self._find_experiment_errors,
            self._find_requirement_errors,
            self._find_file_errors,
            self._find_feature_errors,
        )
        for find_errors in checks:
            raise_errors("the config is not valid", list(dict.fromkeys(find_errors())))

    @cached_property
    def _has_word_times(self) -> bool:
        return self.recipe.reader.has_word_times(self.recipe.corpus)

    def _find_path_errors(self) -> Iterator[str]:
        recipe = self.recipe
        if recipe.corpus is None and recipe.reader.download_instructions:
            yield f"corpus: {recipe.reader.download_instructions}"
        for key in ("corpus", "noise_dir", "face_models", "lexicon"):
            if key == "corpus" and recipe.reader.is_file_allowed:
                continue  # the reader has checked it
            if (path := getattr(recipe, key)) and not (path.is_file() if key == "lexicon" else path.is_dir()):
                yield f"{key}: there is no {'file' if key == 'lexicon' else 'directory'} {path}"
        if recipe.corpus and recipe.out.is_relative_to(recipe.corpus):
            yield f"out: {recipe.out} is inside the corpus, which is read-only; choose another directory"
        if recipe.noise_dir and recipe.noise_dir.is_dir():
            names = [derive_noise_name(path) for path in self._list_noise_files()]
            if not names:
                yield f"noise_dir: {recipe.noise_dir} has no file with a suffix among {', '.join(NOISE_SUFFIXES)}"
            for name in names:
                if names.count(name) > 1 or name in (CLEAN, "all", "mean") or name in self.define.effects:
                    yield f"noise_dir: the name '{name}' is duplicated or reserved; rename the file"

    def _find_reference_errors(self) -> Iterator[str]:
        define = self.define

        def check_names(key: str, kind: str, valid: Mapping[str, object], *names: str | None) -> Iterator[str]:
            yield from (f"{key}: {format_unknown(kind, name, valid)}" for name in names if name and name not in valid)

        aliases = {name: None for experiment in define.experiments.values() for name in experiment.stand_ins}
        yield from check_names("experiments", "experiment", define.experiments, *self.recipe.experiments)
        yield from check_names("systems", "system", {**define.systems, **aliases}, *self.recipe.systems)
        yield from check_names("define.video", "video condition", define.video, CLEAN_VIDEO)
        for name, feature in define.features.items():
            yield from check_names(f"define.features.{name}.tracker", "tracker", define.trackers, feature.tracker_name)
        for name, system in define.systems.items():
            yield from check_names(f"define.systems.{name}.feature", "feature", define.features, *system.feature_names)
            yield from check_names(f"define.systems.{name}", "system", define.systems, *system.dependency_names)
            if isinstance(system, RuleSystem):
                yield from check_names(
                    f"define.systems.{name}.tracker", "tracker", define.trackers, system.tracker_name
                )
        for name, subset in define.subsets.items():
            yield from check_names(f"define.subsets.{name}.video", "video condition", define.video, *subset.video)
        for name, experiment in define.experiments.items():
            key, systems = f"define.experiments.{name}", {**define.systems, **experiment.stand_ins}
            yield from check_names(f"{key}.split", "split", define.splits, experiment.split)
            yield from check_names(f"{key}.systems", "system", systems, *experiment.systems)
            yield from check_names(f"{key}.stand_ins", "system", define.systems, *experiment.stand_ins.values())
            yield from check_names(f"{key}.effects", "effect chain", define.effects, *experiment.effects)
            if name in self.recipe.experiments:
                yield from check_names(f"{key}.noises", "noise", {**self.noises, "all": None}, *experiment.noises)
            for set_name, test_set in experiment.test_sets.items():
                set_key = f"{key}.test_sets.{set_name}"
                yield from check_names(set_key, "subset", define.subsets, test_set.train, test_set.test)
                yield from check_names(set_key, "system", systems, test_set.phones_from, *test_set.systems)

    def _find_system_errors(self) -> Iterator[str]:
        define = self.define
        for name, feature in define.features.items():
            tracker, required = feature.tracker_name, feature.required_landmarks
            if tracker and (missing := required - define.trackers[tracker].provided_landmarks):
                suitable = [key for key, settings in define.trackers.items() if required <= settings.provided_landmarks]
                yield (
                    f"define.features.{name}.tracker: '{tracker}' does not provide {', '.join(sorted(missing))} in "
                    f"every frame; these do: {', '.join(suitable)}"
                )
        for name, system in define.systems.items():
            if name in self.collect_dependencies(name):
                yield f"define.systems.{name}: it builds on itself; check align_with and streams"
            for dependency in system.dependency_names:
                required = system.required_capabilities
                if missing_capabilities := required - define.systems[dependency].capabilities:
                    kinds = sorted({entry.kind for entry in define.systems.values() if required <= entry.capabilities})
                    yield (
                        f"define.systems.{name}: it builds on '{dependency}', which provides no "
                        f"{' or '.join(sorted(missing_capabilities))}; its kind must be {' or '.join(kinds)}"
                    )

    def _find_user_file_errors(self) -> Iterator[str]:
        for name in dict.fromkeys(self.resolve_system_name(*key) for key in self.experiment_systems):
            for source in self.get_user_conditions(name).sources:
                if not source.path.exists():
                    yield f"define.systems.{name}: there is no file or directory {source.path}"
                elif self.recipe.out.is_relative_to(source.path):
                    yield f"define.systems.{name}: {source.path} contains `out`; give its files their own directory"

    def _find_experiment_errors(self) -> Iterator[str]:
        for name in self.recipe.experiments:
            experiment, key = self.define.experiments[name], f"define.experiments.{name}"
            if bool(experiment.noises) != bool(experiment.snrs):
                yield f"{key}: set both noises and snrs, or neither"
            if "all" in experiment.noises and len(experiment.noises) > 1:
                yield f"{key}.noises: 'all' cannot be combined with other noises"
            if experiment.effects and shutil.which("sox") is None:
                yield f"{key}.effects: these need the sox program; install it (apt install sox, or brew install sox)"
            by_task = [task for test_set in experiment.test_sets.values() for task in test_set.by_task]
            for set_name, count in Counter([*experiment.test_sets, *by_task]).items():
                if count > 1:
                    yield f"{key}.test_sets: with by_task, {count} test sets would be named '{set_name}'"
            for set_name, test_set in experiment.test_sets.items():
                if len(self.define.subsets[test_set.test].video) > 1:
                    yield f"{key}.test_sets.{set_name}.test: a test subset must have exactly one video condition"
                if self.define.subsets[test_set.train].pairs:
                    yield f"{key}.test_sets.{set_name}.train: pairs are composed for testing only"
                test_subset = self.define.subsets[test_set.test]
                if test_subset.pairs and (test_subset.tasks or test_set.task != "transcribe"):
                    yield f"{key}.test_sets.{set_name}.test: pairs require the task transcribe, and empty `tasks`"
                if test_set.adaptation and (test_subset.pairs or test_set.task != "transcribe"):
                    yield f"{key}.test_sets.{set_name}.adaptation: it requires the task transcribe, and no pairs"
                if test_set.verification and test_set.task != "verify":
                    yield f"{key}.test_sets.{set_name}.verification: it requires the task verify"
                if (
                    test_set.verification
                    and test_set.verification.trials
                    and self.define.splits[experiment.split].folds[1:]
                ):
                    yield f"{key}.test_sets.{set_name}.verification.trials: it requires a split with one fold"
                if (test_set.task == "phones") != bool(test_set.phones_from):
                    yield f"{key}.test_sets.{set_name}: set both task: phones and phones_from, or neither"
        for name, system in self.experiment_systems:
            cut_sets = [key for key, test in self.select_test_sets(name, system).items() if test.task == "cut_words"]
            if cut_sets and not self._has_word_times:
                yield (
                    f"define.experiments.{name}.test_sets.{cut_sets[0]}: the task cut_words needs the times of "
                    "every utterance's words, which the corpus does not provide"
                )
            has_adaptation = any(test.adaptation for test in self.select_test_sets(name, system).values())
            settings = self.define.systems[self.resolve_system_name(name, system)]
            if has_adaptation and isinstance(settings, TranscriptSystem):
                yield f"define.experiments.{name}: '{system}' provides only hypotheses, so it cannot be adapted"
            if not self.select_test_sets(name, system):
                yield f"define.experiments.{name}.systems: '{system}' supports none of this experiment's test sets"
        for system in self.recipe.systems:
            if all(system != scheduled for _, scheduled in self.experiment_systems):
                yield f"systems: '{system}' supports no task of {', '.join(self.recipe.experiments)}"

    def _find_requirement_errors(self) -> Iterator[str]:
        """Find the unmet requirements of the selected systems and their dependencies."""
        for name in self._list_required_systems():
            system, key = self.define.systems[name], f"define.systems.{name}"
            if system.is_lexicon_required and self.recipe.lexicon is None:
                yield f"lexicon: '{name}' has phone models, which need one"
            yield from find_unused_settings(self.recipe, name, self.collect_tasks(name))
            if system.missing_dependency:
                yield f"{key}: {system.missing_dependency}"
            for path in system.augmentation.noise_files if system.augmentation else ():
                if path in self.noises.values():
                    yield f"{key}.variation.noise_files: {path} is in noise_dir, whose noises are for testing only"
                elif not path.is_file():
                    yield f"{key}.variation.noise_files: there is no file {path}"

    def _find_file_errors(self) -> Iterator[str]:
        """Parse the grammar and lexicon files, which the jobs would otherwise first read in training."""
        read_grammar = partial(self.recipe.grammar.build_acceptor, ["word"])
        readers: dict[str, Callable[[], object]] = {"lm" if self.recipe.lm else "grammar": read_grammar}
        if self.recipe.lexicon:
            readers["lexicon"] = partial(read_lexicon, self.recipe.lexicon)
        for name in self.recipe.experiments:
            for set_name, test_set in self.define.experiments[name].test_sets.items():
                if test_set.verification:
                    readers[f"define.experiments.{name}.test_sets.{set_name}"] = test_set.verification.read_lists
        for key, read in readers.items():
            try:
                read()
            except (SpeechreadError, OSError) as error:
                yield f"{key}: {error}"

    def _find_feature_errors(self) -> Iterator[str]:
        """Find the features whose packages or weights are unavailable. This check is last, since it may download."""
        systems = (self.define.systems[name] for name in self._list_required_systems())
        for name in sorted({name for system in systems for name in system.feature_names}):
            try:
                self.define.features[name].check_requirements()
            except (SpeechreadError, OSError) as error:
                yield f"define.features.{name}: {error}"

    def _list_required_systems(self) -> list[str]:
        """List the selected systems and their transitive dependencies."""
        selected = {self.resolve_system_name(*pair) for pair in self.experiment_systems}
        return sorted(selected.union(*map(self.collect_dependencies, selected)))
