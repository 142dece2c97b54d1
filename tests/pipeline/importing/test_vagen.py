import json
import shutil

import pytest
from PIL import Image

from tests.pipeline.importing.logs import (
    SAMPLE,
    START,
    conversation,
    imported,
    observed,
    pose_text,
    trainer_row,
    verified,
    write_image,
    write_lines,
    write_trainer_log,
)
from tests.room_files import write_room
from tests.runs import make_run, rows
from worldloom.core.errors import InputError
from worldloom.core.seeds import content_hash
from worldloom.generators.views.motion import Rig

GRAPH_KINDS = ["path_to_view", "view_to_path", "action_sequence", "view_distance", "view_planning"]


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return imported(SAMPLE, tmp_path_factory.mktemp("sample") / "run")


def import_episodes(folder, *episodes, settings=()):
    log = write_trainer_log(folder / "logs", *map(trainer_row, episodes))
    return imported(log, folder / "run", *settings)


def test_every_move_of_the_sample_becomes_an_edge(sample):
    text = (SAMPLE / "1.jsonl").read_text()
    blocks = [part.partition("</action>")[0] for part in text.split("<action>")[1:]]
    moves = [a for block in blocks if not block.startswith("answer") for a in block.split("|")]
    assert observed(sample) == sorted(moves)
    assert rows(sample, "faults") == []
    assert sample.status()["complete"]
    assert sample.status()["stop_reasons"] == {"ended": 3}


def test_a_start_node_has_its_own_picture_and_not_the_targets(sample):
    frames = {node["node"]: node["frame"] for node in rows(sample, "nodes")}
    episode, turn = rows(sample, "episodes")[0], rows(sample, "steps")[0]
    logged = [content_hash((SAMPLE / f"image_1/images_0/{k}.png").read_bytes()) for k in range(4)]
    assert episode["frames"] == logged[:3]
    assert [frames[episode["start"]], frames[turn["target"]]] == [logged[1], logged[3]]
    assert frames[turn["via"][0]] is None


def test_datasets_come_from_an_import_and_verify(sample, tmp_path):
    datasets = [{"kind": kind, "samples": 4} for kind in (*GRAPH_KINDS, "hindsight")]
    run = make_run(tmp_path, **{"from": [sample.url]}, datasets=datasets)
    counts = verified(run)
    assert counts["samples", "replayed"] == 24
    assert counts["edges", "replayed"] == run.status()["tables"]["edges"]["rows"]
    assert (counts["episodes", "not replayable"], counts["episodes", "replayed"]) == (3, 0)


def test_locate_says_that_it_needs_meshes(sample, tmp_path):
    with pytest.raises(InputError, match="import the logs with --scenes"):
        make_run(tmp_path, **{"from": [sample.url]}, datasets=["locate"])


def test_an_agent_says_that_it_needs_meshes(sample, tmp_path):
    with pytest.raises(InputError, match=r"agent: .*no task to play.*--scenes"):
        make_run(tmp_path, **{"from": [sample.url]}, agent="random")


def test_rounded_poses_do_not_split_a_node(tmp_path):
    there_and_back = ["move_forward"] * 4 + ["move_backward"] * 4
    run = import_episodes(tmp_path, conversation(*there_and_back))
    assert len(rows(run, "nodes")) == 5
    assert observed(run) == sorted(there_and_back)


@pytest.mark.parametrize("done", ["move_up", ""])
def test_a_malformed_turn_keeps_just_the_moves_that_it_made(tmp_path, done):
    run = import_episodes(tmp_path, conversation(("move_up|fly|look_up", done), "turn_left"))
    assert [step["actions"] for step in rows(run, "steps")] == [done.split(), ["turn_left"]]
    assert rows(run, "faults") == []


def test_a_turn_that_does_not_replay_is_reported_and_later_ones_are_kept(tmp_path):
    wrong = conversation("move_up", ("move_left", "move_right"), "turn_left")
    run = import_episodes(tmp_path, conversation("look_up"), wrong)
    assert observed(run) == ["look_up", "move_up", "turn_left"]
    (fault,) = rows(run, "faults")
    assert fault["task"] == f"{tmp_path}/logs/5.jsonl, line 2"
    assert fault["error"].startswith("wrong_state: in turn 2")
    assert run.status()["import"] == {"replayed": 3, "not_replayed": {"wrong_state": 1}}
    verified(run)


def test_settings_decide_what_replays(tmp_path):
    rig, turns = Rig(step=0.3, turn=20, snap=False), ["turn_left|move_forward"] * 8
    episode = conversation(*turns, start=(*START[:3], -101.234, 3.456, 17.8951), rig=rig)
    assert observed(import_episodes(tmp_path / "default", episode)) == []
    run = import_episodes(tmp_path, episode, settings=["step=0.3", "turn=20", "snap=false"])
    assert len(observed(run)) == 16


def test_a_picture_taken_off_the_grid_is_not_the_snapped_nodes(tmp_path):
    run = import_episodes(tmp_path, conversation("move_up", start=(*START[:5], 41.0)))
    assert [node["frame"] is None for node in rows(run, "nodes")] == [True, False]


def test_padding_cut_offs_and_other_tasks(tmp_path):
    whole, cut = trainer_row(conversation("move_up")), trainer_row(conversation("look_up", "x"))
    cut["output"] = cut["output"].partition("<action>x")[0] + "<action>move_l\ud83d"
    unseen = trainer_row(conversation("turn_left", "move_down")[:-1], traj_success=1.0)
    other = trainer_row([("user", "Push the box."), ("assistant", "Up")])
    run = imported(write_trainer_log(tmp_path, whole, whole, cut, unseen, other), tmp_path / "run")
    assert observed(run) == ["look_up", "move_up", "turn_left"]
    assert run.status()["import"]["skipped"] == {"duplicate": 1, "not_view_planning": 1}
    episodes = [(e["turns"], e["success"]) for e in rows(run, "episodes")]
    assert episodes == [(1, None), (1, None), (2, True)]
    assert rows(run, "episodes")[1]["stop_reason"] == "cut_off"
    assert [fault["task"][-6:] for fault in rows(run, "faults")] == ["line 2", "line 5"]


def test_raw_image_tokens_and_padding_tokens_read_as_marks_do(tmp_path):
    row = trainer_row(conversation("move_up"))
    log = write_trainer_log(tmp_path, row)
    marked = imported(log, tmp_path / "marked")
    tokens = f"<|vision_start|>{'<|image_pad|>' * 3}<|vision_end|>"
    raw = {
        key: row[key].replace("<image>", tokens) + "<|endoftext|>" for key in ("input", "output")
    }
    run = imported(write_lines(log, [row | raw]), tmp_path / "raw")
    assert rows(run, "nodes") == rows(marked, "nodes")
    assert rows(run, "episodes")[0]["observation"] == rows(marked, "episodes")[0]["observation"]


def test_lost_and_unusable_images_keep_their_nodes_out_of_samples(tmp_path):
    log = write_trainer_log(tmp_path, trainer_row(conversation(*["move_up"] * 5)))
    images = tmp_path / "image_5" / "images_0"
    (images / "3.png").unlink()
    (images / "4.png").write_bytes((images / "4.png").read_bytes()[:60])
    Image.new("RGB", (32, 32), "white").save(images / "5.png")
    Image.new("RGB", (32, 32), "grey").save(images / "6.png")
    run = imported(log, tmp_path / "run")
    nodes = rows(run, "nodes")
    assert [bool(node["frame"]) for node in nodes] == [True, False, False, True, True, True]
    assert [node["flaw"] for node in nodes[3:]] == ["void", "featureless", None]
    assert run.status()["import"]["images"] == {"missing": 1, "unreadable": 1}
    assert all(s["observation"].count("<image>") == len(s["frames"]) for s in rows(run, "steps"))


def test_an_evaluators_rollout(tmp_path):
    messages = conversation(("move_up|fly", "move_up"), "turn_left", scene="the kitchen")
    verdict = f"[answer] You said {pose_text((9, 9, 9, 0, 0, 0))}"
    messages += [("assistant", "<action>answer(9,9,9,0,0,0)</action>"), ("user", verdict)]
    folder = tmp_path / "dump" / "tag_0" / "abc"
    names = ["turn_01_01", "turn_01_02", "turn_01_03", "turn_03_01"]
    images = [write_image(folder / "images" / f"{name}.png", k) for k, name in enumerate(names)]

    def parts(text):
        first, *rest = ({"type": "text", "text": part} for part in text.split("<image>"))
        return [first, *(p for part in rest for p in ({"type": "image_url"}, part))]

    logged = [{"role": role, "content": parts(text)} for role, text in messages]
    metrics = {"success": False, "cumulative_reward": 0.11, "rewards": [0, 0.01, 0.1]}
    metrics |= {"max_turns": 10, "finish_reason": "done", "infos": [{"scene_id": "kitchen"}]}
    (folder / "messages.json").write_text(json.dumps(logged, indent=2))
    (folder / "metrics.json").write_text(json.dumps(metrics))
    run = imported(tmp_path / "dump", tmp_path / "run")
    (episode,) = rows(run, "episodes")
    assert [episode[key] for key in ("scene", "horizon", "reward", "stop_reason")] == [
        "views/kitchen",
        10,
        0.11,
        "ended",
    ]
    assert [step["reward"] for step in rows(run, "steps")] == metrics["rewards"]
    assert observed(run) == ["move_up", "turn_left"]
    frames = [content_hash(image.read_bytes()) for image in images]
    assert [node["frame"] for node in rows(run, "nodes")] == [frames[1], None, frames[3]]
    assert rows(run, "faults") == []


def test_meshes_give_pictures_and_tasks_to_logs_without_images(tmp_path):
    write_room(tmp_path / "scans" / "scene0007_00" / "scene0007_00_vh_clean_2.ply", seed=1)
    turns = ["turn_left", "move_forward", "turn_left", "move_left", "turn_left", "move_left"]
    log = write_trainer_log(tmp_path / "logs", trainer_row(conversation(*turns)))
    shutil.rmtree(tmp_path / "logs" / "image_5")
    settings = ["image.size=32", "instances_per_scene=2"]
    run = imported(log, tmp_path / "run", *settings, scenes=str(tmp_path / "scans"))
    assert all(node["frame"] for node in rows(run, "nodes"))
    keys = {"from": [run.url], "agent": "frontier", "curriculum": {"episodes": 8}}
    more = make_run(tmp_path, **keys, datasets=[{"kind": "locate", "samples": 1, "seen": 0.1}])
    counts = verified(more)
    assert (counts["episodes", "replayed"], counts["samples", "replayed"]) == (8, 1)
    assert counts["frames", "replayed"] > 7
    assert not counts["frames", "not replayable"]


def test_every_scene_can_be_trained_on(tmp_path):
    episodes = [conversation("move_up", scene=f"scene000{n}_00") for n in (1, 2, 3)]
    mostly_held_out = ["splits={train: 0.01, test: 0.99}"]
    for name, settings, train in (("few", mostly_held_out, 1), ("all", ["splits.train=1"], 3)):
        run = import_episodes(tmp_path / name, *episodes, settings=settings)
        assert [row["split"] for row in rows(run, "scenes")].count("train") == train


def test_rescans_share_a_split_and_two_imports_join(tmp_path):
    scenes = ["scene0007_00", "scene0007_01", "scene0008_00"]
    held_out = ["splits={test: [scene0007_01]}"]
    first, second = (
        import_episodes(
            tmp_path / move, *(conversation(move, scene=s) for s in scenes), settings=held_out
        )
        for move in ("move_up", "move_down")
    )
    assert [row["split"] for row in rows(first, "scenes")] == ["test", "test", "train"]
    joined = make_run(tmp_path, **{"from": [first.url, second.url]})
    assert len(rows(joined, "nodes")) == 9
    verified(joined)
