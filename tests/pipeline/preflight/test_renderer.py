"""Runs with `render: {backend: gl}`, and with a driver that fails."""

import functools
import sys
import threading
from collections import Counter

import numpy as np
import pytest

from tests.needs import library, opengl
from tests.pipeline.cluster.kubernetes.recipes import GPUS, dry_run, recipe
from tests.render.shapes import chequers, level
from tests.runs import ROOMS, make_run, rows
from worldloom.core.errors import InputError, WorldloomError
from worldloom.core.observations import Batchable, Drawing
from worldloom.core.util.machine import worker_number
from worldloom.engines.local import Local
from worldloom.pipeline.preflight import models
from worldloom.pipeline.verification.verify import verify
from worldloom.render import backends
from worldloom.render.cache import RenderCache
from worldloom.render.camera import Intrinsics, pose_matrix
from worldloom.render.gl import guard, probe
from worldloom.render.gl.context import GlContext
from worldloom.render.images import decode_image

GL = {"backend": "gl"}
ROOM = ROOMS | {"scenes": {"procedural": 1, "rooms": {"max": 2}}}
PLAY = {"environments": {"room": ROOM}, "curriculum": {"episodes": 12, "horizon": 8}}
LONGER = PLAY | {"curriculum": PLAY["curriculum"] | {"rounds": 2}}


@pytest.fixture
def gl(monkeypatch):
    """A renderer that has not started yet. The probe is made once for all tests."""
    card = opengl()
    monkeypatch.setattr(probe, "probe_gl", lambda: card)
    monkeypatch.setattr(models, "probe_gl", lambda: card)
    monkeypatch.setattr(backends, "_open_gl", functools.cache(backends._open_gl.__wrapped__))
    return f"gl: {card.name}".replace("/", " ")


@pytest.fixture
def spoil(gl, monkeypatch):
    """Passes each view, with its context and its number among that context's, through a fault."""

    def install(fault):
        render, numbers = GlContext.render, Counter()

        def spoiled(self, *arguments):
            views = render(self, *arguments)
            for position, view in enumerate(views):
                numbers[self] += 1
                views[position] = fault(view, list(numbers).index(self), numbers[self])
            return views

        monkeypatch.setattr(GlContext, "render", spoiled)
        return numbers

    return install


def blank(view):
    return view._replace(pixels=np.zeros_like(view.pixels), depth=np.zeros_like(view.depth))


def test_every_3d_environment_draws_through_gl_and_verifies_without_it(tmp_path, gl):
    library("mujoco")
    small = {"scenes": {"procedural": 1}, "instances_per_scene": 2, "image": {"size": 128}}
    environments = {
        kind: {"kind": kind, **small} for kind in ("views", "navigation", "manipulation")
    }
    keys = {"environments": environments, "curriculum": {"episodes": 6, "horizon": 4}}
    run = make_run(tmp_path, "gl", render=GL, agent="random", **keys)
    plain = make_run(tmp_path, "cpu", agent="random", **keys)

    total = sum(plain.status()["pictures"].values())
    assert plain.status()["renderers"] == {"cpu": total}
    drawn = run.status()["renderers"]
    assert sum(drawn.values()) == total and drawn[gl] > 0.9 * total
    for table in ("instances", "edges"):
        assert rows(run, table) == rows(plain, table)
    own, usual = ({(r["scene"], r["frame"]) for r in rows(f, "frames")} for f in (run, plain))
    assert {scene.split("/")[0] for scene, _ in own - usual} == set(environments)
    assert verify(run.url, workers=1).problems == []


def test_a_run_resumes_on_the_other_backend_in_a_worker_that_probes_for_itself(tmp_path, gl):
    first = make_run(tmp_path, **PLAY).status()
    run = make_run(tmp_path, render=GL, engine={"kind": "local", "workers": 1}, **LONGER)
    assert list(first["renderers"]) == ["cpu"] and run.status()["renderers"][gl] > 20


def pictures(backend):
    """Sixty views, drawn two at a time, and what was counted."""
    renderer, found = backends.Renderer(level(0, texture=chequers(4))), []
    with backends.Rendering(backend=backend).in_force() as counts:
        for yaw in range(0, 60, 2):
            cameras = [pose_matrix((0, 0, 1, -140, 0, angle)) for angle in (yaw, yaw + 1)]
            found += renderer.pictures(cameras, Intrinsics.from_field_of_view(24, 24, 90))
    return [(view.colour.tobytes(), view.depth.tobytes()) for view in found], +counts


@pytest.mark.parametrize(
    "fault",
    [
        blank,
        lambda view: view._replace(depth=np.zeros_like(view.depth)),
        lambda view: view._replace(pixels=view.pixels[::-1]),
        lambda view: 1 / 0,
    ],
    ids=["blank", "no depth", "garbled", "error"],
)
def test_a_renderer_that_fails_at_frame_50_is_restarted_and_nothing_of_it_gets_out(
    gl, spoil, fault
):
    sound, _ = pictures("gl")
    spoil(lambda view, context, number: fault(view) if number >= 50 else view)
    assert pictures("gl") == (sound, {f"renderer/{gl}": 60, "renderer_restarts": 1})


def test_a_blank_frame_that_the_known_one_does_not_share_is_left_to_the_rasteriser(gl, spoil):
    spoil(lambda view, context, number: blank(view) if number == 1 else view)
    found, counts = pictures("gl")
    assert found[0] == pictures("cpu")[0][0]
    assert counts == {f"renderer/{gl}": 59, "renderer/cpu": 1}


def test_a_renderer_is_renewed_with_age(gl, spoil, monkeypatch):
    monkeypatch.setattr(guard, "FRAMES_PER_CONTEXT", 20)
    contexts = spoil(lambda view, context, number: view)
    assert pictures("gl")[1] == {f"renderer/{gl}": 60} and len(contexts) == 3


def test_no_blank_frame_is_stored_and_a_renderer_that_stays_broken_stops_the_run(tmp_path, spoil):
    sound_frames = [50]  # of each context
    spoil(lambda view, context, number: view if number < sound_frames[0] else blank(view))
    run = make_run(tmp_path, render=GL, **PLAY)
    assert sum(m.counts.get("renderer_restarts", 0) for m in run.log.manifests) >= 2
    assert all(decode_image(row["bytes"]).any() for row in rows(run, "frames"))
    sound_frames[0] = 0
    with pytest.raises(WorldloomError, match=r"known frame came out wrong.*render.backend=cpu"):
        make_run(tmp_path, render=GL, **LONGER)
    run = make_run(tmp_path, **LONGER)
    assert run.status()["complete"] and not rows(run, "faults")


def test_with_no_egl_the_run_is_refused_before_any_work(tmp_path, monkeypatch):
    library("moderngl")
    monkeypatch.setenv("__EGL_VENDOR_LIBRARY_FILENAMES", str(tmp_path / "absent.json"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(InputError, match=r"render.backend: .*no device to use.*apt-get install"):
        make_run(tmp_path, render=GL, engine="local", **PLAY)
    assert not list(tmp_path.glob("recipe/manifests/*"))


def test_a_crash_as_egl_starts_in_a_worker_is_a_message(monkeypatch):
    library("moderngl")
    monkeypatch.setattr(probe, "_CHILD", ("-c", "import os; os.kill(os.getpid(), 11)"))
    monkeypatch.setattr(backends, "_open_gl", functools.cache(backends._open_gl.__wrapped__))
    with pytest.raises(InputError, match=r"render.backend: OpenGL crashed .*Segmentation fault"):
        pictures("gl")


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "moderngl", None)
    with pytest.raises(InputError, match=r"render.backend: .*\[gl\]"):
        make_run(tmp_path, render=GL, **PLAY)


def test_local_workers_have_numbers_by_which_to_share_the_cards():
    with Local(workers=2).start() as pool:
        assert sorted(number for _, number in pool.map([worker_number] * 2, 600)) == [0, 1]


def test_a_submitted_job_must_give_its_tasks_a_gpu(tmp_path):
    with pytest.raises(InputError, match=r"render.backend: .*set cluster.head.gpus"):
        dry_run(recipe(tmp_path, render=GL))
    assert dry_run(recipe(tmp_path, cluster={"head": {"gpus": 1}}, render=GL))
    pods = {"workers": {"gpu": GPUS}}
    with pytest.raises(InputError, match=r"set engine.resources.explore.gpus"):
        dry_run(recipe(tmp_path, cluster=pods, render=GL, engine="ray"))
    engine = {"kind": "ray", "resources": {"explore": {"gpus": 0.25}}}
    assert dry_run(recipe(tmp_path, cluster=pods, render=GL, engine=engine))


def test_pictures_that_episodes_wait_for_together_are_drawn_in_batches():
    batches, found = [], {}
    everyone_waits, owner = threading.Barrier(20), threading.Lock()

    def render_many(subjects):
        batches.append(subjects)
        return [Drawing(bytes([subject])) for subject in subjects]

    def delegate(draw):
        everyone_waits.wait()
        with owner:
            return draw()

    def episode(subject):
        found[subject] = render_cache.render(str(subject), Batchable(render_many, subject)).data[0]

    render_cache = RenderCache(1000, delegate)
    threads = [threading.Thread(target=episode, args=[subject]) for subject in range(20)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert found == {subject: subject for subject in range(20)}
    assert list(map(len, batches)) == [16, 4]
