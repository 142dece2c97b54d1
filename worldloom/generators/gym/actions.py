"""A Gymnasium action space as text: named choices, numbers, or any text."""

import json
import math
import random
import re
from typing import Any

import numpy as np

from worldloom.core.environment import BadActionError
from worldloom.core.errors import InputError, import_extra
from worldloom.core.settings import Json

_MOST_CHOICES = 10_000  # the agent's instructions list them all
_MOST_NUMBERS = 256
_LARGEST = 1e30  # stands for no bound, since JSON has no infinity


def describe_space(space: Any) -> Json:
    """What a scene's spec records of an action space. Raises InputError if it is unsupported."""
    spaces = import_extra("gymnasium", "gym").spaces
    remedy = "register it with a gymnasium.ActionWrapper"
    if isinstance(space, spaces.Discrete):
        if space.n > _MOST_CHOICES:
            raise InputError(
                f"it has {space.n:,} actions; {remedy} that offers at most {_MOST_CHOICES:,}"
            )
        return {"actions": int(space.n), "first_action": int(space.start)}
    if isinstance(space, spaces.Text):
        lengths = {"shortest": space.min_length, "longest": space.max_length}
        return {"actions": 0, "text": lengths | {"characters": space.characters}}
    if isinstance(space, spaces.Box):
        low, high = space.low, space.high
    elif isinstance(space, spaces.MultiDiscrete):
        low, high = space.start, space.start + space.nvec - 1
    elif isinstance(space, spaces.MultiBinary):
        low, high = np.zeros(space.shape), np.ones(space.shape)
    else:
        raise InputError(
            f"it has the actions {space}; {remedy} that maps a Discrete, Box, MultiDiscrete, "
            "MultiBinary or Text space onto them (docs/environments/gymnasium.md)"
        )
    if low.size > _MOST_NUMBERS:
        raise InputError(
            f"an action has {low.size:,} numbers; {remedy} that takes at most {_MOST_NUMBERS}"
        )
    bounds = np.stack([low.ravel(), high.ravel()], axis=1).astype(float).clip(-_LARGEST, _LARGEST)
    return {
        "actions": 0,
        "numbers": {"bounds": bounds.tolist(), "are_whole": space.dtype.kind != "f"},
    }


def explain(spec: Json) -> str:
    """How to write an action that is no named choice, for the agent."""
    if text := spec.get("text"):
        return f"An action is a text of {text['shortest']} to {text['longest']} characters."
    numbers = spec["numbers"]
    ranges = (
        "any" if high - low >= 2 * _LARGEST else f"{low:g} to {high:g}"
        for low, high in numbers["bounds"]
    )
    kind = "whole numbers" if numbers["are_whole"] else "numbers"
    return f"An action is a list of {kind}, with these ranges: {', '.join(ranges)}."


def parse(spec: Json, text: str) -> str:
    """The canonical form of such an action. Numbers beyond their bounds are clipped."""
    if limits := spec.get("text"):
        text = text.strip()
        if wrong := sorted(set(text) - set(limits["characters"])):
            raise BadActionError(f"an action may not hold the character {wrong[0]!r}")
        if not limits["shortest"] <= len(text) <= limits["longest"]:
            raise BadActionError(explain(spec).lower().rstrip("."))
        return text
    bounds, are_whole = spec["numbers"]["bounds"], spec["numbers"]["are_whole"]
    try:
        values = [float(word) for word in re.findall(r"[^\s,\[\]()]+", text)]
    except ValueError:
        values = []
    is_valid = len(values) == len(bounds) and all(map(math.isfinite, values))
    if not is_valid or (are_whole and any(value % 1 for value in values)):
        raise BadActionError(f"write {len(bounds)} numbers, as in {sample(spec, random.Random(0))}")
    clipped = np.clip(values, *np.transpose(bounds)).tolist()
    return json.dumps([int(value) if are_whole else float(f"{value:.6g}") for value in clipped])


def sample(spec: Json, rng: random.Random) -> str:
    """A random action in canonical form. A number without a bound lies within 1 of 0."""
    if text := spec.get("text"):
        length = rng.randint(
            max(1, text["shortest"]), max(text["shortest"], min(text["longest"], 16))
        )
        letters = [c for c in text["characters"] if not c.isspace() and c not in "<>"]
        return "".join(rng.choices(letters, k=length))
    values = []
    for low, high in spec["numbers"]["bounds"]:
        low = min(-1, high - 2) if low <= -_LARGEST else low
        high = max(1, low + 2) if high >= _LARGEST else high
        is_whole = spec["numbers"]["are_whole"]
        values.append(
            rng.randint(int(low), int(high)) if is_whole else round(rng.uniform(low, high), 3)
        )
    return parse(spec, json.dumps(values))


def value_of(space: Any, action: str) -> Any:
    """What `gymnasium.Env.step` takes for a canonical action that is no named choice."""
    if isinstance(space, import_extra("gymnasium", "gym").spaces.Text):
        return action
    values = np.array(json.loads(action), space.dtype).reshape(space.shape)
    return values.clip(space.low, space.high) if hasattr(space, "low") else values
