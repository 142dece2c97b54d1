"""Writing one scene's logged episodes as rows."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from worldloom.agents import Episode
from worldloom.agents.episode import Turn
from worldloom.agents.replies import format_reply
from worldloom.core.abilities import Dynamics
from worldloom.core.environment import is_answer
from worldloom.core.errors import AbsentSceneError, WorldloomError
from worldloom.core.seeds import stable_id
from worldloom.core.settings import Json
from worldloom.graphs.explored import ExploredScene
from worldloom.pipeline.importing.images import ImageImporter
from worldloom.pipeline.importing.logged import (
    LoggedEpisode,
    LoggedObservation,
    LoggedTurn,
    Place,
    first_problem,
)
from worldloom.pipeline.importing.tracing import trace
from worldloom.storage.shards import ShardWriter

STAGE = "import"  # of the manifest and the faults that an import writes
_REFUSALS = {
    "wrong_state": "its actions do not lead to the logged state",
    "no_action": "the state changed, but no action was given",
    "ambiguous": "several random outcomes match the logged state",
    "after_the_end": "the episode had already ended",
}


class SceneRecorder:
    """An episode is played again if its log says all that this needs, and else it is traced."""

    def __init__(
        self, explored: ExploredScene, writer: ShardWriter, labels: Json, salt: str
    ) -> None:
        self.images = ImageImporter(explored)
        self.counts: Counter[str] = Counter()
        self._explored, self._scene = explored, explored.scene
        self._writer, self._labels, self._salt = writer, labels, salt
        self._instances: set[str] = set()

    def record(self, logged: LoggedEpisode, id: str, longest: int) -> None:
        horizon = max(logged.horizon or longest, len(logged.turns))
        row = self._labels | {"episode": id, "group": id, "horizon": horizon}
        row |= {"policy": _storable(logged.policy), "instance": self._instance(logged)}
        self._check_states(logged)
        start, steps = None, None
        if logged.instance is not None:
            with _blamed(logged.place, "instance"):
                self._scene.settings.check_instance(logged.instance)
                episode = Episode(self._scene, logged.instance, horizon, logged.seed or 0)
            with episode:
                start = episode.start
                if not self._is_at(start, logged.opening):
                    raise logged.place.error("the instance does not begin in the `start` state")
                if self._can_replay(episode, logged):
                    steps = self._replay(episode, logged, row)
        if steps is None:
            steps = self._trace(start, logged, row)
        self._explored.save()
        self._writer.add("episodes", row | {"turns": len(steps)})
        for number, step in enumerate(steps, start=1):
            self._writer.add("steps", step | {"episode": id, "turn": number})
        self._count(row, steps)

    def _instance(self, logged: LoggedEpisode) -> str | None:
        if logged.instance is None:
            return None
        spec = json.dumps(logged.instance, sort_keys=True)
        id = stable_id(self._salt, self._scene.id, spec)
        if id not in self._instances:
            self._instances.add(id)
            self._writer.add("instances", self._labels | {"instance": id, "spec": spec})
        return id

    def _check_states(self, logged: LoggedEpisode) -> None:
        observations = [logged.opening, *(turn.observation for turn in logged.turns)]
        for number, observation in enumerate(observations):
            if observation.state is not None and isinstance(self._scene, Dynamics):
                name = f"turn {number}" if number else "start"
                with _blamed(logged.place, f"{name}: the state"):
                    self._scene.adopt_state(observation.state)

    def _can_replay(self, episode: Episode, logged: LoggedEpisode) -> bool:
        if self._scene.settings.stochastic and logged.seed is None:
            return False
        try:
            for picture in episode.opening.pictures:
                self._explored.see(picture)
        except AbsentSceneError:
            return False
        return True

    def _replay(self, episode: Episode, logged: LoggedEpisode, row: Json) -> list[Json]:
        """The rows are the environment's own, up to the first turn in which the log departs."""
        explored, steps = self._explored, list[Json]()
        node = episode.start and explored.visit(episode.start)
        row |= {"start": node, "seed": logged.seed or 0, "observation": episode.opening.text}
        row["frames"] = [explored.see(picture) for picture in episode.opening.pictures]
        row |= {"success": False, "reward": 0.0, "stop_reason": "budget"}
        for number, turn in enumerate(logged.turns, start=1):
            replayed = None if episode.stop_reason else episode.respond(self._reply(turn))
            if replayed is None or not self._is_at(episode.state, turn.observation):
                self._refuse(logged, row, number, "wrong_state" if replayed else "after_the_end")
                break
            steps.append(self._replayed_step(replayed, node))
            node = steps[-1]["target"]
            row |= {"success": episode.success, "reward": episode.reward}
            row |= {"measures": episode.measures and dict(episode.measures)}
            row["stop_reason"] = episode.stop_reason or "budget"
        return steps

    def _reply(self, turn: LoggedTurn) -> str:
        """Stored replies are replayed, so one in another program's syntax gives way."""
        return _storable(turn.reply if turn.actions is None else format_reply(turn.actions))

    def _replayed_step(self, turn: Turn, source: str | None) -> Json:
        via = [self._explored.visit(state) for state in turn.states]
        return {
            "source": source,
            "actions": turn.actions,
            "via": via,
            "target": via[-1] if via else source,
            "observation": turn.observation.text,
            "frames": [self._explored.see(picture) for picture in turn.observation.pictures],
            "reward": turn.reward,
            "rewards": turn.rewards,
            "error": turn.error and _storable(turn.error),
            "reply": turn.reply,
        }

    def _trace(self, start: str | None, logged: LoggedEpisode, row: Json) -> list[Json]:
        """The rows hold the log's own words and rewards, and only the moves that replay."""
        scene, explored, steps = self._scene, self._explored, list[Json]()
        if not isinstance(scene, Dynamics):
            raise logged.place.error("this kind of environment needs an `instance` and a `seed`")
        state = start or scene.adopt_state(logged.opening.state or {})
        node = explored.visit(state)
        row |= {"start": node, "success": logged.success, "reward": logged.reward}
        row |= self._observed(scene, state, logged.opening)
        has_ended = False
        for turn, traced in zip(logged.turns, trace(scene, state, logged.turns), strict=True):
            if traced.refusal:
                self._refuse(logged, row, len(steps) + 1, traced.refusal)
            step: Json = {"source": node, "actions": traced.actions, "reply": _storable(turn.reply)}
            step |= {"via": [explored.visit(passed) for passed in traced.states]}
            node = explored.visit(traced.end)
            step |= {"target": node, "reward": turn.reward, "rewards": {}}
            steps.append(step | self._observed(scene, traced.end, turn.observation))
            is_final = not any(scene.outcomes(traced.end, a) for a in scene.actions[:1])
            has_ended = is_final or any(map(is_answer, traced.actions))
        ran_out = "horizon" if len(steps) == row["horizon"] else "cut_off"
        row["stop_reason"] = logged.stop_reason or ("ended" if has_ended else ran_out)
        return steps

    def _observed(self, scene: Dynamics, state: str, observation: LoggedObservation) -> Json:
        """An image is a node's only if it was taken there, which one off the grid was not."""
        is_here = observation.state is not None and scene.agrees(state, observation.state)
        text, frames = self.images.shown(observation, scene.show(state) if is_here else None)
        return {"observation": _storable(text), "frames": frames}

    def _is_at(self, state: str | None, observation: LoggedObservation) -> bool:
        if state is None or observation.state is None:
            return True
        if isinstance(self._scene, Dynamics):
            return self._scene.agrees(state, observation.state)
        return bool(json.loads(state) == observation.state)

    def _refuse(self, logged: LoggedEpisode, row: Json, turn: int, reason: str) -> None:
        error = f"{reason}: in turn {turn}, {_REFUSALS[reason]}"
        self._writer.add("faults", row | fault_row(logged.place, error))
        self.counts[f"import/not_replayed/{reason}"] += 1

    def _count(self, row: Json, steps: list[Json]) -> None:
        where, counts = f"{row['environment']}/{row['split']}", self.counts
        counts[f"stop_reason/{row['stop_reason']}"] += 1
        counts[f"episodes/{where}"] += 1
        counts[f"turns/{where}"] += len(steps)
        counts["import/replayed"] += sum(bool(step["actions"]) for step in steps)
        if row["success"] is not None and row["reward"] is not None:
            counts[f"scored/{where}"] += 1
            counts[f"successes/{where}"] += row["success"]
            counts[f"reward/{where}"] += row["reward"]


def fault_row(place: Place, error: str) -> Json:
    return {"stage": STAGE, "task": _storable(str(place)), "error": error, "traceback": ""}


@contextmanager
def _blamed(place: Place, what: str) -> Iterator[None]:
    """A value from a log can break an environment in any way."""
    try:
        yield
    except WorldloomError:
        raise
    except Exception as error:
        raise place.error(f"{what} does not fit its scene ({first_problem(error)})") from error


def _storable(text: str) -> str:
    """A reply that was cut within a character holds half of it, which UTF-8 cannot."""
    return text.encode(errors="replace").decode()
