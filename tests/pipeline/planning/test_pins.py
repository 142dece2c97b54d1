"""Code, files and variables that shape a run's data may not change unnoticed."""

import json
import sys

import pytest

import worldloom
from tests.runs import LAKES, rows, write_recipe
from worldloom import InputError, WorldloomError, pipeline
from worldloom.pipeline import driver
from worldloom.pipeline.recipe.loading import LoadedRecipe
from worldloom.pipeline.work.runner import Progress

CODE = {
    "halls/__init__.py": "",
    "halls/world.py": """
import importlib
from tests.plugins import Corridor, Hall
from worldloom import operational, secret
from worldloom.generators import Observation
from . import sibling

computed = importlib.import_module("hall_" + "computed")

class Signed(Hall):
    def show(self, state):
        return Observation(f"{self.settings.sign} {state}")

class World(Corridor):
    scene_class = Signed
    sign: str = ""
    host: str = operational("")
    login: str = secret()

def later():
    import hall_lazy
    from halls.deep.deeper import leaf
""",
    "halls/sibling.py": "import hall_indirect",
    "halls/deep/deeper/leaf.py": "",
    "halls/unused.py": "",
    "hall_lazy.py": "",
    "hall_indirect.py": "",
    "hall_computed.py": "",
    "hall_agent.py": """
from worldloom.agents import Agent

class Walker(Agent):
    def policy(self, atlas):
        return lambda episode, rng: 1 / 0
""",
}
WORLD = {"kind": "halls.world:World", "scenes": {"procedural": 1}, "instances_per_scene": 2}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name, text in CODE.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield tmp_path
    for name in [name for name in sys.modules if name.startswith(("halls", "hall_"))]:
        del sys.modules[name]


def go(folder, rounds=1, world=WORLD, options=None, name="recipe", **keys):
    keys = {
        "engine": "tests.runs:InProcess",
        "environments": {"hall": world},
        "agent": "random",
        "curriculum": {"rounds": rounds, "episodes": 2, "horizon": 2},
    } | keys
    return pipeline.run(pipeline.load_recipe(write_recipe(folder, name, **keys)), **options or {})


def edit(path):
    path.write_text(path.read_text() + "\nLIMIT = 1\n")


def test_a_change_to_any_imported_module_is_refused_until_it_is_undone(folder):
    manifests = len(go(folder).log.manifests)
    for name in CODE.keys() - {"halls/unused.py", "hall_agent.py"}:
        edit(folder / name)
        module = name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        with pytest.raises(InputError, match=f"(?s)the module {module} has changed.*--accept"):
            go(folder, 2)
        (folder / name).write_text(CODE[name])
    assert len(worldloom.open(folder / "recipe").log.manifests) == manifests
    edit(folder / "halls/unused.py")
    assert {row["round"] for row in rows(go(folder, 2), "episodes")} == {1, 2}


def test_an_accepted_change_is_recorded_and_pinned_in_turn(folder):
    go(folder)
    edit(folder / "hall_lazy.py")
    go(folder, 2, options={"accept_changes": True})
    run = go(folder, 3)
    assert [m.changed_pins for m in run.log.manifests if m.recipe] == [[], ["module hall_lazy"], []]
    edit(folder / "hall_lazy.py")
    with pytest.raises(InputError, match="hall_lazy"):
        go(folder, 4)


def test_code_that_has_made_no_data_may_be_fixed(folder):
    with pytest.raises(WorldloomError, match="ZeroDivisionError"):
        go(folder, agent="hall_agent:Walker")
    fixed = CODE["hall_agent.py"].replace("1 / 0", "'<action>on</action>'")
    (folder / "hall_agent.py").write_text(fixed)
    del sys.modules["hall_agent"]
    run = go(folder, agent="hall_agent:Walker")
    assert not rows(run, "faults") and not any(m.changed_pins for m in run.log.manifests)


def test_an_edit_while_the_run_goes_on_stops_it(folder):
    class Editing(Progress):
        def begin(self, title, *rest):
            if title == "round 1 explore":
                edit(folder / "hall_lazy.py")

    with pytest.raises(InputError, match="while the run was going on: module hall_lazy"):
        go(folder, 2, options={"progress": Editing()})


def test_a_run_that_starts_from_another_needs_its_code(folder):
    go(folder)
    edit(folder / "hall_lazy.py")
    with pytest.raises(InputError, match="hall_lazy"):
        go(folder, name="derived", **{"from": ["recipe"]})


def test_the_trainers_files_are_pinned(tmp_path):
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf/a.yaml").write_text("rate: 1")
    train = {"kind": "command", "run": "false {data} {output}", "files": ["conf"]}
    keys = {"world": LAKES | {"scenes": {"procedural": 1}}, "train": train}
    keys["datasets"] = [{"kind": "transition_prediction", "samples": 1, "every": 2}]
    go(tmp_path, 2, options={"until": "train"}, **keys)  # with no samples yet, nothing is run
    (tmp_path / "conf/b.yaml").write_text("rate: 2")
    with pytest.raises(InputError, match="files: the file conf has changed"):
        go(tmp_path, 2, **keys)


def test_a_changed_variable_is_refused_unless_its_key_is_marked(folder, monkeypatch):
    world = WORLD | {"sign": "${env:SIGN}", "host": "${env:HOST}", "login": "${env:LOGIN}"}
    keys = {"world": world, "agent": {"kind": "random", "actions_per_turn": "${env:MOST}"}}
    first = {"SIGN": "Welcome", "MOST": "1", "HOST": "first-host", "LOGIN": "11112222"}
    for name, value in (first | {"ROUNDS": "1"}).items():
        monkeypatch.setenv(name, value)
    go(folder, "${env:ROUNDS}", **keys)
    for name, value in {"ROUNDS": "2", "HOST": "second-host", "LOGIN": "33334444"}.items():
        monkeypatch.setenv(name, value)
    for name, value in {"SIGN": "Keep out", "MOST": "2"}.items():
        monkeypatch.setenv(name, value)
        with pytest.raises(InputError, match=f"the variable {name} has changed"):
            go(folder, "${env:ROUNDS}", **keys)
        monkeypatch.setenv(name, first[name])
    run = go(folder, "${env:ROUNDS}", **keys)
    assert {row["observation"][:7] for row in rows(run, "steps")} == {"Welcome"}
    stored = "".join(path.read_text() for path in folder.glob("recipe/manifests/*"))
    assert not any(text in stored for text in ("Welcome", "-host", "11112222", "33334444"))


def test_a_plug_ins_variable_is_read_again_only_with_trust(folder, monkeypatch):
    monkeypatch.setenv("SIGN", "Welcome")
    instance = go(folder, world=WORLD | {"sign": "${env:SIGN}"}).instances()[0]

    def sign(**options):
        scene = worldloom.open(folder / "recipe").scene(instance["scene"], **options)
        return scene.show("{}").text

    assert sign(trust=True) == "Welcome {}"
    assert pipeline.verify(folder / "recipe", trust=True, workers=1).ok
    with pytest.raises(InputError, match="reads the variable SIGN; if you trust"):
        sign()
    monkeypatch.setenv("SIGN", "Keep out")
    with pytest.raises(InputError, match="SIGN, which differs"):
        sign(trust=True)
    monkeypatch.delenv("SIGN")
    with pytest.raises(InputError, match="SIGN, which is not set"):
        sign(trust=True)


def test_text_in_a_built_in_key_replays_without_its_variable(tmp_path, monkeypatch):
    pytest.importorskip("gymnasium")
    monkeypatch.setenv("GYM", "FrozenLake-v1")
    run = go(tmp_path, world={"kind": "gymnasium", "id": "${env:GYM}"})
    monkeypatch.delenv("GYM")
    findings = pipeline.verify(run, workers=1)
    assert findings.ok and not findings.needs_trust
    assert run.environment(run.instances()[0]).scene.settings.id == "FrozenLake-v1"


def test_a_run_without_pins_resumes_and_is_pinned_from_then_on(folder, monkeypatch):
    monkeypatch.setenv("LABEL", "lake_samples")
    keys = {"datasets": [{"kind": "action_sequence", "name": "${env:LABEL}", "samples": 1}]}
    with monkeypatch.context() as release:  # which stored each text as its reference, and no pins
        stored = LoadedRecipe.stored.func
        as_released = lambda self: json.loads(  # noqa: E731
            json.dumps(stored(self)).replace("lake_samples", "${env:LABEL}")
        )
        release.setattr(LoadedRecipe, "stored", property(as_released))
        release.setattr(driver.Plan, "pins", [])
        assert go(folder, **keys).recipe["datasets"][0]["name"] == "${env:LABEL}"
    edit(folder / "hall_lazy.py")
    assert not any(m.changed_keys or m.changed_pins for m in go(folder, **keys).log.manifests)
    edit(folder / "hall_lazy.py")
    with pytest.raises(InputError, match="hall_lazy"):
        go(folder, 2, **keys)
