"""Made-up samples, each sort with a switch that plants one shortcut in it."""

import io
import json
import random

import numpy as np
from PIL import Image

from tests.storage.loader.made_runs import commit, writer

NOUNS = [
    "bed",
    "desk",
    "sofa",
    "lamp",
    "rug",
    "shelf",
    "sink",
    "stove",
    "plant",
    "mirror",
    "piano",
    "bench",
]
MOVES = ("left", "right", "up", "down")


def image(colour, rng):
    noise = np.random.default_rng(rng.getrandbits(32)).normal(0, 20, (8, 8, 3))
    Image.fromarray((noise + colour).clip(0, 255).astype("uint8")).save(file := io.BytesIO(), "png")
    return {"bytes": file.getvalue()}


def any_colour(rng):
    return [rng.randrange(256) for _ in range(3)]


def sample(prompt, answer, images=(), **columns):
    turns = [("system", "Answer briefly."), ("user", prompt), ("assistant", str(answer))]
    messages = [{"role": role, "content": content} for role, content in turns]
    return {"messages": messages, "answer": str(answer), "images": list(images), **columns}


def lettered(options):
    return "\n".join(f"{letter}. {text}" for letter, text in zip("ABCD", options, strict=False))


def text_choice(rng, fault=None):
    options = [" ".join(rng.sample(NOUNS, 2)) for _ in range(4)]
    right = 0 if fault == "letter" and rng.random() < 0.5 else rng.randrange(4)
    about, action, link = rng.choice(NOUNS), "click(7)", rng.choice(NOUNS)
    if fault == "long":
        options[right] += " " + " ".join(rng.sample(NOUNS, 2))
    elif fault == "word":
        options = [f"{'true' if n == right else 'fake'} {text}" for n, text in enumerate(options)]
    elif fault == "central":
        options = [f"{options[right]} {n}" if n != right else options[n] for n in range(4)]
    elif fault == "odd":
        options = [options[right] if n == right else options[right - 1] for n in range(4)]
    elif fault == "cue":
        about = NOUNS[right]
    elif fault == "overlap":
        about = options[right]
    elif fault == "link":
        about, link = " ".join(options), options[right]
    prompt = (
        f'Room {rng.random()}: {about}\n[7] link "{link}"\nAfter {action}?\n{lettered(options)}'
    )
    return sample(prompt, "ABCD"[right], actions=[action])


def image_choice(rng, fault=None):
    start, *options = (any_colour(rng) for _ in range(5))
    right = rng.randrange(4)
    if fault == "near":
        options[right] = start
    elif fault == "far":
        options = [colour if n == right else start for n, colour in enumerate(options)]
    elif fault == "dark":
        options[right] = [channel // 4 for channel in options[right]]
    elif fault == "central":
        options = [np.add(start, 40 * (np.arange(3) == (n - right - 1) % 4)) for n in range(4)]
    prompt = f"<image>\nWhat follows {rng.choice(MOVES)}?\n{lettered(['<image>'] * 4)}\nChoose."
    return sample(prompt, "ABCD"[right], [image(colour, rng) for colour in (start, *options)])


def motion(rng, fault=None):
    """An open answer from a small set, which may be put as a choice."""
    move = "up" if fault == "skew" and rng.random() < 0.5 else rng.choice(MOVES)
    colours = [any_colour(rng), any_colour(rng)]
    if fault in ("tilt", "tilt in choice"):
        colours[1] = [(250, 0, 0), (0, 250, 0), (0, 0, 250), (0, 0, 0)][MOVES.index(move)]
    prompt = f"<image> <image> How did it move? It is {move if fault == 'stated' else 'late'}."
    images = [image(colour, rng) for colour in colours]
    if fault == "tilt in choice":
        options = rng.sample(MOVES, 4)
        return sample(f"{prompt}\n{lettered(options)}", "ABCD"[options.index(move)], images)
    return sample(prompt, move, images)


def nearer(rng, fault=None):
    """Names its alternatives without letters."""
    pair = rng.sample(NOUNS, 2)
    answer = pair[0] if fault == "first" else rng.choice(pair)
    return sample(f"In room {rng.random()}, is the {pair[0]} or the {pair[1]} nearer?", answer)


def size(rng, fault=None):
    thing = rng.choice(NOUNS[:4])
    metres = 2 ** NOUNS.index(thing) * rng.uniform(0.9, 1.1) if fault else 2 ** rng.uniform(0, 3)
    details = json.dumps({"question": "size", "objects": [thing]})
    return sample(
        f"In room {rng.random()}, how long is the {thing}?", f"{metres:.2f}", details=details
    )


def pose(rng, fault=None):
    shown, other = ([round(rng.uniform(-9, 9), 2) for _ in range(3)] for _ in range(2))
    x, y, z = shown if fault else other
    answer = f"{abs(x)} across, {abs(y)} along, 0 turned and {abs(z)} high"
    return sample("A view at [tx={:.4f}, ty={:.4f}, tz={:.4f}]. And this?".format(*shown), answer)


def dialogue(rng, fault=None):
    """Three choices, of which the first is a masked mistake that always has the same letter."""
    messages, last = [("system", "Find the exit.")], None
    for turn in range(3):
        options = rng.sample(MOVES, 4)
        last = last if fault and turn else rng.choice(MOVES) if turn else options[0]
        reply = f"<think>A guess.</think><answer>answer({'ABCD'[options.index(last)]})</answer>"
        messages += [("user", f"At {rng.random()}.\n{lettered(options)}"), ("assistant", reply)]
    messages += [("user", "This is the exit."), ("assistant", "<answer>stop</answer>")]
    return {
        "messages": [{"role": role, "content": content} for role, content in messages],
        "answer": "stop",
        "loss_mask": [False, True, True, True],
    }


def rows_of(make, count, fault=None, scenes=5, seed=0):
    rng = random.Random(seed)
    labels = ({"id": str(n), "scene": str(n % scenes), "source": str(n)} for n in range(count))
    return [label | make(rng, fault) for label in labels]


def store(url, rows, dataset="mine", split="train"):
    shard = writer(url, split, dataset=dataset, split=split)
    for row in rows:
        shard.add("samples", {"environment": "rooms", "split": split, **row})
    return commit(url, "distill", shard.close())
