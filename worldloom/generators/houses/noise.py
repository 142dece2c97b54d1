"""Noise from integer hashing, which unlike a random generator cannot change between versions."""

import math

import numpy as np


def hashed(seed: int, *shape: int) -> np.ndarray:
    """An array of numbers in [0, 1) that depends on the arguments alone."""
    bits = np.arange(math.prod(shape), dtype=np.uint32)
    bits += np.uint32((seed + 1) * 0x9E3779B1 & 0xFFFFFFFF)
    for multiplier in (0x7FEB352D, 0x846CA68B):
        bits ^= bits >> np.uint32(16)
        bits *= np.uint32(multiplier)
    return ((bits >> np.uint32(8)).astype(np.float32) / np.float32(2**24)).reshape(shape)


def clouds(seed: int, size: int, rows: int, columns: int) -> np.ndarray:
    """A smooth square of noise in [0, 1) that tiles, with so many bumps down and across."""
    return _stretched(_stretched(hashed(seed, columns, rows), size).T, size)


def _stretched(lattice: np.ndarray, size: int) -> np.ndarray:
    """Interpolate smoothly between rows, the last leading back to the first."""
    count = len(lattice)
    row, remainder = np.divmod(np.arange(size) * count, size)
    along = (remainder / size).astype(np.float32)[:, None]
    weight = along * along * (3 - 2 * along)
    return lattice[row] * (1 - weight) + lattice[(row + 1) % count] * weight
