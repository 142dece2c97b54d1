"""The recipes that ship with Worldloom."""

from importlib.resources import files
from importlib.resources.abc import Traversable


def bundled_recipes() -> dict[str, Traversable]:
    """The bundled recipes' files, sorted by name."""
    recipes = (f for f in (files("worldloom") / "recipes").iterdir() if f.name.endswith(".yaml"))
    return dict(sorted((file.name.removesuffix(".yaml"), file) for file in recipes))


def summary(recipe: Traversable) -> str:
    """Each starts with a comment line that says what it is for."""
    return recipe.read_text(encoding="utf-8").splitlines()[0].removeprefix("# ")
