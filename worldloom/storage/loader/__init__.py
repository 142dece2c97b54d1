"""Streams a run to the ranks of a trainer, in one order that any number of them can resume.

`order` decides which row goes where without reading any. `stream` follows that order for one
process, through `exchange`, `rows`, `groups` and `cache`. `loader` keeps the position.
"""

from worldloom.storage.loader.loader import Loader

__all__ = ["Loader"]
