import re

import psutil
import pytest

from tests.isolation import isolated
from tests.needs import library
from tests.pipeline.stages.train.trainers import (
    TALLY,
    WORK,
    assert_each_sample_counted_once,
    logs,
)
from tests.runs import make_run, write_recipe
from worldloom.core.errors import InputError, WorldloomError
from worldloom.pipeline import load_recipe
from worldloom.pipeline.commands.clean import clean
from worldloom.pipeline.preflight.plan import checked_plan
from worldloom.storage.checkpoints import save_checkpoint
from worldloom.storage.files import Store
from worldloom.storage.metrics import Metric
from worldloom.storage.tensorboard import write_events


def trained(folder, rounds=1, **train):
    keys = WORK | {"curriculum": WORK["curriculum"] | {"rounds": rounds}}
    return make_run(folder, **keys, train=TALLY | {"troubles": str(folder), **train})


def scalars(folder):
    """As TensorBoard's own reader finds them, which drops a record with a wrong checksum."""
    reader = library("tensorboard.backend.event_processing.event_accumulator")
    found = reader.EventAccumulator(str(folder)).Reload()
    return {tag: [(e.step, e.value) for e in found.Scalars(tag)] for tag in found.Tags()["scalars"]}


def test_one_rank_resumes_and_keeps_its_log_and_figures(tmp_path):
    (tmp_path / "0-4").write_text("raise")
    with pytest.raises(KeyError):
        trained(tmp_path, rounds=2)
    run = trained(tmp_path, rounds=2)
    assert_each_sample_counted_once(run)
    assert "begins after step 3" in logs(run.url, "train-0001")
    assert "KeyError: 'it went wrong'" in logs(run.url, "train-0001")
    losses = [(step, pytest.approx(1 / step)) for step in range(1, 7)]
    assert scalars(tmp_path / "recipe/tensorboard/round-0002") == {"loss": losses}
    by_round = scalars(tmp_path / "recipe/tensorboard/rounds")["train/loss"]
    assert by_round == [(1, pytest.approx(1 / 6)), (2, pytest.approx(1 / 6))]


def test_tensorboard_reads_long_names_large_steps_and_any_number(tmp_path):
    values = {"é" * 100: -0.5, "huge": 1e300, "tiny": 1e-300}
    write_events(Store(str(tmp_path)), "a", [Metric(n, v, step=2**40) for n, v in values.items()])
    expected = {"é" * 100: -0.5, "huge": float("inf"), "tiny": 0.0}
    assert scalars(tmp_path / "a") == {name: [(2**40, value)] for name, value in expected.items()}


@pytest.mark.slow
def test_a_killed_rank_ends_the_others_and_fewer_can_resume(tmp_path):
    library("torch")
    (tmp_path / "1-3").write_text("die")
    with pytest.raises(WorldloomError, match="rank 1 of the trainer was killed"):
        trained(tmp_path, workers=2)
    ranks = psutil.Process().children(recursive=True)
    assert not [p for p in ranks if p.status() != "zombie" and "launchers.rank" in str(p.cmdline())]
    run = trained(tmp_path, workers=1)
    assert_each_sample_counted_once(run)
    assert "[rank 1] 1 of 2 begins after step 0" in logs(run.url)
    assert re.search("0 of 1 begins after step [12]", logs(run.url))


def test_a_ranks_refusal_reaches_the_driver_as_bad_input(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")  # a rank with a GPU has its own process
    (tmp_path / "0-1").write_text("refuse")
    with pytest.raises(InputError, match=r"^it went wrong$"):
        trained(tmp_path, gpus=1)
    (tmp_path / "0-1").write_text("raise")
    with pytest.raises(WorldloomError, match="rank 0 of the trainer raised KeyError"):
        trained(tmp_path, gpus=1)
    assert "Traceback" in logs(str(tmp_path / "recipe"))


@pytest.mark.slow
def test_ray_train_runs_two_gloo_workers(tmp_path):
    library("ray.train.torch")
    if not isolated():
        pytest.skip("Ray Train listens on every network")
    run = trained(tmp_path, launcher="ray", workers=2)
    assert_each_sample_counted_once(run)
    assert "1 of 2 begins" in logs(run.url, "train-0001-rank1")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"gpus": 8}, "train.gpus: this machine has 0 GPUs"),
        ({"launcher": "kubernetes"}, "train.launcher: works only with `worldloom submit`"),
        ({"nodes": 2}, "train.nodes: works only with `worldloom submit`"),
    ],
)
def test_what_only_a_cluster_has_passes_plan_and_is_refused_before_any_work(
    tmp_path, keys, message
):
    with pytest.raises(InputError, match=message):
        trained(tmp_path, **keys)
    assert not (tmp_path / "recipe").exists()
    assert ("train", 1) in checked_plan(load_recipe(tmp_path / "recipe.yaml")).schedule.pending()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"gpus": 8, "workers": 4}, "train.workers: should equal gpus"),
        ({"gpus": 8, "nodes": 3}, "train.nodes: cannot share 8 workers"),
        ({"nodes": 2, "launcher": "ray"}, "train.nodes: applies only to"),
    ],
)
def test_ranks_that_do_not_add_up_are_refused(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        load_recipe(write_recipe(tmp_path, **WORK, train=TALLY | keys))


def test_players_fetch_no_optimiser(bucket, tmp_path):
    (tmp_path / "made/trainer").mkdir(parents=True)
    for name in "model.safetensors", "trainer/adam.safetensors":
        (tmp_path / "made" / name).write_text(name)
    checkpoint = save_checkpoint(bucket, tmp_path / "made", 1, "a test")
    assert [path.name for path in checkpoint.for_playing.fetch().glob("[!.]*")] == [
        "model.safetensors"
    ]
    assert (checkpoint.fetch() / "trainer/adam.safetensors").exists()


def test_cleaning_keeps_what_a_resume_needs_and_removes_what_a_kill_left(tmp_path):
    (tmp_path / "0-3").write_text("refuse")
    with pytest.raises(InputError):
        trained(tmp_path)
    store = Store(str(tmp_path / "recipe"))
    state = {name: store.read(name) for name in store.names("tasks") if "/state" in name}
    clean(store.url)
    assert len(state) == 2 and set(state) <= set(store.names())

    run = trained(tmp_path)
    for name, data in state.items():
        store.put(name, data)
    clean(store.url)
    assert not set(state) & set(store.names())
    assert_each_sample_counted_once(run)
