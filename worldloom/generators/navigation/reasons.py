"""Why an action changes the view as it does, and why it suits the instruction."""

from collections.abc import Sequence

from worldloom.core.explanations import Claim
from worldloom.core.facts import Fact, Terms
from worldloom.core.representations import write_offsets
from worldloom.generators.navigation.walking import LOOKS, TURNS

# Where each move goes, and what it does to the places of things.
_MOVES = {
    "move_forward": ("ahead of", "closer"),
    "move_backward": ("behind", "further away"),
    "move_right": ("to the right of", "further left"),
    "move_left": ("to the left of", "further right"),
}


def why_outcome(action: str, has_effect: bool, step: float) -> Claim:
    if action in TURNS:
        side, opposite = ("left", "right") if TURNS[action] > 0 else ("right", "left")
        text = f"{action} brings what was to my {side} ahead, and what was ahead to my {opposite}."
    elif action in LOOKS and has_effect:
        text = f"{action} only tilts the camera, so it changes what is in view but not its place."
    elif action in LOOKS:
        text = f"The camera cannot tilt any further, so {action} does nothing."
    elif has_effect:
        side, change = _MOVES[action]
        text = f"The floor {side} me is free, so {action} puts things {step:g} m {change}."
    else:
        text = f"Something is in the way {_MOVES[action][0]} me, so {action} does nothing."
    return Claim("acts" if has_effect else "blocked", {"action": action}, text)


def why_chosen(wanted: Sequence[Fact], terms: Terms) -> Claim:
    """`wanted` has the fact about the object that the path leads to, if it is in clear view."""
    for thing, place in wanted:
        assert not isinstance(place, str)
        offsets = write_offsets(place, (0, 0), terms)
        text = f"I see the {thing}, as the instruction asks, {offsets} me, and head that way."
        return Claim("goal_at", {"thing": thing, "place": place}, text)
    return Claim("goal_unseen", {}, "The object that I need is not in clear view from here.")
