"""A run that the first release wrote. Whatever fails here fails for users' runs too.

Mend the code, and never the run.
"""

import json
import shutil
from contextlib import nullcontext
from pathlib import Path

import pyarrow as pa
import pytest

import worldloom
from tests.runs import InProcess, make_run, rows
from worldloom import pipeline
from worldloom.engines.local import Local
from worldloom.pipeline.exports import FORMATS
from worldloom.pipeline.preflight.plan import checked_plan
from worldloom.report import write_report
from worldloom.storage.tables import SCHEMAS, TABLES

STORED = Path(__file__).with_name("format-1")
DIGEST = "614bf171fe20a229"
ROWS = {
    "scenes": 3,
    "instances": 6,
    "episodes": 28,
    "steps": 99,
    "sequences": 58,
    "frames": 48,
    "nodes": 48,
    "edges": 128,
    "graphs": 5,
    "samples": 9,
    "trajectories": 14,
    "faults": 4,
    "decisions": 2,
    "metrics": 7,
    "evaluation_episodes": 2,
    "evaluation_steps": 5,
    "evaluation_frames": 6,
}
STATUS_KEYS = """
    name url complete digest last_sign_of_life activity planned_rounds stopped from tables rounds
    collapses samples stop_reasons pictures renderers shortfalls skipped set_aside dropped import
    changes
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(Local, "start", lambda *given: nullcontext(InProcess()))
    return shutil.copytree(STORED, tmp_path / "run")


@pytest.fixture(params=["as they are", "with a column more"])
def tables(request, monkeypatch):
    """A later release may add columns, which this run then lacks."""
    for name in ROWS if request.param == "with a column more" else ():
        wider = TABLES[name].append(pa.field("later", pa.string()))
        monkeypatch.setitem(TABLES, name, wider)
        monkeypatch.setitem(SCHEMAS, name, wider)


def test_it_opens(folder, tables):
    run = worldloom.open(folder)
    status = run.status()
    assert (run.digest, status["complete"]) == (DIGEST, True)
    assert {name: len(rows(run, name)) for name in ROWS} == ROWS
    assert set(STATUS_KEYS.split()) <= set(status)
    assert [found["horizons"]["lakes"] for found in status["rounds"]] == [4, 6]


def test_every_row_of_it_replays(folder, tables):
    findings = pipeline.verify(folder)
    assert not findings.problems and not findings.reasons
    for table in ("episodes", "evaluation_episodes", "samples", "trajectories", "edges"):
        assert findings.rows[table, "replayed"] == ROWS[table]


@pytest.mark.parametrize("table", ["samples", "trajectories", "instances", "episodes", "edges"])
def test_it_loads(folder, tables, table):
    name = "transitions" if table == "edges" else table
    loaded = [row for [row] in worldloom.Loader(folder, 1, table=name, split=None, decode=True)]
    assert len(loaded) == ROWS[table] and set(TABLES[table].names) <= set(loaded[0])


@pytest.mark.parametrize("format", FORMATS)
def test_it_exports(folder, tmp_path, format):
    chosen = {"environment": "rooms", "split": "train"}
    told = pipeline.export(folder, format, tmp_path / "out", **chosen)
    stored = rows(worldloom.open(folder), table := FORMATS[format].table)
    assert told[table] == {"train": sum(chosen.items() <= row.items() for row in stored)}
    assert json.loads((tmp_path / "out/export.json").read_text())["digest"] == DIGEST


def test_it_has_a_report(folder, tables):
    page = Path(write_report([folder])).read_text(encoding="utf-8")
    assert DIGEST in page and all(
        row["id"] in page for row in rows(worldloom.open(folder), "samples")
    )


def test_it_gives_its_weights(folder):
    assert [file.name for file in worldloom.open(folder).weights().iterdir()] == [
        "model.safetensors"
    ]


def test_its_recipe_still_loads_and_asks_for_nothing_more(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("STORED_RUN", str(folder))
    (tmp_path / "stored.yaml").write_text(json.dumps(worldloom.open(folder).recipe))
    plan = checked_plan(pipeline.load_recipe(tmp_path / "stored.yaml"))
    assert not plan.changed and not plan.schedule.pending()


def test_a_new_run_starts_from_it(folder, tmp_path):
    keys = {"from": [str(folder)], "datasets": [{"kind": "view_distance", "samples": 2}]}
    run = make_run(tmp_path, agent="random", curriculum={"episodes": 4, "horizon": 2}, **keys)
    assert rows(run, "samples") and len(rows(run, "episodes")) > ROWS["episodes"]
    assert pipeline.verify(run.url).ok


@pytest.mark.parametrize(
    "use",
    [
        worldloom.open,
        pipeline.verify,
        lambda run: worldloom.Loader(run, 1),
        lambda run: pipeline.export(run, "jsonl", run.parent / "out"),
        lambda run: write_report([run]),
        lambda run: make_run(run.parent, **{"from": [str(run)]}),
        lambda run: make_run(run.parent, "run", environments={"lakes": "frozenlake"}),
    ],
    ids=["open", "verify", "load", "export", "report", "from", "resume"],
)
def test_a_newer_format_is_refused_and_left_alone(folder, use):
    def contents():
        return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}

    head = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(head | {"format_version": 3}))
    before = contents()
    with pytest.raises(worldloom.InputError, match=r"newer Worldloom.* version 3.*upgrade"):
        use(folder)
    assert contents() == before
