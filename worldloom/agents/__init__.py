"""Agents, and the episode that stands between an agent and an environment."""

from worldloom.agents.agent import Agent
from worldloom.agents.episode import Episode, Noise, Turn
from worldloom.agents.rewards import Earnings, PlayedTurn, Reward
from worldloom.agents.rules import Rules  # noqa: F401
from worldloom.core.plugins import Family

__all__ = ["Agent", "Earnings", "Episode", "Noise", "PlayedTurn", "Reward", "Turn"]

AGENTS = Family(
    "agents",
    Agent,  # type: ignore[type-abstract]
    {
        "frontier": "worldloom.agents.frontier:Frontier",
        "random": "worldloom.agents.scripted:Random",
        "walkthrough": "worldloom.agents.scripted:Walkthrough",
        "constant": "worldloom.agents.scripted:Constant",
        "expert": "worldloom.agents.scripted:Expert",
        "novice": "worldloom.agents.environment_specific.novice:Novice",
        "searcher": "worldloom.agents.environment_specific.searcher:Searcher",
        "small": "worldloom.training.small:SmallAgent",
        "openai": "worldloom.agents.model:OpenAIAgent",
        "transformers": "worldloom.agents.model:TransformersAgent",
        "vllm": "worldloom.agents.model:VllmAgent",
        "client": "worldloom.agents.client:ClientAgent",
    },
)
