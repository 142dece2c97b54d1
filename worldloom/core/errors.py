"""The errors that reach users as one message, with no traceback."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class WorldloomError(Exception):
    """Work failed for a reason that the message explains. Commands exit with status 1."""


class InputError(WorldloomError):
    """A recipe, file or argument is wrong. Commands exit with status 2."""


class AbsentSceneError(InputError):
    """A scene's files are not available here, so its images cannot be rendered."""


class MissingLibraryError(InputError):
    """An optional library is not installed, or cannot load."""


class CorruptRunError(WorldloomError):
    """Stored data is missing, or differs from what its manifest promises."""


def suggest(wrong: object, choices: Iterable[str]) -> str:
    """The end of a message about a name that is not among the choices."""
    choices = sorted(choices)
    nearest = difflib.get_close_matches(str(wrong).lower(), choices, n=1, cutoff=0.55)
    if nearest:
        return f"did you mean '{nearest[0]}'?"
    more = ", …" if len(choices) > 24 else ""
    return f"choose from: {', '.join(choices[:24])}{more}" if choices else "there are none"


def import_extra(module: str, extra: str, system_packages: str = "") -> ModuleType:
    """Import an optional library, or say in one line how to get it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingLibraryError(
            f"this needs {module}; in a clone of Worldloom, run: pip install '.[{extra}]'"
        ) from error
    except (ImportError, OSError) as error:
        remedy = f"; on Debian, run: apt-get install {system_packages}" if system_packages else ""
        raise MissingLibraryError(
            f"{module} is installed but cannot load ({error}){remedy}"
        ) from error
