"""The keys that mean the same in every environment that has them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal

from pydantic import model_validator

from worldloom.core.environment import Generator
from worldloom.core.observations import IMAGE, Drawing, Observation, Picture
from worldloom.core.settings import Json


class ShownGenerator(Generator):
    """A kind of environment that is shown as text, as an image or as both."""

    observation: Literal["text", "image", "both"] = "text"
    """How a state is shown to the agent."""

    @property
    def shows_images(self) -> bool:
        return self.observation != "text"

    def shown(self, text: str, key: str, render: Callable[[], Drawing]) -> Observation:
        """A state as `observation` asks for it. `key` is the state's key."""
        if self.observation == "text":
            return Observation(text)
        marked = IMAGE if self.observation == "image" else f"{IMAGE}\n{text}"
        return Observation(marked, (Picture(key, render),))


class GradedGenerator(ShownGenerator):
    """A kind of environment with difficulty levels."""

    presets: ClassVar[Mapping[str, Json]] = {}  # by difficulty; the fields' defaults are "easy"

    difficulty: Literal["easy", "medium", "hard"] = "easy"
    """Sets the defaults of the keys that make tasks harder. Keys that you give override it."""

    @property
    def difficulties(self) -> Sequence[str]:
        return (self.difficulty,)

    @model_validator(mode="before")
    @classmethod
    def _fill_from_preset(cls, section: Any) -> Any:
        if not isinstance(section, dict):
            return section
        difficulty = section.get("difficulty", cls.model_fields["difficulty"].default)
        return {**cls.presets.get(str(difficulty).lower(), {}), **section}
