"""`end_to_end`: from video files to an audio and a DCT system's hypotheses, clean and in noise.

Our side is the whole workflow under Snakemake, as far as results.tsv. The peer starts from the wav files.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks import grid, kaldi, lombard_grid, peers, sweep, track, train
from benchmarks.accuracy import compare_hypotheses
from benchmarks.bench import BenchmarkRunner, build_fresh_workflow
from benchmarks.corpus import DEFAULT_SYSTEM_CLIPS, EXPERIMENT, MFCC, Corpus
from benchmarks.measure import Stages
from benchmarks.report import BenchmarkResult
from benchmarks.tuning import Accuracies
from speechread.features.front_end import UtteranceFeatures, load_utterance_features
from speechread.media.conditions.audio_conditions import CLEAN
from speechread.plan import paths
from speechread.scoring.outcomes import read_outcomes

AUDIO, VIDEO = "plain_audio", "plain_dct"  # each also names the feature that it uses
BABBLE_BEAM = 45  # where the search starts on Lombard GRID
FOLD = {"split": EXPERIMENT, "fold": "1"}


def check_dependencies(runner: BenchmarkRunner) -> None:
    """Check the dependencies of `track` and `sweep` for `runner`."""
    track.check_dependencies(runner)
    sweep.check_dependencies(runner)


def run_benchmark(runner: BenchmarkRunner) -> list[BenchmarkResult]:
    """Measure both pipelines with `runner` on each corpus, and compare each system's WER."""
    inputs = (("GRID", grid, sweep.NOISES), ("Lombard GRID", lombard_grid, sweep.NOISES[:1]))
    return [
        Pipelines(runner, module.prepare_corpus(runner, DEFAULT_SYSTEM_CLIPS), noises).compare_sides(name)
        for name, module, noises in inputs
    ]


@dataclass(frozen=True)
class Pipelines:
    runner: BenchmarkRunner
    corpus: Corpus
    noises: Sequence[str]

    @property
    def _out(self) -> Path:
        return self.corpus.directory / "workflow"

    def compare_sides(self, corpus_name: str) -> BenchmarkResult:
        """The peer's time is the sum of three parts, so that tuning one does not repeat the others."""
        runner, our_usages = self.runner, self.runner.measure_ours(self._build_workflow)
        beam = sweep.BEAM
        if self.noises != sweep.NOISES:
            beam = replace(beam, initial_value=BABBLE_BEAM)
        elif found := runner.tuned_values.get(beam):  # `sweep` has rejected the narrower beams on these trials
            beam = replace(beam, values=beam.values[beam.values.index(found) :], initial_value=found)
        parts = [
            runner.measure_peer(self._build_audio_training),
            runner.tune_peer(beam, self._build_audio_decoding, lambda: self._score_peer("audio", AUDIO, self.noises)),
            runner.tune_peer(track.MESH_INTERVAL, self._build_video_stages, lambda: self._score_peer("dct", VIDEO, ())),
        ]
        clip_count, condition_count = len(self.corpus.read_utterances("all")), 1 + len(self.noises) * len(sweep.SNRS)
        description = f"{corpus_name}, {clip_count} clips, {runner.passes} passes, {condition_count} conditions"
        return BenchmarkResult.from_parts(description, our_usages, parts)

    def _build_workflow(self) -> Stages:
        audio: dict[str, Any] = grid.build_audio_system(self.runner, grid.WORDS) | {"feature": AUDIO}
        training = audio["training"] | {"gaussians": 1}
        video = audio | {"feature": VIDEO, "transforms": [{"kind": "difference"}], "training": training}
        experiment = {"systems": [AUDIO, VIDEO], "noises": self.noises, "snrs": sweep.SNRS}
        features = {AUDIO: MFCC["feature"], VIDEO: {"kind": "dct", "tracker": "mesh"}}
        config = self.corpus.build_config(
            self._out, experiment, features=features, systems={AUDIO: audio, VIDEO: video}
        )
        return build_fresh_workflow(config | {"noise_dir": str(peers.find_data_directory() / "noise")})

    def _build_audio_training(self) -> Stages:
        models, samples = self._get_models(AUDIO), self._load_training_features(AUDIO)
        wav_paths = kaldi.get_wav_paths(self.corpus.read_utterances("train"))
        commands = [
            kaldi.build_mfcc_command(models.directory, "train", wav_paths),
            *self._build_training_commands(models, kaldi.build_cmvn_command("train"), samples),
        ]
        return [[kaldi.build_script(models.directory, *commands)]]

    def _build_audio_decoding(self, beam: float) -> Stages:
        directory, utterances = self._get_models(AUDIO).directory, self.corpus.read_utterances("dev", "test")
        mfcc_command = kaldi.build_mfcc_command(directory, CLEAN, kaldi.get_wav_paths(utterances))
        clean_job = kaldi.build_decode_script(directory, CLEAN, mfcc_command, min(beam, kaldi.CLEAN_BEAM))
        return [[*sweep.build_peer_jobs(self.corpus, directory, beam, self.noises), clean_job]]

    def _build_video_stages(self, mesh_interval: float) -> Stages:
        models = self._get_models(VIDEO)
        train_features, test_features = (
            " ".join(["cat", *(f"../crops/{u.id}.ark" for u in self.corpus.read_utterances(*partitions))])
            for partitions in (["train"], ["dev", "test"])
        )
        commands = [
            *self._build_training_commands(models, train_features, self._load_training_features(VIDEO)),
            kaldi.build_decode_command(test_features, CLEAN, kaldi.VIDEO_BEAM),
        ]
        crops, utterances = models.directory.with_name("crops"), self.corpus.read_utterances("all")
        tracking = track.build_peer_jobs(crops, utterances, mesh_interval, "--dct")
        return [tracking, [kaldi.build_script(models.directory, *commands)]]

    def _build_training_commands(
        self, models: kaldi.Monophones, features: str, samples: Sequence[UtteranceFeatures]
    ) -> list[str]:
        beam = self.runner.tuned_values.get(train.BEAM, train.BEAM.initial_value)
        commands = models.build_training_commands(features, samples, self.runner.passes, beam)
        return [*commands, *models.build_graph_commands()]

    def _load_training_features(self, feature: str) -> list[UtteranceFeatures]:
        shards = paths.FEATURES.format(scope=paths.SHARED, feature=feature, video="untouched", shard="[0-9]*")
        return load_utterance_features(sorted(self._out.glob(shards)), self.corpus.read_utterances("train"))

    def _score_peer(self, label: str, system: str, noises: Sequence[str]) -> Accuracies:
        names, conditions = {**FOLD, "experiment": EXPERIMENT, "system": system, "test_set": "test"}, [CLEAN, *noises]
        files = (self._out / paths.OUTCOMES.format(**names, noise=condition) for condition in conditions)
        trials = [outcome for path in files for outcome in read_outcomes(path)]
        return {label: compare_hypotheses(trials, self._get_models(system).load_hypotheses(conditions))}

    def _get_models(self, system: str) -> kaldi.Monophones:
        our_directory = self._out / paths.MODELS.format(**FOLD, system=system, subset="all")
        return kaldi.Monophones(self.corpus.directory / "glued" / system, our_directory)
