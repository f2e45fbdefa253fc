"""`triphones`: from AN4's wav files to the tuned hypotheses of `mono`, `tri`, `tri_lda_mllt` and `tri_sat`."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks import grid, kaldi, peers
from benchmarks.accuracy import Accuracy, compare_hypotheses
from benchmarks.bench import BenchmarkRunner, build_step_command
from benchmarks.corpus import Corpus
from benchmarks.kaldi_triphone_lang import write_triphone_lang
from benchmarks.kaldi_triphones import PARTITIONS, SYSTEMS, build_recipe_stages
from benchmarks.measure import CORES, Stages
from benchmarks.report import BenchmarkResult
from benchmarks.tuning import Setting
from speechread.corpus.lexicon import Lexicon, read_lexicon
from speechread.files import write_lines
from speechread.scoring.outcomes import read_outcomes

LEXICON, LANGUAGE_MODEL = "etc/an4.dic", "etc/an4.lm"
BEAM = Setting("beam", (7, 10, 13), 7)


def check_dependencies(runner: BenchmarkRunner) -> None:
    """Add Kaldi's programs to the PATH of `runner`."""
    runner.program_directories.append(peers.find_kaldi_directory())


def run_benchmark(runner: BenchmarkRunner) -> list[BenchmarkResult]:
    """Measure both sides' four systems with `runner`, and compare each system's WER on the test speakers."""
    source = peers.find_data_directory() / "an4"
    corpus = _prepare_corpus(runner, source)
    vocabulary = {word for utterance in corpus.read_utterances("train", "dev") for word in utterance.words}
    lexicon = {word.lower(): entry for word, entry in read_lexicon(source / LEXICON, vocabulary).items()}
    our_usages = runner.measure_ours(lambda: _build_our_stages(corpus, source))
    peer = runner.tune_peer(
        BEAM,
        lambda beam: _build_peer_stages(corpus, source, lexicon, beam),
        lambda: {name: _compare_accuracy(corpus, lexicon, name) for name in SYSTEMS},
    )
    counts = [len(corpus.read_utterances(name)) for name in PARTITIONS]
    return [BenchmarkResult.from_parts("AN4, {} + {} + {} clips".format(*counts), our_usages, [peer])]


def _compare_accuracy(corpus: Corpus, lexicon: Lexicon, system: str) -> Accuracy:
    outcomes = [o for o in read_outcomes(corpus.directory / "ours" / f"{system}.jsonl") if o.part == "test"]
    hypotheses = kaldi.read_hypotheses([corpus.directory / "peer" / system / "test.words"], lexicon)
    return compare_hypotheses(outcomes, hypotheses)


def _prepare_corpus(runner: BenchmarkRunner, source: Path) -> Corpus:
    """Decode the audio and split the speakers, untimed. `runner.clips` limits each of the table's partitions."""
    corpus = Corpus(runner.directory / "an4")
    corpus.directory.mkdir()
    table, data = corpus.directory / "clips.csv", corpus.directory / "data"
    with (source / "clips.csv").open(encoding="utf-8") as file:
        rows = [row | {"file": source / row["file"]} for row in csv.DictReader(file)]
    with table.open("w", encoding="utf-8", newline="") as file:
        (writer := csv.DictWriter(file, rows[0])).writeheader()
        for partition in ("train", "test"):
            writer.writerows([row for row in rows if row["split"] == partition][: runner.clips])
    options = {"reader": {"kind": "custom"}, "corpus": table, "audio": corpus.directory / "audio", "workers": CORES}
    split_command = build_step_command("split_data", corpus.split, data=data, split={"kind": "given"})
    runner.run_stages([[build_step_command("prepare_data", data, **options)], [split_command]])
    return corpus


def _build_our_stages(corpus: Corpus, source: Path) -> Stages:
    """Train the systems in sequence, and decode with each while the next is trained."""
    directory, settings = corpus.directory / "ours", grid.load_recipe()["define"]["systems"]
    inputs = {"split": corpus.split, "features": corpus.mfcc_shards}
    search = {"lexicon": source / LEXICON, "grammar": {"kind": "arpa", "file": str(source / LANGUAGE_MODEL)}}
    stages: Stages = [corpus.build_mfcc_jobs(corpus.directory / "data"), []]
    dependencies: list[str] = []
    for name in SYSTEMS:
        model, options = directory / name, {"system": settings[name], "other": dependencies, **inputs, **search}
        stages[-1].append(build_step_command("train_system", model, **options))
        stages.append([build_step_command("decode", directory / f"{name}.jsonl", models=model, **inputs)])
        dependencies = [f"{name}={model}"]
    return stages


def _build_peer_stages(corpus: Corpus, source: Path, lexicon: Lexicon, beam: float) -> Stages:
    directory, commands = corpus.directory / "peer", []
    word_ids = write_triphone_lang(directory, lexicon)
    write_lines(directory / "lm.arpa", (source / LANGUAGE_MODEL).read_text(encoding="utf-8").lower().splitlines())
    for name in PARTITIONS:
        utterances, speaker_ids = sorted(corpus.read_utterances(name), key=lambda u: u.id), defaultdict(list)
        for utterance in utterances:
            speaker_ids[utterance.speaker].append(utterance.id)
        write_lines(directory / f"{name}.utt2spk", (f"{u.id} {u.speaker}" for u in utterances))
        write_lines(directory / f"{name}.spk2utt", (" ".join([key, *ids]) for key, ids in speaker_ids.items()))
        if name != "test":
            transcripts = ([u.id, *(str(word_ids[word]) for word in u.words)] for u in utterances)
            write_lines(directory / f"{name}.int", map(" ".join, transcripts))
        commands.append(
            kaldi.build_mfcc_command(directory, name, kaldi.get_wav_paths(utterances), "--use-energy=false")
        )
    stages: list[Sequence[Iterable[str]]] = [[[command] for command in commands], *build_recipe_stages(beam)]
    return [[kaldi.build_script(directory, *job) for job in stage] for stage in stages]
