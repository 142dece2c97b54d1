"""The files beside a recipe that its trainer needs."""

from collections.abc import Sequence

from worldloom.core.errors import InputError
from worldloom.storage.files import Store


def files_below(home: str, paths: Sequence[str]) -> list[str]:
    """The named files, and those in the named folders that are not hidden."""
    store, names = Store(home), []
    for path in paths:
        found = store.names(path)
        if not found:
            raise InputError(f"there is no file {store.locate(path)}")
        below = (name for name in found if "/." not in name.removeprefix(path))
        names += [name for name in below if "__pycache__" not in name]
    return list(dict.fromkeys(names))
