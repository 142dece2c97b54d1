"""Per-turn credit, on groups that are small enough to work out by hand."""

import pytest

from worldloom.curricula.credit import Rollout, progress_credit, same_state_credit


def walk(states, success=False, last="go"):
    turns = len(states) - 1
    actions = [["go"]] * (turns - 1) + [[last]]
    return Rollout(states, actions, [0.0] * (turns - 1) + [float(success)], success)


def test_turns_are_compared_only_with_those_from_the_same_state():
    direct, lost = same_state_credit([walk("abz", True), walk("acd")])
    assert direct[0] == -lost[0] > 0.7
    assert (direct[1], lost[1]) == (0, 0)


def test_a_detour_gets_less_credit_than_the_direct_move_though_both_succeed():
    direct, detour = same_state_credit([walk("az", True), walk("abaz", True)])
    assert detour[0] < 0 < direct[0] == detour[2]


def test_a_group_that_fails_throughout_is_told_apart_by_its_progress():
    group = [walk("abc"), walk("abx"), walk("ayy")]
    assert same_state_credit(group) == [[0, 0]] * 3
    credits = progress_credit(group, [[3, 2, 1], [3, 2, None], [3, None, None]])
    # The progress is 1, 1, 1, -1 and -1, whose mean is 0.2 and whose variance is 0.96.
    up, down = 0.8 / 0.96**0.5, -1.2 / 0.96**0.5
    assert credits == [pytest.approx(turns) for turns in ([up, up], [up, down], [down, 0])]


def test_an_answer_is_judged_by_its_result_and_no_known_path_gives_no_credit():
    answers = [walk("aa", success, "answer(1)") for success in (True, False)]
    assert progress_credit(answers, [[None, None]] * 2) == [[1], [-1]]
    assert progress_credit([walk("ab"), walk("ac")], [[None, None]] * 2) == [[0], [0]]
