"""Which way a point cloud's surfaces face: towards the places that a scanner could have been."""

import numpy as np

from worldloom.core.seeds import seeded_numpy

_VIEWPOINTS = 48
_CLEARANCE = 0.3  # metres
_DIRECTIONS = (96, 48)  # cells of longitude and latitude in which the nearest point hides others


def inward_normals(points: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Unit normals, given the indices of each point's nearest points. Z is up."""
    normals = np.concatenate(
        [_plane_normals(points[chunk]) for chunk in np.array_split(neighbours, 16)]
    )
    votes = np.zeros(len(points))
    for viewpoint in _viewpoints(points, normals):
        votes += _votes_from(viewpoint, points, normals)
    # Neighbours on one surface then settle the points that no viewpoint saw well.
    agreement = np.stack([(normals * normals[each]).sum(axis=1) for each in neighbours.T], axis=1)
    agreement = agreement**3
    for _ in range(8):
        votes = (agreement * votes[neighbours]).mean(axis=1)
    return normals * np.where(votes < 0, -1, 1)[:, None]


def _plane_normals(patches: np.ndarray) -> np.ndarray:
    centred = patches - patches.mean(axis=1, keepdims=True)
    return np.linalg.eigh(np.einsum("pki,pkj->pij", centred, centred))[1][:, :, 0]


def _viewpoints(points: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Open places a metre above or below a level surface, which are indoors in any floor plan."""
    from scipy.spatial import KDTree

    level = points[np.abs(normals[:, 2]) > 0.9]
    low, high = np.percentile(points[:, 2], [1, 99])
    places = np.concatenate([level + np.array([0, 0, side]) for side in (1, -1)])
    places = places[(places[:, 2] > low) & (places[:, 2] < max(high, low + 1.2))]
    places = seeded_numpy("viewpoints").permutation(places)[: 20 * _VIEWPOINTS]
    places = places[KDTree(points).query(places)[0] > _CLEARANCE][:_VIEWPOINTS]
    return places if len(places) else points.mean(axis=0, keepdims=True)


def _votes_from(viewpoint: np.ndarray, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Positive for normals that face the viewpoint; large where it sees them close and head-on."""
    rays = (viewpoint - points).astype(np.float32)
    ranges = np.maximum(np.linalg.norm(rays, axis=1), 1e-6)
    columns, rows = _DIRECTIONS
    longitude = (np.arctan2(rays[:, 1], rays[:, 0]) / (2 * np.pi) + 0.5) * columns
    latitude = (rays[:, 2] / ranges + 1) / 2 * rows
    cells = longitude.astype(int) % columns * rows + np.clip(latitude.astype(int), 0, rows - 1)
    nearest = np.full(columns * rows, np.inf, dtype=np.float32)
    np.minimum.at(nearest, cells, ranges)
    seen = np.where(ranges < 1.03 * nearest[cells], 1, 0.01)
    enclosure = np.isfinite(nearest).mean()  # a viewpoint outside the walls sees mostly sky
    return enclosure**4 * seen * (normals * rays).sum(axis=1) / (ranges * (1 + ranges))
