import re
import subprocess
import sys

import pytest

import worldloom
from tests.needs import ROOT, library

TRAINER, *EXAMPLES = re.findall(
    r"```python\n(.*?)```", (ROOT / "docs/reference/loader.md").read_text(), re.S
)
SMALLER = [
    "environments.rooms.scenes={procedural: 2}",
    "environments.rooms.image.size=32",
    "curriculum.rounds=2",
    "curriculum.episodes=20",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Where a user has run the quickstart."""
    folder = tmp_path_factory.mktemp("quickstart")
    command = [sys.executable, "-c", "from worldloom.cli import main; main()", "run", "quickstart"]
    settings = [word for setting in SMALLER for word in ("--set", setting)]
    subprocess.run([*command, "--workers", "1", *settings], cwd=folder, check=True)
    return folder


def test_the_trainer_ends_with_the_same_weights_when_it_is_interrupted(folder, monkeypatch):
    torch = library("torch")
    assert len([line for line in TRAINER.splitlines() if line]) <= 15
    monkeypatch.chdir(folder)

    def train():
        torch.manual_seed(0)
        exec(TRAINER, names := {})
        return names["model"][-1].weight

    def save_and_stop(state, path, save=torch.save):
        save(state, path)
        if state["loader"]["step"] == 2:
            raise KeyboardInterrupt

    unbroken = train()
    (folder / "last.pt").unlink()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(torch, "save", save_and_stop)
        train()
    assert not torch.equal(torch.load("last.pt")["model"]["2.weight"], unbroken)
    assert torch.equal(train(), unbroken)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_other_examples_run(folder):
    run = str(folder / "runs/quickstart")
    for example in EXAMPLES:
        exec(
            example,
            {"worldloom": worldloom, "torch": library("torch"), "run": run, "other_run": f"{run}/"},
        )


def test_every_table_of_a_real_run_is_read_whole(folder):
    run = worldloom.open(folder / "runs/quickstart")

    def read(table):
        loader = worldloom.Loader(run.url, 50, table=table, split=None, drop_last=False)
        return [row for batch in loader for row in batch if not row["padding"]]

    episodes, transitions = read("episodes"), read("transitions")
    assert len(read("samples")) == run.table("samples").count_rows()
    assert len(read("instances")) == run.table("instances").count_rows()
    assert sum(len(row["steps"]) for row in episodes) == run.table("steps").count_rows()
    for part in (part for row in episodes for part in (row, *row["steps"])):
        assert len(part["images"]) == (part["observation"] or "").count("<image>")
    assert len(transitions) == run.table("edges").count_rows()
    edge = next(row for row in transitions if row["frame"])
    frame = edge["frame"]["path"]
    assert run.frames(edge["scene"], [frame]) == {frame: edge["frame"]["bytes"]}
