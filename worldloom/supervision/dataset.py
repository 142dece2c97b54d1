"""What every dataset kind has: a name, a table to fill, and a way to check its rows."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar

from pydantic import Field, model_validator

from worldloom.core.abilities import Dynamics, Goals, HasFacts, HasState
from worldloom.core.environment import Generator
from worldloom.core.plugins import Plugin
from worldloom.core.settings import Count, Name
from worldloom.core.viewpoints import HasObjects, Places, ViewPairs
from worldloom.supervision.scene_data import SceneData

_NO_GRAPH = "it has no graph whose edges can be replayed"
_MISSING_ABILITY: dict[type, str] = {
    HasState: _NO_GRAPH,
    Dynamics: _NO_GRAPH,
    HasFacts: "it states no facts",
    Goals: "its tasks cannot be given another goal",
    Places: "its states are not viewpoints",
    HasObjects: "it has no named objects",
    ViewPairs: "it has no camera that moves freely",
}


class WrongLabelError(Exception):
    """Evidence does not replay."""


def require(condition: object, message: str) -> None:
    """Raise `WrongLabelError` with the message unless the condition holds. For use in `check`."""
    if not condition:
        raise WrongLabelError(message)


class Dataset(Plugin):
    """The base of all dataset kinds. Subclass `GraphDataset` or `EpisodeDataset`.

    Set `needs` to the abilities that an environment must have, or override `obstacle`.
    """

    table: ClassVar[str] = "samples"
    needs: ClassVar[Sequence[type]] = ()  # the environment's abilities
    takes_groups: ClassVar[bool] = False  # those alone that pass the curriculum's filter

    name: Name
    """By default the kind."""
    environments: Annotated[list[str], Field(min_length=1)] | None = None
    """By default all that this kind can be made from."""
    every: Count = 1
    """Made in every n-th round."""

    @model_validator(mode="before")
    @classmethod
    def _fill_name(cls, settings: Any) -> Any:
        if not isinstance(settings, dict):
            return settings
        return {"name": str(settings.get("kind", cls.__name__)).rpartition(":")[2], **settings}

    @abstractmethod
    def check_row(self, row: Mapping[str, Any], scene_data: SceneData) -> None:
        """Raise WrongLabelError unless a stored row says just what its evidence implies."""

    def obstacle(self, generator: Generator) -> str | None:
        """Why this kind cannot be made from an environment, if it cannot."""
        for ability in self.needs:
            if not generator.can(ability):
                return _MISSING_ABILITY.get(ability, f"it lacks the ability {ability.__name__}")
        return None
