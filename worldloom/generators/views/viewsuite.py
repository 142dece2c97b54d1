"""Tasks as the lines of ViewSuite's `interactive_view_planning` files have them."""

import numpy as np

from worldloom.core.settings import Json
from worldloom.generators.views.motion import Pose, Rig, pose_key
from worldloom.generators.views.settings import Tolerance, length_of
from worldloom.render.camera import matrix_pose

LETTERS = {
    "move_forward": "w",
    "move_backward": "s",
    "move_left": "a",
    "move_right": "d",
    "move_up": "y",
    "move_down": "h",
    "turn_left": "q",
    "turn_right": "e",
    "look_up": "r",
    "look_down": "f",
    "rotate_ccw": "t",
    "rotate_cw": "g",
}
_NAMES = {letter: name for name, letter in LETTERS.items()}


def read_task(line: Json, rig: Rig, tolerance: Tolerance) -> tuple[str, Json]:
    """The name of a line's scene, and its instance. Raises ValueError if the line is invalid."""
    if not isinstance(scene := line.get("scene_id"), str):
        raise ValueError("the line has no `scene_id`")
    solution = _solution(line.get("gt_action_seq"), rig)
    start, target = rig.load(_pose(line, "init_view")), _pose(line, "target_view")
    end = rig.follow(start, solution)
    if tolerance.for_solution(len(solution)).separation(end, target) > 1:
        raise ValueError(
            "`gt_action_seq` does not lead to the target view; set the environment's `step`, "
            "`turn` and `snap` to those that the file was made with"
        )
    if pose_key(end) == pose_key(target):
        target = end  # free of the matrix's rounding errors
    task = {"start": list(start), "target": list(target), "solution": solution}
    return scene, task | {"length": length_of(start, target)}


def _solution(logged: object, rig: Rig) -> list[str]:
    if not isinstance(logged, list) or not logged:
        raise ValueError(
            "the line has no `gt_action_seq`; give the interactive_view_planning files"
        )
    actions = [_NAMES.get(str(action), str(action)) for action in logged]
    for action in actions:
        if action not in rig.actions:
            hint = "; set `roll: true`" if action in LETTERS else ""
            raise ValueError(f"'{action[:40]}' in `gt_action_seq` is not an action{hint}")
    return actions


def _pose(line: Json, view: str) -> Pose:
    key = f"image_detail.{view}.c2w_extrinsics"
    try:
        matrix = np.array(line["image_detail"][view]["c2w_extrinsics"], float)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"the line has no matrix at `{key}`") from error
    if matrix.shape != (4, 4) or not (np.abs(matrix) < 1e9).all() or not _is_rigid(matrix):
        raise ValueError(f"`{key}` is not a 4×4 camera-to-world matrix")
    return matrix_pose(matrix)


def _is_rigid(matrix: np.ndarray) -> bool:
    rotation = matrix[:3, :3]
    is_orthonormal = np.allclose(rotation @ rotation.T, np.eye(3), atol=1e-2)
    return bool(is_orthonormal and np.linalg.det(rotation) > 0)
