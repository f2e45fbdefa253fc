import pytest

from speechread.plan.checked_selection import CheckedSelection
from speechread.plan.label_checks import select_label_checks
from speechread.plan.recipe import load_recipe


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"experiments": "unseen,silent"}, ["audio_gmm"]),
        ({"experiments": "silent"}, ["lips_encoder_silent"]),
        ({"experiments": "unseen", "systems": "mfcc"}, ["mfcc"]),
        ({"experiments": "unseen", "systems": "guess"}, []),
        ({"check_labels": "false"}, []),
    ],
)
def test_check_uses_a_system_that_the_run_trains_anyway(tmp_path, settings, expected):
    recipe = load_recipe({"recipe": "lombard_grid", "out": str(tmp_path), **settings})
    assert [check.system for check in select_label_checks(CheckedSelection(recipe))] == expected
