"""`speaker_loop`: mix, MFCC and decode over 36 speakers by 20 phones, clean and in babble at 7 SNRs.

The speakers are the 6 of the Free Spoken Digit Dataset, each at 6 speeds. Both sides decode with our adapted models.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import numpy as np
import soundfile

from benchmarks import grid, kaldi, peers, sweep
from benchmarks.accuracy import compare_hypotheses
from benchmarks.bench import BenchmarkRunner, build_step_command
from benchmarks.corpus import Corpus
from benchmarks.measure import Stages
from benchmarks.report import BenchmarkResult
from benchmarks.tuning import Accuracies, Setting
from local.grid.clip_names import DIGITS
from speechread.arrays import create_rng
from speechread.corpus.data_dir import write_data_dir
from speechread.corpus.utterance import Recording, TimedWord, Utterance
from speechread.errors import SpeechreadError
from speechread.evaluation.phone_trials import PhoneLoopDecoder
from speechread.export.kaldi import write_kaldi_model
from speechread.features.front_end import load_utterance_features
from speechread.media.audio import SAMPLE_RATE, Waveform, resample_audio, write_wav
from speechread.media.conditions.audio_conditions import AudioCondition
from speechread.plan.places import WORKFLOW
from speechread.scoring.outcomes import read_outcomes
from speechread.systems.protocols import SpeakerGmmProvider, require_capability
from speechread.systems.stages import find_model
from speechread.systems.store import load_recognizer
from speechread.text_files import read_numbered_lines

CLIPS = 108  # all of them, which last about 10 minutes
SPEEDS = (0.85, 0.91, 0.97, 1.03, 1.09, 1.15)
TAKES = {"train": (0, 1, 2, 3), "dev": (4,), "test": (5, 6)}  # a take is one string of the ten digits
SILENCE_SECONDS, DITHER_STDDEV = 0.1, 3e-4  # digital silence would make invalid frames, which Kaldi does not have
SNRS = {"low": (3, 0, -3, -6), "high": (12, 9, 6)}  # two jobs, so that with the clean one each core has half
TRAINING_PASSES = 10
BEAM = Setting("beam", (1, 2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 13), 4)


def check_dependencies(runner: BenchmarkRunner) -> None:
    """Check the dependencies of `sweep` for `runner`, and that the FSDD recordings exist."""
    sweep.check_dependencies(runner)
    if not (directory := peers.find_data_directory() / "fsdd").is_dir():
        raise SpeechreadError(f"speaker_loop needs the spoken digits in {directory}")


def run_benchmark(runner: BenchmarkRunner) -> list[BenchmarkResult]:
    """Train and export the speaker loop untimed, then measure both sides' decoding with `runner`."""
    corpus = _prepare_digit_corpus(runner)
    models, phones, directory = (corpus.directory / name for name in ("models", "phones.txt", "peer"))
    common_options = {"split": corpus.split, "features": corpus.mfcc_shards}
    training = {"training": {"gaussians": 2, "passes": TRAINING_PASSES}, "adaptation": {"kind": "mllr"}}
    system = grid.build_audio_system(runner, grid.PHONES) | training
    lexicon = WORKFLOW / "recipes" / "cuave" / "lexicon.txt"
    runner.run_stages([[build_step_command("train_system", models, system=system, lexicon=lexicon, **common_options)]])
    runner.run_stages([[build_step_command("align_phones", phones, models=models, **common_options)]])
    labels = _export_speaker_loop(corpus, models, phones, directory)

    babble = peers.find_data_directory() / "noise" / "babble.wav"
    noisy = {name: AudioCondition(name="babble", snrs=snrs, file=babble) for name, snrs in SNRS.items()}
    conditions = noisy | {"clean": AudioCondition()}
    outcomes = {name: corpus.directory / f"{name}.jsonl" for name in conditions}
    options = common_options | {"models": models, "phones": phones}
    ours = [
        build_step_command("decode", outcomes[name], trials={"task": "phones", "condition": condition}, **options)
        for name, condition in conditions.items()
    ]
    test_utterances = corpus.read_utterances("dev", "test")
    our_usages = runner.measure_ours(lambda: [ours])
    trials = [outcome for path in outcomes.values() for outcome in read_outcomes(path)]
    mfcc_commands = {name: sweep.build_noisy_mfcc_command(corpus, noise, name) for name, noise in noisy.items()}
    mfcc_commands["clean"] = kaldi.build_mfcc_command(directory, "clean", kaldi.get_wav_paths(test_utterances))

    def build_peer_stages(beam: float) -> Stages:
        scaled_beam = beam / kaldi.ACOUSTIC_SCALE  # the exported graph's weights assume an acoustic scale of 1
        return [[kaldi.build_decode_script(directory, *item, scaled_beam, 1) for item in mfcc_commands.items()]]

    def score_peer() -> Accuracies:
        hypotheses = kaldi.read_hypotheses([directory / f"{name}.words" for name in conditions], labels)
        return {"units": compare_hypotheses(trials, {key: _merge_silences(units) for key, units in hypotheses.items()})}

    peer = runner.tune_peer(BEAM, build_peer_stages, score_peer)
    minutes, count = sum(u.end for u in test_utterances) / 60, 1 + sum(map(len, SNRS.values()))
    description = f"{len(labels)} units, {count} conditions of {minutes:.1f} minutes"
    remark = "a unit is correct only if both its speaker and its phone are"
    return [BenchmarkResult.from_parts(description, our_usages, [peer], remark)]


def _export_speaker_loop(corpus: Corpus, models: Path, phones: Path, directory: Path) -> list[str]:
    """Export the loop for Kaldi with the tuned insertion penalty, and return its labels in Kaldi's order."""
    recognizer = require_capability(load_recognizer(find_model(models)), SpeakerGmmProvider)
    references = {key: phone_labels for key, *phone_labels in (line.split() for _, line in read_numbered_lines(phones))}
    penalty = PhoneLoopDecoder(recognizer, references).tune_penalty(
        load_utterance_features(corpus.mfcc_shards, corpus.read_utterances("dev"))
    )
    speakers = recognizer.multi_speaker_hmm
    write_kaldi_model(directory, speakers.hmm, graph := speakers.build_unit_loop(), penalty)
    return graph.vocabulary


def _merge_silences(labels: Sequence[str]) -> list[str]:
    """Merge consecutive silence labels, as our decoder does."""
    is_silence = [label.endswith(" sil") for label in labels]
    return [label for n, label in enumerate(labels) if not (n and is_silence[n] and is_silence[n - 1])]


def _prepare_digit_corpus(runner: BenchmarkRunner) -> Corpus:
    corpus = Corpus(runner.directory / "digits")
    corpus.clips.mkdir(parents=True)
    partitions = {partition: list(_generate_digit_strings(corpus.clips, takes)) for partition, takes in TAKES.items()}
    stride = max(1, round((len(partitions["dev"]) + len(partitions["test"])) / (runner.clips or CLIPS)))
    partitions |= {partition: partitions[partition][::stride] for partition in ("dev", "test")}
    for partition, utterances in (partitions | {"all": [u for subset in partitions.values() for u in subset]}).items():
        write_data_dir(corpus.split / partition, utterances)
    runner.run_stages([corpus.build_mfcc_jobs(corpus.split / "all")])
    return corpus


def _generate_digit_strings(directory: Path, takes: Sequence[int]) -> Iterator[Utterance]:
    source = peers.find_data_directory() / "fsdd"
    base_speakers = sorted({path.stem.split("_")[1] for path in source.glob("*_*_*.wav")})
    silence = np.zeros(round(SILENCE_SECONDS * SAMPLE_RATE), np.float32)
    for base_speaker, speed, take in product(base_speakers, SPEEDS, takes):
        speaker = f"{base_speaker}{100 * speed:03.0f}"
        key = f"{speaker}-{take}"
        rng, segments, words = create_rng("digits", key), [silence], []
        for digit in rng.permutation(len(DIGITS)):
            samples, rate = soundfile.read(source / f"{digit}_{base_speaker}_{take}.wav", dtype="float32")
            start, digit_samples = sum(map(len, segments)) / SAMPLE_RATE, resample_audio(samples, round(rate * speed))
            words.append(TimedWord(DIGITS[digit], start, start + len(digit_samples) / SAMPLE_RATE))
            segments += [digit_samples, silence]
        concatenated = np.concatenate(segments)
        waveform = Waveform(concatenated + DITHER_STDDEV * rng.standard_normal(len(concatenated), np.float32))
        write_wav(directory / f"{key}.wav", waveform)
        recording = Recording(key, directory / f"{key}.wav", None)
        yield Utterance(key, speaker, recording, 0.0, waveform.end, tuple(w.word for w in words), tuple(words))
