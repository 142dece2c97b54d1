"""What a camera saw, for rendered views and photographs alike, and how much two views share."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

MEASURED_WIDTH = 64  # pixels; enough to measure a share of a view to about 1%
_NEAREST = 0.05  # metres; a camera shows nothing closer

# What makes a thing clearly visible.
_LEAST_IN_SIGHT = 0.4  # of its box: within the frame, and behind nothing else
_LEAST_EXTENT = 0.02  # of the image's width and of its height, which that part must span
_LEAST_AREA = 0.002  # of the image's pixels: 11×11 in an image of 256×256
_MARGIN = 0.05  # metres around a box in which a surface counts as the thing's own
# Points in the unit cube: its centre, and then the centres of 4×4×4 cells.
_PROBES = np.array([(4, 4, 4), *itertools.product((1, 3, 5, 7), repeat=3)]) / 8

Box = Sequence[float]  # the least x, y and z in the world, and then the greatest


class NamedObject(NamedTuple):
    """An item of `Viewpoints.named_objects`."""

    category: str  # lower-case words with no article, such as "coffee table"
    box: Box
    colour: str = ""
    resembles: Sequence[str] = ()  # other categories that it could be taken for
    # The corners of its floor rectangle, in order, if it stands at an angle to the axes.
    footprint: Sequence[Sequence[float]] | None = None
    usual_size: tuple[float, float] | None = None  # its category's length and height, if known

    @property
    def name(self) -> str:
        """As in "red sofa"."""
        return f"{self.colour} {self.category}".strip()


class ViewGeometry(NamedTuple):
    """What `Viewpoints.geometry` returns: a view's camera and, if known, its depth and objects.

    The camera's +X is right, +Y down and +Z forward. The centre of pixel (row i, column j) lies at
    (j + 0.5, i + 0.5).
    """

    camera_to_world: np.ndarray  # (4, 4)
    intrinsics: np.ndarray  # (3, 3), in pixels
    width: int
    height: int
    depth: np.ndarray | None = None  # (height, width): along the camera's Z; 0 where it is empty
    objects: np.ndarray | None = None  # (height, width): object ids; -1 where it is empty
    is_photograph: bool = False  # whose pixels show something even where depth was not measured
    is_metric: bool = True  # whether lengths are in metres, and not in an unknown unit
    estimated_depth: float | None = None  # the median depth of a view that has no depth map

    @property
    def void(self) -> float:
        """The share of pixels that show no surface. Needs depth."""
        assert self.depth is not None
        return 0.0 if self.is_photograph else 1 - np.count_nonzero(self.depth) / self.depth.size

    @property
    def median_depth(self) -> float | None:
        """How far away the view's surfaces typically are, if that is known."""
        if self.depth is None or not self.depth.any():
            return self.estimated_depth
        return float(np.median(self.depth[self.depth > 0]))

    @property
    def fields_of_view(self) -> tuple[float, float]:
        """The horizontal and the vertical one, in degrees."""
        halves = np.array([self.width, self.height]) / 2 / np.diag(self.intrinsics)[:2]
        across, down = np.degrees(2 * np.arctan(halves)).tolist()
        return across, down

    def points(self) -> np.ndarray:
        """The (N, 3) world positions of the pixels that show a surface. Needs depth."""
        assert self.depth is not None
        rows, columns = np.nonzero(self.depth)
        pixels = np.stack([columns + 0.5, rows + 0.5, np.ones(len(rows))])
        local = np.linalg.inv(self.intrinsics) @ pixels * self.depth[rows, columns]
        return (self.camera_to_world[:3, :3] @ local).T + self.camera_to_world[:3, 3]

    def shows(self, points: np.ndarray) -> np.ndarray:
        """Which of (N, 3) world points lie on the surfaces in this view. Needs depth."""
        _, z, surface = self.project(points)
        # The allowance covers the depth that a slanting surface gains within one pixel.
        return (surface > 0) & (np.abs(surface - z) < 0.03 + 0.02 * z)

    def clear_boxes(self, boxes: Mapping[int, Box]) -> set[int]:
        """The keys of the boxes that are in clear sight, even if they are empty. Needs depth.

        Such a box has its centre in the frame, is not mostly cut off or hidden, and is no sliver.
        """
        low, high = np.reshape([*boxes.values()], (-1, 2, 1, 3)).swapaxes(0, 1)
        probes, eye = low + (high - low) * _PROBES, self.camera_to_world[:3, 3]
        pixels, z, surface = self.project(probes)
        hits = eye + (probes - eye) * (surface / np.maximum(z, _NEAREST))[..., None]
        is_own = ((hits > low - _MARGIN) & (hits < high + _MARGIN)).all(axis=2)
        in_sight = (surface == 0) | (surface >= z) | is_own
        shown = np.where(in_sight[..., None], pixels / (self.width, self.height), np.nan)
        extents = np.fmax.reduce(shown, axis=1) - np.fmin.reduce(shown, axis=1)
        is_clear = (
            ~np.isnan(surface[:, 0])
            & (in_sight.mean(axis=1) >= _LEAST_IN_SIGHT)
            & (extents >= _LEAST_EXTENT).all(axis=1)
        )
        return set(itertools.compress(boxes, is_clear))

    def clear_objects(self, boxes: Mapping[int, Box]) -> set[int]:
        """The ids of the clearly visible objects, given their boxes by id. Needs depth and objects.

        Each is one of `clear_boxes`, and covers enough of the image to be recognised.
        """
        assert self.objects is not None
        ids, pixels = np.unique(self.objects, return_counts=True)
        large = ids[pixels >= _LEAST_AREA * self.objects.size].tolist()
        return self.clear_boxes({id: boxes[id] for id in large if id in boxes})

    def project(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each world point's (column, row), its depth, and the view's depth at that pixel.

        The last is NaN for a point outside the frame.
        """
        assert self.depth is not None
        local = (points - self.camera_to_world[:3, 3]) @ self.camera_to_world[:3, :3]
        z = local[..., 2]
        pixels = local @ self.intrinsics[:2].T / np.maximum(z, 1e-6)[..., None]
        u, v = pixels[..., 0], pixels[..., 1]
        framed = (u >= 0) & (u < self.width) & (v >= 0) & (v < self.height) & (z > _NEAREST)
        surface = np.full(z.shape, np.nan)
        surface[framed] = self.depth[v[framed].astype(int), u[framed].astype(int)]
        return pixels, z, surface


def share_seen(view: ViewGeometry, others: Iterable[ViewGeometry]) -> float:
    """The share of a view's pixels whose surface at least one of the others shows."""
    points = view.points()
    seen = np.zeros(len(points), bool)
    for other in others:
        seen |= other.shows(points)
    return float(seen.sum() / (view.width * view.height))


def overlap(first: ViewGeometry, second: ViewGeometry) -> float:
    """The larger share of either view's pixels whose surface the other view shows."""
    return max(share_seen(first, [second]), share_seen(second, [first]))
