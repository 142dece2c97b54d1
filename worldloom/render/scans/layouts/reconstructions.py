"""The layouts of structure from motion: `transforms.json` and COLMAP. Their scale is unknown."""

import io
import math
import posixpath
import re
import struct
from collections.abc import Iterator, Sequence
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from worldloom.core.errors import InputError
from worldloom.render.mesh_files.refusals import damaged
from worldloom.render.mesh_files.sidecars import decode_image
from worldloom.render.scans.layouts.layout import Folder, Layout, Shot, pinhole, rigid, thinned

# COLMAP's camera models by their ids, with the count of their parameters.
_MODELS = (
    *(("SIMPLE_PINHOLE", 3), ("PINHOLE", 4), ("SIMPLE_RADIAL", 4), ("RADIAL", 5), ("OPENCV", 8)),
    *(("OPENCV_FISHEYE", 8), ("FULL_OPENCV", 12), ("FOV", 5), ("SIMPLE_RADIAL_FISHEYE", 4)),
    *(("RADIAL_FISHEYE", 5), ("THIN_PRISM_FISHEYE", 12), ("RAD_TAN_THIN_PRISM_FISHEYE", 16)),
)
_ONE_FOCAL_LENGTH = ("SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL")
_PERSPECTIVE = (*_ONE_FOCAL_LENGTH, "PINHOLE", "OPENCV", "FULL_OPENCV", "PERSPECTIVE")

_Row = Annotated[list[float], Field(min_length=4, max_length=4)]
_Positive = Annotated[float, Field(gt=0, lt=1e6)]


class _Lens(BaseModel):
    """The whole file gives these, or each frame does."""

    camera_model: str = "PINHOLE"
    is_fisheye: bool = False
    camera_angle_x: _Positive | None = None
    fl_x: _Positive | None = None
    fl_y: _Positive | None = None
    cx: float | None = None
    cy: float | None = None
    w: _Positive | None = None
    h: _Positive | None = None


class _Frame(_Lens):
    file_path: str
    transform_matrix: Annotated[list[_Row], Field(min_length=3, max_length=4)]


class _Transforms(_Lens):
    frames: Annotated[list[_Frame], Field(min_length=1)]


class _Camera(NamedTuple):
    model: str
    width: float
    parameters: Sequence[float]


class _Image(NamedTuple):
    name: str
    camera: int
    pose: Sequence[float]  # world to camera: the quaternion with w first, and the translation


def read_transforms(folder: Folder, path: str) -> Layout:
    try:
        file = _Transforms.model_validate_json(folder.text(path))
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))} {first['msg'].lower()}"
        raise damaged(f"{folder.name}/{path}", cause.strip()) from error
    shots = []
    for frame in thinned(sorted(file.frames, key=lambda frame: _natural(frame.file_path))):
        lens = file.model_copy(
            update=frame.model_dump(include={*_Lens.model_fields}, exclude_unset=True)
        )
        _check_perspective(folder, path, "fisheye" if lens.is_fisheye else lens.camera_model)
        photo = posixpath.normpath(frame.file_path.replace("\\", "/"))
        photo += "" if posixpath.splitext(photo)[1] else ".png"  # as NeRF's own scenes have it
        width, height = lens.w, lens.h
        if not (width and height):
            width, height = decode_image(folder.name, f"frame {photo}", folder.bytes(photo)).size
        focal = lens.fl_x or (lens.camera_angle_x and width / 2 / math.tan(lens.camera_angle_x / 2))
        if not focal:
            raise damaged(f"{folder.name}/{path}", "it has neither `fl_x` nor `camera_angle_x`")
        camera = pinhole(focal, lens.fl_y or focal, lens.cx or width / 2, lens.cy or height / 2)
        pose = folder.pose(path, np.array([*frame.transform_matrix, [0, 0, 0, 1]][:4]))
        shots.append(Shot(photo, pose, folder.camera(path, camera), width=width))
    return Layout(dict(enumerate(shots)), path, has_opengl_axes=True)


def read_colmap(folder: Folder, cameras_path: str) -> Layout:
    model, suffix = cameras_path[: -len("cameras.bin")], cameras_path[-4:]
    paths = cameras_path, f"{model}images{suffix}"
    try:
        if suffix == ".bin":
            cameras = dict(_binary_cameras(io.BytesIO(folder.bytes(paths[0]))))
            images = list(_binary_images(io.BytesIO(folder.bytes(paths[1]))))
        else:
            cameras, images = _text_model(*map(folder.text, paths))
        shots = []
        for image in thinned(sorted(images, key=lambda image: _natural(image.name))):
            name, width, parameters = cameras[image.camera]
            _check_perspective(folder, cameras_path, name)
            lens = [parameters[0], *parameters] if name in _ONE_FOCAL_LENGTH else parameters
            camera = folder.camera(cameras_path, pinhole(lens[0], lens[1], lens[2], lens[3]))
            w, x, y, z, *translation = image.pose
            pose = folder.pose(paths[1], rigid(translation, (x, y, z, w)))
            photo = posixpath.join("images", image.name.replace("\\", "/"))
            shots.append(
                Shot(photo, pose if pose is None else np.linalg.inv(pose), camera, width=width)
            )
    except (struct.error, ValueError, LookupError, OverflowError) as error:
        place = f"{folder.name}/{model}"
        raise damaged(
            place, "its cameras and images are cut short, or do not fit together"
        ) from error
    return Layout(dict(enumerate(shots)), cameras_path)


def _check_perspective(folder: Folder, path: str, model: str) -> None:
    if model.upper() not in _PERSPECTIVE:
        raise InputError(
            f"{folder.name}/{path}: its camera model is {model}, which is no perspective camera; "
            "undistort the images first, as `colmap image_undistorter` does"
        )


def _natural(name: str) -> list[str]:
    """Sorts frame_2 before frame_10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _unpack(file: io.BytesIO, layout: str) -> tuple:
    return struct.unpack(f"<{layout}", file.read(struct.calcsize(f"<{layout}")))


def _binary_cameras(file: io.BytesIO) -> Iterator[tuple[int, _Camera]]:
    for _ in range(*_unpack(file, "Q")):
        id, model, width, _ = _unpack(file, "IIQQ")
        name, count = _MODELS[model]
        yield id, _Camera(name, width, _unpack(file, f"{count}d"))


def _binary_images(file: io.BytesIO) -> Iterator[_Image]:
    for _ in range(*_unpack(file, "Q")):
        _, *pose, camera = _unpack(file, "I7dI")
        name = b"".join(iter(lambda: _unpack(file, "c")[0], b"\0")).decode()
        file.seek(24 * _unpack(file, "Q")[0], io.SEEK_CUR)  # its keypoints
        yield _Image(name, camera, pose)


def _text_model(camera_text: str, image_text: str) -> tuple[dict[int, _Camera], list[_Image]]:
    def rows(text: str) -> list[list[str]]:
        lines = (line.strip() for line in text.splitlines())
        return [line.split(maxsplit=9) for line in lines if line and not line.startswith("#")]

    cameras = {
        int(id): _Camera(model, float(width), [*map(float, parameters[:4])])
        for id, model, width, _, *parameters in rows(camera_text)
    }
    # Each image's line is followed by one of keypoints, which may be empty, and holds no name.
    named = (row for row in rows(image_text) if re.search(r"\.[A-Za-z]+$", row[-1]))
    return cameras, [_Image(row[9], int(row[8]), [*map(float, row[1:8])]) for row in named]
