"""Checking that a folder holds weights that a model could be loaded from."""

import json
import math
import re
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from worldloom.core.errors import WorldloomError

_NUMBERED_SHARD = re.compile(r"(?P<stem>.+)-(?P<number>\d+)-of-(?P<count>\d+)\.safetensors")
_CONFIGS = ("config.json", "adapter_config.json")


class InvalidWeightsError(WorldloomError):
    """The message says what is wrong, and names files by their path in the folder."""


def check_weights(folder: Path) -> None:
    """Raise InvalidWeightsError unless the weights are whole. Only headers are read."""
    paths = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    files = [path for path in paths if not any(part.startswith(".") for part in path.parts)]
    tensors = {file: _read_header(folder, file) for file in files if file.suffix == ".safetensors"}
    if not tensors:
        raise InvalidWeightsError("there is no .safetensors file")
    for file in files:
        if file.name.endswith(".safetensors.index.json"):
            _check_index(file, _read_json(folder, file), tensors)
        elif file.name in _CONFIGS:
            _read_json(folder, file)
        elif shard := _NUMBERED_SHARD.fullmatch(file.name):
            form = ("stem", "count")
            siblings = (_NUMBERED_SHARD.fullmatch(f.name) for f in files if f.parent == file.parent)
            present = sum(s.group(*form) == shard.group(*form) for s in siblings if s)
            # Some writers number from 0 and put the last number in place of the count.
            if present < int(shard["count"]):
                raise InvalidWeightsError(
                    f"{file} is one of {int(shard['count'])} shards, and only {present} are there"
                )


def _read_header(folder: Path, file: Path) -> set[str]:
    """The names of a file's tensors. Opening it checks their offsets against its length."""
    if not (size := (folder / file).stat().st_size):
        raise InvalidWeightsError(f"{file} is empty")
    try:
        with safe_open(folder / file, framework="numpy") as opened:
            names, metadata = set(opened.keys()), opened.metadata()
            values = sum(math.prod(opened.get_slice(name).get_shape()) for name in names)
    except (SafetensorError, OSError) as error:
        raise InvalidWeightsError(
            f"{file} ({size:,} bytes) is truncated or is not in safetensors format: {error}"
        ) from error
    # A failed save leaves the library's metadata or hollow tensors. A header with neither is a
    # deliberate placeholder, as from a command that keeps its weights in a service of its own.
    if not values and (names or metadata) and file.parent == Path():
        raise InvalidWeightsError(
            f"{file} holds no values; under FSDP or ZeRO-3, gather the weights before saving"
        )
    return names


def _read_json(folder: Path, file: Path) -> Any:
    try:
        return json.loads((folder / file).read_bytes())
    except ValueError as error:
        raise InvalidWeightsError(f"{file} is not valid JSON: {error}") from error


def _check_index(file: Path, index: Any, tensors: dict[Path, set[str]]) -> None:
    shards = index.get("weight_map") if isinstance(index, dict) else None
    if not shards or not isinstance(shards, dict):
        raise InvalidWeightsError(f"{file} has no weight_map")
    for tensor, shard in shards.items():
        held = tensors.get(file.parent / str(shard))
        if held is None:
            raise InvalidWeightsError(f"{file} names the shard {shard}, which is missing")
        if tensor not in held:
            raise InvalidWeightsError(f"{file} places {tensor} in {shard}, which lacks it")
