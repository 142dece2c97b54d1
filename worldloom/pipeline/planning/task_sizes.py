"""How finely episodes are cut into tasks. Only the recipe decides, so all engines agree."""

import math

from worldloom.agents import Agent
from worldloom.core.environment import Generator
from worldloom.pipeline.recipe.model import Recipe

_MOST_TASKS = 1024  # beyond those that the environment's own size makes
_EPISODES_OF_ONE_TASK = 800
_SMALLEST_PART = 100  # of the environment's own size, below which overhead would dominate


def turns_per_task(
    recipe: Recipe, generator: Generator, agent: Agent, episodes: float, turns: float
) -> int:
    """For one environment and split of a round, with its episodes and the most turns in them.

    Tasks grow with the cube of the episodes, so that a small round writes few files and a
    large one fills a cluster. A model's episodes are not cut further: a task asks for all of its
    episodes at once, and it is the model that they wait for.
    """
    most = generator.turns_per_task
    if recipe.curriculum.turns_per_task or agent.slots:
        return recipe.curriculum.turns_per_task or most
    tasks = min((episodes / _EPISODES_OF_ONE_TASK) ** 3, _MOST_TASKS)
    if tasks <= 1:
        return most
    return max(min(most, math.ceil(turns / tasks)), math.ceil(most / _SMALLEST_PART))
