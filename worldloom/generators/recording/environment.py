"""One episode in a recording."""

from worldloom.core.abilities import HasExpert, HasState
from worldloom.core.environment import Outcome
from worldloom.core.observations import Observation, joined
from worldloom.core.settings import Json
from worldloom.generators.recording.scene import RecordingScene


class RecordingEnvironment(HasState, HasExpert):
    scene: RecordingScene

    def __init__(self, scene: RecordingScene, instance: Json, seed: int) -> None:
        super().__init__(scene, instance, seed)
        self._state, self._target = (scene.states[instance[end]] for end in ("start", "target"))

    def opening(self) -> Observation:
        return joined("Target photograph: ", self.scene.show(self._target), "\n", self.observe())

    def observe(self) -> Observation:
        return joined("Your photograph: ", self.scene.show(self._state))

    def step(self, action: str) -> Outcome:
        [(self._state, _)] = self.scene.outcomes(self._state, action)
        has_arrived = self._state == self._target
        return Outcome(float(has_arrived), ended=has_arrived, success=has_arrived)

    def state(self) -> str:
        return self._state

    def expert_actions(self) -> list[str]:
        ahead = self.instance["target"] - self.scene.position(self._state)
        return ["next_photo"] * ahead + ["previous_photo"] * -ahead
