import tempfile

import pytest

from worldloom.storage import shards
from worldloom.storage.files import Store


@pytest.fixture(autouse=True)
def own_temporary_folder(tmp_path_factory, monkeypatch):
    """The Loader's default cache lies there, and must not carry over between tests."""
    monkeypatch.setenv("TMPDIR", str(tmp_path_factory.mktemp("tmp")))
    monkeypatch.setattr(tempfile, "tempdir", None)


@pytest.fixture
def small_groups(monkeypatch):
    """Row groups of a few rows, so that small shards have several."""
    monkeypatch.setattr(shards, "_SMALL_GROUP_BYTES", 1000)


@pytest.fixture
def downloaded(tmp_path_factory, monkeypatch):
    """Tells how many bytes of shards this process and its forks have read since it last told."""
    tally, read_range = tmp_path_factory.mktemp("tally") / "bytes", Store.read_range

    def counted(*arguments):
        data = read_range(*arguments)
        with tally.open("a") as file:
            file.write(f"{len(data)}\n")
        return data

    def total():
        counts = tally.read_text().split()
        tally.write_text("")
        return sum(map(int, counts))

    tally.touch()
    monkeypatch.setattr(Store, "read_range", counted)
    return total
