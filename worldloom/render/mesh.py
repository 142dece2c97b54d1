"""The one form in which geometry reaches a renderer."""

from dataclasses import dataclass

import numpy as np

NO_TEXTURE = -1


@dataclass(frozen=True, eq=False)
class Mesh:
    """Two-sided, unlit triangles in metres, with Z up.

    A pixel is the interpolated vertex colour times the triangle's texture, if it has one. Light is
    baked into those. Textures repeat, and (u, v) = (0, 0) is their top left corner, as in glTF.
    """

    vertices: np.ndarray  # (V, 3) float32
    triangles: np.ndarray  # (T, 3) int32
    colours: np.ndarray  # (V, 3) uint8
    uvs: np.ndarray  # (V, 2) float32
    texture_ids: np.ndarray  # (T,) int32: an index into `textures`, or NO_TEXTURE
    object_ids: np.ndarray  # (T,) int32, from 0
    textures: tuple[np.ndarray, ...] = ()  # each (H, W, 3) uint8
    # By object id, where a file has them: the names of an object's groups, and then its own.
    object_names: tuple[tuple[str, ...], ...] = ()

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest corner."""
        return self.vertices.min(axis=0), self.vertices.max(axis=0)
