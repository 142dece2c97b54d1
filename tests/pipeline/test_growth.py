"""A late round does no more than an early one. Work is counted here; the benchmark times it."""

import json
from collections import Counter

import pytest

from tests.runs import LAKES, make_run, rows
from worldloom.agents import Earnings, Reward
from worldloom.graphs.explored import ExploredScene
from worldloom.storage.files import Store

LAKE = {"lakes": LAKES | {"scenes": {"procedural": 1}, "observation": "text"}}


class Listener(Reward):
    heard: int = 0

    def pay(self, turn):
        return Earnings({})

    def remembering(self, news, notes):
        notes["heard"] = notes.get("heard", 0) + sum(1 for _ in news)
        return self.model_copy(update={"heard": notes["heard"]})


@pytest.fixture
def reads(monkeypatch):
    """How often each file is read, whole or in part."""
    counts = Counter()

    def counted(method):
        return lambda store, name: counts.update([store.locate(name)]) or method(store, name)

    monkeypatch.setattr(Store, "read", counted(Store.read))
    monkeypatch.setattr(Store, "open", counted(Store.open))
    return counts


def test_rewards_hear_all_earlier_replies_and_each_is_read_once(tmp_path, reads):
    def run(name, rounds):
        agent = {"kind": "random", "rules": {"rewards": [{"kind": f"{__name__}:Listener"}]}}
        curriculum = {"rounds": rounds, "episodes": 4, "horizon": 3}
        return make_run(tmp_path, name, environments=LAKE, agent=agent, curriculum=curriculum)

    whole = run("whole", 4)
    steps = whole.log.shards("steps")
    assert [reads[shard.url] for shard in steps] == [2, 2, 2, 1]  # once for the graph
    heard = {
        (row["round"], json.loads(row["rules"])["rewards"][0]["heard"])
        for row in rows(whole, "episodes")
    }
    assert heard == {(n + 1, sum(shard.rows for shard in steps[:n])) for n in range(4)}
    run("resumed", 2)
    assert run("resumed", 4).digest == whole.digest


def test_frontier_stops_searching_a_scene_that_has_nothing_left_to_try(tmp_path, monkeypatch):
    looks, times_taken = [], ExploredScene.times_taken
    monkeypatch.setattr(
        ExploredScene, "times_taken", lambda *args: looks.append(1) or times_taken(*args)
    )
    lake = {"lakes": LAKE["lakes"] | {"size": 6, "slip": 0.0}}
    curriculum = {"rounds": 1, "episodes": 400, "horizon": 10}
    run = make_run(tmp_path, environments=lake, agent="frontier", curriculum=curriculum)
    actions = sum(len(step["actions"]) for step in rows(run, "steps"))
    assert actions <= len(looks) < 2 * actions
