"""Finding recordings, and choosing the photographs of each that are sharp and tracked."""

import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

import numpy as np
from PIL import Image

from worldloom.core.environment import SceneDraft
from worldloom.core.errors import InputError
from worldloom.core.scene_files import SceneFiles
from worldloom.core.seeds import content_hash
from worldloom.core.settings import Json
from worldloom.generators.views.inputs import room_of_input
from worldloom.render.camera import matrix_pose
from worldloom.render.mesh_files.placement import METRES, Units, levelled
from worldloom.render.mesh_files.sidecars import rgb_pixels
from worldloom.render.scans.conventions import check_depth, usual_convention
from worldloom.render.scans.layouts import recordings_among
from worldloom.render.scans.recording import Recording
from worldloom.storage.files import Store
from worldloom.storage.inputs import visible_names

_COLMAP_MODEL = re.compile(r".*/sparse(/\d+)?")
_EXAMINED_SIZE = 640  # pixels along the longer side
_BLURRED = 0.4  # of the median sharpness of the photographs around one
_AROUND = 5  # photographs to either side
_NEIGHBOURS = 32  # the nearest photographs, with which one may be paired


def find_recordings(matches: Sequence[str]) -> list[str]:
    """Recordings among the matches or inside them. A file of poses chooses its own layout."""
    urls = set()
    for url in matches:
        if not (store := Store(url)).is_folder():
            urls |= {url} if re.search(r"transforms[^/]*\.json$", url) else set()
        elif _COLMAP_MODEL.fullmatch(url):
            urls.add(url)
        else:
            folders = recordings_among(map(PurePosixPath, visible_names(store)), with_depth=False)
            urls |= {store.locate("/".join(folder.parts)) for folder in folders}
    if not urls:
        raise InputError(
            f"found no recording at {matches[0]}; expected a ScanNet export, a TUM or 7-Scenes "
            "sequence, a transforms.json, or COLMAP's sparse/ beside images/"
        )
    return sorted(urls)


def read_recording(files: SceneFiles, units: Units | None) -> SceneDraft:
    """The recordings of one room share a split, and so do those with a photograph in common."""
    root, paths = _root_and_paths(files)
    spec = _read(files, root, paths, units)
    hashes = sorted({content_hash(files.read(root + each["photo"])) for each in spec["photos"]})
    spec |= {"root": root, "split_aliases": hashes}
    return SceneDraft(spec, split_key=room_of_input(files) or hashes[0])


def _root_and_paths(files: SceneFiles) -> tuple[str, list[str]]:
    """What to put before a path within the recording to read it, and the paths that are known."""
    name, paths = files.name, files.contents()
    if name == "sparse" or not paths:
        return "", paths or [name]
    if files.folder == "sparse":
        return "../", [f"sparse/{path}" for path in paths]
    return f"{name}/", [path.removeprefix(f"{name}/") for path in paths]


def _read(files: SceneFiles, root: str, paths: list[str], units: Units | None) -> Json:
    recording = Recording(root.rstrip("/.") or files.name, lambda p: files.read(root + p), paths)

    def keep(kept: Sequence[int] | Mapping[int, object], of: Sequence[int], reason: str) -> None:
        for number in sorted({*of} - {*kept}):
            files.skip(reason, recording.shots[number].photo)

    keep(recording.poses, [*recording.shots], "the photograph has no pose")
    photos = {number: _Photo(*recording.photo(number)) for number in recording.poses}
    sharp = _sharp({number: photo.sharpness for number, photo in photos.items()})
    keep(sharp, [*photos], "the photograph is blurred")
    spec: Json = {"is_metric": units is not None}
    if recording.layout.depth_camera is None:
        poses, entries = _check_by_features(
            recording, {n: photos[n] for n in sharp}, METRES[units or "m"]
        )
    else:
        convention, agreeing = check_depth(recording, METRES[units or "m"])
        poses = {number: agreeing[number] for number in sharp if number in agreeing}
        entries = {
            n: {"depth": recording.shots[n].depth, "neighbours": _nearest(n, poses)} for n in poses
        }
        depth = {"camera": recording.depth_camera.tolist(), "scale": convention.depth_scale}
        spec = {"is_metric": True, "depth": depth | {"along_rays": convention.along_rays}}
    keep(entries, sharp, "the photograph does not agree with the others at its pose")
    if len(entries) < 2:
        raise InputError(
            f"{recording.name}: fewer than two of its photographs are sharp and tracked"
        )
    matrices = np.array([poses[number] for number in entries])
    matrices = matrices if recording.layout.has_up_axis else levelled(matrices)
    position = {number: index for index, number in enumerate(entries)}
    for (number, entry), matrix in zip(entries.items(), matrices, strict=True):
        entry |= {
            "photo": recording.shots[number].photo,
            "pose": [round(part, 6) + 0.0 for part in matrix_pose(matrix)],
            "intrinsics": photos[number].intrinsics,
            "neighbours": [position[other] for other in entry["neighbours"] if other in position],
        }
    return spec | {"photos": [*entries.values()]}


class _Photo:
    """What is kept of a photograph while a recording is read."""

    def __init__(self, image: Image.Image, camera: np.ndarray) -> None:
        import cv2  # slow to import

        self.intrinsics = [*image.size, *camera[[0, 1, 0, 1], [0, 1, 2, 2]].tolist()]
        grey = Image.fromarray(rgb_pixels(image)).convert("L")
        grey.thumbnail((_EXAMINED_SIZE, _EXAMINED_SIZE))
        self.grey = np.asarray(grey)
        self.camera = camera * [[grey.width / image.width], [grey.height / image.height], [1]]
        self.sharpness = float(cv2.Laplacian(self.grey, cv2.CV_64F).var())


def _sharp(sharpness: Mapping[int, float]) -> list[int]:
    """Sharpness depends on what is shown, so each photograph is compared with those around it."""
    values = [*sharpness.values()]
    usual = (np.median(values[max(0, i - _AROUND) : i + _AROUND + 1]) for i in range(len(values)))
    return [
        n for n, around in zip(sharpness, usual, strict=True) if sharpness[n] >= _BLURRED * around
    ]


def _check_by_features(
    recording: Recording, photos: Mapping[int, _Photo], scale: float
) -> tuple[dict[int, np.ndarray], dict[int, Json]]:
    """The poses, and for each photograph that agrees with others, those and its median depth."""
    from worldloom.render.scans.matching import PhotoComparison, features_of  # slow to import

    features = {number: features_of(photo.grey, photo.camera) for number, photo in photos.items()}
    comparison = PhotoComparison(recording.name, features)
    convention = comparison.best_convention(recording.poses, usual_convention(recording))
    matrices = convention.camera_to_world(np.array([recording.poses[n] for n in photos]))
    matrices[:, :3, 3] *= scale
    poses, entries = dict(zip(photos, matrices, strict=True)), {}
    for number, pose in poses.items():
        shared = {
            other: comparison.shared_depths(number, other, np.array([pose, poses[other]]))
            for other in _nearest(number, poses)
        }
        if depths := {other: each for other, each in shared.items() if each is not None}:
            known = np.concatenate([*depths.values()])
            median = float(np.median(known)) if len(known) else None
            entries[number] = {"neighbours": [*depths], "estimated_depth": median}
    return poses, entries


def _nearest(number: int, poses: Mapping[int, np.ndarray]) -> list[int]:
    """By angle and by distance, in which the spread of all cameras counts as much as a radian."""
    own, matrices = poses[number], np.array([*poses.values()])
    positions = matrices[:, :3, 3]
    spread = np.linalg.norm(positions.std(axis=0)) or 1
    cosines = ((matrices[:, :3, :3] * own[:3, :3]).sum(axis=(1, 2)) - 1) / 2
    gaps = np.arccos(cosines.clip(-1, 1)) + np.linalg.norm(positions - own[:3, 3], axis=1) / spread
    ranked = (other for _, other in sorted(zip(gaps, poses, strict=True)) if other != number)
    return sorted([*ranked][:_NEIGHBOURS])
