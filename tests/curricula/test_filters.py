import json

import numpy as np
import pytest

from tests.needs import ROOT
from worldloom.curricula import FILTERS
from worldloom.curricula.filters import apply_filter

CASES = json.loads((ROOT / "tests/data/snr_filter.json").read_text())["cases"]
by_case = pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])


def as_ragen(entry):
    statistic = {"reward_variance": "std", "reward": "mean", "reward_sum": "sum"}[entry["metric"]]
    linear = {"slack": entry.get("eps")}
    softmax = {"weighting": "softmax", "temperature": 1}
    own = {
        "top_p": {"p": entry["value"], **(linear if entry.get("mode") == "linear" else softmax)},
        "top_k": {"share": entry["value"]},
        "top_k_abs": {"count": entry["value"]},
        "min_p": {"p": entry["value"]},
    }[entry["strategy"]]
    shared = {"statistic": statistic, "zeros": entry["include_zero"], "keep": entry["keep"]}
    return FILTERS.parse({"kind": entry["strategy"].removesuffix("_abs"), **shared, **own})


def assert_keeps(chosen, groups, entry):
    scores = [chosen.score(rewards) for rewards in groups]
    kept = chosen.kept(scores)
    if entry["tie_dependent"]:
        expected = sorted(scores[group] for group in entry["kept"])
        assert sorted(scores[group] for group in kept) == pytest.approx(expected), entry
    else:
        assert kept == entry["kept"], entry
    return kept


def meets_the_defect(entry, case):
    """Going up from the smallest score, RAGEN-2 halts at the first zero, and so keeps nothing."""
    rises_from_zero = (entry["keep"], entry["include_zero"], entry.get("mode"))
    spreads = case["group_std"]
    return rises_from_zero == ("smallest", True, "linear") and 0 in spreads and any(spreads)


@by_case
def test_the_published_settings_keep_what_ragen_keeps(case):
    for entry in case.get("ragen", ()):
        if not meets_the_defect(entry, case):
            assert_keeps(as_ragen(entry), case["rewards"], entry)
    spreads = [FILTERS.parse("top_p").score(rewards) for rewards in case["rewards"]]
    # One rollout has no spread, where RAGEN-2 has not-a-number.
    expected = [spread or 0 for spread in case.get("group_std", spreads)]
    assert spreads == pytest.approx(expected, rel=1e-6, abs=1e-6)


def test_going_up_from_the_smallest_score_passes_over_zeros():
    case = next(case for case in CASES if case["name"] == "binary_with_zero_groups")
    (entry,) = (entry for entry in case["ragen"] if meets_the_defect(entry, case))
    assert entry["kept"] == []
    assert_keeps(as_ragen(entry), case["rewards"], entry | {"kept": [0, 1, 2, 4]})


@by_case
def test_the_published_settings_keep_what_vagen_keeps(case):
    for entry in case["vagen"]:
        settings = {"statistic": "variance", "zeros": True, "rescale": "sqrt", "p": entry["top_p"]}
        chosen = FILTERS.parse({"kind": "top_p", **settings})
        share = len(assert_keeps(chosen, case["rewards"], entry)) / len(case["rewards"])
        assert chosen.scale(share) == pytest.approx(entry["advantage_scale"], abs=1e-6)


@pytest.mark.parametrize(
    "settings",
    ["top_p", "min_p", {"kind": "top_p", "weighting": "softmax"}, {"kind": "top_k", "share": 0.3}],
)
def test_by_default_neither_the_rewards_unit_nor_their_order_counts(settings):
    chosen, rng = FILTERS.parse(settings), np.random.default_rng(0)
    for _ in range(20):
        groups = rng.integers(0, 3, (12, 4)) / 10
        groups[0] = [0.1 + 0.2, 0.3, 0.3, 0.3]  # equal but for rounding
        found = [
            apply_filter(
                chosen,
                1,
                {"a": {str(g): rng.permutation(groups[g] * unit) for g in rng.permutation(12)}},
            ).scales
            for unit in (1, 1e-12, 0.003, 1e9)
        ]
        assert all(kept == found[0] for kept in found)
        assert 0 < len(found[0]) < 12 and "0" not in found[0]


def test_an_environment_that_pays_more_does_not_crowd_out_another():
    rewards = {"cents": {"a": [0, 0.01], "b": [0, 0]}, "euros": {"c": [0, 100], "d": [0, 90]}}
    scales, decisions, metrics = apply_filter(
        FILTERS.parse({"kind": "top_p", "rescale": "linear"}), 1, rewards
    )
    assert scales == {"a": 0.5, "c": 1, "d": 1}
    assert [decision.choice for decision in decisions] == [
        "keep 1 of 2 groups",
        "keep 2 of 2 groups",
    ]
    assert metrics == pytest.approx(
        {"kept_groups": 3, "kept_share": 0.75, "reward_std": 190.01 / 2**0.5 / 4}
    )
