"""Two small boards, and one turn on them."""

from tests.scenes import make_scene
from worldloom.agents import Episode
from worldloom.agents.formats import Reply, write_reply
from worldloom.agents.rules import Rules

ROOM = (
    "sokoban",
    {"terrain": ["######", "#___O#", "#___O#", "#____#", "######"]},
    {"player": [1, 1], "boxes": [[1, 2], [2, 2]]},
)
LAKE = ("frozenlake", {"terrain": ["__O", "___", "O_G"], "slip": 0}, {"start": [0, 0]})


def episode_on(board, horizon=5, **rules):
    kind, spec, instance = board
    return Episode(make_scene(kind, spec=spec), instance, horizon, 0, Rules(**rules))


def reply(actions, **fields):
    return write_reply(Reply(actions, **fields), "world_modelling")


def played(board, actions, rewards=None, **fields):
    episode = episode_on(board, replies="world_modelling", rewards=rewards)
    return episode.respond(reply(actions, **fields))
