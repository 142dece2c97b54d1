"""`run.accepts` and `run.grade` on the samples of every kind."""

import itertools
import json
from collections import defaultdict

import pytest

from tests.runs import LAKES, ROOMS, make_run, rows
from worldloom.core.errors import InputError

OWN = "tests.supervision.grading.kinds"
MOVES = ("Left", "Right", "Up", "Down")
FORMATS = {"block": None, "plain": "plain", "think": "free_think", "tools": "tool_calls"}


def by_dataset(run):
    samples = defaultdict(list)
    for row in rows(run, "samples"):
        samples[row["dataset"]].append(row)
    assert {dataset["name"] for dataset in run.recipe["datasets"]} == set(samples)
    return dict(samples)


@pytest.fixture(scope="module")
def lakes(tmp_path_factory):
    kinds = ["path_to_view", "view_to_path", "action_sequence", "view_distance", "hindsight"]
    kinds += ["inverse_dynamics", "transition_prediction", "world_model_dialogue", "view_planning"]
    datasets = [
        {"kind": kind, "name": f"{kind}.{name}", "replies": replies, "samples": 6}
        for kind, (name, replies) in itertools.product(kinds, FORMATS.items())
        if name in ("block", "think") or kind in kinds[:4]
    ]
    datasets += [
        {"kind": "view_distance", "name": "choice", "format": "choice", "samples": 6},
        {"kind": "filtered_bc", "episodes": 6},
        {"kind": "filtered_bc", "name": "whole", "per": "episode", "episodes": 6},
        *("tests.own_parts:LastMove", "tests.own_parts:Openings"),
        *({"kind": f"{OWN}:{kind}", "samples": 4} for kind in ("Named", "Released", "Estimated")),
    ]
    run = make_run(
        tmp_path_factory.mktemp("lakes"),
        environments={"lakes": LAKES | {"scenes": {"procedural": 4}, "slip": 0, "size": 5}},
        splits={"train": 1},
        agent={"kind": "expert", "noise": 0.3},
        curriculum={"episodes": 60, "horizon": 12},
        datasets=datasets,
    )
    return run, by_dataset(run)


@pytest.fixture(scope="module")
def rooms(tmp_path_factory):
    run = make_run(
        tmp_path_factory.mktemp("rooms"),
        environments={"rooms": ROOMS},
        splits={"train": 1},
        curriculum={"episodes": 16, "horizon": 10},
        datasets=[
            {"kind": k, "samples": 4} for k in ("locate", "action_sequence", "view_planning")
        ],
    )
    return run, by_dataset(run)


def replies_of(sample):
    return [message["content"] for message in sample["messages"] if message["role"] == "assistant"]


def state_of(run, sample, column):
    graph = run.graph(sample["scene"])
    return graph.state_at(graph.position(sample[column]))


def end_of(run, sample, actions):
    """The node that actions lead to, stepped one at a time."""
    scene, state = run.scene(sample["scene"]), state_of(run, sample, "source")
    for action in actions:
        state = (scene.outcomes(state, action) or [(state, 1)])[0][0]
    return scene.node(state)


@pytest.mark.parametrize("fixture", ["lakes", "rooms"])
def test_every_stored_reply_is_right_and_a_non_answer_is_not(request, fixture):
    run, datasets = request.getfixturevalue(fixture)
    for name, samples in datasets.items():
        for sample in samples[:6]:
            for turn, reply in enumerate(replies_of(sample), 1):
                assert run.accepts(sample, reply, turn=turn, trust=True), (name, reply)
                assert run.accepts(sample, f"<think>Hm.</think>{reply}", turn=turn, trust=True)
                for unreadable in ("", f"<think>{reply.replace('think>', 'x>')}"):
                    assert run.grade(sample, unreadable, turn=turn, trust=True) is None
                assert not run.accepts(sample, "I do not know.", turn=turn, trust=True)


def test_a_wrong_letter_is_told_from_an_unreadable_reply(lakes):
    run, datasets = lakes
    for sample in datasets["path_to_view.block"] + datasets["view_to_path.think"]:
        scores = {letter: run.grade(sample, f"The answer is **{letter}**.") for letter in "ABCD"}
        assert scores == {letter: float(letter == sample["answer"]) for letter in "ABCD"}
        assert run.grade(sample, "A or B") is None


def test_an_option_may_be_written_out(lakes):
    run, datasets = lakes
    for sample in datasets["choice"] + datasets["view_to_path.plain"]:
        for letter, option in zip("ABCD", json.loads(sample["options"]), strict=True):
            reply = ", ".join(option) if isinstance(option, list) else f"{option} actions"
            assert run.grade(sample, reply) == (letter == sample["answer"])


def test_a_number_must_be_the_label(lakes):
    run, datasets = lakes
    for sample in datasets["view_distance.tools"]:
        distance = len(sample["actions"])
        scores = [run.grade(sample, f"It takes {distance + off} actions.") for off in (-1, 0, 1)]
        assert scores == [0, 1, 0]


def test_action_lists_are_replayed_and_only_some_questions_ask_for_the_shortest(lakes):
    run, datasets = lakes
    lists = [moves for n in range(1, 5) for moves in itertools.product(MOVES, repeat=n)]
    for name, allows_detours in (
        ("action_sequence.block", False),
        ("inverse_dynamics.block", True),
    ):
        sample = max(datasets[name], key=lambda row: len(row["actions"]))
        arriving = [moves for moves in lists if end_of(run, sample, moves) == sample["target"]]
        shortest = [moves for moves in arriving if len(moves) == len(sample["actions"])]
        accepted = [moves for moves in lists if run.accepts(sample, ", ".join(moves))]
        assert arriving != shortest and accepted == (arriving if allows_detours else shortest)


def test_a_list_that_ends_one_action_short_of_a_view_is_wrong(rooms):
    run, datasets = rooms
    sample = max(datasets["action_sequence"], key=lambda row: len(row["actions"]))
    assert run.grade(sample, "|".join(sample["actions"][:-1])) == 0


def test_a_pose_is_right_within_the_tolerance(rooms):
    run, datasets = rooms
    for sample in datasets["locate"] + datasets["view_planning"]:
        x, y, z, rx, ry, rz = json.loads(state_of(run, sample, "target"))["pose"]
        for metres, degrees, score in ((0.45, 25, 1), (0.55, 0, 0), (0, 35, 0)):
            reply = f"The pose is [tx={x + metres}, ty={y}, tz={z}, {rx}°, {ry}°, {rz + degrees}°]."
            assert run.grade(sample, reply) == score


def test_a_description_may_be_a_bare_list_in_any_order(lakes):
    run, datasets = lakes
    for sample in datasets["transition_prediction.block"]:
        facts = sample["answer"].rstrip(".").split(". ")
        assert run.grade(sample, "\n".join(f"- **{fact}**" for fact in reversed(facts))) == 1
        assert run.grade(sample, "The player is at row 9, column 9.") == 0
        assert run.grade(sample, "It slides.") is None


@pytest.mark.parametrize("name", ["hindsight.think", "world_model_dialogue.block", "filtered_bc"])
def test_a_turn_is_right_if_it_does_as_the_stored_one_or_nears_the_goal(lakes, name):
    run, datasets = lakes
    alternatives = 0
    for sample in datasets[name]:
        scene, start = run.scene(sample["scene"]), state_of(run, sample, "source")
        if name == "filtered_bc":  # its last reply is the turn from `source` to `target`
            episode = json.loads(sample["details"])["episode"]
            *_, last = (step for step in rows(run, "steps") if step["episode"] == episode)
            turn, goal = None, state_of(run, sample | last, "target")
        else:
            turn, goal = 1, state_of(run, sample, "target")
        stored = replies_of(sample)[0 if turn else -1].rpartition("</think>")[2]
        shown = end_of(run, sample, stored.split(">")[1].split("<")[0].split("|"))
        distance = len(scene.shortest(start, goal, 20))
        for move in MOVES:
            end = scene.outcomes(start, move)[0][0]
            is_nearer = scene.shortest(end, goal, distance - 1) is not None
            assert run.grade(sample, move, turn=turn) == (is_nearer or scene.node(end) == shown)
            alternatives += is_nearer and scene.node(end) != shown
    assert alternatives


def test_a_move_that_is_chosen_by_letter_is_graded_by_its_letter(lakes):
    run, datasets = lakes
    sample, label = datasets["view_planning.block"][0], "C"
    chosen = {"role": "assistant", "content": f"<action>answer({label})</action>"}
    sample = sample | {"messages": [*sample["messages"][:2], chosen, *sample["messages"][3:]]}
    assert [letter for letter in "ABCD" if run.accepts(sample, letter, turn=1)] == [label]
    with pytest.raises(InputError, match="no turn 99"):
        run.accepts(sample, "A", turn=99)


def test_a_users_kind_is_graded_by_its_label_or_by_its_own_hooks(lakes):
    run, datasets = lakes

    def grade(name, reply):
        sample = datasets[name][0]
        return run.grade(sample, reply.format(sample["answer"]), trust=True)

    assert [grade("LastMove", r) for r in ("**{}**", "Up|Down|{}", "Fly")] == [1, 0, None]
    assert [grade("Named", r) for r in ("Answer: {}.", "It went away.", "...")] == [1, 0, None]
    assert [grade("Released", r) for r in ("<think>Hm.</think>please", "{}")] == [1, 1]
    assert [grade("Estimated", r) for r in ("ten", "7.5 m", "far")] == [1, 0.75, None]
    assert not run.accepts(datasets["Estimated"][0], "7.5", trust=True)
    with pytest.raises(ValueError, match="not from 0 to 1"):
        grade("Estimated", "30")
