"""Every kind of part can be added with public names alone."""

import ast
import inspect
import pkgutil
from pathlib import Path

from tests import own_parts, plugins
from tests.docs.pages import save_files
from tests.runs import LAKES, make_run, rows
from tests.surface.describing import public_names
from worldloom import pipeline
from worldloom.models import Message

OWN = own_parts.__name__


def test_the_parts_import_only_public_names():
    trees = (ast.parse(Path(module.__file__).read_text()) for module in (own_parts, plugins))
    imports = [node for tree in trees for node in ast.walk(tree) if type(node) is ast.ImportFrom]
    used = {f"{node.module}.{name.name}" for node in imports for name in node.names}
    assert {name for name in used if name.startswith("worldloom")} <= set(public_names())


def test_a_run_of_such_parts_verifies(tmp_path):
    run = make_run(
        tmp_path,
        environments={"lakes": LAKES | {"scenes": {"procedural": 1}, "slip": 0}},
        agent={"kind": f"{OWN}:Wanderer", "rules": {"rewards": [f"{OWN}:Brevity"]}},
        curriculum={
            "episodes": 12,
            "group": 4,
            "horizon": f"{OWN}:Squares",
            "tasks": f"{OWN}:First",
            "filter": f"{OWN}:Best",
        },
        datasets=[{"kind": f"{OWN}:LastMove", "samples": 2}, f"{OWN}:Openings", "rl_groups"],
        train=f"{OWN}:Counting",
    )
    episodes, status = rows(run, "episodes"), run.status()
    assert len({(row["instance"], row["horizon"]) for row in episodes}) == 1
    assert episodes[0]["horizon"] == 4
    assert all("brevity" in dict(step["rewards"]) for step in rows(run, "steps"))
    made = {name: counts["train"] for name, counts in status["samples"].items()}
    assert made == {"LastMove": 2, "Openings": 12, "rl_groups": 4}
    assert status["rounds"][0]["metrics"]["loss"] == 14
    findings = pipeline.verify(run.url, trust=True, workers=1)
    assert findings.ok and findings.rows["samples", "replayed"] == 14


def test_a_model_of_ones_own_samples_and_scores():
    client, asked = own_parts.Echo(model="echo").client(), [Message("user", "Hello <|im_end|>")]
    assert client.complete(asked, seed=0).text == "Hello [|im_end|]"
    assert client.score(asked, "", ["ab", ""]) == [[-1.0, -1.0], []]


def test_every_public_class_and_function_has_its_own_docstring():
    parts = (pkgutil.resolve_name(name) for name in public_names())
    defined = [part for part in parts if inspect.isclass(part) or inspect.isfunction(part)]
    # Named tuples and dataclasses get their signature as a docstring.
    bare = [p for p in defined if not p.__doc__ or p.__doc__.startswith(f"{p.__name__}(")]
    assert defined
    assert not bare


def test_the_manuals_agent_and_dataset_kind_make_a_run_that_verifies(tmp_path, monkeypatch):
    for page in ("agent", "dataset"):
        save_files(f"docs/extending/{page}.md", tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    run = make_run(
        tmp_path,
        environments={"lakes": LAKES | {"scenes": {"procedural": 1}, "slip": 0}},
        agent={"kind": "wanderer:Wanderer", "rules": {"replies": "world_modelling"}},
        datasets=["counting:CountSteps"],
    )
    samples = rows(run, "samples")
    assert samples
    assert all(sample["answer"] == str(len(sample["actions"])) for sample in samples)
    assert pipeline.verify(run, trust=True, workers=1).ok
