"""Merging of config layers, and validation errors raised before any job runs."""

import pytest
import yaml
from conftest import ROOT

from speechread.config.layers import build_config, merge_layers
from speechread.errors import SpeechreadError
from speechread.plan.checked_selection import CheckedSelection
from speechread.plan.recipe import load_recipe

RECIPES = sorted(path.parent.name for path in (ROOT / "recipes").glob("*/config.yaml"))


def load_grid_recipe(text):
    return load_recipe({"recipe": "grid", **yaml.safe_load(text)})


@pytest.fixture
def recipes_directory(tmp_path):
    layers = {
        "base.yaml": "{seed: 1, shards: 1, define: {systems: {a: {kind: hmm, rate: 1, feature: [x]}, b: {like: a}}}}",
        "parent/config.yaml": "{seed: 2, shards: 2, lexicon: words.txt, define: {systems: {a: {rate: 2}}}}",
        "child/config.yaml": "{extends: parent, seed: 3}",
    }
    for name, text in layers.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.fixture
def stub_sox(tmp_path, monkeypatch):
    """An empty executable, since the planner only checks that sox is on PATH."""
    (tmp_path / "sox").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))


def test_later_layers_override_earlier_layers(recipes_directory):
    config = build_config(recipes_directory, {"recipe": "child", "define": {"systems": {"a": {"feature": ["z"]}}}})
    assert (config["seed"], config["shards"], config["out"]) == (3, 2, "exp/child")
    assert config["lexicon"] == str(recipes_directory / "parent" / "words.txt")
    assert config["define"]["systems"] == {name: {"kind": "hmm", "rate": 2, "feature": ["z"]} for name in "ab"}
    assert build_config(recipes_directory, {"recipe": "child", "seed": 4})["seed"] == 4


def test_changed_kind_or_like_replaces_entry_and_same_kind_merges():
    lower = {"units": {"kind": "words", "states": 8}}
    assert merge_layers(lower, {"units": {"kind": "phones"}}) == {"units": {"kind": "phones"}}
    assert merge_layers(lower, {"units": {"like": "other"}}) == {"units": {"like": "other"}}
    merged = merge_layers(lower, {"units": {"kind": "words", "pause": "sp"}})
    assert merged["units"].keys() == {"kind", "states", "pause"}
    assert lower == {"units": {"kind": "words", "states": 8}}


def test_like_inherits_transitively_without_mutating_parent():
    systems = load_grid_recipe(
        "define: {systems: {child: {like: audio_gmm, training: {passes: 3}}, leaf: {like: child, rate: 50}}}"
    ).define.systems
    assert (systems["leaf"].training.passes, systems["leaf"].rate, systems["child"].rate) == (3, 50, 100)
    assert systems["leaf"].training.gaussians == systems["audio_gmm"].training.gaussians > 1
    assert systems["audio_gmm"].training.passes != 3


@pytest.mark.parametrize("entry", ["audio_gmm: {", "user_system: {like: audio_gmm, ", "voice: {"])
def test_null_value_resets_setting_to_default(entry):
    recipe = load_grid_recipe("define: {systems: {" + entry + "training: {gaussians: null, realign_every: null}}}}")
    training = recipe.define.systems[entry.split(":")[0]].training
    assert (training.gaussians, training.realign_every) == (1, 2)


def test_like_null_discards_lower_layers():
    system = load_grid_recipe("define: {systems: {audio_gmm: {like: null, kind: hmm, feature: mfcc}}}").define.systems[
        "audio_gmm"
    ]
    assert (system.transforms, system.training.gaussians) == ((), 1)


def test_null_entry_is_removed():
    assert "effects" not in load_grid_recipe("define: {experiments: {effects: null}}").define.experiments


def test_lists_and_numbers_are_parsed_from_strings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recipe = load_grid_recipe(
        "{systems: 'audio, lips', corpus: ./007, define: {experiments: {noise: {snrs: '6,-6'}}}, seed: '7'}"
    )
    assert (recipe.systems, recipe.seed, recipe.corpus) == (("audio", "lips"), 7, tmp_path.resolve() / "007")
    assert recipe.define.experiments["noise"].snrs == (6, -6)


@pytest.mark.parametrize(
    ("text", "expected_fragments"),
    [
        ("recipe: gird", ["recipe:", "nearest is 'grid'"]),
        ("experimants: seen", ["'experimants'", "nearest is 'experiments'"]),
        ("experiments: sen", ["experiments:", "nearest is 'seen'"]),
        ("systems: lisp", ["systems:", "nearest is 'lips'"]),
        ("shards: 0", ["shards:", "not 0"]),
        ("corpus: ''", ["corpus:", "empty"]),
        ("corpus: /no/such/path", ["corpus: there is no directory"]),
        (
            "define: {systems: {audio_gmm: {training: {gausians: 2}}}}",
            ["systems.audio_gmm.training:", "is 'gaussians'"],
        ),
        ("define: {systems: {audio_gmm: {start: flta}}}", ["define.systems.audio_gmm.start:", "nearest is 'flat'"]),
        ("define: {systems: {audio_gmm: {rate: .nan}}}", ["define.systems.audio_gmm.rate:"]),
        ("define: {systems: {audio_gmm: {feature: mfc}}}", ["define.systems.audio_gmm.feature:", "nearest is 'mfcc'"]),
        ("define: {systems: {audio_gmm: {align_with: lips}}}", ["builds on itself"]),
        ("define: {features: {new: {kind: mfc}}}", ["define.features.new:", "nearest is 'mfcc'"]),
        ("define: {features: {new: {size: 3}}}", ["define.features.new: needs a 'kind'"]),
        ("define: {systems: {new: {like: adio}}}", ["define.systems.new.like:", "nearest is 'audio'"]),
        ("define: {systems: {a: {like: b}, b: {like: a}}}", ["a -> b -> a"]),
        ("define: {systems: {a/b: {like: audio}}}", ["'a/b' is used as a directory name"]),
        ("define: {splits: {seen: {train: 0.9, dev: 0.2}}}", ["define.splits.seen:", "nothing to test"]),
        ("{shards: 0, seed: x}", ["shards:", "seed:"]),
        ("corpus: 007", ["corpus:", "put it in quotes", "./"]),
        ("out: 2024_01", ["out:", "202401", "put it in quotes"]),
        ("keywords: [maybe, no]", ["keywords.1:", "False", "put it in quotes"]),
        ("keywords: 5", ["keywords.0:", "keywords='[word]'"]),
        ('out: "caf\\udce9"', ["out:", "not valid UTF-8"]),
        ("out: ~no_such_user/out", ["out:", "home directory"]),
        ("define: {systems: {audio_perceptron: {network: {kind: resnet}}}}", ["network:", "convolution, perceptron"]),
        ("define: {systems: {audio_perceptron: {network: {kind: convolution_torch}}}}", ["network: unknown kind"]),
        ("define: {systems: {audio_gmm: {units: {kind: [words]}}}}", ["audio_gmm.units: unknown kind"]),
        ("define: {systems: {audio_gmm: {transforms: [{kind: ica}]}}}", ["transforms.0: unknown kind"]),
        ("define: {trackers: {mesh: {kind: dlib}}}", ["define.trackers.mesh: unknown kind"]),
        ("reader: {kind: timit}", ["reader: unknown kind"]),
        ("define: {features: 5, systems: {lips: {rate: {sweep: [1]}}}}", ["define.features: must map names"]),
        ("define: {systems: {7: {like: lips, rate: {sweep: [1]}}}}", ["define.systems.7:", "put it in quotes"]),
        ("keywords: no", ["keywords.0:", "put it in quotes"]),
        ("define: {systems: {007: {like: audio}}}", ["define.systems.7:", "put it in quotes"]),
        ("define: {systems: {'no': {like: audio}, a: {like: no}}}", ["define.systems.a.like:", "put it in quotes"]),
    ],
)
def test_config_error_names_key_and_remedy(text, expected_fragments):
    with pytest.raises(SpeechreadError) as error_info:
        CheckedSelection(load_grid_recipe(text))
    message = str(error_info.value)
    assert [fragment for fragment in expected_fragments if fragment not in message] == [], message


@pytest.mark.parametrize("name", [name for name in RECIPES if name != "custom"])  # its experiments depend on the corpus
def test_every_experiment_of_every_recipe_can_be_selected(name, tmp_path, stub_sox):
    recipe = load_recipe({"recipe": name})
    corpus = str(tmp_path) if recipe.reader.download_instructions else None
    selection = CheckedSelection(
        load_recipe({"recipe": name, "corpus": corpus, "experiments": [*recipe.define.experiments]})
    )
    assert {experiment for experiment, _ in selection.experiment_systems} == set(recipe.define.experiments)


def test_recipe_name_is_case_insensitive():
    assert load_recipe({"recipe": "GRID"}) == load_recipe({"recipe": "grid"})


def test_effects_require_sox_only_when_selected(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert CheckedSelection(load_grid_recipe("experiments: seen")).experiment_systems
    with pytest.raises(SpeechreadError, match=r"effects\.effects: these need the sox program; install it"):
        CheckedSelection(load_grid_recipe("experiments: effects"))


def test_missing_cuave_corpus_error_gives_download_instructions():
    with pytest.raises(SpeechreadError, match=r"(?s)corpus: .*Clemson"):
        CheckedSelection(load_recipe({"recipe": "cuave"}))
