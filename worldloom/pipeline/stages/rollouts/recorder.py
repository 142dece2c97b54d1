"""One episode's turns, and the rows that they become."""

import random
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple, Protocol

from worldloom.agents import Agent, Episode
from worldloom.agents.agent import Policy
from worldloom.agents.episode import Turn
from worldloom.agents.rules import Rules
from worldloom.core.environment import Scene
from worldloom.core.observations import Observation
from worldloom.core.settings import Json
from worldloom.engines.engine import failure_of
from worldloom.graphs.explored import ExploredScene
from worldloom.graphs.index import BlockIndex
from worldloom.models import Completion
from worldloom.render.cache import RenderCache
from worldloom.storage.shards import ShardWriter

_SEQUENCE_LABELS = ("episode", "environment", "scene", "split", "round", "policy")


class PlannedEpisode(NamedTuple):
    """An episode to roll out: its instance, and the labels to store with it."""

    instance: Json
    labels: Json  # the columns of `episodes` that are known beforehand: `scene`, `horizon`, `seed`…


class EpisodeTimeout(BaseException):
    """Not an Exception, so that an environment's own handlers cannot swallow it."""

    @classmethod
    def after(cls, deadline: float) -> "EpisodeTimeout":
        return cls(
            f"the episode passed its deadline of {deadline:g} s; to allow more, raise "
            "`deadlines.episode`"
        )


class RolloutObserver(Protocol):
    def on_start(self, state: str | None, opening: Observation) -> None: ...

    def on_turn(self, turn: Turn, completion: Completion | None) -> None: ...


class Rollout:
    """An episode to play, and its rows so far. It is its own observer, unless it has a thread."""

    def __init__(
        self, planned: PlannedEpisode, explored: ExploredScene, policy: Policy, rules: Rules | None
    ) -> None:
        self.explored = explored
        self.row = dict(planned.labels)
        self.steps: list[Json] = []
        self.sequences: list[Json] = []
        self.unfinished_reply: str | None = None  # which a fault in its turn is stored with
        self._instance, self._policy, self._rules = planned.instance, policy, rules
        self._node: str | None = None

    def run(self, most_turns: float, observer: RolloutObserver) -> Json:
        """The columns that say how the episode ended. Only the observer hears of its turns."""
        horizon, seed, policy = self.row["horizon"], self.row["seed"], self._policy
        with Episode(self.explored.scene, self._instance, horizon, seed, self._rules) as episode:
            observer.on_start(episode.start, episode.opening)
            rng = random.Random(seed + 1)  # the environment draws from the seed itself
            while not episode.stop_reason and len(episode.turns) < most_turns:
                reply = policy(episode, rng)
                if reply is not None:
                    completion = None if isinstance(reply, str) else reply
                    text = reply if isinstance(reply, str) else reply.text
                    self.unfinished_reply = text[: episode.rules.longest_reply]
                    observer.on_turn(episode.respond(reply), completion)
                    self.unfinished_reply = None
                elif not episode.stop_reason:
                    raise TypeError("the policy gave no reply, and did not stop the episode")
            return ending_of(episode, self._instance)

    def on_start(self, state: str | None, opening: Observation) -> None:
        self._node = state and self.explored.visit(state)
        frames = self.explored.see_all(opening.pictures)
        self.row.update(start=self._node, observation=opening.text, frames=frames)

    def on_turn(self, turn: Turn, completion: Completion | None) -> None:
        explored, source = self.explored, self._node
        via = [*map(explored.visit, turn.states)]
        if source:
            explored.take((source, *via), turn.actions)
        self._node = via[-1] if via else source
        step = {
            "episode": self.row["episode"],
            "turn": len(self.steps) + 1,
            "source": source,
            "actions": turn.actions,
            "via": via,
            "target": self._node,
            "observation": turn.observation.text,
            "frames": explored.see_all(turn.observation.pictures),
            "reward": sum(turn.rewards.values()),
            "rewards": turn.rewards,
            "reply": turn.reply,
            "scores": turn.scores,
            "error": turn.error,
            "records": turn.records or None,
            "results": turn.results or None,
            "noise": turn.is_noise or None,
        }
        if completion:
            clipped = completion._replace(text=turn.reply)  # an oversized reply is not kept whole
            self.sequences.append(self._sequence(clipped, step["turn"]))
        self.steps.append(step)

    def _sequence(self, completion: Completion, turn: int) -> Json:
        row = completion._asdict() | {name: self.row[name] for name in _SEQUENCE_LABELS}
        if (messages := completion.messages) is not None:
            row["messages"] = [{"role": role, "content": text} for role, text, _ in messages]
            row["frames"] = [self.explored.see(p) for message in messages for p in message.pictures]
        return row | {"turn": turn, "reply": completion.text}


def ending_of(episode: Episode, instance: Json) -> Json:
    """The columns that say how an episode ended. Call it before the episode is closed."""
    task = episode.environment.task
    # A task that only a started environment knows could not be read from the run.
    is_stated = task in (getattr(episode.scene, "task", None), instance.get("task"))
    return {
        "task": None if is_stated else task,
        "success": episode.success,
        "reward": episode.reward,
        "stop_reason": episode.stop_reason or "budget",
        "measures": episode.measures and dict(episode.measures),
    }


class Recorder:
    """Writes the episodes of one task."""

    def __init__(
        self,
        agent: Agent,
        scenes: Callable[[str], Scene],
        index: BlockIndex,
        writer: ShardWriter,
        render_cache: RenderCache,
        stage: str,
        finished: Callable[[Json], None] | None,
    ) -> None:
        self._agent, self._scenes, self._index, self._writer = agent, scenes, index, writer
        self._render_cache, self._stage, self._finished = render_cache, stage, finished
        self._labels = {"policy": agent.version, "rules": agent.rules and agent.rules.stored()}
        self._by_scene: dict[str, tuple[ExploredScene, Policy]] = {}
        self._counts: Counter[str] = Counter()

    @property
    def counts(self) -> Counter[str]:
        counts = self._counts.copy()
        for explored, _ in self._by_scene.values():
            counts.update({f"pictures/{flaw or 'usable'}": n for flaw, n in explored.drawn.items()})
        return counts

    def rollout(self, planned: PlannedEpisode) -> Rollout:
        scene = planned.labels["scene"]
        if scene not in self._by_scene:
            explored = ExploredScene(
                self._scenes(scene), self._index, self._writer, self._render_cache
            )
            self._by_scene[scene] = explored, self._agent.policy(explored)
        rollout = Rollout(planned, *self._by_scene[scene], self._agent.rules)
        rollout.row |= self._labels
        return rollout

    def write(self, rollout: Rollout, ending: Json | BaseException) -> None:
        row, writer = rollout.row, self._writer
        if isinstance(ending, BaseException):
            cause = {"stage": self._stage, "reply": rollout.unfinished_reply}
            writer.add("faults", row | cause | failure_of(ending)._asdict())
            self._counts["faults"] += 1
            ending = {"stop_reason": "timeout" if isinstance(ending, EpisodeTimeout) else "fault"}
        row.update(ending, turns=len(rollout.steps))
        rollout.explored.save()
        writer.add("episodes", row)
        writer.extend("steps", rollout.steps)
        if rollout.sequences:
            writer.extend("sequences", rollout.sequences)
            self._count_tokens(rollout.sequences)
        self._count(row, rollout.steps)
        if self._finished:
            self._finished(row)

    def _count(self, row: Json, steps: list[Json]) -> None:
        where, counts = f"{row['environment']}/{row['split']}", self._counts
        counts[f"stop_reason/{row['stop_reason']}"] += 1
        counts[f"episodes/{where}"] += 1
        counts[f"turns/{where}"] += row["turns"]
        counts[f"malformed/{where}"] += sum(step["error"] is not None for step in steps)
        if "reward" in row:
            counts[f"scored/{where}"] += 1
            counts[f"successes/{where}"] += row["success"]
            counts[f"reward/{where}"] += row["reward"]

    def _count_tokens(self, sequences: list[Json]) -> None:
        for row in sequences:
            counts = {
                "tokens/prompt": row["prompt_length"],
                "tokens/reply": row["reply_length"],
                "replies/cut_short": row["finish_reason"] == "length",
                f"replies/{row['flaw']}": bool(row["flaw"]),
            }
            self._counts.update({name: int(count) for name, count in counts.items() if count})
