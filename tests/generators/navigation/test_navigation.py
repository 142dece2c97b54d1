import functools
import itertools
import json
import math
import random

import numpy as np
import pytest

from tests.runs import make_run, rows
from worldloom.agents import Episode
from worldloom.agents.formats import Reply, write_reply
from worldloom.agents.rules import Rules
from worldloom.core.abilities import Dynamics
from worldloom.core.facts import Fact
from worldloom.core.representations import write_facts
from worldloom.generators import ENVIRONMENTS
from worldloom.generators.houses import build_mesh
from worldloom.generators.houses.catalogue import CATALOGUE
from worldloom.generators.navigation import instructions
from worldloom.generators.navigation.walking import ACTIONS, MOVES, Stance, middle
from worldloom.pipeline import verify
from worldloom.render.camera import Intrinsics, pose_error, pose_matrix
from worldloom.render.rasteriser import Rasteriser


@functools.cache
def home(seed=0, **keys):
    settings = ENVIRONMENTS.parse({"kind": "navigation", "instructions": "mixed", **keys})
    return settings.scene_class(settings, "home", settings.draw_scene(random.Random(seed)).spec)


def stances(scene, count):
    rng = random.Random(0)
    return [Stance(cell, rng.randrange(4)) for cell in rng.choices(scene.floor.cells, k=count)]


@pytest.mark.parametrize(
    "difficulty, fewest, most, in_view",
    [("easy", 2, 8, {True}), ("medium", 6, 16, {True, False}), ("hard", 12, 36, {False})],
)
def test_the_expert_solves_instances_of_each_grade(difficulty, fewest, most, in_view):
    seen, styles = set(), set()
    for seed in range(3):
        scene = home(seed, difficulty=difficulty)
        for instance in scene.draw_instances(random.Random(seed), 8):
            environment = scene.start(instance, 0)
            plan = environment.expert_actions()
            assert fewest <= sum(action in MOVES for action in plan) == instance["distance"] <= most
            outcomes = [environment.step(action) for action in plan]
            assert [outcome.reward for outcome in outcomes] == [0] * (len(plan) - 1) + [1]
            end = json.loads(environment.state())["pose"][:2]
            pieces = [scene.house.furniture[number] for number in instance["targets"]]
            assert min(math.dist(end, middle(piece)) for piece in pieces) <= 1
            first_view = scene.in_view(scene.floor.stance(instance["start"]))
            seen.add(bool(first_view & set(instance["targets"])))
            styles.add(instance["style"])
    assert seen == in_view and len(styles) == 4


def test_the_expert_recovers_from_anywhere():
    scene, rng = home(), random.Random(0)
    for instance in scene.draw_instances(rng, 6):
        environment = scene.start(instance, 0)
        if not any(
            environment.step(action).ended for action in environment.random_actions(rng, 40)
        ):
            assert [environment.step(action) for action in environment.expert_actions()][-1].success


@pytest.mark.parametrize("step", [0.3, 0.5])
def test_no_move_passes_through_the_mesh_and_every_room_is_reached(step):
    scene = home(step=step)
    rasteriser, floor = Rasteriser(build_mesh(scene.house)), scene.floor
    ray, blocked = Intrinsics.from_field_of_view(1, 1, 1.0), 0
    for stance in stances(scene, 150):
        if floor.after(stance, "move_forward") == stance:
            blocked += 1
            continue
        x, y, _, *angles = floor.pose(stance)
        for height in (0.3, 0.75, 1.5):
            depth = rasteriser.render(pose_matrix((x, y, height, *angles)), ray).depth[0, 0]
            assert depth > step + 0.1
    assert blocked > 10
    for x0, y0, x1, y1 in (room.bounds for room in scene.house.rooms):
        assert any(x0 < x < x1 and y0 < y < y1 for x, y in map(floor.position, floor.cells))


def test_moves_follow_the_camera():
    floor = home().floor
    open_floor = (s for s in stances(home(), 60) if s not in [floor.after(s, a) for a in MOVES])
    for stance in itertools.islice(open_floor, 8):
        right, _, forward, position = pose_matrix(floor.pose(stance))[:3].T
        for action, direction in zip(MOVES, (forward, -forward, right, -right), strict=True):
            assert floor.pose(floor.after(stance, action))[:3] == pytest.approx(
                position + 0.3 * direction
            )
        turned = pose_matrix(floor.pose(floor.after(stance, "turn_right")))
        assert turned[:3, 2] == pytest.approx(right)
        lowest = functools.reduce(floor.after, ["look_down"] * 3, stance)
        assert pose_matrix(floor.pose(lowest))[2, 2] == pytest.approx(-math.sin(math.pi / 3))


def test_a_blocked_move_is_reported_once():
    scene = home()
    stuck = next(s for s in stances(scene, 60) if scene.floor.steps_ahead(s) == 0)
    instance = next(iter(scene.draw_instances(random.Random(0), 1)))
    environment = scene.start(instance | {"start": scene.floor.pose(stuck)}, 0)
    environment.step(scene.parse_action("MoveAhead"))
    assert environment.state() == scene.state_of(stuck) and "blocked" in environment.observe().text
    environment.step("turn_left")
    assert "blocked" not in environment.observe().text


def test_an_object_is_not_reached_through_a_wall():
    scene, behind_walls = home(), 0
    for number, piece in enumerate(scene.house.furniture):
        x0, y0, x1, y1 = scene.house.rooms[piece.room].bounds
        for cell in scene.floor.cells:
            x, y = scene.floor.position(cell)
            if math.dist((x, y), middle(piece)) <= 1 and not (x0 <= x <= x1 and y0 <= y <= y1):
                behind_walls += 1
                assert scene.moves_to((number,)).get(cell) != 0
    assert behind_walls


def test_shortest_ways_agree_with_a_plain_search():
    scene, rng = home(), random.Random(0)
    for stance in stances(scene, 30):
        goal = functools.reduce(scene.floor.after, rng.choices(ACTIONS, k=6), stance)
        ends = scene.state_of(stance), scene.state_of(goal)
        found, plain = scene.shortest(*ends, 4), Dynamics.shortest(scene, *ends, 4)
        assert (found is None) == (plain is None)
        if found is not None:
            assert len(found) == len(plain)
            assert functools.reduce(scene.floor.after, found, stance) == goal


def test_every_object_that_fits_an_instruction_counts():
    house, rng = home().house, random.Random(0)
    chairs = [piece for piece in house.furniture if piece.name.endswith("chair")]
    chair = next(piece for piece in chairs if piece.name == "chair")
    found = set()
    for _ in range(20):
        text, targets = instructions.instruction_for(house, chair, "base", rng)
        fitting = [c for c in chairs if c.colour == chair.colour or chair.colour not in text]
        assert [house.furniture[number] for number in targets] == fitting
        assert "the chair" not in text
        found.add(len(targets))
    assert len(found) == 2 and min(found) > 1


def test_instructions_speak_of_furniture_that_exists():
    tables = (instructions._ALSO_CALLED, instructions._NEEDS, instructions._LOOKS)
    named = {name for table in tables for names in table.values() for name in names}
    assert named | set(instructions._ALSO_CALLED) <= set(CATALOGUE)


def test_facts_place_what_the_picture_shows_and_nothing_else():
    scene = home()
    lens, rasteriser = scene.settings.image.intrinsics(255), Rasteriser(build_mesh(scene.house))
    told = hidden = 0
    for stance in stances(scene, 25):
        pose = pose_matrix(scene.floor.pose(stance))
        pixels = np.bincount(rasteriser.render(pose, lens).objects.ravel(), minlength=200)
        state = scene.state_of(stance)
        facts = scene.unfiltered.facts(state)
        for number, piece in enumerate(scene.house.furniture):
            right, _, ahead, _ = np.linalg.inv(pose) @ (*middle(piece), 0, 1)
            is_told = any(
                thing == f"{piece.colour} {piece.name}" and math.dist(place, (right, ahead)) < 0.08
                for thing, place in facts
            )
            assert is_told or pixels[number + 1] < 150
            assert not is_told or pixels[number + 1] > 20
            told, hidden = told + is_told, hidden + (abs(right) < ahead and not is_told)
    assert told > 50 and hidden > 50


def test_facts_leave_out_slivers_and_things_whose_centre_is_out_of_the_frame():
    scene = home()
    lens, rasteriser = scene.settings.image.intrinsics(), Rasteriser(build_mesh(scene.house))
    told = left_out = 0
    for stance in stances(scene, 40):
        pose = pose_matrix(scene.floor.pose(stance))
        objects, clear = rasteriser.render(pose, lens).objects, scene.in_view(stance)
        for number in clear & set(range(len(scene.house.furniture))):
            centre = np.reshape(scene.house.furniture[number].box, (2, 3)).mean(axis=0)
            *across, ahead, _ = np.linalg.inv(pose) @ (*centre, 1)
            assert np.abs(across).max() <= ahead * math.tan(math.radians(50))
            assert np.count_nonzero(objects == number + 1) > 90
        assert clear <= scene.unfiltered.in_view(stance)
        told, left_out = told + len(clear), left_out + len(scene.unfiltered.in_view(stance) - clear)
    assert told > left_out > 10


def test_a_sliver_need_not_be_named_and_costs_nothing_if_it_is_placed_correctly():
    scene = home()
    instance = next(scene.draw_instances(random.Random(0), 1))
    states = map(scene.state_of, stances(scene, 40))
    state = next(s for s in states if 0 < len(scene.facts(s)) < len(scene.unfiltered.facts(s)))
    clear, every = scene.facts(state), scene.unfiltered.facts(state)
    name, (right, ahead) = next(fact for fact in every if fact not in clear)

    def reward(facts):
        start = {"start": json.loads(state)["pose"]}
        episode = Episode(scene, instance | start, 5, 0, Rules(replies="world_modelling"))
        reply = Reply("look_up", observation=write_facts(facts, scene.terms, "natural"))
        return episode.respond(write_reply(reply, "world_modelling")).rewards["state_estimation"]

    assert reward(clear) == reward(every) == 0.5 > reward([*clear, Fact(name, (right, ahead + 5))])


def test_no_other_pose_is_near_enough_to_pass_for_a_goal():
    floor, [stance] = home().floor, stances(home(), 1)
    for other in {floor.after(stance, action) for action in ACTIONS} - {stance}:
        metres, degrees = pose_error(floor.pose(stance), floor.pose(other))
        assert metres > 0.6 * floor.step or degrees > 15


def test_what_is_behind_the_agent_cannot_be_foreseen():
    scene, surprises = home(), 0
    for stance in stances(scene, 10):
        here = scene.state_of(stance)
        about = scene.state_of(stance._replace(heading=(stance.heading + 2) % 4))
        # Only something long can reach from one side of the camera to the other.
        assert all(abs(ahead) < 1 for _, (_, ahead) in scene.foreseeable(about, [here]))
        assert scene.foreseeable(about, [here, about]) == scene.facts(about)
        surprises += len(scene.facts(about))
    assert surprises > 20


def test_a_house_has_the_split_key_that_it_has_in_views():
    views, navigation = ENVIRONMENTS.parse("views"), ENVIRONMENTS.parse("navigation")
    assert views.draw_scene(random.Random(5)) == navigation.draw_scene(random.Random(5))


@pytest.mark.parametrize(
    "agent, observation", [("frontier", "image"), ("random", "text"), ("expert", "both")]
)
@pytest.mark.slow
def test_runs_verify_with_every_fitting_kind(tmp_path, agent, observation):
    homes = {"kind": "navigation", "scenes": {"procedural": 1}, "instances_per_scene": 6}
    kinds = ["transition_prediction", "inverse_dynamics", "hindsight"]
    kinds += ["state_estimation"] * (observation != "text")
    kinds += ["path_to_view", "view_to_path", "view_distance", "action_sequence", "view_planning"]
    datasets = [{"kind": kind, "samples": 3, "reasoning": agent == "expert"} for kind in kinds]
    datasets.append({"kind": "world_model_dialogue", "samples": 3, "episodes": "all"})
    run = make_run(
        tmp_path,
        environments={"homes": homes | {"observation": observation, "image": {"size": 48}}},
        agent=agent,
        curriculum={"episodes": 18, "horizon": 30 if agent == "random" else 10},
        datasets=datasets,
    )
    findings = verify(run.url, workers=1)
    assert findings.ok and findings.rows["episodes", "replayed"] == 18
    assert {sample["kind"] for sample in rows(run, "samples")} == {d["kind"] for d in datasets}
    assert bool(rows(run, "frames")) == (observation != "text")
    assert all(episode["success"] for episode in rows(run, "episodes")) == (agent == "expert")


def test_success_reward_is_given_on_arrival_only():
    scene = home(success_reward=7.5)
    environment = scene.start(next(scene.draw_instances(random.Random(0), 1)), 0)
    *before, last = [environment.step(action).reward for action in environment.expert_actions()]
    assert set(before) == {0} and last == 7.5
