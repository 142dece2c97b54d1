"""Text files as people save them."""

import codecs
import io
from collections.abc import Iterator
from typing import IO

from worldloom.core.errors import InputError

# UTF-32 comes first, since its little-endian mark begins with UTF-16's.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CHUNK_BYTES = 4 << 20
LONGEST_LINE = 100_000_000  # characters; a line of a log may hold an episode's pictures


def decode_text(data: bytes, name: str, *, fallback: str | None = None) -> str:
    """The text of a UTF-8, UTF-16 or UTF-32 file, with no byte-order mark and "\\n" line ends.

    Other encodings cannot be told apart, so they are refused, unless the caller names a
    `fallback` for a format in which a wrong accent does no harm.
    """
    encoding = _encoding_of(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        if fallback is None or encoding != "utf-8":
            line = data[: error.start].decode(encoding, "replace").count("\n") + 1
            raise _not_text(name, line, encoding) from error
        text = data.removeprefix(codecs.BOM_UTF8).decode(fallback, "replace")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def decode_lines(file: IO[bytes], name: str) -> Iterator[str]:
    """The lines that `decode_text` would give, without ever holding the whole file."""
    data = file.read(_CHUNK_BYTES)
    encoding = _encoding_of(data)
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
    return InputError(
        f"{name}, line {line}: this is not {encoding.upper()} text; save the file as UTF-8"
    )


def _encoding_of(data: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    # With no mark, UTF-16 shows in the zero half of each ASCII character.
    even, odd = data[:256:2].count(0), data[1:256:2].count(0)
    if max(even, odd) > len(data[:256]) / 4:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"
