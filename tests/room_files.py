"""A small mesh file of a user's."""

import numpy as np


def write_room(path, seed, scale=1):
    """A 5 × 4 × 2.6 m box with randomly coloured walls that face inwards, as a PLY."""
    rng, size, n = np.random.default_rng(seed), np.array([5, 4, 2.6]), 12
    vertices, faces = [], []
    for axis in range(3):
        for side in (0, 1):
            first = len(vertices)
            for i, j in np.ndindex(n + 1, n + 1):
                vertices.append(np.roll([side, i / n, j / n], axis) * size * scale)
            for i, j in np.ndindex(n, n):
                corner = first + i * (n + 1) + j
                quad = [corner, corner + n + 1, corner + n + 2, corner + 1]
                faces.append(quad[::-1] if side else quad)
    lines = [
        "ply\nformat ascii 1.0",
        f"element vertex {len(vertices)}",
        *(f"property float {name}" for name in "xyz"),
        *(f"property uchar {name}" for name in ("red", "green", "blue")),
        f"element face {len(faces)}\nproperty list uchar int vertex_indices\nend_header",
        *(" ".join(map(str, [*vertex, *rng.integers(256, size=3)])) for vertex in vertices),
        *(" ".join(map(str, [4, *face])) for face in faces),
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n")
    return path
