"""Commands that create, inspect and clean runs."""

import json
from collections.abc import Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from worldloom.cli import options
from worldloom.cli.options import if_stopped

if TYPE_CHECKING:
    from worldloom.storage.files import FileInfo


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
    from worldloom.pipeline.stored.pins import latest_pins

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
    status = finished.status()
    print()
    show_status(status)
    show_next_steps(status, any(pin.kind == "module" for pin in latest_pins(finished.log)))


def status(run: options.Run, as_json: options.AsJson = False) -> None:
    """Show a run's progress, metrics and contents."""
    import worldloom
    from worldloom.cli.summaries import show_status

    status = worldloom.open(run).status()
    if as_json:
        print(json.dumps(status, indent=2))
    else:
        show_status(status)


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


def audit(
    run: options.Run,
    dataset: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this dataset; may be repeated.")
    ] = None,
    samples: Annotated[
        int, Option(metavar="N", help="The most samples of each dataset to run baselines on.")
    ] = 2000,
    as_json: options.AsJson = False,
) -> None:
    """Look for shortcuts, unbalanced answers and duplicates. Exits with 1 if any is flagged."""
    from worldloom import pipeline
    from worldloom.cli.audits import show_audit

    found = pipeline.audit(run, dataset=dataset or None, samples=samples)
    if as_json:
        print(found.model_dump_json(indent=2))
    else:
        show_audit(found)
    if found.flagged:
        raise Exit(1)


def clean(
    run: options.Run,
    dry_run: Annotated[bool, Option("--dry-run", help="Only list what would be removed.")] = False,
    old_indexes: Annotated[
        bool,
        Option(
            "--old-indexes",
            help="Also remove earlier rounds' indexes, which a run that started `from` this one "
            "before its last round still needs.",
        ),
    ] = False,
) -> None:
    """Remove the files of a run that nothing can use again."""
    from worldloom.pipeline.commands import clean as cleaning

    removed, too_new, unproven = cleaning.clean(run, dry_run=dry_run, old_indexes=old_indexes)
    for what, files in removed.items():
        print(f"{'Would remove' if dry_run else 'Removed'} {what}: {_amount(files)}")
    if not removed:
        print("There is nothing to remove.")
    if too_new:
        print(
            f"Kept {_amount(too_new)} that a running work item could still commit; they can be "
            "removed once the run is complete or `deadlines.task` has passed."
        )
    if unproven:
        print(
            f"Kept {_amount(unproven)} that Worldloom cannot prove it wrote, such as "
            f"{max(unproven, key=lambda file: file.bytes).name}."
        )


def _amount(files: Sequence["FileInfo"]) -> str:
    megabytes = sum(file.bytes for file in files) / 1e6
    return f"{len(files):,} file{'s' * (len(files) != 1)} ({megabytes:,.1f} MB)"
