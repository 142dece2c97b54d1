"""The folder of an export. Files wait under hidden names until all of them have been written."""

import json
import re
import shutil
import uuid
from pathlib import Path

from worldloom.core.errors import InputError, WorldloomError
from worldloom.core.settings import Json
from worldloom.storage.files import Store, is_url

RECORD = "export.json"
_WAITING = ".unfinished"
_HALF_WRITTEN = re.compile(r"\.[0-9a-f]{32}\.part")  # what a killed `Store.put` leaves


class Destination:
    def __init__(self, url: str) -> None:
        self._store = Store(url)
        self._waiting = f"{_WAITING}/{uuid.uuid4().hex}"
        self._names: dict[str, None] = {}  # in the order written

    @property
    def url(self) -> str:
        return self._store.url

    def claim(self, overwrite: bool) -> None:
        """Clear away an earlier export. A folder with anything else in it is refused."""
        if not is_url(self.url) and Path(self.url).is_file():
            raise InputError(f"{self.url} is a file; export to an empty folder")
        earlier = self._earlier_export()
        ours = set(earlier["files"]) if earlier else set()
        if earlier and earlier["complete"] and not overwrite:
            raise InputError(f"{self.url} holds an export already; to replace it, add --overwrite")
        # With no export here, the top is enough to refuse by, and the folder may be vast.
        held = self._store.names() if earlier else self._top_names()
        stale = [name for name in held if not (earlier and name == RECORD)]
        for name in stale:
            if name not in ours and not _is_leftover(name):
                raise InputError(
                    f"{self._store.locate(name)} is no part of an export; "
                    "move it away, or export to an empty folder"
                )
        self._record({"complete": False, "files": sorted(ours)})
        self._remove(stale)

    def put(self, name: str, data: bytes) -> None:
        """Write one file. Files appear in the order written, so write an index after its data."""
        self._store.put(f"{self._waiting}/{name}", data)
        self._names[name] = None

    def publish(self, description: Json) -> Json:
        if len(self._store.names(self._waiting)) < len(self._names):
            raise WorldloomError(f"another export has started in {self.url}, and replaces this one")
        record = {"complete": False, **description, "files": list(self._names)}
        self._record(record)
        # A file system moves a whole folder in one step; an object store has only files.
        moved = self._names if is_url(self.url) else dict.fromkeys(map(_top, self._names))
        for name in moved:
            self._store.move(f"{self._waiting}/{name}", name)
        self._remove_folders({_WAITING})
        record["complete"] = True
        self._record(record)
        return record

    def _earlier_export(self) -> Json | None:
        try:
            record = json.loads(self._store.read_if_present(RECORD) or "")
            return {"complete": record["complete"], "files": list(map(str, record["files"]))}
        except (ValueError, KeyError, TypeError):
            return None

    def _top_names(self) -> list[str]:
        return [url.rpartition("/")[2] for url in self._store.matches("*")]

    def _record(self, record: Json) -> None:
        self._store.put(RECORD, json.dumps(record, indent=2).encode())

    def _remove(self, names: list[str]) -> None:
        self._remove_folders({_top(name) for name in names if "/" in name})
        for name in names:
            self._store.delete(name)

    def _remove_folders(self, folders: set[str]) -> None:
        if not is_url(self.url):
            for folder in folders:
                shutil.rmtree(Path(self.url, folder), ignore_errors=True)


def _top(name: str) -> str:
    return name.partition("/")[0]


def _is_leftover(name: str) -> bool:
    return name.startswith(f"{_WAITING}/") or bool(_HALF_WRITTEN.fullmatch(name))
