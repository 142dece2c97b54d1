import json
import subprocess
import sys
import tomllib

import pytest

from tests.needs import ROOT
from tests.storage.loader.made_runs import add_samples, add_walks
from worldloom.storage.loader import Loader

READ = """
import importlib.metadata, json, sys
from worldloom import Loader

run, cache, *tables = sys.argv[1:]
print(json.dumps({
    "batches": [repr(list(Loader(run, 4, table=table, cache=cache))) for table in tables],
    "installed": {each.name.lower(): each.version for each in importlib.metadata.distributions()},
    "imported": list(sys.modules),
}))
"""
TABLES = ["samples", "episodes", "transitions"]
OTHERS = {"PIL", "chardet", "jinja2", "numba", "rich", "ruamel", "scipy", "torch", "typer"}


def read_with(python, run, folder):
    command = [python, "-c", READ, run, folder / "cache", *TABLES]
    return json.loads(subprocess.check_output(command, cwd=folder, timeout=120))


def test_the_oldest_reader_dependencies_alone_give_the_same_batches(bucket, tmp_path, small_groups):
    if not (ROOT / ".tools/reader/.built").exists():
        pytest.skip("needs: make .tools/reader/.built")
    add_samples(bucket, [30, 9])
    add_walks(bucket, ["hall"], round=1, episodes=20)
    reader = read_with(ROOT / ".tools/reader/bin/python", bucket, tmp_path)

    assert reader["batches"] == [repr(list(Loader(bucket, 4, table=table))) for table in TABLES]
    assert reader["installed"].keys().isdisjoint(OTHERS | {"pillow"})
    stated = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    floors = dict(line.split(">=") for line in stated if ">=" in line)
    for name in ("cachetools", "fsspec", "numpy", "pyarrow", "pydantic", "s3fs", "tenacity"):
        assert reader["installed"][name] in (
            floors[name],
            f"{floors[name]}.0",
            f"{floors[name]}.0.0",
        )


def test_reading_imports_nothing_heavy_even_where_it_is_installed(tmp_path):
    add_samples(tmp_path, [8])
    add_walks(tmp_path, ["hall"], round=1)
    assert OTHERS.isdisjoint(read_with(sys.executable, tmp_path, tmp_path)["imported"])
