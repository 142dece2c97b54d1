"""Commands that evaluate or diagnose a policy."""

import json
from typing import Annotated

from typer import Option

from worldloom.cli import options
from worldloom.core.errors import InputError


def evaluate(
    recipe: options.Recipe,
    split: Annotated[str, Option(help="validation, test or train.")] = "validation",
    dataset: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Score on this dataset's samples, not on episodes."),
    ] = None,
    samples: Annotated[
        str | None, Option(metavar="N", help="Maximum samples per dataset, or `all`.")
    ] = None,
    agent: Annotated[
        str | None, Option(metavar="YAML", help="Score this agent, not the recipe's.")
    ] = None,
    round: Annotated[
        int | None,
        Option(metavar="N", min=0, help="Use this round's checkpoint; 0 is the untrained agent."),
    ] = None,
    weights: Annotated[
        str | None, Option(metavar="RUN", help="Another run, or a checkpoint folder in one.")
    ] = None,
    horizon: Annotated[int | None, Option(metavar="N", help="Maximum turns per episode.")] = None,
    horizons: Annotated[
        str | None, Option(metavar="N,N", help="Further horizons, for a curve.")
    ] = None,
    answers: Annotated[
        str | None, Option(metavar="N,N", help="Further check-again counts, for a curve.")
    ] = None,
    instances: Annotated[
        str | None, Option(metavar="N", help="Maximum instances per environment, or `all`.")
    ] = None,
    output: options.Output = None,
    engine: options.Engine = None,
    workers: options.Workers = None,
    overrides: options.Overrides = None,
    as_json: options.AsJson = False,
) -> None:
    """Score a recipe's agent on held-out episodes or samples, with confidence intervals."""
    from worldloom import pipeline
    from worldloom.cli.measurements import show_evaluation
    from worldloom.cli.progress import shown_progress

    keys = {
        "horizon": horizon,
        "horizons": horizons and f"[{horizons}]",
        "answers": answers and f"[{answers}]",
        "instances": "null" if str(instances).lower() == "all" else instances,
    }
    for key in (key for key, value in keys.items() if dataset and value is not None):
        raise InputError(f"--{key} is about episodes, and --dataset rolls out none; leave one out")
    keys |= {"agent": agent, "samples": "null" if str(samples).lower() == "all" else samples}
    flags = {f"--{k}": f"evaluate.{k}={value}" for k, value in keys.items() if value is not None}
    loaded = pipeline.load_recipe(
        recipe,
        output=output,
        engine=engine,
        workers=workers,
        overrides=overrides or (),
        flags=flags,
    )
    if samples and not (dataset or (loaded.recipe.evaluate and loaded.recipe.evaluate.datasets)):
        raise InputError("--samples limits a dataset's samples; name the dataset with --dataset")
    with shown_progress() as progress:
        rows = pipeline.evaluate(
            loaded, split=split, dataset=dataset, round=round, weights=weights, progress=progress
        )
    if as_json:
        print(json.dumps(rows, indent=2))
    else:
        show_evaluation(rows, loaded.recipe.output)


def diagnose(
    run: options.Run,
    scorer: Annotated[
        str | None,
        Option(metavar="YAML", help="A model, as in a recipe. Default: the rollouts' model."),
    ] = None,
    round: Annotated[int | None, Option(metavar="N", min=1, help="By default the last.")] = None,
    samples: Annotated[
        int | None, Option(metavar="N", help="Turns to sample; cost is quadratic. Default: 64.")
    ] = None,
    turns: Annotated[
        str | None, Option(help="Sample `any` turn of an episode, or the `first`.")
    ] = None,
    fields: Annotated[
        str | None, Option(metavar="A,B", help="Some of reasoning, observation and prediction.")
    ] = None,
    trust: Annotated[
        bool, Option("--trust", help="Use the modules, variables and endpoints that the run names.")
    ] = False,
    engine: options.OwnEngine = "local",
    workers: options.Workers = None,
    as_json: options.AsJson = False,
) -> None:
    """Measure whether a run's reasoning depends on its input, or has collapsed."""
    from worldloom import pipeline
    from worldloom.cli.measurements import show_diagnosis
    from worldloom.cli.progress import shown_progress
    from worldloom.pipeline.recipe.document import Document
    from worldloom.pipeline.recipe.flags import read_flags
    from worldloom.supervision.collapse.diagnostics import Diagnostics

    flags = {
        "scorer": scorer,
        "samples": samples,
        "turns": turns,
        "fields": fields and f"[{fields}]",
    }
    keys = dict(read_flags(Diagnostics, flags), engine=Document(engine, "--engine").tree)
    with shown_progress() as progress:
        rows = pipeline.diagnose(
            run, round=round, trust=trust, workers=workers, progress=progress, **keys
        )
    if as_json:
        print(json.dumps(rows, indent=2))
    else:
        show_diagnosis(rows)
