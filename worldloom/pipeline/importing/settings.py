"""An import's settings, as the recipe that its run stores."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from pydantic import ValidationError

from worldloom.core.environment import Generator
from worldloom.core.settings import explain
from worldloom.pipeline.recipe.document import Document
from worldloom.pipeline.recipe.model import Recipe
from worldloom.storage.files import absolute

_RECIPE_KEYS = ("splits", "seed")  # all other keys are the environment's


def import_recipe(
    output: str, name: str | None, scenes: str | None, overrides: Sequence[str]
) -> Recipe:
    document = Document("kind: views", "worldloom import")
    for assignment in overrides:
        document.set_from_text(assignment)
    if scenes is not None:
        document.set(("scenes", "path"), absolute(scenes), "--scenes")
    environment = dict(document.tree)
    shared = {key: environment.pop(key) for key in _RECIPE_KEYS if key in environment}
    name = name or re.sub(r"\W", "", str(environment["kind"]).rpartition(":")[2].lower()) or "logs"
    url = absolute(output)
    tree = {"name": PurePosixPath(url).name or "run", "output": url, **shared}
    try:
        return Recipe.model_validate(tree | {"environments": {name: environment}})
    except ValidationError as error:
        first = error.errors()[0]
        key = tuple(map(str, first["loc"]))
        if "[key]" in key:
            raise Document("", "--name").error((), explain(first)) from error
        raise document.error(
            key[2:] if key[0] == "environments" else key, explain(first)
        ) from error


def sole_environment(recipe: Recipe) -> tuple[str, Generator]:
    ((name, environment),) = recipe.environments.items()
    return name, environment
