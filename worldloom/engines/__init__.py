"""Engines map independent calls over workers, and know nothing of stages."""

from worldloom.core.plugins import Family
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
