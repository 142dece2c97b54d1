"""A horizon that grows when it limits success, and shrinks when its last turns bring none."""

import math
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field

from worldloom.core.settings import Count, Share
from worldloom.curricula.history import Outcomes
from worldloom.curricula.horizons import Growing

_SIGNIFICANT = 1.96  # standard errors; a horizon that holds is tested again in every round
_FEWEST_EPISODES = 3  # fewer episodes than this show no pattern
_NEARLY_ALL = 0.8


class Tally(NamedTuple):
    """Episodes at one horizon, and the probe's at a longer one. Tallies add up."""

    episodes: int = 0
    groups: int = 0
    successes: int = 0
    late: int = 0  # successes in the last quarter of the turns
    cut_off: int = 0  # failures that took every turn
    probe_episodes: int = 0
    probe_groups: int = 0
    probe_successes: int = 0
    probe_late: int = 0
    probe_beyond: int = 0  # successes that took more turns than the shorter horizon has

    @classmethod
    def of(cls, outcomes: Outcomes, turns: int) -> Self:
        # An episode that began before the horizon grew says nothing about the present one.
        plain = outcomes.take(outcomes.horizons == turns)
        probe = outcomes.take(outcomes.horizons > turns)
        cut_off = (~plain.successes & (plain.turns >= plain.horizons)).sum()
        beyond = (probe.successes & (probe.turns > turns)).sum()
        return cls(*map(int, (*_counts(plain), cut_off, *_counts(probe), beyond)))


def _counts(outcomes: Outcomes) -> tuple[int, ...]:
    late = outcomes.successes & (4 * outcomes.turns > 3 * outcomes.horizons)
    groups = len(np.unique(outcomes.groups))
    return len(outcomes.tasks), groups, outcomes.successes.sum(), late.sum()


class Adaptive(Growing):
    """Starts at `min`. Grows if a probe at `max` wins, or if successes crowd the last turns.

    It shrinks by a quarter if nearly no success needs those turns.
    """

    step: Count | None = None
    """The turns that it grows by. By default half of those that it has."""
    probe: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    """The share of the groups that runs at `max`. At 0, a horizon with no success never grows."""
    crowding: Share = 0.3
    """It grows if this part of the successes comes in the last quarter of the turns."""
    gain: Share = 0.05
    """The least rise in the success rate that is worth a longer horizon."""
    episodes: Count = 20
    """The fewest that it decides on."""
    window: Count = 3
    """How many of the latest rounds at one horizon are taken together."""

    def value(self, index: int) -> int:
        return self.min

    def grown(self, turns: int) -> int:
        return min(turns + (self.step or math.ceil(turns / 2)), self.max)

    def shrunk(self, turns: int) -> int:
        return max(3 * turns // 4, self.min)

    def why_shrink(self, tally: Tally, turns: int) -> str | None:
        """Far fewer late successes than `gain`, so that the probe does not win the turns back."""
        needed = tally.late + tally.probe_beyond
        if turns == self.min or tally.successes < 2 * self.episodes:
            return None
        if needed >= self.gain / 4 * (tally.episodes + tally.probe_episodes):
            return None
        return f"only {needed} of {tally.successes} successes needed over {3 * turns // 4} turns"

    def judge(self, tally: Tally, turns: int) -> tuple[bool, str]:
        """Whether to grow, and why."""
        if tally.episodes < self.episodes:
            return False, f"{tally.episodes} episodes are too few to judge by"
        compared = (
            f"at {self.max} turns {tally.probe_successes} of {tally.probe_episodes} succeeded, "
            f"and at {turns} turns {tally.successes} of {tally.episodes}"
        )
        if self._probe_wins(tally):
            return True, f"the probe won: {compared}"
        if not tally.cut_off or tally.cut_off < self.gain * tally.episodes:
            return False, f"only {tally.cut_off} of {tally.episodes} episodes ran out of turns"
        late = f"{tally.late} of {tally.successes} successes came in the last quarter of the turns"
        if tally.late < max(_FEWEST_EPISODES, self.crowding * tally.successes):
            lost = f", and the probe did not win: {compared}" if tally.probe_episodes else ""
            return False, (f"only {late}" if tally.successes else "nothing succeeded") + lost
        if tally.probe_late >= max(_FEWEST_EPISODES, _NEARLY_ALL * tally.probe_successes):
            return False, f"{late}, but the agent fills any horizon: {compared}"
        if self.episodes <= tally.probe_episodes and self._beyond(tally) < self.gain:
            needed = f"{tally.probe_beyond} of {tally.probe_episodes}"
            return False, f"{late}, but further turns helped only {needed} episodes of the probe"
        return True, late

    def _probe_wins(self, tally: Tally) -> bool:
        if tally.probe_beyond < _FEWEST_EPISODES:
            return False
        rise = tally.probe_successes / tally.probe_episodes - tally.successes / tally.episodes
        rate = (tally.successes + tally.probe_successes) / (tally.episodes + tally.probe_episodes)
        # The episodes of a group share their task, so it is groups that count as trials.
        error = math.sqrt(rate * (1 - rate) * (1 / tally.groups + 1 / tally.probe_groups))
        return min(rise, self._beyond(tally)) >= self.gain and rise > _SIGNIFICANT * error

    def _beyond(self, tally: Tally) -> float:
        return tally.probe_beyond / tally.probe_episodes
