"""Worlds that are small enough to learn in seconds."""

from tests.runs import make_run, rows

LAKES = {"kind": "frozenlake", "scenes": {"procedural": 60}, "slip": 0, "actions_per_turn": 1}
TILES = {"observation": "image", "image": {"size": 32}}
ROOMS = {
    "kind": "views",
    "scenes": {"procedural": 2, "rooms": {"max": 1}},
    "instances_per_scene": 6,
    "image": {"size": 32, "format": "png", "field_of_view": 90},
    "roll": False,
}
GREEDY = {"kind": "small", "temperature": 0}


def small_run(folder, name="recipe", **keys):
    plain = {"splits": {"train": 0.75, "validation": 0.25, "test": 0}, "held_out": {"share": 0}}
    return make_run(folder, name, **plain | keys)


def by_round(run, name):
    return [round["metrics"][name] for round in run.status()["rounds"]]


def curve(run, name):
    logged = [row for row in rows(run, "metrics") if (row["stage"], row["name"]) == ("train", name)]
    return [row["value"] for row in sorted(logged, key=lambda row: (row["round"], row["step"]))]
