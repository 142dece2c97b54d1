"""Posed RGB-D frames, fused into a mesh through a truncated signed distance field."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from worldloom.core.errors import InputError
from worldloom.render.mesh import Mesh
from worldloom.render.mesh_files.parts import Part, assemble, colour_bytes
from worldloom.render.mesh_files.placement import Placement, Units, Up, levelled
from worldloom.render.mesh_files.sidecars import Read
from worldloom.render.scans.conventions import Convention, check_depth
from worldloom.render.scans.recording import Recording
from worldloom.render.scans.surfaces import in_canonical_order, load_open3d, without_specks

# In metres.
_VOXEL = 0.02
_FARTHEST_DEPTH = 5.0  # depth cameras are mostly noise beyond this
_TRUNCATION_VOXELS = 4.0


def mesh_from_rgbd(
    name: str, read: Read, files: Sequence[str], up: Up | None = None, units: Units | None = None
) -> Mesh:
    """The surface seen in the folder `name`, whose relative paths are `files`.

    `up` and `units` describe the poses. Their axes and direction, and the unit of depth, are those
    in which the frames agree.
    """
    recording = Recording(name, read, files)
    convention, by_number = check_depth(recording, Placement(up, units).scale)
    poses = np.array([*by_number.values()])
    if up is None and not recording.layout.has_up_axis:
        poses = levelled(poses)
    Placement(up, units).check_cameras_upright(name, poses[:, :3, :3])
    # Fusing around the first camera keeps float32 exact enough wherever the origin is.
    origin = poses[0, :3, 3].copy()
    poses[:, :3, 3] -= origin
    fused = _fuse(recording, convention, dict(zip(by_number, poses, strict=True)))
    surface = without_specks(in_canonical_order(fused))
    if not len(surface.triangles):
        raise InputError(
            f"{name}: its frames fuse to no surface; check that depth is in millimetres, "
            f"with values under {_FARTHEST_DEPTH:g} m"
        )
    surface = replace(surface, vertices=surface.vertices + origin)
    return assemble(name, [surface], Placement(up, "m"))


def _fuse(recording: Recording, convention: Convention, poses: dict[int, np.ndarray]) -> Part:
    open3d = load_open3d()
    tensor, image = open3d.core.Tensor, open3d.t.geometry.Image
    # The older ScalableTSDFVolume returns an empty mesh for some good recordings, with no error.
    grid = open3d.t.geometry.VoxelBlockGrid(
        attr_names=("tsdf", "weight", "color"),
        attr_dtypes=(open3d.core.float32,) * 3,
        attr_channels=(1, 1, 3),
        voxel_size=_VOXEL,
        block_resolution=8,
        block_count=4000,  # it grows as needed
    )
    camera = tensor(recording.depth_camera)
    limits = (convention.depth_scale, _FARTHEST_DEPTH, _TRUNCATION_VOXELS)
    fused = 0
    for number, pose in poses.items():
        frame = recording.frame(number)
        planar = convention.planar_depth(frame.depth, recording.depth_camera)
        if not _has_depth(planar, convention.depth_scale):
            continue
        view, depth = tensor(np.linalg.inv(pose)), image(planar)
        blocks = grid.compute_unique_block_coordinates(depth, camera, view, *limits)
        grid.integrate(blocks, depth, image(frame.colour), camera, camera, view, *limits)
        fused += 1
    if not fused:
        return Part(np.empty((0, 3)), np.empty((0, 3), dtype=int))
    # In a dense recording, what only one frame saw is noise.
    mesh = grid.extract_triangle_mesh(weight_threshold=1.5 if fused > 100 else 0.5).to_legacy()
    colours = colour_bytes(np.asarray(mesh.vertex_colors))
    return Part(np.array(mesh.vertices), np.array(mesh.triangles), colours)


def _has_depth(depth: np.ndarray, depth_scale: float) -> bool:
    """Open3D looks at every fourth pixel, and raises an error if none is in range."""
    rows, columns = depth.shape
    looked_at = depth[: rows - 3 : 4, : columns - 3 : 4] / depth_scale
    return bool(((looked_at > 0) & (looked_at < _FARTHEST_DEPTH)).any())
