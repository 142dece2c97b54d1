import json
from pathlib import Path

import numpy as np
import pytest

from worldloom.supervision.collapse.estimators import Scores, estimate
from worldloom.supervision.collapse.regimes import headline, regime_of

CASES = json.loads(Path(__file__).with_name("mi.json").read_text())["cases"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_estimators_match_the_published_implementation(case):
    last = None
    for batch in case["batches"]:
        scores = Scores(batch["token_logprobs"], batch["own_column"], batch["prompt_keys"])
        found = estimate(scores, last, case["std_eps"], case["ema_decay"])
        assert found.keys() == batch["expected"].keys()
        for name, value in batch["expected"].items():
            if not ("@" in name and name in batch["tie_dependent"]):
                assert found[name] == pytest.approx(value, abs=1e-6), name
        last = found or last


def batch(contexts, entropy, lead, seed=0):
    """Each sample is likelier by `lead` after its own context, give or take some noise."""
    noise = np.random.default_rng(seed).normal(0, entropy / 20, (contexts, contexts))
    matrix = -entropy - lead * (1 - np.eye(contexts)) + noise
    return Scores(matrix[:, :, None].tolist(), range(contexts), range(contexts))


@pytest.mark.parametrize(
    ("scores", "regime"),
    [
        (batch(32, entropy=2, lead=1), "input-driven"),
        (batch(32, entropy=0.05, lead=1), "compressed"),
        (batch(32, entropy=2, lead=0), "template collapse"),
        (batch(32, entropy=0.05, lead=0), "entropy collapse"),
        (batch(3, entropy=2, lead=0), "unclear"),
    ],
)
def test_each_regime_is_named(scores, regime):
    figures = headline(scores)
    assert regime_of(scores, figures, low_entropy=0.2) == regime
    assert figures["mutual_information"].value == pytest.approx(estimate(scores)["mi_estimate"])


def test_templates_are_seldom_taken_for_reasoning():
    batches = [batch(16, entropy=2, lead=0, seed=seed) for seed in range(20)]
    assert not any(regime_of(b, headline(b), 0.2) == "input-driven" for b in batches)
