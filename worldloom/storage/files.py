"""Files in a folder or at any fsspec URL, written so that no reader sees half of one."""

import errno
import hashlib
import io
import os
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar, cast

import fsspec

from worldloom.core.errors import InputError, WorldloomError
from worldloom.storage.retries import http_status, retried

T = TypeVar("T")

CONNECTIONS = 16  # over which a large file is moved

_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


def is_url(location: str) -> bool:
    return "://" in location


def absolute(location: str | os.PathLike[str], base: str | None = None) -> str:
    """A URL or an absolute path. `base` is what relative ones start from; by default, here."""
    location = os.fspath(location).removeprefix("file://")
    # An old archive may unpack to names in another encoding, which no record could hold.
    if (shown := _NOT_TEXT.sub("?", location)) != location:
        raise InputError(f"{shown}: this name is not UTF-8 text; rename the file or folder")
    if is_url(location):
        return location.rstrip("/")
    path = Path(os.path.expanduser(location))  # noqa: PTH111 - Path's own raises for "~draft.ply"
    if base and is_url(base) and not path.is_absolute():
        scheme, _, rest = base.partition("://")
        return f"{scheme}://{os.path.normpath(f'{rest}/{location}')}"
    return os.path.normpath(Path(base or "", path).absolute())


def staging_name(unique: str | None = None) -> str:
    """A hidden name for a file that is being written. Its second half is a hash of its first."""
    unique = unique or uuid.uuid4().hex[:16]
    check = hashlib.sha256(f"worldloom {unique}".encode()).hexdigest()[:16]
    return f".{unique}{check}.part"


def is_staging_file(path: str) -> bool:
    """Whether this is what a killed write left. No other program's name passes the check."""
    name = path.rpartition("/")[2]
    return name.isascii() and name == staging_name(name[1:17])


class FileInfo(NamedTuple):
    name: str
    bytes: int
    time: float  # of its last change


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
        """This process's fsspec client. Listings are never cached, since others write too."""
        scheme = self.url.partition("://")[0] if is_url(self.url) else "file"
        try:
            if scheme in ("s3", "s3a"):
                from worldloom.storage import s3  # slow to import, and not every reader has s3fs

                return s3.client()
            return fsspec.filesystem(scheme, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise InputError(f"cannot open {self.url}: {error}") from error

    def locate(self, name: str) -> str:
        return f"{self.url.rstrip('/')}/{name}" if name else self.url

    def read(self, name: str) -> bytes:
        return self._ask("read", name, self.filesystem.cat_file)

    def read_if_present(self, name: str) -> bytes | None:
        try:
            return self.read(name)
        except FileNotFoundError:
            return None

    def read_start(self, name: str, count: int) -> bytes | None:
        """The first bytes of a file, to see whose it is. None if there is no such file."""
        try:
            return self.read_range(name, 0, count)
        except FileNotFoundError:
            return None

    def read_range(self, name: str, start: int, stop: int) -> bytes:
        """Part of a file: less than was asked for where the file ends sooner."""

        def read(url: str) -> bytes:
            try:
                return self.filesystem.cat_file(url, start=start, end=stop)
            except OSError as error:
                if error.errno == errno.EINVAL and start >= self.filesystem.size(url):
                    return b""  # S3 refuses a range that starts past the end
                raise

        return self._ask("read", name, read) if start < stop else b""

    def open(self, name: str) -> IO[bytes]:
        """For reading parts of a file."""
        if not is_url(self.url):
            return self._ask("read", name, self.filesystem.open)
        return cast(IO[bytes], _RangeReader(self, name))

    def size(self, name: str) -> int:
        return self._ask("read", name, self.filesystem.size)

    def stamp(self, name: str) -> str:
        """Text that changes when the file does."""
        info = self._ask("read", name, self.filesystem.info)
        marks = (info.get(key) for key in ("ETag", "mtime", "etag", "created"))
        return f"{info['size']}:{next(filter(None, marks), None)}"

    def is_folder(self, name: str = "") -> bool:
        return self._ask("list", name, self.filesystem.isdir)

    def names(self, folder: str = "", depth: int | None = None) -> list[str]:
        """The files below a folder, by their paths in this store."""
        paths = self._ask("list", folder, partial(self.filesystem.find, maxdepth=depth))
        return sorted(self._names_of(paths))

    def listing(self, folder: str = "") -> list[FileInfo]:
        """All files below a folder. Where a store keeps no times, they count as new."""
        listing = self._ask("list", folder, partial(self.filesystem.find, detail=True))
        listed = []
        for name, info in zip(self._names_of(listing), listing.values(), strict=True):
            times = (info.get(key) for key in ("mtime", "LastModified", "last_modified"))
            changed = next(filter(None, times), time.time())
            seconds = changed.timestamp() if isinstance(changed, datetime) else changed
            listed.append(FileInfo(name, info["size"], seconds))
        return listed

    def matches(self, pattern: str) -> list[str]:
        """The URLs of the files and folders that a glob matches."""
        if self._ask("list", pattern, self.filesystem.exists):
            return [self.locate(pattern)]
        escaped = "".join(f"[{c}]" if c in "*?[" else c for c in self.url.rstrip("/"))
        paths = self._ask("list", pattern, lambda _: self.filesystem.glob(f"{escaped}/{pattern}"))
        return sorted(map(self.locate, self._names_of(paths)))

    def put(self, name: str, data: bytes) -> None:
        write = self.filesystem.pipe_file if is_url(self.url) else _replace_file
        self._ask("write", name, lambda url: write(url, data))

    def upload(self, name: str, source: Path) -> None:
        """Like `put`, for a file that may not fit in memory."""
        write = self.filesystem.put_file if is_url(self.url) else _copy_file
        self._ask("write", name, lambda url: write(str(source), url))

    def create(self, name: str, data: bytes) -> bytes:
        """Write a file unless it exists. Returns what it holds: `data`, or the first writer's.

        A write whose answer was lost is refused when it is retried, and then reads its own data.
        """
        assert data, "S3 clients skip the condition for an empty object"
        write = partial(self.filesystem.pipe_file, mode="create") if is_url(self.url) else _new_file

        def create(url: str) -> bytes:
            try:
                write(url, data)
            except FileExistsError:
                return self.read(name)
            return data

        return self._ask("write", name, create)

    def check_conditional_writes(self, name: str) -> None:
        """Raise InputError if `create` replaces a file. `name` exists, and may be spoilt."""
        if self.create(name, b"{}") == b"{}":
            raise InputError(
                f"the store at {self.url} overwrites a file that it was asked only to create, so "
                "two tries of a task could both commit; use one with conditional writes "
                "(If-None-Match)"
            )

    def move(self, name: str, new_name: str) -> None:
        """Rename a file, or a local folder. An object store copies the file and deletes it."""
        move = self.filesystem.cp_file if is_url(self.url) else os.replace
        self._ask("move", name, lambda url: move(url, self.locate(new_name)))
        self.delete(name)

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._ask("delete", name, self.filesystem.rm_file)

    def _names_of(self, paths: Iterable[str]) -> list[str]:
        root = self.filesystem._strip_protocol(self.url).rstrip("/")
        return [path.removeprefix(root).strip("/") for path in paths]

    def _ask(self, verb: str, name: str, request: Callable[[str], T]) -> T:
        """Make a request about one file, wait out interruptions, and explain a failure."""
        url = self.locate(name)
        try:
            return retried(lambda: request(url), url)
        except (FileNotFoundError, NotADirectoryError) as error:
            if verb == "write":
                raise InputError(f"cannot write {url}: {error}") from error
            raise FileNotFoundError(url) from error
        except OSError as error:
            message = f"cannot {verb} {url}: {error.strerror or error}"
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                message += "; free some space and run the same command to resume"
            raise WorldloomError(message) from error
        except Exception as error:  # those of gcsfs and of Azure's client are no OSError
            if (status := http_status(error)) is None:
                raise
            kind = InputError if status in (401, 403) else WorldloomError
            raise kind(f"cannot {verb} {url}: {' '.join(str(error).split())}") from error


class _RangeReader(io.RawIOBase):
    """A remote file in which each read is a request of its own, and so can be retried."""

    def __init__(self, store: Store, name: str) -> None:
        self._store, self._name = store, name
        self._position, self._size = 0, store.size(name)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        stop = self._size if size < 0 else min(self._position + size, self._size)
        data = self._store.read_range(self._name, self._position, stop)
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _replace_file(path: str, data: bytes) -> None:
    with _staged(Path(path), data) as staged:
        staged.replace(path)


def _copy_file(source: str, path: str) -> None:
    with Path(source).open("rb") as file, _staged(Path(path), file) as staged:
        staged.replace(path)


def _new_file(path: str, data: bytes) -> None:
    with _staged(Path(path), data) as staged:
        try:
            os.link(staged, path)
        except OSError as error:
            if error.errno not in (errno.EPERM, errno.ENOSYS, errno.EOPNOTSUPP):
                raise
            raise InputError(
                f"cannot write {path}: this file system has no hard links, which commits need; "
                "for a mounted bucket, give its URL instead"
            ) from error


@contextmanager
def _staged(path: Path, data: bytes | IO[bytes]) -> Iterator[Path]:
    """The data, whole and on disk, under a hidden name beside `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    staged = path.with_name(staging_name())
    try:
        with staged.open("wb") as file:
            shutil.copyfileobj(io.BytesIO(data) if isinstance(data, bytes) else data, file, 1 << 26)
            file.flush()
            os.fsync(file.fileno())
        yield staged
    finally:
        staged.unlink(missing_ok=True)
