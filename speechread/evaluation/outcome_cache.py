"""Reuse of a decoding job's previous outcomes, for the utterances whose model, labels and features are unchanged."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from speechread.corpus.utterance import Utterance
from speechread.features.front_end import UtteranceFeatures
from speechread.features.shards import hash_stream
from speechread.runtime.digests import hash_readable_file, hash_value
from speechread.runtime.warning_records import record_warnings
from speechread.scoring.outcomes import Outcome, iter_complete_outcomes


class OutcomeCache:
    """The outcomes in the files that match `patterns`. `job_key` covers what all utterances depend on."""

    def __init__(self, job_key: str = "", patterns: Iterable[str] = ()) -> None:
        self._job_key = job_key
        self._previous: dict[str, list[Outcome]] = {}  # by utterance id
        for path in (path for pattern in patterns for path in Path().glob(pattern)):
            with suppress(OSError, ValueError, TypeError, KeyError, AttributeError):  # a damaged file is not reused
                self._previous |= _group_by_utterance(iter_complete_outcomes(path))

    def evaluate_samples(
        self,
        samples: Sequence[UtteranceFeatures],
        partition: str,
        evaluate: Callable[[Sequence[UtteranceFeatures]], Iterable[Outcome]],
    ) -> list[Outcome]:
        """Return the outcomes of `samples`, and call `evaluate` only on those that changed.

        An utterance's outcomes must not depend on the other samples of `partition`.
        """
        if not self._job_key or len({sample.utterance.id for sample in samples}) < len(samples):
            return list(evaluate(samples))
        keys = {sample.utterance.id: [self._job_key, partition, _hash_sample(sample)] for sample in samples}
        groups = {
            name: group
            for name, key in keys.items()
            if (group := self._previous.get(name)) and group[0].digest == _hash_outcomes(key, group)
        }
        with record_warnings() as warnings:
            computed = _group_by_utterance(evaluate([s for s in samples if s.utterance.id not in groups]))
        print(f"{partition}: {len(samples) - len(groups)} clips computed, {len(groups)} reused")
        for name, group in computed.items() if not warnings else ():  # reuse would not repeat a warning
            group[0] = replace(group[0], digest=_hash_outcomes(keys[name], group))
        groups |= computed
        return [outcome for name in keys for outcome in groups.get(name, ())]


def hash_utterance_audio(utterances: Iterable[Utterance]) -> str:
    """Hash the audio files, speakers and times of `utterances`, wherever the files lie."""
    return hash_value(
        [(_describe_utterance(u), u.recording.audio and hash_readable_file(u.recording.audio)) for u in utterances]
    )


def _hash_sample(sample: UtteranceFeatures) -> str:
    """Hash the labels and stored streams. The latter also identify the audio to which noise is added."""
    streams = {name: hash_stream(stream) for name, stream in sample.streams.items()}
    return hash_value([_describe_utterance(sample.utterance), streams])


def _describe_utterance(utterance: Utterance) -> dict[str, object]:
    return vars(utterance) | {"recording": utterance.recording.id}


def _hash_outcomes(key: Sequence[str], outcomes: Iterable[Outcome]) -> str:
    """Hash `outcomes` with their `key`, so that a changed input and a damaged entry both give another digest."""
    return hash_value([key, [vars(outcome) | {"digest": ""} for outcome in outcomes]])


def _group_by_utterance(outcomes: Iterable[Outcome]) -> dict[str, list[Outcome]]:
    groups = defaultdict(list)
    for outcome in outcomes:
        groups[outcome.utterance].append(outcome)
    return dict(groups)
