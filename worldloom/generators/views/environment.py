"""One episode of view planning."""

from worldloom.core.abilities import Answers, HasExpert, HasState
from worldloom.core.environment import Outcome, is_answer
from worldloom.core.observations import Observation, joined
from worldloom.core.settings import Json
from worldloom.generators.views.motion import Pose, pose_key
from worldloom.generators.views.poses import answer_text, parse_answer, pose_text, state_of
from worldloom.generators.views.scene import ViewScene
from worldloom.render.camera import pose_error

_EXACT_SEARCH = 8  # actions; beyond it a search takes longer than an episode


class ViewEnvironment(HasState, HasExpert, Answers):
    scene: ViewScene

    def __init__(self, scene: ViewScene, instance: Json, seed: int) -> None:
        super().__init__(scene, instance, seed)
        self._start = self._pose = tuple(instance["start"])
        self._target = tuple(instance["target"])
        self._tolerance = scene.settings.tolerance.for_solution(len(instance["solution"]))
        self._submits = scene.settings.ending == "submit"

    def opening(self) -> Observation:
        scene, tolerance = self.scene, self._tolerance
        return joined(
            joined("Target view: ", scene.show(state_of(self._target))),
            joined("Your view: ", scene.show(self.state())),
            f"Your pose: {pose_text(self._pose)}",
            scene.overview(),
            f"Tolerance: {tolerance.metres:g} m and {tolerance.degrees:g}°",
            separator="\n",
        )

    def observe(self) -> Observation:
        view = self.scene.show(self.state())
        return joined("Your view: ", view, f"\nYour pose: {pose_text(self._pose)}")

    def step(self, action: str) -> Outcome:
        if is_answer(action):
            answer = parse_answer(action)
            assert answer is not None
            return self._graded(answer)
        self._pose = self.scene.rig.after(self._pose, action)
        if not self._submits and self._passes(self._pose):
            return self._graded(self._pose)
        return Outcome()

    def state(self) -> str:
        return state_of(self._pose)

    def answer_here(self) -> str | None:
        return answer_text(self._pose) if self._submits else None

    def expert_actions(self) -> list[str]:
        rig, solution = self.scene.rig, self.instance["solution"]
        pose, here = self._start, pose_key(self._pose)
        for done in range(len(solution) + 1):
            if pose_key(pose) == here:
                return solution[done:]
            pose = rig.follow(pose, solution[done : done + 1])
        exact = rig.shortest(self._pose, self._target, _EXACT_SEARCH)
        return self._approach() if exact is None else exact

    def _approach(self) -> list[str]:
        """Face as the target does, then close in. This ends within half a step on each axis."""
        rig, target = self.scene.rig, self._target
        facing = rig.shortest(self._pose, (*self._pose[:3], *target[3:]), _EXACT_SEARCH)
        actions = facing or []
        pose = rig.follow(self._pose, actions)

        def error(pose: Pose) -> float:
            metres, degrees = pose_error(pose, target)
            return metres / rig.step + degrees / rig.turn

        while True:
            action, following = min(rig.successors(pose), key=lambda step: error(step[1]))
            if error(following) > error(pose) - 1e-6:
                return actions
            actions.append(action)
            pose = following

    def _passes(self, pose: Pose) -> bool:
        return self._tolerance.separation(pose, self._target) <= 1

    def _graded(self, pose: Pose) -> Outcome:
        success = self._passes(pose)
        shaped = self.scene.settings.shaping * self._tolerance.closeness(pose, self._target)
        metres, degrees = pose_error(pose, self._target)
        metrics = {"position_error": metres, "rotation_error": degrees}
        return Outcome(success + shaped, ended=True, success=success, measures=metrics)
