"""Decoding users' text files, whichever encoding and line ends they were saved with."""

import codecs
import io
import logging
from collections.abc import Iterator, Sequence
from typing import IO

import chardet

from worldloom.core.errors import InputError

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_WESTERN = ("cp1252", "iso8859-1")  # the second also has the five bytes that the first lacks
_SAMPLE_BYTES = 4096
_CHUNK_BYTES = 4 << 20
LONGEST_LINE = 100_000_000  # characters; a line of a log may hold an episode's images


def decode_text(data: bytes, name: str) -> str:
    """The text of a Unicode or Windows-1252 file, with no byte-order mark and "\\n" line ends."""
    encoding = _encoding_of(data, _UNICODE + _WESTERN)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise _not_text(name, line, encoding) from error
    if "\0" in text[:4]:  # binary data, or UTF-16 with no mark that is too short to recognise
        raise _not_text(name, 1, encoding)
    if encoding in _WESTERN and not text.isascii():
        logging.getLogger("worldloom").warning(
            "%s is not Unicode, and was read as Windows-1252; if that is wrong, save it as UTF-8",
            name,
        )
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def decode_lines(file: IO[bytes], name: str) -> Iterator[str]:
    """The lines of a Unicode file, which is never held in memory whole.

    The encoding is detected from the file's start, which cannot tell Windows-1252 from UTF-8.
    """
    encoding = _encoding_of(file.read(_SAMPLE_BYTES), _UNICODE)
    file.seek(0)
    data = file.read(_CHUNK_BYTES)
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    done, begun, length = 0, list[str](), 0  # the pieces of a line that has not ended yet
    while True:
        try:
            *lines, rest = decoder.decode(data, final=not data).split("\n")
        except UnicodeDecodeError as error:
            before = error.object[: error.start].decode(error.encoding, "replace")
            raise _not_text(name, done + before.count("\n") + 1, encoding) from error
        if (length := length + len(lines[0] if lines else rest)) > LONGEST_LINE:
            limit = f"the limit of {LONGEST_LINE:,} characters"
            raise InputError(f"{name}, line {done + 1}: it is longer than {limit}")
        if lines:
            lines[0], begun, length = "".join([*begun, lines[0]]), [], len(rest)
        begun.append(rest)
        if length and not data:
            lines.append("".join(begun))
        yield from (line.lstrip("\ufeff") for line in lines)
        if not data:
            return
        done, data = done + len(lines), file.read(_CHUNK_BYTES)


def _not_text(name: str, line: int, encoding: str) -> InputError:
    label = encoding.upper().removesuffix("-SIG")
    return InputError(f"{name}, line {line}: this is not {label} text; save the file as UTF-8")


def _encoding_of(data: bytes, candidates: Sequence[str]) -> str:
    """chardet never overrules valid UTF-8, which charset-normalizer does for a short text."""
    result = chardet.detect(
        data,
        max_bytes=len(data) + 1,
        include_encodings=candidates,
        no_match_encoding="utf-8",
        compat_names=False,
    )
    return result["encoding"] or "utf-8"  # None for text with control characters, such as Ctrl-Z
