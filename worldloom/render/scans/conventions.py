"""Finding the convention in which an RGB-D recording's frames agree with each other.

Files do not say how their poses and depth values are meant. Each candidate convention is tested
by reprojection: points that one frame measured must lie on the surface that another frame
measured, or be hidden behind it. A point in front of that surface is a contradiction.
"""

import itertools
import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from worldloom.core.errors import InputError
from worldloom.render.mesh_files.placement import METRES
from worldloom.render.scans.recording import Recording

# Each turns OpenCV's camera axes into the file's.
_CAMERA_AXES = {
    "X right, Y down, Z forward": np.eye(3),  # OpenCV, ScanNet
    "X right, Y up, Z back": np.diag([1, -1, -1]),  # OpenGL, Blender, ARKit, Habitat
    "X left, Y up, Z forward": np.diag([-1, -1, 1]),  # PyTorch3D
    "X forward, Y left, Z up": np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]]),  # ROS
    "X forward, Y right, Z down": np.array([[0, 0, 1], [1, 0, 0], [0, 1, 0]]),  # AirSim
}
# Depth values per metre: ScanNet, TUM, Matterport, Replica, 0.1 mm, 2D-3D-S, KITTI, centimetres.
_DEPTH_SCALES = (1000.0, 5000.0, 4000.0, 6553.5, 10_000.0, 512.0, 256.0, 100.0)
# If one of these fits best, either the depth or the poses have an unknown scale, and
# reprojection cannot tell which. The first four are poses in mm, cm, inches and feet.
_OTHER_SCALES = (1, 10, 25.4, 304.8, 170, 400, 650, 800, 1250, 1600, 2000, 2500, 3200, 8000, 13_000)

_TOLERANCE = 0.05  # of the depth; sensor noise and tracking drift stay below this
_MOST_CONTRADICTED = 0.15  # of all compared points
_MOST_CONTRADICTED_IN_FRAME = 0.3
_MOST_DROPPED_FRAMES = 0.2
_REFERENCE_FRAMES = 24  # every frame is compared with these
_TRIAL_PAIRS = 48  # on which the conventions are compared
_GRID = (12, 16)  # points taken from each frame
_DEPTH_WIDTH = 160  # pixels; wider depth images are subsampled

_log = logging.getLogger("worldloom")


class Convention(NamedTuple):
    """How a recording's poses and depth values are meant. The default is ScanNet's."""

    axes: str = next(iter(_CAMERA_AXES))
    world_to_camera: bool = False
    depth_scale: float = _DEPTH_SCALES[0]
    along_rays: bool = False  # depth is the distance from the camera, not from its image plane

    def __str__(self) -> str:
        direction = "world-to-camera" if self.world_to_camera else "camera-to-world"
        along = ", measured along each ray" if self.along_rays else ""
        return (
            f"{direction} poses with {self.axes}, "
            f"and {self.depth_scale:g} depth units a metre{along}"
        )

    def camera_to_world(self, poses: np.ndarray) -> np.ndarray:
        """The file's (N, 4, 4) poses as camera-to-world matrices with OpenCV's axes."""
        poses = np.linalg.inv(poses) if self.world_to_camera else poses.copy()
        poses[:, :3, :3] = poses[:, :3, :3] @ _CAMERA_AXES[self.axes]
        return poses

    def planar_depth(self, depth: np.ndarray, camera: np.ndarray) -> np.ndarray:
        """Depth images with their values measured along the camera's Z."""
        if not self.along_rays:
            return depth
        rays = _rays(camera, *np.indices(depth.shape[-2:]))
        return np.rint(depth / np.linalg.norm(rays, axis=-1)).astype(depth.dtype)


def usual_convention(recording: Recording) -> Convention:
    """The convention that a recording's layout specifies."""
    axes = [*_CAMERA_AXES][recording.layout.has_opengl_axes]
    return Convention(axes, depth_scale=recording.layout.depth_scale)


def pose_conventions() -> list[Convention]:
    """Every way in which poses may be meant, the most usual first."""
    return _candidates(_DEPTH_SCALES[:1])


def check_depth(recording: Recording, scale: float) -> tuple[Convention, dict[int, np.ndarray]]:
    """The convention of an RGB-D recording, and the poses of the frames that agree in it.

    These are camera-to-world matrices in metres. `scale` is the metres in one unit of the files'.
    """
    poses, numbers = np.array(list(recording.poses.values())), list(recording.poses)
    poses[:, :3, 3] *= scale
    comparison = FrameComparison(recording, poses)
    convention = comparison.best_convention()
    poses = convention.camera_to_world(poses)
    path = poses[:, :3, 3]
    if len(path) > 1 and (step := np.median(np.linalg.norm(np.diff(path, axis=0), axis=1))) > 10:
        units = next(units for units, metres in METRES.items() if metres == scale)
        raise InputError(
            f"{recording.name}: read in {units}, its camera jumps {step:,.0f} m between frames; "
            "declare the `units` of its poses, such as `units: mm`"
        )
    return convention, {numbers[i]: poses[i] for i in comparison.consistent_frames(convention)}


class FrameComparison:
    """Compares the frames of a recording. Frames are given by their position in `poses`."""

    def __init__(self, recording: Recording, poses: np.ndarray) -> None:
        self._name, self._numbers, self._poses = recording.name, list(recording.poses), poses
        self._usual, self._intrinsics = usual_convention(recording), recording.layout.intrinsics
        images = recording.depths()
        first = next(images)
        step = -(-first.shape[1] // _DEPTH_WIDTH)
        depths = np.stack([d[::step, ::step].copy() for d in itertools.chain([first], images)])
        self._camera = recording.depth_camera / [[step], [step], [1]]
        self._depths = {
            along: Convention(along_rays=along).planar_depth(depths, self._camera)
            for along in (False, True)
        }
        sides = zip(depths.shape[1:], _GRID, strict=True)
        lines = [((np.arange(count) + 0.5) * side / count).astype(int) for side, count in sides]
        self._rows, self._columns = (each.ravel() for each in np.meshgrid(*lines))
        self._pairs = _pairs(poses)

    def best_convention(self) -> Convention:
        """The most usual convention that fits about as well as any, or else the layout's own."""
        pairs = self._pairs[_spread(len(self._pairs), _TRIAL_PAIRS)]
        pairs = np.vstack([pairs, pairs[:, ::-1]])
        if not len(pairs) or self._error(self._usual, pairs) < 0.1:
            return self._usual
        known, others = _candidates(_DEPTH_SCALES, (False, True)), _candidates(_OTHER_SCALES)
        errors = {each: self._error(each, pairs) for each in known + others}
        fittest = min(errors, key=errors.__getitem__)
        # A camera that only turns tells nothing of scale: its frames agree as well at infinity.
        if self._error(fittest._replace(depth_scale=0), pairs) <= _about(errors[fittest]):
            errors = {
                each: errors[each] for each in known if each.depth_scale == self._usual.depth_scale
            }
        least = min(errors.values())
        if least > 0.5 or errors[self._usual] < 1.5 * least:
            return self._usual
        best = next(each for each, error in errors.items() if error <= _about(least))
        if best in others:
            raise InputError(
                f"{self._name}: its frames agree only if its poses are scaled by about "
                f"{best.depth_scale / 1000:g}, or its depth has about {best.depth_scale:g} units a "
                "metre; declare the `units` of its poses, or save poses in metres and depth in "
                "millimetres"
            )
        return best

    def consistent_frames(self, convention: Convention) -> list[int]:
        """All frames but a few that contradict the rest. Raises InputError if too many do."""
        count = len(self._poses)
        compared, contradicted = np.zeros((2, count, count))
        for chunk in np.array_split(self._pairs, len(self._pairs) // 500 + 1):
            for pairs in (chunk, chunk[:, ::-1]):
                gaps = self._gaps(convention, pairs)
                compared[tuple(chunk.T)] += (gaps < 1).sum(axis=1)
                contradicted[tuple(chunk.T)] += (gaps < -1).sum(axis=1)
        compared, contradicted = compared + compared.T, contradicted + contradicted.T
        # Where frames barely overlap, a few points at an object's edge must not decide.
        prior = len(self._rows) / 8
        share = contradicted.sum() / (compared.sum() + prior)
        kept = np.ones(count, dtype=bool)
        while True:
            shares = kept * (contradicted @ kept) / (compared @ kept + prior)
            if shares.max() <= _MOST_CONTRADICTED_IN_FRAME:
                break
            kept[shares.argmax()] = False
        share_left = (kept @ contradicted @ kept) / (kept @ compared @ kept + prior)
        if share_left > _MOST_CONTRADICTED or (~kept).mean() > _MOST_DROPPED_FRAMES:
            raise InputError(
                f"{self._name}: its frames contradict each other at {share:.0%} of the points "
                "that they share, and no known convention makes them agree; check that each pose "
                f"belongs to its frame, that {self._intrinsics} fits the depth images, and the "
                f"`units` of the poses. Expected are {self._usual}"
            )
        if convention != self._usual:
            _log.warning("%s: its frames agree when read as %s", self._name, convention)
        if dropped := [str(self._numbers[index]) for index in np.flatnonzero(~kept)]:
            numbers = ", ".join(dropped)
            _log.warning("%s: skipped frames that contradict the rest: %s", self._name, numbers)
        return np.flatnonzero(kept).tolist()

    def _error(self, convention: Convention, pairs: np.ndarray) -> float:
        """From 0, if all points lie on the other frame's surface, to 1, if none does.

        A few assumed misses keep a convention under which frames hardly overlap from winning.
        """
        gaps = self._gaps(convention, pairs)
        misses, prior = np.minimum(np.abs(gaps[gaps < 1]), 1), 0.005 * gaps.size
        return float((misses.sum() + prior) / (len(misses) + prior))

    def _gaps(self, convention: Convention, pairs: np.ndarray) -> np.ndarray:
        """How far behind the second frame's surface each point of the first lies, in tolerances.

        Infinite where either frame measured nothing, or the point is out of view.
        """
        source, target = pairs.T
        depths = self._depths[convention.along_rays]
        poses = convention.camera_to_world(self._poses)
        relative = np.linalg.inv(poses[target]) @ poses[source]
        projection = self._camera @ relative[:, :3]
        measured = depths[source[:, None], self._rows, self._columns]
        rays = _rays(self._camera, self._rows, self._columns).T
        points = projection[..., :3] @ rays * measured[:, None]
        x, y, z = (points + projection[..., 3:] * convention.depth_scale).transpose(1, 0, 2)
        ahead = np.maximum(z, 1e-6)
        row, column = np.rint(y / ahead), np.rint(x / ahead)
        height, width = depths.shape[1:]
        seen = (measured > 0) & (z > 0) & (row >= 0) & (row < height)
        seen &= (column >= 0) & (column < width)
        surface = depths[target[:, None], (row * seen).astype(int), (column * seen).astype(int)]
        gaps = (z - surface) / (_TOLERANCE * np.maximum(surface, 1))
        return np.where(seen & (surface > 0), gaps, np.inf)


def _candidates(scales: Sequence[float], along_rays: Sequence[bool] = (False,)) -> list[Convention]:
    """Every pose convention with these kinds of depth, the most usual first."""
    choices = itertools.product(along_rays, scales, _CAMERA_AXES, (False, True))
    return [Convention(axes, inverse, scale, along) for along, scale, axes, inverse in choices]


def _about(error: float) -> float:
    """The largest error that is no worse than this one, given noise."""
    return 1.2 * error + 0.01


def _pairs(poses: np.ndarray) -> np.ndarray:
    """Each frame with the reference frames that are turned less than 100° from it.

    The angle between two frames is the same in every convention.
    """
    count, rotations = len(poses), poses[:, :3, :3].reshape(-1, 9)
    is_reference = np.isin(np.arange(count), _spread(count, _REFERENCE_FRAMES))
    is_alike = (rotations @ rotations.T - 1) / 2 > np.cos(np.radians(100))
    return np.argwhere(np.triu(is_alike & (is_reference | is_reference[:, None]), k=1))


def _spread(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _rays(camera: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    x, y = (columns - camera[0, 2]) / camera[0, 0], (rows - camera[1, 2]) / camera[1, 1]
    return np.stack([x, y, np.ones_like(x)], axis=-1)
