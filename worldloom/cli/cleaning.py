"""The command that frees space in a run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Option

from worldloom.cli import options

if TYPE_CHECKING:
    from worldloom.storage.files import FileInfo


def clean(
    run: options.Run,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would go.")] = False,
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
            f"Kept {_amount(too_new)} that a running task could still commit; they go once the "
            "run is complete or `deadlines.task` has passed."
        )
    if unproven:
        print(
            f"Kept {_amount(unproven)} that Worldloom cannot prove it wrote, such as "
            f"{max(unproven, key=lambda file: file.bytes).name}."
        )


def _amount(files: Sequence["FileInfo"]) -> str:
    megabytes = sum(file.bytes for file in files) / 1e6
    return f"{len(files):,} file{'s' * (len(files) != 1)} ({megabytes:,.1f} MB)"
