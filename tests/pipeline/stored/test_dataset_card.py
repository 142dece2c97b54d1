import re
from collections import Counter
from pathlib import Path

import pyarrow
from ruamel.yaml import YAML

from tests.runs import LAKES, make_run, rows
from worldloom.core.settings import operational
from worldloom.generators.frozenlake.generator import FrozenLake

SMALL = {
    "environments": {"lakes": LAKES},
    "curriculum": {"rounds": 1, "episodes": 16},
    "datasets": [{"kind": "path_to_view", "samples": 10}],
}


class Connected(FrozenLake):
    note: str = ""
    mirror: str = ""
    token: str = operational("")


def card_of(run):
    return Path(run.url, "README.md").read_text()


def test_the_card_tells_what_the_run_holds_and_how_it_was_made(tmp_path):
    source = make_run(tmp_path, "source", **SMALL)
    run = make_run(tmp_path, datasets=SMALL["datasets"], **{"from": [source.url]})
    card = card_of(run)
    for name, table in {"episodes": "episodes", "path_to_view": "samples"}.items():
        counts = Counter(row["split"] for row in rows(run, table))
        assert counts["train"] > counts["test"] > 0
        assert f"| {name} | {counts['train']} | {counts['validation']} | {counts['test']} |" in card
    assert f"is complete, and its digest is `{run.digest}`" in card
    assert re.search(f"`{source.url}` .* `{source.digest}`", card)
    assert "`lakes`: 10 scenes" in card
    assert f"| pyarrow | {pyarrow.__version__} |" in card
    recipe = YAML(typ="safe").load(re.search(r"```yaml\n(.*?)```", card, re.S)[1])
    assert recipe["datasets"] == run.recipe["datasets"]


def test_it_follows_the_run_and_is_not_rewritten_in_vain(tmp_path):
    assert "is not complete" in card_of(make_run(tmp_path, until="explore", **SMALL))
    folder = Path(make_run(tmp_path, **SMALL).url)
    files = [folder / "README.md", *folder.glob("files/*.csv")]
    written = {file: (file.stat().st_ino, file.stat().st_mtime_ns) for file in files}
    run = make_run(tmp_path, failure_budget=0.5, **SMALL)
    assert "is complete" in card_of(run)
    assert {file: (file.stat().st_ino, file.stat().st_mtime_ns) for file in files} == written

    listed = (folder / "files/samples.csv").read_text()
    (folder / "files/samples.csv").unlink()  # as if the driver had died just after a commit
    make_run(tmp_path, **SMALL)
    assert (folder / "files/samples.csv").read_text() == listed


def test_it_holds_no_secrets(tmp_path, monkeypatch):
    monkeypatch.setenv("NOTE", "hush-variable")
    lakes = LAKES | {
        "kind": "tests.pipeline.stored.test_dataset_card:Connected",
        "note": "${env:NOTE}",
        "mirror": "https://me:hush-password@example.org/maps?signature=hush-query",
        "token": "hush-token",
    }
    card = card_of(make_run(tmp_path, until="generate", environments={"lakes": lakes}))
    assert "hush" not in card
    assert "${env:NOTE}" in card
    assert "https://example.org/maps" in card


def test_a_readme_of_the_users_is_left_alone(tmp_path):
    (tmp_path / "recipe").mkdir()
    (tmp_path / "recipe/README.md").write_text("# Mine")
    assert card_of(make_run(tmp_path, until="generate", **SMALL)) == "# Mine"


def test_rows_that_belong_to_no_split_are_counted_too(tmp_path):
    curriculum = {"episodes": 4, "stages": [{"name": "only", "rounds": 2}]}
    run = make_run(tmp_path, environments=SMALL["environments"], curriculum=curriculum)
    assert len(rows(run, "decisions")) == 2
    assert "| decisions | 0 | 0 | 0 | 2 |" in card_of(run)
