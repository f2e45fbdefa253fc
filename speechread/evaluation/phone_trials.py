"""Phone-loop decoding over all speakers' phone models (Dean 3)."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from speechread.corpus.utterance import TimedWord
from speechread.errors import format_names
from speechread.evaluation.trials import TrialInput
from speechread.features.front_end import Streams, UtteranceFeatures
from speechread.features.stream import Stream
from speechread.hmm.graph import Arc, Graph, build_alignment_graph
from speechread.hmm.search import find_best_path
from speechread.scoring.outcomes import Outcome
from speechread.systems.decoder import convert_spans_to_words
from speechread.systems.protocols import GmmProvider, SpeakerGmmProvider
from speechread.systems.system import UndecodableError
from speechread.systems.tuning import tune_parameter

MIN_SILENCE_SECONDS = 0.03
INSERTION_PENALTIES = (0, 5, 10, 20, 40, 80)
TUNING_UTTERANCE_COUNT = 12


def align_reference_phones(recognizer: GmmProvider, sample: UtteranceFeatures) -> list[str]:
    """Return the reference phones of `sample`, with a silence for each gap between its word times.

    Without word times, `recognizer` force-aligns the words. Each word takes the pronunciation that it scores highest
    within the word's times. Raise UndecodableError if a word has no trained phones, or the alignment fails.
    """
    utterance, hmm = sample.utterance, recognizer.hmm
    topology = hmm.topology
    if unknown := [word for word in utterance.words if word not in topology.lexicon]:
        raise UndecodableError(f"no pronunciation of {format_names(unknown)} has trained phones")
    features = None
    with suppress(UndecodableError):
        features = recognizer.transform_features(sample.streams)
    phones: list[str] = []
    previous_end = utterance.start
    for timed_word in utterance.timed_words or _align_words(recognizer, sample):
        pronunciations, state_sequences = topology.lexicon[timed_word.word], topology.word_states[timed_word.word]
        best_index = 0
        if features is not None and len(pronunciations) > 1:
            arcs = [Arc(0, 1, 0.0, states, str(index)) for index, states in enumerate(state_sequences)]
            graph = Graph.from_arcs(arcs, {1: 0.0}, topology)
            segment = features.slice_time(timed_word.start, timed_word.end)
            log_likelihoods = hmm.compute_log_likelihoods(segment.values, segment.valid, graph.pdf_ids)
            if path := find_best_path(graph, log_likelihoods, hmm.self_loop_probs):
                best_index = int(path.spans[0].label)
        if timed_word.start - previous_end >= MIN_SILENCE_SECONDS:
            phones.append(topology.silence_units[0])
        phones += pronunciations[best_index]
        previous_end = timed_word.end
    return phones + [topology.silence_units[0]] * (utterance.end - previous_end >= MIN_SILENCE_SECONDS)


def _align_words(recognizer: GmmProvider, sample: UtteranceFeatures) -> list[TimedWord]:
    features, hmm = recognizer.transform_features(sample.streams), recognizer.hmm
    graph = build_alignment_graph(hmm.topology, sample.utterance.words)
    log_likelihoods = hmm.compute_log_likelihoods(features.values, features.valid, graph.pdf_ids)
    if (path := find_best_path(graph, log_likelihoods, hmm.self_loop_probs)) is None:
        raise UndecodableError(f"no path through the alignment graph: frame_count={len(features)}")
    return convert_spans_to_words(path.spans, features.times, features.frame_shift)


class PhoneLoopDecoder:
    """Decodes `SPEAKER PHONE` labels with `recognizer`'s speaker models. `references` are phones by utterance id."""

    def __init__(self, recognizer: SpeakerGmmProvider, references: dict[str, list[str]]) -> None:
        self._recognizer, self._references = recognizer, references
        self._hmm, self._graph = recognizer.multi_speaker_hmm.hmm, recognizer.multi_speaker_hmm.build_unit_loop()

    def tune_penalty(self, dev: Sequence[UtteranceFeatures]) -> float:
        """Select the insertion penalty, in nats, with the fewest phone errors on a subset of the clean `dev`."""
        return tune_parameter(
            INSERTION_PENALTIES,
            dev[:: max(1, len(dev) // TUNING_UTTERANCE_COUNT)],
            lambda sample: self._compute_log_likelihoods(sample.streams),
            lambda scores, penalty: [label.split()[1] for label in self._decode_labels(scores, penalty)],
            self._references,
        )

    def evaluate_trials(self, trials: Iterable[TrialInput], insertion_penalty: float) -> Iterator[Outcome]:
        """Yield an outcome for each of `trials`, decoded with `insertion_penalty` in nats."""
        for trial_input in trials:
            utterance = trial_input.utterance
            reference = [f"{utterance.speaker} {phone}" for phone in self._references[utterance.id]]
            try:
                hypothesis = self._decode_labels(self._compute_log_likelihoods(trial_input.streams), insertion_penalty)
                yield trial_input.build_outcome("phones", reference, hypothesis)
            except UndecodableError as error:
                yield trial_input.build_outcome("phones", reference, [], failure=str(error))

    def _compute_log_likelihoods(self, streams: Streams) -> Stream:
        features = self._recognizer.transform_features(streams)
        log_likelihoods = self._hmm.compute_log_likelihoods(features.values, features.valid, self._graph.pdf_ids)
        return features.with_values(log_likelihoods)

    def _decode_labels(self, log_likelihoods: Stream, insertion_penalty: float) -> list[str]:
        path = find_best_path(self._graph, log_likelihoods.values, self._hmm.self_loop_probs, insertion_penalty)
        silence = self._recognizer.hmm.topology.silence_units[0]
        labels: list[str] = []
        for span in path.spans if path else ():
            # Consecutive silences are merged.
            if not (labels and span.label.split()[1] == labels[-1].split()[1] == silence):
                labels.append(span.label)
        return labels
