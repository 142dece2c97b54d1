"""The command that checks a machine."""

from functools import partial
from typing import Annotated

from typer import Argument

from worldloom.cli import options
from worldloom.core.errors import InputError, WorldloomError

_SUBJECT_WIDTH = 20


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
