import os
import socket
import time
import tomllib
from functools import partial

import pytest

from tests.install.jobs import JOBS
from tests.models.simulated import Answer, Simulated
from tests.needs import ROOT, library, program
from tests.runs import LAKES, cli, write_recipe
from tests.servers import free_port
from worldloom.core.errors import WorldloomError
from worldloom.generators.web.sites.generator import Web
from worldloom.pipeline import load_recipe
from worldloom.pipeline.commands.doctor import checkups, probes
from worldloom.pipeline.commands.doctor.checkups import Check, examine
from worldloom.storage.files import Store


@pytest.fixture(autouse=True)
def no_renderer(monkeypatch):
    """Loading it takes a second, and the test of the command has it."""
    monkeypatch.setattr(checkups, "_ALWAYS", ())


def findings_for(recipe):
    return [*checkups.examine_recipe(partial(load_recipe, recipe))]


def test_it_and_the_check_of_installs_know_every_extra():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    assert set(probes.EXTRAS) == set(extras) - {"dev", "bench"} == set(JOBS) - {"wheel", "git"}


def test_the_command_shows_every_failure_with_its_remedy_and_leaves_nothing(tmp_path):
    library("moderngl"), library("ray")

    def hook(path, body, headers):
        raise Answer(401, f"wrong key {headers['Authorization']}")

    down, ray = f"http://127.0.0.1:{free_port()}/v1", f"127.0.0.1:{free_port()}"
    with Simulated() as well, Simulated(names=["other"]) as other, Simulated(before=hook) as locked:
        urls = [well.url, down, other.url, locked.url]
        recipe = write_recipe(
            tmp_path,
            environments={"boxes": {"kind": "sokoban", "scenes": {"path": "levels/*.xsb"}}},
            agent={"kind": "openai", "model": "m", "endpoints": urls, "api_key": "${env:KEY}"},
            engine={"kind": "ray", "address": ray},
            render={"backend": "gl"},
            **{"from": ["gone"]},
        )
        done = cli("doctor", recipe, cwd=tmp_path, KEY="sesame")
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    for start, remedy in (
        ("ok renderer cpu", "drew a known frame"),
        ("ok renderer gl", "drew a known frame"),
        ("ok output", "GB free"),
        ("failed from.0", "there is no run"),
        ("failed environments.boxes.scenes", "nothing matches"),
        (f"ok agent {well.url}", "answered as m"),
        (f"failed agent {down}", "start the server"),
        (f"failed agent {other.url}", "it serves other, not m"),
        (f"failed agent {locked.url}", "check `api_key`"),
        (f"failed engine cannot reach {ray}", "start the cluster"),
    ):
        assert any(line.startswith(start) and remedy in line for line in lines), (start, lines)
    assert done.returncode == 1 and "sesame" not in done.stdout
    assert done.stderr.endswith("from.0, environments.boxes.scenes, agent, engine\n")
    assert [*tmp_path.iterdir()] == [recipe]


def test_a_recipe_passes_only_if_a_run_would_start(tmp_path):
    keys = {"environments": {"lakes": LAKES}, "datasets": ["rl_groups"]}
    with Simulated() as server:
        keys["agent"] = {"kind": "openai", "model": "m", "endpoints": [server.url]}
        assert {found.verdict for found in findings_for(write_recipe(tmp_path, **keys))} == {"ok"}
        server.omitted.add("token_ids")
        *parts, whole = findings_for(write_recipe(tmp_path, **keys))
    assert {found.verdict for found in parts} == {"ok"}
    assert whole[:2] == ("recipe", "failed") and "needs token ids" in whole.text


def test_extras_are_sound_absent_or_broken_and_a_crash_ends_one_check(tmp_path, monkeypatch):
    (tmp_path / "open3d.py").write_text("raise ImportError('libGL.so.1: no such file')")
    (tmp_path / "mujoco.py").write_text("import os; os._exit(139)")
    (tmp_path / "moderngl.py").write_text("raise OSError('libEGL.so.1: no such file')")
    (tmp_path / "gymnasium.py").write_text("__version__ = '9.9'")
    monkeypatch.syspath_prepend(tmp_path)
    names = ("scans", "robots", "gym", "vllm")
    monkeypatch.setattr(probes, "EXTRAS", dict.fromkeys(names))
    monkeypatch.setenv("PATH", str(tmp_path))
    found = {subject: rest for subject, *rest in checkups.examine_machine(str(tmp_path / "a/b"))}
    assert found["extra gym"] == ["ok", "gymnasium 9.9"]
    for subject, verdict, remedy in (
        ("extra scans", "failed", "apt-get install libegl1"),
        ("extra robots", "failed", "crashed"),
        ("extra vllm", "absent", "pip install '.[vllm]'"),
        ("renderer gl", "absent", "apt-get install libegl"),
        ("browser", "absent", "apt-get install chromium"),
        ("sandbox", "absent", "apt-get install bubblewrap"),
        ("output", "ok", "a/b"),
    ):
        assert found[subject][0] == verdict and remedy in found[subject][1], found[subject]
    assert not (tmp_path / "a").exists()


def test_an_extra_whose_libraries_came_in_part_with_another_is_absent(monkeypatch):
    monkeypatch.setitem(probes.EXTRAS, "train", ("numpy", "no_such_library"))
    with pytest.raises(probes.NotInstalledError, match="needs no_such_library; "):
        probes.extra("train")


def test_a_check_that_hangs_is_given_up():
    [found] = examine([Check("slow", partial(time.sleep, 600))], deadline=0.1)
    assert found.verdict == "failed" and "deadline" in found.text


def test_a_real_browser_and_sandbox_pass_and_a_program_that_is_no_browser_fails():
    library("playwright"), program("chromium"), program("bwrap")
    tried = [partial(probes.environment, kind) for kind in ("web", "robot_code")]
    tried.append(Web(kind="web", chromium="false").self_check)
    browser, sandbox, other = examine(Check("", probe) for probe in tried)
    assert (browser.verdict, sandbox.verdict, other.verdict) == ("ok", "ok", "failed")
    assert "did not start" in other.text


def test_a_bucket_is_tried_out_and_left_empty(bucket, monkeypatch):
    assert "wrote, read" in probes.output(f"{bucket}/run")
    assert Store(bucket).names() == []
    with pytest.raises(WorldloomError, match="no such bucket"):
        probes.output(f"{bucket}-not/run")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(WorldloomError, match="check AWS_ACCESS_KEY_ID"):
        probes.output(f"{bucket}/run")


def test_a_store_with_no_conditional_writes_fails(bucket, monkeypatch):
    files = Store(bucket).filesystem
    write = files.pipe_file
    monkeypatch.setattr(files, "pipe_file", lambda path, data, mode: write(path, data))
    with pytest.raises(WorldloomError, match="conditional writes"):
        probes.output(bucket)
    assert Store(bucket).names() == []


def test_a_folder_below_a_file_and_a_listening_cluster():
    with pytest.raises(WorldloomError, match="choose another folder"):
        probes.output(f"{os.devnull}/run")
    with socket.create_server(("127.0.0.1", 0)) as head:
        for scheme in ("", "ray://"):
            assert "takes" in probes.ray_cluster(f"{scheme}127.0.0.1:{head.getsockname()[1]}")
