"""The jobs that are planned for a user's systems under video conditions and with refitting."""

import pytest

from speechread.errors import SpeechreadError
from speechread.plan.checked_selection import CheckedSelection
from speechread.plan.job import collect_upstream_jobs
from speechread.plan.job_keys import parse_wildcard
from speechread.plan.jobs import Jobs
from speechread.plan.provenance import Provenance
from speechread.plan.recipe import load_recipe
from speechread.runtime.digests import DigestCache


def plan_outputs(tmp_path, system, **definitions):
    test_sets = {"test": {}, "dim": {"test": "dim"}, "covered": {"test": "covered"}}
    experiment = {"split": "e", "systems": ["mine"], "noises": ["white"], "snrs": [6, 0], "test_sets": test_sets}
    splits = {"e": {"kind": "dealt", "hands": 5, "refit": True}}
    define = {"systems": {"mine": system}, "experiments": {"e": experiment}, "splits": splits, **definitions}
    selection = CheckedSelection(load_recipe({"experiments": "e", "out": f"{tmp_path}-out", "define": define}))
    jobs = Jobs(selection, Provenance(selection, DigestCache(tmp_path / "digests.json")))
    return {job.output: job for job in collect_upstream_jobs([jobs.write_report()])}


def list_outcome_names(outputs):
    return sorted(output.partition("/mine/")[2] for output in outputs if output.endswith(".jsonl"))


@pytest.mark.parametrize(
    ("media", "expected"),
    [
        ("audio,video", ["dim/clean", "dim/white", "test/clean"]),
        ("video", ["dim/clean", "test/clean"]),
        ("audio", ["covered/clean", "dim/clean", "test/clean"]),
    ],
)
def test_hypotheses_are_scored_where_a_file_applies(tmp_path, media, expected):
    for name in ("clean.txt", "dim.trn", "dim.white.0dB.ctm"):
        (tmp_path / name).touch()
    outputs = plan_outputs(tmp_path, {"kind": "hypotheses", "path": str(tmp_path), "media": media})
    assert list_outcome_names(outputs) == [f"{name}.jsonl" for name in expected]


def test_landmarks_are_not_used_under_another_video_condition(tmp_path):
    (tmp_path / "dim").mkdir()
    trackers = {"mesh": {"kind": "landmarks", "path": str(tmp_path)}}
    outputs = plan_outputs(tmp_path, {"like": "lips_gmm"}, trackers=trackers)
    assert list_outcome_names(outputs) == ["dim/clean.jsonl", "test/clean.jsonl"]
    assert outputs["folds/e/1/tracks/mesh/dim/tested-0.npz"].options["tracker"].path == tmp_path / "dim"


def test_absent_path_is_refused(tmp_path):
    with pytest.raises(SpeechreadError, match=r"no file or directory .*absent"):
        plan_outputs(tmp_path, {"kind": "hypotheses", "path": str(tmp_path / "absent")})


def test_refitted_rule_model_never_decodes_the_development_set(tmp_path):
    outputs = plan_outputs(tmp_path, {"kind": "rule_scores", "align_with": "audio_gmm", "frames": "mouth"})
    decoded = [output.split("/")[2::2] for output in outputs if output.startswith("own/mine/")]
    # Dev and test under 3 video and 3 audio conditions, and the clean reference of the subsets with other tasks.
    assert len(decoded) == 2 * (3 * 3 + 1)
    assert {(fold, name.partition("@")[0]) for fold, name in decoded} == {
        ("e@1@all@tuned", "dev"),
        ("e@1@all@refit", "test"),
    }
    for condition in (name.partition("@")[2] for _, name in decoded):
        assert str(parse_wildcard("condition", condition)) == condition
