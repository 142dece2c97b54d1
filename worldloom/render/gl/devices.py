"""Which of EGL's devices is this worker's card.

EGL lists every card of the machine, whatever CUDA_VISIBLE_DEVICES says, and in an order of its
own. So cards are matched by their UUIDs. Asking starts CUDA, and is left to the probe's process.
"""

import ctypes
import os
import uuid
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_int, c_ssize_t, c_uint, c_void_p
from typing import Any, NamedTuple

from worldloom.core.errors import InputError

EGL_LIBRARY, _CUDA_LIBRARY = "libEGL.so.1", "libcuda.so.1"
SYSTEM_PACKAGES = "libegl1 libgl1 libegl-mesa0 libgl1-mesa-dri"
_EXTENSIONS, _DEVICE_UUID, _CUDA_DEVICE = 0x3055, 0x335C, 0x323A
_MOST_DEVICES = 256


class Device(NamedTuple):
    uuid: str | None
    is_nvidia: bool = False
    is_software: bool = False


def own_device(worker: int) -> tuple[int, Device]:
    """The device for one of a machine's workers, after its position in EGL's list."""
    cuda = _start_cuda()
    devices = _egl_devices(cuda)
    position = choose(devices, _cuda_cards(cuda), os.environ.get("CUDA_VISIBLE_DEVICES"), worker)
    return position, devices[position]


def choose(devices: Sequence[Device], cards: Sequence[str], named: str | None, worker: int) -> int:
    """`cards` are the UUIDs of what CUDA may use, and `named` is CUDA_VISIBLE_DEVICES.

    Workers share the cards in turn. With none, software is the last resort.
    """
    if cards:
        card, uuids = cards[worker % len(cards)], [device.uuid for device in devices]
        if card not in uuids:
            raise InputError(
                f"EGL does not offer this worker's card, GPU-{card}; install the graphics part of "
                "NVIDIA's driver, or in a container add `graphics` to NVIDIA_DRIVER_CAPABILITIES"
            )
        return uuids.index(card)
    if named not in (None, "", "-1"):
        raise InputError(f"CUDA_VISIBLE_DEVICES is '{named}', but CUDA finds no such card")
    # An empty CUDA_VISIBLE_DEVICES says that the machine's NVIDIA cards are other workers'.
    free = [i for i, device in enumerate(devices) if named is None or not device.is_nvidia]
    if not free:
        raise InputError(f"EGL has no device to use; on Debian: apt-get install {SYSTEM_PACKAGES}")
    best = [i for i in free if not devices[i].is_software] or free
    return best[worker % len(best)]


def _start_cuda() -> ctypes.CDLL | None:
    try:
        cuda = ctypes.CDLL(_CUDA_LIBRARY)
    except OSError:
        return None
    return None if cuda.cuInit(0) else cuda


def _cuda_cards(cuda: ctypes.CDLL | None) -> list[str]:
    count, card, cards = c_int(), c_int(), []
    if cuda and not cuda.cuDeviceGetCount(byref(count)):
        for ordinal in range(count.value):
            if not cuda.cuDeviceGet(byref(card), ordinal):
                cards.append(_cuda_uuid(cuda, card.value))
    return [identity for identity in cards if identity]


def _cuda_uuid(cuda: ctypes.CDLL, card: int) -> str | None:
    buffer = ctypes.create_string_buffer(16)
    return None if cuda.cuDeviceGetUuid(buffer, card) else str(uuid.UUID(bytes=buffer.raw))


def _egl_devices(cuda: ctypes.CDLL | None) -> list[Device]:
    try:
        egl = ctypes.CDLL(EGL_LIBRARY)
    except OSError as error:
        remedy = f"on Debian: apt-get install {SYSTEM_PACKAGES}"
        raise InputError(f"EGL cannot be loaded ({error}); {remedy}") from error
    handles, count = (c_void_p * _MOST_DEVICES)(), c_int()
    query = _extension(egl, "eglQueryDevicesEXT", c_uint, c_int, c_void_p, c_void_p)
    if not (query and query(_MOST_DEVICES, handles, byref(count))):
        return []
    return [_describe(egl, handle, cuda) for handle in handles[: count.value] if handle]


def _describe(egl: ctypes.CDLL, handle: int, cuda: ctypes.CDLL | None) -> Device:
    text = _extension(egl, "eglQueryDeviceStringEXT", c_char_p, c_void_p, c_int)
    offers = (text(handle, _EXTENSIONS) or b"").decode().split()
    is_nvidia, identity = "EGL_NV_device_cuda" in offers, None
    if "EGL_EXT_device_persistent_id" in offers:
        kinds = (c_void_p, c_int, c_int, c_void_p, c_void_p)
        binary = _extension(egl, "eglQueryDeviceBinaryEXT", c_uint, *kinds)
        buffer = ctypes.create_string_buffer(16)
        if binary(handle, _DEVICE_UUID, 16, buffer, byref(c_int())):
            identity = str(uuid.UUID(bytes=buffer.raw))
    elif is_nvidia and cuda:  # Older drivers tell only which of CUDA's devices it is.
        attribute = _extension(egl, "eglQueryDeviceAttribEXT", c_uint, c_void_p, c_int, c_void_p)
        card = c_ssize_t()
        if attribute(handle, _CUDA_DEVICE, byref(card)):
            identity = _cuda_uuid(cuda, card.value)
    return Device(identity, is_nvidia, "EGL_MESA_device_software" in offers)


def _extension(egl: ctypes.CDLL, name: str, result: Any, *arguments: Any) -> Any:
    egl.eglGetProcAddress.restype = c_void_p
    address = egl.eglGetProcAddress(name.encode())
    return address and ctypes.CFUNCTYPE(result, *arguments)(address)
