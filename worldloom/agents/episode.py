"""An episode as a conversation: messages out, reply text in."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

from worldloom.agents.formats import Reply
from worldloom.agents.replies import (
    ReplyStyle,
    format_reply,
    most_actions,
    parse_actions,
    reply_fields,
    reply_instructions,
)
from worldloom.agents.rewards import PlayedTurn
from worldloom.agents.rules import Rules
from worldloom.core.abilities import HasState, KeepsRecords
from worldloom.core.environment import BadActionError, Outcome, Scene, is_answer
from worldloom.core.errors import InputError
from worldloom.core.observations import IMAGE, Message, Observation, joined
from worldloom.core.settings import Json
from worldloom.models.client import INCOMPLETE, Completion
from worldloom.models.reasoning import SplitReply

SYSTEM_TEMPLATE = "{rules}\n\n{task}\n\n{reply_format}"
CHECK_AGAIN = (
    "Your answer has not been taken yet. Check it against what you see, then repeat it, "
    "correct it, or carry on."
)
# By the environment's rules, by a limit of its own, or for want of turns. Others come from outside.
OWN_STOP_REASONS = ("ended", "cut_off", "horizon")


class _ParsedReply(NamedTuple):
    """A well-formed reply."""

    fields: Reply
    actions: list[str]


_Records = Sequence[str] | None  # to replay the actions from, or None to execute them

_DEFAULT_RULES = Rules()
# Scripted agents give the same few short replies again and again, so a scene parses each once.
_PARSE_CACHES: WeakKeyDictionary[Scene, dict[str, _ParsedReply]] = WeakKeyDictionary()
_CACHE_SIZE, _LONGEST_CACHED = 200, 100


class Turn(NamedTuple):
    """The result of one reply: the actions taken, the next observation and the rewards."""

    reply: str  # cut to the rules' `longest_reply`
    actions: Sequence[str]  # those carried out, which an answer that must be checked again is not
    states: Sequence[str]  # after each action, if the environment has states
    observation: Observation
    rewards: Mapping[str, float]
    scores: Mapping[str, float] | None = None  # stored beside the rewards, but not added
    error: str | None = None  # what was wrong with a malformed reply
    records: Sequence[str] = ()  # of each action, if the environment keeps records

    @property
    def reward(self) -> float:
        return sum(self.rewards.values())


class Episode:
    """One rollout of an instance, for at most `horizon` turns."""

    def __init__(
        self, scene: Scene, instance: Json, horizon: int, seed: int, rules: Rules | None = None
    ) -> None:
        if rules and (reason := rules.obstacle(scene.settings)):
            raise InputError(reason)
        self.scene = scene
        self.rules = rules or _DEFAULT_RULES
        self.style = self.rules.replies
        self.horizon = horizon
        self.answers_left = self.rules.answers
        self._rewards = rules.rewards_in(scene.settings) if rules else ()
        self._cache = {} if rules else _PARSE_CACHES.setdefault(scene, {})
        self.environment = scene.start(instance, seed)
        self.opening = self.environment.opening()
        self._state = self.environment.state if isinstance(self.environment, HasState) else None
        self._keeps_records = isinstance(self.environment, KeepsRecords)
        self.start = self.state = self._state() if self._state else None
        self.turns: list[Turn] = []
        self.success = False
        self.measures: Mapping[str, float] | None = None
        self.stop_reason: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def turns_left(self) -> int:
        return self.horizon - len(self.turns)

    @property
    def reward(self) -> float:
        return sum(turn.reward for turn in self.turns)

    def system_fields(self) -> dict[str, str]:
        """The values for the fields of `SYSTEM_TEMPLATE`."""
        return system_fields(self.scene, self.environment.task, self.style)

    def messages(self) -> list[Message]:
        """The conversation so far. While the episode goes on, it ends with a user message."""
        system = SYSTEM_TEMPLATE.format(**self.system_fields())
        observations = [self.opening, *(turn.observation for turn in self.turns)]
        if self.stop_reason and self.turns:
            observations.pop()
        return build_conversation(system, observations, [t.reply for t in self.turns], self.horizon)

    def reply_for(self, actions: Iterable[str]) -> str:
        """The shortest reply that takes a list of actions, in this episode's reply format.

        The format's other fields, such as reasoning, are left empty.
        """
        if isinstance(actions, str):  # which would be split into characters
            raise TypeError(f"reply_for takes a list of actions, as in [{actions!r}]")
        return format_reply(actions, self.style)

    def respond(self, reply: str | Completion, records: Sequence[str] | None = None) -> Turn:
        """Spend a turn. A malformed reply is told what was wrong, and changes nothing.

        Actions are read only outside the reply's reasoning. A Completion that was cut off or
        refused is malformed. Given `records`, an environment that keeps them goes by those, and
        runs no agent's code.
        """
        text, cause = (reply, None) if isinstance(reply, str) else (reply.text, reply.incomplete)
        return self._take_turn(text, cause or self._cache.get(text) or self._parse(text), records)

    def replay(self, step: Json, *, rerun: bool = False) -> Turn:
        """Spend a turn as a stored row of `steps` did. `rerun` runs its agent's code again."""
        records = None if rerun else step["records"] or ()
        return self._take_turn(step["reply"], self._parse_stored(step), records)

    def stop(self, reason: str) -> None:
        """End the episode from outside, as when a model's context is full. It keeps its rewards."""
        if not reason or reason in OWN_STOP_REASONS:
            raise ValueError(f"give a reason other than {', '.join(OWN_STOP_REASONS)}")
        self.stop_reason = self.stop_reason or reason

    def close(self) -> None:
        self.environment.close()

    @property
    def _too_long(self) -> str:
        return f"it has too many characters, and may have at most {self.rules.longest_reply}"

    def _parse(self, reply: str, split: SplitReply | None = None) -> _ParsedReply | str:
        """A reply's fields and actions, or why it is malformed."""
        if len(reply) > self.rules.longest_reply:
            return self._too_long
        if IMAGE in reply:
            return "it holds the mark that stands for an image"
        try:
            fields = reply_fields(reply, self.style, split)
            actions = parse_actions(fields.answer, self.scene, most_actions(self.scene))
        except BadActionError as error:
            return without_image_marks(str(error))  # it may quote the reply
        parsed = _ParsedReply(fields, actions)
        if not split and len(self._cache) < _CACHE_SIZE and len(reply) <= _LONGEST_CACHED:
            self._cache[reply] = parsed
        return parsed

    def _parse_stored(self, step: Json) -> _ParsedReply | str:
        """The reading of a stored reply that agrees with its row, or else the usual reading.

        The first release did not separate reasoning, so its rows took the whole reply as the
        answer. The wording of an error is not compared.
        """
        reply, error, actions = step["reply"], step["error"], list(step["actions"] or ())
        if error in (self._too_long, *INCOMPLETE.values()):  # which the stored text cannot show
            return error
        default = self._cache.get(reply) or self._parse(reply)
        is_plain = not (isinstance(default, str) or self.style or default.actions != actions)
        if error is None and is_plain:
            return default
        parses = [default, self._parse(reply, SplitReply(reply))]
        if error is not None:
            return error if any(isinstance(parsed, str) for parsed in parses) else default
        without_format_reward = (0, self.scene.settings.format_rewards.answer)
        had_stray_text = dict(step["rewards"]).get("format") in without_format_reward

        def distance(parsed: _ParsedReply) -> tuple[int, bool]:
            # A row lacks an answer that was to be checked again, and any action after the end.
            count = len(parsed.actions) - self._answers_early(parsed.actions)
            return count, parsed.fields.has_stray_text != had_stray_text

        well_formed = (parsed for parsed in parses if not isinstance(parsed, str))
        agreeing = (r for r in well_formed if r.actions[: len(actions)] == actions)
        return min(agreeing, key=distance, default=default)

    def _take_turn(self, reply: str, parsed: _ParsedReply | str, records: _Records) -> Turn:
        if self.stop_reason:
            raise RuntimeError(f"the episode is over ({self.stop_reason})")
        if isinstance(parsed, str):
            notice = Observation(f"Nothing was done, because of your reply: {parsed}")
            rewards = {"task": 0.0, "format": self.scene.settings.format_rewards.malformed}
            turn = Turn(reply[: self.rules.longest_reply], (), (), notice, rewards, error=parsed)
        else:
            turn = self._execute(reply, parsed.actions, records)
            if self.style or self._rewards:
                turn = self._with_rewards(turn, parsed.fields)
        self.turns.append(turn)
        if self.stop_reason is None and len(self.turns) >= self.horizon:
            self.stop_reason = "horizon"
        return turn

    def _answers_early(self, actions: Sequence[str]) -> bool:
        """Whether the actions end with an answer that must be checked again."""
        return self.answers_left > 1 and is_answer(actions[-1])

    def _execute(self, reply: str, actions: list[str], records: _Records) -> Turn:
        answers_early = self._answers_early(actions)
        executed, states, rewards = [], [], {"task": 0.0, "format": 0.0}
        recorded: list[str] = []
        for action in actions[:-1] if answers_early else actions:
            if self._keeps_records:
                outcome = self._recorded_step(action, records, recorded)
            else:
                outcome = self.environment.step(action)
            executed.append(action)
            rewards["task"] += outcome.reward
            self.success = outcome.success
            self.measures = outcome.measures or self.measures
            if self._state:
                self.state = self._state()
                states.append(self.state)
            if outcome.ended or outcome.cut_off:
                self.stop_reason = "ended" if outcome.ended else "cut_off"
                if is_answer(action) and not any(turn.error for turn in self.turns):
                    rewards["format"] = self.scene.settings.format_rewards.answer
                break
        observation = self.environment.observe()
        if answers_early and not self.stop_reason:
            self.answers_left -= 1
            observation = joined(observation, CHECK_AGAIN, separator="\n")
        return Turn(reply, executed, states, observation, rewards, None, None, recorded)

    def _recorded_step(self, action: str, stored: _Records, recorded: list[str]) -> Outcome:
        assert isinstance(self.environment, KeepsRecords)
        if stored is None:
            outcome = self.environment.step(action)
            recorded.append(self.environment.record())
            return outcome
        if len(stored) <= len(recorded):
            raise ValueError("an action of this turn has no record to be replayed from")
        recorded.append(stored[len(recorded)])
        return self.environment.replay(action, recorded[-1])

    def _with_rewards(self, turn: Turn, fields: Reply) -> Turn:
        rewards, scores = dict(turn.rewards), dict[str, float]()
        if self.style and not fields.has_stray_text:
            rewards["format"] += self.rules.format_reward
        seen = [self.start, *(t.states[-1] for t in self.turns if t.states)] if self.start else []
        played = PlayedTurn(
            self.scene, self.style, turn.reply, fields, turn.actions, seen, self.state
        )
        for reward in self._rewards:
            earnings = reward.pay(played)
            for name, amount in earnings.rewards.items():
                if not math.isfinite(amount):
                    raise ValueError(f"the reward '{reward.kind}' gave {amount} as '{name}'")
                rewards[name] = rewards.get(name, 0.0) + amount
            scores |= earnings.scores
        return turn._replace(rewards=rewards, scores=scores or None)


def system_fields(scene: Scene, task: str, style: ReplyStyle | None = None) -> dict[str, str]:
    """The values for the fields of `SYSTEM_TEMPLATE`."""
    return {"rules": scene.rules, "task": task, "reply_format": reply_instructions(scene, style)}


def build_conversation(
    system: str, observations: Sequence[Observation], replies: Sequence[str], horizon: int | None
) -> list[Message]:
    """An episode's messages. Live episodes, stored episodes and samples all build them here.

    The last observation may lack a reply. With no `horizon`, turns are not numbered.
    """
    messages = [Message("system", system)]
    for index, (text, pictures) in enumerate(observations):
        prompt = text if horizon is None else turn_prompt(text, index + 1, horizon)
        messages.append(Message("user", prompt, pictures))
        if index < len(replies):
            messages.append(Message("assistant", without_image_marks(replies[index])))
    return messages


def turn_prompt(observation: str, turn: int, horizon: int) -> str:
    """The text of the user message that opens a turn."""
    return f"{observation}\nTurn {turn} of {horizon}."


def without_image_marks(reply: str) -> str:
    """A reply that can stand in a conversation, where every mark must have its image."""
    return reply.replace(IMAGE, "[image]")
