"""Adaptation that no task would use is refused while planning."""

import pytest

from speechread.errors import SpeechreadError
from speechread.plan.checked_selection import CheckedSelection
from speechread.plan.recipe import load_recipe
from speechread.plan.unused_settings import find_unused_settings

ADAPTATION = {"adaptation": {"kind": "map", "prior_frames": 2}}


def list_unused_settings(corpus, name, settings, **config):
    define = {"systems": {name: settings}}
    recipe = load_recipe({"recipe": "grid", "corpus": str(corpus), "define": define, **config})
    return list(find_unused_settings(recipe, name, CheckedSelection(recipe).collect_tasks(name)))


@pytest.mark.parametrize(
    "name, selected",
    [("audio_gmm", "audio_gmm"), ("audio_gmm", "lips"), ("lips_gmm", "fused"), ("lips_gmm", "lips_pooled")],
)
def test_adaptation_is_refused_for_transcription(tmp_path, name, selected):
    with pytest.raises(SpeechreadError, match=rf"define\.systems\.{name}\.adaptation: .*pooled"):
        list_unused_settings(tmp_path, name, ADAPTATION, experiments="seen", systems=selected)


@pytest.mark.parametrize(
    "name, experiment, selected",
    [("audio_gmm", "noise", "audio_gmm"), ("mfcc_phone", "identify", "eigenlips"), ("mfdwc", "noise", "fuzzy_and")],
)
def test_adaptation_is_accepted_if_an_experiment_uses_it(tmp_path, name, experiment, selected):
    assert list_unused_settings(tmp_path, name, ADAPTATION, experiments=experiment, systems=selected) == []


def test_built_in_adaptation_is_accepted_for_transcription(tmp_path):
    settings = {"training": {"gaussians": 2}}
    assert list_unused_settings(tmp_path, "geometry_mesh", settings, experiments="seen", systems="geometry_mesh") == []
