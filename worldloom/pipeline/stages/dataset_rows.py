"""Giving a block's drafted rows their images, and writing them."""

from collections.abc import Sequence

from worldloom.storage.frames import FrameSpool, read_frames
from worldloom.storage.records import Block, Shard, TaskRecord
from worldloom.storage.shards import ShardWriter
from worldloom.supervision import Dataset
from worldloom.supervision.samples import Draft, image_cell


def write_drafts(
    root: str,
    block: Block,
    round: int,
    drafts: Sequence[tuple[Dataset, Sequence[Draft]]],
    frame_shards: Sequence[Shard],
) -> TaskRecord:
    labels = {"environment": block.environment, "split": block.split, "round": round}
    shown = {frame for _, made in drafts for draft in made for frame in draft.frames}
    shards = []
    with FrameSpool(read_frames(frame_shards, shown)) as frames:
        for dataset, made in drafts:
            writer = ShardWriter(root, block, round, dataset.name)
            for row, named in made:
                images = [image_cell(frame, frames[frame]) for frame in named]
                size = sum(len(image["bytes"]) for image in images)
                writer.add(dataset.table, {**row, **labels, "images": images}, size)
            shards += writer.close()
    counts = {f"samples/{dataset.name}/{block.split}": float(len(made)) for dataset, made in drafts}
    return TaskRecord(shards=shards, counts=counts)
