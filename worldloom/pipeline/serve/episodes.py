"""An episode that a trainer rolls out, and what is kept of it."""

import json
import logging
import math
import threading
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeVar

from worldloom.agents import Episode, Turn
from worldloom.agents.rules import Rules
from worldloom.core.environment import Scene
from worldloom.core.errors import InputError, WorldloomError
from worldloom.core.observations import Observation
from worldloom.core.settings import Json
from worldloom.engines.engine import failure_of
from worldloom.models import Completion
from worldloom.models.openai.responses import read_message
from worldloom.pipeline.serve.threads import SharedRenderer
from worldloom.pipeline.stages.rollouts.recorder import ending_of

T = TypeVar("T")

ABANDONED = {"stop_reason": "abandoned"}
_UNSCORED_REASONS = ("abandoned", "fault", "timeout")


class EpisodeError(WorldloomError):
    """An environment, a renderer or a reward failed. The episode is over, and has no reward."""


class Finished(NamedTuple):
    """All that the curriculum and the recording need of an episode."""

    labels: Json  # the columns of `episodes` that were known beforehand
    start: tuple[str | None, Observation] | None  # None if the environment failed to start
    turns: list[tuple[Turn, Completion | None]]
    ending: Json | BaseException

    @property
    def outcome(self) -> Json:
        rewards: Counter[str] = Counter()
        for turn, _ in self.turns:
            rewards.update(turn.rewards)
        ending = self.ending if isinstance(self.ending, dict) else {}
        measured = {"turns": len(self.turns), "rewards": dict(rewards), "success": None}
        return self.labels | measured | ending


class ServedEpisode:
    """What `Coordinator.start` gives: an episode whose end reaches the curriculum and recording.

    Read from `episode`, whose images are already rendered, and act only through `respond` and
    `stop`. Any thread may do so, one at a time. `labels` has the columns of `episodes` that are
    known from the start, such as `episode`, `instance`, `group` and `horizon`.
    """

    episode: Episode

    def __init__(
        self,
        labels: Json,
        renderer: SharedRenderer,
        on_end: Callable[["ServedEpisode", Finished], None],
    ) -> None:
        self.labels = labels
        self.is_over = False
        self._renderer, self._on_end = renderer, on_end
        self._start: tuple[str | None, Observation] | None = None
        self._turns: list[tuple[Turn, Completion | None]] = []
        self._is_open = False  # whether there is an environment to close
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def turns(self) -> int:
        return len(self._turns)

    def begin(self, scene: Callable[[], Scene], spec: str, rules: Rules | None) -> None:
        """Start the environment. The coordinator calls this."""

        def begin() -> None:
            self._instance, labels = json.loads(spec), self.labels
            episode = Episode(scene(), self._instance, labels["horizon"], labels["seed"], rules)
            self.episode, self._is_open = episode, True
            episode.opening = self._renderer.rendered(episode.scene, episode.opening)
            self._start = episode.start, episode.opening

        self._guarded(begin)

    def respond(self, reply: str | Completion | Any) -> Turn:
        """As `Episode.respond`. A Completion's tokens are recorded too. Raises EpisodeError."""
        self._check_running()
        given = reply if isinstance(reply, str | Completion) else read_message(reply)
        completion = None if isinstance(given, str) else given
        if completion and completion.has_tool_calls and not self.episode.rules.calls_tools:
            raise InputError(
                "this reply format reads no tool calls; serve with "
                "--set 'agent.rules={replies: tool_calls}'"
            )
        _check_text(given if isinstance(given, str) else given.text)

        def respond() -> Turn:
            episode = self.episode
            turn = episode.respond(given)
            if not math.isfinite(turn.reward):
                raise ValueError(f"the turn's rewards are {dict(turn.rewards)}")
            if turn.observation.pictures:
                observation = self._renderer.rendered(episode.scene, turn.observation)
                turn = episode.turns[-1] = turn._replace(observation=observation)
            self._turns.append((turn, completion))
            self._end_if_stopped()
            return turn

        return self._guarded(respond)

    def stop(self, reason: str) -> None:
        """End the episode, as when the model's context is full. It counts, with its rewards."""
        self._check_running()
        _check_text(reason)
        if reason in _UNSCORED_REASONS or "/" in reason:
            raise InputError(f"'{reason}' cannot be a reason to stop; give one such as 'context'")
        try:
            self.episode.stop(reason)
        except ValueError as error:
            raise InputError(str(error)) from None
        self._guarded(self._end_if_stopped)

    def close(self) -> None:
        """Release the environment. An episode that was not over is abandoned, with no reward."""
        self.end(ABANDONED)
        if self._is_open:
            self._is_open = False
            try:
                self.episode.close()
            except Exception as error:  # the episode's outcome stands
                _warn(self.labels, "could not be closed", error)

    def end(self, ending: Json | BaseException) -> None:
        """Only the first ending counts. Another thread may call this while the episode hangs."""
        with self._lock:
            was_over, self.is_over = self.is_over, True
        if not was_over:
            self._on_end(self, Finished(self.labels, self._start, [*self._turns], ending))

    def _check_running(self) -> None:
        if self.is_over:
            raise InputError("the episode is over; start another")

    def _end_if_stopped(self) -> None:
        if self.episode.stop_reason:
            self.end(ending_of(self.episode, self._instance))
            self.close()

    def _guarded(self, work: Callable[[], T]) -> T:
        try:
            return work()
        except (Exception, SystemExit) as error:
            _warn(self.labels, "ended in a fault", error)
            self.end(error)
            self.close()
            message = f"the episode ended in a fault, and has no reward: {failure_of(error).error}"
            raise EpisodeError(message) from error


def _check_text(text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError("the text holds half of a character, which cannot be stored") from None


def _warn(labels: Json, what: str, error: BaseException) -> None:
    where = f"episode {labels['episode']} of '{labels['environment']}'"
    logging.getLogger("worldloom").warning("%s %s:\n%s", where, what, failure_of(error).traceback)
