"""Tasks and outcomes that come as plain dicts, checked and turned into arrays."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from worldloom.core.errors import InputError, suggest
from worldloom.core.settings import Json
from worldloom.curricula.adaptive import Adaptive
from worldloom.curricula.history import History, Outcomes, TaskPool
from worldloom.curricula.logic import CurriculumLogic, CurriculumState, EnvironmentSpec

Task = Mapping[str, Any] | str | int
_UNNAMED = "tasks"  # the environment of tasks that name none


class TaskList:
    """By environment, and in the order of their ids, so that the caller's order does not count."""

    def __init__(self, tasks: Iterable[Task]) -> None:
        by_id: dict[str, Json] = {}
        for task in tasks:
            if (id := _id_of(task)) in by_id:
                raise InputError(f"two tasks have the id '{id}'")
            by_id[id] = {"id": id, **task} if isinstance(task, Mapping) else {"id": task}
        if not by_id:
            raise InputError("a curriculum needs at least one task")
        grouped = defaultdict(list)
        for id in sorted(by_id):
            grouped[str(by_id[id].get("environment") or _UNNAMED)].append(id)
        self.ids = dict(sorted(grouped.items()))
        self.rows = {name: [by_id[id] for id in ids] for name, ids in self.ids.items()}
        self._index = {id: (name, n) for name in self.ids for n, id in enumerate(self.ids[name])}
        self.environments = {}
        for name, rows in self.rows.items():
            grades = sorted({self.difficulty(name, number) for number in range(len(rows))})
            if len(grades) > 1 and "" in grades:
                raise InputError(f"only some tasks of '{name}' have a `difficulty`; give all one")
            self.environments[name] = EnvironmentSpec(difficulties=[*filter(None, grades)])

    def difficulty(self, environment: str, number: int) -> str:
        difficulty = self.rows[environment][number].get("difficulty")
        return "" if difficulty is None else str(difficulty)

    def locate(self, task: Task) -> tuple[str, int]:
        if (id := _id_of(task)) not in self._index:
            raise InputError(f"there is no task '{id}'; {suggest(id, list(self._index)[:5000])}")
        return self._index[id]

    def blank_pools(self) -> dict[str, TaskPool]:
        pools = {}
        for name, rows in self.rows.items():
            codes = {grade: code for code, grade in enumerate(self.environments[name].grades)}
            grades = [codes[self.difficulty(name, number)] for number in range(len(rows))]
            lengths = np.array([row.get("solution_length") or 0 for row in rows], int)
            pools[name] = TaskPool(np.array(grades), History.blank(len(rows)), lengths)
        return pools


class EpisodeOutcome(NamedTuple):
    task: int
    group: str
    horizon: int
    turns: int
    success: bool
    reward: float
    rewards: Mapping[str, float] | None
    environment: str


class RoundOutcomes:
    """A round's outcomes. A fault is None among the `episodes`."""

    def __init__(
        self,
        outcomes: Iterable[Mapping[str, Any]],
        tasks: TaskList,
        curriculum: CurriculumLogic,
        state: CurriculumState,
    ) -> None:
        self._tasks, stage = tasks, curriculum.stage(state)
        self._horizons = {name: curriculum.horizons(state, name) for name in tasks.environments}
        schedules = (curriculum.schedule(stage, name) for name in tasks.environments)
        self._needs_turns = any(isinstance(schedule, Adaptive) for schedule in schedules)
        self.episodes: list[EpisodeOutcome | None] = []
        for outcome in outcomes:
            try:
                self.episodes.append(self._episode(outcome))
            except (KeyError, TypeError, ValueError, OverflowError, AttributeError) as error:
                problem = f"it needs {error}" if isinstance(error, KeyError) else error
                raise InputError(f"the outcome {outcome!r:.200} is invalid: {problem}") from None

    def columns(self, environment: str) -> Outcomes:
        episodes = self._episodes_in(environment)
        kinds = (int, str, int, int, bool, float)
        return Outcomes(*(np.array([e[n] for e in episodes], kind) for n, kind in enumerate(kinds)))

    def rewards(self, components: Sequence[str] | None) -> dict[str, dict[str, list[float]]]:
        """By environment and group."""
        by_environment: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        known = {name for episode in self._episodes_in(None) for name in episode.rewards or ()}
        for name in set(components or ()) - known if self._episodes_in(None) else ():
            raise InputError(f"no outcome has '{name}' in its `rewards`; {suggest(name, known)}")
        for episode in self._episodes_in(None):
            parts = [(episode.rewards or {}).get(name, 0.0) for name in components or ()]
            reward = math.fsum(parts) if components else episode.reward
            by_environment[episode.environment][episode.group].append(reward)
        return by_environment

    def metrics(self) -> dict[str, float]:
        metrics: dict[str, float] = {}
        for environment in (None, *self._tasks.environments):
            episodes = self._episodes_in(environment)
            values: dict[str, float] = {"episodes": len(episodes)}
            values["steps"] = sum(episode.turns for episode in episodes)
            if episodes:
                values["success"] = sum(episode.success for episode in episodes) / len(episodes)
                values["reward"] = math.fsum(episode.reward for episode in episodes) / len(episodes)
            suffix = f"/{environment}" if environment else ""
            metrics |= {name + suffix: value for name, value in values.items()}
        return metrics

    def _episodes_in(self, environment: str | None) -> list[EpisodeOutcome]:
        return [e for e in self.episodes if e and environment in (None, e.environment)]

    def _episode(self, outcome: Mapping[str, Any]) -> EpisodeOutcome | None:
        id = _id_of(outcome) if "instance" in outcome else outcome["id"]
        environment, task = self._tasks.locate(id)
        if (success := outcome["success"]) is None:
            return None
        if success not in (0, 1):
            raise ValueError("`success` should be true or false, or None for a fault")
        horizons = self._horizons[environment]
        usual = horizons.get(self._tasks.difficulty(environment, task), max(horizons.values()))
        horizon = int(outcome.get("horizon", usual))
        turns = int(outcome["turns"] if self._needs_turns else outcome.get("turns", 0))
        if self._needs_turns and not 0 <= turns <= horizon:
            raise ValueError(f"its turns exceed {horizon}; give the `horizon` that it had")
        parts = outcome.get("rewards") and {n: float(v) for n, v in outcome["rewards"].items()}
        reward = float(outcome.get("reward", math.fsum(parts.values()) if parts else success))
        if not all(map(math.isfinite, (reward, *(parts or {}).values()))):
            raise ValueError("its reward is not a finite number")
        group = f"{environment}/{outcome.get('group', id)}"
        return EpisodeOutcome(
            task, group, horizon, turns, bool(success), reward, parts, environment
        )


def numeric_metrics(metrics: Mapping[str, float | None]) -> dict[str, float]:
    """A value of None was not measured in this round."""
    try:
        return {name: float(value) for name, value in metrics.items() if value is not None}
    except (TypeError, ValueError, AttributeError):
        raise InputError(f"metrics should map names to numbers: {metrics!r:.200}") from None


def _id_of(task: Task) -> str:
    """The rows of a run's tables have their task's id under `instance`."""
    id = task.get("id", task.get("instance")) if isinstance(task, Mapping) else task
    if not isinstance(id, str | int | np.integer):
        raise InputError(f"a task is a name, a number or a mapping with one as `id`: {task!r:.200}")
    return str(id)
