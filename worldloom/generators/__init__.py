"""Environments, one folder each, and the contract for writing another."""

from worldloom.core.abilities import Answers, Dynamics, Goals, HasExpert, HasState, Places
from worldloom.core.environment import (
    BadActionError,
    Environment,
    Generator,
    Outcome,
    Scene,
    SceneDraft,
)
from worldloom.core.observations import Drawing, Observation, Picture
from worldloom.core.plugins import Family

__all__ = [
    "Answers",
    "BadActionError",
    "Drawing",
    "Dynamics",
    "Environment",
    "Generator",
    "Goals",
    "HasExpert",
    "HasState",
    "Observation",
    "Outcome",
    "Picture",
    "Places",
    "Scene",
    "SceneDraft",
]

ENVIRONMENTS = Family(
    "environments",
    Generator,  # type: ignore[type-abstract]
    {
        "views": "worldloom.generators.views.generator:Views",
        "frozenlake": "worldloom.generators.frozenlake.generator:FrozenLake",
    },
)
