"""Each page's Python runs from top to bottom, where a reader has made the runs that it names."""

import shutil

import pytest
from ruamel.yaml import YAML

from tests.docs.pages import examples
from tests.models.simulated import Simulated
from tests.needs import ROOT, library, shared, tool
from tests.runs import LAKES, make_run
from worldloom import pipeline

# These pages' examples are run by tests that also check what they do.
RUN_ELSEWHERE = {
    "docs/methods/curricula.md": "tests/curricula/test_docs.py",
    "docs/guides/export.md": "tests/pipeline/stored/test_adapters.py",
    "docs/extending/environment.md": "tests/generators/test_contract.py",
    "docs/reference/format.md": "tests/storage/test_format.py",
    "docs/guides/serve.md": "tests/pipeline/serve/test_command.py",
    "docs/extending/stage.md": "tests/pipeline/stages/test_plug_in.py",
    "docs/guides/own-tasks.md": "tests/generators/python/test_tasks.py",
    "docs/reference/loader.md": "tests/storage/loader/test_docs.py",
    "docs/methods/rewards.md": "tests/pipeline/loops/test_loops.py",
    "docs/guides/rl-loops.md": "tests/pipeline/loops/test_loops.py",
}
SMALLER = [
    "environments.rooms.scenes={procedural: 1}",
    "environments.rooms.image.size=32",
    "curriculum={episodes: 30, horizon: 20}",
]
LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    runs, engine = folder / "runs", "tests.runs:InProcess"
    output = runs / "quickstart"
    pipeline.run(
        pipeline.load_recipe("quickstart", output=output, engine=engine, overrides=SMALLER)
    )
    (runs / "recipe").symlink_to(output)  # the tutorial's copy of that recipe
    [boxes] = examples("yaml", "docs/methods/world-models.md")
    make_run(runs, "boxes", curriculum={"episodes": 8}, **YAML(typ="safe").load(boxes.text))
    with Simulated() as server:
        agent = {"kind": "openai", "model": "m", "endpoints": [server.url]}
        keys = {"environments": {"lakes": LAKES}, "curriculum": {"episodes": 1, "horizon": 1}}
        make_run(runs, "model-agent", agent=agent, **keys)
    return folder


def run_examples(found):
    names = {}
    for example in found:
        exec(compile("\n" * example.line + example.text, ROOT / example.page, "exec"), names)
    return names


@pytest.mark.parametrize("page", sorted({e.page for e in examples("python")} - set(RUN_ELSEWHERE)))
def test_its_examples_run(page, folder, monkeypatch):
    monkeypatch.chdir(folder)
    found = examples("python", page)
    code = "".join(example.text for example in found)
    if "room.glb" in code:
        shutil.copy(shared("data/scenes/small_house.glb"), "room.glb")
    if "to_gymnasium" in code:
        library("gymnasium")
    if LANGUAGE_MODEL in code:  # a folder of that name comes before the Hub
        library("torch").set_num_threads(1)
        (folder / LANGUAGE_MODEL).parent.mkdir(exist_ok=True)
        (folder / LANGUAGE_MODEL).symlink_to(tool("smollm"))
    run_examples(found)


@pytest.mark.parametrize(("page", "test"), RUN_ELSEWHERE.items())
def test_another_test_reads_it(page, test):
    assert page.removeprefix("docs/") in (ROOT / test).read_text("utf-8")


def test_the_example_for_webdataset_reads_an_export(folder, monkeypatch):
    library("webdataset")
    monkeypatch.chdir(folder)
    pipeline.export("runs/quickstart", "webdataset", "tars")
    names = run_examples(
        e for e in examples("python", "docs/guides/export.md") if "tars/" in e.text
    )
    assert names["images"] and {image.size for image in names["images"]} == {(32, 32)}
