"""Outcomes from the hypothesis files of a user's program."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from speechread.config.condition_files import CLEAN
from speechread.corpus.aliases import map_aliases
from speechread.corpus.utterance import Utterance
from speechread.corpus.words import normalize_word
from speechread.errors import SpeechreadError, format_names
from speechread.runtime.warning_records import log_warning
from speechread.scoring.outcomes import EvaluationPartition, Outcome, Trial
from speechread.scoring.transcript_files import (
    Tokenizer,
    Transcript,
    create_tokenizer,
    read_transcripts,
    resolve_transcript_ids,
    split_recordings,
)
from speechread.systems.user.hypotheses import TRANSCRIPT_SUFFIXES


@dataclass(frozen=True)
class HypothesisReader:
    corpus: Sequence[Utterance]

    def read_hypotheses(self, paths: Sequence[Path]) -> tuple[Path, dict[str, Transcript]]:
        """Read one condition's hypotheses by utterance id, and return them with their file.

        `paths` are files, or directories that hold them. Several files must agree, like an export's trn and CTM.
        """
        if not (files := [file for path in paths for file in _list_transcript_files(path)]):
            names = ", ".join(f"{CLEAN}{suffix}" for suffix in TRANSCRIPT_SUFFIXES)
            raise SpeechreadError(f"{paths[0]} has no hypotheses; it needs a file named text, or one of {names}")
        files.sort(key=lambda file: file.suffix.lower() != ".ctm")  # it has word times
        first, *others = map(self._read_file, files)
        for file, other in zip(files[1:], others, strict=True):
            for key in sorted({*first, *other}):
                if self._tokenize(first.get(key)) != self._tokenize(other.get(key)):
                    raise SpeechreadError(f"{files[0]} and {file} differ for {key}; keep one file for a condition")
        return files[0], first

    def iter_outcomes(
        self,
        paths: Sequence[Path],
        partitions: Mapping[EvaluationPartition, Sequence[Utterance]],
        noise: str,
        snr_db: float | None,
    ) -> Iterator[Outcome]:
        """Yield the outcomes of the hypotheses in `paths` for `partitions`, under `noise` at `snr_db`.

        A missing utterance gets an empty hypothesis. A dev partition is skipped if it lacks most of its utterances.
        """
        file, transcripts = self.read_hypotheses(paths)
        for partition, utterances in partitions.items():
            found_count = sum(utterance.id in transcripts for utterance in utterances)
            if partition == "dev" and 2 * found_count < len(utterances):
                continue
            if utterances and not found_count:
                names = format_names([utterance.id for utterance in utterances], 2)
                raise SpeechreadError(f"{file} has none of this split's test utterances, which are {names}")
            for utterance in utterances:
                words = self._tokenize(transcript := transcripts.get(utterance.id))
                yield Outcome(
                    **vars(Trial(utterance.id, utterance.speaker, partition, noise, snr_db)),
                    question="sentence",
                    reference=[*utterance.words],
                    hypothesis=[*words],
                    failure="" if transcript else f"{file} has no hypothesis for it, so its words are deletions",
                    times=_list_word_times(utterance, transcript, len(words)),
                )

    def _read_file(self, path: Path) -> dict[str, Transcript]:
        transcripts = read_transcripts(path)
        segments = {u.id: (u.recording.id, u.start, u.end) for u in self.corpus if u.recording.id not in self._aliases}
        divided = split_recordings(transcripts, segments)
        for key in divided.keys() - transcripts.keys():  # their times are from the start of the recording
            divided[key] = divided[key].shift_times(-segments[key][1])
        matched, unknown = resolve_transcript_ids(path, divided, self._aliases)
        if unknown:
            kind = "has ids that are not in the corpus, and are not scored"
            log_warning(kind, str(path), f"{path} {kind}: {format_names(unknown)}")
        return matched

    def _tokenize(self, transcript: Transcript | None) -> tuple[str, ...]:
        """Normalize as the references were. Their own words stay whole: a Kaldi directory's may have punctuation."""
        words = tuple(transcript.text.split()) if transcript else ()
        return words if all(word in self._vocabulary for word in words) else self._tokenizer(" ".join(words))

    @cached_property
    def _aliases(self) -> dict[str, str]:
        return map_aliases(self.corpus)

    @cached_property
    def _vocabulary(self) -> Collection[str]:
        return {word for utterance in self.corpus for word in utterance.words}

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        is_case_sensitive = any(word != normalize_word(word) for word in self._vocabulary)
        return create_tokenizer((" ".join(utterance.words) for utterance in self.corpus), is_case_sensitive)


def _list_transcript_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    stems = ("text", "hyp")
    return [file for file in sorted(path.iterdir()) if file.stem in stems and file.suffix in ("", *TRANSCRIPT_SUFFIXES)]


def _list_word_times(utterance: Utterance, transcript: Transcript | None, word_count: int) -> list[tuple[float, float]]:
    """List each word's start and end in its recording; the utterance's start if the file has no time for each."""
    start = utterance.start
    if transcript is None or len(transcript.timed_words) != word_count:
        return [(start, start)] * word_count
    return [(round(start + word.start, 3), round(start + word.end, 3)) for word in transcript.timed_words]
