"""Changing a recipe, and starting from other runs."""

import json
import sys
from collections import Counter

import pytest

import worldloom
from tests.pipeline.importing.logs import verified
from tests.plugins import CORRIDOR
from tests.room_files import write_room
from tests.runs import LAKES, ROOMS, cli, make_run, rows
from worldloom import CorruptRunError, InputError, WorldloomError
from worldloom.pipeline import verify
from worldloom.pipeline.stages.explore.stage import Explore
from worldloom.pipeline.stored.scenes import _loaded

FIRST = {
    "environments": {"lakes": LAKES},
    "curriculum": {"episodes": 20},
    "datasets": [{"kind": "path_to_view", "samples": 5}],
}


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def lakes(**keys):
    return {"environments": {"lakes": LAKES | keys}}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 9}, "seed: scenes were already made with the value 0; restore it"),
        (lakes(slip=0.5), "environments.lakes.slip: scenes were already made with the value 0.2"),
        (lakes(scenes={"procedural": 5}), "environments.lakes.scenes.procedural"),
        ({"environments": {"other": LAKES}}, "environments.lakes: scenes were already made"),
        ({"splits": {"train": 0.5, "test": 0.5}}, "splits.test"),
        ({"agent": "random"}, "agent: every round is past explore.*unset.*raise curriculum.rounds"),
        ({"curriculum": {"episodes": 40}}, r"recipe.yaml:\d+: curriculum.episodes"),
        ({"datasets": [{"kind": "path_to_view", "samples": 6}]}, r"datasets.0.samples.*`from: \["),
        (
            {
                "curriculum": {
                    "episodes": 20,
                    "rounds": 2,
                    "horizon": {"kind": "list", "turns": [3, 4]},
                }
            },
            "round 1 had 10 turns",
        ),
    ],
)
@pytest.mark.slow
def test_a_change_to_committed_work_is_refused_and_nothing_is_touched(tmp_path, change, message):
    make_run(tmp_path, **FIRST)
    before = files(tmp_path / "recipe")
    with pytest.raises(InputError, match=message):
        make_run(tmp_path, **FIRST | change)
    assert files(tmp_path / "recipe") == before


def test_rounds_cannot_be_taken_back(tmp_path):
    make_run(tmp_path, **FIRST | {"curriculum": {"rounds": 2}})
    with pytest.raises(InputError, match="already has 2 rounds"):
        make_run(tmp_path, **FIRST | {"curriculum": {"rounds": 1}})


def test_operational_keys_may_always_change(tmp_path):
    make_run(tmp_path, **FIRST)
    before = files(tmp_path / "recipe")
    make_run(tmp_path, **FIRST, engine="local", failure_budget=0.5, deadlines={"task": 5})
    assert files(tmp_path / "recipe") == before


def test_work_not_yet_committed_may_change_and_the_change_is_recorded(tmp_path):
    make_run(tmp_path, until="graph", **FIRST)
    second = FIRST | {"datasets": [{"kind": "path_to_view", "samples": 7, "name": "mine"}]}
    assert make_run(tmp_path, **second).status()["samples"]["mine"]["train"] == 7

    third = FIRST | lakes(scenes={"procedural": 20}) | {"agent": "random"}
    run = make_run(tmp_path, **third | {"curriculum": {"rounds": 2, "episodes": 200, "horizon": 4}})
    train = [episode for episode in rows(run, "episodes") if episode["split"] == "train"]
    played = Counter((e["round"], e["policy"], e["horizon"]) for e in train)
    assert played == {(1, "frontier", 10): 20, (2, "random", 4): 200}
    assert len({episode["scene"] for episode in train if episode["round"] == 2}) == 16
    assert {"agent", "environments.lakes.scenes.procedural"} <= set(
        run.status()["changes"][1]["keys"]
    )
    assert verify(run.url, workers=1).ok


def test_a_run_from_another_distils_without_playing_or_touching_it(tmp_path, monkeypatch):
    source = make_run(tmp_path, "source", environments={"rooms": ROOMS}, curriculum={"episodes": 8})
    before = files(tmp_path / "source")
    with monkeypatch.context() as patch:
        patch.setattr("worldloom.render.backends.Renderer.pictures", lambda *_: 1 / 0)
        datasets = [{"kind": "action_sequence", "samples": 12}]  # which needs no further view
        run = make_run(tmp_path, **{"from": ["source"], "datasets": datasets})
    assert run.status()["complete"] and run.table("samples").count_rows() == 12
    assert rows(run, "episodes") == rows(source, "episodes")
    assert {shard.table for shard in run.log.all_shards() if shard.root == run.url} == {
        "samples",
        "sample_index",
    }
    assert files(tmp_path / "source") == before
    assert verify(run.url, workers=1).ok

    (tmp_path / "source").rename(tmp_path / "gone")
    with pytest.raises(CorruptRunError, match=r"starts from another run.*source"):
        worldloom.open(run.url)


def test_runs_that_share_scenes_merge_and_can_be_explored_further(tmp_path):
    keys = lakes(slip=0.0, size=6) | {"curriculum": {"episodes": 30, "horizon": 3}}
    sources = [make_run(tmp_path, kind, agent=kind, **keys) for kind in ("random", "expert")]
    merged = make_run(
        tmp_path, "merged", **{"from": ["random", "expert"], "datasets": ["action_sequence"]}
    )
    nodes = [{node["node"] for node in rows(run, "nodes")} for run in (*sources, merged)]
    assert nodes[0] != nodes[1] and nodes[0] | nodes[1] == nodes[2]
    assert merged.table("nodes").count_rows() == len(nodes[2])
    assert merged.table("scenes").count_rows() == 10

    further = make_run(
        tmp_path,
        "further",
        **{"from": ["merged"], "agent": "random"},
        curriculum=keys["curriculum"],
    )
    episodes = [episode["episode"] for episode in rows(further, "episodes")]
    # The two sources played the very same held-out episodes, which are inherited once.
    assert len(set(episodes)) == len(episodes) == 3 * 30 + 2 * 6
    assert further.table("samples").count_rows() == 0
    for run in (merged, further):
        assert verify(run.url, workers=1).problems == []

    with pytest.raises(InputError, match=r"environments.lakes.size: differs from that of 'lakes'"):
        make_run(tmp_path, "unfit", **{"from": ["random"]} | lakes(slip=0.0))


@pytest.mark.parametrize(
    ("agent", "horizons"),
    [("frontier", ([2, 6], [4, 6])), ("expert", ([20], [30]))],
    ids=["same settings after another past", "same edges from other episodes"],
)
def test_a_sweep_over_horizons_merges_with_every_episode_counted_once(tmp_path, agent, horizons):
    for name, turns in zip("ab", horizons, strict=True):
        horizon = {"kind": "list", "turns": turns}
        curriculum = {"rounds": len(turns), "episodes": 16, "horizon": horizon}
        make_run(tmp_path, name, **lakes(slip=0.0), agent=agent, curriculum=curriculum)
    merged = make_run(tmp_path, **{"from": ["a", "b"]})
    verified(merged)
    edges, scene = rows(merged, "edges"), rows(merged, "edges")[0]["scene"]
    counted = sum(edge["count"] for edge in edges if edge["scene"] == scene)
    assert merged.graph(scene).edges.counts.sum() == counted


def test_joining_a_run_with_its_own_source_adds_no_edge(tmp_path):
    curriculum = {"episodes": 8, "horizon": 3}
    make_run(tmp_path, "source", **lakes(slip=0.0), curriculum=curriculum)
    heir = make_run(tmp_path, "heir", **{"from": "source"}, agent="random", curriculum=curriculum)
    joined = make_run(tmp_path, **{"from": ["source", "heir"]})
    assert joined.table("edges").count_rows() == heir.table("edges").count_rows()


def test_runs_with_pictures_but_no_states_merge(tmp_path):
    drawings = {"kind": "svg", "scenes": {"procedural": 1}}
    keys = {"environments": {"icons": drawings}, "curriculum": {"episodes": 2, "horizon": 2}}
    for agent in ("random", "expert"):
        make_run(tmp_path, agent, agent=agent, **keys)
    merged = make_run(tmp_path, **{"from": ["random", "expert"]})
    assert verified(merged)["episodes", "replayed"] == 4


def test_keys_that_would_do_nothing_in_a_run_from_another_are_refused(tmp_path):
    make_run(tmp_path, "source", **FIRST)
    derived = {"from": ["source"], "datasets": FIRST["datasets"]}
    with pytest.raises(InputError, match="splits: scenes keep the splits"):
        make_run(tmp_path, **derived, splits={"train": 0.5, "test": 0.5})
    with pytest.raises(InputError, match=r"environments.more: is new.*`agent`"):
        make_run(tmp_path, **derived, environments={"more": LAKES})
    with pytest.raises(InputError, match="--until: this recipe has no graph stage"):
        make_run(tmp_path, until="graph", **derived)
    make_run(tmp_path, **derived, splits={"train": 0.8, "validation": 0.1, "test": 0.1})
    with pytest.raises(InputError, match="seed: every round is past distill"):
        make_run(tmp_path, **derived, seed=1)


def test_files_may_move_and_be_added_to_a_split_in_mid_round(tmp_path, monkeypatch):
    def keys(folder, held_out):
        rooms = {"kind": "views", "scenes": {"path": f"{folder}/*.ply"}, "image": {"size": 32}}
        return {
            "environments": {"rooms": rooms | {"instances_per_scene": 2}},
            "splits": {"validation": [], "test": held_out},
            "agent": "random",
            "curriculum": {"episodes": 2, "horizon": 3, "turns_per_task": 3},
        }

    def play_one_task(task, root):
        if played:
            raise WorldloomError("stopped")
        played.append(task.label)
        return explore(task, root)

    write_room(tmp_path / "old" / "first.ply", seed=1)
    explore, played = Explore.run, []
    monkeypatch.setattr(Explore, "run", play_one_task)
    with pytest.raises(WorldloomError, match="stopped"):
        make_run(tmp_path, **keys("old", []))

    (tmp_path / "old").rename(tmp_path / "new")
    write_room(tmp_path / "new" / "second.ply", seed=2, scale=1.3)
    _loaded.clear()  # as in a new process
    played.clear()  # so only the one task that is left may be played
    run = make_run(tmp_path, **keys("new", ["second"]))
    assert run.status()["complete"] and run.table("episodes").count_rows() == 2


def test_a_shortfall_of_scenes_is_against_the_latest_count(tmp_path):
    for count in (30, 40):
        tiny = lakes(size=2, ice=0.6, scenes={"procedural": count})
        run = make_run(tmp_path, until="generate", **tiny)
    assert run.status()["shortfalls"]["scenes"] == {"lakes": 40 - run.table("scenes").count_rows()}


def test_an_output_that_cannot_be_written_is_bad_input(tmp_path, monkeypatch):
    monkeypatch.setattr("os.access", lambda path, mode: path != tmp_path)  # root may write anywhere
    with pytest.raises(InputError, match=r"recipe.yaml:\d+: output: cannot write in"):
        make_run(tmp_path, **FIRST)


def test_a_stored_run_is_only_data(tmp_path, monkeypatch):
    module = "from tests.plugins import Corridor\nopen('imported', 'w').close()\n"
    (tmp_path / "my_world.py").write_text(module)
    corridor = CORRIDOR | {"kind": "my_world:Corridor", "token": "${env:SECRET}"}
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SECRET", "hunter2")
    run = make_run(tmp_path, environments={"hall": corridor}, datasets=["action_sequence"])
    assert not any(b"hunter2" in data for data in files(tmp_path / "recipe").values())
    (tmp_path / "imported").unlink()
    monkeypatch.delenv("SECRET")
    monkeypatch.delitem(sys.modules, "my_world")

    assert json.loads(cli("status", "recipe", "--json").stdout)["digest"] == run.digest
    assert worldloom.open("recipe").table("samples").count_rows()
    refused = cli("verify", "recipe")
    assert refused.returncode == 2 and "--trust" in refused.stderr
    with pytest.raises(InputError, match="repeat 'hall' under `environments`"):
        make_run(tmp_path, "derived", **{"from": ["recipe"]})
    assert not (tmp_path / "imported").exists()

    assert cli("verify", "recipe", "--trust").returncode == 0
    assert (tmp_path / "imported").exists()
