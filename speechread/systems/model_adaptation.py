"""Adapting the acoustic models of a trained recognizer to one speaker. The result is a recognizer of the same kind."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from speechread.arrays import Floats, Ints, create_rng
from speechread.disk_list import DiskList
from speechread.errors import SpeechreadError, format_names
from speechread.features.front_end import Streams
from speechread.features.stream import Stream
from speechread.hmm.graph import build_alignment_graph
from speechread.hmm.mean_regression import regress_means
from speechread.hmm.model import mask_invalid_frames
from speechread.hmm.residual_whitening import estimate_residual_whitening
from speechread.hmm.search import find_best_path
from speechread.networks.perceptron import PerceptronSettings
from speechread.networks.perceptron_adaptation import adapt_perceptron
from speechread.systems.gmm import GmmRecognizer
from speechread.systems.hybrid import SILENCE_WEIGHT, HybridRecognizer, HybridSystem
from speechread.systems.system import Recognizer, UndecodableError

MAX_NETWORK_FRAMES = 200_000  # held in memory; more utterances are subsampled


@dataclass(frozen=True)
class AdaptationUtterance:
    name: str  # for error messages
    streams: Streams
    words: Sequence[str] | None = None  # None to adapt on the recognizer's hypothesis


class AdaptationResult(NamedTuple):
    recognizer: Recognizer
    failures: dict[str, str]  # why no acoustic model could use an utterance, by its name


def adapt_recognizer(recognizer: Recognizer, utterances: Iterable[AdaptationUtterance]) -> AdaptationResult:
    """Adapt each GMM-HMM and perceptron in `recognizer`, at any depth, to one speaker's `utterances`.

    All of them learn from the hypotheses of the whole `recognizer`, so that in fusion the audio supervises the lips.
    """
    adapters, failures = {id(adapter.model): adapter for adapter in _create_adapters(recognizer)}, {}
    for utterance in utterances:
        try:
            words = utterance.words
            if words is None:
                words = recognizer.transcribe_utterance(utterance.streams).words
            _add_utterance(list(adapters.values()), utterance.streams, words)
        except UndecodableError as error:
            failures[utterance.name] = str(error)

    def rebuild_recognizer(model: Recognizer) -> Recognizer:
        if adapter := adapters.get(id(model)):
            return adapter.build_adapted_model() if adapter.examples else model
        if not (serialized := model.serialize_model()).subsystems:
            return model
        subsystems = {name: rebuild_recognizer(subsystem) for name, subsystem in serialized.subsystems.items()}
        return model.system.restore_recognizer(replace(serialized, subsystems=subsystems))

    adapted = rebuild_recognizer(recognizer)
    adapted.copy_calibration(recognizer)
    return AdaptationResult(adapted, failures)


def find_adaptable_vocabulary(recognizer: Recognizer) -> set[str]:
    """Return the words that a transcript for `recognizer` may have, or raise if it has no model to adapt."""
    return {word for adapter in _create_adapters(recognizer) for word in adapter.model.topology.lexicon}


class _AlignedUtterance(NamedTuple):
    frames: Floats  # (T, D)
    pdf_ids: Ints  # (T,) -1 for an invalid frame


class _Adapter[Model: GmmRecognizer | HybridRecognizer](ABC):
    """Collects the forced alignments of one acoustic model, and estimates its adapted copy from them."""

    def __init__(self, model: Model) -> None:
        self.model, self.examples = model, DiskList[_AlignedUtterance]()

    def add_utterance(self, streams: Streams, words: Sequence[str]) -> None:
        """Align `streams` with `words`, or raise UndecodableError."""
        features, topology = self.model.transform_features(streams), self.model.topology
        if unknown := [word for word in words if word not in topology.lexicon]:
            raise UndecodableError(f"the model's vocabulary lacks {format_names(unknown)}")
        graph = build_alignment_graph(topology, words)
        path = find_best_path(graph, self._score_frames(features, graph.pdf_ids), self.model.self_loop_probs)
        if path is None:
            raise UndecodableError(f"the clip has {len(features)} frames, too few for its {len(words)} words")
        pdf_ids = np.where(features.valid, topology.get_pdf_ids(path.states), -1)
        self.examples.append(_AlignedUtterance(features.values, pdf_ids))

    @abstractmethod
    def _score_frames(self, features: Stream, pdf_ids: Ints) -> Floats:
        """Compute the log likelihoods (T, U) of `pdf_ids` (U,), which need not be in the decoding graph."""

    @abstractmethod
    def build_adapted_model(self) -> Recognizer: ...


class _GmmAdapter(_Adapter[GmmRecognizer]):
    def _score_frames(self, features: Stream, pdf_ids: Ints) -> Floats:
        return self.model.hmm.compute_log_likelihoods(features.values, features.valid, pdf_ids)

    def build_adapted_model(self) -> Recognizer:
        hmm, parameters = self.model.hmm, self.model.transform_parameters
        hmm = replace(hmm, gmms=regress_means(hmm.gmms, hmm.gmms.accumulate_blocks(self.examples)))
        if self._is_projection_adaptable:
            matrix = estimate_residual_whitening(hmm, self.examples)
            hmm = replace(hmm, gmms=replace(hmm.gmms, means=hmm.gmms.means @ matrix))
            parameters = [*parameters[:-1], {key: parameters[-1][key] @ matrix for key in ("matrix", "offset")}]
        return replace(self.model, hmm=hmm, transform_parameters=parameters)

    @property
    def _is_projection_adaptable(self) -> bool:
        """Whether it ends in an LDA that no enrolled speaker's model shares. That of audio was fitted to noise, too."""
        has_audio = any(front_end.settings.feature.modality == "audio" for front_end in self.model.front_ends.values())
        return self.model.system.transform_kinds[-1:] == ("lda",) and not has_audio and not self.model.speaker_hmms


class _PerceptronAdapter(_Adapter[HybridRecognizer]):
    def __init__(self, model: HybridRecognizer, network: PerceptronSettings) -> None:
        super().__init__(model)
        self._network = network

    def _score_frames(self, features: Stream, pdf_ids: Ints) -> Floats:
        scores = self.model.compute_logits(features).values - self.model.state_parameters["log_prior"]
        return mask_invalid_frames(scores.take(pdf_ids, axis=1), features.valid, pdf_ids, self.model.topology)

    def build_adapted_model(self) -> Recognizer:
        rng, examples, frame_count = create_rng("adaptation"), [], 0
        for index in rng.permutation(len(self.examples)).tolist():
            if frame_count < MAX_NETWORK_FRAMES:
                examples.append(self.examples[index])
                frame_count += len(examples[-1].frames)
        frames, pdf_ids = np.concatenate([e.frames for e in examples]), np.concatenate([e.pdf_ids for e in examples])
        pdf_ids[self.model.topology.is_silence_pdf[pdf_ids] & (rng.random(len(pdf_ids)) > SILENCE_WEIGHT)] = -1
        parameters = adapt_perceptron(self._network, self.model.network_parameters, frames, pdf_ids)
        return replace(self.model, network_parameters=parameters)


type _AnyAdapter = _GmmAdapter | _PerceptronAdapter


def _create_adapters(recognizer: Recognizer) -> list[_AnyAdapter]:
    if not (adapters := list(_iter_adapters(recognizer))):
        raise SpeechreadError(
            f"a system of kind {recognizer.system.kind} cannot be adapted; adapt one that combines "
            "GMM-HMMs (kind hmm) or perceptrons, such as audio, lips or fused"
        )
    return adapters


def _iter_adapters(recognizer: Recognizer) -> Iterator[_AnyAdapter]:
    system = recognizer.system
    if isinstance(recognizer, GmmRecognizer):
        yield _GmmAdapter(recognizer)
    elif isinstance(recognizer, HybridRecognizer):
        if isinstance(system, HybridSystem) and isinstance(system.network, PerceptronSettings):
            yield _PerceptronAdapter(recognizer, system.network)
    elif not system.has_acoustic_model:  # that of the kind sat depends on its subsystem's features
        for subsystem in recognizer.serialize_model().subsystems.values():
            yield from _iter_adapters(subsystem)


def _add_utterance(adapters: Sequence[_AnyAdapter], streams: Streams, words: Sequence[str]) -> None:
    """Add an utterance to each of `adapters` that can align it, and raise if none can."""
    errors = []
    for adapter in adapters:
        try:
            adapter.add_utterance(streams, words)
        except UndecodableError as error:
            errors.append(error)
    if len(errors) == len(adapters):
        raise errors[0]
