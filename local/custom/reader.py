"""The reader of a user's corpus: a table of clips, or a Kaldi data directory. See docs/custom.md."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field

from local.custom.augmentation import link_augmented_copies
from local.custom.rows import CorpusRow, build_utterances, collect_extra_columns
from speechread.config.settings import UserPath
from speechread.corpus.reader import Reader, ReaderRequest, map_in_parallel
from speechread.corpus.table import raise_row_errors
from speechread.corpus.utterance import Recording, Utterance
from speechread.errors import SpeechreadError, check_failure_rate, format_names
from speechread.runtime.warning_records import log_warning

if TYPE_CHECKING:
    from speechread.plan.recipe import Recipe

VIDEO_DESCRIPTIONS = {"face": "faces", "mouth": "cropped mouths", "none": "no video"}
TemplateCondition = Literal["always", "open_text", "short_utterances", "no_audio", "cropped_mouths"]
MAX_FAILURE_RATE = 0.05  # of the utterances; beyond it, a score measures the media errors and not the system


class CustomReader(Reader):
    kind: Literal["custom"] = "custom"
    sound: bool | None = Field(None, description="Whether to use the audio; probed from the clips if unset")
    picture: Literal["face", "mouth", "none"] | None = Field(None, description="The video content; probed if unset")
    test_corpus: UserPath | None = Field(None, description="Copied from the top-level setting `test_corpus`")
    own_split: bool = Field(True, description="Use the table's `split` column; the setting `folds` disables it")
    allow_commands: bool = Field(False, description="Run the entries of wav.scp that end in '|', in a shell")
    mixed_speakers: bool = Field(False, description="Accept a few training speakers among unseen test speakers")
    case_sensitive: bool | None = Field(
        None,
        description="Preserve the case of words. If unset: only if two words of a Kaldi `text` differ only in case",
    )
    # Excluded from dumps, because the resolved config already holds its effect.
    templates: dict[TemplateCondition, dict[str, Any]] = Field(
        {},
        exclude=True,
        description="Entries of `define`, by the corpus property under which they apply. "
        "Each `$value` is replaced by one that is derived from the corpus",
    )

    is_file_allowed: ClassVar[bool] = True
    has_columns: ClassVar[bool] = True
    download_instructions: ClassVar[str] = "give a table with the columns file, speaker and text, or a Kaldi directory"

    def suggest_settings(self, request: ReaderRequest) -> dict[str, Any]:
        from local.custom.settings import derive_settings

        if (corpus := request.corpus) is None:
            raise SpeechreadError(f"corpus: {self.download_instructions}, as in corpus=clips.csv")
        request = replace(request, test_corpus=request.test_corpus or self.test_corpus)
        rows = self.model_copy(update={"test_corpus": request.test_corpus}).read_rows(corpus)
        return derive_settings(
            rows,
            request,
            self.templates.items(),
            has_audio=self.sound,
            video_content=self.picture,
            mixed_speakers=self.mixed_speakers,
        )

    def review_recipe(self, recipe: Recipe) -> dict[str, str]:
        from local.custom.recipe_checks import check_lexicon, check_word_lists, describe_experiment

        assert recipe.corpus, "`suggest_settings` rejects a recipe without a corpus"
        utterances = build_utterances(self.read_rows(recipe.corpus))
        check_lexicon(recipe, utterances)
        check_word_lists(recipe, utterances)
        audio, video = "audio" if self.sound else "no audio", VIDEO_DESCRIPTIONS[self.picture or "none"]
        return {
            name: f"The clips have {audio} and {video}. {describe_experiment(recipe, experiment, utterances)}"
            for name, experiment in recipe.define.experiments.items()
        }

    def has_word_times(self, corpus: Path | None) -> bool:
        return corpus is not None and all(row.timed_words for row in self.read_rows(corpus) if row.words)

    def read_columns(self, corpus: Path) -> dict[str, dict[str, str]]:
        return collect_extra_columns(self.read_rows(corpus))

    def list_source_files(self, corpus: Path) -> list[Path]:
        from local.custom.kaldi import DATA_DIR_FILES, find_command_inputs

        corpora = [path for path in (corpus, self.test_corpus) if path]
        paths = corpora + [path / name for path in corpora if path.is_dir() for name in DATA_DIR_FILES]
        for source in {row.source for row in self.read_rows(corpus)}:
            paths += [path for path in (source.file, source.audio) if path]
            paths += find_command_inputs(source.command.line, source.command.directory) if source.command else []
        return sorted({path for path in paths if not path.is_dir()})

    def describe_corpus(self, corpus: Path, digests: Mapping[Path, str]) -> list[str]:
        """Describe a table by its rows, so that its encoding, delimiter and row order are irrelevant."""
        if corpus.is_dir() or self.test_corpus:
            return super().describe_corpus(corpus, digests)
        prefix = repr(f"{corpus.parent}/")[1:-1]
        rows = sorted(repr(replace(row, source_location="")).replace(prefix, "") for row in self.read_rows(corpus))
        return rows + super().describe_corpus(corpus, {path: digests[path] for path in digests if path != corpus})

    def read_rows(self, corpus: Path) -> list[CorpusRow]:
        """Read the rows of `corpus` and of `test_corpus`, without opening a media file."""
        is_case_sensitive = bool(self.case_sensitive or self._find_case_collision(corpus))
        rows = self._parse_corpus(corpus, is_case_sensitive)
        if not self.own_split:
            rows = [replace(row, partition=None) for row in rows]
        if self.test_corpus is None:
            return link_augmented_copies(rows)
        # The test rows of `corpus` are excluded, so that the training set is the same with and without `test_corpus`.
        rows = [replace(row, partition=row.partition or "train") for row in rows if row.partition != "test"]
        test_corpus_rows = self._parse_corpus(self.test_corpus, is_case_sensitive)
        test_rows = [row for row in test_corpus_rows if row.partition == "test"] or test_corpus_rows
        return link_augmented_copies(rows + [replace(row, partition="test") for row in test_rows])

    def _parse_corpus(self, corpus: Path, is_case_sensitive: bool) -> list[CorpusRow]:
        from local.custom.kaldi import read_kaldi_rows
        from local.custom.table import read_table_rows

        if not corpus.exists():
            raise SpeechreadError(f"there is no file or directory {corpus}; {self.download_instructions}")
        if corpus.is_dir():
            return read_kaldi_rows(corpus, self.allow_commands, is_case_sensitive)
        return read_table_rows(corpus, is_case_sensitive)

    def _find_case_collision(self, corpus: Path) -> list[str]:
        """Find words that make the corpora case-sensitive when `case_sensitive` is unset."""
        from local.custom.kaldi import find_case_collision

        directories = [path for path in (corpus, self.test_corpus) if path and self.case_sensitive is None]
        return next(filter(None, map(find_case_collision, directories)), [])

    def read_corpus(self, corpus: Path, audio_directory: Path, worker_count: int) -> list[Utterance]:
        from local.custom.duplicates import find_duplicates  # the planner imports this module, and needs no FFmpeg
        from local.custom.media import read_recording
        from local.custom.probe import probe_corpus

        rows = self.read_rows(corpus)
        recordings: dict[Recording, list[tuple[CorpusRow, Utterance]]] = {}
        for row, utterance in zip(rows, build_utterances(rows), strict=True):
            recordings.setdefault(utterance.recording, []).append((row, utterance))
        has_audio, video_content = self.sound, self.picture
        if has_audio is None or video_content is None:
            probe = probe_corpus(rows, has_audio, video_content, None)
            has_audio, video_content = probe.has_audio, probe.video_content
        read_entries = partial(read_recording, audio_directory, has_audio, video_content != "none")
        results = list(chain.from_iterable(map_in_parallel(read_entries, list(recordings.values()), worker_count)))
        raise_row_errors(
            corpus, [f"{result.source_location}: {result.label_error}" for result in results if result.label_error]
        )

        failures = [result for result in results if result.media_error]
        reasons = {result.source_location: result.media_error for result in failures}
        remedy = "repair or remove them, or disable one stream: reader='{picture: none}' or '{sound: false}'"
        check_failure_rate(reasons, len(results), MAX_FAILURE_RATE, "clips have unreadable media", remedy=remedy)
        for result in failures:
            log_warning("has unreadable media", result.utterance.id, f"{result.utterance.id}: {result.media_error}")

        locations = {result.utterance.id: result.source_location for result in results}
        utterances = [result.utterance for result in results]
        originals = [u for u in utterances if not u.original_id]
        remedy = "so it could leak from training into testing; remove one, or give both the same split"
        errors = [
            f"{locations[duplicate.id]}: this is the same take as {locations[original.id]}, {remedy}"
            for original, duplicate in find_duplicates(originals, worker_count)
            if original.task is None or original.task != duplicate.task
        ]
        raise_row_errors(corpus, errors)

        if annotations := Counter(annotation for row in rows for annotation in row.annotations):
            counts = [f"{annotation} ({count})" for annotation, count in annotations.most_common()]
            print(f"Annotations removed from the text: {format_names(counts)}")
        if collision := self._find_case_collision(corpus):
            print(f"Words keep their case, because these differ only in case: {format_names(collision)}")
        if copy_count := len(utterances) - len(originals):
            print(f"{copy_count} utterances are augmented copies; they are used for training only with their originals")
        return utterances
