"""What every layout of posed photographs is read into, and reading the files that they share."""

import re
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from worldloom.core.errors import InputError
from worldloom.core.util.text import decode_text
from worldloom.render.mesh_files.refusals import damaged
from worldloom.render.mesh_files.sidecars import Read, read_named

# Neighbouring frames of a video add little, and a ScanNet room has thousands.
MOST_FRAMES = 300

T = TypeVar("T")


class Shot(NamedTuple):
    """One photograph. Its paths lie within the recording."""

    photo: str
    pose: np.ndarray | None  # (4, 4), as the file has it; None where tracking was lost
    camera: np.ndarray  # (3, 3), in pixels
    depth: str | None = None
    width: float | None = None  # of the image that `camera` describes, if the layout says


class Layout(NamedTuple):
    """A recording's photographs by their numbers, and how its layout means them."""

    shots: dict[int, Shot]
    intrinsics: str  # where they come from, for messages
    depth_camera: np.ndarray | None = None  # (3, 3), if there is depth
    depth_scale: float = 1000.0  # values in a metre
    has_opengl_axes: bool = False
    has_up_axis: bool = False


class Folder:
    """The files of one recording, whose names may have any letter case."""

    def __init__(self, name: str, read: Read, files: Sequence[str]) -> None:
        self.name = name
        self.paths = {path.lower(): path for path in sorted(files)}
        self._read = read

    def bytes(self, path: str) -> bytes:
        try:
            return read_named(self.paths.get(path.lower(), path), self._read)
        except InputError as error:
            raise InputError(f"{self.name}/{error}") from error

    def text(self, path: str) -> str:
        return decode_text(self.bytes(path), f"{self.name}/{path}")

    def numbered(self, pattern: str) -> dict[int, str]:
        """The paths that match, by the number in the pattern's group."""
        matches = ((re.fullmatch(pattern, key), path) for key, path in self.paths.items())
        return {int(match[1]): path for match, path in matches if match}

    def numbers(self, path: str, words: Sequence[str]) -> np.ndarray:
        """Some words of a file as numbers."""
        try:
            return np.array([float(word) for word in words])
        except ValueError as error:
            remedy = "write only numbers such as -0.25, with spaces between them"
            word = str(error).partition(": ")[2][:40]
            raise InputError(f"{self.name}/{path}: {word} is not a number; {remedy}") from error

    def matrix(self, path: str, *sides: int) -> np.ndarray:
        # Windows' C library prints infinity and NaN as 1.#INF, 1.#IND and 1.#QNAN.
        numbers = self.numbers(path, re.sub(r"1\.#\w+", "inf", self.text(path)).split())
        for side in sides:
            if len(numbers) == side * side:
                return numbers.reshape(side, side)
        raise damaged(f"{self.name}/{path}", f"it holds {len(numbers)} numbers, not a 4×4 matrix")

    def camera(self, path: str, matrix: np.ndarray | None = None) -> np.ndarray:
        """A pinhole camera's matrix, which is by default the whole of the file."""
        camera = (self.matrix(path, 3, 4) if matrix is None else matrix)[:3, :3].copy()
        if not (np.abs(camera) < 1e6).all() or min(camera[0, 0], camera[1, 1]) < 10:
            raise damaged(f"{self.name}/{path}", "it is not a pinhole camera's matrix in pixels")
        return camera

    def pose(self, path: str, matrix: np.ndarray | None = None) -> np.ndarray | None:
        """As for `camera`. None where tracking was lost."""
        pose = self.matrix(path, 4) if matrix is None else matrix
        if not np.isfinite(pose).all():
            return None
        rotation = pose[:3, :3]
        is_rotation = np.abs(pose).max() < 1e12 and np.allclose(
            rotation.T @ rotation, np.eye(3), atol=0.02
        )
        if not (is_rotation and np.linalg.det(rotation) > 0 and np.allclose(pose[3], [0, 0, 0, 1])):
            raise InputError(
                f"{self.name}/{path}: this is not a rotation and a translation; "
                "write the camera-to-world matrix row by row, ending in 0 0 0 1"
            )
        return pose


def thinned(frames: Sequence[T]) -> Sequence[T]:
    """At most MOST_FRAMES, evenly spaced."""
    return frames[:: max(1, -(-len(frames) // MOST_FRAMES))]


def pinhole(fx: float, fy: float, cx: float, cy: float) -> np.ndarray:
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])


def rigid(position: Sequence[float], quaternion: Sequence[float]) -> np.ndarray:
    """The 4×4 matrix of a translation and a quaternion whose w is last. NaN if that is no pose."""
    from scipy.spatial.transform import Rotation  # slow to import

    if not (np.isfinite([*position, *quaternion]).all() and np.linalg.norm(quaternion) > 0.5):
        return np.full((4, 4), np.nan)
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_quat(quaternion).as_matrix(), position
    return matrix
