"""Small runs with known contents, written straight through the storage layer."""

import io
import random
from itertools import pairwise

from worldloom.core.seeds import content_hash
from worldloom.storage.frames import index_frames
from worldloom.storage.loader import Loader
from worldloom.storage.log import Log
from worldloom.storage.records import Block, Manifest
from worldloom.storage.shards import ShardWriter


def commit(url, stage, shards, round=1):
    log = Log(str(url))
    log.load()
    assert log.commit(Manifest(stage=stage, round=round, shards=shards))
    return shards


def writer(url, block, round=1, dataset=None, environment="rooms", split="train"):
    labels = Block(id=block, environment=environment, split=split, scenes=1, instances=0)
    return ShardWriter(str(url), labels, round, dataset)


def add_samples(url, sizes, dataset="views", round=1, image_bytes=8, image=None, **labels):
    """One shard of each size, each from a scene of its own. Returns the ids."""
    shards, ids = [], []
    for scene, size in enumerate(sizes):
        shard = writer(url, f"block{scene}", round, dataset, **labels)
        for number in range(size):
            ids.append("/".join(map(str, [dataset, *labels.values(), round, scene, number])))
            data = image or random.Random(ids[-1]).randbytes(image_bytes)
            row = {
                "id": ids[-1],
                "dataset": dataset,
                "scene": str(scene),
                "messages": [{"role": "user", "content": "<image> Where is this?"}],
                "images": [{"bytes": data, "path": content_hash(data)}],
                "answer": "ABCD"[number % 4],
            }
            shard.add("samples", row, len(data))
        shards += shard.close()
    commit(url, "distill", shards, round)
    return ids


def picture(node):
    """A PNG whose red is the number at the end of the node's name."""
    from PIL import Image

    encoded = io.BytesIO()
    colour = (int(node.rpartition("/")[2]), len(node), sum(node.encode()) % 256)
    Image.new("RGB", (6, 4), colour).save(encoded, "png")
    return encoded.getvalue() + node.encode()


def add_walks(url, blocks, round, episodes=10, graph=True):
    """A round in corridors. Episode `e` takes `e % 4` steps on from node `round * e`.

    Two tasks explore each corridor, and a frame that an earlier round stored is not stored again.
    """
    log = Log(str(url))
    log.load()
    explored, graphs = [], []
    for block in blocks:
        earlier = log.shards("frames", block)
        stored = set(index_frames(earlier)["frame"].to_pylist())
        walks = {e: [f"{block}/{round * e + i}" for i in range(e % 4 + 1)] for e in range(episodes)}
        found = []
        for task in range(2):
            shard = writer(url, block, round)
            for number in range(task, episodes, 2):
                _add_episode(shard, f"{block}/{round}/{number}", walks[number], stored)
            found += shard.close()
        shard = writer(url, block, round)
        for node in sorted({node for walk in walks.values() for node in walk}):
            if (frame := content_hash(picture(node))) not in stored:
                shard.add("nodes", {"node": node, "frame": frame, "state": f'"{node}"'})
        for source, target in sorted({pair for w in walks.values() for pair in pairwise(w)}):
            edge = {"source": source, "action": "forward", "target": target, "round": round}
            shard.add("edges", edge)
        frames = [*earlier, *(shard for shard in found if shard.table == "frames")]
        shard.write("frame_index", index_frames(frames))
        explored, graphs = explored + found, graphs + shard.close()
    commit(url, "explore", explored, round)
    if graph:
        commit(url, "graph", graphs, round)


def _add_episode(shard, episode, walk, stored):
    frames = [content_hash(picture(node)) for node in walk]
    row = {"episode": episode, "turns": len(walk) - 1, "start": walk[0], "frames": frames[:1]}
    shard.add("episodes", row)
    for turn, (source, target) in enumerate(pairwise(walk), 1):
        step = {"turn": turn, "source": source, "target": target, "frames": [frames[turn]]}
        shard.add("steps", {"episode": episode, "actions": ["forward"], **step})
    for node, frame in zip(walk, frames, strict=True):
        if frame not in stored:
            shard.add("frames", {"frame": frame, "bytes": picture(node)})


def ids_of(batches):
    return [[row["id"] for row in batch] for batch in batches]


def flat(batches):
    return [row for batch in batches for row in batch]


def ranks_of(run, size, world_size, state=None, **options):
    loaders = [
        Loader(run, size, rank=rank, world_size=world_size, **options) for rank in range(world_size)
    ]
    for loader in loaders if state else ():
        loader.load_state_dict(state)
    return loaders


def global_batches(loaders):
    """What all ranks get together at each step. Fails unless they get equally many batches."""
    return [flat(parts) for parts in zip(*loaders, strict=True)]
