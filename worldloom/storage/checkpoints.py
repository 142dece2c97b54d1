"""Folders of weights in a run's storage, named and checked by their content."""

import fcntl
import hashlib
import json
import os
import shutil
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from worldloom.core.errors import CorruptRunError, InputError, WorldloomError
from worldloom.core.seeds import content_hash
from worldloom.core.util.scratch import scratch_folder
from worldloom.storage.files import CONNECTIONS, Store, is_url
from worldloom.storage.records import Checkpoint, weights_among

# Weights, settings and tokenizers. Loading none of these runs code, as a pickle would.
_DATA_SUFFIXES = {".safetensors", ".json", ".txt", ".jinja", ".model", ".tiktoken"}
_CHUNK = 16 << 20
_DISCARDED = "DISCARDED"
UNCOMMITTED = ".uncommitted"  # lists an upload's files, so that `clean` can tell them from a user's


def save_checkpoint(root: str, folder: Path, round: int, trainer: str) -> Checkpoint:
    """Copy a folder's data files into a run. It counts only once a manifest holds the record."""
    files = hash_folder(folder)
    checkpoint = Checkpoint(
        root=Store(root).url,
        round=round,
        trainer=trainer,
        version=f"round-{round}-{folder_id(weights_among(files))[:12]}",
        files=files,
        bytes=sum((folder / name).stat().st_size for name in files),
    )
    Store(checkpoint.url).put(UNCOMMITTED, checkpoint.model_dump_json().encode())
    upload_folder(folder, checkpoint.url, files)
    return checkpoint


def confirm_checkpoint(checkpoint: Checkpoint) -> None:
    """Call once a task record lists the checkpoint."""
    Store(checkpoint.url).delete(UNCOMMITTED)


def discard_checkpoint(checkpoint: Checkpoint) -> None:
    """Delete its files, and leave a mark that tells this from a loss."""
    store = Store(checkpoint.url)
    if held := set(store.names()) & set(checkpoint.files):
        store.put(_DISCARDED, b"by train.keep_checkpoints\n")
        for name in held:
            store.delete(name)
        for files in checkpoint.files, checkpoint.for_playing.files:
            shutil.rmtree(cache_folder() / folder_id(files), ignore_errors=True)


def is_discarded(url: str) -> bool:
    return Store(url).read_if_present(_DISCARDED) is not None


def hash_folder(folder: Path) -> dict[str, str]:
    """The SHA-256 of each data file in and below a folder, hidden ones aside."""
    hashes = {}
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder)
        is_hidden = any(part.startswith(".") for part in name.parts)
        if path.is_file() and path.suffix in _DATA_SUFFIXES and not is_hidden:
            with path.open("rb") as file:
                hashes[name.as_posix()] = hashlib.file_digest(file, "sha256").hexdigest()
    return hashes


def folder_id(files: Mapping[str, str]) -> str:
    return content_hash(json.dumps(files, sort_keys=True).encode())


def upload_folder(folder: Path, url: str, files: Mapping[str, str]) -> None:
    for name in files:
        Store(url).upload(name, folder / name)


def copy_folder(source: str, url: str, files: Mapping[str, str]) -> None:
    """Between any stores, a file at a time, and checked on the way."""
    for name, checksum in files.items():
        with scratch_folder() as scratch:
            with (scratch / "file").open("wb") as file:
                file.writelines(_checked_chunks(source, name, checksum))
            Store(url).upload(name, scratch / "file")


def fetch_folder(url: str, files: Mapping[str, str]) -> Path:
    """A stored folder where it lies, or else in the cache that a machine's workers share."""
    if not is_url(url):
        for name in files:
            if not Path(url, name).is_file():
                raise _absence(url, name)
        return Path(url)
    folder = cache_folder() / folder_id(files)
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # which a kill releases
        for name, checksum in files.items():
            if not (folder / name).exists():
                with (folder / ".part").open("wb") as part:
                    part.writelines(_checked_chunks(url, name, checksum))
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / ".part").replace(folder / name)
    return folder


def check_folder(url: str, files: Mapping[str, str]) -> None:
    """Raise CorruptRunError unless every file is as it was stored."""
    for name, checksum in files.items():
        for _ in _checked_chunks(url, name, checksum):
            pass


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "worldloom/checkpoints")


def _absence(url: str, name: str) -> WorldloomError:
    if is_discarded(url):
        return InputError(
            f"{url} was discarded, as train.keep_checkpoints asks; take a later round"
        )
    return CorruptRunError(f"{url}/{name} is missing")


def _checked_chunks(url: str, name: str, checksum: str) -> Iterator[bytes]:
    digest = hashlib.sha256()
    try:
        for chunk in _chunks(Store(url), name):
            digest.update(chunk)
            yield chunk
    except FileNotFoundError as error:
        raise _absence(url, name) from error
    if digest.hexdigest() != checksum:
        raise CorruptRunError(f"{url}/{name} does not match its checksum")


def _chunks(store: Store, name: str) -> Iterator[bytes]:
    """In order, while the next ones arrive over other connections."""
    size, ahead = store.size(name), deque[Future[bytes]]()
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        for start in range(0, size, _CHUNK):
            ahead.append(pool.submit(store.read_range, name, start, min(start + _CHUNK, size)))
            if len(ahead) > CONNECTIONS:
                yield ahead.popleft().result()
        yield from (chunk.result() for chunk in ahead)
