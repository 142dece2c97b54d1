"""Playing an episode and writing it down, whatever happens in it."""

import random
import signal
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from worldloom.agents import Episode, Policy
from worldloom.agents.episode import Turn
from worldloom.core.errors import WorldloomError
from worldloom.core.settings import Json
from worldloom.graphs.atlas import Atlas
from worldloom.pipeline.engines.engine import failure_of
from worldloom.storage.shards import ShardWriter


class EpisodeTimeout(BaseException):
    """Not an Exception, so that an environment's own handlers cannot swallow it."""


class Recorder:
    """Writes the episodes of one task."""

    def __init__(self, writer: ShardWriter, deadline: float) -> None:
        self.counts: Counter[str] = Counter()
        self._writer = writer
        self._deadline = deadline
        self._is_timed = False

    @contextmanager
    def timing(self) -> Iterator[None]:
        """Within this, an episode that passes its deadline is stopped.

        Only Python code in a main thread can be interrupted; for the rest, tasks have a deadline.
        """
        if threading.current_thread() is not threading.main_thread():
            yield
            return

        def expire(*signal_and_frame: Any) -> None:
            raise EpisodeTimeout(f"the episode passed its deadline of {self._deadline:g} s")

        before, self._is_timed = signal.signal(signal.SIGALRM, expire), True
        try:
            yield
        finally:
            self._is_timed = False
            signal.signal(signal.SIGALRM, before)

    def play(
        self, atlas: Atlas, policy: Policy, instance: Json, labels: Json, most_turns: int
    ) -> int:
        """Play one episode, given the columns that are known beforehand. Returns its turns.

        A fault ends this episode alone. Its turns so far are kept, and it has no reward.
        """
        row, steps = dict(labels), list[Json]()
        try:
            try:
                self._set_alarm(self._deadline)
                self._play(atlas, policy, instance, most_turns, row, steps)
            finally:
                self._set_alarm(0)
        except WorldloomError:
            raise
        except (Exception, EpisodeTimeout) as error:
            row["stop_reason"] = "timeout" if isinstance(error, EpisodeTimeout) else "fault"
            self._writer.add(
                "faults", {**labels, "stage": "explore", **failure_of(error)._asdict()}
            )
            self.counts["faults"] += 1
        row["turns"] = len(steps)
        atlas.save()
        self._writer.add("episodes", row)
        self._writer.extend("steps", steps)
        self._count(row)
        return len(steps)

    def _set_alarm(self, seconds: float) -> None:
        if self._is_timed:
            signal.setitimer(signal.ITIMER_REAL, seconds)

    def _play(
        self,
        atlas: Atlas,
        policy: Policy,
        instance: Json,
        most_turns: int,
        row: Json,
        steps: list[Json],
    ) -> None:
        episode = Episode(atlas.scene, instance, row["horizon"], row["seed"])
        try:
            node = episode.start and atlas.visit(episode.start)
            frames = [atlas.see(picture) for picture in episode.opening.pictures]
            row.update(start=node, observation=episode.opening.text, frames=frames)
            rng = random.Random(row["seed"] + 1)  # the environment draws from the seed itself
            while not episode.stop_reason and len(steps) < most_turns:
                step = _step_row(episode.respond(policy(episode, rng)), node, atlas)
                step["episode"], step["turn"] = row["episode"], len(steps) + 1
                steps.append(step)
                node = step["target"]
        finally:
            episode.close()
        row.update(
            success=episode.success,
            reward=episode.reward,
            stop_reason=episode.stop_reason or "budget",
            measures=episode.measures and dict(episode.measures),
        )

    def _count(self, row: Json) -> None:
        where, counts = f"{row['environment']}/{row['split']}", self.counts
        counts[f"stop_reason/{row['stop_reason']}"] += 1
        counts[f"episodes/{where}"] += 1
        counts[f"turns/{where}"] += row["turns"]
        if "reward" in row:
            counts[f"scored/{where}"] += 1
            counts[f"successes/{where}"] += row["success"]
            counts[f"reward/{where}"] += row["reward"]


def _step_row(turn: Turn, source: str | None, atlas: Atlas) -> Json:
    reply, actions, states, (text, pictures), rewards = turn
    via = [*map(atlas.visit, states)]
    if source:
        atlas.take((source, *via), actions)
    return {
        "source": source,
        "actions": actions,
        "via": via,
        "target": via[-1] if via else source,
        "observation": text,
        "frames": [*map(atlas.see, pictures)],
        "reward": sum(rewards.values()),
        "rewards": rewards,
        "reply": reply,
    }
