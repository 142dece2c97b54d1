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
from worldloom.curricula.history import Outcomes, TaskPool
from worldloom.curricula.horizons import Horizon
from worldloom.curricula.samplers import Scored, TaskSampler, Uniform
from worldloom.curricula.settings import CurriculumSettings, CurriculumStage, Measured


class EnvironmentSpec(NamedTuple):
    """An environment, as a curriculum sees it."""

    weight: float = 1.0
    difficulties: Sequence[str] = ()
    horizon: Horizon | None = None  # its own, which holds in every stage

    @property
    def grades(self) -> Sequence[str]:
        return self.difficulties or ("",)


class Cap(BaseModel, frozen=True):
    """An adaptive horizon, for one environment and difficulty."""

    turns: int
    since: int  # the first round with these turns
    stage: str | None  # the one whose own schedule it follows
    tallies: list[Tally] = []  # of the latest rounds that played it


class CurriculumState(BaseModel, frozen=True):
    round: int = 0
    stage: str | None = None
    began: int = 1  # the stage's first round
    caps: dict[str, dict[str, Cap]] = {}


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
        horizons += [subject.horizon for subject in self.environments.values()]
        return (
            any(type(sampler) is not Uniform for sampler in samplers)
            or any(isinstance(horizon, Adaptive) for horizon in horizons)
            or any(stage.difficulty for stage in stages)
        )

    def metric_names(self, played: Collection[str]) -> set[str]:
        """Those that follow from the outcomes in some environments."""
        parts = ["", *(f"/{name}" for name in played)] if played else []
        names = {metric + part for metric in PLAY_METRICS for part in parts}
        return names | set(FILTER_METRICS if self.settings.filter else ())

    def stage(self, position: CurriculumState) -> CurriculumStage:
        """With no stages, one that changes nothing."""
        return self._stages.get(position.stage or "", UNSTAGED)

    def schedule(self, stage: CurriculumStage, environment: str) -> Horizon:
        return self.environments[environment].horizon or stage.horizon or self.settings.horizon

    def difficulties(self, stage: CurriculumStage, environment: str) -> list[str]:
        """Those that a stage plays. An environment with no grades has the one called ''."""
        grades = self.environments[environment].grades
        return [grade for grade in grades if grade in ("", *(stage.difficulty or grades))]

    def weights(self, stage: CurriculumStage) -> dict[str, float]:
        return {
            name: (subject.weight if stage.weights is None else stage.weights.get(name, 0.0))
            * bool(self.difficulties(stage, name))
            for name, subject in self.environments.items()
        }

    def horizons(self, position: CurriculumState, environment: str) -> dict[str, int]:
        """By difficulty. An environment that the stage leaves out has one for each."""
        stage = self.stage(position)
        schedule = self.schedule(stage, environment)
        grades = self.difficulties(stage, environment) or self.environments[environment].grades
        if isinstance(schedule, Adaptive):
            caps = self._caps(position, environment)
            return {grade: caps[grade].turns for grade in grades}
        before = position.began - 1 if schedule is stage.horizon else 0
        return dict.fromkeys(grades, schedule.at(position.round - before))

    def eligible(self, position: CurriculumState, environment: str, pool: TaskPool) -> np.ndarray:
        wanted = self.difficulties(self.stage(position), environment)
        grades = self.environments[environment].grades
        return np.flatnonzero(np.array([grade in wanted for grade in grades])[pool.grades])

    def shares(self, position: CurriculumState, pools: Mapping[str, TaskPool]) -> list[float]:
        """The weight of each pool that has tasks for this round."""
        stage = self.stage(position)
        weights = self.weights(stage)
        shares = [weights[n] * bool(len(self.eligible(position, n, p))) for n, p in pools.items()]
        if position.stage and not any(shares):
            raise InputError(
                f"the stage '{stage.name}' has no task to play; see its `difficulty` and `weights`"
            )
        return shares

    def draw(
        self, position: CurriculumState, environment: str, pool: TaskPool, count: int, seed: int
    ) -> SampledTasks:
        """The task and the horizon of each of `count` groups."""
        stage, eligible = self.stage(position), self.eligible(position, environment, pool)
        sampler = stage.tasks or self.settings.tasks
        history = pool.history if len(eligible) == len(pool.grades) else pool.history.take(eligible)
        tasks = eligible[sampler.draw(count, history, position.round, seeded_numpy(seed, "draws"))]
        turns, schedule = self.horizons(position, environment), self.schedule(stage, environment)
        grades = pool.grades[tasks]
        horizons = np.array([turns.get(g, 0) for g in self.environments[environment].grades])[
            grades
        ]
        if isinstance(schedule, Adaptive):
            # Spread evenly along each difficulty's draws, so that each gets its part of the probe.
            marks = np.arange(count + 1) * schedule.probe + seeded_numpy(seed, "probe").random()
            is_probe = np.diff(np.floor(marks)) > 0
            horizons[np.argsort(grades, kind="stable")[is_probe]] = schedule.max
        if type(sampler) is Uniform:
            return SampledTasks(tasks, horizons, [])
        return SampledTasks(
            tasks, horizons, [_drawn(position, environment, sampler, pool, eligible, tasks)]
        )

    def observe(
        self, position: CurriculumState, environment: str, pool: TaskPool, outcomes: Outcomes
    ) -> CurriculumState:
        """The position with a round's outcomes in it. The pool's history takes them in too."""
        stage = self.stage(position)
        samplers = (stage.tasks, self.settings.tasks, *(s.tasks for s in self.settings.stages))
        smoothing = next((s.smoothing for s in samplers if isinstance(s, Scored)), 0.5)
        pool.history.record(position.round, outcomes, smoothing)
        schedule = self.schedule(stage, environment)
        if not isinstance(schedule, Adaptive):
            return position
        caps = self._caps(position, environment)
        for number, grade in enumerate(self.environments[environment].grades):
            own, cap = outcomes.take(pool.grades[outcomes.tasks] == number), caps[grade]
            if len(own.tasks):
                tallies = [*cap.tallies, Tally.of(own, cap.turns)][-schedule.window :]
                caps[grade] = cap.model_copy(update={"tallies": tallies})
        return position.model_copy(update={"caps": {**position.caps, environment: caps}})

    def after(
        self, position: CurriculumState, measured: Measured = ()
    ) -> tuple[CurriculumState | None, list[Decision]]:
        """The next round's position, or None if the curriculum ends; and the decisions made."""
        decision = self._stop(position, measured) or self._next_stage(position, measured)
        if decision and decision.kind == "stop":
            return None, [decision]
        round, name = position.round + 1, decision.choice if decision else None
        began = position.began if name == position.stage else round
        stage, caps = self._stages.get(name or "", UNSTAGED), dict(position.caps)
        decisions = [decision] if decision else []
        for environment in self.environments:
            moved = list(self._next_caps(position, stage, environment))
            if moved:
                caps[environment] = {grade: cap for grade, cap, _ in moved}
            decisions += [made for _, _, made in moved if made]
        return CurriculumState(round=round, stage=name, began=began, caps=caps), decisions

    def _caps(self, position: CurriculumState, environment: str) -> dict[str, Cap]:
        """Tasks may have joined since the position was reached, with a difficulty of their own."""
        stage, known = self.stage(position), position.caps.get(environment, {})
        schedule = self.schedule(stage, environment)
        owner = stage.name if schedule is stage.horizon else None
        first = Cap(turns=schedule.at(1), since=position.round, stage=owner)
        return {grade: known.get(grade, first) for grade in self.environments[environment].grades}

    def _stop(self, position: CurriculumState, measured: Measured) -> Decision | None:
        watched = [(condition, measured) for condition in self.settings.stop]
        watched += [(c, measured[position.began - 1 :]) for c in self.stage(position).stop]
        for condition, rounds in watched:
            if (found := condition.check(rounds)).holds:
                return Decision(position.round, "stop", "stop", found.reason, found.evidence)
        return None

    def _next_stage(self, position: CurriculumState, measured: Measured) -> Decision | None:
        names, stage, round = list(self._stages), self.stage(position), position.round + 1
        if stage is UNSTAGED:
            return Decision(round, "stage", names[0], "it is the first stage") if names else None
        findings = [condition.check(measured[position.began - 1 :]) for condition in stage.until]
        evidence = {name: value for found in findings for name, value in found.evidence.items()}
        reasons, had = [found.reason for found in findings], round - position.began
        is_met = bool(findings) and all(found.holds for found in findings)
        if stage.rounds and not is_met:
            reasons.insert(0, f"it has had {had} of {stage.rounds} rounds")
        reason = "; ".join(reasons) or "it is the last stage"
        if not is_met and not (stage.rounds and had >= stage.rounds):
            return Decision(round, "stage", stage.name, reason, evidence)
        reason = f"'{stage.name}' is over: {reason}"
        if stage.name == names[-1]:
            return Decision(position.round, "stop", "stop", reason, evidence)
        return Decision(round, "stage", names[names.index(stage.name) + 1], reason, evidence)

    def _next_caps(
        self, position: CurriculumState, stage: CurriculumStage, environment: str
    ) -> Iterator[tuple[str, Cap, Decision | None]]:
        schedule, round = self.schedule(stage, environment), position.round + 1
        if not isinstance(schedule, Adaptive):
            return
        owner = stage.name if schedule is stage.horizon else None
        played = self.difficulties(stage, environment) if self.weights(stage)[environment] else []
        for grade in self.environments[environment].grades:
            cap = position.caps.get(environment, {}).get(grade)
            if cap is None or cap.stage != owner:
                cap = Cap(turns=schedule.min, since=round, stage=owner)
                turns, reason, evidence = cap.turns, "that is its min", dict[str, float]()
            elif grade in played:
                turns, reason, evidence = _review(schedule, cap, round)
            else:
                turns, reason, evidence = cap.turns, "", {}
            verb = "grow to" if turns > cap.turns else "hold at" if turns == cap.turns else "cut to"
            choice = f"{'start at' if cap.since == round else verb} {turns} turns"
            made = Decision(round, "horizon", choice, reason, evidence, environment, grade or None)
            cap = cap if turns == cap.turns else Cap(turns=turns, since=round, stage=owner)
            yield grade, cap, made if grade in played else None


def _review(schedule: Adaptive, cap: Cap, round: int) -> tuple[int, str, dict[str, float]]:
    allowed = min(max(cap.turns, schedule.min), schedule.max)
    if allowed != cap.turns:
        return allowed, f"its range is now {schedule.min} to {schedule.max}", {}
    if cap.turns == schedule.max:
        return cap.turns, "it is at its max", {}
    if round - cap.since < schedule.every:
        return cap.turns, f"each value holds for {schedule.every} rounds", {}
    tally = Tally(*map(sum, zip(*cap.tallies, strict=True)))
    grows, reason = schedule.judge(tally, cap.turns)
    return schedule.grown(cap.turns) if grows else cap.turns, reason, tally._asdict()


def _drawn(
    position: CurriculumState,
    environment: str,
    sampler: TaskSampler,
    pool: TaskPool,
    eligible: np.ndarray,
    tasks: np.ndarray,
) -> Decision:
    history = pool.history
    again, played = tasks[history.last[tasks] > 0], eligible[history.last[eligible] > 0]
    evidence = {"tasks": len(eligible), "played": len(played), "distinct": len(np.unique(tasks))}
    figures: dict[str, float] = {**evidence, "draws": len(tasks), "replays": len(again)}
    reason = f"{len(played):,} of {len(eligible):,} tasks have been played"
    if len(again):
        for name, among in (("played", played), ("replays", again)):
            rates = history.successes[among] / history.plays[among]
            figures[f"{name}_mixed"] = float(((rates > 0) & (rates < 1)).mean())
            figures[f"{name}_success"] = float(rates.mean())
        reason += (
            f"; by {sampler.kind}, the replays have had {figures['replays_success']:.0%} success "
            f"and {figures['replays_mixed']:.0%} of them mixed results, against "
            f"{figures['played_success']:.0%} and {figures['played_mixed']:.0%} for all played"
        )
    choice = f"{len(again):,} replays, {len(tasks) - len(again):,} new"
    return Decision(position.round, "tasks", choice, reason, figures, environment)
