"""One episode of navigation."""

from worldloom.core.abilities import HasExpert, HasState
from worldloom.core.environment import Outcome
from worldloom.core.observations import Observation, joined
from worldloom.core.settings import Json
from worldloom.generators.navigation.scene import NavigationScene
from worldloom.generators.navigation.walking import MOVES


class NavigationEnvironment(HasState, HasExpert):
    scene: NavigationScene

    def __init__(self, scene: NavigationScene, instance: Json, seed: int) -> None:
        super().__init__(scene, instance, seed)
        self._stance = scene.floor.stance(instance["start"])
        self._moves = scene.moves_to(tuple(instance["targets"]))
        if self._stance.cell not in self._moves:
            raise ValueError("no path leads from the instance's start to a target")
        self._was_blocked = False

    def opening(self) -> Observation:
        return joined(f"Instruction: {self.instance['instruction']}\n", self.observe())

    def observe(self) -> Observation:
        notice = "Your last move was blocked.\n" * self._was_blocked
        return joined(notice, self.scene.show(self.state()))

    def step(self, action: str) -> Outcome:
        before, self._stance = self._stance, self.scene.floor.after(self._stance, action)
        self._was_blocked = action in MOVES and self._stance == before
        moves_left = self._moves[self._stance.cell]
        arrived = moves_left == 0
        reward = self.scene.settings.success_reward * arrived
        return Outcome(reward, ended=arrived, success=arrived, measures={"moves_left": moves_left})

    def state(self) -> str:
        return self.scene.state_of(self._stance)

    def expert_actions(self) -> list[str]:
        return self.scene.floor.route(self._stance, self._moves)
