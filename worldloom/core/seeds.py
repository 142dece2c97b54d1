"""Stable hashes, and random generators derived from them.

Every random sample comes from (seed, what, index), so worker count, timing and Python's hash salt
cannot change the data.
"""

import hashlib
import random

import numpy as np

Part = str | int


def _digest(parts: tuple[Part, ...], size: int) -> bytes:
    return hashlib.blake2b("\x1f".join(map(str, parts)).encode(), digest_size=size).digest()


def stable_id(*parts: Part) -> str:
    """Twenty hex digits: a billion ids collide less than once in a million runs."""
    return _digest(parts, 10).hex()


def derive_seed(*parts: Part) -> int:
    """A seed that fits a signed 64-bit column."""
    return int.from_bytes(_digest(parts, 8), "big") >> 1


def unit_interval(*parts: Part) -> float:
    """A number in [0, 1) that depends on the parts alone."""
    return (derive_seed(*parts) >> 10) / 2**53


def seeded(*parts: Part) -> random.Random:
    """A generator for single samples, where the standard library is faster than NumPy."""
    return random.Random(derive_seed(*parts))


def seeded_numpy(*parts: Part) -> np.random.Generator:
    """A generator for arrays of samples."""
    return np.random.default_rng(derive_seed(*parts))


def content_hash(data: bytes) -> str:
    """The name of a frame or an input file."""
    return hashlib.sha256(data).hexdigest()[:32]
