"""A sheet of a run's views, to see at a glance that they are what was meant."""

import numpy as np
import pyarrow.compute as pc

from worldloom.render.images import contact_sheet
from worldloom.storage.frames import read_frames
from worldloom.storage.log import Log
from worldloom.storage.shards import read_table

CONTACT_SHEET = "contact-sheet.jpg"
_COLUMNS, _ROWS = 8, 6


def write_contact_sheet(log: Log) -> None:
    """Usable images from across the first blocks. A sheet that exists is left as it is."""
    blocks = [shard.block for shard in log.shards("picture_index")]
    if not blocks or log.store.read_start(CONTACT_SHEET, 1) is not None:
        return
    blocks = blocks[:: max(1, len(blocks) // _ROWS)][:_ROWS]
    images = []
    for block in blocks:
        index = read_table("picture_index", log.shards("picture_index", block))
        frames = index.filter(pc.is_null(index["flaw"]))["frame"]
        count = min(len(frames), _COLUMNS * (_ROWS // len(blocks)))
        chosen = frames.take(np.linspace(0, len(frames) - 1, count, dtype=int)).to_pylist()
        shards = log.block_shards(block, "frame_index", "frames")
        images += [data for _, data in read_frames(shards, chosen)]
    if images:
        log.store.put(CONTACT_SHEET, contact_sheet(images, _COLUMNS))
