"""glTF and GLB scenes: each mesh at each of its places, in its base colour."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from pydantic import ValidationError

from worldloom.core.errors import InputError
from worldloom.render.mesh_files.gltf_file import GltfFile
from worldloom.render.mesh_files.gltf_schema import Diffuse, Material, Node, Primitive, TextureUse
from worldloom.render.mesh_files.parts import Part, check_indices, colour_bytes, is_one_grey
from worldloom.render.mesh_files.refusals import check_triangle_count, damaged
from worldloom.render.mesh_files.sidecars import CompanionError, Read, reading_material

_TRIANGLES, _STRIP, _FAN = 4, 5, 6
_MAX_PLACED_PARTS = 200_000
_MOST_GROUPS = 16  # around an object, whose names are kept
_TECHNIQUES = ("KHR_technique_webgl", "KHR_techniques_webgl")


def read_gltf(name: str, data: bytes, read: Read, allow_missing: bool) -> list[Part]:
    file = GltfFile(name, data, read)
    nodes = [placed for placed in _scene_nodes(file) if placed[0].mesh is not None]
    _check_totals(file, [node for node, _, _ in nodes])
    shapes: dict[int | None, list[Part]] = {}
    parts: list[Part] = []
    for node, matrix, names in nodes:
        if node.mesh not in shapes:
            shapes[node.mesh] = [_part(file, each, allow_missing) for each in _surfaces(file, node)]
        for instance in _instances(file, node) if shapes[node.mesh] else []:
            placed = (_placed(part, matrix @ instance) for part in shapes[node.mesh])
            parts += [replace(part, object_id=len(parts), names=names) for part in placed]
    return parts


def _scene_nodes(file: GltfFile) -> Iterator[tuple[Node, np.ndarray, tuple[str, ...]]]:
    """Every node of the default scene, with its matrix to the world and the names down to it."""
    document = file.document
    if document.scenes:
        roots = file.entry(document.scenes, document.scene, "scene").nodes
    else:
        children = {child for node in document.nodes for child in node.children}
        roots = [index for index in range(len(document.nodes)) if index not in children]
    pending = [(index, np.eye(4), tuple[str, ...]()) for index in reversed(roots)]
    seen = set()
    while pending:
        index, parent, names = pending.pop()
        if index in seen:
            raise damaged(file.name, f"node {index} is its own ancestor or has two parents")
        seen.add(index)
        node = file.entry(document.nodes, index, "node")
        if node.matrix:
            matrix = parent @ np.reshape(node.matrix, (4, 4)).T
        else:
            matrix = parent @ _matrix(node.translation, node.rotation, node.scale)
        names = (*names[-_MOST_GROUPS:], str(node.name)) if node.name else names
        yield node, matrix, names
        pending += [(child, matrix, names) for child in reversed(node.children)]


def _matrix(
    translation: Sequence[float], quaternion: Sequence[float], scale: Sequence[float]
) -> np.ndarray:
    # SciPy's Rotation rounds differently, which would change the vertices of stored scenes.
    x, y, z, w = np.array(quaternion) / (np.linalg.norm(quaternion) or 1)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    matrix = np.eye(4)
    matrix[:3, :3] = (np.eye(3) + 2 * w * cross + 2 * cross @ cross) * scale
    matrix[:3, 3] = translation
    return matrix


def _instance_count(file: GltfFile, node: Node) -> int:
    instances = node.extensions.instances
    return max(map(file.count, instances.attributes.values()), default=1) if instances else 1


def _instances(file: GltfFile, node: Node) -> list[np.ndarray]:
    if node.extensions.instances is None:
        return [np.eye(4)]
    attributes, count = node.extensions.instances.attributes, _instance_count(file, node)
    defaults = {"TRANSLATION": (0, 0, 0), "ROTATION": (0, 0, 0, 1), "SCALE": (1, 1, 1)}
    columns = [
        _attribute(file, attributes[key], count, len(default)).tolist()
        if key in attributes
        else [default] * count
        for key, default in defaults.items()
    ]
    return list(map(_matrix, *columns))


def _surfaces(file: GltfFile, node: Node) -> list[Primitive]:
    """A node's primitives, without those that are points or lines."""
    assert node.mesh is not None
    return [
        primitive
        for primitive in file.entry(file.document.meshes, node.mesh, "mesh").primitives
        if primitive.mode in (_TRIANGLES, _STRIP, _FAN) and "POSITION" in primitive.attributes
    ]


def _check_totals(file: GltfFile, nodes: list[Node]) -> None:
    """From the JSON alone, since instancing lets a small file describe an enormous scene."""
    parts = triangles = 0
    for node in nodes:
        copies = _instance_count(file, node)
        for surface in _surfaces(file, node):
            listed = surface.attributes["POSITION"] if surface.indices is None else surface.indices
            corners = file.count(listed)
            triangles += copies * (corners // 3 if surface.mode == _TRIANGLES else corners)
            parts += copies
        if parts > _MAX_PLACED_PARTS:
            raise InputError(
                f"{file.name}: it places more parts than the limit of {_MAX_PLACED_PARTS:,}; "
                "join some, or split it into several scenes"
            )
    check_triangle_count(file.name, triangles)


def _part(file: GltfFile, surface: Primitive, allow_missing: bool) -> Part:
    file.decompress(surface)
    vertices = file.array(surface.attributes["POSITION"], 3)
    part = Part(vertices, _triangles(file, surface, len(vertices)))
    material = Material()
    if surface.material is not None:
        material = file.entry(file.document.materials, surface.material, "material")
    base = material.extensions.diffuse or material.pbr_metallic_roughness
    if not base.model_fields_set and any(map(file.requires, _TECHNIQUES)):
        with reading_material(allow_missing):
            base = _shader_colour(file, material)
    factor, texture = np.array(base.factor[:3]), base.texture
    if texture is None and material.emissive_texture and not factor.any():
        # How scans were made to look unlit before there was an extension for it.
        factor, texture = np.ones(3), material.emissive_texture

    tints = np.ones((len(vertices), 3))
    if "COLOR_0" in surface.attributes:
        tints = _attribute(file, surface.attributes["COLOR_0"], len(vertices), 3, 4)[:, :3]
    colours = colour_bytes(_to_srgb(tints * factor))
    if texture:
        uvs = _uvs(file, surface, texture, len(vertices))
        with reading_material(allow_missing):
            pixels = file.texture(texture.index)
            return replace(part, colours=colours, uvs=uvs, texture=pixels).compacted()
    if (material.extensions.unlit is not None and not texture) or not is_one_grey(tints):
        part = replace(part, colours=colours)
    elif surface.material is not None:
        part = replace(part, paint=tuple(_to_srgb(factor)))
    return part.compacted()


def _shader_colour(file: GltfFile, material: Material) -> Diffuse:
    """A custom shader's diffuse input, which is a texture or a colour."""
    for key, value in (material.extensions.technique or material).values.items():
        if key.lower().removeprefix("u_") in ("diffuse", "tex", "texture"):
            if isinstance(value, list) and len(value) == 1:
                value = {"index": value[0]}
            with suppress(ValidationError):
                field = "diffuseTexture" if isinstance(value, dict) else "diffuseFactor"
                return Diffuse.model_validate({field: value})
    raise CompanionError(
        f"{file.name}: a material has a custom shader and no diffuse colour that can be read; "
        "export it with PBR materials"
    )


def _triangles(file: GltfFile, surface: Primitive, vertex_count: int) -> np.ndarray:
    if surface.indices is None:
        corners = np.arange(vertex_count)
    else:
        listed = file.array(surface.indices, 1)[:, 0]
        check_indices(file.name, listed, vertex_count)
        corners = listed.astype(np.int64)
    if surface.mode == _TRIANGLES or file.is_decompressed(surface.indices):
        return corners[: len(corners) // 3 * 3].reshape(-1, 3)
    i = np.arange(len(corners) - 2)
    if surface.mode == _FAN:
        return corners[np.stack([0 * i, i + 1, i + 2], axis=1)]
    return corners[np.stack([i, i + 1 + i % 2, i + 2 - i % 2], axis=1)]


def _uvs(file: GltfFile, surface: Primitive, use: TextureUse, vertex_count: int) -> np.ndarray:
    transform = use.extensions.transform
    key = f"TEXCOORD_{use.tex_coord if transform.tex_coord is None else transform.tex_coord}"
    if key not in surface.attributes:  # Viewers then show the texture's corner.
        return np.zeros((vertex_count, 2))
    uvs = _attribute(file, surface.attributes[key], vertex_count, 2) * transform.scale
    sine, cosine = np.sin(transform.rotation), np.cos(transform.rotation)
    return uvs @ np.array([[cosine, -sine], [sine, cosine]]) + transform.offset


def _attribute(file: GltfFile, accessor: int, count: int, *widths: int) -> np.ndarray:
    if file.count(accessor) != count:
        raise damaged(file.name, f"accessor {accessor} should have {count:,} rows")
    return file.array(accessor, *widths)


def _to_srgb(linear: np.ndarray) -> np.ndarray:
    """glTF's factors and vertex colours are linear; its textures, like our pixels, are sRGB."""
    linear = np.clip(linear, 0, 1)
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def _placed(part: Part, matrix: np.ndarray) -> Part:
    mirrored = np.linalg.det(matrix[:3, :3]) < 0
    return replace(
        part,
        vertices=part.vertices @ matrix[:3, :3].T + matrix[:3, 3],
        triangles=part.triangles[:, ::-1] if mirrored else part.triangles,
    )
