import json
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from worldloom import CorruptRunError, InputError
from worldloom.storage import shards
from worldloom.storage.digest import digest_rows
from worldloom.storage.log import Log
from worldloom.storage.records import Block, Manifest, Source
from worldloom.storage.shards import ShardWriter, read_shard, read_table
from worldloom.storage.tables import SCHEMAS

BLOCK = Block(id="b", environment="e", split="train", scenes=1, instances=1)
texts = st.text(max_size=3)
steps = st.fixed_dictionaries(
    {
        "episode": st.none() | texts,
        "turn": st.none() | st.integers(0, 2),
        "actions": st.none() | st.lists(texts, max_size=2),
        "rewards": st.dictionaries(st.just("task"), st.sampled_from([0.0, 1.0])),
    }
)


def digest(rows):
    return digest_rows("steps", pa.Table.from_pylist(rows, SCHEMAS["steps"]))


@given(st.lists(steps, max_size=8), st.randoms(use_true_random=False), st.integers(0, 8))
def test_the_digest_is_a_sum_over_rows_in_any_order_and_any_cut(rows, rng, cut):
    table = pa.Table.from_pylist(rng.sample(rows, len(rows)), SCHEMAS["steps"])
    parts = digest_rows("steps", table[:cut]) + digest_rows("steps", table[cut:])
    assert parts % 2**64 == digest(rows)


@given(steps, steps)
def test_different_rows_have_different_digests(first, second):
    assert (digest([first]) == digest([second])) == (first == second)


def test_the_digest_sees_values_swapped_between_rows_columns_or_positions():
    rows = [{"episode": "a", "reply": "b", "actions": ["x", "y"]}, {"episode": "c", "reply": "d"}]
    altered = [
        [rows[0] | {"reply": "d"}, rows[1] | {"reply": "b"}],
        [rows[0] | {"episode": "b", "reply": "a"}, rows[1]],
        [rows[0] | {"actions": ["y", "x"]}, rows[1]],
        [*rows, rows[1]],
    ]
    assert len({digest(version) for version in [rows, *altered]}) == 5


def commit(log, *episodes):
    writer = ShardWriter(log.url, BLOCK, 1)
    for episode in episodes:
        writer.add("steps", {"episode": episode})
    return log.commit(Manifest(stage="explore", shards=writer.close(), blocks=[BLOCK]))


def test_a_writer_splits_large_tables_and_commits_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 1000)
    log = Log(str(tmp_path))
    commit(log, "first")
    writer = ShardWriter(log.url, BLOCK, 1)
    for i in range(10):
        writer.add("frames", {"frame": str(i), "bytes": bytes(400)}, 400)
    written = writer.close()
    assert len(written) > 2 and len(read_table("frames", written)) == 10
    assert Log.open(log.url).rows["frames"] == 0


def test_of_two_writers_one_wins_and_the_other_adopts_its_manifest(tmp_path):
    first, second = Log(str(tmp_path)), Log(str(tmp_path))
    assert commit(first, "a") and not commit(second, "b")
    assert second.digest == first.digest
    assert commit(second, "c")
    first.announce("a stale head")
    assert Log.open(first.url).rows["steps"] == 2


def test_a_damaged_shard_is_named(tmp_path):
    log = Log(str(tmp_path))
    commit(log, "a")
    [shard] = log.shards("steps")
    data = Path(shard.url).read_bytes()
    for damaged in (data[:-1], data[:9] + bytes([data[9] ^ 1]) + data[10:]):
        Path(shard.url).write_bytes(damaged)
        with pytest.raises(CorruptRunError, match=shard.path):
            read_shard(shard)


@pytest.mark.parametrize("number", [0, 1])
def test_an_altered_or_missing_manifest_is_named(tmp_path, number):
    log = Log(str(tmp_path))
    commit(log, "a"), commit(log, "b")
    path = tmp_path / f"manifests/00000{number}.json"
    path.write_text(path.read_text().replace('"rows":1', '"rows":2'))
    with pytest.raises(CorruptRunError, match=f"{path.name} does not match"):
        Log.open(log.url)
    path.unlink()
    with pytest.raises(CorruptRunError, match=f"{path.name} is missing"):
        Log.open(log.url)


def test_a_manifest_leads_nowhere_but_into_its_run_and_its_sources(tmp_path):
    other = Log(str(tmp_path / "other"))
    commit(other, "private")
    stolen = other.shards("steps")[0].model_dump()

    def forged(name, **manifest):
        (tmp_path / name / "manifests").mkdir(parents=True)
        (tmp_path / name / "run.json").write_text('{"format_version": 1}')
        text = json.dumps({"stage": "explore", **manifest})
        (tmp_path / name / "manifests/000000.json").write_text(text)
        return Log.open(str(tmp_path / name))

    with pytest.raises(CorruptRunError, match="path"):
        forged("by-path", shards=[stolen | {"path": f"../other/{stolen['path']}"}])
    assert (
        forged("by-root", shards=[stolen | {"root": other.url}]).shards("steps")[0].root
        != other.url
    )
    with pytest.raises(CorruptRunError, match="cannot start from"):
        forged("by-source", sources=[Source.model_dump(other.as_source())])


def test_a_newer_format_and_a_folder_without_a_run_are_refused(tmp_path):
    with pytest.raises(InputError, match="there is no run"):
        Log.open(str(tmp_path))
    (tmp_path / "run.json").write_text('{"format_version": 3, "manifests": "reshaped"}')
    with pytest.raises(InputError, match=r"format version 3.*upgrade"):
        Log.open(str(tmp_path))
