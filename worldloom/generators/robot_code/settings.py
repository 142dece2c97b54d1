"""The recipe keys of `kind: robot_code`."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from worldloom.core.environment import Generator
from worldloom.core.settings import Json, operational
from worldloom.generators.manipulation.camera import TableImage
from worldloom.generators.robot_code.sandbox.session import Limits
from worldloom.generators.robot_code.tasks import TaskName

PRIVILEGED: Json = {"state": True, "resets": 50, "snapshots": True}


class RobotCodeSettings(Generator):
    """The recipe keys of `robot_code`, as its scenes read them."""

    task: Literal[TaskName, "mixed"] = "mixed"
    """Mixed samples one of the six tasks for each scene."""
    mode: Literal["standard", "privileged"] = "standard"
    """Sets the three switches all off, or all on. Keys that you give override it."""
    state: bool = False
    """Whether programs may read the true poses of things."""
    resets: Annotated[int, Field(ge=0)] = 0
    """How often in an episode programs may go back to its start."""
    snapshots: bool = False
    """Whether programs may save any moment and go back to it."""
    image: TableImage = TableImage()
    limits: Limits = Limits()
    sandbox: bool = operational(True)
    """With no sandbox, the agent's code can use your network, and read and change your files."""
    actions_per_turn: Literal[1] = 1
    """A reply holds one program."""

    @model_validator(mode="before")
    @classmethod
    def _fill_from_mode(cls, section: Any) -> Any:
        is_privileged = (
            isinstance(section, dict) and str(section.get("mode")).lower() == "privileged"
        )
        return PRIVILEGED | section if is_privileged else section
