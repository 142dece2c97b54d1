"""Finding and reading the user's meshes, point clouds and RGB-D recordings."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from worldloom.core.environment import SceneDraft
from worldloom.core.errors import InputError, WorldloomError
from worldloom.core.scene_files import SceneFiles
from worldloom.core.seeds import content_hash, stable_id
from worldloom.generators.views.labels import label_objects
from worldloom.generators.views.settings import ViewSource
from worldloom.render.fingerprint import cloud_fingerprint, mesh_fingerprint
from worldloom.render.mesh import Mesh
from worldloom.render.mesh_files import (
    MESH_SUFFIXES,
    NoFacesError,
    Units,
    Up,
    load_mesh,
    pack_mesh,
    unpack_mesh,
)
from worldloom.render.mesh_files.placement import Placement
from worldloom.render.overhead import floor_height, overhead_camera
from worldloom.render.scans import POINT_SUFFIXES, mesh_from_points, mesh_from_rgbd, read_points
from worldloom.render.scans.layouts import recordings_among
from worldloom.storage.files import Store
from worldloom.storage.inputs import suffix_of, visible_names

_SUFFIXES = sorted({*MESH_SUFFIXES, *POINT_SUFFIXES})
_SCANNET_SCAN = re.compile(r"(scene\d{4})_\d\d")
_SCANNET_MESHES = ("_vh_clean.ply", "_vh_clean_2.ply")  # the finer one first
_RECORDING_FILE = re.compile(
    r"(colou?r|rgb|depth|pose|intrinsic)/.*|(rgb|depth|groundtruth|camera-intrinsics)\.txt|frame-.*"
)
_FUSION_VERSION = 2  # raise it when reconstruction changes, so that cached meshes are rebuilt
_WORD = r"(?:label(?:s|l?ed)?|sem(?:antics?)?|seg(?:mented|mentations?)?|instances?|annotated)"
# room_semantic, room.labels, mesh_preseg_semantic, labels.instances.annotated.v2
_LABELLED_STEM = re.compile(rf"(?:(.+?)[._ -])??(?:preseg_)?{_WORD}(?:[._ -](?:{_WORD}|v\d+))*")
_LABEL_FOLDER = re.compile(rf"(?:\w+_)?{_WORD}")
_MATTERPORT_FOLDERS = ("/house_segmentations", "/region_segmentations")


def find_scenes(matches: Sequence[str]) -> list[str]:
    """Mesh files, point clouds and RGB-D folders among the matches, or inside them."""
    urls = []
    for url in matches:
        if suffix_of(url) in _SUFFIXES:
            urls.append(url)
        elif (store := Store(url)).is_folder():
            urls += _in_folder(store)
    if not urls:
        raise InputError(
            f"found no scene at {matches[0]}; expected {', '.join(_SUFFIXES)} files, "
            "ScanNet scans, RGB-D folders with color/, depth/, pose/ and intrinsic/, or TUM or "
            "7-Scenes sequences"
        )
    return _one_mesh_per_scan(without_labelled_copies(sorted(set(urls))))


def _in_folder(store: Store) -> list[str]:
    paths = [PurePosixPath(name) for name in visible_names(store)]
    meshes = [path for path in paths if suffix_of(path.name) in _SUFFIXES]
    recordings = {*recordings_among(paths, with_depth=True)}
    recordings -= {mesh.parent for mesh in meshes}  # a finished mesh beats fusing its frames
    return [store.locate("/".join(path.parts)) for path in (*meshes, *recordings)]


def _one_mesh_per_scan(urls: list[str]) -> list[str]:
    """A ScanNet folder holds the same scan several times over: coarse, fine and labelled."""
    scans: dict[str, list[str]] = {}
    for url in urls:
        folder, _, name = url.rpartition("/")
        scan = _SCANNET_SCAN.match(name)
        is_scannet = scan is not None and name.startswith(f"{scan[0]}_vh_clean")
        scans.setdefault(f"{folder}/{scan[0]}" if scan and is_scannet else url, []).append(url)
    return [
        next((stem + end for end in _SCANNET_MESHES if stem + end in copies), copies[0])
        for stem, copies in scans.items()
    ]


def scene_name(relative: str) -> str:
    """ScanNet's own id for a scan, or else the path without its suffix."""
    path = PurePosixPath(relative)
    scan = _SCANNET_SCAN.match(path.name)
    if scan and path.name.startswith(f"{scan[0]}_vh_clean"):
        return scan[0]
    return str(path.with_suffix("")) if suffix_of(relative) in _SUFFIXES else relative


def room_of(name: str) -> str | None:
    """The ScanNet room that a scan is of. Its rescans must share a split."""
    scan = _SCANNET_SCAN.match(name)
    return scan and scan[1]


def room_of_input(files: SceneFiles) -> str | None:
    """As `room_of`, and also the room of a 7-Scenes sequence, which its folder names."""
    is_sequence = re.fullmatch(r"seq-\d+", files.name)
    return f"{files.folder}/seq" if is_sequence else room_of(files.name)


def read_scene(files: SceneFiles, source: ViewSource) -> SceneDraft:
    """The scene in a mesh, a point cloud or a recording. Its split key comes from its geometry."""
    up, units, allow_missing_materials = source.up, source.units, source.allow_missing_materials
    name, fused, shape = files.name, None, None
    if suffix_of(name) in _SUFFIXES:
        data = files.read(name)
        content = content_hash(data)
        mesh = _mesh_if_it_has_faces(files, up, units, allow_missing_materials)
        if mesh is None:
            fused = _fused((content, up, units), lambda: mesh_from_points(name, data, up, units))
            # The points are the same everywhere, whereas their surface depends on Open3D's version.
            shape = cloud_fingerprint(Placement(up, units).apply(read_points(name, data)[0]))
    else:
        inner = [path.removeprefix(f"{name}/") for path in files.contents()]
        inner = [path for path in inner if _RECORDING_FILE.fullmatch(path.lower())]

        def read(path: str) -> bytes:
            return files.read(f"{name}/{path}")

        content = stable_id(*(f"{path}:{content_hash(read(path))}" for path in inner))
        fused = _fused((content, up, units), lambda: mesh_from_rgbd(name, read, inner, up, units))
    if fused is not None:
        mesh = unpack_mesh(fused)
    assert mesh is not None
    shape = shape or mesh_fingerprint(mesh)
    spec = {
        "file": name,
        "content": content,
        "split_aliases": [content, *shape.aliases],
        "up": up,
        "units": units,
        "allow_missing_materials": allow_missing_materials,
        "fused": fused and files.keep(fused),
        "bounds": [corner.tolist() for corner in mesh.bounds],
        "floor": floor_height(mesh),
        "overhead": overhead_camera(mesh, 1).pose,
    }
    if not fused:
        spec |= label_objects(mesh, files, source.labels, Placement(up, units))
    return SceneDraft(spec, split_key=room_of_input(files) or shape.key)


def _mesh_if_it_has_faces(
    files: SceneFiles, up: Up | None, units: Units | None, allow_missing_materials: bool
) -> Mesh | None:
    if suffix_of(files.name) in MESH_SUFFIXES:
        try:
            return load_mesh(files.name, files.read, up, units, allow_missing_materials)
        except NoFacesError:
            if suffix_of(files.name) not in POINT_SUFFIXES:
                raise
    return None


def _fused(key: tuple[object, ...], fuse: Callable[[], Mesh]) -> bytes:
    """A reconstruction, from this machine's cache if any run has made it before."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "worldloom")
    cache = Store(os.environ.get("WORLDLOOM_CACHE") or str(home))
    name = f"fused/{stable_id(_FUSION_VERSION, *map(str, key))}.npz"
    with suppress(WorldloomError):
        if packed := cache.read_if_present(name):
            return packed
    packed = pack_mesh(fuse())
    with suppress(WorldloomError):  # a cache that cannot be written only costs time
        cache.put(name, packed)
    return packed


def without_labelled_copies(urls: Sequence[str]) -> list[str]:
    """The files, less each labelled copy whose original is among them."""
    places = {url: _place(url) for url in urls}
    originals: dict[str, set[str]] = defaultdict(set)  # their stems, by folder
    folders: dict[str, set[str]] = defaultdict(set)  # their folders, by stem
    for folder, stem in places.values():
        if not _LABELLED_STEM.fullmatch(stem) and not _is_label_folder(folder):
            originals[folder] |= {stem, stem.removesuffix(".basis")}  # as HM3D names them
            folders[stem].add(folder)
    every_folder = set(originals)

    def is_copy(folder: str, stem: str) -> bool:
        parent = folder.rpartition("/")[0]
        if labelled := _LABELLED_STEM.fullmatch(stem):
            if labelled[1] is None:  # 3RScan's names do not repeat the original's
                return stem.startswith(("label", "semantic")) and bool(originals[folder])
            stem = labelled[1]
            if stem in originals[folder] or stem in originals[parent]:  # Replica's is one level up
                return True
        if not _is_label_folder(folder):
            return False
        # Matterport3D's names do not repeat the original's either.
        candidates = every_folder if folder.endswith(_MATTERPORT_FOLDERS) else folders[stem]
        return any(f"{each}/".startswith(f"{parent}/") for each in candidates)

    return [url for url in urls if not is_copy(*places[url])]


def _place(url: str) -> tuple[str, str]:
    folder, _, name = url.rpartition("/")
    return folder, name.lower().rsplit(".", 1)[0]


def _is_label_folder(folder: str) -> bool:
    return bool(_LABEL_FOLDER.fullmatch(folder.rpartition("/")[2].lower()))
