import pytest

from tests.needs import library
from worldloom.agents import Episode
from worldloom.core.errors import InputError
from worldloom.core.seeds import seeded
from worldloom.generators import ENVIRONMENTS
from worldloom.generators.robot_code.sandbox.confinement import check_sandbox


@pytest.fixture(autouse=True)
def installed():
    library("mujoco")
    try:
        check_sandbox()
    except InputError as error:
        pytest.skip(str(error))


@pytest.fixture
def sit():
    """Starts an episode in a newly drawn scene."""

    def started(task="reach", seed=0, horizon=20, **keys):
        keys = {"kind": "robot_code", "task": task, "image": {"size": 48}, **keys}
        settings, rng = ENVIRONMENTS.parse(keys), seeded("exam tests", task, seed)
        scene = settings.scene_class(settings, "exam", settings.draw_scene(rng).spec)
        return Episode(scene, next(iter(scene.draw_instances(rng, 1))), horizon, seed)

    return started


@pytest.fixture
def run():
    """Spends a turn on a program, and gives what that printed."""

    def printed(episode, code):
        turn = episode.respond(f"<action>{code}</action>")
        assert turn.error is None
        text = turn.observation.text.partition("\nThe front camera")[0]
        return text.partition("\nResets left")[0].removeprefix("Output:\n")

    return printed
