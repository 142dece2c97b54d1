"""The glTF container: its JSON, and the arrays and images that the JSON points to."""

import base64
import struct
from collections.abc import Sequence
from typing import TypeVar
from urllib.parse import unquote

import numpy as np
from pydantic import ValidationError

from worldloom.core.errors import InputError
from worldloom.core.util.text import decode_text
from worldloom.render.mesh_files.gltf_compression import decode_draco, decode_meshopt
from worldloom.render.mesh_files.gltf_schema import ByteRange, Document, Primitive, Requirements
from worldloom.render.mesh_files.refusals import check_point_count, damaged
from worldloom.render.mesh_files.sidecars import (
    CompanionError,
    Read,
    decode_image,
    read_companion,
    rgb_pixels,
)

T = TypeVar("T")

_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4}
_DRACO = "KHR_draco_mesh_compression"
_MOST_ROWS_OF_ZEROS = 1_000_000  # which take memory, and no room in the file
# Prefixes of those that we read, and of those that an unlit image can do without.
# A texture in an unknown format is refused where it is used.
_SUPPORTED_EXTENSIONS = (
    "CESIUM_RTC",
    "EXT_mesh_gpu_instancing",
    "EXT_meshopt_compression",
    "EXT_texture_",
    "GOOGLE_texture_basis",
    "KHR_blend",
    "KHR_draco_mesh_compression",
    "KHR_lights",
    "KHR_materials_",
    "KHR_mesh_quantization",
    "KHR_meshopt_compression",
    "KHR_technique",
    "KHR_texture_",
    "MSFT_texture_dds",
)


class GltfFile:
    """Buffers and images are read on first use, so one that nothing shows may be absent."""

    def __init__(self, name: str, data: bytes, read: Read) -> None:
        self.name = name
        self._read = read
        text, self._binary_chunk = _chunks(name, data) if data[:4] == b"glTF" else (data, None)
        self.document = _parse_json(name, text)
        self._buffers: dict[int, memoryview] = {}
        self._images: dict[int, np.ndarray] = {}
        self._decoded_views: dict[int, memoryview] = {}
        self._decoded_accessors: dict[int, np.ndarray] = {}

    def requires(self, extension: str) -> bool:
        """Whether the file has no fallback for readers that lack an extension, given its end."""
        return any(each.endswith(extension) for each in self.document.extensions_required)

    def decompress(self, primitive: Primitive) -> None:
        """Fill a Draco primitive's accessors, which hold no data of their own."""
        draco = primitive.extensions.draco
        position = self.entry(self.document.accessors, primitive.attributes["POSITION"], "accessor")
        if draco is None or (position.buffer_view is not None and not self.requires(_DRACO)):
            return
        attributes, triangles = decode_draco(self.name, self._view(draco.buffer_view))
        if primitive.indices is None or not set(draco.attributes.values()) <= set(attributes):
            raise damaged(self.name, "a Draco primitive lacks its indices or an attribute")
        self._decoded_accessors[primitive.indices] = triangles.reshape(-1, 1)
        for key in draco.attributes.keys() & primitive.attributes.keys():
            self._decoded_accessors[primitive.attributes[key]] = attributes[draco.attributes[key]]

    def is_decompressed(self, accessor: int | None) -> bool:
        """Whether Draco gave the accessor's rows. Its indices list triangles, never a strip."""
        return accessor in self._decoded_accessors

    def entry(self, entries: Sequence[T], index: int, what: str) -> T:
        if index >= len(entries):
            raise damaged(self.name, f"it refers to {what} {index}, but has {len(entries)}")
        return entries[index]

    def count(self, accessor: int) -> int:
        if accessor in self._decoded_accessors:  # Draco may split or merge vertices
            return len(self._decoded_accessors[accessor])
        return self.entry(self.document.accessors, accessor, "accessor").count

    def array(self, index: int, *widths: int) -> np.ndarray:
        """An accessor's rows as floats, which hold every glTF integer exactly."""
        accessor = self.entry(self.document.accessors, index, "accessor")
        width = _WIDTHS.get(accessor.type, 0)
        if width not in widths:
            raise damaged(
                self.name, f"accessor {index} cannot be a {accessor.type} where it is used"
            )
        check_point_count(self.name, accessor.count)
        component, shape = accessor.component_type, (accessor.count, width)
        if index in self._decoded_accessors:
            rows = self._decoded_accessors[index].astype(np.float64)
            if rows.shape[1:] != (width,):
                raise damaged(self.name, f"accessor {index} does not fit its Draco attribute")
        elif accessor.buffer_view is not None:
            rows = self._rows(accessor.buffer_view, accessor.byte_offset, component, shape)
        elif accessor.sparse and accessor.count <= _MOST_ROWS_OF_ZEROS:
            rows = np.zeros(shape)
        else:
            raise damaged(self.name, f"accessor {index} has no data for {accessor.count:,} rows")
        if sparse := accessor.sparse:
            at, values = sparse.indices, sparse.values
            places = self._rows(
                at.buffer_view, at.byte_offset, at.component_type, (sparse.count, 1)
            )
            if (places >= len(rows)).any():
                raise damaged(self.name, f"accessor {index} replaces rows that it does not have")
            rows[places[:, 0].astype(int)] = self._rows(
                values.buffer_view, values.byte_offset, component, (sparse.count, width)
            )
        dtype = np.dtype(_COMPONENTS[component])
        if accessor.normalized and dtype.kind != "f":
            return np.maximum(rows / np.iinfo(dtype).max, -1)
        return rows

    def texture(self, index: int) -> np.ndarray:
        texture = self.entry(self.document.textures, index, "texture")
        source = texture.extensions.webp.source if texture.source is None else texture.source
        if source is None:
            raise CompanionError(
                f"{self.name}: texture {index} has no PNG, JPEG or WebP image; export it without "
                "texture compression, or for KTX2 run: npx @gltf-transform/cli ktxdecompress "
                f"{self.name} plain.glb"
            )
        if source not in self._images:
            self._images[source] = self._image(source)
        return self._images[source]

    def _image(self, index: int) -> np.ndarray:
        image = self.entry(self.document.images, index, "image")
        label = f"image {index}"
        if image.buffer_view is not None:
            data = bytes(self._view(image.buffer_view))
        elif image.uri:
            data = self._fetch("texture", image.uri)
            if not image.uri.startswith("data:"):
                label = f"texture {unquote(image.uri)}"
        else:
            raise damaged(self.name, f"{label} has no data")
        return rgb_pixels(decode_image(self.name, label, data))

    def _rows(self, view: int, offset: int, component: int, shape: tuple[int, int]) -> np.ndarray:
        data, dtype = self._view(view), np.dtype(_COMPONENTS[component])
        count, width = shape
        if count == 0:
            return np.zeros(shape)
        row_bytes = width * dtype.itemsize
        stride = self.document.buffer_views[view].byte_stride or row_bytes
        if offset + stride * (count - 1) + row_bytes > len(data):
            raise damaged(self.name, f"buffer view {view} is too short for {count:,} rows")
        return np.ndarray(shape, dtype, data, offset, (stride, dtype.itemsize)).astype(np.float64)

    def _view(self, index: int) -> memoryview:
        view = self.entry(self.document.buffer_views, index, "buffer view")
        meshopt = view.extensions.meshopt
        has_fallback = self.entry(self.document.buffers, view.buffer, "buffer").uri
        if meshopt is None or (has_fallback and not self.requires("_meshopt_compression")):
            return self._range(view, index)
        if index not in self._decoded_views:
            compressed = self._range(meshopt, index)
            self._decoded_views[index] = decode_meshopt(self.name, compressed, meshopt)
        return self._decoded_views[index]

    def _range(self, view: ByteRange, index: int) -> memoryview:
        data = self._buffer(view.buffer)[view.byte_offset :][: view.byte_length]
        if len(data) < view.byte_length:
            raise damaged(self.name, f"buffer {view.buffer} ends before buffer view {index} does")
        return data

    def _buffer(self, index: int) -> memoryview:
        if index not in self._buffers:
            if uri := self.entry(self.document.buffers, index, "buffer").uri:
                self._buffers[index] = memoryview(self._fetch("buffer", uri))
            elif self._binary_chunk is not None:
                self._buffers[index] = self._binary_chunk
            else:
                raise damaged(self.name, f"buffer {index} has no data")
        return self._buffers[index]

    def _fetch(self, role: str, uri: str) -> bytes:
        if not uri.startswith("data:"):
            return read_companion(self.name, role, unquote(uri), self._read)
        try:
            return base64.b64decode(uri.partition(",")[2])
        except ValueError as error:
            raise damaged(self.name, f"an embedded {role} is not valid base64") from error


def _chunks(name: str, data: bytes) -> tuple[bytes, memoryview | None]:
    """The JSON and the binary chunk of a GLB file."""
    if len(data) < 20:
        raise damaged(name, "it ends within its header")
    version, length, json_length = struct.unpack_from("<III", data, 4)
    if version == 1:
        raise _outdated(name)
    if version != 2:
        raise InputError(f"{name}: this is glTF {version}; export it as glTF 2.0")
    if len(data) < length:
        raise damaged(
            name, f"it has {len(data):,} of the {length:,} bytes that its header promises"
        )
    rest = memoryview(data)[20 + json_length : length]
    return data[20 : 20 + json_length].rstrip(b"\0"), rest[8:] if rest[4:8] == b"BIN\0" else None


def _outdated(name: str) -> InputError:
    return InputError(
        f"{name}: this is glTF 1.0; convert it to 2.0 with: npx gltf-pipeline -i {name} -o new.glb"
    )


def _parse_json(name: str, data: bytes) -> Document:
    text = decode_text(data, name)
    try:
        requirements = Requirements.model_validate_json(text)
        required = requirements.extensions_required
        if isinstance(requirements.meshes, dict):
            raise _outdated(name)
        if unknown := [each for each in required if not each.startswith(_SUPPORTED_EXTENSIONS)]:
            raise InputError(
                f"{name}: it requires {', '.join(unknown)}, which Worldloom does not read; "
                "export it without that extension"
            )
        return Document.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "its top level"
        raise damaged(name, f"it is not glTF 2.0 at {place} ({first['msg']})") from error
