"""What was released keeps working: names and signatures, flags, recipe keys and columns."""

import pytest

from tests.surface.comparing import compare, read_pin
from tests.surface.describing import surfaces


@pytest.fixture(scope="module")
def changes():
    return [compare(read_pin(part), surface) for part, surface in surfaces().items()]


def test_nothing_public_is_broken(changes):
    if broken := [line for found in changes for line in found.broken]:
        pytest.fail("\n  ".join(["These changes would break users' work:", *broken]), False)


def test_all_that_is_public_is_pinned(changes):
    if added := [line for found in changes for line in found.added]:
        advice = "These break nothing, but are kept for good. If they are meant, `make surface`:"
        pytest.fail("\n  ".join([advice, *added]), False)


PINNED = {
    "f": ["function"],
    "f.a": ["position 1", "required"],
    "f.b": ["default 1"],
    "key": ["takes integer", "at least 1", "below 9"],
}


@pytest.mark.parametrize(
    ("change", "breaks", "said"),
    [
        ({"f": None, "f.a": None, "f.b": None}, True, "f is gone"),
        ({"f.b": ["default 2"]}, True, "f.b: [default 1] has become [default 2]"),
        ({"f.b": ["required"]}, True, "f.b"),
        ({"f.a": ["position 2", "required"]}, True, "f.a"),
        ({"f.c": ["required"]}, True, "f.c is new, and required"),
        ({"key": ["takes integer", "above 1", "below 9"]}, True, "key"),
        ({"key": ["takes integer", "at least 1", "at most 7"]}, True, "key"),
        ({"f.c": ["default 0"]}, False, "f.c is new"),
        ({"g": ["function"], "g.a": ["required"]}, False, "g is new"),
        ({"f.a": ["position 1", "default 0"]}, False, "f.a"),
        ({"key": ["takes integer", "takes null", "at least 1", "below 9"]}, False, "key"),
        ({"key": ["takes integer", "at most 9"]}, False, "key"),
    ],
)
def test_an_addition_is_told_from_a_break(change, breaks, said):
    today = {subject: facts for subject, facts in (PINNED | change).items() if facts}
    broken, added = compare(PINNED, today)
    [line], others = (broken, added) if breaks else (added, broken)
    assert line.startswith(said) and not others
