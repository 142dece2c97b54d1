import codecs
import io

import pytest

from worldloom.core.errors import InputError
from worldloom.core.util.text import decode_lines, decode_text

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


SHORT_OR_SYMBOLIC = [
    *("a", "{}", "é", "é\n", "café", "x: ½\n", "+-*/<>", "€5 – “x”", "price: £5 ±2°"),
    *("; Größe\n#####\n#@$.#\n#####\n", "v 0 0 0\n# Créé\n", "\x1b[0m hi\n", "v 1 2 3\n\x1a"),
    *("→←↑↓\n", "😀\n", "name: 日本語\n", "# coding: latin-1\né", "x" * 300_000 + "é\n"),
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_short_and_symbolic_text_is_read_exactly(encoding):
    for text in SHORT_OR_SYMBOLIC:
        data = (text + "\n").encode(encoding, "ignore")
        if data.decode(encoding) == text + "\n":
            assert decode_text(data, "a") == text + "\n"


def test_a_file_that_may_be_cut_off_utf_8_is_refused():
    with pytest.raises(InputError, match="save the file as UTF-8"):
        decode_text("é".encode("cp1252"), "a")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_short_utf_16_with_no_mark_is_read_exactly_or_refused(encoding):
    for text in SHORT_OR_SYMBOLIC:
        try:
            assert decode_text(text.encode(encoding), "a") == text
        except InputError as error:
            assert len(text) < 10 and "save the file as UTF-8" in str(error)


def test_only_a_file_that_is_not_unicode_is_reported(caplog):
    decode_text(b"seed: 7\n", "ascii.yaml")
    decode_text(CLEAN.encode(), "unicode.yaml")
    assert decode_text(CLEAN.encode("cp1252"), "a.yaml") == CLEAN
    [message] = caplog.messages
    assert message.startswith("a.yaml is not Unicode, and was read as Windows-1252")


def test_a_comment_in_another_code_page_does_not_stop_a_mesh():
    assert decode_text("# 床、壁。\nv 1 2 3\n".encode("shift_jis"), "a.obj").endswith("\nv 1 2 3\n")


def test_truncated_utf_16_is_refused():
    with pytest.raises(InputError, match="not UTF-16"):
        decode_text(CLEAN.encode("utf-16")[:-1], "a.obj")


def test_a_log_that_is_not_unicode_is_refused_with_its_line():
    log = io.BytesIO(b"{}\n" * 5000 + "café\n".encode("cp1252"))
    with pytest.raises(InputError, match=r"a\.jsonl, line 5001: .*save the file as UTF-8"):
        list(decode_lines(log, "a.jsonl"))


def test_a_log_is_read_only_as_far_as_its_lines_are_used():
    log = io.BytesIO("é\n".encode() * 10_000_000)
    assert next(decode_lines(log, "a.jsonl")) == "é"
    assert log.tell() < 5_000_000
