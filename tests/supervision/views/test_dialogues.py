"""Dialogues search, err and estimate honestly, judged by a camera that shares no code with ours."""

import itertools
import json
import random
import re
from collections import Counter, defaultdict

import pytest

from tests import camera_oracle as oracle
from tests.runs import LAKES, ROOMS, make_run, rows
from worldloom.agents.rules import Rules
from worldloom.core.errors import InputError
from worldloom.core.geometry import overlap
from worldloom.generators.views.poses import pose_of
from worldloom.pipeline import load_recipe, verify
from worldloom.pipeline.stored.scene_data import SceneDataCache
from worldloom.pipeline.stored.scenes import BlockScenes
from worldloom.supervision import DATASETS, Evidence, WrongLabelError
from worldloom.supervision.evidence import Path
from worldloom.supervision.views import view_planning

HORIZON = 12
KEYS = {
    "view_planning": {"samples": 80},
    "choices": {"format": "choice", "samples": 10},
    "mixed": {"format": "mixed", "actions_per_turn": 2, "samples": 20},
    "hindsight": {"kind": "hindsight", "samples": 16},
    "calls": {"replies": "tool_calls", "actions_per_turn": 2, "samples": 8},
    "called_choices": {"replies": "tool_calls", "format": "choice", "samples": 2},
    "reasoned": {"replies": "free_think", "reasoning": True, "samples": 16},
}
KINDS = {name: {"kind": "view_planning", "name": name} | keys for name, keys in KEYS.items()}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(view_planning, "_WARM_UP_CHOICES", 0)  # test_leaks.py needs it, and has it
        return make_run(
            tmp_path_factory.mktemp("dialogues"),
            environments={"rooms": ROOMS},
            curriculum={"episodes": 40, "horizon": HORIZON},
            datasets=list(KINDS.values()),
        )


@pytest.fixture(scope="module")
def flat_run(tmp_path_factory):
    """Environments whose goal is no view, under an agent that describes states."""
    homes = {"kind": "navigation", "scenes": {"procedural": 3}, "image": {"size": 32}}
    return make_run(
        tmp_path_factory.mktemp("others"),
        environments={
            "lakes": LAKES | {"scenes": {"procedural": 3}, "slip": 0},
            "boxes": {"kind": "sokoban", "scenes": {"procedural": 3}},
            "homes": homes,
        },
        splits={"train": 1},
        agent={"kind": "frontier", "rules": {"replies": "world_modelling"}},
        curriculum={"episodes": 90, "horizon": HORIZON},
        datasets=[
            {"kind": "view_planning", "samples": 60, "environments": ["lakes", "boxes"]},
            {"kind": "view_planning", "name": "walks", "samples": 16, "environments": ["homes"]},
            {"kind": "hindsight", "samples": 6, "replies": "no_think"},
        ],
    )


def dialogues(run, *names):
    """Each sample, with the keys of its details beside its columns."""
    chosen = (row for row in rows(run, "samples") if row["dataset"] in names or not names)
    return [json.loads(row["details"]) | row for row in chosen]


def scene_data_of(run, scene):
    [id] = {s.block for s in run.log.shards("scenes") if scene in scenes_of(run, s.block).ids}
    shards = [shard for shard in run.log.all_shards() if shard.block == id]
    return SceneDataCache(scenes_of(run, id), shards, HORIZON)(scene)


def scenes_of(run, block):
    return BlockScenes.restore(run.log, run.log.blocks[block], trusted=True).load()


@pytest.fixture(scope="module")
def data(run):
    return {scene["scene"]: scene_data_of(run, scene["scene"]) for scene in rows(run, "scenes")}


@pytest.fixture(scope="module")
def cameras(run):
    return {node["node"]: oracle.load(node["state"]) for node in rows(run, "nodes")}


def walk(sample, cameras):
    """The camera before the first move, and after each turn."""
    return [
        *itertools.accumulate(sample["turns"], oracle.follow, initial=cameras[sample["source"]])
    ]


def replies(sample):
    return [m["content"] for m in sample["messages"] if m["role"] == "assistant"]


def episode_of(run, sample, scene_data, **options):
    start, goal = (scene_data.state(sample[end]) for end in ("source", "target"))
    spec = json.dumps(scene_data.scene.instance_between(start, goal, sample["actions"]))
    return run.environment({"scene": sample["scene"], "spec": spec}, horizon=HORIZON, **options)


def test_all_are_made_and_verify_and_every_role_occurs(run, flat_run):
    assert not run.status()["shortfalls"]
    assert verify(run.url, workers=1).problems == verify(flat_run.url, workers=1).problems == []
    for name in ("view_planning", "hindsight"):
        roles = {role for sample in dialogues(run, name) for role in sample["roles"]}
        assert roles == {"search", "approach", "mistake", "estimate", "answer"}


def test_a_dialogue_is_what_an_agent_sees_and_hides_its_length(run, data):
    samples, familiar = dialogues(run, "view_planning", "hindsight"), 0
    for sample in samples[::4]:
        episode = episode_of(run, sample, data[sample["scene"]])
        for reply in replies(sample):
            episode.respond(reply)
        system, *messages = episode.messages()
        assert episode.success
        assert [(m.role, m.content) for m in messages] == [
            tuple(m.values()) for m in sample["messages"][1:]
        ]
        rendered = [picture.draw().data for message in messages for picture in message.pictures]
        assert rendered == [image["bytes"] for image in sample["images"]]
        assert set(re.findall(r"Turn \d+ of (\d+)", str(sample["messages"]))) == {"12"}
        own = sample["messages"][0]["content"]
        assert all(field in own for field in episode.system_fields().values())
        familiar += own == system.content
    assert familiar >= 4 and len({sample["messages"][0]["content"] for sample in samples}) >= 18


def test_it_searches_exactly_until_it_has_seen_the_target(run, data):
    for sample in dialogues(run):
        scene_data, searches = data[sample["scene"]], sample["roles"].count("search")
        scene, state = scene_data.scene, scene_data.state(sample["source"])
        target = scene.geometry(scene_data.state(sample["target"]), 48)
        for move in sample["turns"][:searches]:
            assert overlap(scene.geometry(state, 48), target) < 0.2
            [state] = scene.distribution(state, move)
        assert overlap(scene.geometry(state, 48), target) > 0.1
        assert dict(sample["measures"])["search_turns"] == searches


def test_the_same_start_gives_the_same_search_wherever_the_target_hides(run):
    searches, dataset = defaultdict(dict), DATASETS.parse("view_planning")
    starts = {(episode["scene"], episode["start"]) for episode in rows(run, "episodes")}
    for scene, start in sorted(starts):
        scene_data = scene_data_of(run, scene)
        for actions in (("turn_left",) * 3, ("turn_right",) * 3, ("turn_left",) * 5):
            [goal] = scene_data.ends(start, actions)
            path = Path(start, scene_data.node_for(goal), actions)
            if evidence := dataset.evidence_of(path, scene_data, random.Random(goal)):
                turns = evidence.details["turns"][: evidence.details["roles"].count("search")]
                searches[start][actions] = turns
    compared = [sorted(found.values(), key=len) for found in searches.values() if len(found) == 3]
    assert compared
    for *shorter, longest in compared:
        assert all(len(turns) > 0 and turns == longest[: len(turns)] for turns in shorter)
        assert len(longest) > len(shorter[0])  # it went the long way round to one of them


def test_the_last_approach_has_no_shorter_list_that_ends_near_the_target(run, cameras):
    def is_near(camera, target):
        metres, degrees = oracle.errors(camera, target)
        return metres < 0.3 and degrees < 15

    checked = Counter()
    for sample in dialogues(run, "view_planning", "hindsight"):
        detours = [n for n, role in enumerate(sample["roles"], 1) if role in ("search", "mistake")]
        first, target = max(detours, default=0), cameras[sample["target"]]
        approach = [*itertools.chain(*sample["turns"][first:]), *sample["remaining"]]
        start, after = walk(sample, cameras)[first], first and sample["roles"][first - 1]
        assert max(oracle.errors(oracle.follow(start, approach), target)) < 15
        if len(approach) in (2, 3) and checked[after] < 4:
            checked[after] += 1
            assert is_near(oracle.follow(start, approach), target)
            lists = (itertools.product(oracle.ACTIONS, repeat=n) for n in range(len(approach)))
            assert not any(
                is_near(oracle.follow(start, a), target) for a in itertools.chain(*lists)
            )
    assert set(checked) == {0, "search", "mistake"}


def test_mistakes_cost_actions_and_they_alone_are_masked(run, flat_run):
    samples = dialogues(run) + dialogues(flat_run)
    for sample in samples:
        mask = sample["loss_mask"] or [True] * len(replies(sample))
        assert mask == [role != "mistake" for role in sample["roles"]] and mask[-1]
        if "search" not in sample["roles"]:
            walked = sum(map(len, sample["turns"])) + len(sample["remaining"])
            assert (walked > len(sample["actions"])) == (False in mask)
    erring = Counter(sample["environment"] for sample in samples if sample["loss_mask"])
    assert set(erring) == {"rooms", "lakes", "boxes", "homes"}
    assert 0.1 < erring.total() / len(samples) < 0.35


def test_an_estimate_is_right_where_a_copy_of_the_last_pose_would_be_wrong(run, cameras):
    for sample in dialogues(run):
        answer = oracle.load(json.loads(f"[{sample['answer'][7:-1]}]"))
        printed = re.search(r"Your pose: \[(.*)\]", sample["messages"][-2]["content"])[1]
        last = oracle.load([float(number) for number in re.findall(r"=(-?[\d.]+)", printed)])
        target = cameras[sample["target"]]
        assert oracle.within_tolerance(answer, target)
        assert oracle.within_tolerance(last, target) == (sample["roles"][-1] == "answer")
        assert dict(sample["measures"]).get("estimate_overlap", 1) >= 0.5


def test_choices_come_before_any_detour_and_wrong_moves_miss_the_target(run, cameras):
    kinds = Counter()
    for sample in dialogues(run, "choices", "mixed"):
        turns = zip(sample["turns"], sample["choices"], walk(sample, cameras), strict=False)
        for number, (move, choice, camera) in enumerate(turns):
            kinds[sample["dataset"], bool(choice)] += 1
            if choice:
                assert set(sample["roles"][: number + 1]) == {"approach"}
                assert replies(sample)[number] == f"<action>answer({choice['answer']})</action>"
                assert choice["options"].pop("ABCD".index(choice["answer"])) == move
                for wrong in choice["options"]:
                    end = oracle.follow(camera, wrong)
                    assert not oracle.within_tolerance(end, cameras[sample["target"]])
    assert set(kinds) == {("choices", True), ("mixed", True), ("mixed", False)}


def test_hindsight_uses_failed_episodes_and_removes_their_detours(run):
    episodes = {episode["episode"]: episode for episode in rows(run, "episodes")}
    steps, saved, failed = rows(run, "steps"), 0, 0
    for sample in dialogues(run, "hindsight"):
        episode = episodes[sample["episode"]]
        visited = [step["target"] for step in steps if step["episode"] == episode["episode"]]
        assert episode["start"] == sample["source"]
        assert len(sample["actions"]) <= visited.index(sample["target"]) + 1
        saved += len(sample["actions"]) < visited.index(sample["target"]) + 1
        failed += not episode["success"]
    assert saved and failed


def relabelled(old, new):
    return lambda details: {"roles": [new if role == old else role for role in details["roles"]]}


def straight(details):
    return {"turns": [details["actions"]], "roles": ["approach", "answer"], "remaining": []} | {
        "overlaps": [details["overlaps"][0], 1.0]
    }


@pytest.mark.parametrize(
    ("role", "forge", "problem"),
    [
        ("search", straight, "a target that it has not seen"),
        ("search", lambda d: {"overlaps": [0.9, *d["overlaps"][1:]]}, "one of its overlaps"),
        ("mistake", relabelled("mistake", "approach"), "a shorter approach"),
        ("estimate", relabelled("approach", "mistake"), "no mistake"),
        ("estimate", relabelled("approach", "search"), "a target that it has seen"),
        ("estimate", relabelled("estimate", "answer"), "not the state that it reached"),
        ("answer", relabelled("answer", "estimate"), "its estimate does not follow"),
        ("estimate", lambda details: {"remaining": []}, "ends away from its target"),
    ],
)
def test_forged_evidence_is_refused(run, data, role, forge, problem):
    others = {"search", "mistake", "estimate"} - {role}
    samples = (s for s in dialogues(run, "view_planning") if not others & set(s["roles"]))
    sample = next(sample for sample in samples if role in sample["roles"])
    evidence = Evidence.of(sample)
    forged = evidence._replace(details=evidence.details | forge(sample))
    if forge is straight:
        scene_data = data[sample["scene"]]
        forged = forged._replace(
            answer=scene_data.scene.answer_for(scene_data.state(forged.target))
        )
    with pytest.raises(WrongLabelError, match=problem):
        DATASETS.parse("view_planning").check_quality(forged, data[sample["scene"]])


def test_boards_are_never_searched(flat_run):
    for sample in dialogues(flat_run, "view_planning"):
        assert "search" not in sample["roles"] and set(sample["overlaps"]) == {None}


def test_a_walker_turns_until_it_sees_the_object_of_its_instruction(flat_run):
    [(scene, _)] = Counter(s["scene"] for s in dialogues(flat_run, "walks")).most_common(1)
    scene_data, dataset = scene_data_of(flat_run, scene), DATASETS.parse("view_planning")
    home, actions = scene_data.scene, ("turn_right", "move_forward", "move_forward")

    def things_seen(start):
        """The instruction's objects in view before and after a search, if there is one."""
        [goal] = scene_data.ends(start, actions)
        path, state = Path(start, scene_data.node_for(goal), actions), scene_data.state(start)
        evidence = dataset.evidence_of(path, scene_data, random.Random(0))
        if evidence and (turns := evidence.details["roles"].count("search")):
            [after] = home.distribution(state, ["turn_right"] * turns)
            assert evidence.details["turns"][:turns] == [["turn_right"]] * turns
            targets = home.instance_between(state, goal, actions)["targets"]
            return [
                home.in_view(home.floor.stance(pose_of(s))) & {*targets} for s in (state, after)
            ]
        return None

    before, after = next(filter(None, map(things_seen, scene_data.graph.nodes["node"].to_pylist())))
    assert not before and after


def test_replies_are_in_the_agents_format_and_earn_its_full_rewards(flat_run):
    scene_data = {s["scene"]: scene_data_of(flat_run, s["scene"]) for s in rows(flat_run, "scenes")}
    for sample in dialogues(flat_run, "view_planning", "walks"):
        rules = Rules(replies="world_modelling")
        episode = episode_of(flat_run, sample, scene_data[sample["scene"]], rules=rules)
        assert episode.system_fields()["reply_format"] in sample["messages"][0]["content"]
        for turn in map(episode.respond, replies(sample)):
            assert turn.rewards["format"] == turn.rewards["state_estimation"] == 0.5
            assert turn.rewards["prediction"] == 0.5 or sample["environment"] == "homes"
        assert episode.success
    own_format = [reply for sample in dialogues(flat_run, "hindsight") for reply in replies(sample)]
    assert own_format and all(re.fullmatch("<answer>[^<]+</answer>", r) for r in own_format)


@pytest.mark.parametrize("name", ["calls", "reasoned"])
def test_an_episode_in_a_datasets_own_format_reads_its_replies(run, data, name):
    for sample in dialogues(run, name):
        rules = Rules(replies=KEYS[name]["replies"])
        episode = episode_of(run, sample, data[sample["scene"]], rules=rules)
        for reply in replies(sample):
            episode.respond(reply)
        stored = [(message["role"], message["content"]) for message in sample["messages"]]
        assert episode.success and [m[:2] for m in episode.messages()[1:]] == stored[1:]


def test_reasoning_says_that_it_searches_only_when_it_does(run):
    for sample in dialogues(run, "reasoned"):
        for role, reply in zip(sample["roles"], replies(sample), strict=True):
            assert re.fullmatch("<think>.{20,}</think><answer>.+</answer>", reply)
            assert ("so I look around" in reply) == (role == "search")


def test_plain_replies_are_refused_at_planning():
    with pytest.raises(InputError, match=r"replies.*an episode cannot read it"):
        load_recipe("quickstart", overrides=["datasets=[{kind: hindsight, replies: plain}]"])
