"""A feature that a user computed outside the workflow."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import Field

from speechread.config.condition_files import ConditionFileSettings, Modality
from speechread.config.settings import TupleOf
from speechread.corpus.aliases import map_aliases
from speechread.corpus.utterance import Utterance
from speechread.errors import SpeechreadError
from speechread.features.feature import Feature
from speechread.features.stream import Stream
from speechread.features.user.exchange import iter_timed_streams, refuse_clean_copies
from speechread.features.user.frame_times import build_utterance_clock
from speechread.features.user.matrix_files import iter_scp_entries, iter_user_matrices, list_scp_files
from speechread.features.user.user_rule import UserRuleSettings
from speechread.runtime.warning_records import log_warning


class PrecomputedFeature(Feature, ConditionFileSettings, UserRuleSettings):
    """Your matrices by utterance, as Kaldi archives or HTK or .npy files. See docs/swapping.md."""

    kind: Literal["precomputed"] = "precomputed"
    is_rule_based = True
    suffixes = (".ark", ".scp")
    media: TupleOf[Modality] = Field(
        min_length=1, description="What they were computed from. Its conditions are scored only where they have files"
    )

    @property
    def modalities(self) -> tuple[Modality, ...]:
        return self.media

    @property
    def modality(self) -> Modality:  # type: ignore[override]
        return "video" if "video" in self.media else "audio"

    @property
    def uses_audio(self) -> bool:
        return "audio" in self.media

    def compute_stream(self, clip: object, /) -> Stream:
        raise self.build_unsupported_error()

    def list_referenced_files(self) -> set[Path]:
        entries = [self.path, *self.path.iterdir()] if self.path.is_dir() else [self.path]
        files: set[Path] = set()
        for scp in (scp for entry in entries for scp in list_scp_files(entry)):
            with suppress(SpeechreadError):  # the job that reads it reports the error
                files.update(file for _, _, file, _ in iter_scp_entries(scp))
        return {file for file in files if not file.is_relative_to(self.path) or file == self.path}

    def iter_streams(
        self, condition: str, utterances: Sequence[Utterance], corpus: Sequence[Utterance], references: Sequence[Path]
    ) -> Iterator[tuple[str, Stream]]:
        """Yield the stream of each of `utterances` under the name `condition`; an empty one if it has no matrix.

        `corpus` decides which names are ambiguous. The streams must differ from the clean shards `references`.
        """
        if not (paths := self.find_condition_paths(condition)):
            raise SpeechreadError(f"{self.path} has no entry '{condition}', which training needs")
        path = paths[-1]  # of an archive and its scp file, the latter
        clocks = {utterance.id: build_utterance_clock(utterance) for utterance in utterances}
        aliases = {alias: key for alias, key in map_aliases(corpus).items() if key in clocks}
        streams, pending = iter_timed_streams(iter_user_matrices(path, aliases), clocks, self.rate), dict(clocks)
        remedy = "compute them from the files of `speechread export --media`, or remove this entry"
        for key, stream in refuse_clean_copies(streams, references, str(path), remedy):
            del pending[key]
            yield key, stream
        if pending and len(pending) == len(clocks):
            example = next(iter(pending))
            raise SpeechreadError(f"{path} has features for none of {len(clocks)} utterances such as {example}")
        for key in pending:
            log_warning("has no precomputed features", key, f"{key} has no features in {path}", condition)
            yield key, Stream.create_empty()
