"""docs/reference/format.md is complete, and its code reads a run as Worldloom does."""

import re

import pyarrow.parquet as pq
import pytest

from tests.needs import ROOT
from tests.runs import LAKES, ROOMS, make_run
from tests.storage.loader.made_runs import writer
from worldloom.storage import records
from worldloom.storage.log import Log
from worldloom.storage.tables import EVALUATION_TABLES, SCHEMAS, TABLES

SPECIFICATION = (ROOT / "docs/reference/format.md").read_text()
SECTIONS = dict(re.findall(r"^#+ (.*?)\n(.*?)(?=^#|\Z)", SPECIFICATION, re.S | re.M))
RECORDS = {
    "The head": records.Head,
    "Manifests": records.Manifest,
    "Task records": records.WorkRecord,
    "Blocks": records.Block,
    "Inputs": records.Input,
    "Shards": records.Shard,
    "Starting from other runs": records.Source,
}


def described(section):
    """The names in the first column of a section's first table."""
    table = re.search(r"(^\|.*\n)+", SECTIONS[section], re.M)[0]
    return set(re.findall(r"`(\w+)`", "".join(line.split("|")[1] for line in table.splitlines())))


@pytest.mark.parametrize("section", RECORDS)
def test_every_field_is_specified(section):
    fields = {name for name, field in RECORDS[section].model_fields.items() if not field.exclude}
    shared = described("Task records") if section == "Manifests" else set()
    assert described(section) | shared == fields


@pytest.mark.parametrize("table", SCHEMAS)
def test_every_column_is_specified(table):
    if like := {own: other for other, own in EVALUATION_TABLES.items()}.get(table):
        added = described(table) if table in SECTIONS else set()
        assert described(like) | added == set(SCHEMAS[table].names)
    elif table in TABLES:
        assert described(table) == set(SCHEMAS[table].names)
    else:
        columns = ", ".join(f"`{name}`" for name in SCHEMAS[table].names)
        assert f"| `{table}` | {columns} |" in SECTIONS["Indexes"]


def test_its_code_finds_the_same_shards_and_digest(tmp_path):
    exec("".join(re.findall(r"```python\n(.*?)```", SPECIFICATION, re.S)), code := {})
    rooms = ROOMS | {"scenes": {"procedural": 1}, "image": {"size": 32}}
    common = {
        "agent": "random",
        "curriculum": {"rounds": 2, "episodes": 8},
        "datasets": [{"kind": "view_to_path", "samples": 4}],
    }
    lakes = {"lakes": LAKES | {"seed": 0}}
    sources = [make_run(tmp_path, f"s{n}", seed=n, environments=lakes, **common) for n in (1, 2)]
    common["from"] = [source.url for source in sources]
    run = make_run(tmp_path, environments={"rooms": rooms}, **common)
    assert any(manifest.retired for manifest in run.log.manifests)

    shards = {f"{s['root']}/{s['path']}": s for s in code["current_shards"](run.url).values()}
    assert set(shards) == {shard.url for shard in run.log.all_shards()}
    hashes = (
        code["row_hash"](shard["table"], row)
        for url, shard in shards.items()
        if shard["table"] in TABLES
        for row in pq.read_table(url).to_pylist()
    )
    assert f"{sum(hashes) % 2**64:016x}" == run.digest


def test_a_shard_that_is_retired_and_written_again_stays(tmp_path):
    def nodes(*names):
        shard = writer(tmp_path, "block")
        for name in names:
            shard.add("nodes", {"node": name})
        return shard.close()

    log, old, new = Log(str(tmp_path)), nodes("a") + nodes("b"), nodes("a") + nodes("b", "c")
    log.commit(records.Manifest(stage="graph", shards=old))
    log.commit(records.Manifest(stage="graph", shards=new, retired=[s.path for s in old]))
    assert log.shards("nodes") == new
