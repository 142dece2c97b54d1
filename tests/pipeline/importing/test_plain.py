import json
import re

import pytest

from tests.needs import ROOT
from tests.pipeline.importing.logs import imported, observed, verified, write_image, write_lines
from tests.runs import LAKES, make_run, rows
from worldloom.core.errors import InputError

LAKE = {"scene": "pond", "spec": {"terrain": ["___", "_O_", "__G"]}}


def at(row, column):
    board = [list(line) for line in LAKE["spec"]["terrain"]]
    board[row][column] = {"_": "P", "O": "X", "G": "√"}[board[row][column]]
    return {"board": "\n".join(map("".join, board))}


def turn(actions, *cell):
    return {"actions": actions.split(), "state": at(*cell)}


def import_lines(folder, *lines, settings=("kind=frozenlake",)):
    return imported(write_lines(folder / "log.jsonl", lines), folder / "run", *settings)


def test_episodes_with_instances_and_seeds_come_back_as_they_were_played(tmp_path):
    lakes = LAKES | {"scenes": {"procedural": 3}}
    played = make_run(tmp_path, environments={"frozenlake": lakes}, curriculum={"episodes": 12})
    scenes = {row["scene"]: row for row in rows(played, "scenes")}
    instances = {row["instance"]: json.loads(row["spec"]) for row in rows(played, "instances")}
    steps = rows(played, "steps")
    lines = [
        {
            "scene": scenes[episode["scene"]]["name"],
            "spec": json.loads(scenes[episode["scene"]]["spec"]),
            "instance": instances[episode["instance"]],
            "seed": episode["seed"],
            "horizon": episode["horizon"],
            "turns": [{"reply": s["reply"]} for s in steps if s["episode"] == episode["episode"]],
        }
        for episode in rows(played, "episodes")
    ]
    run = import_lines(tmp_path, *lines)
    for table in ("edges", "nodes"):
        assert sorted(map(str, rows(run, table))) == sorted(map(str, rows(played, table)))
    assert verified(run)["episodes", "replayed"] == len(lines)


def test_a_played_episode_stops_where_its_log_departs(tmp_path):
    turns = [turn("Right", 0, 1), turn("Right", 0, 0), turn("Down", 1, 0)]
    line = LAKE | {"instance": {"start": [0, 0]}, "turns": turns}
    run = import_lines(tmp_path, line, settings=["kind=frozenlake", "slip=0"])
    assert (observed(run), len(rows(run, "nodes"))) == (["Right"], 2)
    assert run.status()["import"]["not_replayed"] == {"wrong_state": 1}
    assert verified(run)["episodes", "replayed"] == 1


def test_without_a_seed_only_what_chance_can_have_done_in_one_way_is_kept(tmp_path):
    turns = [
        turn("Right", 1, 0),  # it slipped
        turn("Up", 2, 0),  # no slip goes backwards
        turn("Right Right", 2, 2),
    ]
    twice = [turn("Right Right", 0, 1)]  # either move may have been the one that went nowhere
    lines = [LAKE | {"start": {"state": at(0, 0)}, "turns": found} for found in (turns, twice)]
    run = import_lines(tmp_path, *lines)
    assert observed(run) == ["Right"] * 3
    assert run.status()["import"]["not_replayed"] == {"ambiguous": 1, "wrong_state": 1}
    assert rows(run, "episodes")[0]["stop_reason"] == "ended"
    verified(run)


def test_samples_never_span_a_turn_that_did_not_replay(tmp_path):
    turns = [turn("Right", 0, 1), turn("Right", 2, 0), turn("Right", 2, 1)]
    line = LAKE | {"start": {"state": at(0, 0)}, "turns": turns}
    run = import_lines(tmp_path, line, settings=["kind=frozenlake", "slip=0"])
    datasets = [{"kind": "hindsight", "length": {"min": 1}}]
    made = make_run(tmp_path, **{"from": [run.url]}, datasets=datasets)
    assert [sample["actions"] for sample in rows(made, "samples")] == [["Right"]]


def test_views_without_a_map_make_samples_without_one(tmp_path):
    def moment(k):
        write_image(tmp_path / f"{k}.png", k)
        return {"state": {"pose": [0, k / 2, 1, -90, 0, 0]}, "image": f"{k}.png"}

    turns = [moment(k) | {"actions": ["move_forward"]} for k in range(1, 6)]
    run = import_lines(tmp_path, {"scene": "hall", "start": moment(0), "turns": turns}, settings=())
    datasets = [{"kind": "action_sequence", "samples": 3}]
    samples = rows(make_run(tmp_path, **{"from": [run.url]}, datasets=datasets), "samples")
    assert [len(sample["images"]) for sample in samples] == [2, 2, 2]


def test_the_manuals_example_imports(tmp_path):
    (example,) = re.findall(
        r"```jsonl\n(.*?)```", (ROOT / "docs/guides/import.md").read_text(), re.S
    )
    run = import_lines(tmp_path, *map(json.loads, example.splitlines()))
    assert len(rows(run, "episodes")) == 2
    assert observed(run)
    assert rows(run, "faults") == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"turns": [{"action": ["Up"]}]}, "turns.0.action: unknown key; did you mean 'actions'"),
        ({"turns": [{}]}, "turns.0: needs `actions` or a `reply`"),
        ({"start": {}}, "needs an `instance`, or a `start`"),
        ({"turns": [{"actions": [], "state": {"board": "?"}}]}, "turn 1: the state does not fit"),
        ({"instance": {"begin": 1}}, "instance does not fit its scene"),
        ({"instance": {"start": [0, 1]}}, "the instance does not begin in the `start` state"),
        ({"spec": {"terrain": ["_G"]}}, "scene 'pond' has another `spec`"),
        ({"scene": "sea", "spec": {"terrain": ["__"]}}, "the `spec` of 'sea' does not fit"),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_committed(tmp_path, change, message):
    good = LAKE | {"start": {"state": at(0, 0)}, "turns": [turn("Down", 1, 0)]}
    with pytest.raises(InputError, match=re.escape(f"log.jsonl, line 2: {message}")):
        import_lines(tmp_path, good, good | change)
    assert not (tmp_path / "run" / "run.json").exists()
    assert observed(import_lines(tmp_path, good)) == ["Down"]
