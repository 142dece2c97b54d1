"""Files in a folder or at any fsspec URL, written so that no reader sees half of one."""

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import fsspec

from worldloom.core.errors import InputError, WorldloomError


def is_url(location: str) -> bool:
    return "://" in location


def absolute(location: str | os.PathLike[str], base: str | None = None) -> str:
    """A URL or an absolute path. `base` is what relative ones start from; by default, here."""
    location = os.fspath(location).removeprefix("file://")
    if is_url(location):
        return location.rstrip("/")
    path = Path(location).expanduser()
    if base and is_url(base) and not path.is_absolute():
        scheme, _, rest = base.partition("://")
        return f"{scheme}://{os.path.normpath(f'{rest}/{location}')}"
    return os.path.normpath(Path(base or "", path).absolute())


class Store:
    """The files under one location. It holds no client, so it may be pickled and forked."""

    def __init__(self, url: str) -> None:
        self.url = absolute(url)

    @classmethod
    def around(cls, url: str) -> tuple["Store", str]:
        """The store that holds one file, and the file's name in it."""
        folder, _, name = absolute(url).rpartition("/")
        return cls(folder or "/"), name

    @property
    def filesystem(self) -> Any:
        """fsspec keeps one client for each process. Listings are never cached: others write too."""
        scheme = self.url.partition("://")[0] if is_url(self.url) else "file"
        try:
            return fsspec.filesystem(scheme, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise InputError(f"cannot open {self.url}: {error}") from error

    def locate(self, name: str) -> str:
        return f"{self.url.rstrip('/')}/{name}" if name else self.url

    def read(self, name: str) -> bytes:
        with self._explained("read", name):
            return self.filesystem.cat_file(self.locate(name))

    def read_if_present(self, name: str) -> bytes | None:
        try:
            return self.read(name)
        except FileNotFoundError:
            return None

    def open(self, name: str) -> IO[bytes]:
        """For reading parts of a file."""
        with self._explained("read", name):
            return self.filesystem.open(self.locate(name), "rb", cache_type="none")

    def stamp(self, name: str) -> str:
        """Text that changes when the file does."""
        with self._explained("read", name):
            info = self.filesystem.info(self.locate(name))
        return f"{info['size']}:{info.get('ETag') or info.get('mtime') or info.get('created')}"

    def is_folder(self, name: str = "") -> bool:
        with self._explained("list", name):
            return self.filesystem.isdir(self.locate(name))

    def names(self, folder: str = "", depth: int | None = None) -> list[str]:
        """The files below a folder, by their paths in this store."""
        root = self.filesystem._strip_protocol(self.url).rstrip("/")
        with self._explained("list", folder):
            found = self.filesystem.find(self.locate(folder), maxdepth=depth)
        return sorted(path.removeprefix(root).lstrip("/") for path in found)

    def matches(self, pattern: str) -> list[str]:
        """The URLs of the files and folders that a glob matches."""
        root = self.filesystem._strip_protocol(self.url).rstrip("/")
        escaped = "".join(f"[{c}]" if c in "*?[" else c for c in self.url.rstrip("/"))
        with self._explained("list", pattern):
            if self.filesystem.exists(self.locate(pattern)):
                return [self.locate(pattern)]
            found = self.filesystem.glob(f"{escaped}/{pattern}")
        return sorted(self.locate(path.removeprefix(root).strip("/")) for path in found)

    def put(self, name: str, data: bytes) -> None:
        with self._explained("write", name):
            if is_url(self.url):
                self.filesystem.pipe_file(self.locate(name), data)
            else:
                with _staged(Path(self.locate(name)), data) as staged:
                    staged.replace(self.locate(name))

    def create(self, name: str, data: bytes) -> bytes:
        """Write a file unless it exists. Returns what it holds: `data`, or the first writer's."""
        assert data, "S3 clients skip the condition for an empty object"
        with self._explained("write", name):
            try:
                if is_url(self.url):
                    self.filesystem.pipe_file(self.locate(name), data, mode="create")
                else:
                    with _staged(Path(self.locate(name)), data) as staged:
                        os.link(staged, self.locate(name))
            except OSError as error:
                if not _already_there(error):
                    raise
                return self.read(name)
        return data

    def delete(self, name: str) -> None:
        with self._explained("delete", name), suppress(FileNotFoundError):
            self.filesystem.rm_file(self.locate(name))

    @contextmanager
    def _explained(self, verb: str, name: str) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, NotADirectoryError) as error:
            if verb == "write":
                raise InputError(f"cannot write {self.locate(name)}: {error}") from error
            raise FileNotFoundError(self.locate(name)) from error
        except OSError as error:
            message = f"cannot {verb} {self.locate(name)}: {error.strerror or error}"
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                message += "; free some space and run the same command to resume"
            raise WorldloomError(message) from error


@contextmanager
def _staged(path: Path, data: bytes) -> Iterator[Path]:
    """The data, whole and on disk, under a hidden name beside `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    staged = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with staged.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        yield staged
    finally:
        staged.unlink(missing_ok=True)


def _already_there(error: OSError) -> bool:
    """Real S3 servers refuse a second creation with an error that s3fs does not translate."""
    response = getattr(error.__cause__, "response", None) or {}
    refused = response.get("Error", {}).get("Code") == "PreconditionFailed"
    return refused or isinstance(error, FileExistsError)
