"""The curriculum of a recipe, for a training loop that is not a run."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import ValidationError

from worldloom.core.errors import InputError
from worldloom.core.seeds import derive_seed, seeded_numpy, stable_id, unit_interval
from worldloom.core.settings import Json, explain
from worldloom.core.util.shares import apportion
from worldloom.curricula.decisions import Decision
from worldloom.curricula.filters import Filtered, apply_filter
from worldloom.curricula.history import History
from worldloom.curricula.inputs import RoundOutcomes, Task, TaskList, figures_of
from worldloom.curricula.logic import CurriculumLogic, CurriculumState
from worldloom.curricula.problems import conditions_in, stage_problems, unknown_metric
from worldloom.curricula.settings import CurriculumSettings


class Curriculum:
    """Sets horizons, draws tasks and filters groups, from the outcomes that it is given.

    `settings` is a recipe's `curriculum` section. A task is an id, or a mapping with an `id` and
    perhaps an `environment` and a `difficulty`. `metrics` names those that `update` will be given,
    so that a condition on any other is refused at once.

    Copies that are given the same outcomes decide alike, whatever the order of tasks and outcomes.
    """

    def __init__(
        self,
        settings: Mapping[str, Any],
        tasks: Iterable[Task],
        *,
        seed: int = 0,
        metrics: Iterable[str] = (),
    ) -> None:
        self._tasks, self._seed = TaskList(tasks), seed
        self._course = CurriculumLogic(_validated(settings), self._tasks.environments)
        self._check([metrics] if isinstance(metrics, str) else [*metrics])
        self._pools = self._tasks.blank_pools()
        self._measured: list[dict[str, float]] = []
        self._draws = 0  # calls in this round
        self._position = CurriculumState()
        self.stopped: str | None = None
        """Why the curriculum has ended, once it has."""
        self.decisions: list[Json] = []
        """Those that set up this round, as rows of a run's `decisions` table."""
        self._advance()

    @property
    def round(self) -> int:
        """Counted from 1. Each `update` ends one."""
        return self._position.round

    @property
    def stage(self) -> str | None:
        return self._position.stage

    def horizon(self, task: Task | None = None) -> int:
        """The turns that a task may take in this round; with none, the most that any may."""
        if task is None:
            weights = self._course.weights(self._course.stage(self._position))
            played = (self._course.horizons(self._position, n) for n in weights if weights[n])
            return max(turns for found in played for turns in found.values())
        environment, number = self._tasks.place(task)
        turns = self._course.horizons(self._position, environment)
        return turns.get(self._tasks.difficulty(environment, number), max(turns.values()))

    def draw(self, count: int) -> list[Json]:
        """Tasks for `count` groups, each with its `horizon` and a `group` id. A second call in a
        round gives further ones."""
        if not isinstance(count, int | np.integer) or count < 0:
            raise InputError(f"draw takes a count of 0 or more, not {count!r}")
        seed = derive_seed(self._seed, self.round, self._draws)
        shares = self._course.shares(self._position, self._pools)
        drawn: list[Json] = []
        parts = apportion(count, shares, unit_interval(seed))
        for (name, pool), part in zip(self._pools.items(), parts, strict=True):
            if part:
                found = self._course.draw(self._position, name, pool, part, derive_seed(seed, name))
                pairs = zip(found.tasks.tolist(), found.horizons.tolist(), strict=True)
                drawn += [{**self._tasks.rows[name][n], "horizon": turns} for n, turns in pairs]
                self.decisions = self.decisions + _rows(found.decisions)
        self._draws += 1
        order = seeded_numpy(seed, "order").permutation(len(drawn)).tolist()
        return [drawn[number] | {"group": stable_id(seed, number)} for number in order]

    def filter(self, outcomes: Sequence[Mapping[str, Any]]) -> list[float]:
        """For each outcome, the factor for its advantage: 0 if its group is dropped."""
        played = self._read(outcomes)
        if self._course.settings.filter is None:
            return [float(episode is not None) for episode in played.episodes]
        scales = self._filtered(played).scales
        return [scales.get(episode.group, 0.0) if episode else 0.0 for episode in played.episodes]

    def update(
        self,
        outcomes: Iterable[Mapping[str, Any]],
        metrics: Mapping[str, float | None] | None = None,
    ) -> list[Json]:
        """End the round, given all ranks' outcomes. Returns the decisions that follow from them.

        An outcome has its task's `id`, `success`, and perhaps `turns`, `reward`, `rewards` (by
        component), `horizon` and `group`. One whose `success` is None was a fault, and is ignored.
        """
        if self.stopped:
            raise InputError(f"the curriculum has ended: {self.stopped}")
        played = self._read(outcomes)
        filtered = self._filtered(played)
        measured = played.metrics() | filtered.metrics | figures_of(metrics or {})
        # Nothing above changes the state, so bad input loses nothing.
        for name, pool in self._pools.items():
            self._position = self._course.observe(self._position, name, pool, played.columns(name))
        watched = {condition.metric for _, condition in conditions_in(self._course.settings)}
        self._measured.append(
            {n: v for n, v in measured.items() if n in watched and math.isfinite(v)}
        )
        self._advance()
        return _rows(filtered.decisions) + self.decisions

    def state_dict(self) -> Json:
        """Plain JSON. It holds figures for the tasks that were played, and not the settings."""
        history = {}
        for name, pool in self._pools.items():
            played = np.flatnonzero(pool.history.last)
            columns = {
                key: found.tolist() for key, found in vars(pool.history.take(played)).items()
            }
            history[name] = {"id": [self._tasks.ids[name][n] for n in played.tolist()], **columns}
        return {
            "position": self._position.model_dump(mode="json"),
            "measured": [dict(found) for found in self._measured],
            "draws": self._draws,
            "stopped": self.stopped,
            "decisions": list(self.decisions),
            "history": history,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Tasks may have been added or removed since."""
        pools = self._tasks.blank_pools()
        try:
            position = CurriculumState.model_validate(state["position"])
            measured = [dict(found) for found in state["measured"]]
            rest = int(state["draws"]), state["stopped"], list(state["decisions"])
            for name in pools.keys() & state["history"].keys():
                self._restore(name, pools[name].history, state["history"][name])
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"this is no state_dict of a Curriculum: {error!r}") from error
        names = [stage.name for stage in self._course.settings.stages]
        if position.stage not in names and (names or position.stage):
            raise InputError(f"the state's stage is {position.stage!r}, which the settings lack")
        self._position = position
        self._pools, self._measured = pools, measured
        self._draws, self.stopped, self.decisions = rest

    def _restore(self, environment: str, history: History, stored: Mapping[str, Any]) -> None:
        places = {id: number for number, id in enumerate(self._tasks.ids[environment])}
        numbers = np.array([places.get(id, -1) for id in stored["id"]], int)
        for key, column in vars(history).items():
            column[numbers[numbers >= 0]] = np.array(stored[key])[numbers >= 0]

    def _advance(self) -> None:
        settings = self._course.settings
        position, decisions = self._course.after(self._position, self._measured)
        if position and "rounds" in settings.model_fields_set and self.round >= settings.rounds:
            reason = f"it has had its {settings.rounds} rounds"
            position, decisions = None, [Decision(self.round, "stop", "stop", reason)]
        self._position, self._draws = position or self._position, 0
        self.stopped = None if position else decisions[0].reason
        self.decisions = _rows(decisions)

    def _read(self, outcomes: Iterable[Mapping[str, Any]]) -> RoundOutcomes:
        return RoundOutcomes(outcomes, self._tasks, self._course, self._position)

    def _filtered(self, played: RoundOutcomes) -> Filtered:
        chosen = self._course.settings.filter
        if chosen is None:
            return Filtered({}, [], {})
        return apply_filter(chosen, self.round, played.rewards(chosen.components))

    def _check(self, metrics: list[str]) -> None:
        settings = self._course.settings
        problems = list(stage_problems(settings, self._tasks.environments))
        known = {*metrics, *self._course.metric_names(self._tasks.environments)}
        for where, condition in conditions_in(settings):
            if problem := unknown_metric(condition.metric, known):
                problems.append((where, f"{problem} (name your own in `metrics=[...]`)"))
        for where, problem in problems[:1]:
            raise InputError(f"{'.'.join(map(str, where))}: {problem}")


def _validated(settings: Mapping[str, Any]) -> CurriculumSettings:
    if not isinstance(settings, Mapping):
        raise InputError("the settings should be a mapping, such as {'horizon': 10}")
    given = dict(settings)
    if isinstance(given.get("stages"), list):  # the caller plays and distils, and goes by `stage`
        given["stages"] = [
            {**stage, "agent": None} if isinstance(stage, dict) else stage
            for stage in given["stages"]
        ]
    try:
        return CurriculumSettings.model_validate({**given, "episodes": None, "group": 1})
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{'.'.join(map(str, first['loc']))}: {explain(first)}") from None


def _rows(decisions: Iterable[Decision]) -> list[Json]:
    return [{**decision._asdict(), "evidence": dict(decision.evidence)} for decision in decisions]
