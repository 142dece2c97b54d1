import numpy as np
import pytest

from tests.storage.loader.made_runs import (
    add_samples,
    add_walks,
    commit,
    flat,
    global_batches,
    ids_of,
    picture,
    ranks_of,
    writer,
)
from worldloom.core.errors import CorruptRunError, InputError
from worldloom.storage.loader import Loader
from worldloom.storage.log import Log
from worldloom.storage.records import Manifest
from worldloom.storage.shards import read_table

pytestmark = pytest.mark.usefixtures("small_groups")


def stored(run, table):
    return read_table(table, Log.open(str(run)).shards(table)).to_pylist()


def test_samples_arrive_as_they_were_stored(tmp_path):
    add_samples(tmp_path, [1, 7, 23])
    rows = flat(Loader(tmp_path, 1, prefetch=0))
    masked = {row["id"]: row | {"loss_mask": []} for row in stored(tmp_path, "samples")}
    assert {row["id"]: row for row in rows} == masked
    chosen = flat(Loader(tmp_path, 1, columns=["answer", "id"], threads=3))
    assert chosen == [{"answer": row["answer"], "id": row["id"]} for row in rows]


def test_filters_choose_rows_and_only_train_is_the_default(tmp_path):
    plain = add_samples(tmp_path, [2], "a")
    other = add_samples(tmp_path, [2], "b")
    later = add_samples(tmp_path, [2], "a", round=2)
    grids = add_samples(tmp_path, [2], "a", environment="grids")
    held_out = add_samples(tmp_path, [2], "a", split="test")
    for filters, expected in [
        ({}, plain + other + later + grids),
        ({"split": "test"}, held_out),
        ({"split": None, "round": 1, "dataset": "a"}, plain + grids + held_out),
        ({"environment": ["grids"]}, grids),
        ({"round": range(2, 9)}, later),
    ]:
        assert sorted(flat(ids_of(Loader(tmp_path, 1, **filters)))) == sorted(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dataset": ["views", "veiws"]}, "no dataset 'veiws'; did you mean 'views'"),
        ({"split": "val"}, "no split 'val'"),
        ({"split": "test"}, r"those there have split in \['train'\]"),
        ({"table": "episode"}, "did you mean 'episodes'"),
        ({"table": "episodes"}, "there are no episodes in"),
        ({"table": "instances", "dataset": "views"}, "belong to a dataset"),
        ({"columns": ["image"]}, "did you mean 'images'"),
        ({"dataset": {"views": -1}}, "weight of 'views'"),
        ({"rank": 2, "world_size": 2}, "not 2 of 2"),
        ({"world_size": 2}, "give `rank` too"),
        ({"rank": 0, "world_size": 5}, "global_batch_size must be .* at least 5"),
        ({"snapshot": 2}, "has no snapshot 2"),
        ({"snapshot": 1, "follow": True}, "not both"),
        ({"rows_per_epoch": 3}, "3 rows do not fill one global batch of 4"),
    ],
)
def test_mistakes_are_named_at_the_start(tmp_path, options, message):
    add_samples(tmp_path, [8])
    with pytest.raises(InputError, match=message):
        Loader(tmp_path, 4, **options)


def test_a_launchers_variables_give_rank_and_world_size(tmp_path, monkeypatch):
    add_samples(tmp_path, [12])
    expected = list(Loader(tmp_path, 6, rank=2, world_size=3))
    monkeypatch.setenv("RANK", "2")
    monkeypatch.setenv("WORLD_SIZE", "3")
    assert list(Loader(tmp_path, 6)) == expected
    assert len(flat(Loader(tmp_path, 6, world_size=1))) == 12


def test_images_are_decoded_on_request(tmp_path):
    add_samples(tmp_path, [2], image=picture("hall/200"))
    for row in flat(Loader(tmp_path, 2, decode=True)):
        (image,) = row["images"]
        assert (image.shape, image.dtype, image[0, 0, 0]) == ((4, 6, 3), np.uint8, 200)
        assert image.flags.writeable
    assert next(iter(Loader(tmp_path, 2, decode=len)))[0]["images"] == [len(picture("hall/200"))]


def test_instances_are_read(tmp_path):
    shard = writer(tmp_path, "hall", round=0)
    for number in range(40):
        shard.add("instances", {"instance": f"{number:02}", "spec": '{"start": [0, 0]}'})
    commit(tmp_path, "generate", shard.close())
    rows = flat(Loader(tmp_path, 4, table="instances"))
    assert sorted(rows, key=lambda row: row["instance"]) == stored(tmp_path, "instances")


def check_episodes(episodes, run):
    expected = sorted(row["episode"] for row in stored(run, "episodes"))
    assert sorted(row["episode"] for row in episodes) == expected
    for episode in episodes:
        steps = episode["steps"]
        assert [step["turn"] for step in steps] == list(range(1, episode["turns"] + 1))
        assert all(step["episode"] == episode["episode"] for step in steps)
        shown = [image["bytes"] for part in (episode, *steps) for image in part["images"]]
        assert shown == [
            picture(node) for node in (episode["start"], *(s["target"] for s in steps))
        ]


@pytest.mark.parametrize("graph", [True, False], ids=["round done", "round under way"])
def test_episodes_come_whole_with_frames_of_any_round(tmp_path, graph):
    add_walks(tmp_path, ["hall", "attic"], round=1, episodes=30)
    add_walks(tmp_path, ["hall", "attic"], round=2, episodes=30, graph=graph)
    batches = list(Loader(tmp_path, 6, table="episodes"))
    check_episodes(flat(batches), tmp_path)
    assert global_batches(ranks_of(tmp_path, 6, 3, table="episodes")) == batches


def test_episodes_of_a_source_run_are_read_by_reference(tmp_path):
    add_walks(tmp_path / "source", ["hall"], round=1)
    source = Log.open(str(tmp_path / "source"))
    start = Manifest(stage="recipe", recipe={"from": [source.url]}, sources=[source.as_source()])
    Log(str(tmp_path / "run")).commit(start)
    add_walks(tmp_path / "run", ["hall"], round=2)
    check_episodes(flat(Loader(tmp_path / "run", 4, table="episodes")), tmp_path / "run")


def test_transitions_have_the_frames_before_and_after(tmp_path):
    for round in (1, 2):
        add_walks(tmp_path, ["hall", "attic"], round, episodes=100)
    rows = flat(Loader(tmp_path, 2, table="transitions"))
    edges = [(edge["round"], edge["source"]) for edge in stored(tmp_path, "edges")]
    assert sorted((row["round"], row["source"]) for row in rows) == sorted(edges)
    for row in rows:
        assert row["frame"]["bytes"] == picture(row["source"])
        assert row["next_frame"]["bytes"] == picture(row["target"])
        assert (row["action"], row["next_state"]) == ("forward", f'"{row["target"]}"')

    columns = ["frame", "action", "next_frame"]
    for row in next(iter(Loader(tmp_path, 8, table="transitions", columns=columns, decode=True))):
        assert list(row) == columns
        assert row["next_frame"][0, 0, 0] == row["frame"][0, 0, 0] + 1


@pytest.mark.parametrize("frame", [None, "f" * 32], ids=["never shown", "lost"])
def test_a_state_that_was_never_shown_has_no_frame_but_a_lost_one_is_an_error(tmp_path, frame):
    shard = writer(tmp_path, "hall")
    shard.add("nodes", {"node": "dark", "frame": frame, "state": "{}"})
    shard.add("edges", {"source": "dark", "action": "wait", "target": "dark"})
    commit(tmp_path, "graph", shard.close())
    loader = Loader(tmp_path, 1, table="transitions", decode=True)
    if frame is None:
        assert [(row["frame"], row["state"]) for row in flat(loader)] == [(None, "{}")]
    else:
        with pytest.raises(CorruptRunError, match=f"frame {frame}, which is in no shard"):
            list(loader)
