"""The interface of corpus readers. The kinds are in local/."""

import multiprocessing
import os
import sys
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr
from dataclasses import dataclass
from functools import partial
from io import StringIO
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import SerializeAsAny

from speechread.config.settings import Kind, create_kind_validator
from speechread.corpus.utterance import Utterance
from speechread.errors import SpeechreadError


@dataclass(frozen=True)
class ReaderRequest:
    """The fields of `Recipe` that affect the settings that a reader suggests."""

    corpus: Path | None
    test_corpus: Path | None = None
    folds: int | Literal["speakers"] | None = None
    lexicon: Path | None = None
    noise_dir: Path | None = None
    face_models: Path | None = None


class Reader(Kind):
    kind_table = "local.kinds:KINDS"
    is_synthetic: ClassVar[bool] = False
    is_file_allowed: ClassVar[bool] = False  # whether `corpus` may be a file as well as a directory
    has_columns: ClassVar[bool] = False  # whether it implements `read_columns`
    download_instructions: ClassVar[str | None] = None  # for a corpus that `obtain_corpus` cannot provide

    def obtain_corpus(self, output_directory: Path, worker_count: int) -> None:
        """Download or generate the corpus with `worker_count` processes, creating `output_directory` atomically."""
        raise NotImplementedError(self.download_instructions)

    def suggest_settings(self, request: ReaderRequest) -> dict[str, Any]:
        """Derive a config layer for the corpus in `request`. It overrides the recipe, and the user overrides it."""
        if request.folds or request.test_corpus:
            raise SpeechreadError("folds and test_corpus belong to recipe=custom; this recipe has predefined splits")
        return {}

    def review_recipe(self, recipe: Any) -> dict[str, str]:
        """Validate the resolved `recipe` against the corpus, and return a description for each experiment name.

        `recipe` is a `speechread.plan.recipe.Recipe`, which this layer cannot import.
        """
        return {}

    def has_word_times(self, corpus: Path | None) -> bool:
        """Return whether every utterance of `corpus` has word times, without opening a media file."""
        return True

    def read_columns(self, corpus: Path) -> dict[str, dict[str, str]]:
        """Read the attributes of `corpus` that only group its scores, such as gender, by column and utterance id."""
        return {}

    def list_source_files(self, corpus: Path) -> list[Path]:
        """List the input files of `corpus`. If one of them changes, `read_corpus` runs again."""
        return list(list_corpus_files(corpus))

    def describe_corpus(self, corpus: Path, digests: Mapping[Path, str]) -> list[str]:
        """Describe all that `read_corpus` depends on, other than the location of `corpus`.

        `digests` has the content digest of each readable file of `list_source_files`.
        """
        prefix = f"{corpus if corpus.is_dir() else corpus.parent}{os.sep}"
        return [f"{str(path).removeprefix(prefix)} {digest}" for path, digest in digests.items()]

    @abstractmethod
    def read_corpus(self, corpus: Path, audio_directory: Path, worker_count: int) -> list[Utterance]:
        """Read the utterances of `corpus` with `worker_count` processes.

        Write each recording's audio to `audio_directory`, as a WAV file that Kaldi can read.
        """


AnyReader = Annotated[SerializeAsAny[Reader], create_kind_validator(Reader)]


def list_corpus_files(directory: Path) -> Iterator[Path]:
    """Yield the files under `directory` recursively in a fixed order, except hidden files and __MACOSX."""
    visited = set()
    for parent, subdirectories, file_names in os.walk(directory, followlinks=True):
        visited.add(Path(parent).resolve())
        visible = (name for name in subdirectories if not name.startswith(".") and name != "__MACOSX")
        subdirectories[:] = sorted(name for name in visible if Path(parent, name).resolve() not in visited)
        yield from (Path(parent, name) for name in sorted(file_names) if not name.startswith("."))


def map_in_parallel[T, R](function: Callable[[T], R], items: Sequence[T], worker_count: int) -> list[R]:
    """Apply `function` to `items` in up to `worker_count` processes. Results and warnings keep the input order."""
    if min(worker_count, len(items)) <= 1:
        return [function(item) for item in items]
    results = []
    # A forked worker has the job's imports, and its CPU time counts toward the job's. macOS is not fork-safe.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    with ProcessPoolExecutor(min(worker_count, len(items)), context, _initialize_worker) as pool:
        chunk_size = 1 + len(items) // (8 * worker_count)
        for result, stderr in pool.map(partial(_call_capturing_stderr, function), items, chunksize=chunk_size):
            sys.stderr.write(stderr)
            results.append(result)
    return results


def _call_capturing_stderr[T, R](function: Callable[[T], R], item: T) -> tuple[R, str]:
    with redirect_stderr(StringIO()) as stderr:
        return function(item), stderr.getvalue()


def _initialize_worker() -> None:
    """Exit when the parent does: after a SIGKILL, a worker would otherwise block on its queue indefinitely."""

    def wait_for_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=wait_for_parent, daemon=True).start()
