"""Which utterances the selected experiments need from each feature and tracker."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import product

from speechread.config.condition_files import CLEAN_VIDEO
from speechread.plan.selection import Selection
from speechread.systems.user.rule import RuleSystem

TasksBySplit = dict[str, set[tuple[str, ...]]]  # each tuple lists the tasks of a subset; an empty one means all


def find_needed_tasks(selection: Selection) -> dict[tuple[str, str], TasksBySplit]:
    """Find the needed splits and tasks, by `define.features.NAME` or `define.trackers.NAME`, and video condition."""
    define = selection.define
    needs: dict[tuple[str, str], TasksBySplit] = defaultdict(lambda: defaultdict(set))
    for experiment, system in selection.experiment_systems:
        split = define.experiments[experiment].split
        for test_set in selection.select_test_sets(experiment, system).values():
            names = [selection.resolve_system_name(experiment, system), *filter(None, [test_set.phones_from])]
            features = _collect_features(selection, names)
            trackers = [define.features[feature].tracker_name for feature in features]
            trackers += [s.tracker_name for s in selection.collect_systems(names[0]) if isinstance(s, RuleSystem)]
            keys = [f"define.features.{feature}" for feature in features]
            keys += [f"define.trackers.{tracker}" for tracker in trackers if tracker]
            for subset in (define.subsets[test_set.train], define.subsets[test_set.test]):
                for key_and_video in product(keys, {CLEAN_VIDEO, *subset.video}):
                    needs[key_and_video][split].add(subset.tasks)
    return dict(needs)


def _collect_features(selection: Selection, system_names: Iterable[str]) -> set[str]:
    """Collect the features of the systems `system_names` and of the systems that they build on."""
    features: set[str] = set()
    for system in (selection.define.systems[name] for name in system_names):
        features |= {*system.feature_names, *_collect_features(selection, system.dependency_names)}
    return features
