"""What the planner records of `like` and sweeps, and a swept seed."""

import pytest

from speechread.errors import SpeechreadError
from speechread.plan.checked_selection import CheckedSelection
from speechread.plan.job import collect_upstream_jobs
from speechread.plan.jobs import Jobs
from speechread.plan.provenance import Provenance
from speechread.plan.recipe import load_recipe
from speechread.runtime.digests import DigestCache


def test_only_user_systems_record_their_like_chain_and_swept_values():
    features = {"mine": {"like": "mouth", "block": {"sweep": [12, 6]}}}
    recipe = load_recipe(
        {"recipe": "grid", "define": {"features": features, "systems": {"mine": {"like": "early", "feature": "mine"}}}}
    )
    variant = recipe.get_variant("mine-6")
    assert (variant.origin, variant.suffix, variant.parameters) == ("mine", "-6", {"block": "6"})
    assert variant.baselines == ("early", "lips_gmm")
    assert recipe.get_variant("early").baselines == ()


def test_swept_seed_varies_training_and_not_the_test_noise(tmp_path):
    config = {"recipe": "grid", "experiments": "seen,identify,confusion", "seed": {"sweep": ["3", "4"]}}
    selection = CheckedSelection(load_recipe(config | {"out": str(tmp_path)}))
    jobs = Jobs(selection, Provenance(selection, DigestCache(tmp_path / "digests.json")))
    assert {("seen", "fused-seed3"), ("seen", "fused-seed4")} <= set(selection.experiment_systems)
    tuning = jobs.tune_system("seen", selection.define.splits["seen"].folds[0], "fused-seed4", "all")
    assert {job.options["seed"] for job in collect_upstream_jobs([tuning]) if job.step.endswith("_system")} == {4}
    assert selection.build_audio_conditions("seen", "fused-seed4")["white"].seed == 3
    assert selection.resolve_system_name("identify", "lips-seed4") == "face_verifier-seed4"
    assert selection.define.experiments["confusion"].test_sets["test"].phones_from == "mfcc_phone-seed3"


@pytest.mark.parametrize("seeds", [[], [1, 1], ["x"], 3])
def test_invalid_seed_sweep_is_rejected(seeds):
    with pytest.raises(SpeechreadError, match=r"seed\.sweep: must be"):
        load_recipe({"seed": {"sweep": seeds}})


def test_single_stream_settings_of_lips_apply_to_its_variant_base():
    def load_systems(**systems):
        return load_recipe({"recipe": "grid", "define": {"systems": systems}}).define.systems

    defaults = load_systems()
    systems = load_systems(mine={"like": "lips", "feature": "flow"}, fixed={"like": "lips", "weights": [1]})
    assert systems["mine"] == defaults["lips_gmm"].model_copy(update={"feature": ("flow",)})
    assert systems["fixed"] == defaults["lips"].model_copy(update={"weights": (1,)})
    systems = load_systems(lips={"training": {"gaussians": 2}, "weights": [1]})
    assert (systems["lips_gmm"].training.gaussians, systems["lips_gmm"].training.passes) == (2, 6)
    assert (systems["lips"].kind, systems["lips"].weights) == ("multistream", (1,))
