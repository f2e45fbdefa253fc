"""Tuning decoding parameters on development data."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from speechread.arrays import Floats
from speechread.features.front_end import UtteranceFeatures
from speechread.features.stream import Stream
from speechread.lm.ngram import NgramModel
from speechread.scoring.errors import count_errors
from speechread.systems.decoder import Decoder, fit_decoding_grammar, iter_nested_decoders
from speechread.systems.lm_tuning import tune_lm_weight
from speechread.systems.protocols import StateScorer, require_capability
from speechread.systems.single_stream import DecoderSystem
from speechread.systems.speaker_adaptive import create_speaker_adapter
from speechread.systems.system import Recognizer, TrainingData, UndecodableError


def fit_search(recognizer: Recognizer, data: TrainingData) -> None:
    """Give the trained `recognizer` the grammar of `data`, and tune its search weights, in place."""
    if decoders := list(iter_nested_decoders(recognizer)):
        acceptor = fit_decoding_grammar(data, decoders[0].topology)
        for decoder in decoders:
            decoder.set_acceptor(acceptor)
        tuned_decoders = list(iter_nested_decoders(data.tuned_recognizer)) if data.tuned_recognizer else []
        for decoder, tuned in reversed(list(zip_longest(decoders, tuned_decoders))):  # a first pass is tuned first
            tune_search_weights(decoder, replace(data, tuned_recognizer=tuned))


def tune_search_weights(decoder: Decoder, data: TrainingData) -> None:
    """Set the insertion penalty and LM weight with which `decoder` makes the fewest word errors on `data.dev`."""
    system = decoder.system
    assert isinstance(system, DecoderSystem)
    adapt_decoder = create_speaker_adapter(decoder, data.dev)

    def score_sample(sample: UtteranceFeatures) -> Stream:
        return adapt_decoder(sample.utterance.speaker).compute_log_likelihoods(sample.streams)

    if data.tuned_recognizer:
        tuned = require_capability(data.tuned_recognizer, StateScorer)
        decoder.lm_weight, decoder.insertion_penalty = tuned.lm_weight, tuned.insertion_penalty
    elif isinstance(decoder.acceptor, NgramModel):
        weights = tune_lm_weight(decoder, data.dev, score_sample, system.lm_weights, system.penalties)
        decoder.lm_weight, decoder.insertion_penalty = weights
    elif decoder.acceptor.has_fixed_length:
        decoder.insertion_penalty = 0.0
    else:
        decoder.insertion_penalty = tune_parameter(
            sorted(system.penalties),
            data.dev,
            score_sample,
            lambda scores, penalty: decoder.decode_words(scores, penalty).words,
        )


def tune_parameter[Candidate, Scores](
    candidates: Sequence[Candidate],
    samples: Sequence[UtteranceFeatures],
    score_utterance: Callable[[UtteranceFeatures], Scores],
    decode_tokens: Callable[[Scores, Candidate], Sequence[str]],
    references: Mapping[str, Sequence[str]] | None = None,
) -> Candidate:
    """Select the candidate with the fewest token errors on `samples`, and the middle one among ties.

    Args:
        candidates: the parameter's values, in ascending order.
        samples: the development utterances.
        score_utterance: called once for each sample.
        decode_tokens: called with that result for each candidate.
        references: the reference tokens by utterance id; by default, each utterance's words.
    """
    error_counts = np.zeros(len(candidates))
    for sample in samples:
        reference = sample.utterance.words if references is None else references[sample.utterance.id]
        with suppress(UndecodableError):  # it fails for every candidate
            scores = score_utterance(sample)
            error_counts += [count_errors(reference, decode_tokens(scores, value)).errors for value in candidates]
    return candidates[find_median_argmax(-error_counts)]


def find_median_argmax(values: Floats) -> int:
    """Find the middle index among the maxima of `values` (N,). Small development sets tie often."""
    indices = np.flatnonzero(values == values.max())
    return int(indices[len(indices) // 2])
