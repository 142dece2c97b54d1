"""A folder of posed RGB-D frames in the layout of a ScanNet export."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from worldloom.core.errors import InputError
from worldloom.core.util.text import decode_text
from worldloom.render.mesh_files.refusals import damaged
from worldloom.render.mesh_files.sidecars import Read, decode_image, read_named, rgb_pixels

# Neighbouring frames of a video add little, and a ScanNet room has thousands.
MOST_FRAMES = 300

_FRAME_FILES = {
    "color": re.compile(r"colou?r/(\d+)\.(?:jpe?g|png)"),
    "depth": re.compile(r"depth/(\d+)\.png"),
    "pose": re.compile(r"pose/(\d+)\.txt"),
}
_LAYOUT = (
    "an RGB-D folder holds color/N.jpg, depth/N.png and pose/N.txt for each frame N, "
    "and intrinsic/intrinsic_color.txt and intrinsic/intrinsic_depth.txt"
)


class Frame(NamedTuple):
    colour: np.ndarray  # (H, W, 3) uint8, as the depth camera would see it
    depth: np.ndarray  # (H, W) uint16; 0 where nothing was measured


class Recording:
    """The frames that have a pose, thinned evenly to at most MOST_FRAMES."""

    def __init__(self, name: str, read: Read, files: Sequence[str]) -> None:
        self.name = name
        self._read = read
        paths = {path.lower(): path for path in sorted(files)}
        self._paths = {kind: self._numbered(kind, paths) for kind in _FRAME_FILES}
        self._colour_camera = self._camera("intrinsic/intrinsic_color.txt", paths)
        self.depth_camera = self._camera("intrinsic/intrinsic_depth.txt", paths)
        poses = {number: self._pose(self._paths["pose"][number]) for number in self._chosen()}
        self.poses = {number: pose for number, pose in poses.items() if pose is not None}
        if not self.poses:
            raise InputError(f"{name}: every pose is marked as lost (-inf); track the camera again")

    def frame(self, number: int) -> Frame:
        """The images of one of the frames in `poses`."""
        depth = self._depth(self._paths["depth"][number])
        return Frame(self._colour(self._paths["color"][number], depth.shape), depth)

    def depths(self) -> Iterator[np.ndarray]:
        """The depth image of each frame in `poses`."""
        shape = None
        for path in (self._paths["depth"][number] for number in self.poses):
            depth = self._depth(path)
            if depth.shape != (shape := shape or depth.shape):
                raise InputError(
                    f"{self.name}/{path}: its size differs from the first depth image's; "
                    "save all in the size that intrinsic_depth.txt describes"
                )
            yield depth

    def _numbered(self, kind: str, paths: dict[str, str]) -> dict[int, str]:
        matches = ((_FRAME_FILES[kind].fullmatch(key), path) for key, path in paths.items())
        numbered = {int(match[1]): path for match, path in matches if match}
        if not numbered:
            raise InputError(f"{self.name}: it has no frames in {kind}/; {_LAYOUT}")
        return numbered

    def _chosen(self) -> list[int]:
        """Exports often skip frames of one kind only, so the depth images set the frames."""
        numbers = sorted(self._paths["depth"])
        for kind in ("color", "pose"):
            if missing := [number for number in numbers if number not in self._paths[kind]]:
                raise InputError(
                    f"{self.name}: {kind}/ lacks frame {missing[0]} "
                    f"({len(missing)} of {len(numbers)} frames are missing); {_LAYOUT}"
                )
        return numbers[:: -(-len(numbers) // MOST_FRAMES)]

    def _bytes(self, path: str) -> bytes:
        try:
            return read_named(path, self._read)
        except InputError as error:
            raise InputError(f"{self.name}/{error}") from error

    def _matrix(self, path: str, *sides: int) -> np.ndarray:
        place = f"{self.name}/{path}"
        # Windows' C library prints infinity and NaN as 1.#INF, 1.#IND and 1.#QNAN.
        text = re.sub(r"1\.#\w+", "inf", decode_text(self._bytes(path), place))
        try:
            numbers = np.array([float(word) for word in text.split()])
        except ValueError as error:
            remedy = "write only numbers such as -0.25, with spaces between them"
            word = str(error).partition(": ")[2][:40]
            raise InputError(f"{place}: {word} is not a number; {remedy}") from error
        for side in sides:
            if len(numbers) == side * side:
                return numbers.reshape(side, side)
        raise damaged(place, f"it holds {len(numbers)} numbers, not a 4×4 matrix")

    def _camera(self, path: str, paths: dict[str, str]) -> np.ndarray:
        if path not in paths:
            raise InputError(f"{self.name}: {path} is missing; {_LAYOUT}")
        camera = self._matrix(paths[path], 3, 4)[:3, :3].copy()
        if not (np.abs(camera) < 1e6).all() or min(camera[0, 0], camera[1, 1]) < 10:
            raise damaged(f"{self.name}/{path}", "it is not a pinhole camera's matrix in pixels")
        return camera

    def _pose(self, path: str) -> np.ndarray | None:
        """None where tracking was lost."""
        pose = self._matrix(path, 4)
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

    def _depth(self, path: str) -> np.ndarray:
        image = decode_image(self.name, f"frame {path}", self._bytes(path))
        if not image.mode.startswith("I"):
            raise InputError(
                f"{self.name}/{path}: this is an 8-bit image; "
                "save depth as 16-bit grey PNG in millimetres"
            )
        return np.array(image, dtype=np.uint16)

    def _colour(self, path: str, shape: tuple[int, ...]) -> np.ndarray:
        """ScanNet's two cameras share a centre, so a pixel's place follows from the intrinsics."""
        pixels = rgb_pixels(decode_image(self.name, f"frame {path}", self._bytes(path)))
        colour, depth = self._colour_camera, self.depth_camera
        for axis, along in ((0, 1), (1, 0)):
            size = pixels.shape[axis]
            if not 0.35 < colour[along, 2] / size < 0.65:
                raise InputError(
                    f"{self.name}/{path}: intrinsic_color.txt describes images of another size; "
                    "scale it along with the frames"
                )
            rays = (np.arange(shape[axis]) - depth[along, 2]) / depth[along, along]
            places = np.rint(rays * colour[along, along] + colour[along, 2]).astype(int)
            pixels = pixels.take(places, axis=axis, mode="clip")
        return pixels
