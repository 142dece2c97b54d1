"""The readers of docs/guides/export.md, run as they are written there."""

import json
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import worldloom
from tests.isolation import isolated
from tests.needs import ROOT, library
from tests.pipeline.exports.awkward import STORED, run_of, turns_of
from tests.runs import LAKES, environment, make_run, rows
from worldloom.storage.tables import TABLES

MANUAL = (ROOT / "docs/guides/export.md").read_text()
*_, LIBRARIES, PYARROW = re.findall(r"```python\n(.*?)```", MANUAL, re.S)
[DUCKDB] = re.findall(r"```sql\n(.*?)```", MANUAL, re.S)
ON_RAY = """
import json, sys, ray
ray.init(address="local", num_cpus=1, include_dashboard=False, _node_ip_address="127.0.0.1",
         object_store_memory=100 << 20)
{example}
on_s3 = worldloom.open(sys.argv[1]).to_ray().take_all()
found = dict(
    edges=sorted([row["source"], row["action"], row["target"]] for row in edges.take_all()),
    images={{row["id"]: len(row["images"]) for row in on_s3}},
    datasets=sorted(set(samples["dataset"])),
    steps=sum(1 for _ in streamed),
)
json.dump(found, open("found.json", "w"))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Has a run that was moved, and that inherits some shards and has retired others."""
    folder = tmp_path_factory.mktemp("readers")
    curriculum = {"rounds": 1, "episodes": 16}
    sources = [
        make_run(
            folder,
            f"source-{seed}",
            seed=seed,
            environments={"lakes": {**LAKES, "seed": 0}},
            agent="random",
            curriculum=curriculum,
        ).url
        for seed in (1, 2)
    ]
    environments = {"more": {**LAKES, "size": 5}}
    datasets = [{"kind": kind, "samples": 8} for kind in ("path_to_view", "view_to_path")]
    keys = {"from": sources, "curriculum": curriculum, "datasets": datasets}
    made = make_run(folder, environments=environments, agent="random", **keys)
    assert any(manifest.retired for manifest in made.log.manifests)
    (folder / "runs").mkdir()
    moved = Path(made.url).rename(folder / "runs/quickstart")
    committed = next(moved.glob("data/nodes/*.parquet"))
    shutil.copy(committed, committed.with_name("0123.parquet"))  # as from a task that was killed
    return folder


@pytest.fixture
def run(folder, monkeypatch):
    monkeypatch.chdir(folder)
    return worldloom.open("runs/quickstart")


@pytest.fixture
def datasets(tmp_path, monkeypatch):
    datasets = library("datasets")
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    return datasets


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("table", ["nodes", "edges", "samples"])
def test_duckdb_and_pyarrow_read_just_the_committed_rows(run, table):
    stored = run.table(table).to_table()
    exec(PYARROW.replace("nodes", table), names := {})
    assert Counter(map(str, names[table].to_table().to_pylist())) == Counter(
        map(str, stored.to_pylist())
    )
    counted = library("duckdb").connect().execute(DUCKDB.replace("nodes", table)).fetchall()
    assert dict(counted) == Counter(stored["scene"].to_pylist())


@pytest.mark.slow
def test_the_example_runs_and_ray_reads_folders_sources_and_s3(run, folder, bucket, tmp_path):
    library("ray.data")
    if not isolated():
        pytest.skip("needs a network namespace to keep Ray in")
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray asks which cloud this is
    command = [sys.executable, "-c", ON_RAY.format(example=LIBRARIES), run_of(f"{bucket}/a=1").url]
    subprocess.run(command, env=environment(HOME=str(tmp_path), HF_HOME=str(tmp_path)), check=True)
    assert json.loads((folder / "found.json").read_text()) == {
        "edges": sorted(
            [row["source"], row["action"], row["target"]] for row in rows(run, "edges")
        ),
        "images": {id: len(widths) for id, (_, widths) in STORED.items()},
        "datasets": ["path_to_view"],
        "steps": sum(row["turns"] for row in rows(run, "episodes") if row["split"] == "test"),
    }


@pytest.mark.parametrize("streaming", [False, True])
def test_huggingface_decodes_the_images_of_the_train_split(datasets, bucket, streaming):
    samples = run_of(f"{bucket}/run").to_huggingface(streaming=streaming)
    assert isinstance(samples.features["images"].feature, datasets.Image)
    found = {r["id"]: (turns_of(r["messages"]), [i.width for i in r["images"]]) for r in samples}
    assert found == STORED


def test_huggingface_reads_every_table(datasets, run):
    for table in TABLES:
        if count := run.table(table).count_rows():
            assert len(run.to_huggingface(table, split=None)) == count
    rewards = [row["rewards"] for row in run.to_huggingface("steps", split=None)]
    found = [[(part["key"], part["value"]) for part in step] for step in rewards]
    assert sorted(found) == sorted(row["rewards"] for row in rows(run, "steps"))


def test_huggingface_does_not_serve_a_stale_cache(datasets, tmp_path):
    assert len(run_of(tmp_path / "run", {"none": STORED["none"]}).to_huggingface()) == 1
    assert len(run_of(tmp_path / "run", {"one": STORED["one"]}).to_huggingface()) == 2


def test_a_wrong_table_or_filter_is_named(run):
    with pytest.raises(worldloom.InputError, match="did you mean 'edges'"):
        run.to_ray("edge")
    with pytest.raises(worldloom.InputError, match="did you mean 'path_to_view'"):
        run.to_huggingface(dataset="path_to_veiw")
