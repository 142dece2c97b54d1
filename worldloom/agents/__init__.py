"""Agents, and the episode that stands between an agent and an environment."""

from worldloom.agents.agent import Agent, Policy
from worldloom.agents.episode import Episode
from worldloom.agents.replies import ReplyStyle
from worldloom.core.plugins import Family

__all__ = ["Agent", "Episode", "Policy", "ReplyStyle"]

AGENTS = Family(
    "agents",
    Agent,  # type: ignore[type-abstract]
    {
        "frontier": "worldloom.agents.frontier:Frontier",
        "random": "worldloom.agents.scripted:Random",
        "expert": "worldloom.agents.scripted:Expert",
    },
)
