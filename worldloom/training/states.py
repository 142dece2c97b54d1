"""Which of the files that a training resumes from were stored by Worldloom itself."""

from contextlib import suppress

from pydantic import TypeAdapter

from worldloom.storage.checkpoints import folder_id
from worldloom.storage.files import Store
from worldloom.storage.records import Record

POINTER = "state.latest"  # in a training's folder
OUTPUT_INDEX = "output.index"  # in its state folder


class _Pointer(Record):
    files: dict[str, str]
    logged: list[list[object]]


def stored_state_files(store: Store, folder: str) -> set[str]:
    """The files that a training's pointer or index lists, with those two.

    What a command wrote straight into the run is in neither.
    """
    names: set[str] = set()
    pointer, index = f"{folder}/{POINTER}", f"{folder}/state/{OUTPUT_INDEX}"
    with suppress(FileNotFoundError, ValueError):
        files = _Pointer.model_validate_json(store.read(pointer)).files
        names |= {pointer, *(f"{folder}/state/{folder_id(files)}/{name}" for name in files)}
    with suppress(FileNotFoundError, ValueError):
        copies = TypeAdapter(dict[str, str]).validate_json(store.read(index)).values()
        if all(copy.startswith("output/") for copy in copies):
            names |= {index, *(f"{folder}/state/{copy}" for copy in copies)}
    return names
