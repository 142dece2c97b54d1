"""Noise, and the tiling textures made of it.

The noise comes from integer hashing, which unlike a random generator cannot change between
versions. A pattern gives, for each pixel, how far the colour moves from ground to figure.
"""

import math
from collections.abc import Callable

import numpy as np

SIZE = 128
ROWS, COLUMNS = np.indices((SIZE, SIZE), sparse=True)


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


def _grain(seed: int) -> np.ndarray:
    return hashed(seed + 7, SIZE, SIZE) - 0.5


def _courses(
    seed: int, height: int, length: int, shifts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of blocks, each row shifted along: a tone for every block, and where the joints are."""
    course = ROWS // height
    along = (COLUMNS + shifts[course]) % SIZE
    tones = hashed(seed, SIZE // height, SIZE // length)[course, along // length]
    return tones, (ROWS % height == 0) | (along % length == 0)


def plaster(seed: int) -> np.ndarray:
    return (
        0.3 * clouds(seed, SIZE, 5, 5) + 0.3 * clouds(seed + 1, SIZE, 24, 24) + 0.3 * _grain(seed)
    )


def stripes(seed: int) -> np.ndarray:
    period = (16, 32)[seed % 2]
    width = period * (1 + seed // 2 % 4) // 8
    return 0.8 * (COLUMNS % period < width) + 0.25 * _grain(seed)


def dots(seed: int) -> np.ndarray:
    period = (16, 32)[seed % 2]
    across = (COLUMNS + ROWS // period * period // 2) % period - period / 2
    down = ROWS % period - period / 2
    radius = period * (0.14 + 0.04 * (seed // 2 % 4))
    return np.clip(radius - np.sqrt(across * across + down * down), 0, 1) + 0.25 * _grain(seed)


def lattice(seed: int) -> np.ndarray:
    distance = np.abs(COLUMNS % 32 - 16) + np.abs(ROWS % 32 - 16)
    return 1.0 * (np.abs(distance - 16) < 2) + 0.8 * (distance < seed % 6) + 0.25 * _grain(seed)


def weave(seed: int) -> np.ndarray:
    return 0.5 * (clouds(seed, SIZE, 64, 6) + clouds(seed + 1, SIZE, 6, 64)) - 0.1


def bricks(seed: int) -> np.ndarray:
    tones, joints = _courses(seed, 16, 32, np.arange(8) % 2 * 16)
    return np.where(joints, 1.3, 0.6 * tones) + 0.35 * _grain(seed)


def panels(seed: int) -> np.ndarray:
    boards = hashed(seed, 8)[COLUMNS // 16]
    return np.where(COLUMNS % 16 == 0, 1.2, 0.3 * boards) + 0.3 * clouds(seed, SIZE, 3, 48)


def planks(seed: int) -> np.ndarray:
    tones, joints = _courses(seed, 16, SIZE, (hashed(seed + 1, 8) * SIZE).astype(int))
    boards = np.where(joints, 0.9, 0.5 * tones) + 0.35 * clouds(seed, SIZE, 64, 4) - 0.15
    return boards.T if seed % 2 else boards


def parquet(seed: int) -> np.ndarray:
    tones, joints = _courses(seed, 8, 32, np.zeros(16, int))
    blocks = np.where(joints, 0.8, 0.55 * tones) + 0.3 * clouds(seed, SIZE, 64, 8) - 0.15
    return np.where((ROWS // 32 + COLUMNS // 32) % 2, blocks, blocks.T)


def carpet(seed: int) -> np.ndarray:
    return 0.25 * clouds(seed, SIZE, 8, 8) + 0.5 * _grain(seed)


def tiles(seed: int) -> np.ndarray:
    tones, joints = _courses(seed, 32, 32, np.zeros(4, int))
    return np.where(joints, 1.1, 0.25 * tones) + 0.2 * clouds(seed, SIZE, 16, 16) - 0.1


def chequer(seed: int) -> np.ndarray:
    return 0.9 * ((ROWS // 32 + COLUMNS // 32) % 2) + 0.2 * clouds(seed, SIZE, 16, 16)


def terrazzo(seed: int) -> np.ndarray:
    chips = clouds(seed, SIZE, 40, 40)
    return 0.8 * (chips > 0.76) - 0.4 * (chips < 0.2) + 0.2 * _grain(seed)


def wood(seed: int) -> np.ndarray:
    return 0.6 * clouds(seed, SIZE, 24, 2) + 0.4 * clouds(seed + 1, SIZE, 64, 5)


def foliage(seed: int) -> np.ndarray:
    return np.clip(3 * clouds(seed, SIZE, 12, 24) - 1, 0, 1)


def folds(seed: int) -> np.ndarray:
    return np.abs(COLUMNS % 32 - 16) / 20 + 0.3 * clouds(seed, SIZE, 2, 12)


# The keys are stored in house specs, as `Finish.pattern`, so they must not change.
PATTERNS: dict[str, Callable[[int], np.ndarray]] = {
    "plaster": plaster,
    "stripes": stripes,
    "dots": dots,
    "lattice": lattice,
    "weave": weave,
    "bricks": bricks,
    "panels": panels,
    "planks": planks,
    "parquet": parquet,
    "carpet": carpet,
    "tiles": tiles,
    "chequer": chequer,
    "terrazzo": terrazzo,
    "wood": wood,
    "foliage": foliage,
    "folds": folds,
}
