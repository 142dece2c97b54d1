"""Commands that make and inspect runs."""

import json
from contextlib import nullcontext
from typing import Annotated

from typer import Option

from worldloom.cli import options
from worldloom.cli.stopping import if_stopped


def run(
    recipe: options.Recipe,
    output: options.Output = None,
    engine: options.Engine = None,
    workers: options.Workers = None,
    overrides: options.Overrides = None,
    until: Annotated[str | None, Option(metavar="STAGE", help="Stop after this stage.")] = None,
    keep_log: Annotated[
        bool, Option("--keep-log", help="Also store what is printed, in the run's logs/.")
    ] = False,
    accept_changes: options.AcceptChanges = False,
) -> None:
    """Run a recipe, or resume it."""
    from worldloom import pipeline
    from worldloom.cli.progress import shown_progress
    from worldloom.cli.summaries import show_next_steps, show_status
    from worldloom.pipeline.stored.console_log import kept_transcript

    loaded = pipeline.load_recipe(
        recipe, output=output, engine=engine, workers=workers, overrides=overrides or ()
    )
    transcript = (
        kept_transcript(loaded.recipe.output, "", loaded.secrets) if keep_log else nullcontext()
    )
    stopped = "Stopped. Committed work is kept: run the same command to resume."
    with if_stopped(stopped), transcript, shown_progress() as progress:
        finished = pipeline.run(
            loaded, until=until, progress=progress, accept_changes=accept_changes
        )
    described = finished.status()
    print()
    show_status(described)
    show_next_steps(described)


def status(run: options.Run, as_json: options.AsJson = False) -> None:
    """Show a run's progress and what it holds."""
    import worldloom
    from worldloom.cli.summaries import show_status

    described = worldloom.open(run).status()
    if as_json:
        print(json.dumps(described, indent=2))
    else:
        show_status(described)


def verify(
    run: options.Run,
    trust: options.Trust = False,
    engine: options.OwnEngine = "local",
    workers: options.Workers = None,
) -> None:
    """Check a run's files, and replay its episodes, edges and labels."""
    from worldloom import pipeline
    from worldloom.cli.findings import show_verdict
    from worldloom.cli.progress import shown_progress
    from worldloom.pipeline.recipe.document import Document

    keys = Document(engine, "--engine").tree
    with shown_progress() as progress:
        findings = pipeline.verify(
            run, trust=trust, engine=keys, workers=workers, progress=progress
        )
    show_verdict(findings, run)
