"""The second pass: colour each pixel once, from the triangle that won it."""

import numpy as np

from worldloom.render.rasteriser.frame import (
    CLOSENESS,
    FACING,
    SECOND,
    THIRD,
    TILE,
    Canvas,
    pixel_columns,
    pixel_rows,
)
from worldloom.render.rasteriser.lanes import (
    Floats,
    Ints,
    bits,
    count_bits,
    fma,
    inlined,
    kernel,
    load,
    lowest_bit,
    pick,
    spread,
    store_tile,
    to_floats,
    to_ints,
    where,
)
from worldloom.render.rasteriser.layout import BLUE, GREEN, RED, Geometry, U, V
from worldloom.render.rasteriser.textures import Atlas, sample

Weights = tuple[Floats, Floats]  # Of a triangle's second and third corner.


@kernel
def shade(
    geometry: Geometry,
    atlas: Atlas,
    canvas: Canvas,
    width: int,
    height: int,
    colour: np.ndarray,
    depth: np.ndarray,
    objects: np.ndarray,
) -> int:
    """Fill the images, whose sides are whole tiles, and count the pixels that show a back face."""
    rows, pitch = depth.shape
    backs, tile = 0, 0
    for row in range(rows // TILE):
        y = pixel_rows(row)
        for column in range(pitch // TILE):
            x = pixel_columns(column)
            closeness = load(canvas.closeness, tile)
            hit = (closeness > 0.0) & (x < width) & (y < height)
            z = where(hit, 1.0 / closeness, 0.0)
            packed, ids, back = _shade_tile(geometry, atlas, canvas, tile, bits(hit), x, y, z)
            corner = (row * pitch + column) * TILE
            store_tile(colour, corner, pitch, packed)
            store_tile(depth, corner, pitch, z)
            store_tile(objects, corner, pitch, ids)
            backs += count_bits(back)
            tile += 1
    return backs


@inlined
def _shade_tile(
    geometry: Geometry,
    atlas: Atlas,
    canvas: Canvas,
    tile: int,
    pending: int,
    x: Floats,
    y: Floats,
    z: Floats,
) -> tuple[Ints, Ints, int]:
    """Packed colours, object ids, and the bits of the pixels that show a back face."""
    planes, surfaces = canvas.planes, geometry.surfaces
    owners = where(z > 0.0, load(canvas.owners, tile), -1)
    red = green = blue = spread(255.0)
    u = v = footprint = spread(0.0)
    objects = textures = spread(-1)
    widths = heights = spread(1)
    backs = 0

    # A tile holds few triangles, so a turn for each is cheaper than a look-up for each pixel.
    while pending:
        owner = pick(canvas.owners, tile, lowest_bit(pending))
        own = owners == owner
        pending &= ~bits(own)
        backs |= bits(own) * (pick(planes, owner, FACING) > 0)
        triangle = canvas.triangles[owner]
        weights = (_at(planes, owner, SECOND, x, y) * z, _at(planes, owner, THIRD, x, y) * z)
        red = where(own, _blend(surfaces, triangle, RED, weights), red)
        green = where(own, _blend(surfaces, triangle, GREEN, weights), green)
        blue = where(own, _blend(surfaces, triangle, BLUE, weights), blue)
        objects = where(own, geometry.labels[triangle, 1], objects)

        texture = geometry.labels[triangle, 0]
        if texture >= 0:
            width, height = atlas.sizes[texture, 0], atlas.sizes[texture, 1]
            textures = where(own, texture, textures)
            widths, heights = where(own, width, widths), where(own, height, heights)
            u = where(own, _blend(surfaces, triangle, U, weights), u)
            v = where(own, _blend(surfaces, triangle, V, weights), v)
            across = _slopes(planes, owner, 0, weights)
            down = _slopes(planes, owner, 1, weights)
            longer = max(
                _texels_squared(surfaces, triangle, across, width, height),
                _texels_squared(surfaces, triangle, down, width, height),
            )
            footprint = where(own, longer * z * z, footprint)

    if bits(textures >= 0):
        texels = sample(atlas, max(textures, 0), widths, heights, u, v, footprint)
        texels = where(textures >= 0, texels, 0xFFFFFF)
        red *= to_floats(texels & 255) * (1 / 255)
        green *= to_floats(texels >> 8 & 255) * (1 / 255)
        blue *= to_floats(texels >> 16) * (1 / 255)
    return _byte(red) | _byte(green) << 8 | _byte(blue) << 16, objects, backs


@inlined
def _at(planes: np.ndarray, owner: int, plane: int, x: Floats, y: Floats) -> Floats:
    rest = fma(pick(planes, owner, plane + 1), y, pick(planes, owner, plane + 2))
    return fma(pick(planes, owner, plane), x, rest)


@inlined
def _blend(surfaces: np.ndarray, triangle: int, paint: int, weights: Weights) -> Floats:
    rest = fma(pick(surfaces, triangle, paint + 1), weights[0], pick(surfaces, triangle, paint))
    return fma(pick(surfaces, triangle, paint + 2), weights[1], rest)


@inlined
def _slopes(planes: np.ndarray, owner: int, axis: int, weights: Weights) -> Weights:
    """How much the weights change, over depth, from one pixel to the next along an axis."""
    receding = -pick(planes, owner, CLOSENESS + axis)
    return (
        fma(weights[0], receding, pick(planes, owner, SECOND + axis)),
        fma(weights[1], receding, pick(planes, owner, THIRD + axis)),
    )


@inlined
def _texels_squared(
    surfaces: np.ndarray, triangle: int, slopes: Weights, width: int, height: int
) -> Floats:
    second, third = slopes
    u = fma(second, pick(surfaces, triangle, U + 1), third * pick(surfaces, triangle, U + 2))
    v = fma(second, pick(surfaces, triangle, V + 1), third * pick(surfaces, triangle, V + 2))
    u, v = u * width, v * height
    return fma(u, u, v * v)


@inlined
def _byte(value: Floats) -> Ints:
    return to_ints(min(max(value + 0.5, 0.0), 255.0))
