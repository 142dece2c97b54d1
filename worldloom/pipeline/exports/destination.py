"""The folder of an export. Files wait under hidden names until all of them have been written."""

import json
import os
import re
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from worldloom.core.errors import InputError, WorldloomError
from worldloom.core.seeds import content_hash
from worldloom.core.settings import Json
from worldloom.storage.files import Store, is_staging_file, is_url

RECORD = "export.json"
_WAITING = ".unfinished"
_BEGUN = {"complete", "files", "fingerprints"}  # the record of an export that is still writing
_WAITING_FILE = re.compile(rf"{re.escape(_WAITING)}/[0-9a-f]{{32}}/.+")
_MOST_HASHED = 8 << 20  # a larger file is told by its size, so that no export is downloaded again


class Destination:
    def __init__(self, url: str) -> None:
        self._store = Store(url)
        self._waiting = f"{_WAITING}/{uuid.uuid4().hex}"
        self._names: dict[str, str] = {}  # with their fingerprints, in the order written

    @property
    def url(self) -> str:
        return self._store.url

    @property
    def names(self) -> list[str]:
        """The files that have been written so far."""
        return list(self._names)

    def claim(self, overwrite: bool) -> None:
        """Clear away an earlier export. A folder with anything else in it is refused."""
        if not is_url(self.url) and Path(self.url).is_file():
            raise InputError(f"{self.url} is a file; export to an empty folder")
        earlier = self._earlier_export()
        ours, known = (set(earlier["files"]), earlier["fingerprints"]) if earlier else (set(), {})
        if earlier and earlier["complete"] and not overwrite:
            raise InputError(f"{self.url} holds an export already; to replace it, add --overwrite")
        # With no export here, the top is enough to refuse by, and the folder may be vast.
        present = self._store.names() if earlier else self._top_names()
        stale = [name for name in present if not (earlier and name == RECORD)]
        for name in stale:
            if _WAITING_FILE.fullmatch(name) or is_staging_file(name):
                continue
            if name not in ours:
                raise self._refusal(name, "is no part of an export")
            if name in known and known[name] != self._fingerprint(name):
                raise self._refusal(name, "has changed since it was exported")
        self._record({"complete": False, "files": sorted(ours), "fingerprints": known})
        for name in stale:
            self._store.delete(name)
        self._remove_empty({_top(name) for name in stale} | {_WAITING})

    def put(self, name: str, data: bytes) -> None:
        """Write one file. Files appear in the order written, so write an index after its data."""
        if {"", ".", ".."}.intersection(name.split("/")):
            raise InputError(f"'{name}' cannot be a file of an export; rename its scene")
        self._store.put(f"{self._waiting}/{name}", data)
        self._names[name] = _fingerprint(len(data), lambda: data)

    def publish(self, description: Json) -> Json:
        if len(self._store.names(self._waiting)) < len(self._names):
            raise WorldloomError(f"another export has started in {self.url}, and replaces this one")
        if taken := sorted(set(self._top_names()).intersection(map(_top, self._names))):
            raise self._refusal(taken[0], "has appeared during the export")
        files = {"files": list(self._names), "fingerprints": self._names}
        record = {"complete": False, **description, **files}
        self._record(record)
        # A file system moves a whole folder in one step; an object store has only files.
        moved = self._names if is_url(self.url) else dict.fromkeys(map(_top, self._names))
        for name in moved:
            self._store.move(f"{self._waiting}/{name}", name)
        self._remove_empty({_WAITING})
        record["complete"] = True
        self._record(record)
        return record

    def _earlier_export(self) -> Json | None:
        try:
            record = json.loads(self._store.read_if_present(RECORD) or "")
            # Another program's export.json may list files too.
            is_begun = record["complete"] is False and set(record) <= _BEGUN
            if not (is_begun or {"format", "run", "snapshot", "digest"} <= set(record)):
                return None
            return {
                "complete": record["complete"],
                "files": list(map(str, record["files"])),
                "fingerprints": dict(record.get("fingerprints", {})),
            }
        except (ValueError, KeyError, TypeError):
            return None

    def _fingerprint(self, name: str) -> str:
        return _fingerprint(self._store.size(name), lambda: self._store.read(name))

    def _refusal(self, name: str, problem: str) -> InputError:
        remedy = "move it away, or export to an empty folder"
        return InputError(f"{self._store.locate(name)} {problem}; {remedy}")

    def _top_names(self) -> list[str]:
        return [url.rpartition("/")[2] for url in self._store.matches("*")]

    def _record(self, record: Json) -> None:
        self._store.put(RECORD, json.dumps(record, indent=2).encode())

    def _remove_empty(self, folders: set[str]) -> None:
        for top in () if is_url(self.url) else folders:
            for folder, _, _ in os.walk(Path(self.url, top), topdown=False):
                with suppress(OSError):
                    Path(folder).rmdir()


def _top(name: str) -> str:
    return name.partition("/")[0]


def _fingerprint(size: int, read: Callable[[], bytes]) -> str:
    return f"{size}:{content_hash(read()) if size <= _MOST_HASHED else ''}"
