"""What the policy is given and taught, against the environments themselves."""

import json
import math
import random
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from tests.runs import rows
from tests.training.small.recipes import LAKES, ROOMS, small_run
from worldloom.agents import AGENTS
from worldloom.core.observations import Observation
from worldloom.generators import ENVIRONMENTS
from worldloom.generators.views.poses import pose_of, state_of
from worldloom.render.images import decode_image
from worldloom.supervision import DATASETS
from worldloom.training.small.examples import Example, sample_examples, stacks
from worldloom.training.small.trajectories import RunIndex, Trajectories

ENVIRONMENT_KEYS = {
    "rooms": ROOMS | {"tolerance": {"metres": 0.8}},  # which ends with an answer
    "lakes": LAKES | {"scenes": {"procedural": 4}, "size": 3},
}
DATASET_KEYS = [
    {"kind": "hindsight", "samples": 20, "actions_per_turn": 2},
    {"kind": "view_planning", "samples": 30, "environments": ["rooms"], "length": {"min": 3}},
    {"kind": "action_sequence", "samples": 20, "templates": ["{target} {map} {start}"]},
    {"kind": "filtered_bc", "name": "turns"},
    {"kind": "filtered_bc", "name": "episodes", "per": "episode"},
    {"kind": "rl_groups"},
]
ATLAS = {"drawing": lambda picture: picture.draw()}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return small_run(
        tmp_path_factory.mktemp("senses"),
        environments=ENVIRONMENT_KEYS,
        agent="small",
        curriculum={"rounds": 2, "episodes": 60, "group": 2, "horizon": 8},
        datasets=DATASET_KEYS,
        train={"kind": "small", "supervised": {"steps": 10}},
    )


@pytest.fixture(scope="module")
def read(run):
    index = RunIndex(run.log, {name: ENVIRONMENTS.parse(k) for name, k in ENVIRONMENT_KEYS.items()})
    return Trajectories(index, [DATASETS.parse(keys) for keys in DATASET_KEYS])


@pytest.fixture(scope="module")
def trajectories(run, read):
    return [(row, read(row)) for table in ("samples", "trajectories") for row in rows(run, table)]


def looks(scene, state):
    text, pictures = scene.show(state)
    if pictures:
        return decode_image(pictures[0].draw().data)
    return np.array([[ord(symbol) % 256 for symbol in line] for line in text.split("\n")])


def room_episode(run, **options):
    instance = next(row for row in rows(run, "instances") if row["environment"] == "rooms")
    return run.environment(instance, **options)


def play(run, episode, seed=0, **keys):
    agent = AGENTS.parse({"kind": "small", **keys}).trained(run.log.checkpoint())
    policy, rng = agent.policy(SimpleNamespace(scene=episode.scene, **ATLAS)), random.Random(seed)
    replies = []
    while not episode.stop_reason:
        replies.append(policy(episode, rng))
        episode.respond(replies[-1].text)
    return replies


def test_every_dataset_pairs_each_state_with_its_own_look(trajectories):
    checked = set()
    for row, trajectory in trajectories:
        for step in (*trajectory.steps, trajectory.goal):
            if step.state:
                assert np.array_equal(step.input, looks(trajectory.scene, step.state))
                checked.add((row["dataset"], row["environment"], step is trajectory.goal))
    for name in ("hindsight", "action_sequence", "rl_groups"):
        assert {(name, "rooms", False), (name, "rooms", True), (name, "lakes", False)} <= checked
    assert {("turns", "lakes", False), ("episodes", "lakes", False)} <= checked


def test_examples_from_graphs_search_or_teach_a_step_that_brings_their_goal_nearer(trajectories):
    taught = Counter()
    for row, trajectory in trajectories:
        if not trajectory.is_demonstrated:
            continue
        details, scene = json.loads(row["details"]), trajectory.scene
        searches = trajectory.steps[: details.get("roles", []).count("search")]
        for example in sample_examples(trajectory, random.Random(0), False):
            here, goal = example.step.state, example.goal.state
            right = {trajectory.layout.actions[number] for number in example.correct_actions}
            if any(example.step is step for step in searches):
                assert example.goal is trajectory.goal and right == {details["turns"][0][0]}
                taught["search"] += 1
                continue
            shortest = scene.shortest_near if example.goal is trajectory.goal else scene.shortest
            left = len(shortest(here, goal, 6))
            assert (right == {"answer"}) == (left == 0)
            taught[len(right) if left else "answer"] += 1
            for action in right if left else ():
                assert len(shortest(scene.outcomes(here, action)[0][0], goal, 6)) == left - 1
    assert taught["answer"] and taught["search"] and taught[1] > 50 and taught[2] > 5


def test_a_masked_turn_is_never_taught(trajectories, read):
    erring = [row for row, _ in trajectories if row["dataset"] == "hindsight" and row["loss_mask"]]
    cloned = next(row for row, t in trajectories if row["dataset"] == "episodes" and t.steps[1:])
    mask = [False, *[True] * (len(read(cloned).steps) - 1)]
    assert erring
    for row in (*erring, cloned | {"id": "masked", "loss_mask": mask}):
        trajectory = read(row)
        sampled = (sample_examples(trajectory, random.Random(seed), False) for seed in range(60))
        taught = {id(example.step) for examples in sampled for example in examples}
        assert [id(step) in taught for step in trajectory.steps] == row["loss_mask"]


def test_played_episodes_keep_their_own_goal_and_actions(run, trajectories):
    for row, trajectory in trajectories:
        if row["dataset"] in ("rl_groups", "episodes"):
            examples = sample_examples(trajectory, random.Random(0), False)
            assert all(example.goal is trajectory.goal for example in examples)
            replies = [m["content"] for m in row["messages"] if m["role"] == "assistant"]
            for example, reply in zip(examples, replies, strict=False):
                assert f"<action>{trajectory.layout.actions[example.action]}" in reply
            assert len(replies) - len(examples) in (0, 1)  # an answer may have been forced


def test_the_trainer_gets_the_chances_that_the_agent_played_with(run, trajectories):
    import torch

    from worldloom.training.small.networks import load_networks

    networks = load_networks(run.log.checkpoint(before=2).fetch())
    played = [
        trajectory
        for row, trajectory in trajectories
        if row["dataset"] == "rl_groups" and row["round"] == 2
    ]
    found = list(stacks(e for t in played for e in sample_examples(t, random.Random(0), False)))
    assert len(found) == 2
    for examples, inputs, now, goal in found:
        network = networks[examples[0].trajectory.layout.name]
        features = network.encode(torch.from_numpy(inputs))
        logprobs = network(features[now], goal and features[goal]).logits.log_softmax(1).tolist()
        again = [own[example.action] for own, example in zip(logprobs, examples, strict=True)]
        assert again == pytest.approx([example.step.logprob for example in examples], abs=1e-4)
        assert np.std(again) > 0.01


def test_the_agent_needs_only_the_pictures(run):
    blind = room_episode(run)
    blind.opening = Observation("", blind.opening.pictures[:2])
    blind.environment.instance = None
    observe = blind.environment.observe
    blind.environment.observe = lambda: Observation("", observe().pictures)
    assert play(run, blind) == play(run, room_episode(run))


def test_a_wrong_target_changes_what_the_agent_makes_of_a_task(run):
    right, wrong = (
        play(run, room_episode(run), temperature=0, wrong_target=flag)[0] for flag in (False, True)
    )
    assert right.logprobs != wrong.logprobs


def test_without_revisits_no_pose_comes_twice(run):
    def has_revisit(seed, revisits):
        episode = room_episode(run, horizon=12)
        play(run, episode, seed, revisits=revisits)
        states = [episode.start, *(turn.states[-1] for turn in episode.turns[:-1])]
        return len(set(map(episode.scene.key, states))) < len(states)

    assert any(has_revisit(seed, True) for seed in range(15))
    assert not any(has_revisit(seed, False) for seed in range(15))


def test_actions_are_sampled_with_the_chances_that_are_recorded(run):
    instance = next(row for row in rows(run, "instances") if row["environment"] == "lakes")
    episode = run.environment(instance)
    agent = AGENTS.parse("small").trained(run.log.checkpoint())
    explored, rng = SimpleNamespace(scene=episode.scene, **ATLAS), random.Random(0)
    drawn = Counter(agent.policy(explored)(episode, rng).logprobs[0] for _ in range(600))
    assert len(drawn) == 4
    for logprob, count in drawn.items():
        assert count / 600 == pytest.approx(math.exp(logprob), abs=0.06)


def test_offsets_count_actions_and_follow_a_mirror(run):
    scene, rng = room_episode(run).scene, random.Random(0)
    level = state_of((1.0, 1.0, 1.0, -90.0, 0.0, 60.0))
    expected = {"move_right": 0, "move_down": 1, "move_forward": 2, "turn_right": 3, "look_down": 4}
    for action, axis in expected.items():
        offset = scene.offset(level, scene.outcomes(level, action)[0][0])
        assert offset == pytest.approx(np.eye(7)[axis], abs=0.3)

    twins = {a: b for pair in scene.mirrored_actions for a, b in (pair, pair[::-1])}
    free = type(scene.rig)(snap=False)
    for _ in range(20):
        actions = rng.choices(free.actions, k=5)
        there, mirrored = (
            scene.offset(level, state_of(free.follow(pose_of(level), taken)))
            for taken in (actions, [twins.get(action, action) for action in actions])
        )
        assert np.multiply(there, scene.offset_signs) == pytest.approx(mirrored, abs=1e-6)


def test_a_mirrored_example_is_true_of_the_mirrored_lake(trajectories):
    trajectory = next(
        trajectory
        for row, trajectory in trajectories
        if row["dataset"] == "episodes" and trajectory.layout.things
    )
    scene = trajectory.scene
    flipped = scene.spec | {"terrain": [line[::-1] for line in scene.terrain]}
    twin = type(scene)(scene.settings, "twin", flipped)
    player = trajectory.layout.things.index("player")
    for number in range(4):
        step = trajectory.steps[0]._replace(action=number)
        example = Example(trajectory, step, trajectory.goal, is_mirrored=True)
        board = "\n".join(line[::-1] for line in json.loads(step.state)["board"].split("\n"))
        state = json.dumps({"board": board}, ensure_ascii=False)
        [stack] = stacks([example])
        assert np.array_equal(stack.inputs[0], looks(twin, state))
        [(after, _)] = twin.outcomes(state, twin.actions[example.action])
        for planes, shown in ((example.things_now(), state), (example.things_next(), after)):
            assert [tuple(cell) for cell in np.argwhere(planes[player])] == [
                twin.facts(shown)[0].value
            ]
