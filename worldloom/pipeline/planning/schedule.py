"""Which stages a run has completed, which are pending, and what each round holds."""

import json
from typing import NamedTuple

from worldloom.core.seeds import stable_id
from worldloom.core.settings import Json, data_settings
from worldloom.curricula.adaptive import Adaptive
from worldloom.curricula.decisions import Decision
from worldloom.curricula.logic import UNSTAGED, CurriculumLogic, CurriculumState
from worldloom.curricula.settings import CurriculumStage
from worldloom.pipeline.planning.inputs import Inputs
from worldloom.pipeline.recipe.model import Recipe
from worldloom.pipeline.recipe.stages import (
    EXPLORE,
    GENERATE,
    INHERIT,
    NOT_STAGES,
    SECTIONS,
    STOP,
    TRAIN,
    StageSpec,
    spec_of,
)
from worldloom.pipeline.stored.pins import last_change
from worldloom.pipeline.stored.status import measurements
from worldloom.storage.log import Log
from worldloom.storage.records import Checkpoint
from worldloom.supervision import Dataset


class StageRun(NamedTuple):
    """One stage in one round. Stages outside the rounds have round 0."""

    stage: str
    round: int = 0

    @property
    def spec(self) -> StageSpec:
        return spec_of(self.stage)

    def __str__(self) -> str:
        return f"round {self.round} {self.stage}" if self.round else self.stage


class RoundSchedule:
    """Holds for one state of the log.

    The round after the last whole one is decided. Those after it are foreseen as if no horizon grew
    and no condition came to hold, so the true end can only come sooner.
    """

    def __init__(
        self, curriculum: CurriculumLogic, log: Log, begun: int, is_complete: bool, lag: int
    ) -> None:
        self.curriculum = curriculum
        self.begun = begun
        self.stop: Decision | None = None  # if it ends before its last round
        self._stored = {m.round: m.course for m in log.manifests if m.course}
        self._projected: list[tuple[CurriculumState, list[Decision]]] = []
        settings = curriculum.settings
        is_gated = settings.stop or any(stage.until or stage.stop for stage in settings.stages)
        self._metrics = measurements(log, begun - lag) if is_gated and is_complete else []
        self._project(settings.rounds if settings.stages else begun + 1)

    @property
    def last(self) -> int:
        return self.stop.round if self.stop else self.curriculum.settings.rounds

    def state(self, round: int) -> CurriculumState:
        if round <= self.begun:
            return CurriculumState.model_validate(self._stored.get(round) or {"round": round})
        self._project(round)
        return self._projected[round - self.begun - 1][0]

    def decisions(self, round: int) -> list[Decision]:
        """Those that lead to a round which has not begun."""
        self._project(round)
        return self._projected[round - self.begun - 1][1]

    def horizons(self, round: int, *, grown: bool = False) -> dict[str, dict[str, int]]:
        """By environment and difficulty, for a round that has not begun.

        With `grown`, adaptive ones are taken to grow whenever they may.
        """
        curriculum, state = self.curriculum, self.state(round)
        horizons = {name: curriculum.horizons(state, name) for name in curriculum.environments}
        for name, turns in horizons.items() if grown else ():
            schedule = curriculum.schedule(curriculum.stage(state), name)
            if not isinstance(schedule, Adaptive):
                continue
            for difficulty in turns:
                waited = (round - state.caps[name][difficulty].since) // schedule.every
                for _ in range(min(waited, round - self.begun - 1, schedule.max)):
                    turns[difficulty] = schedule.grown(turns[difficulty])
        return horizons

    def difficulties(self, round: int) -> dict[str, dict[str, int]]:
        """The horizon of each difficulty, in the environments that have them."""
        if round <= self.begun:
            return self._stored.get(round, {}).get("difficulties", {})
        return {name: turns for name, turns in self.horizons(round).items() if "" not in turns}

    def stored(self, state: CurriculumState) -> Json | None:
        """What a round's manifest keeps, if the next round needs more than its number."""
        if not (state.stage or state.caps):
            return None
        difficulties = self.difficulties(state.round)
        return state.model_dump(mode="json") | {"difficulties": difficulties}

    def _project(self, round: int) -> None:
        until = min(round, self.curriculum.settings.rounds)
        while not self.stop and (known := self.begun + len(self._projected)) < until:
            metrics = self._metrics if known == self.begun else ()
            state, decisions = self.curriculum.after(self.state(known), metrics)
            if state is None:
                self.stop = decisions[0]
            else:
                self._projected.append((state, decisions))


class Schedule:
    """Follows the log, so its answers change as stages commit."""

    def __init__(
        self, recipe: Recipe, log: Log, curriculum: CurriculumLogic, inputs: Inputs, explores: bool
    ) -> None:
        self._recipe, self.log, self.curriculum = recipe, log, curriculum
        self._inputs, self._explores = inputs, explores
        self._order = [name for name in recipe.stage_order if spec_of(name).per_round]
        self.lag = recipe.train.lag if recipe.train else 0
        self._rounds: dict[str, RoundSchedule] = {}  # by the log's checksum

    @property
    def rounds(self) -> RoundSchedule:
        """The curriculum's state in past and future rounds."""
        if (checksum := self.log.checksum) not in self._rounds:
            begun = max((run.round for run in self._committed()), default=0)
            is_complete = all(self._position(run)[0] > begun for run in self._due(begun, begun))
            rounds = RoundSchedule(self.curriculum, self.log, begun, is_complete, self.lag)
            self._rounds = {checksum: rounds}
        return self._rounds[checksum]

    def completed(self) -> list[StageRun]:
        return [StageRun(m.stage, m.round) for m in self.log.manifests if m.stage not in NOT_STAGES]

    def pending(self) -> list[StageRun]:
        """If the curriculum's conditions end the run sooner, some of them will not run."""
        rounds, completed = self.rounds, self.completed()
        pending = self._due(rounds.begun, rounds.last)
        stop, inherit = StageRun(STOP.name, rounds.last), StageRun(INHERIT.name)
        if rounds.stop and (pending or [run for run in completed if run.round][-1:] != [stop]):
            pending.append(stop)
        if self._inputs.sources and inherit not in completed:
            pending.insert(0, inherit)
        if self._inputs.new_files() or self._inputs.scenes_wanted():
            pending.insert(self._position_of_generate(pending), StageRun(GENERATE.name))
        return pending

    def is_pending(self, spec: StageSpec) -> bool:
        return any(run.spec is spec for run in self.pending())

    def untrained_rounds(self) -> list[int]:
        """Those whose training is not committed, as far as the rounds can be foreseen."""
        due = self._due(self.rounds.begun, self.rounds.last)
        return [run.round for run in due if run.spec is TRAIN]

    def has_data(self, round: int) -> bool:
        """Whether all the stages that come before a round's training are committed."""
        begun = self.rounds.begun
        return round <= begun and all(
            r.spec.lags or r.round > round for r in self._due(begun, begun)
        )

    def data_snapshot(self, round: int) -> int:
        """The manifests up to the last of those stages. Later rounds' may follow, with a lag."""
        stages = ((n, m) for n, m in enumerate(self.log.manifests, 1) if m.stage in self._order)
        own = [n for n, m in stages if m.round == round and not spec_of(m.stage).lags]
        return (
            own[-1] if own and (self.lag or round < self.rounds.begun) else len(self.log.manifests)
        )

    def checkpoint_for(self, run: StageRun) -> Checkpoint | None:
        """The weights that a stage's agents have. They follow from the lag, never from timing."""
        return self.log.checkpoint(before=run.round + 1 if run.spec.lags else run.round - self.lag)

    def work_folder(self, run: StageRun) -> str:
        """Where a stage's work records lie. It is named by all that their work depends on."""
        log, settings = self.log, run.spec.select(data_settings(self._recipe))
        known = log.manifests[: self.data_snapshot(run.round) if run.spec is TRAIN else None]
        if run.spec.only is not None:  # A source counts by its content, and not by its URL.
            sources = [source.checksum for source in self._inputs.sources]
            settings |= {"from": sources} if "from" in settings else {}
        else:  # Later curriculum stages, and environments with no scenes yet, change no work.
            if self._recipe.curriculum.stages:
                current = data_settings(self.curriculum_stage(run.round))
                settings["curriculum"]["stages"] = current | dict.fromkeys(
                    ("rounds", "until", "stop")
                )
            blocks = [b for m in known for b in m.blocks]
            blocks += [block for source in log.sources for block in source.blocks.values()]
            ready = {block.environment for block in blocks}
            environments = settings["environments"].items()
            settings["environments"] = {
                name: section for name, section in environments if name in ready
            }
        manifests = zip(known, log.checksums, strict=False)
        before = [checksum for m, checksum in manifests if m.stage not in NOT_STAGES][-1:]
        key = stable_id(*before, *last_change(log), *filter(None, [self.lag]), json.dumps(settings))
        return f"tasks/{run.round:04}-{run.stage}-{key}"

    def curriculum_stage(self, round: int) -> CurriculumStage:
        """The curriculum's stage in a round, as it was or as it is projected."""
        if not self._recipe.curriculum.stages:
            return UNSTAGED
        return self.curriculum.stage(self.rounds.state(min(round, self.rounds.last)))

    def datasets(self, round: int) -> list[Dataset]:
        named = self.curriculum_stage(round).datasets
        due = [dataset for dataset in self._recipe.datasets if round % dataset.every == 0]
        return [dataset for dataset in due if named is None or dataset.name in named]

    def weights(self, round: int) -> dict[str, float]:
        """Each environment's part of a round's episodes and samples. It may be 0."""
        return self.curriculum.weights(self.curriculum_stage(round))

    def horizons(self, round: int, *, grown: bool = False) -> dict[str, int]:
        """As they were used, or else as projected. Of several difficulties, the longest."""
        used = (m.horizons for m in self.log.manifests if m.round == round and m.horizons)
        if horizons := next(used, None):
            return horizons
        projected = self.rounds.horizons(round, grown=grown)
        return {name: max(turns.values()) for name, turns in projected.items()}

    def _position(self, run: StageRun) -> tuple[int, int]:
        """In the order of commits."""
        return run.round + self.lag * run.spec.lags, self._order.index(run.stage)

    def _committed(self) -> list[StageRun]:
        return [run for run in self.completed() if run.stage in self._order]

    def _due(self, begun: int, last: int) -> list[StageRun]:
        """A round does not go back for a stage that the recipe gained since."""

        def place(run: StageRun) -> tuple[int, int]:
            return run.round, self._order.index(run.stage)

        committed, start = self._committed(), (0, len(self._order))
        furthest = max(map(place, committed), default=start)
        learnt = max((place(run) for run in committed if run.spec.lags), default=start)
        runs = (StageRun(s, r) for r in range(begun - self.lag, last + 1) for s in self._order)
        due = (run for run in runs if place(run) > (learnt if run.spec.lags else furthest))
        return sorted(filter(self._is_wanted, due), key=self._position)

    def _is_wanted(self, run: StageRun) -> bool:
        if run.spec.section in SECTIONS:
            section = getattr(self._recipe, run.spec.section)
            return bool(section) and run.round % section.every == 0
        return self._explores or not run.spec.needs_agent

    def _position_of_generate(self, pending: list[StageRun]) -> int:
        """Before the next round that has not begun."""
        for position, run in enumerate(pending):
            is_fresh = run.spec is EXPLORE and not self.log.store.names(self.work_folder(run))
            if run.spec is not INHERIT and (is_fresh or not self.log.blocks):
                return position
        return len(pending)
