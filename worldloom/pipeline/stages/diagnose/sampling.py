"""Drawing turns from stored episodes, each with the context that its policy saw."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from worldloom.core.observations import IMAGE, Drawing, Message, Picture
from worldloom.core.util.shares import apportion
from worldloom.pipeline.stored.scenes import BlockScenes
from worldloom.storage.frames import read_frames
from worldloom.storage.records import Shard
from worldloom.storage.shards import read_table
from worldloom.supervision.collapse.diagnostics import Exchange
from worldloom.supervision.episode_reader import EpisodeReader


class BlockEpisodes(NamedTuple):
    scenes: BlockScenes | None  # for the system message of an episode that did not store one
    shards: tuple[Shard, ...]  # its instances and frames, and one round's episodes


def draw_exchanges(
    blocks: Sequence[BlockEpisodes],
    count: int,
    is_fit: Callable[[int, str], bool],
    rng: random.Random,
) -> tuple[list[Exchange], float]:
    """One fit turn from each of up to `count` episodes, and the share of episodes that have one.

    Blocks are read only as far as their parts of the count need.
    """
    blocks = rng.sample(blocks, len(blocks))
    sizes = [sum(s.rows for s in block.shards if s.table == "episodes") for block in blocks]
    found, wanted, episodes = list[Exchange](), 0, Counter[str]()
    for block, size, part in zip(blocks, sizes, apportion(count, sizes), strict=True):
        wanted += part
        if wanted > len(found):
            turns: dict[str, list[int]] = defaultdict(list)
            steps = read_table("steps", block.shards, ["episode", "turn", "reply"]).to_pydict()
            for episode, turn, reply in zip(*steps.values(), strict=True):
                if is_fit(turn, reply or ""):
                    turns[episode].append(turn)
            episodes.update(fit=len(turns), read=size)
            drawn = rng.sample(sorted(turns), min(wanted - len(found), len(turns)))
            found += _exchanges(block, [(episode, rng.choice(turns[episode])) for episode in drawn])
    return found, episodes["fit"] / max(episodes["read"], 1)


def _exchanges(block: BlockEpisodes, drawn: Sequence[tuple[str, int]]) -> Iterator[Exchange]:
    reader, scenes = EpisodeReader(block.shards), block.scenes and block.scenes.load()
    conversations = [
        reader.played(episode, scenes and scenes(reader.scene_of(episode))).as_seen(turn - 1)
        for episode, turn in drawn
    ]
    frames = dict(read_frames(block.shards, {f for seen in conversations for f in seen.frames}))
    for (*messages, reply), shown in conversations:
        pictures = (Picture(frame, partial(Drawing, frames[frame])) for frame in shown)
        context = [
            Message(role, text, tuple(next(pictures) for _ in range(text.count(IMAGE))))
            for role, text in ((message["role"], message["content"]) for message in messages)
            if text
        ]
        yield Exchange(context, reply["content"])
