"""The Loader against WebDataset, LitData and Hugging Face streaming, from a disk and from MinIO.

    python -m benchmarks.loader [--samples N] [--repeats N] [--workers N] [--memory]

Each reads one shuffled epoch of the same samples in its own format, with the same number of
processes and as many samples in its shuffle window. The peers decode with Pillow, as they do by
default, and then with the Loader's decoder. From MinIO, cold starts with an empty cache, and warm
with what cold left there. The time runs from opening the data to the last batch, in a new process
that has done its imports. CPU time is that process's and its children's, not the server's.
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
from worldloom.storage.loader import Loader
from worldloom.storage.loader.rows import decode_to_array

SOURCES = ("disk", "cold", "warm")
SAMPLES, REPEATS = 12_800, 3


class Epoch(NamedTuple):
    seconds: dict[str, float]  # by clock
    samples: int
    fingerprint: str  # of the ids and some pixels, in any order


def cpu_seconds() -> float:
    return sum(os.times()[:4])


def read_epoch(reader: str, trial: Trial) -> Epoch:
    multiprocessing.set_start_method("fork", force=True)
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


def in_new_process(
    function: Callable[..., Any], *arguments: object, start: str = "forkserver"
) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context(start)) as pool:
        return pool.submit(function, *arguments).result()


def best_rate(epochs: list[Epoch], clock: str) -> float:
    """Other work on the machine only ever slows an epoch down."""
    return max(epoch.samples / epoch.seconds[clock] for epoch in epochs)


def compare_speed(copies: dict[str, Copies], workers: int, repeats: int, cache: Path) -> None:
    cases = [("Worldloom", True), *product([*READERS][1:], (False, True))]
    epochs: dict[tuple[str, bool, str], list[Epoch]] = defaultdict(list)
    for _, (reader, is_ours) in product(range(repeats), cases):  # in turns, to share busy spells
        cache.mkdir()
        for source in SOURCES:
            trial = Trial(copies[source], workers, cache, source, is_ours)
            epochs[reader, is_ours, source].append(in_new_process(read_epoch, reader, trial))
        shutil.rmtree(cache)
    if len({epoch.fingerprint for found in epochs.values() for epoch in found}) != 1:
        counts = {key: [epoch.samples for epoch in found] for key, found in epochs.items()}
        raise SystemExit(f"the readers did not give the same samples: {counts}")

    alone = max(decode_alone() for _ in range(20))
    print(f"The Loader's decoder alone: {alone:,.0f} samples a CPU second")
    print(f"source  clock  peers' decoder{''.join(f'{name:>14}' for name in READERS)}    ratio")
    for source, clock, is_ours in product(SOURCES, ("wall", "CPU"), (False, True)):
        ours = best_rate(epochs["Worldloom", True, source], clock)
        peers = [best_rate(epochs[reader, is_ours, source], clock) for reader in [*READERS][1:]]
        rates = "".join(f"{rate:14,.0f}" for rate in (ours, *peers))
        share = f"  {ours / alone:.0%} of decoding alone" * (clock == "CPU" and is_ours)
        case = f"{source:6}{clock:>7}{'the same' if is_ours else 'Pillow':>16}"
        print(f"{case}{rates}{ours / max(peers):8.2f}×{share}", flush=True)


def decode_alone() -> float:
    images, start = views(), time.process_time()
    for image in images:
        decode_to_array(image)
    return len(images) / IMAGES / (time.process_time() - start)


def compare_memory(copies: Copies, bucket: str, samples: int) -> None:
    write_run(f"{bucket}/large", 10 * samples)
    runs = copies.run, f"{bucket}/large"
    small, large = (in_new_process(peak_megabytes, run, start="spawn") for run in runs)
    print(f"Peak memory: {small:.0f} MiB, and {large / small - 1:+.0%} with ten times the data")


def main(samples: int, repeats: int, workers: int, memory: bool) -> None:
    isolate()
    with tempfile.TemporaryDirectory() as folder, Minio(Path(folder, "minio")) as minio:
        os.environ.update(minio.environment, HF_HOME=f"{folder}/huggingface", OMP_NUM_THREADS="1")
        libraries = [name for reader in READERS.values() for name in reader.libraries]
        multiprocessing.set_forkserver_preload(["__main__", "torch", "s3fs", *libraries])
        bucket = minio.new_bucket()
        local, remote = make_copies(bucket, Path(folder), samples)
        print(
            f"{samples:,} samples, shuffled {local.window:,} at a time. Decoded samples a second:"
        )
        copies = {"disk": local, "cold": remote, "warm": remote}
        compare_speed(copies, workers, repeats, Path(folder, "cache"))
        if memory:
            compare_memory(remote, bucket, samples)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--samples", type=int, default=SAMPLES, help=f"a multiple of {2 * BATCH}")
    parser.add_argument("--repeats", type=int, default=REPEATS)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory", action="store_true", help="also with ten times the data")
    main(**vars(parser.parse_args()))
