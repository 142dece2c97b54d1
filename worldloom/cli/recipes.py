"""Commands that write and check recipes, and check that a machine can run them."""

import json
import re
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from worldloom.cli import options
from worldloom.core.errors import InputError, WorldloomError, suggest

_SUBJECT_WIDTH = 20


def plan(
    recipe: options.Recipe,
    output: options.Output = None,
    engine: options.Engine = None,
    workers: options.Workers = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
    trial: Annotated[
        bool, Option(help="Estimate costs from a few scripted rollouts in a temporary folder.")
    ] = True,
    accept_changes: options.AcceptChanges = False,
) -> None:
    """Check a recipe, and show its schedule, the work left and the estimated cost."""
    from worldloom.cli.plans import show_plan
    from worldloom.pipeline import load_recipe
    from worldloom.pipeline.cluster.kubernetes.needs import check_needs
    from worldloom.pipeline.commands.estimates.rounds import estimate
    from worldloom.pipeline.planning.as_json import plan_as_json
    from worldloom.pipeline.preflight.plan import checked_plan

    loaded = load_recipe(
        recipe, output=output, engine=engine, workers=workers, overrides=overrides or ()
    )
    planned = checked_plan(loaded, accept_changes=accept_changes)
    if loaded.recipe.cluster.image:
        check_needs(loaded)
    description = plan_as_json(planned) | {"estimates": estimate(planned, trial=trial)}
    if as_json:
        print(json.dumps(description, indent=2))
    else:
        show_plan(description)


def init(
    file: Annotated[Path, Argument(help="Where to write it.")] = Path("recipe.yaml"),
    like: Annotated[str, Option(metavar="NAME", help="The bundled recipe to copy.")] = "quickstart",
) -> None:
    """Write a commented recipe to start from."""
    from worldloom.pipeline.recipe.bundled import bundled_recipes

    bundled = bundled_recipes()
    if like not in bundled:
        raise InputError(f"there is no bundled recipe '{like}'; {suggest(like, bundled)}")
    text, name = bundled[like].read_text(encoding="utf-8"), re.sub(r"[^\w.-]+", "-", file.stem)
    text = text.replace(f"name: {like}", f'name: "{name}"').replace(f"runs/{like}", f"runs/{name}")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("x", encoding="utf-8") as new:
            new.write(text)
    except OSError as error:
        raise InputError(f"cannot write {file}: {error.strerror}; choose another name") from error
    print(f"Wrote {file}. Edit it, then: worldloom run {file}")


def recipes() -> None:
    """List the bundled recipes."""
    from worldloom.pipeline.recipe.bundled import bundled_recipes, summary

    for name, recipe in bundled_recipes().items():
        print(f"{name:19}{summary(recipe)}")


def schema() -> None:
    """Print the recipe's JSON Schema, for editors."""
    from worldloom.pipeline.recipe.schema import recipe_schema

    print(json.dumps(recipe_schema(), indent=2))


def doctor(
    recipe: Annotated[
        str | None, Argument(metavar="[RECIPE]", help="Check what this recipe needs.")
    ] = None,
    output: options.Output = None,
    engine: options.Engine = None,
    workers: options.Workers = None,
    overrides: options.Overrides = None,
) -> None:
    """Check extras, renderers, storage and endpoints."""
    from worldloom.pipeline import load_recipe
    from worldloom.pipeline.commands.doctor.checkups import examine_machine, examine_recipe

    if recipe is not None:
        load = partial(load_recipe, output=output, engine=engine, workers=workers)
        findings = examine_recipe(partial(load, recipe, overrides=overrides or ()))
    elif engine or workers or overrides:
        raise InputError("--engine, --workers and --set change a recipe; name one")
    else:
        findings = examine_machine(output or "runs")
    failed = []
    for subject, verdict, text in findings:
        print(f"{verdict:8}{subject:{_SUBJECT_WIDTH}}  {text}", flush=True)
        failed += [subject] * (verdict == "failed")
    if failed:
        raise WorldloomError(f"these failed their checks: {', '.join(dict.fromkeys(failed))}")
