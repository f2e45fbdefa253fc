"""Job keys, the options planned from them, and the capabilities that a system's dependencies need."""

import pytest

from speechread.errors import SpeechreadError
from speechread.plan.checked_selection import CheckedSelection
from speechread.plan.job_keys import AugmentedVariant, NoisyVariant, Scope, Shard, parse_wildcard
from speechread.plan.jobs import Jobs
from speechread.plan.provenance import Provenance
from speechread.plan.recipe import load_recipe
from speechread.runtime.digests import DigestCache


@pytest.mark.parametrize(
    ("name", "value", "key"),
    [
        ("scope", "shared", Scope()),
        ("scope", "folds/pairs/1", Scope("pairs", "1")),
        ("scope", "folds/seen/1/pairs/mouthing", Scope("seen", "1", "mouthing")),
        ("shard", "3", Shard(3)),
        ("shard", "tested-0", Shard(0, "tested")),
        ("video", "untouched", "untouched"),
        ("video", "varied@audio@copy1", AugmentedVariant("audio", "copy1")),
        ("video", "heard@seen@babble@-6.0", NoisyVariant("seen", "babble", -6.0)),
        ("video", "heard@effects@reverb@None", NoisyVariant("effects", "reverb", None)),
    ],
)
def test_wildcard_round_trips_through_its_key(name, value, key):
    assert parse_wildcard(name, value) == key
    assert str(key) == value


@pytest.mark.parametrize(("experiment", "expected"), [("seen", False), ("identify", True)])
def test_write_media_gets_identify_unless_every_task_is_transcription(tmp_path, experiment, expected):
    define = {"features": {"bands": {"kind": "rule_audio"}}}
    selection = CheckedSelection(load_recipe({"recipe": "grid", "experiments": experiment, "define": define}))
    jobs = Jobs(selection, Provenance(selection, DigestCache(tmp_path / "digests.json")))
    settings = selection.define.experiments[experiment]
    job = jobs.write_media("bands", Scope(settings.split, "1"), NoisyVariant(experiment, "babble", 0.0), Shard())
    assert ("--identify=True" in job.arguments) == expected


def test_dependency_without_a_required_capability_is_refused():
    define = {"systems": {"second": {"like": "mfcc", "align_with": "guess"}}}
    with pytest.raises(SpeechreadError, match="'guess', which provides no training alignments; its kind must be hmm"):
        CheckedSelection(load_recipe({"recipe": "grid", "define": define}))


def test_first_stream_reuses_a_selected_fusion_without_depending_on_it(tmp_path):
    def plan_decoding(system, selected_systems):
        selection = CheckedSelection(
            load_recipe({"recipe": "grid", "experiments": "seen", "systems": selected_systems})
        )
        jobs = Jobs(selection, Provenance(selection, DigestCache(tmp_path / "digests.json")))
        return jobs.decode("seen", "1", "seen", system, "test", "clean")

    selected = ["audio", "lips", "fused"]
    alone, shared, fused = plan_decoding("audio", ["audio"]), *(plan_decoding(n, selected) for n in ("audio", "fused"))
    assert shared.shortcut_arguments == [f"--reuse={fused.output}"]
    assert fused.output in {job.output for job in shared.prerequisites} - {job.output for job in shared.inputs}
    assert shared.arguments == alone.arguments
    assert not alone.shortcuts and not plan_decoding("lips", selected).shortcuts


def test_fold_shards_hold_only_the_tasks_that_are_tested_under_their_video_condition(tmp_path):
    config = {"recipe": "cuave", "corpus": str(tmp_path), "experiments": ["video_conditions", "features"]}
    selection = CheckedSelection(load_recipe(config))
    jobs = Jobs(selection, Provenance(selection, DigestCache(tmp_path / "digests.json")))

    def list_selections(split, tracker, video, shard):
        job = jobs.track_lips(Scope(split, "1"), tracker, video, shard)
        return [argument for argument in job.arguments if argument.startswith("--needed=")]

    assert list_selections("all_talkers", "mesh", "dim", Shard(0, "tested")) == [
        "--needed=data/splits/all_talkers/1/all=still"
    ]
    assert list_selections("fourteen_talkers", "colour", "untouched", Shard(0)) == [
        "--needed=data/splits/fourteen_talkers/1/all=moving,still"
    ]
