"""The probes of `doctor`. Each says what worked, or raises an error that gives the remedy.

A probe of storage or of a server contacts only the place that it is given.
"""

import importlib.util
import logging
import os
import platform
import shutil
import socket
import tempfile
import uuid
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np

from worldloom.core.errors import InputError, WorldloomError, import_extra
from worldloom.core.util.machine import available_cores, visible_gpus
from worldloom.generators import ENVIRONMENTS
from worldloom.models.openai import OpenAI
from worldloom.models.openai.dialect import Dialect
from worldloom.models.openai.http import Connection, DownError, HttpError
from worldloom.models.openai.versions import admit
from worldloom.storage.files import Store, is_url
from worldloom.storage.inputs import match_inputs
from worldloom.storage.log import Log

# The modules that each extra is for.
EXTRAS = {
    "beam": ("apache_beam",),
    "gcs": ("gcsfs",),
    "gl": ("moderngl",),
    "gym": ("gymnasium",),
    "huggingface": ("datasets",),
    "k8s": ("kubernetes",),
    "lerobot": ("av", "pandas"),
    "meshopt": ("meshopt",),
    "ray": ("ray", "ray.data"),
    "robots": ("mujoco",),
    "scans": ("open3d",),
    "svg": ("resvg_py",),
    "train": ("torch", "transformers", "peft"),
    "trl": ("trl",),
    "vllm": ("vllm",),
    "wandb": ("wandb",),
    "web": ("playwright", "playwright.async_api", "jinja2"),
}
_ANSWER_SECONDS = 60
_CONNECT_SECONDS = 10
_RAY_CLIENT_PORT = 10001


class NotInstalledError(WorldloomError):
    """Something optional is not installed."""


def machine() -> str:
    return (
        f"Worldloom {version('worldloom')}, Python {platform.python_version()}, "
        f"{platform.system()} {platform.machine()}, cores: {available_cores()}, "
        f"GPUs: {len(visible_gpus())}"
    )


def extra(name: str) -> str:
    """An extra that is there in part is absent, since other packages bring some of the same."""
    from worldloom.render.scans.surfaces import load_open3d

    packages = [module for module in EXTRAS[name] if "." not in module]
    if lacking := [package for package in packages if not importlib.util.find_spec(package)]:
        part = f"this needs {' and '.join(lacking)}; " if lacking != packages else ""
        raise NotInstalledError(f"{part}in a clone of Worldloom, run: pip install '.[{name}]'")
    logging.disable(logging.WARNING)  # libraries warn of parts of theirs that we do not use
    if name == "scans":
        load_open3d()  # which names the system's libraries that it needs
    loaded = {module: import_extra(module, name) for module in EXTRAS[name]}
    versions = (f"{p} {getattr(loaded[p], '__version__', '')}".strip() for p in packages)
    return ", ".join(versions)


def optional(probe: Callable[[], str]) -> str:
    """For what only some recipes need. It is absent if the probe finds it missing."""
    try:
        return probe()
    except InputError as error:
        raise NotInstalledError(str(error)) from error


def cpu_renderer() -> str:
    from worldloom.render.camera import Intrinsics
    from worldloom.render.images import decode_image, encode_image
    from worldloom.render.mesh import NO_TEXTURE, Mesh
    from worldloom.render.rasteriser import Rasteriser

    colour, metres = (200, 100, 50), 2
    wall = Mesh(
        vertices=np.array([(-9, -9, metres), (0, 9, metres), (9, -9, metres)], np.float32),
        triangles=np.array([(0, 1, 2)], np.int32),
        colours=np.full((3, 3), colour, np.uint8),
        uvs=np.zeros((3, 2), np.float32),
        texture_ids=np.array([NO_TEXTURE], np.int32),
        object_ids=np.zeros(1, np.int32),
    )
    view = Rasteriser(wall).render(np.eye(4), Intrinsics.from_field_of_view(32, 32, 60))
    stored = decode_image(encode_image(view.pixels, "jpeg"))
    if not (np.allclose(stored, colour, atol=4) and np.allclose(view.depth, metres)):
        raise WorldloomError(
            "a known frame came out wrong; set NUMBA_CACHE_DIR to an empty folder to compile "
            "afresh, and report it if that does not help"
        )
    return f"drew a known frame with Numba {version('numba')}"


def gl_renderer() -> str:
    from worldloom.render.gl.probe import probe_gl

    card = probe_gl()
    return f"drew a known frame on {card.name}" + ", which is no GPU" * card.is_software


def environment(kind: str) -> str:
    """Runs the self-check of a kind of environment, with its default settings."""
    return ENVIRONMENTS.parse({"kind": kind}).self_check() or f"{kind} has what it needs"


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
        store.check_conditional_writes("file")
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
