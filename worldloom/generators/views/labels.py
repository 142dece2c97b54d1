"""The named objects in users' meshes: from `scenes.labels`, or from ScanNet's instance labels."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Annotated, Literal

import numpy as np
from pydantic import TypeAdapter, WrapValidator

from worldloom.core.errors import CorruptRunError
from worldloom.core.geometry import NamedObject
from worldloom.core.observations import IMAGE
from worldloom.core.scene_files import SceneFiles
from worldloom.core.settings import Json, refusal
from worldloom.render.mesh import Mesh
from worldloom.render.mesh_files.placement import Placement
from worldloom.render.scans.scannet import read_instances

_STRUCTURE = re.compile(r"(.* )?(wall|floor|ceiling|object|unknown|unannotated|remove)s?")
_PART_SUFFIX = re.compile(r"[._ -]+[^._ -]*$")  # as in Bed_01_2 and sofa.cushion
_TOUCHING = 0.05  # metres between the boxes of two parts
_TURNED = 0.9  # of the area of its box, below which a turned rectangle is an object's footprint

_Categories = dict[str, str | None]
_CATEGORIES = TypeAdapter(_Categories)


def _checked_labels(labels: object, _: object) -> object:
    """Checks the form that was given, since a union would complain about both."""
    if labels == "names":
        return labels
    if not labels or not isinstance(labels, dict):
        raise refusal("must map names or globs to categories, as in `Sofa_*: sofa`")
    categories = _CATEGORIES.validate_python(labels, strict=True)
    for glob, category in categories.items():
        if category is not None and (IMAGE in category or not category.strip()):
            raise refusal("is no name for a category; write null to leave an object out", glob)
    return categories


Labels = Annotated[Literal["names"] | _Categories, WrapValidator(_checked_labels)]


def label_objects(
    mesh: Mesh, files: SceneFiles, labels: Labels | None, placement: Placement
) -> Json:
    """What a scene's spec needs to know of its objects. It is empty if there are no labels."""
    if scannet := read_instances(files.name, files.read, mesh, placement):
        instances, names = scannet
        categories = [_category((name,), labels or "names")[0] for name in names]
    elif labels:
        instances, categories = _joined_parts(mesh, labels)
    else:
        return {}
    ids, objects = np.zeros(len(mesh.triangles), "<i4"), list[Json]()
    for instance, category in enumerate(categories):
        own = instances == instance
        if category and not _STRUCTURE.fullmatch(category) and own.any():
            points = mesh.vertices[np.unique(mesh.triangles[own])].astype(float)
            box = _box(points).round(4).tolist()
            objects.append({"category": category, "box": box, "footprint": _footprint(points)})
            ids[own] = len(objects)
    if not objects:
        files.skip("`labels` give none of its objects a category", "labels")
        return {}
    return {"objects": objects, "object_ids": files.keep(ids.tobytes())}


def named_objects(spec: Json) -> dict[int, NamedObject]:
    """By their ids. All that is unnamed has the id 0."""
    return {id: NamedObject(**each) for id, each in enumerate(spec.get("objects", ()), start=1)}


def with_object_ids(mesh: Mesh, spec: Json, files: SceneFiles) -> Mesh:
    """The mesh with the ids of `named_objects`, in place of those of its file's parts."""
    if "object_ids" not in spec:
        return mesh
    stored = files.kept(spec["object_ids"])
    if len(stored) != mesh.object_ids.nbytes:  # the renderer would read beyond them
        raise CorruptRunError(f"the stored object ids of {files.name} do not fit its triangles")
    return replace(mesh, object_ids=np.frombuffer(stored, "<i4").astype(np.int32))


def _category(names: Sequence[str], labels: Labels) -> tuple[str | None, tuple[str, ...]]:
    """The category of the innermost name that has one, and what its parts' names share."""
    for depth in reversed(range(len(names))):
        name, is_own = names[depth], depth == len(names) - 1
        family = (*names[:depth], _PART_SUFFIX.sub("", name) if is_own else name)
        if not isinstance(labels, Mapping):
            words = re.findall(r"[^\W\d_]{2,}", re.sub("(?<=[a-z])(?=[A-Z])", " ", name))
            if words:
                return " ".join(words).lower(), family
        elif globs := [g for g in labels if g == name or fnmatchcase(name.lower(), g.lower())]:
            category = labels[max(globs, key=lambda glob: (glob == name, len(glob), glob))]
            return category and " ".join(category.lower().split()), family
    return None, ()


def _joined_parts(mesh: Mesh, labels: Labels) -> tuple[np.ndarray, list[str | None]]:
    """Each triangle's object, and each object's category."""
    from scipy.cluster.hierarchy import DisjointSet  # slow to import

    labelled = [_category(names, labels) for names in mesh.object_names]
    by_category = defaultdict(list)
    for part, (category, _) in enumerate(labelled):
        if category:
            by_category[category].append(part)
    objects = DisjointSet(range(len(labelled)))
    for parts in by_category.values():
        corners = (mesh.vertices[mesh.triangles[mesh.object_ids == part].ravel()] for part in parts)
        boxes = np.array([*map(_box, corners)])
        for part, box in zip(parts, boxes, strict=True):
            is_family = np.array([labelled[other][1] == labelled[part][1] for other in parts])
            for other in np.compress(_are_one_object(box, boxes, is_family), parts).tolist():
                objects.merge(part, other)
    roots = np.array([objects[part] for part in range(len(labelled))])
    return roots[mesh.object_ids], [category for category, _ in labelled]


def _are_one_object(box: np.ndarray, others: np.ndarray, is_family: np.ndarray) -> np.ndarray:
    """Parts that touch and have related names, or of which one lies mostly within the other.

    Equal boxes side by side are copies, such as a row of chairs.
    """
    size, sizes = box[3:] - box[:3] + _TOUCHING, others[:, 3:] - others[:, :3] + _TOUCHING
    shared = np.minimum(box[3:], others[:, 3:]) - np.maximum(box[:3], others[:, :3]) + _TOUCHING
    is_within = shared.clip(0).prod(axis=1) > 0.5 * np.minimum(size.prod(), sizes.prod(axis=1))
    is_copy = np.isclose(np.sort(size), np.sort(sizes), rtol=0.05).all(axis=1)
    return is_within | (is_family & (shared > 0).all(axis=1) & ~is_copy)


def _box(points: np.ndarray) -> np.ndarray:
    return np.concatenate([points.min(axis=0), points.max(axis=0)])


def _footprint(points: np.ndarray) -> list[list[float]] | None:
    """The smallest rectangle around points seen from above, unless it is about their box's."""
    places = points[:: len(points) // 20_000 + 1, :2] @ (1, 1j)
    turns = np.exp(1j * np.radians(np.arange(90)))
    turned = places / turns[:, None]
    low, high = (pick(turned.real, 1) + 1j * pick(turned.imag, 1) for pick in (np.min, np.max))
    areas = (high - low).real * (high - low).imag
    best = areas.argmin()
    if areas[best] >= _TURNED * areas[0]:
        return None
    a, c = low[best], high[best]
    corners = np.array([a, complex(c.real, a.imag), c, complex(a.real, c.imag)]) * turns[best]
    return np.stack([corners.real, corners.imag], axis=1).round(4).tolist()
