import codecs

import pytest

from worldloom.core.errors import InputError
from worldloom.core.util.text import decode_text

CLEAN = "name: café\nseed: 7\n"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (b"", "utf-16-le"),
        (b"", "utf-16-be"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (codecs.BOM_UTF32_LE, "utf-32-le"),
        (codecs.BOM_UTF32_BE, "utf-32-be"),
    ],
)
def test_every_way_of_saving_gives_the_clean_text(mark, encoding, line_end):
    assert decode_text(mark + CLEAN.replace("\n", line_end).encode(encoding), "a.yaml") == CLEAN


def test_an_empty_file_is_empty_text():
    assert decode_text(b"", "a.yaml") == ""


def test_a_legacy_encoding_is_refused_with_its_line():
    with pytest.raises(InputError, match=r"a\.yaml, line 2: .*save the file as UTF-8"):
        decode_text("seed: 7\nname: café\n".encode("cp1252"), "a.yaml")


def test_a_fallback_reads_a_legacy_encoding():
    assert decode_text(CLEAN.encode("cp1252"), "a.obj", fallback="cp1252") == CLEAN


def test_a_fallback_does_not_hide_truncated_utf_16():
    with pytest.raises(InputError, match="not UTF-16"):
        decode_text(CLEAN.encode("utf-16")[:-1], "a.obj", fallback="cp1252")
