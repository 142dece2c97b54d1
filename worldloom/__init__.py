"""Worldloom: from one YAML recipe to verified training data for multi-turn agents."""

from typing import TYPE_CHECKING

from worldloom.core.errors import CorruptRunError, InputError, WorldloomError
from worldloom.core.util.lazy import lazy_exports

if TYPE_CHECKING:
    from os import PathLike

    from worldloom.core.settings import operational, secret
    from worldloom.curricula.curriculum import Curriculum
    from worldloom.pipeline.stored.geometry import Geometry
    from worldloom.pipeline.stored.run import Run
    from worldloom.storage.loader import Loader

__all__ = [
    "CorruptRunError",
    "Curriculum",
    "Geometry",
    "InputError",
    "Loader",
    "Run",
    "WorldloomError",
    "open",
    "operational",
    "secret",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "Curriculum": ".curricula.curriculum",
        "Geometry": ".pipeline.stored.geometry",
        "Loader": ".storage.loader",
        "Run": ".pipeline.stored.run",
        "operational": ".core.settings",
        "secret": ".core.settings",
    },
)


def open(location: "str | PathLike[str]") -> "Run":
    """The run in a folder or at a URL, as it is now."""
    from worldloom.pipeline.stored.run import open_run

    return open_run(location)
