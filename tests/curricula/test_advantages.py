import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.needs import ROOT
from worldloom.core.errors import InputError
from worldloom.curricula.advantages import bilevel_gae, grpo, token_gae, turn_gae, whiten

CASES = json.loads((ROOT / "tests/data/bilevel_gae.json").read_text())["cases"]


def estimates(case, level):
    token, turn, lam = case["gamma_token"], case["gamma_turn"], case["lam"]
    for *row, ends in zip(
        case["rewards"], case["values"], case["loss_mask"], case["turn_end_mask"], strict=True
    ):
        if level == "token_level":
            yield token_gae(*row, gamma=token, lam=lam)
        elif level == "turn_level":
            yield turn_gae(*row, ends, gamma=turn, lam=lam)
        else:
            yield bilevel_gae(*row, ends, gamma_turn=turn, gamma_token=token, lam=lam)


@pytest.mark.parametrize("level", ["token_level", "turn_level", "bi_level"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_advantages_match_the_vectors(case, level):
    expected = case[level]
    if "advantages_raw" not in expected:
        with pytest.raises(InputError, match=expected["error"]):
            list(estimates(case, level))
        return
    advantages, returns = map(np.array, zip(*estimates(case, level), strict=True))
    np.testing.assert_allclose(advantages, expected["advantages_raw"], atol=1e-6)
    counted = case["turn_end_mask" if level == "turn_level" else "loss_mask"]
    if "error" in expected:
        with pytest.raises(InputError, match=expected["error"]):
            whiten(advantages, counted)
        return
    np.testing.assert_allclose(returns, expected["returns"], atol=1e-6)
    whitened = whiten(advantages, counted)
    np.testing.assert_allclose(whitened, expected["advantages_whitened"], atol=1e-6)


@given(st.lists(st.tuples(st.floats(-5, 5), st.floats(-5, 5), st.booleans()), max_size=12))
def test_undiscounted_returns_are_the_rewards_still_to_come(tokens):
    rewards, values, mask = np.array(tokens).reshape(-1, 3).T
    to_come = np.cumsum((rewards * mask)[::-1])[::-1] * mask
    np.testing.assert_allclose(token_gae(rewards, values, mask).returns, to_come, atol=1e-9)
    np.testing.assert_allclose(
        bilevel_gae(rewards, values, mask, mask, gamma_turn=1)[1], to_come, atol=1e-9
    )


def test_grpo_compares_an_episode_with_its_group():
    np.testing.assert_allclose(grpo([1, 0, 0, 0]), [1.5, -0.5, -0.5, -0.5], atol=1e-5)
    assert grpo([3, 1], normalise=False).tolist() == [1, -1]
    assert grpo([0.1, 0.1, 0.1]).tolist() == [0, 0, 0]
    assert grpo([2.0]).tolist() == [2.0]


def test_arrays_that_do_not_fit_together_are_refused():
    with pytest.raises(InputError, match="one length"):
        token_gae([0, 1], [0], [1, 1])
    with pytest.raises(InputError, match="token of the policy"):
        turn_gae([0, 1], [0, 0], [1, 0], [0, 1])
