"""A run's figures as TensorBoard's event files, which `tensorboard --logdir RUN/tensorboard` shows.

They are encoded here because TensorBoard's writers append, which object stores cannot, and because
a driver whose trainer is a command has none of them installed.
"""

import struct
import time
from collections.abc import Iterable

from worldloom.storage.files import Store
from worldloom.storage.metrics import Metric
from worldloom.storage.records import Manifest

FOLDER = "tensorboard"
_LARGEST_FLOAT = 3.4e38


def round_folder(round: int) -> str:
    return f"{FOLDER}/round-{round:04}"


def write_round(store: Store, manifest: Manifest) -> None:
    """A stage's figures, with the round as their step."""
    figures = manifest.metrics.items() if manifest.round else ()
    metrics = [Metric(f"{manifest.stage}/{n}", value, step=manifest.round) for n, value in figures]
    write_events(store, f"{FOLDER}/rounds", metrics)


def write_events(store: Store, folder: str, metrics: Iterable[Metric]) -> None:
    """One more file. TensorBoard reads them in the order of their names."""
    now = time.time()
    if events := [_event(now, metric) for metric in metrics]:
        header = b"\x09" + struct.pack("<d", now) + _field(3, b"brain.Event:2")
        data = b"".join(map(_record, [header, *events]))
        store.put(f"{folder}/events.out.tfevents.{now:.6f}.worldloom", data)


def _event(now: float, metric: Metric) -> bytes:
    """The protocol buffer Event {wall_time, step, summary {value {tag, simple_value}}}."""
    number = metric.value * float("inf") if abs(metric.value) > _LARGEST_FLOAT else metric.value
    value = _field(1, metric.name.encode()) + b"\x15" + struct.pack("<f", number)
    step = _varint((metric.step or 0) % 2**64)
    return b"\x09" + struct.pack("<d", now) + b"\x10" + step + _field(5, _field(1, value))


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _record(event: bytes) -> bytes:
    length = struct.pack("<Q", len(event))
    return length + _checksum(length) + event + _checksum(event)


def _checksum(data: bytes) -> bytes:
    """CRC-32C, masked as TFRecord asks."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc = _CRC_TABLE[(crc ^ byte) & 255] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def _crc_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc


_CRC_TABLE = [_crc_of_byte(byte) for byte in range(256)]
