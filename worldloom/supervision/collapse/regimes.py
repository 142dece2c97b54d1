"""The headline metrics of a batch, with intervals, and what they say of the reasoning."""

from collections.abc import Mapping
from typing import Literal

from worldloom.core.util.intervals import Estimate, mean_of
from worldloom.supervision.collapse.estimators import Scores

Regime = Literal["input-driven", "compressed", "template collapse", "entropy collapse", "unclear"]
COLLAPSES: tuple[Regime, ...] = ("template collapse", "entropy collapse")
MEANINGS: dict[Regime, str] = {
    "input-driven": "it varies, and follows its input",
    "compressed": "it follows its input, in nearly fixed words",
    "template collapse": "it varies, but would fit any other input as well",
    "entropy collapse": "it is nearly fixed, whatever the input",
    "unclear": "the sample is too small to tell",
}
_FEWEST_CONTEXTS = 6  # with fewer, a bootstrap's interval is far too narrow


def headline(scores: Scores) -> dict[str, Estimate]:
    """For each token, in nats. Samples of one context are drawn together in the bootstrap."""
    matched, marginal = scores.matched(scores.by_token), scores.marginal(scores.by_token)
    terms = {
        "mutual_information": matched - marginal,
        "conditional_entropy": -matched,
        "retrieval_accuracy": scores.retrieved(),
    }
    return {name: mean_of(values, scores.own_columns) for name, values in terms.items()}


def regime_of(scores: Scores, estimates: Mapping[str, Estimate], low_entropy: float) -> Regime:
    """A collapse is named only if retrieval is surely nearer to chance than to certainty."""
    retrieval, chance_level = estimates["retrieval_accuracy"], scores.chance()
    is_fixed = estimates["conditional_entropy"].value < low_entropy
    if scores.columns < _FEWEST_CONTEXTS:
        return "unclear"
    if retrieval.low > chance_level and estimates["mutual_information"].low > 0:
        return "compressed" if is_fixed else "input-driven"
    if retrieval.high < (1 + chance_level) / 2:
        return "entropy collapse" if is_fixed else "template collapse"
    return "unclear"
