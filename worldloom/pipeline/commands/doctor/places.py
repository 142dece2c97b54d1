"""Probes of storage and servers. Each contacts only the place that it is given."""

import os
import shutil
import socket
import tempfile
import uuid
from pathlib import Path
from urllib.parse import urlsplit

from worldloom.core.errors import WorldloomError
from worldloom.models.openai import OpenAI
from worldloom.models.openai.dialect import Dialect
from worldloom.models.openai.http import Connection, DownError, HttpError
from worldloom.models.openai.versions import admit
from worldloom.storage.files import Store, is_url
from worldloom.storage.inputs import match_inputs
from worldloom.storage.log import Log

_ANSWER_SECONDS = 60
_CONNECT_SECONDS = 10
_RAY_CLIENT_PORT = 10001


def output(location: str) -> str:
    """Does to one small file all that a run does to its own, and leaves nothing."""
    if is_url(location):
        _try_out(Store(f"{location}/doctor-{uuid.uuid4().hex}"))
        return f"wrote, read, listed and deleted a file in {location}"
    nearest = next(filter(os.path.exists, (Path(location), *Path(location).parents)))
    try:
        with tempfile.TemporaryDirectory(prefix="doctor-", dir=nearest) as folder:
            _try_out(Store(folder))
    except OSError as error:
        problem = f"cannot write in {nearest}: {error.strerror}"
        raise WorldloomError(f"{problem}; choose another folder with --output") from error
    return f"can write {location}, with {shutil.disk_usage(nearest).free / 1e9:,.0f} GB free"


def _try_out(store: Store) -> None:
    store.create("file", b"first")
    try:
        if store.create("file", b"second") != b"first":
            raise WorldloomError(
                "this store overwrites a file that it was asked only to create, so two tries of a "
                "task could both commit; use one with conditional writes (If-None-Match)"
            )
        if store.read_range("file", 1, 4) != b"irs" or store.names() != ["file"]:
            raise WorldloomError("this store does not show a file as it was written; use another")
    finally:
        store.delete("file")


def inputs(pattern: str) -> str:
    return f"matches of {pattern}: {len(match_inputs(pattern)[1]):,}"


def source(run: str) -> str:
    return f"opened {Log.open(run).url}"


def endpoint(model: OpenAI, url: str) -> str:
    """Asks one replica for its models, and for a reply of a few tokens."""
    key = model.api_key.get_secret_value().strip() if model.api_key else None
    server = Connection(url, key, min(model.timeout, _ANSWER_SECONDS), size=1)
    try:
        Dialect(model, server, admit(model, server))
    except HttpError as error:
        remedy = "; start the server, or correct `endpoints`" * isinstance(error, DownError)
        raise WorldloomError(f"{url}: {error}{remedy}") from error
    return f"{url} answered as {model.model}"


def ray_cluster(address: str) -> str:
    """Only connects, since Ray takes minutes to give up on a cluster that is not there."""
    parts = urlsplit(address if is_url(address) else f"//{address}")
    try:
        place = parts.hostname, parts.port or _RAY_CLIENT_PORT
        socket.create_connection(place, _CONNECT_SECONDS).close()
    except (OSError, ValueError) as error:
        remedy = "start the cluster, or correct `engine.address` or RAY_ADDRESS"
        raise WorldloomError(f"cannot reach {address}: {error}; {remedy}") from error
    return f"{address} takes connections"
