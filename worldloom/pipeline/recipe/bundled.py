"""The recipes that ship with Worldloom."""

from importlib.resources import files
from importlib.resources.abc import Traversable


def bundled_recipes() -> dict[str, Traversable]:
    entries = (files("worldloom") / "recipes").iterdir()
    recipes = {
        file.name.removesuffix(".yaml"): file for file in entries if file.name.endswith(".yaml")
    }
    return dict(sorted(recipes.items()))


def summary(recipe: Traversable) -> str:
    """Each starts with a comment line that says what it is for."""
    return recipe.read_text(encoding="utf-8").splitlines()[0].removeprefix("# ")
