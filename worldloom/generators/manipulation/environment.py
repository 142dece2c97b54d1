"""One episode at a table."""

import random

from worldloom.core.abilities import HasExpert, HasState
from worldloom.core.environment import Outcome
from worldloom.core.observations import Observation
from worldloom.core.settings import Json
from worldloom.generators.manipulation.actions import action, read_action
from worldloom.generators.manipulation.expert import next_action
from worldloom.generators.manipulation.scene import ManipulationScene
from worldloom.generators.manipulation.spec import Arrangement
from worldloom.generators.manipulation.tasks import is_solved, progress

_LONGEST_PLAN = 14
_NOISY_SHARE, _NOISE = 0.3, 15  # the share of random actions that are off, and by how many mm


class ManipulationEnvironment(HasState, HasExpert):
    scene: ManipulationScene

    def __init__(self, scene: ManipulationScene, instance: Json, seed: int) -> None:
        super().__init__(scene, instance, seed)
        start, names = Arrangement(**instance["start"]), [t.name for t in scene.table.things]
        if set(start.poses) != set(names) or not set(start.held) <= set(names):
            raise ValueError(f"the instance's things should be {', '.join(names)}")
        self._state = start.state

    def observe(self) -> Observation:
        return self.scene.show(self._state)

    def step(self, action: str) -> Outcome:
        table, before = self.scene.table, Arrangement.of(self._state)
        self._state = self.scene.after(self._state, action)
        after = Arrangement.of(self._state)
        reward = progress(table, after) - progress(table, before) - self.scene.settings.action_cost
        solved = is_solved(table, after)
        return Outcome(reward, ended=solved, success=solved)

    def state(self) -> str:
        return self._state

    def expert_actions(self) -> list[str]:
        """Each action is tried before the next is chosen. It gives up if it goes in a circle."""
        table, state, plan = self.scene.table, self._state, dict[str, str]()
        while state not in plan and len(plan) < _LONGEST_PLAN:
            if is_solved(table, now := Arrangement.of(state)):
                break
            plan[state] = next_action(table, now)
            state = self.scene.after(state, plan[state])
        return list(plan.values())

    def random_actions(self, rng: random.Random, count: int) -> list[str]:
        """Uniform points would nearly all miss, so these aim at something, some with noise."""
        state, chosen = self._state, list[str]()
        while len(chosen) < count and (choices := self.scene.actions_at(state)):
            skill, points = read_action(rng.choice(choices))
            noise = _NOISE if rng.random() < _NOISY_SHARE else 0
            noisy = [[part + rng.randint(-noise, noise) for part in point] for point in points]
            chosen.append(action(skill, *noisy))
            state = self.scene.after(state, chosen[-1])
        return chosen
