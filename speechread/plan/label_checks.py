"""Which trained system checks the labels of each split."""

from typing import NamedTuple

from speechread.config.condition_files import CLEAN_VIDEO
from speechread.plan.selection import Selection


class LabelCheck(NamedTuple):
    """The wildcards of the rule check_labels."""

    split: str
    fold: str
    system: str
    subset: str


def select_label_checks(selection: Selection) -> list[LabelCheck]:
    """Select, for each split that is transcribed, a GMM system that the run trains anyway, and the first fold.

    Audio is preferred to the lip encoder, and that to other video features; then the order of the config decides.
    """
    define, candidates = selection.define, []
    system_indices = {name: index for index, name in enumerate(define.systems)}
    for experiment, system in selection.experiment_systems if selection.recipe.check_labels else ():
        split, name = define.experiments[experiment].split, selection.resolve_system_name(experiment, system)
        subsets = [
            test_set.train
            for test_set in selection.select_test_sets(experiment, system).values()
            if test_set.task == "transcribe" and define.subsets[test_set.train].video == (CLEAN_VIDEO,)
        ]
        for candidate in {name, *selection.collect_dependencies(name)}:
            features = [define.features[feature] for feature in define.systems[candidate].feature_names]
            if define.systems[candidate].kind == "hmm" and not any(feature.is_rule_based for feature in features):
                has_audio = any(feature.modality == "audio" for feature in features)
                rank = not has_audio, all(f.kind != "lip_encoder" for f in features), system_indices[candidate]
                candidates += [
                    (rank, LabelCheck(split, define.splits[split].folds[0], candidate, subset)) for subset in subsets
                ]
    checks: dict[str, LabelCheck] = {}
    for _, check in sorted(candidates, key=lambda pair: (pair[0], bool(define.subsets[pair[1].subset].tasks))):
        checks.setdefault(check.split, check)
    return list(checks.values())
