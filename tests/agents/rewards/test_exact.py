"""The exact reward and the published F1, with each figure worked out by hand."""

from statistics import fmean
from typing import get_args

import pytest

from benchmarks import rewards
from tests.agents.rewards.boards import LAKE, ROOM, played
from tests.needs import library
from worldloom.agents.rewards.exact import exact_score
from worldloom.agents.rewards.reward import Description
from worldloom.core.facts import Axis, Fact, Terms
from worldloom.core.representations import Representation

PLAYER = "The player is at row 1, column 1."
PUSHED = "The player is at row 1, column 2. A box is at row 1, column 3."
OTHERS = "A box is at row 2, column 2. A target is at row 1, column 4."


@pytest.mark.parametrize("kind", rewards.kinds_with_facts())
def test_the_truth_earns_full_marks_and_gaming_a_quarter_at_most(kind):
    if kind == "manipulation":
        library("mujoco")
    scores = rewards.earnings(kind, scenes=4)
    for form in get_args(Representation):
        for component in ("state_estimation", "prediction"):
            assert len(truth := scores[form, "truth", component]) > 10 and set(truth) == {1.0}
            gamed = ["generic", "listing", "contradicting"] + ["copying"] * (
                component == "prediction"
            )
            for name in gamed:
                assert fmean(scores[form, name, component]) <= rewards.MOST_FOR_GAMING, name


@pytest.mark.parametrize(
    ("prediction", "score"),
    [
        (PUSHED, 1),
        (f"{PUSHED} {OTHERS}", 1),
        (f"{PUSHED} {PUSHED}", 1),
        ("The player is at row 1, column 2. A box is 1 cell right of the player.", 1),
        ("The player is at row 1, column 2.", 0.5),
        (OTHERS, 0),
        (f"{PUSHED} A target is at row 3, column 3.", 0.5),
        (f"{PUSHED} A key is at row 3, column 3. A target is at row 3, column 3.", 0),
        (f"{PUSHED} {PLAYER}", 0),
        (f"{PUSHED} A box is at row 2, column 2. A box is at row 3, column 3.", 0),
        ("", 0),
    ],
)
def test_a_prediction_earns_the_changed_facts_less_its_false_claims(prediction, score):
    assert played(ROOM, "Right", prediction=prediction).rewards["prediction"] == 0.5 * score


def test_an_observation_is_scored_on_all_facts_before_the_turn():
    turn = played(ROOM, "Right", observation=f"{PLAYER} {OTHERS}")
    assert turn.rewards["state_estimation"] == pytest.approx(0.5 * 3 / 5)


def test_a_turn_that_changes_nothing_has_no_prediction_to_earn():
    turn = played(ROOM, "Up", observation=PLAYER, prediction=PLAYER)
    assert turn.actions and turn.rewards["prediction"] == 0 < turn.rewards["state_estimation"]


@pytest.mark.parametrize(
    ("text", "left", "score"),
    [
        ("at(sofa, 1)", 1, 1),
        ("at(sofa, 1) at(lamp, 5)", 1, 0),
        ("none", 1, 0),
        ("None.", 0, 1),
        ("at(sofa, 1)", 0, 0),
        ("Things will move.", 0, 0),
    ],
)
def test_when_things_only_leave_the_view_a_prediction_is_right_or_wrong(text, left, score):
    terms = Terms([Axis("ahead", "behind", "ahead of")], "m", "camera")
    before = [Fact("sofa", (1,)), Fact("lamp", (5,))]
    told = Description("prediction", text, terms, "symbolic", before[:left], before[:left], before)
    assert exact_score(told, told.claims()) == score


def test_the_published_f1_is_stored_and_not_paid():
    # From the player, the boxes lie (same, right) and (below, right), as do the targets.
    sides = "A box is 3 cells right of the player. A target is 1 cell above the player."
    turn = played(ROOM, "Right", observation=sides)
    assert turn.scores["state_estimation_f1"] == pytest.approx(0.5 * 2 / 3 + 0.5 * 0)
    assert turn.rewards["state_estimation"] == 0
    assert turn.reward == pytest.approx(turn.rewards["task"] + 0.5)


def test_the_published_f1_of_a_lake_gives_half_for_each_side():
    # The goal lies (below, right), and the holes (same, right) and (below, same).
    sides = "The goal is 1 cell below the player. A hole is 1 cell right of the player."
    turn = played(LAKE, "Up", observation=sides)
    assert turn.scores["state_estimation_f1"] == pytest.approx(0.7 * 0.5 + 0.3 * 2 / 3)
