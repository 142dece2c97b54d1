"""Gaussian splats in PLY files, read as a cloud of their centres in their base colours."""

import numpy as np

from worldloom.render.mesh_files.parts import colour_bytes
from worldloom.render.mesh_files.ply import columns, ply_points
from worldloom.render.mesh_files.ply_tables import PlyFile, Table
from worldloom.render.mesh_files.refusals import damaged

_SH_C0 = 0.5 / np.sqrt(np.pi)  # the spherical harmonic of degree 0
_LEAST_OPACITY = 0.05  # fainter splats are haze, not surface
_CHUNK_ROWS = 256


def read_splats(name: str, ply: PlyFile) -> tuple[np.ndarray, np.ndarray] | None:
    """The centres and colours of the visible splats, or None if the file holds no splats."""
    table = ply.tables.get("vertex", Table(rows=0))
    if {"packed_position", "packed_color"} <= set(table.numbers):
        points, colours, opacity = _compressed(name, table, ply.tables.get("chunk", Table(rows=0)))
    elif (harmonics := columns(table, ("f_dc_0 f_dc_1 f_dc_2",))) is not None:
        points, colours = ply_points(name, ply)[0], 0.5 + _SH_C0 * harmonics
        opacity = 1 / (1 + np.exp(-table.numbers.get("opacity", np.zeros(table.rows))))
    else:
        return None
    visible = opacity >= _LEAST_OPACITY
    return points[visible], colour_bytes(colours[visible])


def _compressed(name: str, table: Table, chunks: Table) -> tuple[np.ndarray, ...]:
    """SuperSplat's format: bit fields that are fractions of each chunk's range."""
    bounds = columns(chunks, ("min_x min_y min_z max_x max_y max_z",))
    if bounds is None or chunks.rows * _CHUNK_ROWS < table.rows:
        raise damaged(name, "its compressed splats lack the bounds of their chunks")
    chunk = np.arange(table.rows) // _CHUNK_ROWS

    def within(ranges: np.ndarray, fractions: np.ndarray) -> np.ndarray:
        return ranges[chunk, :3] * (1 - fractions) + ranges[chunk, 3:] * fractions

    points = within(bounds, _fractions(table.numbers["packed_position"], (11, 10, 11)))
    rgba = _fractions(table.numbers["packed_color"], (8, 8, 8, 8))
    ranges = columns(chunks, ("min_r min_g min_b max_r max_g max_b",))
    return points, rgba[:, :3] if ranges is None else within(ranges, rgba[:, :3]), rgba[:, 3]


def _fractions(packed: np.ndarray, bits: tuple[int, ...]) -> np.ndarray:
    """The fields of 32-bit words, from the highest, each scaled to run from 0 to 1."""
    masks = 2 ** np.array(bits) - 1
    return (packed.astype(np.int64)[:, None] >> 32 - np.cumsum(bits) & masks) / masks
