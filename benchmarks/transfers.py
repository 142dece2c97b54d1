"""A checkpoint to and from MinIO, through a proxy that limits the rate of each connection.

    python -m benchmarks.transfers [--gigabytes N] [--rate MB_PER_SECOND]

"One connection" is the same code with one connection, which is how 0.1.0 downloads.
"""

import argparse
import os
import socket
import socketserver
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

from tests.isolation import isolate
from tests.servers import Minio
from worldloom.storage import checkpoints, s3
from worldloom.storage.files import CONNECTIONS

_CHUNK = 1 << 20


def limited_proxy(port: int, rate: float) -> socketserver.ThreadingTCPServer:
    def pipe(source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            due = 0.0
            while data := source.recv(_CHUNK):
                due = max(due, time.monotonic() - 0.02) + len(data) / rate
                time.sleep(max(0.0, due - time.monotonic()))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection(("127.0.0.1", port)) as server:
                threading.Thread(target=pipe, args=(self.request, server), daemon=True).start()
                pipe(server, self.request)

    proxy = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
    proxy.daemon_threads = True
    threading.Thread(target=proxy.serve_forever, daemon=True).start()
    return proxy


def move(folder: Path, url: str, connections: int) -> tuple[float, float]:
    """The seconds up and down, with the hashing."""
    with (
        patch.object(checkpoints, "CONNECTIONS", connections),
        patch.object(s3, "CONNECTIONS", connections),
        tempfile.TemporaryDirectory() as cache,
        patch.dict(os.environ, XDG_CACHE_HOME=cache),
    ):
        start = time.perf_counter()
        checkpoint = checkpoints.save_checkpoint(url, folder, 1, "benchmark")
        stored = time.perf_counter()
        checkpoint.fetch()
        return stored - start, time.perf_counter() - stored


def main(gigabytes: float, rate: float) -> None:
    isolate()
    with tempfile.TemporaryDirectory() as scratch, Minio(Path(scratch, "minio")) as minio:
        os.environ.update(minio.environment)
        bucket, weights = minio.new_bucket(), Path(scratch, "weights")
        port = int(os.environ["AWS_ENDPOINT_URL"].rpartition(":")[2])
        proxy = limited_proxy(port, rate * 1e6)
        os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{proxy.server_address[1]}"
        weights.mkdir()
        with (weights / "model.safetensors").open("wb") as file:
            file.writelines([os.urandom(10**6)] * round(1000 * gigabytes))
        one, many = (move(weights, f"{bucket}/{count}", count) for count in (1, CONNECTIONS))
    for way, slow, fast in zip(("up", "down"), one, many, strict=True):
        print(f"{way}: {slow:.1f} s over one connection, {fast:.1f} s now: {slow / fast:.1f}×")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--rate", type=float, default=25)
    main(**vars(parser.parse_args()))
