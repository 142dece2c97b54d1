"""Finding the assigned card, with stand-ins for the two libraries of a machine with four."""

import ctypes
import uuid
from ctypes import CFUNCTYPE, POINTER, c_int, c_ssize_t, c_uint, c_void_p
from itertools import permutations
from types import SimpleNamespace

import pytest

from worldloom.core.errors import InputError
from worldloom.render.gl.devices import Device, choose, own_device

CARDS = [uuid.UUID(int=0x1234 << 64 | number) for number in range(4)]
SOFTWARE, OTHER = Device(None, is_software=True), Device("another make")
NVIDIA = Device("a", is_nvidia=True)


def fake_cuda(visible):
    """Its handles are not its ordinals."""

    def give(reference, value):
        reference._obj.value = value
        return 0

    def identify(buffer, handle):
        buffer.raw = visible[handle - 50].bytes
        return 0

    return SimpleNamespace(
        cuInit=lambda flags: 0,
        cuDeviceGetCount=lambda count: give(count, len(visible)),
        cuDeviceGet=lambda handle, ordinal: give(handle, ordinal + 50),
        cuDeviceGetUuid=identify,
    )


def fake_egl(listed, visible, has_uuids):
    """It lists software, and then the cards. A handle is a position, counted from 1."""
    offers = b"EGL_NV_device_cuda" + b" EGL_EXT_device_persistent_id" * has_uuids
    texts = [ctypes.create_string_buffer(text) for text in (offers, b"EGL_MESA_device_software")]

    @CFUNCTYPE(c_uint, c_int, POINTER(c_void_p), POINTER(c_int))
    def devices(most, handles, count):
        count[0] = len(listed) + 1
        for position in range(count[0]):
            handles[position] = position + 1
        return 1

    @CFUNCTYPE(c_void_p, c_void_p, c_int)
    def text(handle, name):
        return ctypes.addressof(texts[handle == 1])

    @CFUNCTYPE(c_uint, c_void_p, c_int, c_int, c_void_p, c_void_p)
    def binary(handle, name, most, found, size):
        ctypes.memmove(found, listed[handle - 2].bytes, most)
        return name == 0x335C

    @CFUNCTYPE(c_uint, c_void_p, c_int, POINTER(c_ssize_t))
    def attribute(handle, name, found):
        if name != 0x323A or listed[handle - 2] not in visible:
            return 0
        found[0] = visible.index(listed[handle - 2]) + 50
        return 1

    functions = {
        b"eglQueryDevicesEXT": devices,
        b"eglQueryDeviceStringEXT": text,
        b"eglQueryDeviceBinaryEXT": binary,
        b"eglQueryDeviceAttribEXT": attribute,
    }
    return SimpleNamespace(eglGetProcAddress=lambda n: ctypes.cast(functions[n], c_void_p).value)


@pytest.mark.parametrize("has_uuids", [True, False])
def test_the_assigned_cards_are_chosen_in_any_order_of_egl(monkeypatch, has_uuids):
    visible = [CARDS[2], CARDS[0]]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,0")
    for listed in permutations(CARDS):
        libraries = {
            "libcuda.so.1": fake_cuda(visible),
            "libEGL.so.1": fake_egl(listed, visible, has_uuids),
        }
        monkeypatch.setattr(ctypes, "CDLL", libraries.get)
        chosen = [listed[own_device(worker)[0] - 1] for worker in range(4)]
        assert chosen == visible * 2


@pytest.mark.parametrize(
    ("devices", "named", "expected"),
    [
        ([SOFTWARE], None, 0),
        ([SOFTWARE, OTHER], None, 1),
        ([SOFTWARE, NVIDIA], None, 1),
        ([NVIDIA, SOFTWARE], "", 1),  # as in a Ray task that reserved none
        ([NVIDIA, SOFTWARE], "-1", 1),
    ],
)
def test_with_no_card_assigned_nobody_elses_is_taken(devices, named, expected):
    assert choose(devices, [], named, worker=0) == expected


@pytest.mark.parametrize(
    ("devices", "cards", "named", "message"),
    [
        ([NVIDIA, SOFTWARE], ["b"], "1", "does not offer this worker's card, GPU-b"),
        ([NVIDIA, SOFTWARE], [], "7", "is '7', but CUDA finds no such card"),
        ([NVIDIA], [], "", "no device to use"),
    ],
)
def test_an_assigned_card_is_never_replaced_by_another(devices, cards, named, message):
    with pytest.raises(InputError, match=message):
        choose(devices, cards, named, worker=0)
