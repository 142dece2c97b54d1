"""The curriculum of a recipe, for a training loop that is not a run."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import ValidationError

from worldloom.core.errors import InputError, suggest
from worldloom.core.parsing import parse_settings
from worldloom.core.seeds import derive_seed, seeded_numpy, stable_id, unit_interval
from worldloom.core.settings import Json, Positive, Settings, explain
from worldloom.core.util.shares import apportion
from worldloom.curricula.decisions import Decision
from worldloom.curricula.filters import Filtered, apply_filter
from worldloom.curricula.history import History
from worldloom.curricula.inputs import RoundOutcomes, Task, TaskList, numeric_metrics
from worldloom.curricula.logic import CurriculumLogic, CurriculumState
from worldloom.curricula.problems import conditions_in, stage_problems, unknown_metric
from worldloom.curricula.settings import AnyHorizon, CurriculumSettings


class _Environment(Settings):
    """The keys of an environment that a curriculum reads."""

    weight: Positive = 1.0
    horizon: AnyHorizon | None = None


class Curriculum:
    """Sets horizons, draws tasks and filters groups, from the outcomes that it is given.

    `settings` is a recipe's `curriculum` section. A task is an id, a row of `Run.instances`, or a
    mapping with an `id` and perhaps an `environment`, a `difficulty` and a `solution_length`.
    `metrics` names those that `update` will be given, so that a condition on any other is refused
    at once. `environments` is a recipe's section of that name, of which each one's `weight` and
    `horizon` are read.

    Copies that are given the same outcomes decide alike, whatever the order of tasks and outcomes.
    """

    def __init__(
        self,
        settings: Mapping[str, Any],
        tasks: Iterable[Task],
        *,
        seed: int = 0,
        metrics: Iterable[str] = (),
        environments: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        self._tasks, self._seed = TaskList(tasks), seed
        specs = {
            name: spec._replace(**_own_keys(name, (environments or {}).get(name, {})))
            for name, spec in self._tasks.environments.items()
        }
        self._logic = CurriculumLogic(_validated(settings), specs)
        self._check([metrics] if isinstance(metrics, str) else [*metrics])
        self._pools = self._tasks.blank_pools()
        self._metrics_by_round: list[dict[str, float]] = []
        self._draws = 0  # calls in this round
        self._state = CurriculumState()
        self.stopped: str | None = None
        """Why the curriculum has ended, once it has."""
        self.decisions: list[Json] = []
        """Those that set up this round, as rows of a run's `decisions` table."""
        self._advance()

    @property
    def round(self) -> int:
        """Counted from 1. Each `update` ends one."""
        return self._state.round

    @property
    def stage(self) -> str | None:
        return self._state.stage

    @property
    def horizons(self) -> dict[str, dict[str, int]]:
        """This round's turns, by environment and difficulty. Without difficulties the key is ''."""
        return {name: self._logic.horizons(self._state, name) for name in self._pools}

    def horizon(self, task: Task | None = None) -> int:
        """The turns that a task may take in this round; with none, the most that any may."""
        if task is None:
            weights = self._logic.weights(self._logic.stage(self._state))
            by_environment = (self._logic.horizons(self._state, n) for n in weights if weights[n])
            return max(turns for horizons in by_environment for turns in horizons.values())
        environment, number = self._tasks.locate(task)
        turns = self._logic.horizons(self._state, environment)
        return turns.get(self._tasks.difficulty(environment, number), max(turns.values()))

    def draw(self, count: int, environment: str | None = None) -> list[Json]:
        """Tasks for `count` groups, each with its `horizon` and a `group` id. A second call in a
        round gives further ones. With `environment`, all are that environment's."""
        if not isinstance(count, int | np.integer) or count < 0:
            raise InputError(f"draw takes a count of 0 or more, not {count!r}")
        seed = derive_seed(self._seed, self.round, self._draws)
        shares = self._shares(environment)
        groups: list[Json] = []
        parts = apportion(count, shares, unit_interval(seed))
        for (name, pool), part in zip(self._pools.items(), parts, strict=True):
            if part:
                sampled = self._logic.draw(self._state, name, pool, part, derive_seed(seed, name))
                pairs = zip(sampled.tasks.tolist(), sampled.horizons.tolist(), strict=True)
                groups += [{**self._tasks.rows[name][n], "horizon": turns} for n, turns in pairs]
                self.decisions = self.decisions + _rows(sampled.decisions)
        self._draws += 1
        order = seeded_numpy(seed, "order").permutation(len(groups)).tolist()
        return [groups[number] | {"group": stable_id(seed, number)} for number in order]

    def filter(self, outcomes: Sequence[Mapping[str, Any]]) -> list[float]:
        """For each outcome, the factor for its advantage: 0 if its group is dropped."""
        results = self._read(outcomes)
        if self._logic.settings.filter is None:
            return [float(episode is not None) for episode in results.episodes]
        scales = self._filtered(results).scales
        return [scales.get(episode.group, 0.0) if episode else 0.0 for episode in results.episodes]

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
        results = self._read(outcomes)
        filtered = self._filtered(results)
        measured = results.metrics() | filtered.metrics | numeric_metrics(metrics or {})
        # Nothing above changes the state, so bad input loses nothing.
        for name, pool in self._pools.items():
            self._state = self._logic.observe(self._state, name, pool, results.columns(name))
        watched = {condition.metric for _, condition in conditions_in(self._logic.settings)}
        finite = {name: value for name, value in measured.items() if math.isfinite(value)}
        self._metrics_by_round.append({name: finite[name] for name in finite if name in watched})
        self._advance()
        return _rows(filtered.decisions) + self.decisions

    def state_dict(self) -> Json:
        """Plain JSON. It holds statistics for the tasks that were played, and not the settings."""
        history = {}
        for name, pool in self._pools.items():
            played = np.flatnonzero(pool.history.last)
            columns = {key: a.tolist() for key, a in vars(pool.history.take(played)).items()}
            history[name] = {"id": [self._tasks.ids[name][n] for n in played.tolist()], **columns}
        return {
            "position": self._state.model_dump(mode="json"),
            "measured": [dict(metrics) for metrics in self._metrics_by_round],
            "draws": self._draws,
            "stopped": self.stopped,
            "decisions": list(self.decisions),
            "history": history,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Tasks may have been added or removed since."""
        pools = self._tasks.blank_pools()
        try:
            restored = CurriculumState.model_validate(state["position"])
            metrics_by_round = [dict(metrics) for metrics in state["measured"]]
            rest = int(state["draws"]), state["stopped"], list(state["decisions"])
            for name in pools.keys() & state["history"].keys():
                self._restore(name, pools[name].history, state["history"][name])
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"this is no state_dict of a Curriculum: {error!r}") from error
        names = [stage.name for stage in self._logic.settings.stages]
        if restored.stage not in names and (names or restored.stage):
            raise InputError(f"the state's stage is {restored.stage!r}, which the settings lack")
        self._state, self._pools, self._metrics_by_round = restored, pools, metrics_by_round
        self._draws, self.stopped, self.decisions = rest

    def _shares(self, environment: str | None) -> list[float]:
        shares = dict(zip(self._pools, self._logic.shares(self._state, self._pools), strict=True))
        if environment is None:
            return [*shares.values()]
        if environment not in shares:
            raise InputError(f"no task is in '{environment}'; {suggest(environment, shares)}")
        if not shares[environment]:
            raise InputError(f"the stage '{self.stage}' leaves out '{environment}'")
        return [float(name == environment) for name in shares]

    def _restore(self, environment: str, history: History, stored: Mapping[str, Any]) -> None:
        index_of = {id: number for number, id in enumerate(self._tasks.ids[environment])}
        numbers = np.array([index_of.get(id, -1) for id in stored["id"]], int)
        for key, column in vars(history).items():
            column[numbers[numbers >= 0]] = np.array(stored[key])[numbers >= 0]

    def _advance(self) -> None:
        settings = self._logic.settings
        next_state, decisions = self._logic.after(self._state, self._metrics_by_round)
        if next_state and "rounds" in settings.model_fields_set and self.round >= settings.rounds:
            reason = f"it has had its {settings.rounds} rounds"
            next_state, decisions = None, [Decision(self.round, "stop", "stop", reason)]
        self._state, self._draws = next_state or self._state, 0
        self.stopped = None if next_state else decisions[0].reason
        self.decisions = _rows(decisions)

    def _read(self, outcomes: Iterable[Mapping[str, Any]]) -> RoundOutcomes:
        return RoundOutcomes(outcomes, self._tasks, self._logic, self._state)

    def _filtered(self, results: RoundOutcomes) -> Filtered:
        group_filter = self._logic.settings.filter
        if group_filter is None:
            return Filtered({}, [], {})
        return apply_filter(group_filter, self.round, results.rewards(group_filter.components))

    def _check(self, metrics: list[str]) -> None:
        settings = self._logic.settings
        problems = list(stage_problems(settings, self._tasks.environments))
        known = {*metrics, *self._logic.metric_names(self._tasks.environments)}
        for where, condition in conditions_in(settings):
            if problem := unknown_metric(condition.metric, known):
                problems.append((where, f"{problem} (name your own in `metrics=[...]`)"))
        for where, problem in problems[:1]:
            raise InputError(f"{'.'.join(map(str, where))}: {problem}")


def _validated(settings: Mapping[str, Any]) -> CurriculumSettings:
    if not isinstance(settings, Mapping):
        raise InputError("the settings should be a mapping, such as {'horizon': 10}")
    fields = dict(settings)
    if isinstance(fields.get("stages"), list):  # the caller plays and distils, and goes by `stage`
        fields["stages"] = [
            {**stage, "agent": None} if isinstance(stage, dict) else stage
            for stage in fields["stages"]
        ]
    try:
        return CurriculumSettings.model_validate({**fields, "episodes": None, "group": 1})
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{'.'.join(map(str, first['loc']))}: {explain(first)}") from None


def _own_keys(name: str, section: Mapping[str, Any]) -> Json:
    keys = _Environment.model_fields if isinstance(section, Mapping) else ()  # or a bare kind
    given = {key: section[key] for key in keys if key in section}
    return dict(parse_settings(_Environment, given, f"environments.{name}"))


def _rows(decisions: Iterable[Decision]) -> list[Json]:
    return [{**decision._asdict(), "evidence": dict(decision.evidence)} for decision in decisions]
