"""The user's scene files, pinned by content so that a run never mixes two versions of one."""

import re

from worldloom.core.errors import AbsentSceneError, CorruptRunError, InputError
from worldloom.core.seeds import content_hash
from worldloom.storage.files import Store, absolute
from worldloom.storage.records import Input


class InputFiles:
    """Reads one input. While it has no hashes yet it records them; afterwards it checks them."""

    def __init__(self, found: Input, run: str) -> None:
        self._input = found
        self._run = Store(run)
        self._store, self.name = Store.around(found.url)
        self._hashes: dict[str, str] = {}
        self._stamps: dict[str, str] = {}

    def contents(self) -> list[str]:
        return self._store.names(self.name) if self._store.is_folder(self.name) else []

    def read(self, relative: str) -> bytes:
        if self._input.hashes:
            return self._read_pinned(relative)
        store, name = Store.around(absolute(relative, self._store.url))
        self._stamps[relative], data = store.stamp(name), store.read(name)
        self._hashes[relative] = content_hash(data)
        return data

    def pinned(self) -> Input:
        """The input, with the hashes of all that was read."""
        return self._input.model_copy(update={"hashes": self._hashes, "stamps": self._stamps})

    def check_unchanged(self) -> None:
        for relative, stamp in self._input.stamps.items():
            store, name = Store.around(absolute(relative, self._store.url))
            try:
                untouched = store.stamp(name) == stamp
            except FileNotFoundError:
                untouched = False
            if not untouched:
                self._read_pinned(relative)

    def keep(self, data: bytes) -> str:
        handle = content_hash(data)
        self._run.put(f"assets/{handle}", data)
        return handle

    def kept(self, handle: str) -> bytes:
        valid = re.fullmatch(r"[0-9a-f]+", handle)
        data = self._run.read_if_present(f"assets/{handle}") if valid else None
        if data is None or content_hash(data) != handle:
            raise CorruptRunError(f"{self._run.locate(f'assets/{handle}')} is missing or altered")
        return data

    def _read_pinned(self, relative: str) -> bytes:
        if relative not in self._input.hashes:
            raise FileNotFoundError(relative)  # as it was when the scene was first read
        store, name = Store.around(absolute(relative, self._store.url))
        data = store.read_if_present(name)
        if data is None or content_hash(data) != self._input.hashes[relative]:
            raise AbsentSceneError(
                f"{store.locate(name)} {'is gone' if data is None else 'has changed'} since the "
                "run first read it; put it back, or write to another output"
            )
        return data


def match_inputs(pattern: str) -> tuple[str, list[str]]:
    """The folder at which a glob starts to vary, and the URLs that it matches."""
    parts = pattern.split("/")
    varying = [i for i, part in enumerate(parts) if re.search(r"[*?\[]", part)]
    # A folder may have brackets in its name, so the longest start that exists is taken as it is.
    for fixed in sorted({*varying, len(parts) - 1}, reverse=True):
        store = Store("/".join(parts[:fixed]) or "/")
        if (not varying or fixed == varying[0]) or store.is_folder():
            if matches := store.matches("/".join(parts[fixed:])):
                return store.url, matches
            break
    raise InputError(f"nothing matches {pattern}")
