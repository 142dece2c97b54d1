"""Where a run's curriculum stood in each round played, and where it goes from there."""

from worldloom.core.settings import Json
from worldloom.curricula.adaptive import Adaptive
from worldloom.curricula.decisions import Decision
from worldloom.curricula.logic import CurriculumLogic, CurriculumState
from worldloom.pipeline.stored.status import measurements
from worldloom.storage.log import Log


class RoundSchedule:
    """Holds for one state of the log.

    The round after the last whole one is decided. Those after it are foreseen as if no horizon grew
    and no condition came to hold, so the true end can only come sooner.
    """

    def __init__(self, curriculum: CurriculumLogic, log: Log, begun: int, is_whole: bool) -> None:
        self.curriculum = curriculum
        self.begun = begun
        self.stop: Decision | None = None  # if it ends before its last round
        self._stored = {m.round: m.course for m in log.manifests if m.course}
        self._foreseen: list[tuple[CurriculumState, list[Decision]]] = []
        settings = curriculum.settings
        is_gated = settings.stop or any(stage.until or stage.stop for stage in settings.stages)
        self._measured = measurements(log) if is_gated and is_whole else []
        self._foresee(settings.rounds if settings.stages else begun + 1)

    @property
    def last(self) -> int:
        return self.stop.round if self.stop else self.curriculum.settings.rounds

    def state(self, round: int) -> CurriculumState:
        if round <= self.begun:
            return CurriculumState.model_validate(self._stored.get(round) or {"round": round})
        self._foresee(round)
        return self._foreseen[round - self.begun - 1][0]

    def decisions(self, round: int) -> list[Decision]:
        """Those that lead to a round which has not begun."""
        self._foresee(round)
        return self._foreseen[round - self.begun - 1][1]

    def horizons(self, round: int, *, grown: bool = False) -> dict[str, dict[str, int]]:
        """By environment and difficulty, for a round that has not begun.

        With `grown`, adaptive ones are taken to grow whenever they may.
        """
        curriculum, position = self.curriculum, self.state(round)
        horizons = {name: curriculum.horizons(position, name) for name in curriculum.environments}
        for name, found in horizons.items() if grown else ():
            schedule = curriculum.schedule(curriculum.stage(position), name)
            if not isinstance(schedule, Adaptive):
                continue
            for grade in found:
                waited = (round - position.caps[name][grade].since) // schedule.every
                for _ in range(min(waited, round - self.begun - 1, schedule.max)):
                    found[grade] = schedule.grown(found[grade])
        return horizons

    def difficulties(self, round: int) -> dict[str, dict[str, int]]:
        """The horizon of each difficulty, in the environments that have them."""
        if round <= self.begun:
            return self._stored.get(round, {}).get("difficulties", {})
        return {name: turns for name, turns in self.horizons(round).items() if "" not in turns}

    def stored(self, position: CurriculumState) -> Json | None:
        """What a round's manifest keeps, if the next round needs more than its number."""
        if not (position.stage or position.caps):
            return None
        difficulties = self.difficulties(position.round)
        return position.model_dump(mode="json") | {"difficulties": difficulties}

    def _foresee(self, round: int) -> None:
        until = min(round, self.curriculum.settings.rounds)
        while not self.stop and (known := self.begun + len(self._foreseen)) < until:
            measured = self._measured if known == self.begun else ()
            position, decisions = self.curriculum.after(self.state(known), measured)
            if position is None:
                self.stop = decisions[0]
            else:
                self._foreseen.append((position, decisions))
