import json
import signal
import subprocess
import sys

import pytest

from tests.pipeline.exports.awkward import with_recipe
from tests.runs import cli, environment
from tests.storage.loader.made_runs import add_samples
from worldloom import InputError, WorldloomError
from worldloom.pipeline import export
from worldloom.pipeline.exports import FORMATS
from worldloom.pipeline.exports.destination import Destination
from worldloom.storage.files import Store

KILLED_EXPORT = """
import os, signal, sys, worldloom
from worldloom.pipeline import export
from worldloom.storage.files import Store

run, to, method, calls = sys.argv[1:]
real, left = getattr(Store, method), int(calls)
def then_die(*arguments):
    global left
    real(*arguments)
    if (left := left - 1) == 0:
        os.kill(os.getpid(), signal.SIGKILL)
setattr(Store, method, then_die)
export(worldloom.open(run), "llamafactory", to, file_bytes=1, overwrite=True)
"""
PEAK_MEMORY = """
import re, sys, worldloom
from worldloom.pipeline import export
export(worldloom.open(sys.argv[1]), "verl-sft", sys.argv[2], file_bytes=8 << 20)
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path):
    root = request.getfixturevalue("bucket") if request.param == "s3" else tmp_path
    return Store(f"{root}/sft [1]")


def contents(store):
    return {name: store.read(name) for name in store.names()}


def test_the_command_filters_and_keeps_splits_apart(tmp_path):
    run, out = tmp_path / "run", tmp_path / "out"
    wanted = {
        "train": add_samples(run, [3, 2], "views", round=2),
        "test": add_samples(run, [2], "views", round=2, split="test"),
    }
    add_samples(run, [4], "views", round=1)
    add_samples(run, [4], "plans", round=2)
    add_samples(run, [4], "views", round=2, environment="lakes")
    add_samples(run, [4], "views", round=2, split="validation")
    with_recipe(run)
    filters = [
        "--split=train",
        "--split=test",
        "--dataset=views",
        "--round=2",
        "--environment=rooms",
    ]
    done = cli("export", run, "--format", "jsonl", "--to", out, *filters)
    assert done.stdout == f"Exported 5 train, 2 test samples to {out} as jsonl.\n"
    for split, ids in wanted.items():
        lines = (out / split / "part-00000.jsonl").read_text().splitlines()
        assert sorted(json.loads(line)["id"] for line in lines) == ids


def test_the_help_names_every_format():
    words = cli("export", "--help").stdout.replace("-\n", "-").replace(" ", "")
    assert [name for name in FORMATS if name not in words] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"format": "verl"}, "there is no format 'verl'; did you mean 'verl-"),
        ({"dataset": "awkwar"}, "did you mean 'awkward'"),
        ({"split": "test"}, r"no samples in .* have split in \['test'\]; those there have"),
        ({"round": 0}, r"round in \[0\]"),
    ],
)
def test_a_wrong_or_empty_selection_writes_nothing(awkward, tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        export(awkward, **{"format": "trl", "to": tmp_path / "out", **arguments})
    assert not (tmp_path / "out").exists()


def test_an_export_is_replaced_only_on_request_and_then_whole(awkward, store):
    export(awkward, "trl", store.url, split=["train", "validation"], file_bytes=1)
    before = contents(store)
    with pytest.raises(InputError, match="add --overwrite"):
        export(awkward, "jsonl", store.url)
    assert contents(store) == before
    record = export(awkward, "jsonl", store.url, overwrite=True)
    assert store.names() == ["README.md", "export.json", "train/part-00000.jsonl"]
    assert json.loads(store.read("export.json")) == record | {"run": "run"}  # with no location
    assert (record["complete"], record["samples"]) == (True, {"train": 4})


@pytest.mark.parametrize(
    "name", ["notes.txt", ".git/HEAD", "train/mine.jsonl", "export.json", ".unfinished/mine"]
)
@pytest.mark.parametrize("over_an_export", [False, True])
def test_other_files_are_never_touched_or_mixed_with(awkward, store, name, over_an_export):
    if over_an_export:
        export(awkward, "jsonl", store.url)
    store.put(name, b'{"mine": true}')
    before = contents(store)
    with pytest.raises(InputError, match="is no part of an export"):
        export(awkward, "jsonl", store.url, overwrite=True)
    assert contents(store) == before


def test_an_exported_file_that_the_user_edited_is_not_replaced(awkward, store):
    export(awkward, "trl", store.url)
    store.put("README.md", store.read("README.md").replace(b"Licence", b"License"))
    before = contents(store)
    with pytest.raises(InputError, match=r"README\.md has changed since it was exported"):
        export(awkward, "trl", store.url, overwrite=True)
    assert contents(store) == before


def test_another_programs_list_of_files_is_no_earlier_export(awkward, store):
    store.put("export.json", b'{"complete": true, "files": ["thesis.txt"]}')
    store.put("thesis.txt", b"mine")
    before = contents(store)
    with pytest.raises(InputError, match="is no part of an export"):
        export(awkward, "jsonl", store.url, overwrite=True)
    assert contents(store) == before


def test_a_file_that_appears_during_an_export_is_not_replaced(store):
    destination = Destination(store.url)
    destination.claim(overwrite=False)
    destination.put("README.md", b"exported")
    store.put("README.md", b"mine")
    with pytest.raises(InputError, match="has appeared during the export"):
        destination.publish({})
    assert store.read("README.md") == b"mine"


def test_no_file_is_written_outside_the_destination(tmp_path):
    with pytest.raises(InputError, match="cannot be a file of an export"):
        Destination(str(tmp_path / "out")).put("../../../view.png", b"exported")


def test_a_file_is_no_destination(awkward, tmp_path):
    (tmp_path / "sft").write_text("mine")
    with pytest.raises(InputError, match="sft is a file"):
        export(awkward, "jsonl", tmp_path / "sft")
    assert (tmp_path / "sft").read_text() == "mine"


@pytest.mark.parametrize(("method", "calls"), [("put", 4), ("move", 1)])
def test_a_killed_export_says_so_and_is_simply_run_again(awkward, store, method, calls):
    export(awkward, "llamafactory", store.url, file_bytes=1)
    whole = contents(store)
    command = [sys.executable, "-c", KILLED_EXPORT, awkward.url, store.url, method, str(calls)]
    assert subprocess.run(command, env=environment()).returncode == -signal.SIGKILL

    assert json.loads(store.read("export.json"))["complete"] is False
    visible = [name for name in store.names() if not name.startswith(".")]
    assert "dataset_info.json" not in visible
    assert method == "move" or visible == ["export.json"]
    export(awkward, "llamafactory", store.url, file_bytes=1)
    assert contents(store) == whole


def test_an_export_that_was_overtaken_fails_and_spoils_nothing(awkward, store):
    slow = Destination(store.url)
    slow.claim(overwrite=False)
    slow.put("train/part-00000.tar", b"slow")
    export(awkward, "jsonl", store.url)
    before = contents(store)
    with pytest.raises(WorldloomError, match="another export"):
        slow.publish({})
    assert contents(store) == before


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.slow
def test_memory_does_not_grow_with_the_run(tmp_path):
    def peak(shards):
        run = tmp_path / f"run-{shards}"
        add_samples(run, [160] * shards, image_bytes=100_000)
        assert with_recipe(run).table("samples").count_rows() == 160 * shards
        command = [sys.executable, "-c", PEAK_MEMORY, run, tmp_path / f"out-{shards}"]
        return int(subprocess.check_output(command)) << 10

    assert peak(28) - peak(12) < 80e6  # for 256 MB more of images
