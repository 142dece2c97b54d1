"""The second pass: colour each pixel once, from the triangle that won it."""

import numpy as np

from worldloom.render.rasteriser.frame import (
    CLOSENESS,
    FACING,
    SECOND,
    THIRD,
    TILE,
    Canvas,
    Vector,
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
from worldloom.render.rasteriser.layout import BLUE, GREEN, OBJECT, RED, TEXTURE, Geometry, U, V
from worldloom.render.rasteriser.textures import TextureAtlas, sample

Weights = tuple[Floats, Floats]  # Of a triangle's second and third corner.


@kernel
def shade(
    geometry: Geometry,
    atlas: TextureAtlas,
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
            in_image = max(x - width, y - height) < 0.0
            closeness = where(in_image, load(canvas.closeness, tile), 0.0)
            z = where(closeness > 0.0, 1.0 / closeness, 0.0)
            pixels = (x, y, z)
            (red, green, blue), ids, back, textured = _paint(geometry, canvas, tile, pixels)
            if textured:
                texels = _texels(geometry, atlas, canvas, tile, pixels, textured)
                red *= to_floats(texels & 255) * (1 / 255)
                green *= to_floats(texels >> 8 & 255) * (1 / 255)
                blue *= to_floats(texels >> 16) * (1 / 255)
            corner = (row * pitch + column) * TILE
            store_tile(colour, corner, pitch, _byte(red) | _byte(green) << 8 | _byte(blue) << 16)
            store_tile(depth, corner, pitch, z)
            store_tile(objects, corner, pitch, ids)
            backs += count_bits(back)
            tile += 1
    return backs


@inlined
def _paint(
    geometry: Geometry, canvas: Canvas, tile: int, pixels: Vector
) -> tuple[Vector, Ints, int, int]:
    """A tile's vertex colours and object ids, and the bits of its backs and textured pixels."""
    planes, surfaces = canvas.planes, geometry.surfaces
    owners = where(pixels[2] > 0.0, load(canvas.owners, tile), -1)
    red = green = blue = spread(255.0)
    objects = spread(-1)
    pending, backs, textured = bits(pixels[2] > 0.0), 0, 0

    # A tile holds few triangles, so a turn for each is cheaper than a look-up for each pixel.
    while pending:
        owner = pick(canvas.owners, tile, lowest_bit(pending))
        triangle, own = canvas.triangles[owner], owners == owner
        weights = _weights(planes, owner, pixels)
        red = where(own, _blend(surfaces, triangle, RED, weights), red)
        green = where(own, _blend(surfaces, triangle, GREEN, weights), green)
        blue = where(own, _blend(surfaces, triangle, BLUE, weights), blue)
        objects = where(own, geometry.labels[triangle, OBJECT], objects)
        backs |= bits(own) * (pick(planes, owner, FACING) > 0)
        textured |= bits(own) * (geometry.labels[triangle, TEXTURE] >= 0)
        pending &= ~bits(own)
    return (red, green, blue), objects, backs, textured


@inlined
def _texels(
    geometry: Geometry, atlas: TextureAtlas, canvas: Canvas, tile: int, pixels: Vector, pending: int
) -> Ints:
    """A tile's packed texture colours at the `pending` bits, and white elsewhere."""
    planes, surfaces = canvas.planes, geometry.surfaces
    owners = where(pixels[2] > 0.0, load(canvas.owners, tile), -1)
    u = v = footprint = spread(0.0)
    textures = widths = heights = spread(0)
    while pending:
        owner = pick(canvas.owners, tile, lowest_bit(pending))
        triangle, own = canvas.triangles[owner], owners == owner
        weights = _weights(planes, owner, pixels)
        u = where(own, _blend(surfaces, triangle, U, weights), u)
        v = where(own, _blend(surfaces, triangle, V, weights), v)

        texture = geometry.labels[triangle, TEXTURE]
        width, height = atlas.sizes[texture, 0], atlas.sizes[texture, 1]
        textures = where(own, texture, textures)
        widths, heights = where(own, width, widths), where(own, height, heights)
        across = _texels_squared(
            surfaces, triangle, _slopes(planes, owner, 0, weights), width, height
        )
        down = _texels_squared(
            surfaces, triangle, _slopes(planes, owner, 1, weights), width, height
        )
        footprint = where(own, max(across, down), footprint)
        pending &= ~bits(own)

    texels = sample(atlas, textures, widths, heights, u, v, footprint * pixels[2] * pixels[2])
    return where(widths > 0, texels, 0xFFFFFF)


@inlined
def _weights(planes: np.ndarray, owner: int, pixels: Vector) -> Weights:
    x, y, z = pixels
    return _at(planes, owner, SECOND, x, y) * z, _at(planes, owner, THIRD, x, y) * z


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
