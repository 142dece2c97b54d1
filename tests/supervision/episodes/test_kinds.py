import json
import statistics
from collections import Counter, defaultdict

import pytest

import worldloom
from tests.doors import DOORS, LEFT, RIGHT
from tests.pipeline.importing.logs import verified
from tests.runs import LAKES, make_run, rows
from worldloom.agents import Agent
from worldloom.agents.model import OMITTED, windowed
from worldloom.models import Completion
from worldloom.pipeline.stored.scene_data import SceneDataCache
from worldloom.pipeline.stored.scenes import BlockScenes, restore_environment
from worldloom.pipeline.verification.verify import verify
from worldloom.storage.loss_masks import loss_mask
from worldloom.storage.shards import ShardWriter
from worldloom.supervision import DATASETS, WrongLabelError
from worldloom.supervision.episodes.filtered_bc import FilteredBc

SEPARATOR, END = 10, 2


class Speller(Agent):
    """A model whose tokens are bytes, and which samples its replies in ids of its own."""

    window: int | None = None
    marks: bool = False

    def policy(self, explored):
        def reply(episode, rng):
            messages, prompt = windowed(episode.messages(), self.window), []
            for role, content, _ in messages:
                prompt += _sampled(content) if role == "assistant" else content.encode()
                prompt.append(SEPARATOR)
            text = rng.choice([LEFT, RIGHT, "<image>" if self.marks else "what?"])
            tokens = _sampled(text)
            return Completion(text, tokens, [-0.5] * len(tokens), prompt, messages=messages)

        return reply


def _sampled(text):
    return [*(1000 + byte for byte in text.encode()), END]


def speller_run(folder, datasets, curriculum=None, **agent):
    return make_run(
        folder,
        environments={"doors": DOORS | {"pictures": True}},
        agent={"kind": f"{__name__}:Speller", **agent},
        curriculum={
            "rounds": 1,
            "episodes": 24,
            "group": 3,
            "horizon": {"kind": "fixed", "turns": 4},
        }
        | (curriculum or {}),
        datasets=datasets,
    )


def details(row):
    return json.loads(row["details"])


def frames(row):
    return [image["path"].partition(".")[0] for image in row["images"]]


@pytest.fixture(scope="module")
def lakes(tmp_path_factory):
    return make_run(
        tmp_path_factory.mktemp("lakes"),
        environments={"lakes": LAKES, "doors": DOORS},
        agent={"kind": "random", "rules": {"replies": "free_think"}},
        curriculum={"rounds": 3, "episodes": 64, "group": 4, "filter": {"kind": "top_p", "p": 0.6}},
        datasets=[
            {"kind": "filtered_bc", "episodes": 12, "replay": {}},
            {"kind": "filtered_bc", "name": "whole", "per": "episode", "replay": {"rounds": 1}},
            "rl_groups",
        ],
    )


def test_a_cloned_turn_shows_what_playing_the_episode_again_shows(lakes):
    episodes = {row["episode"]: row for row in rows(lakes, "episodes")}
    steps = {(row["episode"], row["turn"]): row for row in rows(lakes, "steps")}
    samples = [row for row in rows(lakes, "samples") if row["dataset"] == "filtered_bc"]
    assert {row["environment"] for row in samples} == {"lakes", "doors"}
    for sample in samples[::7]:
        id, turn = details(sample)["episode"], details(sample)["turn"]
        stored = episodes[id]
        again = lakes.environment(
            stored["instance"],
            stored["horizon"],
            seed=stored["seed"],
            rules=json.loads(stored["rules"]),
            trust=True,
        )
        for number in range(1, turn):
            again.respond(steps[id, number]["reply"])
        *context, reply = [tuple(message.values()) for message in sample["messages"]]
        assert context == [message[:2] for message in again.messages()]
        assert [image["bytes"] for image in sample["images"]] == [
            picture.draw().data for message in again.messages() for picture in message.pictures
        ]
        assert reply == ("assistant", steps[id, turn]["reply"])
        assert (
            sample["loss_from"] == len(context) and sample["actions"] == steps[id, turn]["actions"]
        )


def test_each_round_replays_successes_of_all_rounds_so_far(lakes):
    won = {
        r["episode"]: r for r in rows(lakes, "episodes") if r["success"] and r["split"] == "train"
    }
    drawn = defaultdict(Counter)
    for sample in rows(lakes, "samples"):
        drawn[sample["dataset"], sample["round"]][details(sample)["episode"]] += 1
    last = drawn["filtered_bc", 3]
    assert len(last) == 12 and all(won[id]["turns"] == count for id, count in last.items())
    assert len({won[id]["round"] for id in last}) > 1
    assert drawn["whole", 3] == {id: 1 for id, row in won.items() if row["round"] == 3}


def test_only_groups_that_pass_the_filter_are_kept_and_each_decision_has_its_reason(lakes):
    groups = defaultdict(list)
    for row in rows(lakes, "episodes"):
        if row["split"] == "train":
            groups[row["group"]].append(row["reward"])
    kept = defaultdict(list)
    for row in rows(lakes, "trajectories"):
        kept[row["group"]].append(row["reward"])
        rewards = groups[row["group"]]
        expected = (row["reward"] - statistics.mean(rewards)) / statistics.stdev(rewards)
        assert row["advantage"] == pytest.approx(expected, abs=1e-4)
    assert 0 < len(kept) < len(groups)
    assert all(sorted(rewards) == sorted(groups[group]) for group, rewards in kept.items())
    decided = [row for row in rows(lakes, "decisions") if row["kind"] == "filter"]
    assert len(decided) == 2 * 3 and all("top_p" in row["reason"] for row in decided)
    assert sum(dict(row["evidence"])["kept"] for row in decided) == len(kept)


def test_the_loader_serves_trajectories_apart_from_samples(lakes):
    loader = worldloom.Loader(lakes.url, 1, table="trajectories", dataset="rl_groups", round=2)
    stored = [row for row in rows(lakes, "trajectories") if row["round"] == 2]
    assert sorted(row["id"] for [row] in loader) == sorted(row["id"] for row in stored)
    assert {row["kind"] for batch in worldloom.Loader(lakes.url, 8) for row in batch} == {
        "filtered_bc"
    }


def test_verify_checks_both_kinds(lakes):
    findings = verify(lakes.url, trust=True, workers=1)
    assert findings.ok
    for table in ("samples", "trajectories"):
        assert findings.rows[table, "replayed"] == lakes.log.rows[table] > 0


def test_a_run_from_another_clones_its_episodes_with_no_rollout(lakes, tmp_path):
    again = make_run(
        tmp_path, **{"from": [lakes.url]}, environments={"doors": DOORS}, datasets=["filtered_bc"]
    )
    won = [r for r in rows(lakes, "episodes") if r["success"] and r["split"] == "train"]
    assert {details(row)["episode"] for row in rows(again, "samples")} == {
        r["episode"] for r in won
    }
    assert not rows(again, "trajectories")


@pytest.mark.parametrize("window", [None, 1])
def test_trajectories_hold_the_ids_that_were_sent_and_sampled(tmp_path, window):
    run = speller_run(tmp_path, ["rl_groups"], window=window)
    sent = {(row["episode"], row["turn"]): row for row in rows(run, "sequences")}
    trajectories = rows(run, "trajectories")
    assert len(trajectories) == 24
    for row in trajectories:
        tokens = row["tokens"]
        for number, turn in enumerate(row["turns"], 1):
            sequence = sent[row["episode"], number]
            assert tokens[turn["context"] : turn["start"]] == sequence["prompt_tokens"]
            assert tokens[turn["start"] : turn["stop"]] == sequence["tokens"]
            assert [frames(row)[i] for i in turn["images"]] == sequence["frames"]
        # The second turn still shows all, and from then on the window moves in every turn.
        assert len({turn["context"] for turn in row["turns"]}) == (3 if window else 1)
        sampled = [i for turn in row["turns"] for i in range(turn["start"], turn["stop"])]
        assert row["mask"] == [i in sampled for i in range(len(tokens))]
        assert tokens[row["turns"][0]["stop"]] == SEPARATOR
        assert row["logprobs"] == [-0.5 * sampled for sampled in row["mask"]]
        assert row["advantages"] == pytest.approx([row["advantage"] * m for m in row["mask"]])


def test_cloning_shows_the_window_that_the_policy_had(tmp_path):
    run = speller_run(tmp_path, ["filtered_bc"], window=1)
    last = [row for row in rows(run, "samples") if details(row)["turn"] == 4]
    assert last
    for sample in last:
        seen = [message["content"] for message in sample["messages"] if message["role"] == "user"]
        assert [text == OMITTED for text in seen] == [False, True, True, False]
        assert len(sample["images"]) == 1 + ("<image>" in seen[-1])


@pytest.mark.parametrize("marks", [False, True])
def test_malformed_replies_are_never_targets(tmp_path, marks):
    whole = {"kind": "filtered_bc", "per": "episode"}
    datasets = [
        "filtered_bc",
        whole | {"name": "all"},
        whole | {"name": "clean", "keep_malformed": False},
    ]
    targets, context = defaultdict(set), defaultdict(set)
    for sample in rows(speller_run(tmp_path, datasets, marks=marks), "samples"):
        replies = [m["content"] for m in sample["messages"] if m["role"] == "assistant"]
        for reply, is_target in zip(replies, loss_mask(sample), strict=True):
            (targets if is_target else context)[sample["dataset"]].add(reply)
        assert any(loss_mask(sample))
        assert json.dumps(sample["messages"]).count("<image>") == len(sample["images"])
    assert len(targets) == 3 and set().union(*targets.values()) == {LEFT, RIGHT}
    assert (context["all"], context["clean"]) == (set() if marks else {"what?"}, set())


def test_an_experts_noise_is_context_and_rows_that_0_1_0_cloned_from_it_still_verify(tmp_path):
    run = make_run(
        tmp_path,
        environments={"lakes": LAKES | {"scenes": {"procedural": 1}, "slip": 0}},
        splits={"train": 1.0},
        agent={"kind": "expert", "noise": 0.4},
        curriculum={"episodes": 12, "horizon": 20},
        datasets=[{"kind": "filtered_bc", "per": "episode"}],
    )
    episodes = {row["episode"]: row for row in rows(run, "episodes")}
    samples = rows(run, "samples")
    for sample in samples:
        stored = episodes[details(sample)["episode"]]
        again = run.environment(stored["instance"], 20, seed=stored["seed"])
        for actions, is_target in zip(details(sample)["turns"], loss_mask(sample), strict=True):
            assert not is_target or actions == again.environment.expert_actions()[: len(actions)]
            again.respond(again.reply_for(actions))
    noisy = next(sample for sample in samples if sample["loss_mask"])
    block = next(iter(run.log.blocks.values()))
    environment = restore_environment("lakes", run.recipe["environments"]["lakes"], trusted=False)
    scenes = BlockScenes.of(run.log, block, environment).load()
    scene_data = SceneDataCache(scenes, list(run.log.all_shards()), 0)(noisy["scene"])
    dataset = DATASETS.parse({"kind": "filtered_bc", "per": "episode"})
    dataset.check_row(noisy | {"loss_mask": None, "measures": None}, scene_data)
    with pytest.raises(WrongLabelError, match="loss_mask"):
        dataset.check_row(noisy | {"loss_mask": None}, scene_data)


def test_an_altered_row_fails_its_check(tmp_path):
    filter = {"kind": "top_k", "count": 2, "rescale": "linear"}
    run = speller_run(tmp_path, ["filtered_bc", "rl_groups"], {"filter": filter})
    [block] = run.log.blocks.values()
    environment = restore_environment("doors", run.recipe["environments"]["doors"], trusted=True)
    scenes = BlockScenes.of(run.log, block, environment).load()
    scene_data = SceneDataCache(scenes, list(run.log.all_shards()), 0)(scenes.ids[0])
    sample, trajectory = rows(run, "samples")[1], rows(run, "trajectories")[0]
    assert trajectory["scale"] == 2 / 8
    lost = next(row["episode"] for row in rows(run, "episodes") if not row["success"])
    other_reply = [*sample["messages"][:-1], {"role": "assistant", "content": "no"}]
    changes = [
        (sample, {"messages": other_reply}),
        (sample, {"images": sample["images"][::-1]}),
        (sample, {"loss_from": 0}),
        (sample, {"details": json.dumps(details(sample) | {"episode": lost})}),
        (trajectory, {"advantage": trajectory["advantage"] + 0.1}),
        (trajectory, {"tokens": trajectory["tokens"][::-1]}),
        (trajectory, {"mask": [True] * len(trajectory["mask"])}),
    ]
    for row, change in changes:
        dataset = DATASETS.parse(row["kind"])
        dataset.check_row(row, scene_data)
        with pytest.raises(WrongLabelError):
            dataset.check_row(row | change, scene_data)


def test_long_episodes_are_written_in_pieces_and_each_row_is_drafted_once(tmp_path, monkeypatch):
    lake = {"kind": "frozenlake", "scenes": {"procedural": 1}, "size": 6, "ice": 1, "slip": 0}
    keys = {"environments": {"lake": lake | {"actions_per_turn": 1}}, "agent": "random"}
    keys |= {"curriculum": {"episodes": 6, "horizon": 100}, "datasets": ["filtered_bc"]}
    whole = make_run(tmp_path, "whole", **keys)
    drafted, waiting, write, add = [], [], FilteredBc.write, ShardWriter.add

    def counted(self, played, notes):
        for draft in write(self, played, notes):
            drafted.append(1)
            yield draft

    def added(self, table, *arguments):
        if table == "samples":
            waiting.append(len(drafted) - len(waiting))
        add(self, table, *arguments)

    monkeypatch.setattr(FilteredBc, "write", counted)
    monkeypatch.setattr(ShardWriter, "add", added)
    for module in ("pipeline.stages.distill.rows", "storage.shards"):
        monkeypatch.setattr(f"worldloom.{module}.SHARD_BYTES", 20_000)
    run = make_run(tmp_path, "pieces", **keys)
    samples = run.log.rows["samples"]
    assert run.digest == whole.digest and len(run.log.shards("samples")) > 2
    assert max(waiting) < samples / 4

    drafted.clear()
    assert verified(run)["samples", "replayed"] == samples == len(drafted)
