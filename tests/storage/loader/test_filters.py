"""`where`, the latest round, waiting for rounds, and workers that share their reading."""

import io
import os
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import worldloom
from tests.needs import library
from tests.runs import LAKES, make_run, rows
from tests.storage.loader.made_runs import add_samples, commit, writer
from worldloom.core.errors import InputError, WorldloomError
from worldloom.pipeline import Stage
from worldloom.storage.loader import Loader
from worldloom.storage.loader.rows import decode_to_array

pytestmark = [
    pytest.mark.usefixtures("small_groups"),
    pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*fork"),
]


@pytest.fixture
def measured(tmp_path):
    shard = writer(tmp_path, "block", dataset="views")
    for n in range(200):
        measures = {"overlap": n / 200} if n % 10 else {}
        answer = None if n % 7 == 0 else "ABCD"[n % 4]
        shard.add("samples", {"id": str(n), "answer": answer, "measures": measures, "round": 1})
    commit(tmp_path, "distill", shard.close())
    return tmp_path


@pytest.mark.parametrize(
    ("where", "passes"),
    [
        ("measures.overlap >= 0.5", lambda n: n % 10 and n >= 100),
        ("0.1 < measures['overlap'] <= 0.2", lambda n: n % 10 and 20 < n <= 40),
        ("not measures.overlap > 0.05", lambda n: n <= 10 or not n % 10),
        ("answer in ['A', 'B'] and id != '4'", lambda n: n % 7 and n % 4 < 2 and n != 4),
        ("answer is None or answer == 'D'", lambda n: not n % 7 or n % 4 == 3),
    ],
)
def test_where_gives_each_passing_row_once_on_any_number_of_ranks(measured, where, passes):
    def ids(rank, world_size):
        loader = Loader(measured, 6, where=where, drop_last=False, rank=rank, world_size=world_size)
        return [[int(r["id"]) for r in batch if not r["padding"]] for batch in loader]

    alone = ids(0, 1)
    assert sorted(n for batch in alone for n in batch) == [*filter(passes, range(200))]
    assert [a + b for a, b in zip(ids(0, 2), ids(1, 2), strict=True)] == alone


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"where": "anser == 'A'"}, "no column 'anser'.*answer"),
        ({"where": "answer == A"}, "text needs quotes"),
        ({"where": "answer = 'A'"}, "write a condition such as"),
        ({"where": "answer > 3"}, "different types"),
        ({"where": "__import__('os').getpid() > 0"}, "write a condition such as"),
        ({"where": "measures.overlp > 0"}, "their measures are: overlap"),
        ({"round": "newest"}, "takes numbers, or 'latest'"),
    ],
)
def test_a_filter_that_cannot_be_meant_is_refused_with_its_cause(measured, keys, message):
    with pytest.raises(InputError, match=message):
        Loader(measured, 1, **keys)


def test_a_state_is_refused_under_another_condition(measured):
    state = Loader(measured, 4, where="answer == 'A'").state_dict()
    with pytest.raises(InputError, match="where="):
        Loader(measured, 4, where="answer == 'B'").load_state_dict(state)


def test_other_libraries_get_the_same_rows(measured):
    library("datasets")
    found = worldloom.open(measured).to_huggingface(where="measures.overlap > 0.98", streaming=True)
    assert [row["id"] for row in found] == ["197", "198", "199"]


def test_latest_is_each_datasets_newest_round_and_follows_the_run(tmp_path):
    add_samples(tmp_path, [3])
    rare, second = add_samples(tmp_path, [2], "rare"), add_samples(tmp_path, [4], round=2)
    loader = Loader(tmp_path, 1, round="latest", follow=True)
    assert sorted(row["id"] for [row] in loader) == sorted(rare + second)
    third = add_samples(tmp_path, [5], round=3)
    assert sorted(row["id"] for [row] in loader) == sorted(rare + third)


class KeepFirst(Stage):
    def process(self, rows):
        return [next(rows)]


def test_a_waiting_trainer_gets_each_round_once_its_filter_has_run(tmp_path):
    keys = {
        "environments": {"lakes": LAKES | {"scenes": {"procedural": 1}}},
        "agent": "expert",
        "curriculum": {"rounds": 3, "episodes": 6},
        "datasets": ["filtered_bc"],
        "stages": [f"{__name__}:KeepFirst"],
    }
    url, got = tmp_path / "recipe", []

    def train(**options):
        for round, loader in Loader.rounds(url, 1, **options):
            got.append((round, [row["round"] for [row] in loader]))

    trainer = threading.Thread(target=train, kwargs={"timeout": 120})
    trainer.start()
    make_run(tmp_path, until="keep_first", **keys)
    make_run(tmp_path, until="distill", **keys)
    assert [row["round"] for [row] in Loader(url, 1, round="latest")] == [1]
    with pytest.raises(WorldloomError, match="no round after round 1"):
        train(after=1, timeout=0)
    make_run(tmp_path, **keys)
    trainer.join()
    assert got == [(1, [1]), (2, [2]), (3, [3])]


def test_cloning_writes_each_episode_once_unless_it_is_to_replay(tmp_path):
    keys = {"environments": {"lakes": LAKES}, "agent": "expert"}
    keys["curriculum"] = {"rounds": 4, "episodes": 10}
    kind = {"kind": "filtered_bc", "per": "episode"}
    datasets = [kind, kind | {"name": "rare", "every": 2}, kind | {"name": "tti", "replay": {}}]
    run = make_run(tmp_path, datasets=datasets, **keys)
    good = [e["round"] for e in rows(run, "episodes") if e["success"] and e["split"] == "train"]
    counts = [Loader(run, 1, dataset=name).rows for name in ("filtered_bc", "rare", "tti")]
    assert counts == [len(good), len(good), sum(5 - round for round in good)]
    derived = {"from": [run.url], "curriculum": {"rounds": 2}, "datasets": [kind]}
    assert Loader(make_run(tmp_path, "derived", **derived), 1).rows == len(good)


@pytest.mark.parametrize("workers", [2, 3])
def test_workers_read_each_row_group_once_between_them(tmp_path, downloaded, workers):
    add_samples(tmp_path, [600, 400], image_bytes=100)
    expected, alone = list(Loader(tmp_path, 8)), downloaded()
    loader, data = Loader(tmp_path, 8), library("torch.utils.data")
    batches = data.DataLoader(loader, None, num_workers=workers, collate_fn=list, timeout=120)
    assert list(loader.track(batches)) == expected
    footers = sum(shard.footer_bytes for shard in worldloom.open(tmp_path).log.shards("samples"))
    assert downloaded() - workers * footers < 1.1 * (alone - footers)
    assert not [*Path(os.environ["TMPDIR"]).glob("worldloom-*/*/[0-9]*")]


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_the_decoder_gives_pillows_pixels(mode):
    pixels = np.random.default_rng(0).integers(256, size=(37, 53, 3), dtype=np.uint8)
    Image.fromarray(pixels).convert(mode).save(file := io.BytesIO(), "jpeg")
    decoded = decode_to_array(file.getvalue())
    assert np.array_equal(decoded, np.asarray(Image.open(file).convert("RGB")))
    assert decoded.flags.writeable
