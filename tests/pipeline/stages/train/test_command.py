import json
import os
import signal
import subprocess
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import psutil
import pyarrow.parquet as pq
import pytest

from tests.engines.job import wait_for
from tests.pipeline.stages.train.trainers import WORK, logs
from tests.runs import command, environment, make_run, rows, write_recipe
from tests.weights import PACK, WEIGHTS, pack, unpack
from worldloom.core.errors import CorruptRunError, InputError, WorldloomError
from worldloom.core.util.processes import Program
from worldloom.pipeline import load_recipe, verify
from worldloom.pipeline.preflight.plan import checked_plan
from worldloom.storage.files import Store
from worldloom.storage.log import Log
from worldloom.training import Job
from worldloom.training.command import output, shell
from worldloom.training.trainer import rounds_to_read

TWO_ROUNDS = WORK | {"curriculum": WORK["curriculum"] | {"rounds": 2}}


def trained(folder, run, work=WORK, **keys):
    return make_run(
        folder, **work, train={"kind": "command", "run": run.replace("$PACK", PACK), **keys}
    )


def checkpoint_text(run, name="model.safetensors"):
    return unpack(Log.open(run.url).checkpoint().fetch() / name)


def has_ended(process):
    return not psutil.pid_exists(process) or psutil.Process(process).status() == "zombie"


def test_each_round_gets_its_data_its_files_and_the_last_weights(tmp_path):
    folder = tmp_path / "a folder's name"
    (folder / "conf").mkdir(parents=True)
    (folder / "conf/sft.yaml").write_text("rate: 1\n")
    (folder / "conf/.token").write_text("hidden")
    (folder / "base").mkdir()
    (folder / "base/model.safetensors").write_bytes(pack("base\n"))
    script = """
        cp -r {data} "$SEEN/{round}" && find . -type f && echo "${HOME}" | awk '{print}'
        $PACK {model}/model.safetensors < conf/sft.yaml > {output}/model.safetensors
        mkdir {output}/checkpoint-1 && touch {output}/checkpoint-1/old.safetensors {output}/args.bin
        printf '{"step": 5, "loss": 0.{round}, "note": "x"}\\n{"cut' > {output}/metrics.jsonl
    """.replace("$SEEN", str(tmp_path))
    run = trained(folder, script, TWO_ROUNDS, files=["conf"], model=str(folder / "base"))
    assert checkpoint_text(run) == "base\nrate: 1\nrate: 1\n"
    assert list(Log.open(run.url).checkpoint().files) == ["model.safetensors"]
    for round in (1, 2):
        exported = pq.read_table(tmp_path / f"{round}/train")["id"].to_pylist()
        stored = [r for r in rows(run, "samples") if (r["round"], r["split"]) == (round, "train")]
        assert sorted(exported) == sorted(row["id"] for row in stored) != []
    assert [found["metrics"]["loss"] for found in run.status()["rounds"]] == [0.1, 0.2]
    assert f"\n./conf/sft.yaml\n{os.environ['HOME']}\n" in logs(run.url)
    assert ".token" not in logs(run.url)


def test_the_stored_output_names_secrets_and_does_not_show_them(tmp_path, monkeypatch):
    secrets = {
        "HUB_TOKEN": "hf_abc123",
        "LOGIN": "open sesame",
        "PRIVATE_KEY": "line one\nline two",
    }
    for name, value in (secrets | {"SHORT_TOKEN": "1", "COLOUR": "turquoise"}).items():
        monkeypatch.setenv(name, value)
    script = (
        'echo "$HUB_TOKEN, ${env:LOGIN}, $SHORT_TOKEN, $COLOUR"; echo "$PRIVATE_KEY" >&2; false'
    )
    with pytest.raises(WorldloomError, match="ended with status 1"):
        trained(tmp_path, f"{script} {{output}}")
    stored = logs(str(tmp_path / "recipe"))
    assert "${env:HUB_TOKEN}, ${env:LOGIN}, 1, turquoise\n${env:PRIVATE_KEY}\n" in stored
    assert not any(part in stored for value in secrets.values() for part in value.splitlines())


@pytest.mark.parametrize(
    ("rounds", "read"),
    [("new", [3, 4]), ("all", [1, 2, 3, 4]), (3, [2, 3, 4]), (9, [1, 2, 3, 4])],
)
def test_a_trainer_reads_the_rounds_that_it_asks_for(rounds, read):
    job = SimpleNamespace(round=4, previous=SimpleNamespace(round=2))
    assert list(rounds_to_read(rounds, job)) == read


def test_an_adapter_is_handed_on_beside_its_base(tmp_path):
    script = """
        echo '{}' > {output}/adapter_config.json
        file=adapter_model.safetensors
        echo {model} {round} | $PACK $(test -z {adapter} || echo {adapter}/$file) > {output}/$file
    """
    run = trained(tmp_path, script, TWO_ROUNDS, model="lab/base")
    assert checkpoint_text(run, "adapter_model.safetensors") == "lab/base 1\nlab/base 2\n"


@pytest.mark.parametrize("in_bucket", [False, True])
@pytest.mark.slow
def test_a_failure_commits_nothing_and_the_next_try_finds_its_output(tmp_path, request, in_bucket):
    work = WORK | ({"output": request.getfixturevalue("bucket") + "/run"} if in_bucket else {})
    script = (
        "echo try >> {output}/tries\ntest $(wc -l < {output}/tries) = 2\n"
        "$PACK < {output}/tries > {output}/model.safetensors"
    )
    with pytest.raises(WorldloomError, match="the training command ended with status 1"):
        trained(tmp_path, script, work)
    run = trained(tmp_path, script, work)
    assert checkpoint_text(run) == "try\ntry\n"
    assert not [name for name in Store(run.url).names("tasks") if "/state" in name]


def test_a_killed_driver_takes_the_command_with_it(tmp_path):
    mark = tmp_path / "process"
    script = f"""
        test -e {{output}}/model.safetensors && exit
        {WEIGHTS}
        sleep 600 & echo $! > {mark}.part && mv {mark}.part {mark} && wait
    """
    path = write_recipe(
        tmp_path, **WORK, engine="tests.runs:InProcess", train={"kind": "command", "run": script}
    )
    with subprocess.Popen(command("run", path), env=environment()) as driver:
        wait_for(mark.exists)
        with pytest.raises(WorldloomError, match="another driver is training"):
            trained(tmp_path, script)
        driver.kill()
    wait_for(lambda: has_ended(int(mark.read_text())))
    assert checkpoint_text(trained(tmp_path, script)) == "1\n"


def test_weights_that_are_not_where_expected_are_named(tmp_path):
    script = "mkdir -p {output}/final; echo 1 | $PACK > {output}/final/model.safetensors"
    with pytest.raises(WorldloomError, match=r"holds final .*train\.weights.* is kept"):
        trained(tmp_path, script)
    assert checkpoint_text(trained(tmp_path, script, weights="final")) == "1\n"


def test_a_round_with_no_samples_does_not_run_the_command(tmp_path):
    work = TWO_ROUNDS | {"datasets": [WORK["datasets"][0] | {"every": 2}]}
    run = trained(tmp_path, f"ls {{data}} && {WEIGHTS}", work)
    assert [m.checkpoint.round for m in Log.open(run.url).manifests if m.checkpoint] == [2]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"run": "train {ouput}"}, r"train.run: there is no \{ouput\}; did you mean 'output'"),
        ({"run": "train"}, r"train.run: must name \{output\}"),
        ({"run": "train {model} {output}"}, r"the agent has no model, so \{model\} needs `model`"),
        ({"files": ["sft.yaml"]}, "train.files: there is no file .*sft.yaml"),
        ({"files": ["../sft.yaml"]}, "should be a relative path"),
        ({"datasets": ["path_to_veiw"]}, "did you mean 'path_to_view'"),
        ({"splits": ["train", "test"]}, "train.splits: may not hold test"),
        ({"rounds": 0}, "train.rounds: should be `new`, `all` or a number of rounds, not 0"),
        ({"workers": 2}, "train.workers: is up to the command"),
        ({"precision": "bf16"}, "train.precision: is up to the command"),
    ],
)
def test_mistakes_are_refused_by_planning(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        train = {"kind": "command", "run": WEIGHTS} | keys
        checked_plan(load_recipe(write_recipe(tmp_path, **WORK, train=train)))


class TestOutputInABucket:
    @pytest.fixture
    def kept(self, bucket, tmp_path, monkeypatch):
        """Opens {output} on a new machine."""
        monkeypatch.setattr(output, "_SECONDS_TO_SETTLE", 0)
        nothing = dict.fromkeys(("snapshot", "round", "seed", "environments", "agent", "datasets"))
        job = Job(run=f"{bucket}/run", folder="tasks/1", previous=None, **nothing)
        machines = iter(range(100))
        return lambda: output.KeptOutput(job, tmp_path / str(next(machines))).__enter__()

    @staticmethod
    def held(kept):
        files = filter(Path.is_file, kept.folder.rglob("*"))
        return {str(path.relative_to(kept.folder)): path.read_text() for path in files}

    def test_it_follows_new_changed_and_deleted_files(self, kept, bucket):
        first = kept()
        (first.folder / "step-1").mkdir()
        for name in "step-1/optimizer.pt", "latest", "empty":
            (first.folder / name).write_text("1" * (name != "empty"))
        first.store_if_settled()
        second = kept()
        assert self.held(second) == {"step-1/optimizer.pt": "1", "latest": "1", "empty": ""}
        (second.folder / "step-1/optimizer.pt").unlink()
        (second.folder / "latest").write_text("22")
        second.store_if_settled()
        assert self.held(kept()) == {"latest": "22", "empty": ""}
        assert len(Store(bucket).names()) == 3  # with the index

    @pytest.mark.parametrize("moment", ["worldloom.training.command.output.time.sleep", "upload"])
    def test_a_checkpoint_being_written_is_left_out_but_a_log_is_no_obstacle(self, kept, moment):
        first = kept()

        def store_while_growing(name):
            def grow(*arguments):
                with (first.folder / name).open("a") as file:
                    file.write("more")

            grow()
            with pytest.MonkeyPatch.context() as patch:
                if moment == "upload":
                    patch.setattr(Store, "upload", lambda *a, was=Store.upload: (was(*a), grow()))
                else:
                    patch.setattr(moment, grow)
                first.store_if_settled()

        (first.folder / "weights").write_text("whole")
        store_while_growing("train.log")
        store_while_growing("weights")
        assert self.held(kept())["weights"] == "whole"

    def test_an_index_cannot_lead_out_of_the_folder(self, kept, bucket, tmp_path):
        store = Store(f"{bucket}/run/tasks/1/state")
        store.put("output/a", b"x")
        store.put("output.index", json.dumps({"../escaped": "output/a"}).encode())
        with pytest.raises(CorruptRunError, match="delete it to train anew"):
            kept()
        assert not (tmp_path / "escaped").exists()


def test_a_container_that_was_killed_reports_so_and_does_not_run_twice(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv(shell.HANDOVER, str(tmp_path / "handover"))
    with closing(shell.start_shell("echo once; sleep 600", tmp_path)) as neighbour:
        with closing(Program(["sh", "-c", shell.WAITER], print, variables={})):
            wait_for(lambda: "once" in (tmp_path / "handover/log").read_text())
        with closing(Program(["sh", "-c", shell.WAITER], print, variables={})):
            assert neighbour.status(wait=300) == 128 + signal.SIGKILL
    assert capsys.readouterr().out.count("once") == 1


def test_old_checkpoints_are_discarded_and_only_a_loss_fails_verification(tmp_path):
    work = WORK | {"curriculum": {"rounds": 4, "episodes": 2}, "datasets": []}
    run = trained(tmp_path, WEIGHTS, work, keep_checkpoints=2)
    checkpoints = [m.checkpoint for m in Log.open(run.url).manifests if m.checkpoint]
    held = [unpack(path) for path in sorted(Path(run.url).glob("checkpoints/*/*.safetensors"))]
    assert held == ["3\n", "4\n"]
    with pytest.raises(InputError, match="was discarded"):
        checkpoints[1].fetch()
    (checkpoints[2].fetch() / "model.safetensors").unlink()
    [problem] = verify(run.url, workers=1).problems
    assert f"{checkpoints[2].version}/model.safetensors is missing" in problem


def test_a_commands_children_have_time_to_end_their_own():
    lines = []
    child = "trap 'sleep 0.3; echo tidied; exit' TERM; echo up; while :; do sleep 0.1; done"
    with closing(Program(["sh", "-c", 'sh -c "$0"; :', child], lines.append, variables={})):
        wait_for(lambda: lines)
    assert lines[-1] == "tidied"
