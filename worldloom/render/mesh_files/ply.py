"""PLY meshes, as ScanNet, MeshLab, Blender and Open3D write them."""

import numpy as np

from worldloom.render.mesh_files.parts import (
    Part,
    check_indices,
    colour_bytes,
    float_colour_bytes,
    is_one_grey,
)
from worldloom.render.mesh_files.ply_tables import Lists, PlyFile, Table, parse_ply
from worldloom.render.mesh_files.polygons import triangulate
from worldloom.render.mesh_files.refusals import NoFacesError, damaged
from worldloom.render.mesh_files.sidecars import (
    CompanionError,
    Read,
    read_texture,
    reading_material,
)

_COLOUR_COLUMNS = ("red green blue", "r g b", "diffuse_red diffuse_green diffuse_blue")
_UV_COLUMNS = ("s t", "u v", "texture_u texture_v", "texture_s texture_t")


def read_ply(name: str, data: bytes, read: Read, allow_missing: bool) -> list[Part]:
    ply = parse_ply(name, data)
    vertices, colours = ply_points(name, ply)
    faces = ply.tables.get("face", Table(rows=0))
    if not faces.rows and "tristrips" in ply.tables:
        faces = _faces_of_strips(_vertex_lists(name, ply.tables["tristrips"]))
    if not faces.rows:
        raise NoFacesError(f"{name}: it holds points but no faces; read it as a point cloud")
    polygons = _vertex_lists(name, faces)
    check_indices(name, polygons.items, len(vertices))
    corners = polygons.items.astype(np.int32)
    cuts, face_of = triangulate(name, vertices, corners, polygons.sizes)
    triangles = corners[cuts]

    if paths := _texture_paths(ply):
        slots = faces.numbers.get("texnumber", np.zeros(faces.rows))[face_of]
        if "texcoord" in faces.lists:
            uvs, has_uvs = _corner_uvs(faces.lists["texcoord"], polygons)
            slots = np.where(has_uvs[face_of], slots, -1)
            colours = None if colours is None else colours[corners]
            whole = Part(vertices[corners], cuts, colours, uvs)
            return _split_by_texture(name, whole, slots, paths, read, allow_missing)
        if (vertex_uvs := columns(ply.tables["vertex"], _UV_COLUMNS)) is not None:
            whole = Part(vertices, triangles, colours, vertex_uvs)
            return _split_by_texture(name, whole, slots, paths, read, allow_missing)
        with reading_material(allow_missing):
            raise CompanionError(
                f"{name}: it names the texture {paths[0]} but has no texture coordinates; "
                "export it with them, or remove its TextureFile comment"
            )
    if colours is None and (face_colours := _colours(faces)) is not None:
        return [Part(vertices[corners], cuts, np.repeat(face_colours, polygons.sizes, axis=0))]
    return [Part(vertices, triangles, colours)]


def _vertex_lists(name: str, faces: Table) -> Lists:
    for column, lists in faces.lists.items():
        if column.startswith(("vertex_ind", "vertex_id", "vertices", "indices")):
            return lists
    raise damaged(name, "its faces have no `vertex_indices`")


def _faces_of_strips(strips: Lists) -> Table:
    """A strip ends with its list, or at an index of −1. Every other triangle runs backwards."""
    items = np.insert(strips.items.astype(np.int64), np.cumsum(strips.sizes), -1)
    places = np.arange(len(items))
    starts = np.maximum.accumulate(np.where(items == -1, places + 1, 0))
    first = places[:-2]
    odd = (first - starts[:-2]) % 2
    triangles = items[np.stack([first, first + 1 + odd, first + 2 - odd], axis=1)]
    triangles = triangles[(triangles != -1).all(axis=1)]
    corners = Lists(triangles.ravel(), np.full(len(triangles), 3))
    return Table(len(triangles), lists={"vertex_indices": corners})


def ply_points(name: str, ply: PlyFile) -> tuple[np.ndarray, np.ndarray | None]:
    """The vertices, and their colours if they have any."""
    table = ply.tables.get("vertex", Table(rows=0))
    points = columns(table, ("x y z",))
    if points is None:
        raise damaged(name, "it has no vertices with x, y and z")
    return points, _colours(table)


def columns(table: Table, spellings: tuple[str, ...]) -> np.ndarray | None:
    """The first set of columns that the table has, side by side. A set is written as "x y z"."""
    for names in map(str.split, spellings):
        if all(name in table.numbers for name in names):
            return np.stack([table.numbers[name] for name in names], axis=1).astype(float)
    return None


def _colours(table: Table) -> np.ndarray | None:
    values = columns(table, _COLOUR_COLUMNS)
    if values is None:
        return None
    code = next(table.types[red] for red in ("red", "r", "diffuse_red") if red in table.types)
    if code in "fd":
        colours = float_colour_bytes(values)
    else:
        colours = colour_bytes(values / (65535 if (values > 255).any() else 255))
    return None if is_one_grey(colours) else colours


def _texture_paths(ply: PlyFile) -> list[str]:
    splits = (comment.split(maxsplit=1) for comment in ply.comments)
    return [words[1] for words in splits if len(words) == 2 and words[0].lower() == "texturefile"]


def _corner_uvs(texcoords: Lists, polygons: Lists) -> tuple[np.ndarray, np.ndarray]:
    """The coordinates of every corner, and which faces really have them."""
    has_uvs = texcoords.sizes == 2 * polygons.sizes
    uvs = np.zeros((len(polygons.items), 2))
    given = texcoords.items[np.repeat(has_uvs, texcoords.sizes)]
    uvs[np.repeat(has_uvs, polygons.sizes)] = given.reshape(-1, 2)
    return uvs, has_uvs


def _split_by_texture(
    name: str, whole: Part, slots: np.ndarray, paths: list[str], read: Read, allow_missing: bool
) -> list[Part]:
    """One part for each texture, and one for the faces whose slot is negative."""
    assert whole.uvs is not None
    check_indices(name, np.maximum(slots, 0), len(paths), "texture")
    uvs = whole.uvs * [1, -1] + [0, 1]
    parts = [Part(whole.vertices, whole.triangles[slots < 0], whole.colours)]
    for slot in np.unique(slots[slots >= 0]):
        part = Part(whole.vertices, whole.triangles[slots == slot], whole.colours)
        with reading_material(allow_missing):
            texture = read_texture(name, paths[int(slot)], read)
            part = Part(part.vertices, part.triangles, None, uvs, texture)
        parts.append(part)
    return parts
