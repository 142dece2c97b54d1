"""Point clouds, given a surface by Poisson reconstruction."""

from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from worldloom.core.errors import InputError
from worldloom.render.mesh import Mesh
from worldloom.render.mesh_files.parts import (
    Part,
    assemble,
    colour_bytes,
    is_one_grey,
    usable_points,
)
from worldloom.render.mesh_files.placement import Placement, Units, Up, survey_offset
from worldloom.render.mesh_files.ply import ply_points
from worldloom.render.mesh_files.ply_tables import PlyFile, parse_ply
from worldloom.render.mesh_files.shading import brightness, vertex_normals
from worldloom.render.scans.normals import inward_normals
from worldloom.render.scans.pcd import read_pcd, unpacked_colours
from worldloom.render.scans.splats import read_splats
from worldloom.render.scans.surfaces import in_canonical_order, load_open3d, without_specks

POINT_SUFFIXES = (".ply", ".pcd")

_FEWEST_POINTS = 500
_MOST_POINTS = 250_000  # denser clouds are thinned, which bounds time and memory
_NEIGHBOURS = 24
# In metres.
_FINEST_CELL = 0.03
_WIDEST_GAP = 0.25  # no surface is made up further than this from a measured point


def mesh_from_points(
    name: str, data: bytes, up: Up | None = None, units: Units | None = None
) -> Mesh:
    """The surface through the points of a PLY or PCD file, in metres with Z up."""
    points, colours = read_points(name, data)
    placement = Placement(up, units)
    points = placement.apply(points)
    placement.check_size(name, points)
    points, colours, cell = _thinned(points - survey_offset(points), colours)

    kept = _has_company(points, cell)
    if kept.sum() < _FEWEST_POINTS:
        raise InputError(
            f"{name}: its points are too far apart to form surfaces; "
            "check `units`, or export a denser cloud"
        )
    surface = _reconstruct(points[kept], None if colours is None else colours[kept], cell)
    # An undeclared axis stays so, for the check that the scene is upright.
    return assemble(name, [surface], Placement("z" if up else None, "m"))


def read_points(name: str, data: bytes) -> tuple[np.ndarray, np.ndarray | None]:
    """The valid points in the file's axes and units, and their colours if they have any."""
    suffix = PurePosixPath(name).suffix.lower()
    if suffix not in POINT_SUFFIXES:
        raise InputError(f"{name}: point clouds are read from PLY and PCD; convert it to either")
    with np.errstate(all="ignore"):
        if suffix == ".pcd":
            points, colours = read_pcd(name, data)
        else:
            points, colours = _read_ply(name, parse_ply(name, data))
        usable = usable_points(points)
    if usable.sum() < _FEWEST_POINTS:
        raise InputError(
            f"{name}: it has {usable.sum()} valid points, and a surface needs at least "
            f"{_FEWEST_POINTS}; export a denser cloud"
        )
    if colours is None or is_one_grey(colours[usable]):
        return points[usable], None
    return points[usable], colours[usable]


def _read_ply(name: str, ply: PlyFile) -> tuple[np.ndarray, np.ndarray | None]:
    if splats := read_splats(name, ply):
        return splats
    points, colours = ply_points(name, ply)
    numbers = ply.tables["vertex"].numbers
    if colours is None:  # Point Cloud Library also packs colours in PLY files.
        colours = unpacked_colours(numbers.get("rgb", numbers.get("rgba")))
    return points, colours


def _thinned(
    points: np.ndarray, colours: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray | None, float]:
    """The mean point and colour of each cell of a grid, and the cells' side.

    This also evens out a laser scan, which is far denser near the scanner.
    """
    cell = _FINEST_CELL
    offsets = points - np.median(points, axis=0)
    while True:
        x, y, z = (np.clip(offsets / cell + 2**20, 0, 2**21 - 1)).astype(np.int64).T
        _, owners, counts = np.unique(
            x << 42 | y << 21 | z, return_inverse=True, return_counts=True
        )
        if len(counts) <= _MOST_POINTS:
            break
        cell *= max(1.1, (len(counts) / _MOST_POINTS) ** 0.5)

    def means(rows: np.ndarray) -> np.ndarray:
        return np.stack([np.bincount(owners, column) / counts for column in rows.T], axis=1)

    return means(points), None if colours is None else means(colours), cell


def _has_company(points: np.ndarray, cell: float) -> np.ndarray:
    """False for stray points, and for small clumps far from the rest, as seen through windows."""
    from scipy.spatial import KDTree

    eighth_nearest = KDTree(points).query(points, k=[9])[0][:, 0]
    low, high = np.percentile(points, [1, 99], axis=0)
    margin = (high - low).max() / 2
    is_near = ((points > low - margin) & (points < high + margin)).all(axis=1)
    return is_near & (eighth_nearest < 2 * max(_WIDEST_GAP, 2 * cell))


def _reconstruct(points: np.ndarray, colours: np.ndarray | None, cell: float) -> Part:
    from scipy.spatial import KDTree

    tree = KDTree(points)
    distances, neighbours = tree.query(points, k=_NEIGHBOURS)
    surface = _poisson(points, inward_normals(points, neighbours), cell)

    # Poisson closes every opening with a bubble. Keep only what lies among the points.
    gaps, nearest = tree.query(surface.vertices, distance_upper_bound=max(_WIDEST_GAP, 2 * cell))
    reach = np.maximum(distances[:, -1], 2 * cell)
    is_supported = gaps < reach.take(nearest, mode="clip")
    surface = replace(surface, triangles=surface.triangles[is_supported[surface.triangles].all(1)])
    surface = without_specks(in_canonical_order(surface.compacted()))

    if colours is None:
        return replace(surface, colours=_false_colours(surface))
    gaps, nearest = tree.query(surface.vertices, k=3)
    weights = np.broadcast_to((gaps[:, :, None] + cell / 10) ** -2, (*nearest.shape, 3))
    return replace(surface, colours=colour_bytes(np.average(colours[nearest], 1, weights) / 255))


def _poisson(points: np.ndarray, normals: np.ndarray, cell: float) -> Part:
    open3d = load_open3d()
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points - centre))
    cloud.normals = open3d.utility.Vector3dVector(normals)
    # The octree's cube is padded until its finest cells have the side that we want.
    cells_across = np.ptp(points, axis=0).max() / (1.2 * cell)
    depth = max(5, int(np.ceil(np.log2(1.1 * cells_across))))
    with open3d.utility.VerbosityContextManager(open3d.utility.VerbosityLevel.Error):
        # Its threads would add up floats in a different order on each run.
        mesh, _ = open3d.geometry.TriangleMesh.create_from_point_cloud_poisson(
            cloud, depth=depth, scale=2**depth / cells_across, n_threads=1
        )
    return Part(np.asarray(mesh.vertices) + centre, np.array(mesh.triangles))


def _false_colours(surface: Part) -> np.ndarray:
    """Light, and a tint that drifts with position, so that two bare walls do not look alike."""
    # Metres per cycle of red, green and blue along each axis; unequal, so that tints seldom recur.
    periods = np.array([[7.0, -23.0, 31.0], [19.0, 5.0, -13.0], [11.0, -17.0, 3.7]])
    phases = (surface.vertices[:, :, None] / periods).sum(axis=1)
    tints = 0.84 + 0.14 * np.sin(2 * np.pi * phases)
    light = brightness(vertex_normals(surface.vertices, surface.triangles))
    return colour_bytes(tints * light[:, None])
