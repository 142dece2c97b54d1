"""Why a move on a lake ends where it does, and why it is safe."""

from collections.abc import Iterator, Mapping

from worldloom.core.explanations import Claim, listed
from worldloom.generators.grids import SIDES, Cell, beyond, cell_text


def why_outcome(cell: Cell, action: str, likeliest: Cell, names: Mapping[Cell, str]) -> Claim:
    """`names` says what each cell of the lake is: "ice", "a hole" or "the goal"."""
    ahead, side = beyond(cell, action), SIDES[action]
    values = {"action": action, "player": cell, "end": likeliest}
    if names[cell] != "ice":
        return Claim("ended", values, f"I have reached {names[cell]}, so {action} does nothing.")
    if likeliest != (ahead if ahead in names else cell):
        text = f"Slips are so common that {action} most likely leaves me at {cell_text(likeliest)}."
        return Claim("slip", values, text)
    if ahead not in names:
        return Claim("edge", values, f"The lake ends {side} me, so {action} leaves me in place.")
    text = f"The cell {side} me is {names[ahead]}, and {action} leads there, to {cell_text(ahead)}."
    return Claim("step", values | {"tile": names[ahead]}, text)


def why_safe(action: str, risks: Mapping[str, float], is_slippery: bool) -> Iterator[Claim]:
    """`risks` has each action's probability of ending in a hole."""
    if worse := [other for other, risk in risks.items() if risk > risks[action]]:
        verb = "be likelier to end" if risks[action] else "risk ending" if is_slippery else "end"
        yield Claim("riskier", {"actions": worse}, f"{listed(worse)} would {verb} in a hole.")
    if not risks[action]:
        text = f"{action} is safe, since I cannot fall in{', even if I slip' * is_slippery}."
    else:
        is_least = risks[action] == min(risks.values())
        excuse = "no move is safer" if is_least else "it gives the best prospect of the goal"
        text = f"{action} ends in a hole {100 * risks[action]:.3g}% of the time, but {excuse}."
    yield Claim("risk", {"action": action, "probability": risks[action]}, text)
