"""Enrollment and verification with speaker-adapted GMM-HMMs, or their late fusion, which store no threshold."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from speechread.errors import SpeechreadError
from speechread.features.front_end import Streams
from speechread.systems.gmm import GmmRecognizer
from speechread.systems.late_fusion import LateFusionRecognizer
from speechread.systems.system import Hypothesis, Recognizer, SerializedModel, UndecodableError
from speechread.systems.verifier import Verifier

BACKGROUND = ""  # not a valid speaker name
NO_PROMPT_LIMITS = "this model has no limits for checking a text; use a model under export/verify"


@dataclass
class HmmVerifier(Verifier):
    """A claim's score is the log likelihood ratio per speech frame against the speaker-independent model."""

    recognizer: Recognizer
    subsystems: dict[str, GmmRecognizer]  # `recognizer` itself, or the streams of a late fusion

    def __post_init__(self) -> None:
        self.system = self.recognizer.system
        self._scorers = [
            replace(subsystem, speaker_hmms=subsystem.speaker_hmms | {BACKGROUND: subsystem.hmm})
            for subsystem in self.subsystems.values()
        ]

    @classmethod
    def from_recognizer(cls, recognizer: Recognizer) -> HmmVerifier:
        """Wrap `recognizer`, or raise if it has no speaker-adapted models."""
        streams = recognizer.subsystems if isinstance(recognizer, LateFusionRecognizer) else {"": recognizer}
        subsystems = {name: r for name, r in streams.items() if isinstance(r, GmmRecognizer) and r.speaker_hmms}
        if len(subsystems) < len(streams):
            raise SpeechreadError(
                "this system has no enrolled speakers, and cannot enroll any; "
                "use a model under export/verify or export/identify"
            )
        return cls(recognizer, subsystems)

    @property
    def speaker_names(self) -> list[str]:
        first, *remaining = self.subsystems.values()
        return [name for name in first.speaker_hmms if all(name in other.speaker_hmms for other in remaining)]

    def serialize_model(self) -> SerializedModel:
        return self.recognizer.serialize_model()

    def transcribe_utterance(self, streams: Streams) -> Hypothesis:
        return self.recognizer.transcribe_utterance(streams)

    def enroll_speakers(self, utterances: Mapping[str, Sequence[Streams]]) -> Recognizer:
        enrolled: dict[str, Recognizer] = {name: _adapt_hmms(r, utterances) for name, r in self.subsystems.items()}
        if isinstance(self.recognizer, LateFusionRecognizer):
            return replace(self.recognizer, subsystems=enrolled)
        return enrolled[""]

    def score_claims(self, streams: Streams) -> dict[str, float]:
        scores = [scorer.score_speakers(streams) for scorer in self._scorers]
        return {name: sum(side[name] - side[BACKGROUND] for side in scores) for name in self.speaker_names}

    def score_speakers(self, streams: Streams) -> dict[str, float]:
        return self.recognizer.score_speakers(streams)

    def identify_speaker(self, streams: Streams) -> str | None:
        """Return the closed-set decision, or None if the speaker-independent model is likelier."""
        scores, ratio = self.score_speakers(streams), 0.0
        best = max(scores, key=scores.__getitem__)
        for scorer in self._scorers:
            with suppress(UndecodableError):
                stream_scores = scorer.score_speakers(streams)
                ratio += stream_scores.get(best, stream_scores[BACKGROUND]) - stream_scores[BACKGROUND]
        return best if ratio > 0 else None

    def find_prompt_mismatch(self, streams: Streams, words: Sequence[str]) -> str | None:
        raise SpeechreadError(NO_PROMPT_LIMITS)


def _adapt_hmms(recognizer: GmmRecognizer, utterances: Mapping[str, Sequence[Streams]]) -> GmmRecognizer:
    """Return `recognizer` with a model for each speaker of `utterances`, adapted on its own hypotheses."""
    assert recognizer.system.adaptation
    speaker_hmms = dict(recognizer.speaker_hmms)
    for name, speaker_utterances in utterances.items():
        transcribed = []
        for streams in speaker_utterances:
            with suppress(UndecodableError):
                transcribed.append((streams, recognizer.transcribe_utterance(streams).words))
        if not transcribed:
            raise UndecodableError(f"no utterance of {name} has valid frames of {recognizer.system.feature[0]}")
        speaker_hmms[name] = recognizer.adapt_gmms(recognizer.system.adaptation, transcribed).hmm
    enrolled = replace(recognizer, speaker_hmms=speaker_hmms)
    enrolled.copy_calibration(recognizer)
    return enrolled
