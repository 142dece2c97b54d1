"""A run's metrics as TensorBoard's event files, which `tensorboard --logdir RUN/tensorboard` shows.

Each write makes a whole file, since object stores cannot append. The encoder is TensorBoard's own:
tensorboardX imports torch where that is installed, which costs a driver a second and 200 MB.
"""

import io
import time
from collections.abc import Iterable

from worldloom.storage.files import Store
from worldloom.storage.metrics import Metric
from worldloom.storage.records import Manifest

FOLDER = "tensorboard"


def round_folder(round: int) -> str:
    return f"{FOLDER}/round-{round:04}"


def write_round(store: Store, manifest: Manifest) -> None:
    """Write a stage's metrics, with the round as their step."""
    values = manifest.metrics.items() if manifest.round else ()
    metrics = [Metric(f"{manifest.stage}/{n}", value, step=manifest.round) for n, value in values]
    write_events(store, f"{FOLDER}/rounds", metrics)


def write_events(store: Store, folder: str, metrics: Iterable[Metric]) -> None:
    """Write one more event file. TensorBoard reads the files in the order of their names."""
    if not (metrics := list(metrics)):
        return
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary.writer.record_writer import RecordWriter

    now, file = time.time(), io.BytesIO()
    writer = RecordWriter(file)
    writer.write(Event(wall_time=now, file_version="brain.Event:2").SerializeToString())
    for metric in metrics:
        event = Event(wall_time=now, step=metric.step)
        event.summary.value.add(tag=metric.name, simple_value=metric.value)
        writer.write(event.SerializeToString())
    store.put(f"{folder}/events.out.tfevents.{now:.6f}.worldloom", file.getvalue())
