"""Each recipe in the manual is valid, and is planned unless it needs the reader's own files."""

import json
import re

import pytest
from ruamel.yaml import YAML

from tests.docs.pages import examples, save_files
from tests.runs import make_run, rows
from worldloom.pipeline import load_recipe
from worldloom.pipeline.preflight.plan import checked_plan

OTHER_PROGRAMS = {"dataset_dir", "env_registry", "envs"}  # LLaMA-Factory's and VAGEN's keys
READERS_OWN = re.compile(r"\b(path|from|files): |gs://|kind: openenv")


@pytest.mark.parametrize("example", examples("yaml"), ids=str)
def test_it_is_accepted(example, tmp_path):
    keys = YAML(typ="safe").load(example.text)
    if OTHER_PROGRAMS & set(keys):
        assert example.page in ("docs/guides/export.md", "docs/guides/rl-loops.md")
        return
    text = example.text
    if not keys.keys() & {"environments", "from"}:  # a section by itself
        text += "environments: {lakes: frozenlake}\n"
        if keys.keys() & {"diagnostics"}:
            text += "agent: {kind: openai, model: m, endpoints: [http://localhost:8000/v1]}\n"
    save_files(example.page, tmp_path)
    (tmp_path / "example.yaml").write_text(text, "utf-8")
    variables = dict.fromkeys(re.findall(r"\$\{env:(\w+)", text), json.dumps({"cookies": []}))
    loaded = load_recipe(tmp_path / "example.yaml", output=tmp_path / "run", variables=variables)
    if not READERS_OWN.search(text):
        assert checked_plan(loaded).schedule.pending()[-1].round == loaded.recipe.curriculum.rounds


@pytest.mark.slow
def test_the_guides_curricula_do_what_it_says(tmp_path):
    page = "docs/guides/curricula.md"
    save_files(page, tmp_path)
    lakes, own = (YAML(typ="safe").load(example.text) for example in examples("yaml", page))
    lakes["curriculum"]["rounds"] = 3
    reasons = {row["reason"] for row in rows(make_run(tmp_path, "a", **lakes), "decisions")}
    [shown] = examples("", page)
    assert {line.split("   ")[-1].strip() for line in shown.text.splitlines()[1:]} <= reasons
    played = make_run(tmp_path, "b", **own).status()["rounds"]
    assert [round["horizons"]["lakes"] for round in played] == [3, 6, 12]
