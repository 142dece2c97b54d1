"""Text files as people save them."""

import codecs

from worldloom.core.errors import InputError

# UTF-32 comes first, since its little-endian mark begins with UTF-16's.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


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
            raise InputError(
                f"{name}, line {line}: this is not {encoding.upper()} text; save the file as UTF-8"
            ) from error
        text = data.removeprefix(codecs.BOM_UTF8).decode(fallback, "replace")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _encoding_of(data: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    # With no mark, UTF-16 shows in the zero half of each ASCII character.
    even, odd = data[:256:2].count(0), data[1:256:2].count(0)
    if max(even, odd) > len(data[:256]) / 4:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"
