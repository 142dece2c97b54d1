"""The command that writes a run in another trainer's format."""

from typing import Annotated

from typer import Option

from worldloom.cli import options
from worldloom.cli.stopping import if_stopped

_FORMATS = "llamafactory, trl, verl-sft, verl-rl, webdataset, jsonl or viewsuite."


def export(
    run: options.Run,
    format: Annotated[str, Option(metavar="F", help=_FORMATS)],
    to: Annotated[str, Option(metavar="DIR", help="An empty folder, or a URL such as s3://b/sft.")],
    split: Annotated[
        list[str] | None, Option(metavar="NAME", help="Export this split, not train alone.")
    ] = None,
    dataset: Annotated[list[str] | None, Option(metavar="NAME", help="Only this dataset.")] = None,
    environment: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this environment.")
    ] = None,
    round: Annotated[list[int] | None, Option(metavar="N", help="Only this round.")] = None,
    seed: Annotated[int, Option(metavar="N", help="Sets the order of the samples.")] = 0,
    file_mb: Annotated[
        int, Option(metavar="N", min=1, help="Start a new file at this size.")
    ] = 128,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier export.")] = False,
) -> None:
    """Write a run in another trainer's format. Each filter may be repeated."""
    from worldloom import pipeline
    from worldloom.cli.progress import shown_progress
    from worldloom.pipeline.exports import FORMATS

    stopped = "Stopped. The export is unfinished: run the same command again."
    with if_stopped(stopped), shown_progress() as progress:
        record = pipeline.export(
            run,
            format,
            to,
            split=split or None,
            dataset=dataset or None,
            environment=environment or None,
            round=round or None,
            seed=seed,
            file_bytes=file_mb << 20,
            overwrite=overwrite,
            progress=progress,
        )
    table = FORMATS[format].table
    counts = ", ".join(f"{rows:,} {split}" for split, rows in record[table].items())
    print(f"Exported {counts} {table} to {to} as {format}.")
