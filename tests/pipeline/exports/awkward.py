"""Samples of the shapes that trip up trainers' readers."""

import io

from PIL import Image

import worldloom
from tests.calculator import Desk
from tests.storage.loader.made_runs import commit, writer
from worldloom.core.seeds import content_hash
from worldloom.core.tools import tools_cell
from worldloom.models.calls import ToolCall, write_calls
from worldloom.storage.log import Log
from worldloom.storage.records import Block, Manifest
from worldloom.supervision.samples import image_cell

# For each id: the messages as stored, and the width of each image, by which it is known again.
STORED = {
    "none": ([("user", "Two and two?"), ("assistant", "four")], []),
    "one": ([("system", "Be brief."), ("user", "Is <image> red?"), ("assistant", "yes")], [56]),
    "three": (
        [
            ("system", "Find the view."),
            ("user", "<image> is the goal, and you see <image>"),
            ("assistant", "turn left"),
            ("user", "Now: <image>"),
            ("assistant", "submit"),
        ],
        [84, 112, 140],
    ),
    "stray": (
        [
            ("user", "No <video> or <audio>, just é and <image>"),
            ("assistant", "an <image> tag"),
            ("user", "<image> and one more <image>"),
            ("assistant", "no <video>"),
        ],
        [168, 196],
    ),
}
EXPORTED = STORED | {
    "stray": (
        [
            ("user", "No [video] or [audio], just é and <image>"),
            ("assistant", "an [image] tag"),
            ("user", "<image> and one more [image]"),
            ("assistant", "no [video]"),
        ],
        [168, 196],
    )
}

# Every reply is a word, so that a trainer's labels can be read back.
RECOVERY = (
    [
        ("system", "Find the view."),
        ("user", "Goal: <image>"),
        ("assistant", "left"),
        ("user", "Now: <image>"),
        ("assistant", "blunder"),
        ("user", "Then: <image>"),
        ("assistant", "undo"),
        ("user", "Last: <image>"),
        ("assistant", "babble"),
    ],
    [56, 84, 112, 140],
)
RECOVERY_MASK = [True, False, True, False]

FIRST_CALLS = write_calls([ToolCall("plot", {"shade": 1}), ToolCall("add", {"a": 0.1, "b": 2})])
LAST_CALL = write_calls([ToolCall("answer", {"sum": 2.1})], "Now I know.")
CALLING = (
    [
        ("system", "Add."),
        ("user", "Go."),
        ("assistant", FIRST_CALLS),
        ("tool", "Plot: <image>"),
        ("tool", "2.1"),
        ("assistant", write_calls([ToolCall("answer", {"sum": 99})])),
        ("tool", "No."),
        ("assistant", LAST_CALL),
    ],
    [56],
)
CALLING_COLUMNS = {"tools": tools_cell(Desk.tools), "loss_mask": [True, False, True]}


def picture(width):
    encoded = io.BytesIO()
    Image.new("RGB", (width, 56), "red").save(encoded, "png" if width % 56 else "jpeg")
    return encoded.getvalue()


def run_of(url, samples=STORED, own_columns=None, **columns):
    """The samples in the train split, and a copy of the first in the validation split.

    `columns` are for all of them, and `own_columns` by id.
    """
    held_out = {"held-out": next(iter(samples.values()))}
    shards = []
    for split, group in {"train": samples, "validation": held_out}.items():
        shard = writer(url, split, dataset="awkward", split=split)
        for id, (turns, widths) in group.items():
            row = {
                "id": id,
                "dataset": "awkward",
                "split": split,
                "messages": [{"role": role, "content": content} for role, content in turns],
                "images": [image_cell(content_hash(data), data) for data in map(picture, widths)],
            }
            shard.add("samples", row | columns | (own_columns or {}).get(id, {}))
        shards += shard.close()
    commit(url, "distill", shards)
    return with_recipe(url)


def with_recipe(url):
    """Gives a run that was written by hand the recipe and the blocks that its card describes."""
    log = Log.open(str(url))
    blocks = {
        s.block: Block(id=s.block, environment=s.environment, split=s.split, scenes=1, instances=0)
        for s in log.all_shards()
    }
    recipe = {"name": "run", "environments": {n: {"kind": "views"} for n in ("rooms", "lakes")}}
    assert log.commit(Manifest(stage="recipe", recipe=recipe, blocks=[*blocks.values()]))
    return worldloom.open(url)


def turns_of(messages):
    return [(message["role"], message["content"]) for message in messages]


def width_of(data):
    return Image.open(io.BytesIO(data)).width
