"""The settings and versions that the report and `speechread list --resolved` print."""

import json

import pytest
import yaml
from scored_run import SYSTEMS, write_mock_scores

from speechread.plan.checked_selection import CheckedSelection
from speechread.plan.jobs import Jobs
from speechread.plan.listing import format_recipe
from speechread.plan.provenance import Provenance
from speechread.plan.recipe import load_recipe
from speechread.report.run_metadata import collect_versions, format_config
from speechread.results.system_scores import SystemScores
from speechread.runtime.digests import DigestCache

OVERRIDES = """
recipe: grid
seed: 3
keywords: ['5', 'no']
experiments: [seen, identify]
systems: [audio, lips, swept]
define:
  systems:
    swept: {like: audio_gmm, training: {gaussians: {sweep: [1, 2]}, variance_prior: 0.00001}}
    audio_lda: {like: audio_gmm, units: {kind: phones}}
  experiments:
    effects: null
    seen: {noises: [hum], snrs: [3]}
    identify: {noises: [], snrs: [], stand_ins: {fused: null}}
"""


@pytest.fixture(params=["recipe: demo", "recipe: cuave", "recipe: grid", OVERRIDES])
def user_config(request, tmp_path):
    config = yaml.safe_load(request.param) | {"out": str(tmp_path / "out")}
    if config["recipe"] != "demo":
        (tmp_path / "corpus").mkdir()
        config["corpus"] = str(tmp_path / "corpus")
    if "seed" in config:
        (tmp_path / "noises").mkdir()
        (tmp_path / "noises/hum.wav").touch()
        config["noise_dir"] = str(tmp_path / "noises")
    return config


def plan_scoring(config):
    """Map each (experiment, system) to its score job's description, which has every setting that it depends on."""
    selection = CheckedSelection(load_recipe(config))
    jobs = Jobs(selection, Provenance(selection, DigestCache(selection.recipe.out / "digests.json")))
    return {pair: jobs.score(*pair).options["scoring"] for pair in selection.experiment_systems}


def test_resolved_config_loads_as_the_same_recipe(user_config, tmp_path):
    (path := tmp_path / "user.yaml").write_text(yaml.safe_dump(user_config))
    assert load_recipe(yaml.safe_load(format_recipe([], [path], resolved=True))) == load_recipe(user_config)


def test_reported_config_plans_the_same_score_jobs(user_config, tmp_path):
    expected, systems = plan_scoring(user_config), []
    for (experiment, system), description in expected.items():
        (directory := tmp_path / "scores" / experiment / system).mkdir(parents=True)
        for name, content in (("tested.json", {}), ("config.json", description["config"])):
            (directory / name).write_text(json.dumps(content))
        (directory / "summary.tsv").touch()
        systems.append(SystemScores(directory))
    assert plan_scoring(yaml.safe_load(format_config(systems)) | {"out": user_config["out"]}) == expected


def test_versions_are_read_from_the_score_directories(tmp_path):
    systems = [
        SystemScores(write_mock_scores(tmp_path, name, recognize, has_noise=False))
        for name, recognize in SYSTEMS.items()
    ]
    for system, numpy_version in zip(systems, ["1.0", "2.0", None], strict=True):
        (path := system.directory / "versions.json").unlink(missing_ok=True)
        if numpy_version:
            path.write_text(json.dumps({"python": "3.0", "numpy": numpy_version}))
    versions = collect_versions(systems)
    assert (versions["python"], versions["numpy"]) == ("3.0", "1.0 (new/lips), 2.0 (new/audio)")
    assert versions["library versions"] == "unknown for new/fused"
