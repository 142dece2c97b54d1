"""Strategies that damage a valid sample a little, and so reach deep into its parser."""

import copy
import re

from hypothesis import strategies as st

WORDS = [
    *(
        "",
        "x",
        "-1",
        "0",
        "0.5",
        "1e-5",
        "1e308",
        "1e999",
        "nan",
        "inf",
        "10_000",
        "0x1F",
        "٣",
        "²",
    ),
    *("4000000000", "9" * 25, "9" * 400, "null", "true", "~", "~x", "..", "/", "*", "é", "İ"),
    *" \t\n\r\0\\\"'#:,|<>()[]{}&!%@$-_\ufeff\xa0\u2028",
    *("\\ud800", "\\u0000", "<image>", "&a ", "*a", "<<: ", "!!int ", "? ", "---\n", "${env:HOME}"),
]
VALUES = [
    *(None, True, -1, 0, 1, 3, 2**31, 2**63, 10**400, 0.5, 1e308, float("nan"), float("inf")),
    *("", " ", "x", "\0", "\ud800", "<image>", "~x", "a/b", "{x", "http://["),
    *([], [0], [[]], [None], ["x"], [0.5, 0.5], [-1, -1], [99, 99], {}, {"x": 1}, {"kind": []}),
]


@st.composite
def damaged_text(draw, sample, words=()):
    """Words are replaced, added or moved, lines are copied, or the end is lost."""
    parts = re.findall(r"(?s)[\w.]+|.", sample)
    places = st.sampled_from(range(len(parts)))
    news = st.sampled_from([*WORDS, *words]) | st.sampled_from(parts + sample.splitlines(True))
    for at, new, how in draw(
        st.lists(st.tuples(places, news, st.integers(0, 12)), min_size=1, max_size=3)
    ):
        if how == 12:
            return "".join(parts[:at])
        parts[at] = new + parts[at] * (how % 2)
    return "".join(parts)


@st.composite
def damaged_bytes(draw, sample):
    text = draw(damaged_text(sample.decode("latin-1")))
    data = bytearray(text.encode("latin-1", "replace") or b" ")
    for at, byte in draw(
        st.lists(st.tuples(st.integers(0, 9999), st.integers(0, 255)), max_size=2)
    ):
        data[at * 7919 % len(data)] = byte
    return bytes(data)


@st.composite
def damaged_tree(draw, sample):
    """One or two values of a JSON tree are replaced or removed."""
    tree = copy.deepcopy(sample)
    for _ in range(draw(st.integers(1, 2))):
        holder, key = draw(st.sampled_from([*_slots(tree)] or [({0: 0}, 0)]))
        if (value := draw(st.sampled_from([*VALUES, ...]))) is ...:
            del holder[key]
        else:
            holder[key] = copy.deepcopy(value)
    return tree


def _slots(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from _slots(tree[key])
