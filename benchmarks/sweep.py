"""`sweep`: mix, MFCC and decode, at 5 noises by 5 SNRs. Each side has a job for each noise, and its word models."""

import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks import grid, kaldi, peers, train
from benchmarks.accuracy import compare_hypotheses, format_trial_key
from benchmarks.bench import BenchmarkRunner, build_step_command
from benchmarks.corpus import DEFAULT_SYSTEM_CLIPS, Corpus
from benchmarks.report import BenchmarkResult
from benchmarks.tuning import Setting
from speechread.errors import SpeechreadError
from speechread.files import write_lines
from speechread.media.audio import Waveform, read_utterance_audio, write_wav
from speechread.media.conditions.audio_conditions import AudioCondition
from speechread.media.conditions.noise import NoiseHalf
from speechread.scoring.outcomes import read_outcomes

NOISES = ("babble", "buccaneer1", "factory1", "machinegun", "volvo")
SNRS = (18, 12, 6, 0, -6)
HALVES: dict[str, NoiseHalf] = {"dev": "first", "test": "second"}
MAX_AMPLITUDE = 0.9  # of full scale
BEAM = Setting("beam", (13, 20, 30, 45, 65, 90, 120, 160, 220, 300), 160)


def check_dependencies(runner: BenchmarkRunner) -> None:
    """Check that Kaldi and the noise files are available to `runner`."""
    train.check_dependencies(runner)
    if missing := [str(noise.file) for noise in build_conditions() if noise.file and not noise.file.is_file()]:
        raise SpeechreadError(f"the sweep needs these noises: {', '.join(missing)}")


def run_benchmark(runner: BenchmarkRunner) -> list[BenchmarkResult]:
    """Measure both sides' decoding of all noise conditions with `runner`, and compare their WER."""
    corpus = grid.prepare_corpus(runner, DEFAULT_SYSTEM_CLIPS)
    models = train.ensure_models(runner, corpus, "words")
    options = {"models": models.our_directory, "split": corpus.split, "features": corpus.mfcc_shards}
    outcomes = {condition: models.our_directory / f"{condition.name}.jsonl" for condition in build_conditions()}
    ours = [
        build_step_command("decode", out, trials={"condition": noise}, **options) for noise, out in outcomes.items()
    ]
    our_usages = runner.measure_ours(lambda: [ours])
    trials = [outcome for out in outcomes.values() for outcome in read_outcomes(out)]
    peer = runner.tune_peer(
        BEAM,
        lambda beam: [build_peer_jobs(corpus, models.directory, beam, NOISES)],
        lambda: {"words": compare_hypotheses(trials, models.load_hypotheses(NOISES))},
    )
    description = f"{len(corpus.read_utterances(*HALVES))} clips, {len(NOISES) * len(SNRS)} conditions"
    return [BenchmarkResult.from_parts(description, our_usages, [peer])]


def build_conditions() -> list[AudioCondition]:
    """Build one audio condition for each of NOISES, at all SNRS."""
    directory = peers.find_data_directory() / "noise"
    return [AudioCondition(name=name, snrs=SNRS, file=directory / f"{name}.wav") for name in NOISES]


def build_peer_jobs(corpus: Corpus, directory: Path, beam: float, noises: Sequence[str]) -> list[str]:
    """Build a Kaldi script for each of `noises`, which decodes `corpus` at `beam` with the model in `directory`."""
    return [
        kaldi.build_decode_script(directory, noise.name, build_noisy_mfcc_command(corpus, noise, noise.name), beam)
        for noise in build_conditions()
        if noise.name in noises
    ]


def build_noisy_mfcc_command(corpus: Corpus, condition: AudioCondition, name: str) -> str:
    """Build the command that writes the MFCCs of our side's mixtures of `corpus` under `condition` to `name`.ark.

    The noise segments and their gains are computed here, outside the peer's measured time.
    """
    directory = corpus.directory / "noise_segments" / name
    if not (mixtures := directory / "mixtures.tsv").exists():
        directory.mkdir(parents=True)
        write_lines(mixtures, _prepare_mixtures(corpus, condition, directory))
    mixer = shlex.join([sys.executable, "-I", str(Path(__file__).with_name("mix_noise.py")), str(mixtures)])
    return f"{mixer} | compute-mfcc-feats --dither=0 ark:- ark:{name}.ark"


def _prepare_mixtures(corpus: Corpus, condition: AudioCondition, directory: Path) -> Iterator[str]:
    """Write each utterance's noise segment to `directory`, and yield the lines that mix_noise.py reads."""
    for partition, half in HALVES.items():
        for utterance, snr_db, mixed in condition.generate_waveforms(corpus.read_utterances(partition), (), half):
            noise_path = directory / f"{utterance.id}.wav"
            noise = mixed.samples - read_utterance_audio(utterance).samples
            peak = np.abs(noise).max()
            if snr_db == condition.snrs[0]:
                write_wav(noise_path, Waveform(noise * (MAX_AMPLITUDE / peak)))
            # A loud mixture would overflow 16 bits. Mean removal cancels the attenuation.
            gain = min(1, MAX_AMPLITUDE / max(peak, np.abs(mixed.samples).max()))
            key, noise_gain = format_trial_key(utterance.id, condition.name, snr_db), gain * peak / MAX_AMPLITUDE
            yield f"{key}\t{utterance.recording.audio}\t{gain:.6f}\t{noise_path}\t{noise_gain:.6f}"
