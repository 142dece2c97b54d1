import json

import pytest

from worldloom.agents import Episode
from worldloom.core.facts import Fact
from worldloom.core.representations import write_facts
from worldloom.core.seeds import seeded
from worldloom.generators import ENVIRONMENTS
from worldloom.render.images import decode_image

ROOM = {"terrain": ["######", "#O_O_#", "#____#", "######"]}


def scene_of(kind, spec=None, **keys):
    found = ENVIRONMENTS.parse({"kind": kind, **keys})
    return found.scene_class(found, "grid", spec or found.draw_scene(seeded(1)).spec)


def test_facts_are_what_the_board_shows():
    room, board = scene_of("sokoban", ROOM), "######\n#SX√_#\n#____#\n######"
    facts = room.facts(json.dumps({"board": board}))
    places = [("player", 1), ("box", 2), ("box", 3), ("target", 1), ("target", 3)]
    assert facts == [Fact(thing, (1, column)) for thing, column in places]
    assert write_facts(facts, room.terms, "symbolic") == board


@pytest.mark.parametrize("kind", ["sokoban", "frozenlake"])
@pytest.mark.parametrize("observation", ["text", "image", "both"])
def test_a_state_is_shown_as_asked(kind, observation):
    scene = scene_of(kind, observation=observation)
    environment = scene.start(scene.draw_instances(seeded(0), 1)[0], 0)
    shown, board = environment.observe(), json.loads(environment.state())["board"]
    assert (
        shown.text == {"text": board, "image": "<image>", "both": f"<image>\n{board}"}[observation]
    )
    assert [p.key for p in shown.pictures] == [environment.state()] * (observation != "text")
    assert ("P is you" in scene.rules) == (observation != "image")
    assert ("robot" in scene.rules) == (observation != "text")


@pytest.mark.parametrize(
    ("kind", "board"), [("sokoban", "#_O\nX√P\nS##"), ("frozenlake", "_OG\nPX√")]
)
def test_each_symbol_has_its_own_tile_in_its_own_place(kind, board):
    tiles, lines = scene_of(kind).tiles, board.split("\n")
    pixels = decode_image(tiles.picture(board, 96))
    assert pixels.shape == (32 * len(lines), 96, 3)
    looks = {
        (symbol, pixels[32 * r : 32 * r + 32, 32 * c : 32 * c + 32].tobytes())
        for r, line in enumerate(lines)
        for c, symbol in enumerate(line)
    }
    assert looks == {(s, decode_image(tiles.picture(s, 32)).tobytes()) for s in "".join(lines)}
    assert len({look for _, look in looks}) == len(looks)


def test_any_board_can_be_the_goal():
    room = scene_of("sokoban", ROOM)
    start = room.start({"player": [2, 1], "boxes": [[1, 2], [2, 2]]}, 0).state()
    (goal,) = room.distribution(start, ["Right", "Right"])
    assert room.instance_between(start, start, []) is None
    episode = Episode(room, room.instance_between(start, goal, ["Right", "Right"]), 5, 0)
    system, opening = episode.messages()
    assert room.task not in system.content and json.loads(goal)["board"] in opening.content
    episode.respond("<action>Up</action>")
    plan = episode.environment.expert_actions()
    assert plan == ["Down", "Right", "Right"] and not episode.success
    episode.respond(f"<action>{'|'.join(plan)}</action>")
    assert (episode.success, episode.stop_reason, episode.reward) == (True, "ended", 1)
