"""The built-in environments, and the contract for writing another.

Each kind's folder has `settings.py` (its recipe keys), `scene.py`, `environment.py` and
`generator.py` (the registered class). Each of these imports only those before it. `houses`,
`grids`, `graded` and `content` are libraries that several kinds share.
So is the top level of `web`, whose kinds are in `web/sites`, `web/tasks` and `web/miniwob.py`.
"""

from worldloom.core.abilities import (
    ORDINARY,
    Answers,
    Dynamics,
    Goals,
    HasExpert,
    HasFacts,
    HasPoses,
    HasState,
    HasSwitches,
    KeepsRecords,
    Mirrors,
    Offsets,
    Spot,
    Windows,
)
from worldloom.core.environment import (
    BadActionError,
    Environment,
    Generator,
    Outcome,
    Scene,
    SceneDraft,
)
from worldloom.core.explanations import Claim, Explains
from worldloom.core.facts import Axis, Fact, Terms
from worldloom.core.geometry import NamedObject, ViewGeometry
from worldloom.core.observations import Drawing, Observation, Picture
from worldloom.core.pages import Pages
from worldloom.core.plugins import Family
from worldloom.core.scene_files import SceneFiles
from worldloom.core.tools import TextTool, Tool
from worldloom.core.viewpoints import HasObjects, Places, ViewPairs, Viewpoints, Walks

__all__ = [
    "ORDINARY",
    "Answers",
    "Axis",
    "BadActionError",
    "Claim",
    "Drawing",
    "Dynamics",
    "Environment",
    "Explains",
    "Fact",
    "Generator",
    "Goals",
    "HasExpert",
    "HasFacts",
    "HasObjects",
    "HasPoses",
    "HasState",
    "HasSwitches",
    "KeepsRecords",
    "Mirrors",
    "NamedObject",
    "Observation",
    "Offsets",
    "Outcome",
    "Pages",
    "Picture",
    "Places",
    "Scene",
    "SceneDraft",
    "SceneFiles",
    "Spot",
    "Terms",
    "TextTool",
    "Tool",
    "ViewGeometry",
    "ViewPairs",
    "Viewpoints",
    "Walks",
    "Windows",
]

ENVIRONMENTS = Family(
    "environments",
    Generator,  # type: ignore[type-abstract]
    {
        "views": "worldloom.generators.views.generator:Views",
        "recording": "worldloom.generators.recording.generator:Recordings",
        "sokoban": "worldloom.generators.sokoban.generator:Sokoban",
        "frozenlake": "worldloom.generators.frozenlake.generator:FrozenLake",
        "maze": "worldloom.generators.maze.generator:Maze",
        "navigation": "worldloom.generators.navigation.generator:Navigation",
        "manipulation": "worldloom.generators.manipulation.generator:Manipulation",
        "robot_code": "worldloom.generators.robot_code.generator:RobotCode",
        "svg": "worldloom.generators.svg.generator:Svg",
        "web": "worldloom.generators.web.sites.generator:Web",
        "web_tasks": "worldloom.generators.web.tasks.generator:WebTasks",
        "miniwob": "worldloom.generators.web.miniwob:Miniwob",
        "python": "worldloom.generators.python.generator:PythonTasks",
        "openenv": "worldloom.generators.openenv.generator:OpenEnv",
        "gymnasium": "worldloom.generators.gym.generator:Gymnasium",
    },
)
