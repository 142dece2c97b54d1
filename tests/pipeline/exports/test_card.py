"""Exports as published datasets."""

import shutil

import pytest

import worldloom
from tests.needs import library
from tests.runs import make_run
from worldloom import pipeline

LEVEL = "######\n#@ $.#\n#    #\n######\n"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my runs")
    (folder / "warehouse.txt").write_text(LEVEL)
    boxes = {"kind": "sokoban", "scenes": {"path": "warehouse.txt"}, "observation": "image"}
    first = make_run(folder, "first", environments={"boxes": boxes}, curriculum={"episodes": 10})
    datasets = [{"kind": "path_to_view", "samples": 12}]
    return make_run(folder, datasets=datasets, **{"from": [first.url]})


@pytest.mark.parametrize("format", ["trl", "llamafactory", "verl-sft", "jsonl", "webdataset"])
def test_a_published_export_loads_and_names_no_local_path(run, tmp_path, format, monkeypatch):
    datasets, where = library("datasets"), "answer != 'A'"
    keys = {"where": where, "round": "latest", "licence": "CC-BY-4.0", "credits": ["By a lab"]}
    pipeline.export(run, format, tmp_path / "export", **keys)
    folder = shutil.move(tmp_path / "export", tmp_path / "published")
    loaded = datasets.load_dataset(str(folder), cache_dir=str(tmp_path / "cache"))
    assert 0 < len(loaded["train"]) == worldloom.Loader(run, 1, where=where).rows < 12
    card = library("huggingface_hub").DatasetCard.load(folder / "README.md")
    assert card.data.license == "cc-by-4.0"
    for part in ("- By a lab", "apply: warehouse", "`path_to_view`: **", "kind: sokoban"):
        assert part in card.text
    for file in filter(lambda path: path.is_file(), folder.rglob("*")):
        assert b"my runs" not in file.read_bytes() and b"my_runs" not in file.read_bytes()
