"""`train`: from stored MFCCs to word and phone models, one on each core."""

from collections.abc import Iterable

from benchmarks import grid, kaldi, peers
from benchmarks.accuracy import Accuracy, compare_hypotheses
from benchmarks.bench import BenchmarkRunner, build_step_command
from benchmarks.corpus import Corpus
from benchmarks.measure import Stages
from benchmarks.report import BenchmarkResult
from benchmarks.tuning import Setting
from speechread.features.front_end import load_utterance_features
from speechread.scoring.outcomes import read_outcomes

UNITS = {"words": grid.WORDS, "phones": grid.PHONES}
BEAM = Setting("alignment beam", (1, 3, 6, 10), 3)


def check_dependencies(runner: BenchmarkRunner) -> None:
    """Add Kaldi's programs to the PATH of `runner`."""
    runner.program_directories.append(peers.find_kaldi_directory())


def run_benchmark(runner: BenchmarkRunner) -> list[BenchmarkResult]:
    """Measure both sides' training with `runner`, and compare their WER on clean audio."""
    corpus = grid.prepare_corpus(runner, grid.ALL_CLIPS)
    our_usages = runner.measure_ours(lambda: build_our_stages(runner, corpus, UNITS))
    peer = runner.tune_peer(
        BEAM,
        lambda beam: _build_peer_stages(runner, corpus, UNITS, beam),
        lambda: {name: _compare_clean_accuracy(runner, corpus, name) for name in UNITS},
    )
    models = {name: get_models(corpus, name) for name in UNITS}
    sizes = ", ".join(f"{name} {model.our_gaussian_count} / {model.gaussian_count}" for name, model in models.items())
    description = f"{len(corpus.read_utterances('train'))} clips, {runner.passes} passes"
    return [BenchmarkResult.from_parts(description, our_usages, [peer], f"Gaussians: {sizes}")]


def ensure_models(runner: BenchmarkRunner, corpus: Corpus, name: str) -> kaldi.Monophones:
    """Train both sides' models for the units `name`, untimed, and compile Kaldi's graph."""
    models = get_models(corpus, name)
    if not models.our_directory.exists():
        runner.run_stages(build_our_stages(runner, corpus, [name]))
    # The last model of a search may be a rejected one.
    runner.run_stages(_build_peer_stages(runner, corpus, [name], runner.tuned_values.get(BEAM, BEAM.initial_value)))
    runner.run_stages([[kaldi.build_script(models.directory, *models.build_graph_commands())]])
    return models


def get_models(corpus: Corpus, name: str) -> kaldi.Monophones:
    """Return the locations of both sides' models for the units `name` on `corpus`."""
    return kaldi.Monophones(corpus.directory / "peer" / name, corpus.directory / "ours" / name)


def build_our_stages(runner: BenchmarkRunner, corpus: Corpus, names: Iterable[str]) -> Stages:
    """Build one stage that trains our model on `corpus` for each of the unit types `names`."""
    recipe = grid.load_recipe()
    options = {"split": corpus.split, "features": corpus.mfcc_shards} | {k: recipe[k] for k in ("grammar", "lexicon")}
    systems = {get_models(corpus, name).our_directory: grid.build_audio_system(runner, UNITS[name]) for name in names}
    return [[build_step_command("train_system", out, system=system, **options) for out, system in systems.items()]]


def _build_peer_stages(runner: BenchmarkRunner, corpus: Corpus, names: Iterable[str], beam: float) -> Stages:
    utterances, directory = corpus.read_utterances("train"), corpus.directory / "peer"
    if not (directory / "train.ark").exists():
        mfcc_command = kaldi.build_mfcc_command(directory, "train", kaldi.get_wav_paths(utterances))
        runner.run_stages([[kaldi.build_script(directory, mfcc_command)]])
    jobs = []
    for name in names:
        models = get_models(corpus, name)
        commands = models.build_training_commands(
            kaldi.build_cmvn_command("train"),
            load_utterance_features(corpus.mfcc_shards, utterances),
            runner.passes,
            beam,
        )
        jobs.append(kaldi.build_script(models.directory, "ln -sf ../train.ark .", *commands))
    return [jobs]


def _compare_clean_accuracy(runner: BenchmarkRunner, corpus: Corpus, name: str) -> Accuracy:
    models = get_models(corpus, name)
    outcomes = models.our_directory / "clean.jsonl"
    ours = build_step_command(
        "decode", outcomes, models=models.our_directory, split=corpus.split, features=corpus.mfcc_shards
    )
    wav_paths = kaldi.get_wav_paths(corpus.read_utterances("dev", "test"))
    commands = "\n".join(
        [*models.build_graph_commands(), kaldi.build_mfcc_command(models.directory, "clean", wav_paths)]
    )
    runner.run_stages([[ours, kaldi.build_decode_script(models.directory, "clean", commands, kaldi.CLEAN_BEAM)]])
    return compare_hypotheses(read_outcomes(outcomes), models.load_hypotheses(["clean"]))
