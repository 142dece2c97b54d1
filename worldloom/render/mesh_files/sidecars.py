"""The files that a mesh refers to: materials, textures and buffers."""

import io
import posixpath
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from urllib.parse import unquote

import numpy as np
from PIL import Image

from worldloom.core.errors import InputError
from worldloom.render.mesh_files.refusals import MAX_IMAGE_PIXELS

Read = Callable[[str], bytes]

_IMAGE_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "DDS", "TGA")
_ABSOLUTE = re.compile(r"/|[A-Za-z][A-Za-z0-9+.-]*:")  # a root, a drive letter or a URL
_LONGEST_FILE_NAME = 255


class CompanionError(InputError):
    """A file that a mesh refers to is missing or cannot be decoded."""


@contextmanager
def reading_material(allow_missing: bool) -> Iterator[None]:
    """Leave the block if its material or texture cannot be had and the user allows that.

    Otherwise the error names the key that allows it.
    """
    try:
        yield
    except CompanionError as error:
        if not allow_missing:
            raise InputError(
                f"{error}. To show such surfaces in a plain colour, set "
                "`allow_missing_materials: true` under `scenes`"
            ) from error


def read_named(name: str, read: Read) -> bytes:
    try:
        data = read(name)
    except FileNotFoundError as error:
        raise InputError(f"{name}: there is no such file; check the path") from error
    if data.startswith(b"version https://git-lfs"):
        raise InputError(f"{name}: this is a Git LFS pointer, not the data; run: git lfs pull")
    return data


def find_companion(path: str, read: Read) -> bytes | None:
    for candidate in dict.fromkeys(_spellings(path) + _spellings(unquote(path))):
        try:
            return read(candidate)
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
            continue
    return None


def read_companion(name: str, role: str, path: str, read: Read) -> bytes:
    data = find_companion(path, read)
    if data is None:
        raise CompanionError(
            f"{name}: its {role} {path} is missing; put it beside the mesh, or correct the path"
        )
    return data


def _spellings(path: str) -> list[str]:
    """Where to look. Exporters write paths of the author's machine, which was often Windows."""
    path = posixpath.normpath(path.strip('"').replace("\\", "/"))
    base = posixpath.basename(path)
    steps = path.encode(errors="replace").split(b"/")
    if not base or not path.isprintable() or max(map(len, steps)) > _LONGEST_FILE_NAME:
        return []
    places = [base, f"textures/{base}"]
    if not _ABSOLUTE.match(path):
        places.insert(0, path)
    if re.fullmatch(r"[\w -]+", folder := posixpath.basename(posixpath.dirname(path))):
        places.append(f"{folder}/{base}")
    spellings = []
    for stem, suffix in map(posixpath.splitext, places):
        spellings += [stem + suffix, stem + suffix.lower(), stem + suffix.upper()]
    # An é is one character in some files and file systems, and two in others.
    spellings += [unicodedata.normalize(form, s) for s in spellings for form in ("NFC", "NFD")]
    return list(dict.fromkeys(spellings))


def read_texture(name: str, path: str, read: Read) -> np.ndarray:
    data = read_companion(name, "texture", path, read)
    return rgb_pixels(decode_image(name, f"texture {path}", data))


def decode_image(name: str, label: str, data: bytes) -> Image.Image:
    too_large = InputError(
        f"{name}: its {label} has more than the limit of {MAX_IMAGE_PIXELS:,} pixels; scale it down"
    )
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            image = Image.open(io.BytesIO(data), formats=_IMAGE_FORMATS)
            if image.width * image.height > MAX_IMAGE_PIXELS:
                raise too_large
            image.load()
    except Image.DecompressionBombError as error:
        raise too_large from error
    except (OSError, SyntaxError, ValueError, NotImplementedError) as error:
        raise CompanionError(
            f"{name}: its {label} is damaged or in an unknown format; save it as PNG or JPEG"
        ) from error
    return image


def rgb_pixels(image: Image.Image) -> np.ndarray:
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey, not scale it.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.mode == "P":  # A palette may hold transparency, which Pillow warns of dropping.
        image = image.convert("RGBA")
    return np.array(image.convert("RGB"))
