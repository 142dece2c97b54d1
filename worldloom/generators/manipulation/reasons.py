"""Why an action of the arm has its result, and why it is the next one that the task needs."""

import math
from collections.abc import Collection, Iterator

from worldloom.core.explanations import Claim
from worldloom.generators.manipulation import expert, tasks
from worldloom.generators.manipulation.actions import Action
from worldloom.generators.manipulation.spec import Arrangement, Table

_NOTICED = 10  # millimetres


def why_outcome(
    table: Table, before: Arrangement, action: Action, after: Arrangement, shown: Collection[str]
) -> Iterator[Claim]:
    """Only the things in `shown` are named."""
    if bool(before.held) != (action.skill == "place"):
        hand = "full" if before.held else "empty"
        yield Claim("hand", {"held": before.held}, f"The hand is {hand}, so {action} does nothing.")
        return
    handled = [name for name in (*before.held, *after.held) if name in shown]
    for name in handled:
        values = {"thing": name, "to": after.position(name)}
        if name in before.held:
            text = f"{action} lets go of the {name} {_support(table, after, name, shown)}"
            yield Claim("released", values, f"{text}, so it comes to rest at {values['to']}.")
        else:
            gap = round(math.dist(action.points[0], before.position(name)))
            where = f"{gap} mm from" if gap else "at"
            text = f"{action} closes the fingers {where} the middle of the {name}"
            yield Claim("gripped", values, f"{text}, so the hand lifts it to {values['to']}.")
    knocked = [
        name
        for name in before.poses
        if name in shown and name not in handled
        if math.dist(before.position(name), after.position(name)) > _NOTICED
    ]
    if slid := abs(after.opened - before.opened) > _NOTICED:
        way = "out" if after.opened > before.opened else "in"
        text = f"{action} presses on the drawer, which slides {way} by "
        travel = {"from": before.opened, "to": after.opened}
        yield Claim("slid", travel, f"{text}{abs(after.opened - before.opened)} mm.")
    for name in knocked:
        is_carried = slid and tasks.is_in_drawer(table, before, name)
        cause = "lies in the drawer" if is_carried else f"is disturbed by {action}"
        text = f"The {name} {cause}, so it moves to {after.position(name)}."
        yield Claim("moved", {"thing": name, "to": after.position(name)}, text)
    if not (handled or knocked or slid):
        yield Claim("missed", {}, f"{action} grips and moves nothing that I can see.")


def why_chosen(table: Table, now: Arrangement, shown: Collection[str]) -> Iterator[Claim]:
    """The reason for the expert's next action."""
    subgoals = expert.open_subgoals(table, now)
    if not subgoals:
        if tasks.is_in_drawer(table, now, tasks.APPLE):
            yield Claim("shut_last", {}, "The apple is in the drawer, which is not yet shut.")
        else:
            yield Claim("open_first", {}, "The apple cannot go in until the drawer is wide open.")
        return
    subgoal = min(subgoals, key=lambda goal: (goal.thing not in now.held, len(goal.obstacles)))
    thing, obstacles = subgoal.thing, [name for name in subgoal.obstacles if name in shown]
    text = f"The task still needs the {thing} to be set down at {subgoal.surface}."
    yield Claim("subgoal", {"thing": thing, "surface": subgoal.surface}, text)
    for name in obstacles[:1]:
        text = f"The {name} is in the way, and has to be moved first."
        yield Claim("obstacle", {"thing": name}, text)


def _support(table: Table, now: Arrangement, name: str, shown: Collection[str]) -> str:
    if table.cabinet and tasks.is_in_drawer(table, now, name):
        return "in the drawer"
    below = [other for other in now.poses if tasks.rests_on(table, now, name, other)]
    below += [
        t.name for t in table.targets if t.thing == name and tasks.is_on_target(table, now, t)
    ]
    return f"over the {next((other for other in below if other in shown), 'table')}"
