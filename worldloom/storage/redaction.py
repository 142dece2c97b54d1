"""Masking secrets in rows, on their way into a shard."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from worldloom.core.errors import InputError
from worldloom.core.secrets import has_credentials, redact, redact_data

_DIAGNOSTICS = {("faults", "error"), ("faults", "traceback")}
# Scenes, instances and states are rebuilt from these, so a mask would change how they behave.
_REBUILT_FROM = {"spec", "state"}
_IMAGES = {"bytes", "images"}


def redacted(table: str, rows: pa.Table) -> pa.Table:
    for position, field in enumerate(rows.schema):
        column = rows.column(position)
        if (table, field.name) in _DIAGNOSTICS:
            mask = redact
        elif has_credentials() and field.name not in _IMAGES and _may_hold_one(column):
            mask = redact_data
        else:
            continue
        values = column.to_pylist()
        if (masked := _masked(values, mask)) == values:
            continue
        if field.name in _REBUILT_FROM:
            raise InputError(
                f"an environment put a secret into the column `{field.name}` of `{table}`, which "
                "is stored; have it read the secret from its generator's settings when needed"
            )
        rows = rows.set_column(position, field, pa.array(masked, field.type))
    return rows


def _may_hold_one(column: pa.ChunkedArray) -> bool:
    """Searches the raw buffers, which is much faster than converting each value."""
    if "string" not in str(column.type):
        return False
    buffers = (buffer for chunk in column.chunks for buffer in chunk.buffers() if buffer)
    texts = (str(buffer, errors="replace") for buffer in buffers)
    return any(redact_data(text) != text for text in texts)


def _masked(value: Any, mask: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _masked(child, mask) for key, child in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_masked(child, mask) for child in value)
    return mask(value) if isinstance(value, str) else value
