"""The files beside a recipe that its trainer needs."""

from collections.abc import Sequence

from worldloom.core.errors import InputError
from worldloom.storage.files import Store


def files_below(home: str, paths: Sequence[str]) -> list[str]:
    """The named files, and those in the named folders that are not hidden."""
    store, names = Store(home), []
    for path in paths:
        matches = store.names(path)
        if not matches:
            raise InputError(f"there is no file {store.locate(path)}")
        below = (name for name in matches if "/." not in name.removeprefix(path))
        names += [name for name in below if "__pycache__" not in name]
    return list(dict.fromkeys(names))
