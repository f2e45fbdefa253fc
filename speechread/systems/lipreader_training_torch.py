"""Training a system of the kind `lipreader`: its clips and labels, its checkpoints and its progress."""

import math
from pathlib import Path

import numpy as np

from speechread.arrays import Floats, Ints
from speechread.corpus.utterance import Utterance
from speechread.disk_list import DiskList
from speechread.errors import SpeechreadError
from speechread.features.mfcc import Mfcc
from speechread.hmm.topology import Topology
from speechread.hmm.training import estimate_self_loop_probs
from speechread.media.audio import read_utterance_audio
from speechread.networks import lipreader
from speechread.networks.lipreader.batches import LABELS_PER_FRAME, LipClip, Targets
from speechread.networks.lipreader.bundled import load_encoder_file
from speechread.networks.lipreader.training_torch import LipreaderTrainer
from speechread.runtime.digests import hash_arrays, hash_file, hash_value
from speechread.runtime.progress import ProgressReporter
from speechread.systems.decoder import fit_decoding_grammar
from speechread.systems.lipreader_recognizer import LipreaderRecognizer, subdivide_times
from speechread.systems.lipreader_settings import LipreaderSettings
from speechread.systems.protocols import StateScorer, require_capability
from speechread.systems.system import TrainingData, TrainingResult
from speechread.systems.training_set import AlignedTrainingSet, look_up_states
from speechread.systems.tuning import tune_search_weights

SILENCE_WEIGHT = 0.3  # the loss weight of silence frames


def train_lipreader_system(system: LipreaderSettings, data: TrainingData) -> LipreaderRecognizer:
    """Train the network of `system` on `data`, then estimate the pdf priors and tune the search weights."""
    training_set = AlignedTrainingSet(system, data, units=None)
    topology, sources = training_set.topology, [data.dependencies[name] for name in system.dependency_names]
    acceptor = fit_decoding_grammar(data, topology)
    pdf_units = np.empty(topology.pdf_count, int)
    pdf_units[topology.state_pdf_ids] = 1 + topology.state_units
    pdf_units[topology.is_silence_pdf] = 0
    pdf_weights, pdf_counts = np.where(topology.is_silence_pdf, SILENCE_WEIGHT, 1), np.ones(topology.pdf_count)

    clips, digests, utterance_ids = DiskList[LipClip]((), data.scratch_directory), [], []
    for sample in training_set.samples:
        if any(sample.utterance.id not in source.alignments for source in sources):
            training_set.exclude_utterance(sample.utterance, f"{' or '.join(system.dependency_names)} did not align it")
            continue
        frames = system.concatenate_features(sample.streams)
        times = subdivide_times(frames, LABELS_PER_FRAME)
        states, *phones = (_look_up_pdf_ids(source, sample.utterance, times) for source in sources)
        audio = _compute_audio_targets(sample.utterance, times) if system.predict_audio else None
        images = _convert_to_images(system, frames.values)
        clips.append(clip := LipClip(images, states, pdf_units[states], phones[0] if phones else None, audio))
        digests.append(hash_arrays({name: array for name, array in vars(clip).items() if array is not None}))
        pdf_counts += np.bincount(states, pdf_weights[states], len(pdf_counts))
        utterance_ids.append(sample.utterance.id)
    training_set.report_exclusions()

    targets = Targets(pdf_units, pdf_weights, _get_topology(sources[-1]).pdf_count)
    initial_parameters = load_encoder_file().parameters if system.start == "encoder" else {}
    trainer = LipreaderTrainer(system.network, system.training, clips, targets, data.seed, initial_parameters)
    checkpoint = None
    if data.checkpoint_directory:  # a checkpoint is valid only for the same data, settings and code
        code = [hash_file(path) for path in sorted(Path(lipreader.__file__).parent.glob("*.py"))]
        settings = system.network.model_dump(), system.training.model_dump(), data.seed
        key = hash_value([digests, settings, code, hash_arrays(initial_parameters)])
        checkpoint = data.checkpoint_directory / f"{key}.pt"
    progress = ProgressReporter(data.checkpoint_directory, trainer.step_count)
    network = trainer.train_parameters(checkpoint, lambda step, loss: progress.report_step(step, f"loss {loss:.2f}"))

    alignments = (_resample_alignment(sources[0].alignments[key], system.rate) for key in utterance_ids)
    log_priors = np.log(pdf_counts / pdf_counts.sum()).astype(np.float32)
    state_parameters = {"stay": estimate_self_loop_probs(alignments, topology.state_count), "log_prior": log_priors}
    recognizer = LipreaderRecognizer(system, data.front_ends, [], network, state_parameters, topology, acceptor, 0.0)
    tune_search_weights(recognizer, data)
    return recognizer


def _get_topology(source: TrainingResult) -> Topology:
    return require_capability(source.recognizer, StateScorer).topology


def _look_up_pdf_ids(source: TrainingResult, utterance: Utterance, times: Floats) -> Ints:
    return _get_topology(source).get_pdf_ids(look_up_states(source.alignments[utterance.id], times))


def _resample_alignment(alignment: Floats, rate: float) -> Ints:
    return look_up_states(alignment, np.arange(alignment[0, 0], alignment[-1, 0] + 0.5 / rate, 1 / rate))


def _convert_to_images(system: LipreaderSettings, values: Floats) -> Ints:
    """Reshape the feature `values` (T, pixels) to uint8 images (T, side, side)."""
    side, size = math.isqrt(values.shape[1]), system.network.size
    if side * side != values.shape[1] or side < size or (side - size) % 2:
        raise SpeechreadError(
            f"the feature {system.feature[0]} has {values.shape[1]} dimensions, and network.size is {size}; it must be "
            f"a grayscale `pixels` feature with equal, even `rows` and `columns` of at least {size}"
        )
    return values.reshape(-1, side, side).clip(0, 255).round().astype(np.uint8)


def _compute_audio_targets(utterance: Utterance, times: Floats) -> Floats:
    """Compute the MFCCs (T, D) of `utterance` at `times`, standardized over the utterance; zeros without audio."""
    mfcc = Mfcc()
    stream = mfcc.compute_stream(read_utterance_audio(utterance))
    if not stream.valid.any():
        return np.zeros((len(times), mfcc.coefficients), np.float32)
    values = stream.resample(times).values
    standardized: Floats = (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-3)
    return standardized
