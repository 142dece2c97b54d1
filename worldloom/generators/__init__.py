"""Environments, one folder each, and the contract for writing another."""

from worldloom.core.abilities import (
    Answers,
    Dynamics,
    Goals,
    HasExpert,
    HasFacts,
    HasState,
    HasSwitches,
    KeepsRecords,
    Mirrors,
    Offsets,
    Pages,
    Places,
    Spot,
)
from worldloom.core.environment import (
    BadActionError,
    Environment,
    Generator,
    Outcome,
    Scene,
    SceneDraft,
)
from worldloom.core.facts import Axis, Fact, Terms
from worldloom.core.observations import Drawing, Observation, Picture
from worldloom.core.plugins import Family

__all__ = [
    "Answers",
    "Axis",
    "BadActionError",
    "Drawing",
    "Dynamics",
    "Environment",
    "Fact",
    "Generator",
    "Goals",
    "HasExpert",
    "HasFacts",
    "HasState",
    "HasSwitches",
    "KeepsRecords",
    "Mirrors",
    "Observation",
    "Offsets",
    "Outcome",
    "Pages",
    "Picture",
    "Places",
    "Scene",
    "SceneDraft",
    "Spot",
    "Terms",
]

ENVIRONMENTS = Family(
    "environments",
    Generator,  # type: ignore[type-abstract]
    {
        "views": "worldloom.generators.views.generator:Views",
        "sokoban": "worldloom.generators.sokoban.generator:Sokoban",
        "frozenlake": "worldloom.generators.frozenlake.generator:FrozenLake",
        "navigation": "worldloom.generators.navigation.generator:Navigation",
        "manipulation": "worldloom.generators.manipulation.generator:Manipulation",
        "robot_code": "worldloom.generators.robot_code.generator:RobotCode",
        "svg": "worldloom.generators.svg.generator:Svg",
        "web": "worldloom.generators.web.generator:Web",
        "web_tasks": "worldloom.generators.web.tasks.generator:WebTasks",
        "miniwob": "worldloom.generators.web.miniwob:Miniwob",
        "gymnasium": "worldloom.generators.gym.generator:Gymnasium",
    },
)
