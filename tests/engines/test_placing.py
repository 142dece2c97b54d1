"""What is settled before any worker starts."""

import io
import json
import sys
import zipfile

import pytest

from tests.needs import library
from tests.runs import LAKES, cli, write_recipe
from worldloom import pipeline
from worldloom.core.errors import InputError
from worldloom.engines import distributed
from worldloom.pipeline.preflight.plan import checked_plan


def planned(folder, engine):
    recipe = write_recipe(folder, environments={"lakes": LAKES}, engine=engine)
    return checked_plan(pipeline.load_recipe(recipe))


@pytest.mark.parametrize(
    ("engine", "said"),
    [
        ({"kind": "ray", "resources": {"explor": {}}}, "did you mean 'explore'"),
        ({"kind": "ray", "resources": {"graph": {"gpus": 1.5}}}, "only whole cores and GPUs"),
        ({"kind": "beam", "resources": {"explore": {"gpus": 1}}}, "cannot reserve a GPU"),
        ({"kind": "beam", "runner": "DataflowRunner"}, "Dataflow's machines cannot see .*recipe;"),
        ({"kind": "beam", "runner": "Flunk"}, "cannot use the runner 'Flunk'"),
        ({"kind": "beam", "options": {"direct_num_worker": 2}}, "mean 'direct_num_workers'"),
        ({"kind": "beam", "options": {"direct_num_workers": "x"}}, "invalid int value: 'x'"),
    ],
)
def test_the_plan_refuses_what_the_engine_cannot_place(tmp_path, engine, said):
    library({"ray": "ray", "beam": "apache_beam"}[engine["kind"]])
    with pytest.raises(InputError, match=rf"recipe\.yaml.*engine.*{said}"):
        planned(tmp_path, engine)
    assert not (tmp_path / "recipe").exists()


@pytest.mark.parametrize(("kind", "module"), [("ray", "ray"), ("beam", "apache_beam")])
def test_a_missing_extra_is_one_line(tmp_path, monkeypatch, kind, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"^[^\n]*pip install '\.\[{kind}\]'$"):
        planned(tmp_path, kind)


def test_the_plan_command_shows_the_launches(tmp_path):
    library("apache_beam")
    recipe = write_recipe(tmp_path, environments={"lakes": LAKES}, curriculum={"rounds": 3})
    shown = cli("plan", recipe, "--engine", "beam")
    assert "at least 8 pipelines" in shown.stdout and not shown.stderr
    local = json.loads(cli("plan", recipe, "--json").stdout)
    assert local["engine"] == {"kind": "local", "launches": None}


def test_storage_settings_travel_but_not_those_of_one_machine(monkeypatch):
    names = {"AWS_ENDPOINT_URL", "AWS_SECRET_ACCESS_KEY", "AWS_PROFILE", "AWS_CONFIG_FILE", "OTHER"}
    for name in names:
        monkeypatch.setenv(name, "set")

    def sent(named, secrets):
        return names.intersection(distributed.forwarded_variables(named, secrets=secrets))

    assert sent([], True) == {"AWS_ENDPOINT_URL", "AWS_SECRET_ACCESS_KEY"}
    assert sent([], False) == {"AWS_ENDPOINT_URL"}
    assert sent(["OTHER"], False) == {"AWS_ENDPOINT_URL", "OTHER"}


def test_only_code_is_sent_and_only_from_folders_in_use(tmp_path, monkeypatch):
    code = ["used/my_part.py", "used/kinds/__init__.py", "used/kinds/prompt.txt"]
    others = ["used/.env", "used/keys.txt", "used/runs/a.py", "used/kinds/.env", "unused/idle.py"]
    for name in (*code, *others):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("#")
    (tmp_path / "used/kinds/weights.bin").write_bytes(bytes(2 << 20))
    monkeypatch.setattr(sys, "path", [str(tmp_path / "used"), str(tmp_path / "unused")])
    __import__("my_part")
    sent = zipfile.ZipFile(io.BytesIO(distributed.code_archive())).namelist()
    assert sorted(f"used/{name}" for name in sent) == sorted(code)
    monkeypatch.setattr(distributed, "_MAX_CODE_BYTES", 1)
    with pytest.raises(InputError, match="send_code"):
        distributed.code_archive()
    del sys.modules["my_part"]


def test_a_worker_with_another_release_is_refused():
    with pytest.raises(InputError, match=r"and the driver 0\.0\.1"):
        distributed.RuntimeEnv(release="0.0.1").unpack()
