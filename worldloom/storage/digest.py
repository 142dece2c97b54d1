"""An order-free sum of row hashes, which tells whether two runs hold the same data.

It detects differences and is no defence against forgery; shards have SHA-256 checksums for that.
Nulls count for nothing, so a column that is added later leaves older digests as they are.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from worldloom.core.seeds import derive_seed
from worldloom.core.util.compiled import compiled


def digest_rows(name: str, table: pa.Table) -> int:
    total = 0
    for batch in table.to_batches(max_chunksize=65_536):
        rows = _hash_values(batch.to_struct_array()) ^ np.uint64(derive_seed(name))
        total += int(_mix(rows).sum())
    return total % 2**64


def _hash_values(array: pa.Array) -> np.ndarray:
    kind = array.type
    if pa.types.is_struct(kind):
        hashes = np.zeros(len(array), np.uint64)
        for field, child in zip(kind, array.flatten(), strict=True):
            hashes += _mix(_hash_values(child) * np.uint64(derive_seed(field.name) | 1))
    elif pa.types.is_list(kind) or pa.types.is_map(kind):
        hashes = _hash_lists(array)
    elif pa.types.is_string(kind) or pa.types.is_binary(kind):
        _, offsets, data = array.buffers()
        bounds = np.frombuffer(offsets, np.int32, len(array) + 1, 4 * array.offset).copy()
        text = np.frombuffer(data or b"", np.uint8)
        text.flags.writeable = False  # so that one compiled signature serves every buffer
        hashes = _hash_bytes(text, bounds)
    else:
        wide = pa.float64() if pa.types.is_floating(kind) else pa.int64()
        hashes = _mix(~pc.fill_null(array.cast(wide), 0).to_numpy().view(np.uint64))
    if array.null_count:
        hashes[array.is_null().to_numpy(zero_copy_only=False)] = 0
    return hashes


def _hash_lists(array: pa.Array) -> np.ndarray:
    offsets = np.frombuffer(array.buffers()[1], np.int32, len(array) + 1, 4 * array.offset)
    items = _hash_values(array.values[offsets[0] : offsets[-1]])
    bounds = offsets - offsets[0]
    positions = np.arange(1, len(items) + 1) - np.repeat(bounds[:-1], np.diff(bounds))
    sums = np.zeros(len(items) + 1, np.uint64)
    np.cumsum(_mix(items + positions.astype(np.uint64)), out=sums[1:])
    return ~(sums[bounds[1:]] - sums[bounds[:-1]])


def _mix(values: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64, which takes 0 to 0."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


@compiled
def _hash_bytes(data: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """FNV-1a of each stretch of bytes."""
    hashes = np.empty(len(bounds) - 1, np.uint64)
    for i in range(len(hashes)):
        value = np.uint64(0xCBF29CE484222325)
        for j in range(bounds[i], bounds[i + 1]):
            value = (value ^ np.uint64(data[j])) * np.uint64(0x100000001B3)
        hashes[i] = value
    return hashes
