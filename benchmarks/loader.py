"""The Loader against WebDataset, LitData and Hugging Face streaming, reading from one MinIO.

    python -m benchmarks.loader [--samples N] [--repeats N]

Each reads one shuffled epoch of the same samples in its own format, with the same decoder, the same
number of processes and as many samples in its shuffle window. Cold starts with an empty cache, and
warm with what cold left there. The time runs from opening the data to the last batch, in a new
process that has done its imports. CPU time is that process's and its children's, not the server's.
"""

import argparse
import hashlib
import multiprocessing
import os
import resource
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.loader_peers import (
    BATCH,
    IMAGES,
    READERS,
    Copies,
    Trial,
    make_copies,
    views,
    write_run,
)
from tests.isolation import isolate
from tests.servers import Minio
from worldloom.core.errors import import_extra
from worldloom.storage.loader import Loader
from worldloom.storage.loader.rows import decode_to_array

SPEED_TARGET, MEMORY_TARGET = 1.2, 1.2
SAMPLES, REPEATS = 6400, 3


class Epoch(NamedTuple):
    seconds: dict[str, float]  # by clock
    samples: int
    fingerprint: str  # of the ids and some pixels, in any order


def cpu_seconds() -> float:
    return sum(os.times()[:4])


def read_epoch(reader: str, trial: Trial) -> Epoch:
    multiprocessing.set_start_method("fork", force=True)
    for library in ("torch", "s3fs", "PIL.JpegImagePlugin", *READERS[reader].libraries):
        import_extra(library, "bench")
    wall, cpu = time.perf_counter(), cpu_seconds()
    seen = [sample for batch in READERS[reader].open(trial) for sample in batch]
    seconds = {"wall": time.perf_counter() - wall, "CPU": cpu_seconds() - cpu}
    return Epoch(seconds, len(seen), hashlib.sha256(repr(sorted(seen)).encode()).hexdigest())


def peak_megabytes(run: str) -> float:
    for _ in Loader(run, BATCH, decode=True):
        pass
    status = Path("/proc/self/status")
    if status.exists():  # on Linux, getrusage remembers the parent that spawned this process
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def best_rate(epochs: list[Epoch], clock: str) -> float:
    """Other work on the machine only ever slows an epoch down."""
    return max(epoch.samples / epoch.seconds[clock] for epoch in epochs)


def compare_speed(copies: Copies, workers: int, repeats: int, cache: Path) -> None:
    epochs: dict[tuple[str, bool], list[Epoch]] = defaultdict(list)
    for _ in range(repeats):  # in turns, so that a busy spell does not fall on one reader
        for reader in READERS:
            cache.mkdir()
            for warm in (False, True):
                trial = Trial(copies, workers, cache, warm)
                epochs[reader, warm].append(in_new_process(read_epoch, reader, trial))
            shutil.rmtree(cache)
    if len({epoch.fingerprint for found in epochs.values() for epoch in found}) != 1:
        counts = {key: [epoch.samples for epoch in found] for key, found in epochs.items()}
        raise SystemExit(f"the readers did not give the same samples: {counts}")

    for warm, clock in product((False, True), ("wall", "CPU")):
        ours, *peers = (best_rate(epochs[reader, warm], clock) for reader in READERS)
        ratio = ours / max(peers)
        rates = "".join(f"{rate:14,.0f}" for rate in (ours, *peers))
        verdict = "met" if ratio >= SPEED_TARGET else "MISSED"
        case = f"{workers:7}{'warm' if warm else 'cold':>6}{clock:>7}"
        print(f"{case}{rates}{ratio:8.2f}×  {verdict}", flush=True)


def show_limits(copies: Copies, repeats: int, cache: Path) -> None:
    """What no reader can exceed on one core, and what the Loader gets from only one."""
    alone = [decode_alone() for _ in range(5 * repeats)]
    print(f"The decoder alone: {max(alone):,.0f} samples a CPU second")
    epochs = []
    for _ in range(repeats):
        trial = Trial(copies, 0, cache, warm=False, threads=1)
        epochs.append(in_new_process(read_epoch, "Worldloom", trial))
        shutil.rmtree(cache)
    print(f"Worldloom, cold, no workers, threads=1: {best_rate(epochs, 'wall'):,.0f} a second")


def decode_alone() -> float:
    images, start = views(), time.process_time()
    for image in images:
        decode_to_array(image)
    return len(images) / IMAGES / (time.process_time() - start)


def compare_memory(copies: Copies, bucket: str, samples: int) -> None:
    write_run(f"{bucket}/large", 10 * samples)
    small, large = (in_new_process(peak_megabytes, run) for run in (copies.run, f"{bucket}/large"))
    verdict = "met" if large / small < MEMORY_TARGET else "MISSED"
    print(
        f"Peak memory: {small:.0f} MiB, and {large:.0f} MiB with ten times the data "
        f"({large / small - 1:+.0%}): {verdict}"
    )


def main(samples: int = SAMPLES, repeats: int = REPEATS) -> None:
    isolate()
    with tempfile.TemporaryDirectory() as folder, Minio(Path(folder, "minio")) as minio:
        os.environ.update(minio.environment, HF_HOME=f"{folder}/huggingface", OMP_NUM_THREADS="1")
        bucket = minio.new_bucket()
        copies = make_copies(bucket, Path(folder), samples)
        print(
            f"{samples:,} samples, shuffled {copies.window:,} at a time. Decoded samples a second:"
        )
        print(f"workers cache  clock{''.join(f'{name:>14}' for name in READERS)}    ratio")
        for workers in (0, 2):
            compare_speed(copies, workers, repeats, Path(folder, "cache"))
        show_limits(copies, repeats, Path(folder, "cache"))
        compare_memory(copies, bucket, samples)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--samples", type=int, default=SAMPLES, help=f"a multiple of {2 * BATCH}")
    parser.add_argument("--repeats", type=int, default=REPEATS)
    main(**vars(parser.parse_args()))
