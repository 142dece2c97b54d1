"""Reasoning written from the simulator, held to oracles that share no code with it."""

import json
import math
import re

import numpy as np
import pytest

from tests.runs import LAKES, ROOMS, make_run, rows
from tests.supervision.world_model.test_kinds import samples
from worldloom.agents.formats import read_reply
from worldloom.generators import ENVIRONMENTS
from worldloom.pipeline.verification.verify import verify
from worldloom.supervision import DATASETS, WrongLabelError

STEPS = {"Left": (0, -1), "Right": (0, 1), "Up": (-1, 0), "Down": (1, 0)}
VIEW_KINDS = ["path_to_view", "view_to_path", "view_distance", "action_sequence", "locate"]
KINDS = [
    *({"kind": kind, "environments": ["rooms"], "samples": 6} for kind in VIEW_KINDS),
    {"kind": "view_planning", "samples": 6},
    {"kind": "hindsight", "samples": 4, "replies": "free_think"},
    {"kind": "state_estimation", "samples": 8, "replies": "plain"},
    {"kind": "transition_prediction", "samples": 40},
    {"kind": "inverse_dynamics", "samples": 9, "replies": "world_modelling"},
    {"kind": "world_model_dialogue", "samples": 24},
]
KINDS = [kind | {"reasoning": True} for kind in KINDS]
IMAGES = {"observation": "image", "image": {"size": 32}}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return make_run(
        tmp_path_factory.mktemp("reasons"),
        environments={
            "rooms": ROOMS | {"scenes": {"procedural": 1, "rooms": 1}, "agent": "frontier"},
            "boxes": {"kind": "sokoban", "scenes": {"procedural": 3}, **IMAGES},
            "lakes": LAKES | {"scenes": {"procedural": 3}, "ice": 0.7, **IMAGES},
        },
        splits={"train": 1},
        agent={"kind": "expert", "noise": 0.2},
        curriculum={"episodes": 72, "horizon": 8},
        datasets=KINDS,
    )


def claims_of(row, relation=None):
    replies = json.loads(row["details"])["claims"]
    return [claim for reply in replies for claim in reply if relation in (None, claim["relation"])]


def test_every_kind_reasons_before_each_reply_and_verifies(run):
    assert {row["kind"] for row in rows(run, "samples")} == {kind["kind"] for kind in KINDS}
    for row in rows(run, "samples"):
        replies = [m["content"] for m in row["messages"] if m["role"] == "assistant"]
        for reply, claims in zip(replies, json.loads(row["details"])["claims"], strict=True):
            thought = reply.partition("</think>")[0]
            assert claims and all(claim["text"] in thought for claim in claims)
        assert run.accepts(row, replies[-1])
        if row["kind"] == "hindsight":
            assert read_reply(replies[0], "free_think").reasoning
    assert not verify(run.url, workers=1).problems


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind["kind"])
def test_a_falsified_claim_is_caught_though_the_reply_agrees_with_it(run, kind):
    dataset = DATASETS.parse(kind)
    row, scene_data = samples(run, dataset.name)[0]
    true, lie = claims_of(row)[0]["text"], "The moon is in the way."
    messages = [m | {"content": m["content"].replace(true, lie)} for m in row["messages"]]
    details = row["details"].replace(json.dumps(true), json.dumps(lie))
    other_values = json.loads(row["details"])
    other_values["claims"][0][0]["values"]["thing"] = "moon"
    for change in (
        {"messages": messages, "details": details},
        {"details": json.dumps(other_values)},
    ):
        with pytest.raises(WrongLabelError, match=r"its reasoning claims .*moon"):
            dataset.check_row(row | change, scene_data)


def test_named_objects_move_as_their_boxes_do_through_a_pinhole(run):
    checked = 0
    for row, scene_data in (s for kind in VIEW_KINDS for s in samples(run, kind)):
        scene = scene_data.scene
        [source] = [c["values"]["node"] for c in claims_of(row, "reference")] or [row["source"]]
        views = [scene.geometry(scene_data.state(node), 128) for node in (source, row["target"])]
        for claim in claims_of(row, "shift"):
            shift = claim["values"]
            if shift["object"] is None:
                continue
            piece = scene.site.house.furniture[shift["object"] - 1]
            assert f"{piece.colour} {piece.name}" in claim["text"]
            assert all((view.objects == shift["object"]).any() for view in views)
            # A part of the object moves no less than one of its corners, and no more than another.
            corners = np.array(np.meshgrid(*np.reshape(piece.box, (2, 3)).T, 1.0)).reshape(4, -1)
            before, after = (
                view.intrinsics @ (np.linalg.inv(view.camera_to_world) @ corners)[:3]
                for view in views
            )
            if min(*before[2], *after[2]) < 0.3:
                continue
            right, down = 100 * (after[:2] / after[2] - before[:2] / before[2]) / 128
            growth = 100 * (before[2] / after[2] - 1)
            for name, true in {"right": right, "down": down, "growth": growth}.items():
                assert true.min() - 8 <= shift[name] <= true.max() + 8
            assert ("shifted right" in claim["text"] or "shift right" in claim["text"]) == (
                shift["right"] > 0
            )
            checked += 1
    assert checked >= 10


def test_the_motion_of_one_action_is_that_action(run):
    made = [row for kind in VIEW_KINDS[:4] for row, _ in samples(run, kind)]
    single = [row for row in made if len(row["actions"]) == 1]
    assert single
    for row in single:
        [motion], (verb, way) = claims_of(row, "motion"), row["actions"][0].split("_")
        way = {"cw": "clockwise", "ccw": "anticlockwise"}.get(way, way)
        assert re.search(rf"{'0.5 m' if verb == 'move' else '°'} {way}\b", motion["text"])


def test_sokoban_reasons_fit_the_board(run):
    relations = set()
    for row, scene_data in samples(run, "transition_prediction", "boxes"):
        board = json.loads(scene_data.state(row["source"]))["board"].split("\n")
        claim = claims_of(row)[0]
        (r, c), (dr, dc) = claim["values"]["player"], STEPS[row["actions"][0]]
        assert board[r][c] in "PS"
        ahead = board[r + dr][c + dc]
        if ahead in "X√":
            expected = "push" if board[r + 2 * dr][c + 2 * dc] in "_O" else "stuck"
        else:
            expected = "wall" if ahead == "#" else "step"
        assert claim["relation"] == expected
        relations.add(expected)
    assert relations >= {"push", "step"}


def test_a_box_is_pushed_from_the_side_that_the_reasoning_names(run):
    dialogues = samples(run, "world_model_dialogue", "boxes")
    for row, scene_data in dialogues:
        # The last turn's push is the one that solves the level.
        push, destination = claims_of(row, "push_from")[-1], claims_of(row, "destination")[-1]
        board = json.loads(scene_data.state(row["target"]))["board"].split("\n")
        (r, c), (dr, dc) = push["values"]["box"], STEPS[push["values"]["action"]]
        assert push["values"]["cell"] == [r - dr, c - dc] and board[r - dr][c - dc] != "#"
        side = {(0, 1): "left of", (0, -1): "right of", (1, 0): "above", (-1, 0): "below"}[dr, dc]
        assert f"from the cell {side} the box" in push["text"]
        end_row, end_column = destination["values"]["end"]
        assert board[end_row][end_column] == "√"


def test_a_lake_move_is_called_safe_only_if_no_hole_is_within_a_slip(run):
    risks = []
    for row, scene_data in samples(run, "world_model_dialogue", "lakes"):
        terrain = scene_data.scene.terrain
        holes = {(r, c) for r, line in enumerate(terrain) for c, t in enumerate(line) if t == "O"}
        for heading, risk in zip(claims_of(row, "goal_at"), claims_of(row, "risk"), strict=True):
            (r, c), (dr, dc) = heading["values"]["player"], STEPS[risk["values"]["action"]]
            ends = {(r + dr, c + dc): 0.8, (r + dc, c + dr): 0.1, (r - dc, c - dr): 0.1}
            true = sum(p for cell, p in ends.items() if cell in holes)
            assert math.isclose(risk["values"]["probability"], true)
            assert ("is safe," in risk["text"]) == (not true)
            risks.append(true)
    assert 0 in risks and max(risks) > 0


def test_reasoning_is_refused_with_nothing_to_reason_from():
    dataset = DATASETS.parse({"kind": "inverse_dynamics", "reasoning": True})
    assert "no facts or views to reason from" in dataset.obstacle(ENVIRONMENTS.parse("web"))
