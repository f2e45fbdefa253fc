"""Reading and validating ARPA files, plain or gzipped."""

import gzip
import math
import re
import zlib
from array import array
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from speechread.errors import SpeechreadError
from speechread.lm.ngram import MARKERS, SENTENCE_END, SENTENCE_START, NgramModel, compute_keys
from speechread.text_files import decode_text

MAX_NGRAM_COUNT = 5_000_000
MAX_FILE_BYTES = 300_000_000  # uncompressed
MIN_LOG10_PROB = -99.0  # the format's value for a probability of zero
PRUNING_ADVICE = "prune the model, for example with SRILM's `ngram -prune`"
GZIP_MAGIC = b"\x1f\x8b"
LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|$)")
COUNT_LINE = re.compile(r"ngram\s*([0-9]{1,2})\s*=\s*([0-9]{1,18})")
# Only these separate fields: a word may contain other Unicode spaces, such as U+00A0.
FIELD = re.compile(r"[^ \t]+")


def read_arpa(path: Path) -> NgramModel:
    r"""Read the backoff model in `path`. Any text may precede the line `\data\`. An error names the line."""
    try:
        return _ArpaParser(path, decode_text(_read_content(path), path)).parse_model()
    except (OSError, EOFError, zlib.error) as error:
        raise SpeechreadError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _read_content(path: Path) -> bytes:
    with path.open("rb") as file:
        is_compressed = file.peek().startswith(GZIP_MAGIC)
        if path.stat().st_size <= MAX_FILE_BYTES:
            content = gzip.GzipFile(fileobj=file).read(MAX_FILE_BYTES + 1) if is_compressed else file.read()
            if len(content) <= MAX_FILE_BYTES:
                return content
    raise SpeechreadError(f"{path} exceeds the limit of {MAX_FILE_BYTES // 10**6} MB of text; {PRUNING_ADVICE}")


class _ArpaParser:
    def __init__(self, path: Path, text: str) -> None:
        self._path, self._lines = path, self._iter_lines(text)
        self._line, self._line_number = "", 0  # the last non-blank line that was read; "" at the end of the file
        self._word_ids: dict[str, int] = {}

    def parse_model(self) -> NgramModel:
        counts = self._parse_header()
        keys, log10_values = np.array([-1]), [np.zeros((1, 2))]
        for order, (count, count_line_number) in enumerate(counts, start=1):
            self._expect_line(f"\\{order}-grams:")
            ngrams, values, line_numbers = self._parse_section(order)
            if len(ngrams) != count:
                ending = f"its section ends at line {self._line_number}" if self._line else "the file is truncated"
                message = f"the header declares {count} {order}-grams, but there are {len(ngrams)}: {ending}"
                raise self._create_error(message, count_line_number)
            new_keys = compute_keys(keys, ngrams, len(self._word_ids))
            if (new_keys < 0).any():
                message = f"this {order}-gram's history is not among the {order - 1}-grams"
                raise self._create_error(message, line_numbers[new_keys.argmin()])
            indices = np.argsort(new_keys, kind="stable")
            if len(repeats := np.flatnonzero(np.diff(new_keys[indices]) == 0)):
                first, second = (line_numbers[index] for index in indices[repeats[0] :][:2])
                raise self._create_error(f"this {order}-gram duplicates line {first}", second)
            if order == 1 and (missing := [marker for marker in MARKERS if marker not in self._word_ids]):
                message = f"the 1-grams lack {missing[0]}; sentences need {SENTENCE_START} and {SENTENCE_END}"
                raise self._create_error(message)
            keys = np.append(keys, new_keys[indices])
            log10_values.append(values[indices])
        self._expect_line("\\end\\")
        log10_values[-1][:, 1] = 0  # nothing extends the highest order
        log_probs, backoffs = math.log(10) * np.maximum(np.concatenate(log10_values), MIN_LOG10_PROB).T
        return NgramModel(list(self._word_ids), keys, log_probs.astype(np.float32), backoffs.astype(np.float32))

    def _iter_lines(self, text: str) -> Iterator[str]:
        for line_number, match in enumerate(LINE.finditer(text), start=1):
            if line := match[1].strip(" \t"):
                self._line, self._line_number = line, line_number
                yield line
        self._line = ""

    def _parse_header(self) -> list[tuple[int, int]]:
        """Return each order's n-gram count, and the number of the line that declares it."""
        if "\\data\\" not in self._lines:
            raise SpeechreadError(f"{self._path} has no line \\data\\, so it is not a language model in ARPA format")
        counts: list[tuple[int, int]] = []
        while (match := COUNT_LINE.fullmatch(next(self._lines, ""))) and int(match[1]) == len(counts) + 1:
            counts.append((int(match[2]), self._line_number))
            if sum(count for count, _ in counts) > MAX_NGRAM_COUNT:
                raise self._create_error(
                    f"the model exceeds the limit of {MAX_NGRAM_COUNT:,} n-grams; {PRUNING_ADVICE}"
                )
        if not counts or not self._line.startswith("\\"):
            self._expect_line(f"ngram {len(counts) + 1}=COUNT")
        return counts

    def _parse_section(self, order: int) -> tuple[np.ndarray, np.ndarray, array[int]]:
        """Return the word ids (N, order), the log10 probabilities and backoff weights (N, 2), and the line numbers."""
        ngrams, values, line_numbers, word_ids = array("i"), array("d"), array("i"), self._word_ids
        for line in self._lines:
            if line[0] == "\\":
                break
            fields = line.split() if line.isascii() else FIELD.findall(line)
            try:
                log_prob, backoff = float(fields[0]), float(fields[-1]) if len(fields) > order + 1 else 0.0
                if not (order < len(fields) <= order + 2 and log_prob <= 0 and backoff < math.inf):
                    raise ValueError
                if order == 1:
                    word_ids.setdefault(fields[1], len(word_ids))
                ngrams.extend([word_ids[word] for word in fields[1 : order + 1]])
            except ValueError, IndexError:
                expected = f"a log10 probability of at most 0, {order} word(s) and an optional backoff weight"
                raise self._create_error(f"expected {expected}, found {line[:60]!r}") from None
            except KeyError as error:
                raise self._create_error(f"the word {error} is not among the 1-grams") from None
            values.extend((log_prob, backoff))
            line_numbers.append(self._line_number)
        return np.asarray(ngrams).reshape(-1, order), np.asarray(values).reshape(-1, 2), line_numbers

    def _expect_line(self, expected: str) -> None:
        if self._line != expected:
            found = f"'{self._line[:60]}'" if self._line else "the end of the file"
            raise self._create_error(f"expected '{expected}', found {found}")

    def _create_error(self, message: str, line_number: int | None = None) -> SpeechreadError:
        return SpeechreadError(f"{self._path}:{line_number or self._line_number}: {message}")
