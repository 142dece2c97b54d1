"""Engines run independent calls on workers. They know nothing of stages."""

from typing import Annotated

from pydantic import BeforeValidator

from worldloom.core.parsing import parse_settings
from worldloom.core.plugins import Family
from worldloom.core.settings import Json, Settings
from worldloom.engines.engine import Engine

ENGINES = Family(
    "engines",
    Engine,  # type: ignore[type-abstract]
    {
        "local": "worldloom.engines.local:Local",
        "ray": "worldloom.engines.ray:Ray",
        "beam": "worldloom.engines.beam:Beam",
    },
)


class _EngineSection(Settings):
    engine: Annotated[Engine, BeforeValidator(ENGINES.parse)]


def choose_engine(engine: Engine | Json | str, workers: int | None) -> Engine:
    """The engine of a command that has no recipe: a kind, or the keys of a recipe's `engine`."""
    parsed = parse_settings(_EngineSection, {"engine": engine}, "").engine
    return parsed.model_copy(update={"workers": workers}) if workers else parsed
