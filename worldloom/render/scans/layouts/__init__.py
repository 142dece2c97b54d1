"""Recognising the layouts in which posed photographs are downloaded."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from worldloom.render.scans.layouts.layout import Folder, Layout
from worldloom.render.scans.layouts.reconstructions import read_colmap, read_transforms
from worldloom.render.scans.layouts.rgbd import read_scannet, read_seven_scenes, read_tum

# The file by which each layout is known, as a path within the recording.
_TUM, _SEVEN_SCENES, _SCANNET = r"groundtruth\.txt", r"frame-\d+\.pose\.txt", r"pose/[^/]+"
TRANSFORMS = r"transforms(?:_train)?\.json"
COLMAP = r"(?:colmap/)?sparse/(?:\d+/)?cameras\.(?:bin|txt)"


def recordings_among(paths: Iterable[PurePosixPath], *, with_depth: bool) -> list[PurePosixPath]:
    """The folders that hold a recording, given the paths of all files."""
    marks = [_TUM, _SEVEN_SCENES, _SCANNET, *(() if with_depth else (TRANSFORMS, COLMAP))]
    pattern = re.compile(rf"(.*?/)??(?:{'|'.join(marks)})", re.IGNORECASE)
    matches = (pattern.fullmatch(str(path)) for path in paths)
    return sorted({PurePosixPath(match[1] or "") for match in matches if match})


def read_layout(folder: Folder) -> Layout:
    """Of several layouts in one folder, one with depth comes first."""

    def marked(pattern: str) -> str | None:
        return next((path for path in folder.paths if re.fullmatch(pattern, path)), None)

    if marked(_TUM) and not marked(_SCANNET):
        return read_tum(folder)
    if marked(_SEVEN_SCENES):
        return read_seven_scenes(folder)
    if not marked(_SCANNET) and (path := marked(r"[^/]*transforms[^/]*\.json")):
        return read_transforms(folder, marked(TRANSFORMS) or path)
    if not marked(_SCANNET) and (path := marked(COLMAP)):
        return read_colmap(folder, path)
    return read_scannet(folder)
