"""A folder of posed photographs, with depth images if its layout has them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from worldloom.core.errors import InputError
from worldloom.render.mesh_files.sidecars import Read, decode_image, rgb_pixels
from worldloom.render.scans.layouts import read_layout
from worldloom.render.scans.layouts.layout import Folder

_NO_READING = 65535  # in 7-Scenes; the other layouts write 0


class Frame(NamedTuple):
    colour: np.ndarray  # (H, W, 3) uint8, as the depth camera would see it
    depth: np.ndarray  # (H, W) uint16; 0 where nothing was measured


class Recording:
    """The frames that have a pose, by their numbers. A long recording is thinned evenly."""

    def __init__(self, name: str, read: Read, files: Sequence[str]) -> None:
        self.name = name
        self._folder = Folder(name, read, files)
        self.layout = read_layout(self._folder)
        self.shots = self.layout.shots
        self.poses = {n: shot.pose for n, shot in self.shots.items() if shot.pose is not None}
        if not self.poses:
            raise InputError(f"{name}: every pose is marked as lost (-inf); track the camera again")

    @property
    def depth_camera(self) -> np.ndarray:
        assert self.layout.depth_camera is not None
        return self.layout.depth_camera

    def photo(self, number: int) -> tuple[Image.Image, np.ndarray]:
        """A frame's photograph, and its camera's matrix at that size."""
        shot = self.shots[number]
        image = decode_image(self.name, f"frame {shot.photo}", self._folder.bytes(shot.photo))
        scale = image.width / (shot.width or image.width)  # photographs are often scaled down later
        camera = shot.camera * [[scale], [scale], [1]]
        if not all(0.35 < camera[axis, 2] / image.size[axis] < 0.65 for axis in (0, 1)):
            intrinsics = self.layout.intrinsics.replace("_depth", "_color")
            raise InputError(
                f"{self.name}/{shot.photo}: {intrinsics} describes images of another size; "
                "scale it along with the frames"
            )
        return image, camera

    def frame(self, number: int) -> Frame:
        """The images of one of the frames in `poses`, if the layout has depth."""
        depth, (image, camera) = self._depth(number), self.photo(number)
        return Frame(resampled(rgb_pixels(image), camera, self.depth_camera, depth.shape), depth)

    def depths(self) -> Iterator[np.ndarray]:
        """The depth image of each frame in `poses`."""
        shape = None
        for number in self.poses:
            depth = self._depth(number)
            if depth.shape != (shape := shape or depth.shape):
                raise InputError(
                    f"{self.name}/{self.shots[number].depth}: its size differs from the first "
                    f"depth image's; save all in the size that {self.layout.intrinsics} describes"
                )
            yield depth

    def _depth(self, number: int) -> np.ndarray:
        path = self.shots[number].depth
        assert path is not None
        return decode_depth(self.name, path, self._folder.bytes(path))


def decode_depth(name: str, path: str, data: bytes) -> np.ndarray:
    """(H, W) uint16, with 0 where nothing was measured."""
    image = decode_image(name, f"frame {path}", data)
    if not image.mode.startswith("I"):
        raise InputError(
            f"{name}/{path}: this is an 8-bit image; save depth as 16-bit grey PNG in millimetres"
        )
    depth = np.array(image, dtype=np.uint16)
    depth[depth == _NO_READING] = 0
    return depth


def resampled(
    pixels: np.ndarray, camera: np.ndarray, other: np.ndarray, shape: Sequence[int]
) -> np.ndarray:
    """An image as another camera with the same centre would see it, as a depth camera does."""
    for axis, along in ((0, 1), (1, 0)):
        rays = (np.arange(shape[axis]) - other[along, 2]) / other[along, along]
        places = np.rint(rays * camera[along, along] + camera[along, 2]).astype(int)
        pixels = pixels.take(places, axis=axis, mode="clip")
    return pixels
