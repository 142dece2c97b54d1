"""Numba compilation with a disk cache that suits workers and containers.

Numba's own cache fails where neither the install nor HOME is writable, misses edits to a callee in
another file, and shares one index between processes, which can pair a signature with the wrong
code when two of them compile at once.
"""

import contextlib
import functools
import hashlib
import inspect
import os
import pickle
import stat
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize


def compiled(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """`numba.njit`, cached. Use it as `@compiled` or as `@compiled(fastmath=True)`.

    An edit to any module in the function's folder compiles it afresh, so keep compiled functions
    that call one another in one folder.
    """
    if function is None:
        return functools.partial(compiled, **options)
    dispatcher = numba.njit(**options)(function)
    # Numba raises RuntimeError when no folder is writable; then every process compiles for itself.
    with contextlib.suppress(RuntimeError):
        dispatcher._cache = _Cache(function)
    return dispatcher


class _TemporaryLocator(caching.InTreeCacheLocator):
    """The last resort: a folder of this user's own under the system's temporary one."""

    def __init__(self, function: Callable[..., Any], source: str) -> None:
        super().__init__(function, source)
        user = os.getuid() if os.name == "posix" else "user"  # Windows has a TEMP for each user.
        self._root = Path(tempfile.gettempdir(), f"worldloom-{user}")
        self._cache_path = str(self._root / self.get_suitable_cache_subpath(source))

    def ensure_cache_path(self) -> None:
        self._root.mkdir(mode=0o700, exist_ok=True)
        status = self._root.lstat()
        # The cache is code, so nobody else may be able to write to it.
        if os.name == "posix" and (
            status.st_uid != os.getuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
        ):
            raise PermissionError(f"{self._root} is open to other users")
        super().ensure_cache_path()


class _Locators(caching.CompileResultCacheImpl):
    _locator_classes = (*caching.CompileResultCacheImpl._locator_classes, _TemporaryLocator)


class _Entries:
    """One file for each signature and processor, replaced atomically, with no index to race on."""

    def __init__(self, stem: Path, sources: str) -> None:
        self._stem = stem
        self._header = f"{numba.__version__} {sources}\n".encode()

    def _path(self, key: object) -> Path:
        return Path(f"{self._stem}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.nbc")

    def load(self, key: object) -> Any:
        # A missing or cut-off file means compiling again.
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
            content = self._path(key).read_bytes()
            if content.startswith(self._header):
                return pickle.loads(content.removeprefix(self._header))
        return None

    def save(self, key: object, code: Any) -> None:
        draft = Path(f"{self._stem}.{uuid.uuid4().hex}.tmp")
        with contextlib.suppress(OSError):  # A full disk costs the next process time, no more.
            try:
                draft.write_bytes(self._header + serialize.dumps(code))
                draft.replace(self._path(key))
            finally:
                draft.unlink(missing_ok=True)


class _Cache(caching.FunctionCache):
    _impl_class = _Locators

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _Entries(
            Path(self.cache_path, self._impl.filename_base),
            _hash_of_sources(Path(inspect.getfile(function)).parent),
        )


@functools.cache
def _hash_of_sources(folder: Path) -> str:
    sources = b"\0".join(path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(sources).hexdigest()
