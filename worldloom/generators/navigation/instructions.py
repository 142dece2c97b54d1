"""Wording a goal.

Names and colours repeat in a house, so any object that fits the words counts.
"""

import random
from typing import Literal, NamedTuple

from worldloom.generators.houses import Furniture, House

Style = Literal["base", "common_sense", "appearance", "complex"]

# What else a person could fairly take a name to mean.
_ALSO_CALLED = {
    "chair": ("armchair", "office chair"),
    "plant": ("pot plant",),
    "pot plant": ("plant",),
    "shelf": ("bookshelf",),
    "bookshelf": ("shelf",),
    "sink": ("washbasin",),
    "washbasin": ("sink",),
    "counter": ("kitchen island",),
    "side table": ("nightstand",),
    "nightstand": ("side table",),
}
_NEVER_NAMED = ("books",)  # shelves hold books of every colour, which are not objects of their own
_NEEDS = {
    "I am ready to turn in for the night": ("bed",),
    "I would like to sink into a soft seat": ("sofa", "armchair", "ottoman"),
    "This milk has to stay cold": ("fridge",),
    "My hands need a quick wash": ("sink", "washbasin"),
    "I want to fry an egg": ("stove",),
    "My clothes are dirty": ("washing machine",),
    "I could do with a long, hot soak": ("bathtub",),
    "I have a wrapper to throw away": ("bin",),
    "I feel like playing a tune": ("piano",),
    "I want to watch the evening news on a big screen": ("television",),
    "This coat should go on a hanger": ("wardrobe",),
    "I am looking for something to read": ("books", "bookshelf", "shelf"),
    "I need boiling water for my tea": ("kettle", "stove"),
    "These leftovers need heating up": ("microwave", "stove"),
    "Something green and leafy needs watering": ("plant", "pot plant"),
    "I have cut flowers to put in water": ("vase",),
    "I want to warm myself by some burning logs": ("fireplace",),
    "My hands are wet and I want to dry them": ("towel rail",),
    "I have to check my email": ("laptop", "monitor"),
}
_LOOKS = {
    "long and padded, with a back and two arms": ("sofa",),
    "padded, with a back and two arms, and wide enough for one": ("armchair",),
    "wide, flat and soft, with pillows at one end": ("bed",),
    "a flat top on legs, with no back": (
        *("dining table", "coffee table", "side table", "desk"),
        *("stool", "bench"),
    ),
    "a tall, closed box with doors and handles": ("wardrobe", "fridge"),
    "open at the front, with spines in rows": ("bookshelf", "shelf"),
    "boxy, with a row of black and white keys": ("piano",),
    "a cube with a round window in its front": ("washing machine",),
    "a long, low basin with a tap": ("bathtub",),
    "a shade on top of a stem": ("floor lamp", "table lamp"),
    "a bunch of leaves above a pot": ("plant", "pot plant"),
    "a flat screen that stands upright": ("television", "monitor", "laptop"),
}
_DIRECT = ("Go to {goal}.", "Find {goal} and walk up to it.", "Make your way to {goal}.")
_ROUNDABOUT = (
    "I have lost my keys. At first I was sure that I had left them by {other}, but I have looked "
    "there twice. Now I remember stopping at {goal} earlier, so please go there.",
    "Some guests are coming this evening and there is a lot to do. Someone else will see to "
    "{other}. What I need from you is to go over to {goal} and wait for me.",
    "Please walk over to {goal}, as I want to take a photograph there. I had thought of using "
    "{other} as the backdrop, but the light is wrong at this hour.",
)


class Instruction(NamedTuple):
    text: str
    targets: list[int]  # positions in the house's furniture; reaching any of them succeeds


def instruction_for(
    house: House, piece: Furniture, style: Style, rng: random.Random
) -> Instruction | None:
    """Words that fit an object, if the style has any for it."""
    if style in ("base", "complex"):
        return None if piece.name in _NEVER_NAMED else _by_name(house, piece, style, rng)
    phrases = _NEEDS if style == "common_sense" else _LOOKS
    fitting = [phrase for phrase, names in phrases.items() if piece.name in names]
    if not fitting:
        return None
    phrase = rng.choice(fitting)
    if style == "common_sense":
        return Instruction(f"{phrase}. Take me to what I need.", _matching(house, phrases[phrase]))
    text = f"Go to something {piece.colour} that looks like this: {phrase}."
    return Instruction(text, _matching(house, phrases[phrase], piece.colour))


def _by_name(house: House, piece: Furniture, style: Style, rng: random.Random) -> Instruction:
    colour = piece.colour if style == "complex" or rng.random() < 0.5 else None
    targets, goal = _named(house, piece.name, colour), _phrase(house, piece.name, colour)
    excluded = (piece.name, *_ALSO_CALLED.get(piece.name, ()), *_NEVER_NAMED)
    others = [other for other in house.furniture if other.name not in excluded]
    if style == "base" or not others:
        return Instruction(rng.choice(_DIRECT).format(goal=goal), targets)
    other = rng.choice(others)
    decoy = _phrase(house, other.name, other.colour)
    return Instruction(rng.choice(_ROUNDABOUT).format(goal=goal, other=decoy), targets)


def _named(house: House, name: str, colour: str | None) -> list[int]:
    return _matching(house, (name, *_ALSO_CALLED.get(name, ())), colour)


def _matching(house: House, names: tuple[str, ...], colour: str | None = None) -> list[int]:
    return [
        number
        for number, piece in enumerate(house.furniture)
        if piece.name in names and colour in (None, piece.colour)
    ]


def _phrase(house: House, name: str, colour: str | None) -> str:
    words = f"{colour} {name}" if colour else name
    is_unique = len(_named(house, name, colour)) == 1
    return f"{'the' if is_unique else 'an' if words[0] in 'aeiou' else 'a'} {words}"
