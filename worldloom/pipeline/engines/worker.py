"""A worker process. Every engine makes its calls in these, so that one can be ended by force."""

import os
import pickle
import signal
import sys
import threading
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from worldloom.pipeline.engines.engine import Started, attempt


def serve(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the driver's to handle
    threading.Thread(target=_end_with_driver, args=[os.dup(0)], daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    try:
        while True:
            connection.send(attempt(partial(_make, connection.recv_bytes(), connection)))
    except (EOFError, ConnectionError):
        return


def _make(message: bytes, connection: Connection) -> Any:
    call = pickle.loads(message)  # which imports what the call needs
    connection.send(Started())
    return call()


def _end_with_driver(lifeline: int) -> None:
    """The pipe closes when the driver dies, even by kill -9, so no worker is left behind."""
    os.read(lifeline, 1)
    os._exit(1)


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
