"""Mipmapped textures, and trilinear filtering of sixteen pixels at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from worldloom.render.rasteriser.lanes import (
    LANES,
    Floats,
    Ints,
    bits,
    float_bits,
    floor,
    fma,
    gather_pairs,
    inlined,
    kernel,
    read_only,
    to_floats,
    to_ints,
)

LARGEST_SIDE = 2 ** (LANES - 1)  # So that the levels of a texture fit in one row.


class TextureAtlas(NamedTuple):
    """Every level of every texture, each with a border that repeats its opposite side."""

    texels: np.ndarray  # int32: red in the lowest byte, then green and blue
    starts: np.ndarray  # (textures, 16) int32: where each level begins; spare ones are 1×1
    sizes: np.ndarray  # (textures, 2) int32: width and height


def build_atlas(textures: Sequence[np.ndarray]) -> TextureAtlas:
    for texture in textures:
        if texture.shape[2:] != (3,) or not texture.size or max(texture.shape) > LARGEST_SIDE:
            raise ValueError(f"a texture must be RGB, with sides of 1 to {LARGEST_SIDE} pixels")
    sizes = np.array([texture.shape[1::-1] for texture in textures], np.int32).reshape(-1, 2)
    areas = (level_sizes(sizes) + 2).prod(axis=2)
    if areas.sum() >= 2**31:
        raise ValueError("the textures and their mipmaps exceed 2**31 pixels")
    starts = (areas.cumsum().reshape(areas.shape) - areas).astype(np.int32)
    atlas = TextureAtlas(np.empty(areas.sum(), np.int32), starts, sizes)
    for texture, levels in zip(textures, starts, strict=True):
        _write_levels(read_only(texture, np.uint8), levels, atlas.texels)
    return atlas


def level_sizes(sizes: np.ndarray) -> np.ndarray:
    """(textures, 16, 2): the width and height of each level, without its border."""
    return np.maximum(sizes[:, None] >> np.arange(LANES)[:, None], 1)


@kernel
def _write_levels(pixels: np.ndarray, starts: np.ndarray, texels: np.ndarray) -> None:
    height, width, _ = pixels.shape
    for y in range(height):
        row = starts[0] + (y + 1) * (width + 2) + 1
        for x in range(width):
            texels[row + x] = pixels[y, x, 0] | pixels[y, x, 1] << 8 | pixels[y, x, 2] << 16
    for level in range(LANES):
        if level:
            _halve(texels, starts[level - 1], width, height, starts[level])
            width, height = max(width >> 1, 1), max(height >> 1, 1)
        _wrap_border(texels, starts[level], width, height)


@inlined
def _halve(texels: np.ndarray, source: int, width: int, height: int, target: int) -> None:
    new_width, new_height = max(width >> 1, 1), max(height >> 1, 1)
    for y in range(new_height):
        # An odd side drops its middle texel, which keeps both halves in place.
        upper = source + (2 * y + 1 + (height & (2 * y >= new_height))) * (width + 2) + 1
        lower = upper + width + 2
        for x in range(new_width):
            left = 2 * x + (width & (2 * x >= new_width))
            a, b = texels[upper + left], texels[upper + left + 1]
            c, d = texels[lower + left], texels[lower + left + 1]
            green = (a & 0xFF00) + (b & 0xFF00) + (c & 0xFF00) + (d & 0xFF00)
            red_blue = a + b + c + d - green
            mean = (red_blue + 0x020002) >> 2 & 0xFF00FF | (green + 0x0200) >> 2 & 0xFF00
            texels[target + (y + 1) * (new_width + 2) + x + 1] = mean


@inlined
def _wrap_border(texels: np.ndarray, start: int, width: int, height: int) -> None:
    pitch = width + 2
    for y in range(1, height + 1):
        row = start + y * pitch
        texels[row], texels[row + width + 1] = texels[row + width], texels[row + 1]
    for x in range(start, start + pitch):
        texels[x], texels[x + (height + 1) * pitch] = texels[x + height * pitch], texels[x + pitch]


@inlined
def sample(
    atlas: TextureAtlas,
    texture: Ints,
    width: Ints,
    height: Ints,
    u: Floats,
    v: Floats,
    footprint: Floats,
) -> Ints:
    """Filtered texels. `footprint` is the square of how many texels one pixel's side spans."""
    # A float's bits are a piecewise linear log2. This is the level, with 8 bits after the point.
    detail = min((float_bits(max(footprint, 1.0)) - (127 << 23)) >> 16, (LANES - 2) << 8)
    level, blend = detail >> 8, detail & 255
    u, v = max(u - floor(u), 0.0), max(v - floor(v), 0.0)  # `max` turns NaN into 0.
    finer, coarser = gather_pairs(atlas.starts, texture * LANES + level)
    width, height = width >> level, height >> level
    texel = _bilinear(atlas.texels, finer, width, height, u, v)
    if bits(blend > 0):
        texel = _mix(texel, _bilinear(atlas.texels, coarser, width >> 1, height >> 1, u, v), blend)
    return texel


@inlined
def _bilinear(
    texels: np.ndarray, start: Ints, width: Ints, height: Ints, u: Floats, v: Floats
) -> Ints:
    width, height = max(width, 1), max(height, 1)
    # In 256ths of a texel, from the centre of the border's first one.
    x = to_ints(fma(u, to_floats(width << 8), 128.5))
    y = to_ints(fma(v, to_floats(height << 8), 128.5))
    upper = start + (y >> 8) * (width + 2) + (x >> 8)
    a, b = gather_pairs(texels, upper)
    c, d = gather_pairs(texels, upper + width + 2)
    return _mix(_mix(a, b, x & 255), _mix(c, d, x & 255), y & 255)


@inlined
def _mix(first: Ints, second: Ints, weight: Ints) -> Ints:
    """Blend packed colours by weight/256. Red and blue lie far enough apart to share a product."""
    rest = 256 - weight
    red_blue = (first & 0xFF00FF) * rest + (second & 0xFF00FF) * weight + 0x800080
    green = (first & 0xFF00) * rest + (second & 0xFF00) * weight + 0x8000
    return red_blue >> 8 & 0xFF00FF | green >> 8 & 0xFF00
