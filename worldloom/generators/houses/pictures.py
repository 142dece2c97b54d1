"""Textures shown once: art, rugs, screens and views from windows.

A painter gets a seed and four colours (pale, two bright ones, dark) and returns an RGB image.
"""

from collections.abc import Callable

import numpy as np

from worldloom.generators.houses.patterns import clouds, hashed

SIZE = 64
ROWS, COLUMNS = np.indices((SIZE, SIZE), sparse=True)
DOWN, ACROSS = (ROWS + 0.5) / SIZE, (COLUMNS + 0.5) / SIZE
PALE, FIRST, SECOND, DARK = range(4)


def _blend(start: np.ndarray, end: np.ndarray, amount: np.ndarray) -> np.ndarray:
    return start + (end - start) * amount[..., None]


def _oval(x: float, y: float, width: float, height: float) -> np.ndarray:
    return np.square((ACROSS - x) / width) + np.square((DOWN - y) / height) < 1


def _canvas(colour: int) -> np.ndarray:
    return np.full((SIZE, SIZE), colour)


def _sky(seed: int, colours: np.ndarray) -> np.ndarray:
    haze = 1.3 * DOWN + np.maximum(0, 3 * clouds(seed, SIZE, 8, 4) - 1.8)
    return _blend(colours[FIRST], colours[PALE], np.minimum(haze, 1))


def landscape(seed: int, colours: np.ndarray) -> np.ndarray:
    image = _sky(seed, colours)
    ridges = clouds(seed + 1, SIZE, 4, 3)[:: SIZE // 4]
    image[0.35 + 0.3 * ridges[0] < DOWN] = (colours[SECOND] + colours[PALE]) / 2
    image[0.55 + 0.25 * ridges[1] < DOWN] = colours[SECOND]
    for x, y, size in hashed(seed + 2, 4, 3).tolist():
        radius, foot = 0.05 + 0.06 * size, 0.78 + 0.2 * y
        image[_oval(x, foot - radius, 0.012, radius)] = colours[DARK] * 0.6
        image[_oval(x, foot - 2.2 * radius, radius, 1.4 * radius)] = colours[DARK] * (1 + 0.3 * y)
    return image


def skyline(seed: int, colours: np.ndarray) -> np.ndarray:
    image = _sky(seed, colours)
    for left, width, top, tone in hashed(seed + 1, 9, 4).tolist():
        start = int(left * SIZE * 0.9)
        tower = image[int(SIZE * (0.25 + 0.5 * top)) :, start : start + 7 + 3 * int(width * 3)]
        tower[:] = colours[DARK] + (colours[SECOND] - colours[DARK]) * tone
        tower[2::4, 1:-1:3] = colours[PALE]
    return image


def blocks(seed: int, colours: np.ndarray) -> np.ndarray:
    canvas = _canvas(PALE)
    for index, (x, y, width, height) in enumerate((hashed(seed, 6, 4) * 40).astype(int).tolist()):
        block = canvas[y : y + 14 + height // 2, x : x + 14 + width // 2]
        block[:] = DARK
        block[1:-1, 1:-1] = (FIRST, SECOND, PALE)[index % 3]
    return colours[canvas]


def discs(seed: int, colours: np.ndarray) -> np.ndarray:
    canvas = _canvas(seed % 4)
    for index, (x, y) in enumerate(hashed(seed, 6, 2).tolist()):
        radius = 0.36 - 0.05 * index
        canvas[_oval(0.1 + 0.8 * x, 0.1 + 0.8 * y, radius, radius)] = (seed + 1 + index % 3) % 4
    return colours[canvas]


def bands(seed: int, colours: np.ndarray) -> np.ndarray:
    zigzag = np.abs(COLUMNS % 16 - 8) * (seed % 2) + COLUMNS * (seed // 2 % 3) // 2
    shades = np.cumsum(1 + (hashed(seed, 24) * 3).astype(int)) % 4
    return colours[shades[(ROWS + zigzag) // (6 + seed % 7)]]


def triangles(seed: int, colours: np.ndarray) -> np.ndarray:
    side = (16, 32)[seed % 2]
    shades = (hashed(seed, 4, 4, 2) * 4).astype(int)
    half = (ROWS % side > COLUMNS % side).astype(int)
    return colours[shades[ROWS // side, COLUMNS // side, half]]


def flowers(seed: int, colours: np.ndarray) -> np.ndarray:
    ground, stem = (PALE, DARK) if seed % 2 else (DARK, PALE)
    canvas = _canvas(ground)
    for index, (across, down) in enumerate(hashed(seed, 4, 2).tolist()):
        x, y = 0.12 + 0.2 * index + 0.14 * across, 0.18 + 0.45 * down
        canvas[_oval(x, 1.0, 0.014, 1 - y)] = stem
        canvas[_oval(x, y, 0.14, 0.06) | _oval(x, y, 0.06, 0.14)] = FIRST + index % 2
        canvas[_oval(x, y, 0.04, 0.04)] = stem
    return colours[canvas]


def portrait(seed: int, colours: np.ndarray) -> np.ndarray:
    across, hair = hashed(seed, 2).tolist()
    x = 0.38 + 0.24 * across
    canvas = _canvas(FIRST)
    canvas[_oval(x, 0.36 + 0.08 * hair, 0.22, 0.24 + 0.08 * hair)] = DARK
    canvas[_oval(x, 1.0, 0.36, 0.36)] = SECOND
    canvas[_oval(x, 0.45, 0.15, 0.21)] = PALE
    canvas[_oval(x - 0.06, 0.42, 0.02, 0.02) | _oval(x + 0.06, 0.42, 0.02, 0.02)] = DARK
    return colours[canvas]


def medallion(seed: int, colours: np.ndarray) -> np.ndarray:
    across, down = np.abs(2 * COLUMNS - SIZE + 1) // 2, np.abs(2 * ROWS - SIZE + 1) // 2
    edge = np.maximum(across, down)
    shades = np.cumsum(1 + (hashed(seed, 16) * 3).astype(int)) % 4
    canvas = np.where(across + down < 14 + seed % 10, shades[(across + down) // 4], seed % 4)
    canvas = np.where(edge > 23, shades[edge // 3], canvas)
    return colours[canvas] * (0.85 + 0.15 * hashed(seed, SIZE, SIZE, 1))


def spines(seed: int, colours: np.ndarray) -> np.ndarray:
    """A row of books of uneven height, with the dark of the shelf above them."""
    book = np.cumsum(hashed(seed, SIZE) < 0.45)
    covers = colours[(hashed(seed + 1, SIZE + 1) * 4).astype(int)] * (
        0.5 + 0.6 * hashed(seed + 2, SIZE + 1, 3)
    )
    tops = 0.3 * hashed(seed + 3, SIZE + 1)[book]
    image = np.where((tops < DOWN)[..., None], covers[book], 35.0)
    image[np.abs(DOWN - tops - 0.2) < 0.025] = colours[PALE] * 0.8
    return image


# The keys are stored in house specs, as `Finish.pattern`, so they must not change.
PICTURES: dict[str, Callable[[int, np.ndarray], np.ndarray]] = {
    "landscape": landscape,
    "skyline": skyline,
    "blocks": blocks,
    "discs": discs,
    "bands": bands,
    "triangles": triangles,
    "flowers": flowers,
    "portrait": portrait,
    "medallion": medallion,
    "spines": spines,
}
