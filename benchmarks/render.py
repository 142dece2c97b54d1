"""The rasteriser against Mesa llvmpipe and Open3D ray casting, in frames per CPU second.

    python -m benchmarks.render [MESH ...]

All three draw the same usable poses on one thread, and hand back colour and depth as arrays.
"""

import math
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.runs import MESHES
from worldloom.core.errors import import_extra
from worldloom.core.seeds import seeded
from worldloom.render.camera import VIEWSUITE_INTRINSICS, Intrinsics, pose_matrix
from worldloom.render.mesh import NO_TEXTURE, Mesh
from worldloom.render.mesh_files import load_mesh
from worldloom.render.overhead import floor_height
from worldloom.render.rasteriser import Rasteriser
from worldloom.render.usability import flaw_of

LARGE_SCAN = 2_000_000  # Triangles.
SIZES = (512, 128)
POSES = 40
ROUNDS = 3
SMALLEST_ROOM = 4.0  # Metres.
NEAR, FAR = 0.05, 100.0
WHITE = np.full((1, 1, 3), 255, np.uint8)

Render = Callable[[np.ndarray, Intrinsics], Sequence]  # Gives colour, then depth.


class Llvmpipe:
    """Indexed triangles, one draw call for each texture, and trilinear filtering like ours."""

    VERTEX = """#version 330
        uniform mat4 to_clip;
        in vec3 position; in vec3 colour; in vec2 uv;
        out vec3 tint; out vec2 place;
        void main() { gl_Position = to_clip * vec4(position, 1); tint = colour; place = uv; }"""
    PLAIN = """#version 330
        in vec3 tint; out vec4 pixel;
        void main() { pixel = vec4(tint, 1); }"""
    TEXTURED = """#version 330
        uniform sampler2D image; in vec3 tint; in vec2 place; out vec4 pixel;
        void main() { pixel = vec4(tint * texture(image, place).rgb, 1); }"""

    def __init__(self, mesh: Mesh) -> None:
        os.environ.update(LP_NUM_THREADS="0", LIBGL_ALWAYS_SOFTWARE="1")
        moderngl = import_extra("moderngl", "gl")
        self.context = gl = moderngl.create_context(standalone=True, backend="egl")
        if "llvmpipe" not in gl.info["GL_RENDERER"]:
            sys.exit(f"EGL gave {gl.info['GL_RENDERER']}, not llvmpipe")
        gl.enable(moderngl.DEPTH_TEST)
        self.programs = [gl.program(self.VERTEX, source) for source in (self.PLAIN, self.TEXTURED)]
        columns = [mesh.vertices, mesh.colours / 255, mesh.uvs]
        vertices = gl.buffer(np.concatenate(columns, axis=1, dtype=np.float32))
        layout = [(vertices, "3f 3f 2f", "position", "colour", "uv")]
        self.batches = []
        for index in np.unique(mesh.texture_ids):
            texture = None
            if index != NO_TEXTURE:
                pixels = mesh.textures[index]
                texture = gl.texture(pixels.shape[1::-1], 3, pixels.tobytes())
                texture.build_mipmaps()
            triangles = gl.buffer(mesh.triangles[mesh.texture_ids == index])
            program = self.programs[texture is not None]
            self.batches.append(
                (texture, gl.vertex_array(program, layout, triangles, skip_errors=True))
            )
        self.targets = {size: gl.simple_framebuffer((size, size)) for size in SIZES}

    def render(self, camera_to_world: np.ndarray, intrinsics: Intrinsics) -> Sequence:
        """Leaves depth as OpenGL has it, which is the quickest to read."""
        colour = self.draw(camera_to_world, intrinsics)
        depth = np.empty(colour.shape[:2], "f4")
        self.targets[intrinsics.width].read_into(depth, attachment=-1, components=1, dtype="f4")
        return colour[..., :3], depth

    def draw(self, camera_to_world: np.ndarray, intrinsics: Intrinsics) -> np.ndarray:
        """Colour as RGBA, which is the quickest to read."""
        width, height, fx, fy, cx, cy = intrinsics
        projection = [
            [2 * fx / width, 0, 2 * cx / width - 1, 0],
            [0, 2 * fy / height, 2 * cy / height - 1, 0],
            [0, 0, (FAR + NEAR) / (FAR - NEAR), -2 * FAR * NEAR / (FAR - NEAR)],
            [0, 0, 1, 0],
        ]
        to_clip = (projection @ np.linalg.inv(camera_to_world)).T.astype(np.float32).tobytes()
        for program in self.programs:
            program["to_clip"].write(to_clip)
        target = self.targets[width]
        target.use()
        target.clear(1, 1, 1, 1)
        for texture, triangles in self.batches:
            if texture is not None:
                texture.use()
            triangles.render()
        colour = np.empty((height, width, 4), np.uint8)
        target.read_into(colour, components=4)
        return colour


class RayCaster:
    """Open3D's `RaycastingScene`, shaded in NumPy. It is spared filtering: one texel a pixel."""

    def __init__(self, mesh: Mesh) -> None:
        self.open3d = import_extra("open3d", "scans", "libegl1 libgl1 libusb-1.0-0 libgomp1")
        self.scene = self.open3d.t.geometry.RaycastingScene(nthreads=1)
        self.scene.add_triangles(mesh.vertices, mesh.triangles.astype(np.uint32))
        self.mesh = mesh
        columns = [mesh.colours, mesh.uvs] if mesh.textures else [mesh.colours]
        self.paints = np.concatenate(columns, axis=1, dtype=np.float32)[mesh.triangles]
        textures = [*mesh.textures, WHITE]  # NO_TEXTURE, as an index, is the last one.
        self.texels = np.concatenate([texture.reshape(-1, 3) for texture in textures]) / np.float32(
            255
        )
        self.sizes = np.array([texture.shape[1::-1] for texture in textures])
        self.starts = self.sizes.prod(axis=1).cumsum() - self.sizes.prod(axis=1)

    def render(self, camera_to_world: np.ndarray, intrinsics: Intrinsics) -> Sequence:
        width, height, fx, fy, cx, cy = intrinsics
        matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
        rays = self.scene.create_rays_pinhole(matrix, np.linalg.inv(camera_to_world), width, height)
        found = self.scene.cast_rays(rays, nthreads=1)
        depth = found["t_hit"].numpy()
        hit = np.isfinite(depth)
        triangles, weights = (
            found["primitive_ids"].numpy()[hit],
            found["primitive_uvs"].numpy()[hit],
        )
        weights = np.column_stack([1 - weights[:, 0] - weights[:, 1], weights])
        paint = np.einsum("pc,pck->pk", weights, self.paints.take(triangles, axis=0))
        if self.mesh.textures:
            texture = self.mesh.texture_ids.take(triangles)
            sizes = self.sizes.take(texture, axis=0)
            x, y = (np.floor(paint[:, 3:] * sizes).astype(int) % sizes).T
            paint = paint[:, :3] * self.texels.take(
                self.starts[texture] + y * sizes[:, 0] + x, axis=0
            )
        colour = np.full((height, width, 3), 255, np.uint8)
        colour[hit] = paint + 0.5
        return colour, np.where(hit, depth, 0)


def usable_poses(mesh: Mesh, rasteriser: Rasteriser) -> list[np.ndarray]:
    """Upright cameras at about eye height, level or looking down, that see the scene."""
    random, poses = seeded("render benchmark"), []
    low, high = mesh.bounds
    # A scan of part of a room is seen from beside it too, where the scanner stood.
    centre, reach = (low + high) / 2, np.maximum(high - low, SMALLEST_ROOM) / 2
    floor = floor_height(mesh)
    for _ in range(1000 * POSES):
        x, y = (centre[axis] + reach[axis] * random.uniform(-1, 1) for axis in (0, 1))
        angles = (random.choice((-90, -120)), 0, random.randrange(0, 360, 30))
        pose = pose_matrix((x, y, floor + random.uniform(1.0, 1.7), *angles))
        if flaw_of(rasteriser.render(pose, VIEWSUITE_INTRINSICS.resized(64, 64))) is None:
            poses.append(pose)
        if len(poses) == POSES:
            return poses
    sys.exit("the scene has too few usable views")


def frames_per_second(
    renderers: Sequence[Render], poses: list[np.ndarray], intrinsics: Intrinsics
) -> list[float]:
    """The best of several rounds. Renderers take turns, so a busy spell slows them all."""
    best = [0.0] * len(renderers)
    for _ in range(ROUNDS):
        for index, render in enumerate(renderers):
            start = time.process_time()
            for pose in poses:
                render(pose, intrinsics)
            best[index] = max(best[index], len(poses) / (time.process_time() - start))
    return best


def colour_difference(
    first: Render, second: Render, poses: list[np.ndarray], intrinsics: Intrinsics
) -> float:
    """In levels of 255, on average. It shows that both did the same job."""
    pairs = ((first(pose, intrinsics)[0][..., :3], second(pose, intrinsics)[0]) for pose in poses)
    return float(np.mean([np.abs(a.astype(np.int16) - b).mean() for a, b in pairs]))


def read_mesh(path: Path) -> Mesh:
    return load_mesh(str(path), lambda name: Path(name).read_bytes())


def finer(scan: Mesh, count: int) -> Mesh:
    """The same coloured surface in `count` triangles, by cutting the largest in four."""
    points = np.hstack([scan.vertices, scan.colours], dtype=np.float32)
    triangles = scan.triangles
    while (cuts := min(len(triangles), math.ceil((count - len(triangles)) / 3))) > 0:
        a, b, c = points[triangles.T, :3]
        largest = np.sort(np.argsort(-np.linalg.norm(np.cross(b - a, c - a), axis=1))[:cuts])
        a, b, c = triangles[largest].T
        sides = np.sort(np.stack([[a, b], [b, c], [c, a]]).transpose(0, 2, 1).reshape(-1, 2))
        sides, middles = np.unique(sides, axis=0, return_inverse=True)
        ab, bc, ca = len(points) + middles.reshape(3, -1)
        points = np.vstack([points, points[sides].mean(axis=1)])
        quarters = np.array([[a, ab, ca], [ab, b, bc], [ca, bc, c], [ab, bc, ca]], np.int32)
        # Neighbours stay together, as in a scan's file, which suits a GPU's vertex cache.
        order = np.argsort(np.r_[np.delete(np.arange(len(triangles)), largest), largest.repeat(4)])
        whole = np.delete(triangles, largest, axis=0)
        triangles = np.vstack([whole, quarters.transpose(2, 0, 1).reshape(-1, 3)])[order]
    return Mesh(
        vertices=np.ascontiguousarray(points[:, :3]),
        triangles=triangles,
        colours=points[:, 3:].round().astype(np.uint8),
        uvs=np.zeros((len(points), 2), np.float32),
        texture_ids=np.full(len(triangles), NO_TEXTURE, np.int32),
        object_ids=np.zeros(len(triangles), np.int32),
    )


def meshes(paths: list[Path]) -> Iterator[tuple[str, Mesh]]:
    for path in paths or MESHES:
        yield path.name, read_mesh(path)
    if not paths:
        yield "the scan, finer", finer(read_mesh(MESHES[0]), LARGE_SCAN)


def main(paths: list[Path]) -> None:
    print("Frames per CPU second on one thread; the mean colour difference is in levels of 255.")
    print(
        f"{'scene':18}{'triangles':>10}{'size':>6}{'rasteriser':>12}"
        f"{'llvmpipe':>10}{'ratio':>7}{'colour':>8}{'Open3D':>9}{'ratio':>7}{'colour':>8}"
    )
    for name, mesh in meshes(paths):
        rasteriser = Rasteriser(mesh)
        poses = usable_poses(mesh, rasteriser)
        renderers = [rasteriser.render, Llvmpipe(mesh).render, RayCaster(mesh).render]
        for size in SIZES:
            intrinsics = VIEWSUITE_INTRINSICS.resized(size, size)
            ours, *rates = frames_per_second(renderers, poses, intrinsics)
            line = f"{name:18}{len(mesh.triangles):10,}{size:6}{ours:12.0f} "
            for peer, rate in zip(renderers[1:], rates, strict=True):
                difference = colour_difference(rasteriser.render, peer, poses[:8], intrinsics)
                line += f"{rate:9.1f}{ours / rate:6.1f}×{difference:8.2f}"
            print(line, flush=True)


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
