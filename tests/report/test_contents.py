"""What a report holds, and what it leaves out."""

import json
import math
from pathlib import Path

import pytest

from tests.needs import ROOT
from tests.report.reading import data_in, pixels, report_of
from tests.runs import LAKES, cli, make_run, rows
from worldloom.core.errors import InputError
from worldloom.report import write_report
from worldloom.report.maps import lay_out
from worldloom.report.scenes import read_excerpt
from worldloom.storage.files import Store


def test_each_edge_shown_is_one_of_the_graph(lakes, tmp_path):
    report = report_of(tmp_path, lakes)
    assert len(report["scenes"]) < report["totals"]["scenes"] == 40
    for scene in report["scenes"]:
        graph, nodes = lakes.graph(scene["scene"]), scene["nodes"]
        assert len(nodes) == len(graph)
        for node in nodes:
            shown = [(node["node"], a, nodes[to]["node"], n) for a, to, n in node["edges"]]
            assert shown == graph.neighbours(node["node"])


def test_a_part_of_a_graph_starts_with_the_routes_and_marks_edges_that_leave_it(rooms):
    [block], [scene] = rooms.log.blocks, rooms.table("scenes").to_table()["scene"].to_pylist()
    graph = rooms.graph(scene)
    route = [graph.node_at(len(graph) - 2), graph.node_at(len(graph) - 1)]
    nodes = read_excerpt(rooms.log, block, scene, route, most=5)
    ids = [node["node"] for node in nodes]
    assert len(set(ids)) == 5 and ids[:2] == route
    for node in nodes:
        targets = [e.target if e.target in ids else None for e in graph.neighbours(node["node"])]
        assert [None if to is None else ids[to] for _, to, _ in node["edges"]] == targets


def test_a_camera_moves_on_the_map_as_it_does_in_the_house(rooms, tmp_path):
    report = report_of(tmp_path, rooms)
    [scene] = report["scenes"]
    poses = [json.loads(node["state"])["pose"] for node in scene["nodes"]]
    spots = [node["spot"] for node in scene["nodes"]]
    for pose, (x, y, heading) in zip(poses, spots, strict=True):
        assert (x - spots[0][0]) * (pose[0] - poses[0][0]) >= 0
        assert (y - spots[0][1]) * (pose[1] - poses[0][1]) <= 0
        if pose[3:5] == [-90, 0]:
            assert math.cos(math.radians(heading + pose[5])) == pytest.approx(1)
    left, top, right, bottom = scene["map"]["filled"]
    starts = {episode["moments"][0]["nodes"][0] for episode in report["episodes"]}
    for x, y, _ in (node["spot"] for node in scene["nodes"] if node["node"] in starts):
        assert left < x < right and top < y < bottom
    assert len(pixels(report["pictures"][scene["map"]["frame"]])) > 64


def test_the_layout_keeps_neighbours_closer_than_strangers():
    spots = [spot[:2] for spot in lay_out(13, [(i, (i + 1) % 12) for i in range(12)])]
    near = [math.dist(spots[i], spots[(i + 1) % 12]) for i in range(12)]
    far = [math.dist(spots[i], spots[(i + 6) % 12]) for i in range(12)]
    assert 2 * max(near) < min(far)
    assert len({spot[:2] for spot in lay_out(3, [])}) == 3


def test_every_outcome_of_every_round_is_among_the_episodes(lakes, tmp_path):
    def outcomes(episodes):
        return {(e["round"], e["success"], e["stop_reason"]) for e in episodes}

    assert outcomes(report_of(tmp_path, lakes)["episodes"]) == outcomes(rows(lakes, "episodes"))


def test_a_round_or_scene_narrows_the_report(lakes, tmp_path):
    report = report_of(tmp_path, lakes, round=1)
    played = sum(row["round"] == 1 for row in rows(lakes, "episodes"))
    assert report["totals"]["episodes"] == sum(report["stop_reasons"].values()) == played
    assert {row["round"] for row in report["episodes"] + report["samples"]} == {1}
    scene = report["episodes"][-1]["scene"]
    report = report_of(tmp_path, lakes, scene=scene)
    assert {row["scene"] for row in report["scenes"] + report["episodes"]} == {scene}


@pytest.mark.parametrize(
    ("focus", "message"),
    [
        ({"round": 3}, "has no round 3; its rounds are 1 to 2"),
        ({"round": 0}, "has no round 0"),
        ({"episode": "abc"}, "has no episode 'abc'"),
        ({"sample": "abc"}, "has no sample 'abc'"),
        ({"scene": "pond"}, "has no scene 'pond'"),
    ],
)
def test_what_the_run_lacks_is_refused(lakes, tmp_path, focus, message):
    with pytest.raises(InputError, match=message):
        report_of(tmp_path, lakes, **focus)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_long_replies_are_cut_to_stay_under_20_megabytes(tmp_path):
    # Each of these characters takes six bytes in the page: 36 episodes would need 50 MB.
    run = make_run(
        tmp_path,
        environments={"lakes": LAKES},
        agent={"kind": "tests.report.kinds:Talker", "says": "< ", "times": 5000, "action": "wait"},
        curriculum={"rounds": 1, "episodes": 36, "horizon": {"kind": "fixed", "turns": 70}},
    )
    path = Path(write_report([run.url]))
    assert path == Path(run.url, "report.html")
    assert 5e6 < path.stat().st_size < 20e6
    episode = data_in(path)["episodes"][0]
    assert len(episode["moments"]) < episode["turns"]
    assert "characters left out" in episode["moments"][1]["reply"]
    [whole] = report_of(tmp_path, run, episode=episode["episode"])["episodes"]
    assert [len(moment["reply"]) for moment in whole["moments"][1:]] == [10_021] * 70


def test_episodes_have_their_pictures_before_any_graph_is_built(tmp_path):
    stairs = {"kind": "tests.report.kinds:Stairs", "instances_per_scene": 1}
    run = make_run(
        tmp_path,
        until="explore",
        environments={"stairs": stairs},
        agent="random",
        curriculum={"episodes": 2},
    )
    report = report_of(tmp_path, run)
    frames = {f for episode in report["episodes"] for m in episode["moments"] for f in m["frames"]}
    assert not report["run"]["complete"] and not report["scenes"]
    assert frames and frames == set(report["pictures"])


def test_a_run_shows_what_it_inherits(lakes, tmp_path):
    datasets = [{"kind": "view_to_path", "samples": 5}]
    report = report_of(tmp_path, make_run(tmp_path, datasets=datasets, **{"from": [lakes.url]}))
    assert report["stop_reasons"] == lakes.status()["stop_reasons"]
    assert report["episodes"] and all(scene["map"]["grid"] for scene in report["scenes"])
    assert {sample["dataset"] for sample in report["samples"]} == {"view_to_path"}


def test_imported_logs_need_no_mesh(tmp_path):
    imported = cli("import", ROOT / "tests/data/rollout-sample", "--output", tmp_path / "run")
    assert imported.returncode == 0, imported.stderr
    report = data_in(write_report([tmp_path / "run"]))
    assert report["episodes"] and report["scenes"]
    for scene in report["scenes"]:
        assert "failed" not in scene["map"].get("note", "")
        assert any(report["pictures"].get(node["frame"]) for node in scene["nodes"])


def test_the_command_imports_nothing_that_the_run_names(stairs, tmp_path):
    done = cli("report", stairs.url, "--to", tmp_path, PYTHONVERBOSE="1")
    assert done.returncode == 0
    assert "import 'worldloom.report'" in done.stderr and "import 'tests" not in done.stderr
    [scene] = data_in(tmp_path / "report.html")["scenes"]
    assert "module path" in scene["map"]["note"]
    assert len({tuple(node["spot"]) for node in scene["nodes"]}) == len(scene["nodes"]) > 1


def test_a_report_can_go_to_a_url(lakes):
    url = write_report([lakes.url], "memory://reports/lakes.html")
    assert url == "memory://reports/lakes.html"
    assert Store("memory://reports").read("lakes.html").startswith(b"<!doctype html>")
