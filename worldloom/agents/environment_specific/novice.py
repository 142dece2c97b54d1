"""A scripted agent for the robot exam, which does better with its switches than without."""

import random

from worldloom.agents.agent import Agent, Policy
from worldloom.agents.episode import Episode
from worldloom.core.environment import Generator
from worldloom.generators.robot_code.generator import RobotCode
from worldloom.generators.robot_code.scene import RobotCodeScene
from worldloom.generators.robot_code.solutions.programs import novice_program
from worldloom.graphs.explored import ExploredScene


class Novice(Agent):
    """Sits the robot exam with poor eyesight and guesses, so true state and resets help it."""

    def obstacle(self, generator: Generator) -> str | None:
        return None if isinstance(generator, RobotCode) else "it plays only `robot_code`"

    def policy(self, explored: ExploredScene) -> Policy:
        def reply(episode: Episode, rng: random.Random) -> str:
            scene = episode.scene
            assert isinstance(scene, RobotCodeScene)
            program = novice_program(scene.table.task, scene.settings.state, scene.settings.resets)
            return episode.reply_for([program])

        return reply
