import contextlib
import json
import os
import pty
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import worldloom
from tests.runs import LAKES, cli, command, environment, write_recipe
from worldloom.render.images import decode_image

SMALL = [
    *("--set", "environments.rooms.scenes={procedural: 1}"),
    *("--set", "environments.rooms.image.size=32"),
    *("--set", "datasets.0.samples=1000"),
    *("--set", "curriculum={rounds: 2, episodes: 6, horizon: {kind: additive, min: 8, max: 9}}"),
]


@pytest.mark.slow
def test_a_new_user_goes_from_init_to_a_verified_run(tmp_path):
    assert "quickstart" in cli("recipes").stdout
    assert cli("init", "mine.yaml", cwd=tmp_path).returncode == 0
    again = cli("init", "mine.yaml", cwd=tmp_path)
    assert again.returncode == 2 and "exists" in again.stderr

    plan = json.loads(cli("plan", "mine.yaml", "--json", *SMALL, cwd=tmp_path).stdout)
    assert [(r["round"], r["horizons"]) for r in plan["rounds"]] == [
        (1, {"rooms": 8}),
        (2, {"rooms": 9}),
    ]
    assert not (tmp_path / "runs").exists()

    done = cli("run", "mine.yaml", "--workers", 1, *SMALL, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "round 2 explore: 6/6 episodes" in done.stderr and "\x1b" not in done.stderr
    assert "short of" in done.stdout and "worldloom verify runs/mine" in done.stdout
    assert decode_image((tmp_path / "runs/mine/contact-sheet.jpg").read_bytes()).std() > 10
    assert "nothing: kept" in cli("plan", "mine.yaml", *SMALL, cwd=tmp_path).stdout

    status = json.loads(cli("status", "runs/mine", "--json", cwd=tmp_path).stdout)
    assert status["complete"] and status["digest"] in done.stdout
    assert [round["metrics"]["episodes"] for round in status["rounds"]] == [6, 6]
    for name, table in status["tables"].items():
        files = [Path(file) for file in worldloom.open(tmp_path / "runs/mine").table(name).files]
        assert sum(pq.read_metadata(file).num_rows for file in files) == table["rows"]
        assert sum(file.stat().st_size for file in files) == table["bytes"]


def test_bad_input_is_one_message_and_status_2(tmp_path):
    recipe = write_recipe(tmp_path, environments={"lakes": LAKES | {"slipp": 0}})
    for arguments, message in (
        (["run", recipe], "did you mean 'slip'"),
        (["run", "quikstart"], "did you mean 'quickstart'"),
        (["run", "quickstart", "--until", "explor"], "did you mean 'explore'"),
        (["status", tmp_path], "it has no run.json; a run lies at its recipe's `output`"),
    ):
        done = cli(*arguments, cwd=tmp_path)
        assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
        assert message in done.stderr


def test_a_terminal_gets_bars_with_a_rate(tmp_path):
    recipe = write_recipe(tmp_path, environments={"lakes": LAKES}, engine="tests.runs:InProcess")
    ours, theirs = pty.openpty()
    variables = environment(TERM="xterm", COLUMNS="120", PYTHONUTF8="1")
    process = subprocess.Popen(command("run", recipe), stdout=theirs, stderr=theirs, env=variables)
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError):
        while chunk := os.read(ours, 65536):
            shown += chunk
    assert process.wait() == 0
    assert "━" in shown.decode() and "120/120 episodes" in shown.decode() and b"/s" in shown


def test_the_suggested_command_verifies_a_run_with_a_plug_in(tmp_path):
    datasets = [{"kind": "tests.own_parts:LastMove", "samples": 4}]
    lakes = {"lakes": LAKES | {"slip": 0}}
    recipe = write_recipe(tmp_path, environments=lakes, datasets=datasets)
    printed = cli("run", recipe, "--workers", 1).stdout
    [suggested] = re.findall(r"worldloom (verify [^#]+)", printed)
    assert cli(*suggested.split(), "--workers", 1).returncode == 0


def test_help_and_opening_a_run_load_no_heavy_library():
    def loaded(code):
        script = f"import sys\n{code}\nprint(*sys.modules)"
        return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())

    assert not loaded("import worldloom.cli") & {"numpy", "pyarrow", "pydantic", "numba"}
    assert not loaded("from worldloom import Run") & {
        "numba",
        "PIL",
        "scipy",
        "typer",
        "ruamel.yaml",
    }


def test_the_version_is_printed():
    done = cli("--version")
    assert (done.returncode, done.stdout) == (0, f"worldloom {version('worldloom')}\n")


def test_the_schema_is_printed_as_json():
    assert "environments" in json.loads(cli("schema").stdout)["properties"]
