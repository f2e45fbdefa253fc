"""Decoding the text files that users type or save. Generated files are plain UTF-8, and are read by `files`."""

from pathlib import Path

from speechread.errors import SpeechreadError


def read_text(path: Path) -> str:
    """Read `path`, and decode it with `decode_text`."""
    return decode_text(path.read_bytes(), path)


def decode_text(content: bytes, path: Path) -> str:
    """Decode the `content` of `path` by its byte-order mark, which is removed, else as UTF-8, else as Windows-1252."""
    from bs4 import UnicodeDammit  # deferred, because most jobs read no user file

    if not content:
        return ""  # UnicodeDammit would log a decoding failure
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    text, encoding = decoded.unicode_markup, decoded.original_encoding or ""
    # Any other encoding is the guess of whichever detector is installed.
    is_supported = encoding.startswith(("utf-", "windows-1252"))
    if text is None or "\0" in text or not is_supported or (text and decoded.contains_replacement_characters):
        raise SpeechreadError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8")
    return text


def read_numbered_lines(path: Path) -> list[tuple[int, str]]:
    """Read the non-blank lines of `path`, stripped, each with its line number."""
    lines = enumerate(read_text(path).splitlines(), start=1)
    return [(number, line.strip()) for number, line in lines if line.strip()]
