"""An episode as a conversation: messages out, reply text in."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple, Self

from worldloom.agents.formats import Reply
from worldloom.agents.parser import (
    DEFAULT_RULES,
    ParsedReply,
    ReplyParser,
    answers_early,
    unescaped,
    without_image_marks,
)
from worldloom.agents.replies import ReplyStyle, format_reply, reply_instructions
from worldloom.agents.rewards import PlayedTurn
from worldloom.agents.rules import Rules, fill_prompt
from worldloom.core.abilities import HasState, KeepsRecords
from worldloom.core.environment import Outcome, Scene, is_answer
from worldloom.core.errors import InputError
from worldloom.core.observations import IMAGE, Message, Observation, joined
from worldloom.core.settings import Json
from worldloom.models.calls import calls_in
from worldloom.models.chat import ChatForm, to_chat
from worldloom.models.client import Completion
from worldloom.models.openai.responses import read_message

SYSTEM_TEMPLATE = "{rules}\n\n{task}\n\n{reply_format}"
TURN_TEMPLATE = "{observation}\nTurn {turn} of {horizon}."
CHECK_AGAIN = (
    "Your answer has not been taken yet. Check it against what you see, then repeat it, "
    "correct it, or carry on."
)
# By the environment's rules, by a limit of its own, or for want of turns. Others come from outside.
OWN_STOP_REASONS = ("ended", "cut_off", "horizon")
# The results of tool calls that have no observation of their own.
DONE, AFTER_THE_END = "Done.", "Not carried out, because the episode had ended."

_Records = Sequence[str] | None  # to replay the actions from, or None to execute them


class Noise(str):
    """A reply that a policy gives only to explore. Cloning keeps it as context, not as a target."""

    __slots__ = ()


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
    results: Sequence[str] = ()  # of each tool call; together they show the observation's images
    is_noise: bool = False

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
        self.rules = rules or DEFAULT_RULES
        self.style = self.rules.replies
        self.horizon = horizon
        self.answers_left = self.rules.answers
        self._rewards = rules.rewards_in(scene.settings) if rules else ()
        self._parser = ReplyParser(scene, self.rules)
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

    @property
    def tools(self) -> list[Json] | None:
        """The tools to offer the model, in OpenAI's form. None unless replies are tool calls."""
        return [tool.schema for tool in self.scene.tools] if self.rules.calls_tools else None

    @property
    def system(self) -> str:
        """The text of the system message."""
        return system_prompt(self.scene, self.environment.task, self.rules)

    def system_fields(self) -> dict[str, str]:
        """The values for the fields of `SYSTEM_TEMPLATE`."""
        return system_fields(self.scene, self.environment.task, self.style)

    def messages(self) -> list[Message]:
        """The conversation so far. While the episode goes on, it ends with what is to be answered.

        That is a user message or, after tool calls, a `tool` message for each call.
        """
        observations = [self.opening, *(turn.observation for turn in self.turns)]
        if self.stop_reason and self.turns:
            observations.pop()
        replies, results = [t.reply for t in self.turns], [t.results for t in self.turns]
        return build_conversation(
            self.system, observations, replies, self.horizon, self.rules, results
        )

    def latest_messages(self) -> list[Message]:
        """The messages that answer the last reply, or else the opening's.

        Once the episode is over they show what it led to, which `messages` leaves out.
        """
        last = self.turns[-1] if self.turns else None
        horizon = None if self.stop_reason else self.horizon
        observation, results = (last.observation, last.results) if last else (self.opening, ())
        return _turn_messages(observation, results, len(self.turns) + 1, horizon, self.rules)

    def chat(self, form: ChatForm = "openai") -> list[Json]:
        """`messages`, as the OpenAI client takes them or, for "transformers", a chat template."""
        return to_chat(self.messages(), form, self.tools)

    def reply_for(self, actions: Iterable[str]) -> str:
        """The shortest reply that takes a list of actions, in this episode's reply format.

        The format's other fields, such as reasoning, are left empty.
        """
        if isinstance(actions, str):  # which would be split into characters
            raise TypeError(f"reply_for takes a list of actions, as in [{actions!r}]")
        return format_reply(actions, self.style, self.scene)

    def respond(self, reply: str | Completion | Any, records: Sequence[str] | None = None) -> Turn:
        """Spend a turn. A malformed reply is told what was wrong, and changes nothing.

        The reply is text, a Completion, or an assistant message in OpenAI's form. Actions are read
        only outside its reasoning. Given `records`, an environment that keeps them goes by those,
        and runs no agent's code.
        """
        if isinstance(reply, str):
            return self._take_turn(reply, self._parser.parse(reply), records)
        completion = reply if isinstance(reply, Completion) else read_message(reply)
        return self._take_turn(completion.text, self._parser.parse_completion(completion), records)

    def replay(self, step: Json, *, rerun: bool = False) -> Turn:
        """Spend a turn as a stored row of `steps` did. `rerun` runs its agent's code again."""
        parsed = self._parser.parse_stored(step, self.answers_left)
        return self._take_turn(step["reply"], parsed, None if rerun else step["records"] or ())

    def stop(self, reason: str) -> None:
        """End the episode from outside, as when a model's context is full. It keeps its rewards."""
        if not reason or reason in OWN_STOP_REASONS:
            raise ValueError(f"give a reason other than {', '.join(OWN_STOP_REASONS)}")
        self.stop_reason = self.stop_reason or reason

    def close(self) -> None:
        self.environment.close()

    def _take_turn(self, reply: str, parsed: ParsedReply | str, records: _Records) -> Turn:
        if self.stop_reason:
            raise RuntimeError(f"the episode is over ({self.stop_reason})")
        if isinstance(parsed, str):
            turn = self._refuse(reply[: self.rules.longest_reply], parsed)
        else:
            turn = self._execute(reply, parsed, records)
            if self.style or self._rewards:
                turn = self._with_rewards(turn, parsed.fields)
        if isinstance(reply, Noise):
            turn = turn._replace(is_noise=True)
        self.turns.append(turn)
        if self.stop_reason is None and len(self.turns) >= self.horizon:
            self.stop_reason = "horizon"
        return turn

    def _refuse(self, reply: str, error: str) -> Turn:
        notice = f"Nothing was done, because of your reply: {error}"
        rewards = {"task": 0.0, "format": self.scene.settings.format_rewards.malformed}
        results = [notice for _ in calls_in(reply).calls] if self.rules.calls_tools else ()
        return Turn(reply, (), (), Observation(notice), rewards, error=error, results=results)

    def _execute(self, reply: str, parsed: ParsedReply, records: _Records) -> Turn:
        actions, tools = parsed.actions, parsed.tools
        is_early = answers_early(actions, self.answers_left)
        executed, states, rewards = [], [], {"task": 0.0, "format": 0.0}
        recorded: list[str] = []
        earlier: list[Observation | None] = []  # what each tool call before the last one showed
        for number, action in enumerate(actions[:-1] if is_early else actions, start=1):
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
            if number < len(tools):
                earlier.append(self.environment.observe() if tools[number - 1].has_result else None)
        observation = self.environment.observe()
        if is_early and not self.stop_reason:
            self.answers_left -= 1
            observation = joined(observation, CHECK_AGAIN, separator="\n")
        if not tools:
            return Turn(reply, executed, states, observation, rewards, None, None, recorded)
        results = [shown.text if shown else DONE for shown in (*earlier, observation)]
        results += [AFTER_THE_END] * (len(tools) - len(results))
        observation = joined(*filter(None, earlier), observation, separator="\n")
        return Turn(reply, executed, states, observation, rewards, None, None, recorded, results)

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


def system_prompt(scene: Scene, task: str, rules: Rules) -> str:
    """The text of an episode's system message."""
    fields = system_fields(scene, task, rules.replies)
    if rules.system_prompt is None:
        return "\n\n".join(filter(None, fields.values()))  # `SYSTEM_TEMPLATE`, with no empty part
    return fill_prompt(rules.system_prompt, fields)


def build_conversation(
    system: str,
    observations: Sequence[Observation],
    replies: Sequence[str],
    horizon: int | None,
    rules: Rules = DEFAULT_RULES,
    results: Sequence[Sequence[str]] | None = None,
) -> list[Message]:
    """An episode's messages. Live episodes, stored episodes and samples all build them here.

    The last observation may lack a reply. With no `horizon`, observations are shown alone.
    `results` has each reply's `Turn.results`. By default, where `rules` ask for tool calls, a
    reply's last call has the next observation as its result.
    """
    messages = [Message("system", system)]
    for index, observation in enumerate(observations):
        answered = results[index - 1] if index and results else ()
        if index and results is None and rules.calls_tools:
            calls = calls_in(replies[index - 1]).calls
            answered = [*[DONE] * (len(calls) - 1), observation.text] if calls else ()
        messages += _turn_messages(observation, answered, index + 1, horizon, rules)
        if index < len(replies):
            reply = unescaped(replies[index]) if rules.calls_tools else replies[index]
            messages.append(Message("assistant", without_image_marks(reply)))
    return messages


def _turn_messages(
    observation: Observation, results: Sequence[str], turn: int, horizon: int | None, rules: Rules
) -> list[Message]:
    """The user message that opens a turn, or the results of the last reply's tool calls."""
    *earlier, last = results or [observation.text]
    if horizon is not None:
        last = turn_prompt(last, turn, horizon, rules.turn_prompt)
    role, pictures = "tool" if results else "user", iter(observation.pictures)
    messages = [Message(role, text, tuple(islice(pictures, text.count(IMAGE)))) for text in earlier]
    return [*messages, Message(role, last, tuple(pictures))]


def turn_prompt(observation: str, turn: int, horizon: int, template: str | None = None) -> str:
    """The text that opens a turn. `turns_left` counts that turn too."""
    numbers = {"turn": turn, "horizon": horizon, "turns_left": horizon - turn + 1}
    return fill_prompt(template or TURN_TEMPLATE, {"observation": observation, **numbers})
