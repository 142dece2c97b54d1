"""All that changes how an episode answers a reply, and so must be known to replay it."""

import json
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, model_validator

from worldloom.agents.replies import ReplyStyle
from worldloom.agents.rewards import REWARDS, AnyReward, Reward
from worldloom.agents.rewards.exact import Exact
from worldloom.core.environment import Generator
from worldloom.core.plugins import UntrustedKindError
from worldloom.core.secrets import as_references
from worldloom.core.settings import Count, Settings, data_settings, refusal

_EXACT = Exact(kind="exact")
_FORMAT_REWARD = 0.5


def _style(value: Any) -> Any:
    return {"format": value} if isinstance(value, str) else value


class Rules(Settings):
    """How replies are read, and what they earn beside the environment's own rewards."""

    replies: Annotated[ReplyStyle | None, BeforeValidator(_style)] = None
    """A published format, by name or with settings. By default a plain <action> block."""
    answers: Count = 1
    """Only this answer ends the episode. Each one before it is asked to check again."""
    longest_reply: Count = 50_000
    """In characters. A longer reply is malformed, and only this much of it is stored."""
    format_reward: float = _FORMAT_REWARD
    """With `replies`: earned by each turn that keeps to the format, with no text outside it."""
    rewards: list[AnyReward] | None = None
    """By default `exact`, if replies describe states and the environment has facts."""

    @model_validator(mode="after")
    def _format_reward_needs_a_format(self) -> Self:
        if self.replies is None and self.format_reward not in (0, _FORMAT_REWARD):
            raise refusal("applies only with `replies`, such as free_think", "format_reward")
        return self

    def rewards_in(self, generator: Generator) -> Sequence[Reward]:
        if self.rewards is not None:
            return self.rewards
        return () if _EXACT.obstacle(generator, self.replies) else (_EXACT,)

    def obstacle(self, generator: Generator) -> str | None:
        """Why an environment cannot be played under these rules, if it cannot."""
        for reward in self.rewards or ():
            if reason := reward.obstacle(generator, self.replies):
                return f"the reward '{reward.kind}' cannot be computed: {reason}"
        return None

    def check_installed(self) -> None:
        for reward in self.rewards or ():
            reward.check_installed()

    def stored(self) -> str:
        """What `episodes.rules` holds. Endpoints, secrets and the like are left out."""
        stored = data_settings(self)
        stored["rewards"] = as_references(stored["rewards"])
        return json.dumps(stored, sort_keys=True, ensure_ascii=False)


class RestoredRules(NamedTuple):
    rules: Rules | None
    untrusted: Sequence[str] = ()  # the rewards that were left out, as they name modules
    unreplayable: Sequence[str] = ()  # or as they cannot be recomputed


def restore_rules(stored: str | None, *, trusted: bool = False) -> RestoredRules:
    """The rules of a stored episode, which is data: it may not have a model asked or, unless it is
    trusted, a module imported."""
    if stored is None:
        return RestoredRules(None)
    settings, rewards, untrusted, unreplayable = json.loads(stored), [], [], []
    for reward in settings["rewards"] or ():
        try:
            if REWARDS.find(reward["kind"], trusted=trusted).replayable:
                rewards.append(REWARDS.restore(reward, trusted=trusted))
            else:
                unreplayable.append(reward["kind"])
        except UntrustedKindError:
            untrusted.append(reward["kind"])
    rules = Rules.model_validate({**settings, "rewards": settings["rewards"] and rewards})
    return RestoredRules(rules, untrusted, unreplayable)


def rules_without_rewards(stored: str | None) -> Rules | None:
    """Enough of a stored episode's rules to have its conversation again."""
    return Rules.model_validate({**json.loads(stored), "rewards": []}) if stored else None
