import pytest
from hypothesis import given
from hypothesis import strategies as st

from worldloom.core.facts import Axis, Board, Fact, Terms, same_facts, unmatched
from worldloom.core.representations import parse_facts, write_facts

SPACE = Terms(
    [Axis("x", "behind", "ahead of"), Axis("y", "left of", "right of")],
    "mm",
    "arm base",
    tolerance=10,
    conditions=("open", "held"),
)
GRID = Terms(
    [Axis("row", "above", "below"), Axis("column", "left of", "right of")],
    "cell/cells",
    "player",
    board=Board(["#__", "___"], {"P": frozenset({"player"}), "X": frozenset({"box"})}),
)
REPRESENTATIONS = ["natural", "symbolic", "structured"]
numbers = st.integers(-9999, 9999).map(lambda tenths: tenths / 10)
things = st.sampled_from(["apple", "red cube", "drawer"])
facts = st.builds(Fact, things, st.tuples(numbers, numbers) | st.sampled_from(SPACE.conditions))


@pytest.mark.parametrize("representation", REPRESENTATIONS)
@given(told=st.lists(facts, max_size=6))
def test_facts_survive_being_written_and_parsed(representation, told):
    parsed = parse_facts(write_facts(told, SPACE, representation), SPACE, representation)
    assert same_facts(parsed, told, SPACE._replace(tolerance=0))


@pytest.mark.parametrize(
    ("representation", "text"),
    [
        (
            "natural",
            "The player is at row 1, column 2. A box is 1 cell above the player. "
            "A box is 2 cells left of the player.",
        ),
        ("symbolic", "#_X\nX_P"),
        ("structured", '{"player": [1, 2], "box": [[0, 2], [1, 0]]}'),
    ],
)
def test_the_three_forms_of_a_grid(representation, text):
    told = [Fact("player", (1, 2)), Fact("box", (0, 2)), Fact("box", (1, 0))]
    assert write_facts(told, GRID, representation) == text
    assert same_facts(parse_facts(text, GRID, representation), told, GRID)


def test_a_models_variations_and_contradictions_are_kept():
    loose = "I think so; the box is 1 cell to the left of the player\nthe BOX is 1 above the player"
    claims = [Fact("box", (1, 1)), Fact("box", (0, 2))]
    assert parse_facts(loose, GRID, "natural", origin=(1, 2)) == claims
    assert parse_facts("So: {'box': (1, 1), 'box': (0, 2)}", GRID, "structured") == claims
    assert parse_facts("Here:\n # _ X\n _ X _", GRID, "symbolic") == claims[::-1]
    assert not parse_facts("A box is 1 cell above and 1 cell below the player.", GRID, "natural")


@pytest.mark.parametrize("representation", REPRESENTATIONS)
def test_nonsense_claims_nothing(representation):
    deep = '{"a": ' + "[" * 5000 + "]" * 5000 + "}"
    for text in ("", "The cube is somewhere.", deep, '{"a": [NaN, 1e999]}', "at(a, 1, b)", "}{"):
        assert parse_facts(text, SPACE, representation) == []


def test_claims_are_paired_one_to_one_within_the_tolerance():
    truth = [Fact("cube", (0, 0)), Fact("cube", (15, 0))]
    # The first claim fits both facts, and must leave the first to the second claim.
    assert same_facts([Fact("cube", (8, 0)), Fact("cube", (-5, 10))], truth, SPACE)
    assert unmatched([truth[0], truth[0]], truth, SPACE) == [truth[0]]
    wrong = [Fact("cube", (0, 11)), Fact("apple", (0, 0)), Fact("cube", "held")]
    assert unmatched(wrong, truth, SPACE) == wrong
