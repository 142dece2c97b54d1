"""Verification against a forger who recomputes every checksum."""

import hashlib
import json
import shutil
from pathlib import Path

import pyarrow as pa
import pytest

from tests.needs import opengl
from tests.runs import LAKES, ROOMS, cli, make_run, rows
from worldloom.core.seeds import content_hash
from worldloom.pipeline import verify
from worldloom.storage.log import Log
from worldloom.storage.shards import ShardWriter, read_shard


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    kinds = ("path_to_view", "view_to_path", "view_distance", "view_planning")
    return make_run(
        tmp_path_factory.mktemp("verify"),
        environments={
            "rooms": ROOMS | {"scenes": {"procedural": 1}},
            "lakes": LAKES | {"scenes": {"procedural": 1}},
        },
        curriculum={"episodes": 16},
        datasets=[{"kind": kind, "samples": 8} for kind in kinds],
    )


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original.url, tmp_path / "run")


def forge(run, table, change, environment="rooms", dataset=None):
    """Change the rows of a table's shards, and make all records and checksums agree."""
    log, replacements = Log.open(str(run)), {}
    for shard in log.shards(table):
        if shard.environment == environment and dataset in (None, shard.dataset):
            stored = read_shard(shard)
            rows = stored.to_pylist()
            change(rows)
            writer = ShardWriter(log.url, log.blocks[shard.block], shard.round, shard.dataset)
            writer.write(table, pa.Table.from_pylist(rows, stored.schema))
            replacements[shard.path] = writer.close()[0].model_dump()
    assert replacements
    previous = ""
    for path in sorted(run.glob("manifests/*.json")):
        manifest = json.loads(path.read_text()) | {"previous": previous}
        manifest["shards"] = [replacements.get(s["path"], s) for s in manifest.get("shards", [])]
        path.write_text(json.dumps(manifest))
        previous = hashlib.sha256(path.read_bytes()).hexdigest()
    head = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(head | {"sha256": previous}))
    return rows


def swap(*columns):
    def change(rows):
        other = next(row for row in rows if row[columns[0]] != rows[0][columns[0]])
        for column in columns:
            rows[0][column], other[column] = other[column], rows[0][column]

    return change


def problems(run):
    return "\n".join(verify(run, workers=1).problems)


def test_an_honest_copy_passes_even_with_its_checksums_recomputed(run):
    forge(run, "samples", lambda rows: rows.reverse())
    done = cli("verify", run)
    assert done.returncode == 0 and "is verified" in done.stdout


def test_one_altered_byte_names_its_shard(run):
    path = Path(Log.open(str(run)).shards("frames")[0].url)
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    done = cli("verify", run)
    assert done.returncode == 1 and path.name in done.stderr and "Traceback" not in done.stderr


def relabel(rows):
    """Another answer, in the column and in the message alike."""
    row = rows[0]
    other = {"A": "B", "1": "2"}.get(row["answer"], "A" if row["options"] else "1")
    row["messages"][-1]["content"] = f"<action>answer({other})</action>"
    row["answer"] = other


@pytest.mark.parametrize(
    ("dataset", "change"),
    [
        ("path_to_view", relabel),
        ("view_to_path", relabel),
        ("view_distance", relabel),
        ("view_planning", swap("answer")),
        ("view_planning", swap("messages")),
        ("path_to_view", lambda rows: rows[0]["images"].reverse()),
    ],
)
def test_a_swapped_answer_or_image_names_its_sample(run, dataset, change):
    rows = forge(run, "samples", change, dataset=dataset)
    assert f"sample {rows[0]['id']}" in problems(run)


@pytest.mark.parametrize("environment", ["rooms", "lakes"])
def test_a_swapped_edge_is_named(run, environment):
    rows = forge(run, "edges", swap("source"), environment)
    assert f"edge {rows[0]['source']} {rows[0]['action']}" in problems(run)


def test_a_node_with_anothers_frame_is_named(run):
    rows = forge(run, "nodes", swap("frame"))
    assert f"node {rows[0]['node']}: its frame is another view's" in problems(run)


def swap_frames(run, first, second):
    other = {first: second, second: first}

    def exchange(rows):
        for row in rows:
            if "frame" in row:
                row["frame"] = other.get(row["frame"], row["frame"])
            else:
                row["frames"] = [other.get(frame, frame) for frame in row["frames"]]

    for table in ("nodes", "steps", "episodes", "picture_index", "found_pictures"):
        forge(run, table, exchange)


def test_frames_swapped_in_every_table_are_caught_by_drawing_them_again(run):
    names = [row["frame"] for row in read_shard(Log.open(str(run)).shards("frames")[0]).to_pylist()]
    swap_frames(run, names[3], names[-1])
    assert f"frame {names[3]} of image" in problems(run)


@pytest.mark.slow
def test_what_opengl_draws_a_little_differently_is_no_failure_but_a_swapped_frame_is(tmp_path):
    opengl()
    rooms = {"kind": "views", "scenes": {"procedural": 1}, "image": {"size": 32}}
    keys = {"environments": {"rooms": rooms}, "curriculum": {"episodes": 30, "horizon": 8}}
    made = make_run(tmp_path, "gl", render={"backend": "gl"}, **keys)
    heir = make_run(tmp_path, "heir", datasets=["path_to_view"], **{"from": made.url})
    for found in (verify(made.url, workers=1), verify(heir.url, workers=1)):
        assert found.ok and "OpenGL" in found.reasons.pop()
        assert 0 < found.rows["frames", "not replayable"] < found.rows["frames", "replayed"]

    first, *_, last = (row["frame"] for row in rows(made, "nodes") if not row["flaw"])
    swap_frames(tmp_path / "gl", first, last)
    assert f"frame {first} of image" in problems(made.url)


def test_a_close_up_that_is_passed_off_as_usable_is_named(run):
    def clear_flaws(rows):
        for row in rows:
            row["flaw"] = None

    for table in ("nodes", "picture_index"):
        forge(run, table, clear_flaws)
    assert "its flaw is close_up, not None" in problems(run)


def test_swapped_frame_bytes_are_named(run):
    rows = forge(run, "frames", swap("bytes"))
    assert content_hash(rows[0]["bytes"]) != rows[0]["frame"]
    assert f"frame {rows[0]['frame']} in" in problems(run)


def test_a_flattered_episode_and_a_moved_scene_are_named(run):
    rows = forge(run, "episodes", lambda rows: rows[0].update(success=not rows[0]["success"]))
    forge(run, "scenes", lambda rows: rows[0].update(split="test"), "lakes")
    found = problems(run)
    assert f"episode {rows[0]['episode']}" in found and "rows of another split" in found
