"""A curriculum's logic, which runs and outside trainers share.

Each round has a position. The next one follows from it, the round's outcomes and the metrics so
far, and from nothing else. So whoever keeps the position can stop and resume at any round.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from worldloom.core.errors import InputError
from worldloom.core.seeds import seeded_numpy
from worldloom.curricula.adaptive import Adaptive, Tally
from worldloom.curricula.decisions import Decision
from worldloom.curricula.filters import FILTER_METRICS
from worldloom.curricula.history import History, Outcomes, TaskPool
from worldloom.curricula.horizons import ByDistance, Horizon
from worldloom.curricula.samplers import Scored, TaskSampler, Uniform
from worldloom.curricula.settings import CurriculumSettings, CurriculumStage, MetricsByRound


class EnvironmentSpec(NamedTuple):
    """An environment, as a curriculum sees it."""

    weight: float = 1.0
    difficulties: Sequence[str] = ()
    horizon: Horizon | None = None  # its own, which holds in every stage

    @property
    def grades(self) -> Sequence[str]:
        return self.difficulties or ("",)


class HorizonState(BaseModel, frozen=True):
    """An adaptive horizon, for one environment and difficulty."""

    turns: int
    since: int  # the first round with these turns
    stage: str | None  # the one whose own schedule it follows
    tallies: list[Tally] = []  # of the latest rounds that played it


class CurriculumState(BaseModel, frozen=True):
    round: int = 0
    stage: str | None = None
    began: int = 1  # the stage's first round
    caps: dict[str, dict[str, HorizonState]] = {}


class SampledTasks(NamedTuple):
    tasks: np.ndarray
    horizons: np.ndarray
    decisions: list[Decision]


UNSTAGED = CurriculumStage(name="all")
PLAY_METRICS = ("episodes", "steps", "success", "reward")


class CurriculumLogic:
    def __init__(
        self, settings: CurriculumSettings, environments: Mapping[str, EnvironmentSpec]
    ) -> None:
        self.settings = settings
        self.environments = environments
        self._stages = {stage.name: stage for stage in settings.stages}

    @property
    def follows_tasks(self) -> bool:
        """Whether it needs to know each task's difficulty and outcomes."""
        settings, stages = self.settings, self.settings.stages
        samplers = [settings.tasks, *(stage.tasks for stage in stages if stage.tasks)]
        horizons = [settings.horizon, *(stage.horizon for stage in stages)]
        horizons += [spec.horizon for spec in self.environments.values()]
        return (
            any(type(sampler) is not Uniform for sampler in samplers)
            or any(isinstance(horizon, Adaptive | ByDistance) for horizon in horizons)
            or any(stage.difficulty for stage in stages)
        )

    def metric_names(self, played: Collection[str]) -> set[str]:
        """Those that follow from the outcomes in some environments."""
        parts = ["", *(f"/{name}" for name in played)] if played else []
        names = {metric + part for metric in PLAY_METRICS for part in parts}
        return names | set(FILTER_METRICS if self.settings.filter else ())

    def stage(self, state: CurriculumState) -> CurriculumStage:
        """With no stages, one that changes nothing."""
        return self._stages.get(state.stage or "", UNSTAGED)

    def schedule(self, stage: CurriculumStage, environment: str) -> Horizon:
        return self.environments[environment].horizon or stage.horizon or self.settings.horizon

    def difficulties(self, stage: CurriculumStage, environment: str) -> list[str]:
        """Those that a stage plays. An environment with no grades has the one called ''."""
        grades = self.environments[environment].grades
        return [grade for grade in grades if grade in ("", *(stage.difficulty or grades))]

    def weights(self, stage: CurriculumStage) -> dict[str, float]:
        return {
            name: (spec.weight if stage.weights is None else stage.weights.get(name, 0.0))
            * bool(self.difficulties(stage, name))
            for name, spec in self.environments.items()
        }

    def horizons(self, state: CurriculumState, environment: str) -> dict[str, int]:
        """By difficulty. An environment that the stage leaves out has one for each."""
        stage = self.stage(state)
        schedule = self.schedule(stage, environment)
        grades = self.difficulties(stage, environment) or self.environments[environment].grades
        if isinstance(schedule, Adaptive):
            caps = self._caps(state, environment)
            return {grade: caps[grade].turns for grade in grades}
        return dict.fromkeys(grades, schedule.at(self._round_of(schedule, state)))

    def _round_of(self, schedule: Horizon, state: CurriculumState) -> int:
        """A stage's own schedule counts from the stage's first round."""
        return state.round - (state.began - 1 if schedule is self.stage(state).horizon else 0)

    def eligible(self, state: CurriculumState, environment: str, pool: TaskPool) -> np.ndarray:
        wanted = self.difficulties(self.stage(state), environment)
        grades = self.environments[environment].grades
        tasks = np.flatnonzero(np.array([grade in wanted for grade in grades])[pool.grades])
        schedule = self.schedule(self.stage(state), environment)
        if not (isinstance(schedule, ByDistance) and len(tasks)):
            return tasks
        if not len(tasks := tasks[pool.lengths[tasks] > 0]):
            raise InputError(
                f"the horizon `distance` needs solution lengths, and no task of '{environment}' "
                "has one; choose another schedule for it"
            )
        longest = schedule.longest(schedule.index(self._round_of(schedule, state)))
        return tasks[pool.lengths[tasks] <= max(longest, pool.lengths[tasks].min())]

    def shares(self, state: CurriculumState, pools: Mapping[str, TaskPool]) -> list[float]:
        """The weight of each pool that has tasks for this round."""
        stage = self.stage(state)
        weights = self.weights(stage)
        shares = [weights[n] * bool(len(self.eligible(state, n, p))) for n, p in pools.items()]
        if state.stage and not any(shares):
            raise InputError(
                f"the stage '{stage.name}' has no task to play; see its `difficulty` and `weights`"
            )
        return shares

    def draw(
        self, state: CurriculumState, environment: str, pool: TaskPool, count: int, seed: int
    ) -> SampledTasks:
        """The task and the horizon of each of `count` groups."""
        stage, eligible = self.stage(state), self.eligible(state, environment, pool)
        sampler = stage.tasks or self.settings.tasks
        history = pool.history if len(eligible) == len(pool.grades) else pool.history.take(eligible)
        tasks = eligible[sampler.draw(count, history, state.round, seeded_numpy(seed, "draws"))]
        turns, schedule = self.horizons(state, environment), self.schedule(stage, environment)
        grades = pool.grades[tasks]
        by_grade = [turns.get(grade, 0) for grade in self.environments[environment].grades]
        horizons = np.array(by_grade)[grades]
        if isinstance(schedule, Adaptive):
            # Spread evenly along each difficulty's draws, so that each gets its part of the probe.
            marks = np.arange(count + 1) * schedule.probe + seeded_numpy(seed, "probe").random()
            is_probe = np.diff(np.floor(marks)) > 0
            horizons[np.argsort(grades, kind="stable")[is_probe]] = schedule.max
        if type(sampler) is Uniform:
            return SampledTasks(tasks, horizons, [])
        decision = _sampling_decision(state, environment, sampler, pool.history, eligible, tasks)
        return SampledTasks(tasks, horizons, [decision])

    def observe(
        self, state: CurriculumState, environment: str, pool: TaskPool, outcomes: Outcomes
    ) -> CurriculumState:
        """The position with a round's outcomes in it. The pool's history takes them in too."""
        stage = self.stage(state)
        samplers = (stage.tasks, self.settings.tasks, *(s.tasks for s in self.settings.stages))
        smoothing = next((s.smoothing for s in samplers if isinstance(s, Scored)), 0.5)
        pool.history.record(state.round, outcomes, smoothing)
        schedule = self.schedule(stage, environment)
        if not isinstance(schedule, Adaptive):
            return state
        caps = self._caps(state, environment)
        for number, grade in enumerate(self.environments[environment].grades):
            of_grade, cap = outcomes.take(pool.grades[outcomes.tasks] == number), caps[grade]
            if len(of_grade.tasks):
                tallies = [*cap.tallies, Tally.of(of_grade, cap.turns)][-schedule.window :]
                caps[grade] = cap.model_copy(update={"tallies": tallies})
        return state.model_copy(update={"caps": {**state.caps, environment: caps}})

    def after(
        self, state: CurriculumState, metrics: MetricsByRound = ()
    ) -> tuple[CurriculumState | None, list[Decision]]:
        """The next round's position, or None if the curriculum ends; and the decisions made."""
        decision = self._stop(state, metrics) or self._next_stage(state, metrics)
        if decision and decision.kind == "stop":
            return None, [decision]
        round, name = state.round + 1, decision.choice if decision else None
        began = state.began if name == state.stage else round
        stage, caps = self._stages.get(name or "", UNSTAGED), dict(state.caps)
        decisions = [decision] if decision else []
        for environment in self.environments:
            if updated := list(self._next_caps(state, stage, environment)):
                caps[environment] = {grade: cap for grade, cap, _ in updated}
            decisions += [change for _, _, change in updated if change]
        return CurriculumState(round=round, stage=name, began=began, caps=caps), decisions

    def _caps(self, state: CurriculumState, environment: str) -> dict[str, HorizonState]:
        """Tasks may have joined since the position was reached, with a difficulty of their own."""
        stage, known = self.stage(state), state.caps.get(environment, {})
        schedule = self.schedule(stage, environment)
        owner = stage.name if schedule is stage.horizon else None
        first = HorizonState(turns=schedule.at(1), since=state.round, stage=owner)
        return {grade: known.get(grade, first) for grade in self.environments[environment].grades}

    def _stop(self, state: CurriculumState, metrics: MetricsByRound) -> Decision | None:
        watched = [(condition, metrics) for condition in self.settings.stop]
        watched += [(c, metrics[state.began - 1 :]) for c in self.stage(state).stop]
        for condition, rounds in watched:
            if (result := condition.check(rounds)).holds:
                return Decision(state.round, "stop", "stop", result.reason, result.evidence)
        return None

    def _next_stage(self, state: CurriculumState, metrics: MetricsByRound) -> Decision | None:
        names, stage, round = list(self._stages), self.stage(state), state.round + 1
        if stage is UNSTAGED:
            return Decision(round, "stage", names[0], "it is the first stage") if names else None
        results = [condition.check(metrics[state.began - 1 :]) for condition in stage.until]
        evidence = {name: value for result in results for name, value in result.evidence.items()}
        reasons, had = [result.reason for result in results], round - state.began
        is_met = bool(results) and all(result.holds for result in results)
        if stage.rounds and not is_met:
            reasons.insert(0, f"it has had {had} of {stage.rounds} rounds")
        reason = "; ".join(reasons) or "it is the last stage"
        if not is_met and not (stage.rounds and had >= stage.rounds):
            return Decision(round, "stage", stage.name, reason, evidence)
        reason = f"'{stage.name}' is over: {reason}"
        if stage.name == names[-1]:
            return Decision(state.round, "stop", "stop", reason, evidence)
        return Decision(round, "stage", names[names.index(stage.name) + 1], reason, evidence)

    def _next_caps(
        self, state: CurriculumState, stage: CurriculumStage, environment: str
    ) -> Iterator[tuple[str, HorizonState, Decision | None]]:
        schedule, round = self.schedule(stage, environment), state.round + 1
        if not isinstance(schedule, Adaptive):
            return
        owner = stage.name if schedule is stage.horizon else None
        played = self.difficulties(stage, environment) if self.weights(stage)[environment] else []
        for grade in self.environments[environment].grades:
            cap = state.caps.get(environment, {}).get(grade)
            if cap is None or cap.stage != owner:
                cap = HorizonState(turns=schedule.min, since=round, stage=owner)
                turns, reason, evidence = cap.turns, "that is its min", dict[str, float]()
            elif grade in played:
                turns, reason, evidence = _review(schedule, cap, round)
            else:
                turns, reason, evidence = cap.turns, "", {}
            verb = "grow to" if turns > cap.turns else "hold at" if turns == cap.turns else "cut to"
            choice = f"{'start at' if cap.since == round else verb} {turns} turns"
            if turns != cap.turns:
                cap = HorizonState(turns=turns, since=round, stage=owner)
            row = Decision(round, "horizon", choice, reason, evidence, environment, grade or None)
            yield grade, cap, row if grade in played else None


def _review(schedule: Adaptive, cap: HorizonState, round: int) -> tuple[int, str, dict[str, float]]:
    allowed = min(max(cap.turns, schedule.min), schedule.max)
    if allowed != cap.turns:
        return allowed, f"its range is now {schedule.min} to {schedule.max}", {}
    is_due = round - cap.since >= schedule.every
    tally = Tally(*map(sum, zip(*cap.tallies, strict=True)))
    grows, reason = schedule.judge(tally, cap.turns)
    if is_due and not grows and (why := schedule.why_shrink(tally, cap.turns)):
        return schedule.shrunk(cap.turns), why, tally._asdict()
    if cap.turns == schedule.max:
        return cap.turns, "it is at its max", {}
    if not is_due:
        return cap.turns, f"each value holds for {schedule.every} rounds", {}
    return schedule.grown(cap.turns) if grows else cap.turns, reason, tally._asdict()


def _sampling_decision(
    state: CurriculumState,
    environment: str,
    sampler: TaskSampler,
    history: History,
    eligible: np.ndarray,
    tasks: np.ndarray,
) -> Decision:
    replayed, played = tasks[history.last[tasks] > 0], eligible[history.last[eligible] > 0]
    evidence = {"tasks": len(eligible), "played": len(played), "distinct": len(np.unique(tasks))}
    metrics: dict[str, float] = {**evidence, "draws": len(tasks), "replays": len(replayed)}
    reason = f"{len(played):,} of {len(eligible):,} tasks have been played"
    if len(replayed):
        for name, among in (("played", played), ("replays", replayed)):
            rates = history.successes[among] / history.plays[among]
            metrics[f"{name}_mixed"] = float(((rates > 0) & (rates < 1)).mean())
            metrics[f"{name}_success"] = float(rates.mean())
        reason += (
            f"; by {sampler.kind}, the replays have had {metrics['replays_success']:.0%} success "
            f"and {metrics['replays_mixed']:.0%} of them mixed results, against "
            f"{metrics['played_success']:.0%} and {metrics['played_mixed']:.0%} for all played"
        )
    choice = f"{len(replayed):,} replays, {len(tasks) - len(replayed):,} new"
    return Decision(state.round, "tasks", choice, reason, metrics, environment)
