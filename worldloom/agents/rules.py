"""All that changes how an episode answers a reply, and so must be known to replay it."""

import difflib
import json
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, model_validator

from worldloom.agents.replies import ReplyStyle
from worldloom.agents.rewards import REWARDS, AnyReward, Reward
from worldloom.agents.rewards.exact import Exact
from worldloom.core.environment import Generator
from worldloom.core.errors import suggest
from worldloom.core.observations import IMAGE
from worldloom.core.plugins import UntrustedKindError
from worldloom.core.secrets import as_references
from worldloom.core.settings import Count, Settings, data_settings, refusal
from worldloom.core.util.trees import value_at

_EXACT = Exact(kind="exact")
_FORMAT_REWARD = 0.5
_FIELD = re.compile(r"\{(\w+)\}")
_PROMPT_FIELDS = {
    "system_prompt": ("rules", "task", "reply_format"),
    "turn_prompt": ("observation", "turn", "horizon", "turns_left"),
}


def _style(value: Any) -> Any:
    return {"format": value} if isinstance(value, str) else value


class Rules(Settings):
    """What the agent is told, how its replies are read, and their rewards beside the task's."""

    replies: Annotated[ReplyStyle | None, BeforeValidator(_style)] = None
    """`tool_calls` or a published format, by name or with settings. Else an <action> block."""
    system_prompt: str | None = None
    """The system message, in which {rules}, {task} and {reply_format} are filled in."""
    turn_prompt: str | None = None
    """Each turn's text, with {observation}, {turn}, {horizon} and {turns_left} filled in."""
    answers: Count = 1
    """Only this answer ends the episode. Each one before it is asked to check again."""
    longest_reply: Count = 50_000
    """In characters. A longer reply is malformed, and only this much of it is stored."""
    format_reward: float = _FORMAT_REWARD
    """With `replies`: given to each turn that keeps to the format alone. 0 with `tool_calls`."""
    rewards: list[AnyReward] | None = None
    """By default `exact`, if replies describe states and the environment has facts."""

    @model_validator(mode="before")
    @classmethod
    def _calls_earn_nothing(cls, settings: Any) -> Any:
        """A reward for each well-formed call would favour slow episodes."""
        style = _style(settings.get("replies")) if isinstance(settings, dict) else None
        is_calls = str(value_at(style, ("format",))).lower() == "tool_calls"
        return {"format_reward": 0.0, **settings} if is_calls else settings

    @model_validator(mode="after")
    def _check_prompts(self) -> Self:
        for key, fields in _PROMPT_FIELDS.items():
            template = getattr(self, key) or ""
            if IMAGE in template:
                raise refusal(f"may not hold {IMAGE}: an observation brings its own images", key)
            known = [name for names in _PROMPT_FIELDS.values() for name in names]
            for name in _FIELD.findall(template):
                if name not in fields and difflib.get_close_matches(name, known, cutoff=0.8):
                    raise refusal(f"has no field {{{name}}}; {suggest(name, fields)}", key)
        if self.turn_prompt is not None and self.turn_prompt.count("{observation}") != 1:
            raise refusal("must hold {observation}, once", "turn_prompt")
        return self

    @model_validator(mode="after")
    def _format_reward_needs_a_format(self) -> Self:
        if self.replies is None and self.format_reward not in (0, _FORMAT_REWARD):
            raise refusal("applies only with `replies`, such as free_think", "format_reward")
        return self

    @property
    def calls_tools(self) -> bool:
        return self.replies is not None and self.replies.format == "tool_calls"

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
        for key in _PROMPT_FIELDS:  # so that rules with no prompt are stored as they always were
            if stored[key] is None:
                del stored[key]
        return json.dumps(stored, sort_keys=True, ensure_ascii=False)


def fill_prompt(template: str, fields: Mapping[str, object]) -> str:
    """Other braces, such as those of a JSON example, stay as they are, and so do the values'."""
    return _FIELD.sub(lambda field: str(fields.get(field[1], field[0])), template)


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
