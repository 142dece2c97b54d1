"""Rewards for what a reply says, beside the environment's own for what it does."""

from typing import Annotated

from pydantic import BeforeValidator, SerializeAsAny

from worldloom.agents.rewards.reward import Earnings, PlayedTurn, Reward
from worldloom.core.plugins import Family

__all__ = ["REWARDS", "AnyReward", "Earnings", "PlayedTurn", "Reward"]

REWARDS = Family(
    "rewards",
    Reward,  # type: ignore[type-abstract]
    {
        "exact": "worldloom.agents.rewards.exact:Exact",
        "judge": "worldloom.agents.rewards.judge:Judge",
    },
)

AnyReward = Annotated[SerializeAsAny[Reward], BeforeValidator(REWARDS.parse)]
