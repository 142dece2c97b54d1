"""What every reader produces, and how that is cleaned and joined into a `Mesh`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from worldloom.core.errors import InputError
from worldloom.render.mesh import NO_TEXTURE, Mesh
from worldloom.render.mesh_files.placement import Placement, survey_offset
from worldloom.render.mesh_files.refusals import check_triangle_count, damaged
from worldloom.render.mesh_files.shading import bake_light, face_normals

Colour = tuple[float, float, float]

PLASTER: Colour = (0.9, 0.88, 0.84)
_LARGEST_COORDINATE = 1e12  # some scanners mark a missing point with the largest float


@dataclass(frozen=True, eq=False)
class Part:
    """Triangles of one object with one material, in the file's axes and units."""

    vertices: np.ndarray  # (V, 3) float64
    triangles: np.ndarray  # (T, 3) integers
    colours: np.ndarray | None = None  # (V, 3) uint8
    uvs: np.ndarray | None = None  # (V, 2), from the texture's top left corner
    texture: np.ndarray | None = None
    paint: Colour = PLASTER  # shown, with baked light, if there are no colours and no texture
    object_id: int = 0
    names: tuple[str, ...] = ()  # of its object's groups, and then of its object

    def compacted(self) -> "Part":
        """The same triangles without the vertices that none of them uses."""
        used = np.zeros(len(self.vertices), dtype=bool)
        used[self.triangles] = True
        if used.all():
            return self
        return replace(
            self,
            vertices=self.vertices[used],
            triangles=(np.cumsum(used) - 1)[self.triangles],
            colours=None if self.colours is None else self.colours[used],
            uvs=None if self.uvs is None else self.uvs[used],
        )


def colour_bytes(fractions: np.ndarray) -> np.ndarray:
    return np.rint(np.clip(np.nan_to_num(fractions), 0, 1) * 255).astype(np.uint8)


def float_colour_bytes(values: np.ndarray) -> np.ndarray:
    """Writers disagree on whether colours stored as floats run to 1 or to 255."""
    return colour_bytes(values / 255 if (values > 2).any() else values)


def is_one_grey(colours: np.ndarray) -> bool:
    """Whether the colours are only the filler that exporters give a mesh with none."""
    return bool((colours == colours[:1, :1]).all())


def usable_points(points: np.ndarray) -> np.ndarray:
    return (np.abs(points) < _LARGEST_COORDINATE).all(axis=1)


def check_indices(name: str, indices: np.ndarray, count: int, what: str = "vertex") -> None:
    if indices.size and not (indices.min() >= 0 and indices.max() < count):
        raise damaged(name, f"a face uses a {what} that is not among the {count:,} in the file")


def assemble(name: str, parts: Sequence[Part], placement: Placement) -> Mesh:
    check_triangle_count(name, sum(len(part.triangles) for part in parts))
    parts = [part for part in map(_cleaned, parts) if len(part.triangles)]
    if not parts:
        raise InputError(f"{name}: it holds no triangle with an area; export its surfaces as faces")
    parts = [_lit(replace(part, vertices=placement.apply(part.vertices))) for part in parts]

    vertices = np.concatenate([part.vertices for part in parts])
    starts = np.cumsum([0] + [len(part.vertices) for part in parts[:-1]], dtype=np.int32)
    triangles = np.concatenate(
        [part.triangles + start for part, start in zip(parts, starts, strict=True)]
    )
    placement.check_size(name, vertices)
    placement.check_upright(name, vertices, triangles)

    textures = {id(part.texture): part.texture for part in parts if part.texture is not None}
    slots = {key: slot for slot, key in enumerate(textures)}
    texture_ids = [slots.get(id(part.texture), NO_TEXTURE) for part in parts]
    ids = [part.object_id for part in parts]
    _, firsts, object_ids = np.unique(ids, return_index=True, return_inverse=True)
    sizes = [len(part.triangles) for part in parts]
    return Mesh(
        vertices=(vertices - survey_offset(vertices)).astype(np.float32),
        triangles=triangles.astype(np.int32, copy=False),
        colours=np.concatenate([_colours(part) for part in parts]),
        uvs=np.concatenate([_uvs(part) for part in parts]),
        texture_ids=np.repeat(np.array(texture_ids, dtype=np.int32), sizes),
        object_ids=np.repeat(object_ids.astype(np.int32), sizes),
        textures=tuple(textures.values()),
        object_names=tuple(parts[first].names for first in firsts),
    )


def _cleaned(part: Part) -> Part:
    usable = usable_points(part.vertices)
    triangles = part.triangles
    if not usable.all():
        triangles = triangles[usable[triangles].all(axis=1)]
    chunks = np.array_split(triangles, len(triangles) // 50_000 + 1)  # to bound memory
    has_area = np.concatenate([face_normals(part.vertices, each).any(axis=1) for each in chunks])
    return replace(part, triangles=triangles[has_area]).compacted()


def _lit(part: Part) -> Part:
    if part.colours is not None or part.texture is not None:
        return part
    vertices, triangles, light = bake_light(part.vertices, part.triangles)
    colours = colour_bytes(np.outer(light, part.paint))
    return Part(
        vertices, triangles, colours, object_id=part.object_id, names=part.names
    ).compacted()


def _colours(part: Part) -> np.ndarray:
    if part.colours is None:
        return np.full((len(part.vertices), 3), 255, dtype=np.uint8)
    return part.colours


def _uvs(part: Part) -> np.ndarray:
    if part.uvs is None:
        return np.zeros((len(part.vertices), 2), dtype=np.float32)
    # Textures repeat, so a renderer turns any coordinate into an index: it has to be finite.
    return np.where(np.abs(part.uvs) < 1e6, part.uvs, 0).astype(np.float32)
