"""No held-out scene reaches training, wherever runs meet."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import save_file

from tests.runs import make_run, rows, write_recipe
from worldloom import Loader
from worldloom.core.errors import InputError
from worldloom.generators.sokoban.generator import Sokoban
from worldloom.pipeline import evaluate, export, load_recipe
from worldloom.pipeline.recipe.splits import Splits
from worldloom.pipeline.stages.generate.selection import SceneSelection
from worldloom.training import Trainer

HALF, ALL = {"train": 0.5, "test": 0.5}, {"train": 1}
LAKES = {"kind": "frozenlake", "scenes": {"procedural": 10}, "slip": 0}
PLAYED = {
    "environments": {"lakes": LAKES},
    "curriculum": {"episodes": 20},
    "datasets": [{"kind": "action_sequence", "samples": 20}],
}
TRAINER = {"kind": f"{__name__}:Constant"}


class Constant(Trainer):
    model: str | None = None

    def train(self, job):
        save_file({"weight": np.ones(1, np.float32)}, job.output / "model.safetensors")


def scenes(run, split, column="split_key"):
    return {row[column] for row in rows(run, "scenes") if row["split"] == split}


def scored(folder, split="test", weights=None, name="half", **keys):
    keys = PLAYED | {"splits": HALF, "engine": "tests.runs:InProcess", "agent": "random"} | keys
    return evaluate(load_recipe(write_recipe(folder, name, **keys)), split=split, weights=weights)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("leaks")


@pytest.fixture(scope="module")
def half(folder):
    return make_run(folder, "half", **PLAYED, splits=HALF, train=TRAINER)


@pytest.fixture(scope="module")
def whole(folder, half):
    run = make_run(folder, "whole", **PLAYED, splits=ALL, train=TRAINER)
    assert scenes(run, "train") & scenes(half, "test")
    return run


@pytest.mark.parametrize("table", ["samples", "instances", "episodes", "transitions"])
@pytest.mark.parametrize("split", ["train", "test", None])
def test_the_loader_refuses_runs_that_disagree_on_a_split(half, whole, table, split):
    for runs in ([half, whole], {whole: 1, half: 2}):
        with pytest.raises(InputError, match=r"would leak: scene lakes/\w+ is in both the"):
            Loader(runs, 1, table=table, split=split)


def test_the_loader_mixes_runs_with_the_same_shares_and_other_seeds(tmp_path, half):
    other = make_run(tmp_path, **PLAYED, splits=HALF, seed=5)
    read = {row["scene"] for batch in Loader([half, other], 1) for row in batch}
    assert read <= scenes(half, "train", "scene") | scenes(other, "train", "scene")
    assert read - scenes(half, "train", "scene")


def test_a_followed_run_that_gains_a_held_out_scene_is_refused(tmp_path, half):
    halls = {"halls": {"kind": "sokoban", "scenes": {"procedural": 1}}}
    live = make_run(tmp_path, until="generate", environments=halls, splits=ALL)
    loader = Loader([half, live], 1, table="instances", follow=True)
    assert list(loader)
    make_run(tmp_path, until="generate", environments=halls | {"lakes": LAKES}, splits=ALL)
    with pytest.raises(InputError, match="would leak"):
        list(loader)


def test_from_refuses_runs_that_disagree_on_a_split(tmp_path, half, whole):
    with pytest.raises(InputError, match=r"from: scene .* is in both the train split of .*whole"):
        make_run(tmp_path, **{"from": [half.url, whole.url]}, datasets=["action_sequence"])


def test_weights_are_not_scored_on_their_train_scenes(tmp_path, half, whole):
    heir = make_run(tmp_path, "heir", **{"from": [whole.url]}, train=TRAINER)
    (tmp_path / "latest").symlink_to(whole.weights())
    for weights in (whole.url, whole.weights(), tmp_path / "latest", heir.url):
        with pytest.raises(InputError, match=r"inflated.* test split of .*half and the train"):
            scored(tmp_path, weights=weights)
    assert scored(tmp_path, "train", whole.url)
    assert scored(tmp_path, weights=half.weights())


def test_a_checkpoint_folder_must_be_one_of_its_run(tmp_path, half):
    with pytest.raises(InputError, match="has no checkpoint round-9-abc"):
        scored(tmp_path, weights=f"{half.url}/checkpoints/round-9-abc")


@pytest.mark.parametrize("named", ["{weights}", "--init={weights}/model.safetensors", "'{run}'"])
def test_a_trainer_may_not_start_from_a_run_that_trained_on_held_out_scenes(tmp_path, whole, named):
    command = f"finetune {named.format(weights=whole.weights(), run=whole.url)} {{output}}"
    train = {"kind": "command", "run": command}
    with pytest.raises(InputError, match=r"train\.run: a score would be inflated"):
        make_run(tmp_path, until="generate", **PLAYED, splits=HALF, train=train)
    assert make_run(tmp_path, "same", until="generate", **PLAYED, splits=ALL, train=train)


def test_weights_carry_the_train_scenes_of_the_weights_that_they_started_from(tmp_path, whole):
    halls = {"halls": {"kind": "sokoban", "scenes": {"procedural": 1}}}
    keys = {"environments": halls, "splits": ALL, "curriculum": {"episodes": 1}}
    keys["train"] = TRAINER | {"model": str(whole.weights())}
    continued = make_run(tmp_path, "continued", **keys)
    with pytest.raises(InputError, match=r"the train split of .*whole"):
        scored(tmp_path, weights=continued.url)


def write_levels(folder, name, *widths):
    levels = (f"{'#' * (w + 5)}\n#@$.{' ' * w}#\n{'#' * (w + 5)}\n" for w in widths)
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text("\n".join(levels))


def levels_run(folder, name, path, **keys):
    levels = {"kind": "sokoban", "scenes": {"path": path}, **keys.pop("levels", {})}
    return make_run(folder, name, "generate", environments={"levels": levels}, **keys)


def test_a_lone_scene_trains_and_is_caught_where_another_run_holds_it_out(tmp_path):
    write_levels(tmp_path, "one.txt", 1)
    write_levels(tmp_path, "four.txt", 1, 2, 3, 4)
    one, four = (levels_run(tmp_path, name, f"{name}.txt") for name in ("one", "four"))
    [key] = scenes(one, "train")
    assert Splits().by_hash(key) == "test"
    with pytest.raises(InputError, match=r"levels/one/1 is in both .*, as levels/four/1"):
        Loader([one, four], 1, table="instances")
    # The remedy in the message.
    agreed = levels_run(tmp_path, "agreed", "four.txt", splits={"train": ["four/1"]})
    assert Loader([one, agreed], 1, table="instances").rows


def test_a_copy_of_a_stored_train_scene_cannot_be_listed_as_a_test_scene(tmp_path):
    write_levels(tmp_path, "levels/first.txt", 2)
    levels_run(tmp_path, "run", "levels/*", splits={"validation": [], "test": []})
    shutil.copy(tmp_path / "levels/first.txt", tmp_path / "levels/copy.txt")
    with pytest.raises(InputError, match="'copy/1' cannot be in test"):
        levels_run(tmp_path, "run", "levels/*", splits={"validation": [], "test": ["copy"]})


def test_a_file_is_recognised_though_a_release_changes_its_split_keys(tmp_path, monkeypatch):
    write_levels(tmp_path, "set.txt", 1, 2)
    old = levels_run(tmp_path, "old", "set.txt", splits={"validation": [], "test": ["set/1"]})
    read = Sokoban.read_scenes

    def with_new_keys(self, files):
        return [draft._replace(split_key=f"new {draft.split_key}") for draft in read(self, files)]

    monkeypatch.setattr(Sokoban, "read_scenes", with_new_keys)
    new = levels_run(tmp_path, "new", "set.txt", splits=ALL)
    with pytest.raises(InputError, match="levels/set/1 is in both"):
        Loader([old, new], 1, table="instances")
    again = {"again": {"kind": "sokoban", "scenes": {"path": "set.txt"}}}
    keys = {"from": [old.url], "environments": again, "agent": "random", "splits": ALL}
    heir = make_run(tmp_path, "heir", "generate", **keys)
    assert scenes(heir, "test", "scene") == {"levels/set/1", "again/set/1"}


def test_scenes_linked_by_aliases_share_a_split_and_are_compared_across_runs(tmp_path, monkeypatch):
    write_levels(tmp_path, "set.txt", *range(1, 13))
    write_levels(tmp_path, "copy.txt", 1)
    read = Sokoban.read_scenes

    def in_a_chain(self, files):  # levels 1 to 11, each sharing an alias with the next
        for number, draft in enumerate(read(self, files)):
            aliases = [f"link {number}", f"link {number + 1}"] if number < 11 else []
            spec = draft.spec | {"split_aliases": aliases}
            yield draft._replace(spec=spec, split_key=f"{files.name} {number}")

    monkeypatch.setattr(Sokoban, "read_scenes", in_a_chain)
    run = levels_run(tmp_path, "set", "set.txt", splits={"test": ["set/6"]})
    assert scenes(run, "test", "name") == {f"set/{number}" for number in range(1, 12)}
    with pytest.raises(InputError, match="would leak"):
        Loader([run, levels_run(tmp_path, "copy", "copy.txt")], 1, table="instances")


def test_a_run_with_a_scene_in_two_splits_is_not_exported(tmp_path, monkeypatch):
    write_levels(tmp_path, "set.txt", 1, 1)
    splits = iter(["train", "train", "test"])  # the first is asked whether train has a scene
    monkeypatch.setattr(SceneSelection, "_split_of", lambda self, key: next(splits))
    run = levels_run(tmp_path, "run", "set.txt")
    with pytest.raises(InputError, match="this export would leak"):
        export(run, "verl-rl", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_benchmarks_test_and_dev_files_hold_out_their_scenes(tmp_path):
    write_levels(tmp_path, "set.txt", 1, 2, 3, 4)
    drawn = {
        row["scene"]: row for row in rows(levels_run(tmp_path, "drawn", "set.txt"), "instances")
    }
    first, second, third = sorted(s for s, row in drawn.items() if row["split"] == "train")[:3]
    for name, chosen in (("train", [first, third]), ("dev", [second]), ("test", [third])):
        lines = (
            {"scene": s.removeprefix("levels/"), "instance": json.loads(drawn[s]["spec"])}
            for s in chosen
        )
        (tmp_path / f"tasks_{name}.jsonl").write_text("\n".join(map(json.dumps, lines)))
    listed = {"instances": {"path": "tasks_*.jsonl"}}
    run = levels_run(tmp_path, "listed", "set.txt", levels=listed)
    splits = {row["scene"]: row["split"] for row in rows(run, "instances")}
    assert splits == {first: "train", second: "validation", third: "test"}
    run = levels_run(tmp_path, "all", "set.txt", levels=listed, splits=ALL)
    assert {row["split"] for row in rows(run, "instances")} == {"train"}
