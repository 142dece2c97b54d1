"""Wavefront OBJ meshes with their materials."""

import posixpath
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from worldloom.core.util.text import decode_text
from worldloom.render.mesh_files.mtl import Material, parse_mtl
from worldloom.render.mesh_files.obj_text import NO_UV, Contents, parse_obj
from worldloom.render.mesh_files.parts import (
    PLASTER,
    Part,
    check_indices,
    float_colour_bytes,
    is_one_grey,
)
from worldloom.render.mesh_files.polygons import triangulate
from worldloom.render.mesh_files.refusals import check_triangle_count
from worldloom.render.mesh_files.sidecars import (
    CompanionError,
    Read,
    find_companion,
    read_companion,
    read_texture,
    reading_material,
)

# What exporters write after `usemtl` for faces with no material.
_NO_MATERIAL = ("", "(null)", "none", "default", "off")


def read_obj(name: str, data: bytes, read: Read, allow_missing: bool) -> list[Part]:
    # Each face is at least one triangle, and counting is far cheaper than parsing.
    check_triangle_count(name, data.count(b"\nf "))
    contents = parse_obj(name, decode_text(data, name))
    rows, uvs = np.reshape(contents.vertices, (-1, 6)), np.reshape(contents.uvs, (-1, 2))
    corners, corner_uvs = np.array(contents.corner_vertices), np.array(contents.corner_uvs)
    check_indices(name, corners, len(rows))
    vertices, tints = rows[:, :3], rows[:, 3:]
    colours = float_colour_bytes(np.nan_to_num(tints, nan=1.0))
    has_colour = ~np.isnan(tints[:, 0]) & (not is_one_grey(colours))
    cuts, face_of = triangulate(name, vertices, corners, np.array(contents.face_sizes))
    materials = _materials(name, contents, read, allow_missing)
    texture_at = cache(partial(read_texture, name, read=read))

    groups = np.array(contents.face_groups)[face_of]
    by_group = np.split(cuts[np.argsort(groups, kind="stable")], np.cumsum(np.bincount(groups)))
    parts = []
    for (object_id, material_name), group in zip(contents.groups, by_group, strict=False):
        material = materials[material_name]
        paint = material.paint
        mapped = (corner_uvs[group] != NO_UV).all(axis=1) & (material.texture_path is not None)
        if mapped.any():
            pairs = corners[group[mapped]], corner_uvs[group[mapped]]
            check_indices(name, pairs[1], len(uvs), "texture coordinate")
            # Without its map, a material's Kd is often black filler.
            paint = paint if any(paint) else PLASTER
            with reading_material(allow_missing):
                part = _textured(vertices, uvs, pairs, material, texture_at)
                parts.append(replace(part, object_id=object_id))
                group, paint = group[~mapped], material.paint
        used, triangles = np.unique(corners[group], return_inverse=True)
        part = Part(vertices[used], triangles.reshape(-1, 3), paint=paint)
        own_colours = colours[used] if has_colour[used].any() else None
        parts.append(replace(part, colours=own_colours, object_id=object_id))
    return [replace(part, names=contents.names.get(part.object_id, ())) for part in parts]


def _materials(
    name: str, contents: Contents, read: Read, allow_missing: bool
) -> dict[str, Material]:
    """The material for each name in use. Losing one would silently change the images."""
    defined: dict[str, Material] = {}
    for library in dict.fromkeys(contents.libraries):
        with reading_material(allow_missing):
            defined |= _library(name, library, read)
    similar = {_folded(key): material for key, material in defined.items()}
    materials = {}
    for _, wanted in contents.groups:
        if wanted in defined:
            materials[wanted] = defined[wanted]
        elif not wanted and len(defined) == 1:  # Some scanners never write `usemtl`.
            (materials[wanted],) = defined.values()
        elif wanted.lower() in _NO_MATERIAL or not contents.libraries:
            materials[wanted] = Material()
        elif _folded(wanted) in similar:
            materials[wanted] = similar[_folded(wanted)]
        else:
            materials[wanted] = Material()
            with reading_material(allow_missing):
                raise CompanionError(
                    f"{name}: it uses the material {wanted}, which {', '.join(contents.libraries)} "
                    "does not define; add it there, or export both files again"
                )
    return materials


def _folded(material: str) -> str:
    """Exporters quote a name, or change its case or spaces, in one of the two files only."""
    return "_".join(material.strip('"').lower().split())


def _library(name: str, path: str, read: Read) -> dict[str, Material]:
    """`path` is one file, whose name may hold spaces, or several files."""
    data = find_companion(path, read)
    if data is None and path.lower().count(".mtl") > 1 and len(paths := path.split()) > 1:
        return {key: value for each in paths for key, value in _library(name, each, read).items()}
    own = f"{posixpath.splitext(posixpath.basename(name))[0]}.mtl"
    if data is None and (data := find_companion(own, read)) is not None:
        path = own  # both files were renamed after the export
    if data is None:
        data = read_companion(name, "material library", path, read)
    materials = parse_mtl(f"{name}: {path}", data)
    folder = posixpath.dirname(path.replace("\\", "/"))
    for material in materials.values():
        if material.texture_path and folder not in ("", "."):
            material.texture_path = posixpath.join(folder, material.texture_path)
    return materials


def _textured(
    vertices: np.ndarray,
    uvs: np.ndarray,
    corners: tuple[np.ndarray, np.ndarray],
    material: Material,
    texture_at: Callable[[str], np.ndarray],
) -> Part:
    """A vertex for each pair of position and texture coordinate that the corners use.

    Kd does not tint the texture: exporters fill it with black or grey when there is a map.
    """
    assert material.texture_path is not None
    pairs, triangles = np.unique(corners[0] * len(uvs) + corners[1], return_inverse=True)
    mapped = uvs[pairs % len(uvs)] * material.uv_scale + material.uv_offset
    return Part(
        vertices[pairs // len(uvs)],
        triangles.reshape(-1, 3),
        uvs=mapped * [1, -1] + [0, 1],
        texture=texture_at(material.texture_path),
    )
