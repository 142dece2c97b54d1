"""An episode as a conversation: messages out, reply text in."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from worldloom.agents.replies import ReplyStyle, parse_reply, reply_instructions
from worldloom.core.abilities import HasState
from worldloom.core.environment import BadActionError, Scene, is_answer
from worldloom.core.observations import IMAGE, Message, Observation
from worldloom.core.settings import Json

SYSTEM_TEMPLATE = "{rules}\n\n{task}\n\n{reply_format}"

# Scripted agents give the same few short replies again and again, so a scene parses each once.
_PARSED: WeakKeyDictionary[Scene, dict[str, list[str]]] = WeakKeyDictionary()
_MOST_PARSED, _LONGEST_PARSED = 200, 100


class Turn(NamedTuple):
    reply: str
    actions: Sequence[str]  # those carried out: none if the reply was malformed
    states: Sequence[str]  # after each action, if the environment has states
    observation: Observation
    rewards: Mapping[str, float]


class Episode:
    """One rollout of an instance, for at most `horizon` turns."""

    def __init__(
        self, scene: Scene, instance: Json, horizon: int, seed: int, style: ReplyStyle | None = None
    ) -> None:
        self.scene = scene
        self.style = style
        self.horizon = horizon
        self._parsed = {} if style else _PARSED.setdefault(scene, {})
        self.environment = scene.start(instance, seed)
        self.opening = self.environment.opening()
        self._state = self.environment.state if isinstance(self.environment, HasState) else None
        self.start = self.state = self._state() if self._state else None
        self.turns: list[Turn] = []
        self.success = False
        self.measures: Mapping[str, float] | None = None
        self.stop_reason: str | None = None  # "ended" by the rules, "horizon" or "cut_off"

    @property
    def turns_left(self) -> int:
        return self.horizon - len(self.turns)

    @property
    def reward(self) -> float:
        return sum(sum(turn.rewards.values()) for turn in self.turns)

    def system_fields(self) -> dict[str, str]:
        how = reply_instructions(self.scene, self.style)
        return {"rules": self.scene.rules, "task": self.environment.task, "reply_format": how}

    def messages(self) -> list[Message]:
        """The conversation so far. While the episode goes on, it ends with a user message."""
        system = SYSTEM_TEMPLATE.format(**self.system_fields())
        messages = [Message("system", system), self._prompt(self.opening, 1)]
        for number, turn in enumerate(self.turns, start=2):
            messages += [Message("assistant", turn.reply), self._prompt(turn.observation, number)]
        return messages[:-1] if self.stop_reason else messages

    def respond(self, reply: str) -> Turn:
        """Spend a turn. A malformed reply is told what was wrong, and changes nothing."""
        if self.stop_reason:
            raise RuntimeError(f"the episode is over ({self.stop_reason})")
        try:
            actions = self._parsed.get(reply) or self._parse(reply)
        except BadActionError as error:
            cause = str(error).replace(IMAGE, "image")  # it may quote the reply
            notice = Observation(f"Nothing was done, because of your reply: {cause}")
            cost = self.scene.settings.format_rewards.malformed
            turn = Turn(reply, (), (), notice, {"task": 0.0, "format": cost})
        else:
            turn = self._carry_out(reply, actions)
        self.turns.append(turn)
        if self.stop_reason is None and len(self.turns) >= self.horizon:
            self.stop_reason = "horizon"
        return turn

    def close(self) -> None:
        self.environment.close()

    def _parse(self, reply: str) -> list[str]:
        actions = parse_reply(reply, self.scene, self.style)
        if len(self._parsed) < _MOST_PARSED and len(reply) <= _LONGEST_PARSED:
            self._parsed[reply] = actions
        return actions

    def _carry_out(self, reply: str, actions: list[str]) -> Turn:
        done, states, rewards = [], [], {"task": 0.0, "format": 0.0}
        for action in actions:
            outcome = self.environment.step(action)
            done.append(action)
            rewards["task"] += outcome.reward
            self.success = outcome.success
            self.measures = outcome.measures or self.measures
            if self._state:
                self.state = self._state()
                states.append(self.state)
            if outcome.ended or outcome.cut_off:
                self.stop_reason = "ended" if outcome.ended else "cut_off"
                if is_answer(action) and all(turn.actions for turn in self.turns):
                    rewards["format"] = self.scene.settings.format_rewards.answer
                break
        return Turn(reply, done, states, self.environment.observe(), rewards)

    def _prompt(self, observation: Observation, turn: int) -> Message:
        text = f"{observation.text}\nTurn {turn} of {self.horizon}."
        return Message("user", text, observation.pictures)
