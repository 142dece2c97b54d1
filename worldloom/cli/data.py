"""Commands that bring data into a run or out of it: import, export, copy and report."""

import shlex
from collections.abc import Iterator
from typing import Annotated, Any

from typer import Argument, Option

from worldloom.cli import options
from worldloom.cli.options import if_stopped
from worldloom.core.errors import InputError

_FORMATS = (
    "llamafactory, llamafactory-turns, trl, verl-sft, verl-rl, webdataset, jsonl, lmms-eval, "
    "lerobot or viewsuite."
)


def import_(
    sources: Annotated[
        list[str], Argument(metavar="SOURCE...", help="Log files, folders, globs or URLs.")
    ],
    output: Annotated[str, Option(metavar="RUN", help="Where to write the run.")],
    format: Annotated[
        str | None,
        Option(metavar="F", help="vagen-trainer, vagen-evaluator or episodes; else detected."),
    ] = None,
    scenes: Annotated[
        str | None, Option(metavar="GLOB", help="The scenes' meshes, to render images from.")
    ] = None,
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="Environment name; by default its kind.")
    ] = None,
    overrides: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="As in step=0.25, kind=frozenlake or splits=…"),
    ] = None,
    workers: options.Workers = None,
) -> None:
    """Import existing rollout logs as a run, and build their graphs."""
    from worldloom.cli.progress import shown_progress
    from worldloom.cli.summaries import show_status
    from worldloom.engines.local import Local
    from worldloom.pipeline.importing.importer import import_logs

    stopped = "Stopped. Finished scenes are kept: run the same command to resume."
    with if_stopped(stopped), shown_progress() as progress:
        run = import_logs(
            sources,
            output,
            format=format,
            name=name,
            scenes=scenes,
            overrides=overrides or (),
            engine=Local(workers=workers),
            progress=progress,
        )
    status = run.status()
    print()
    show_status(status)
    for line in _advice(status):
        print(f"Note: {line}")
    print(
        f"\nNext:\n  worldloom verify {shlex.quote(output)}\n"
        f"  worldloom report {shlex.quote(output)}\n"
        "To make datasets, run a recipe such as:\n"
        f"  from: [{output}]\n"
        "  datasets: [{kind: path_to_view}, {kind: view_to_path}]"
    )


def _advice(run: dict[str, Any]) -> Iterator[str]:
    counts = run["import"]
    if sum(counts.get("not_replayed", {}).values()) > counts.get("replayed", 0) / 10:
        yield (
            "many turns do not replay. If the logs were made with other settings, import them to "
            "another output with --set, as in step=0.25, turn=15 or snap=false."
        )
    if counts.get("images") and not run["tables"]["frames"]["rows"]:
        yield "the logs have no images, so no sample can show a view. Add meshes with --scenes."
    if meshless := counts.get("scenes_without_mesh"):
        yield f"--scenes has no mesh for {meshless:,} of the scenes, which keep the logs' images."


def export(
    run: options.Run,
    format: Annotated[str, Option(metavar="F", help=_FORMATS)],
    to: Annotated[str, Option(metavar="DIR", help="An empty folder, or a URL such as s3://b/sft.")],
    split: Annotated[
        list[str] | None, Option(metavar="NAME", help="Export this split, not train alone.")
    ] = None,
    dataset: options.Datasets = None,
    environment: options.Environments = None,
    round: options.Rounds = None,
    where: options.Where = None,
    licence: Annotated[
        str | None,
        Option("--licence", "--license", metavar="ID", help="For the card, such as cc-by-4.0."),
    ] = None,
    credit: Annotated[
        list[str] | None, Option(metavar="TEXT", help="A line for the card's credits.")
    ] = None,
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
            round=options.round_numbers(round),
            where=where,
            licence=licence,
            credits=credit or (),
            seed=seed,
            file_bytes=file_mb << 20,
            overwrite=overwrite,
            progress=progress,
        )
    table = FORMATS[format].table
    counts = ", ".join(f"{rows:,} {split}" for split, rows in record[table].items())
    print(f"Exported {counts} {table} to {to} as {format}.")


def copy(
    runs: Annotated[list[str], Argument(metavar="RUN...", help="One run, or several to merge.")],
    destination: Annotated[str, Argument(metavar="DESTINATION", help="An empty folder, or a URL.")],
    split: Annotated[list[str] | None, Option(metavar="NAME", help="Only this split.")] = None,
    dataset: options.Datasets = None,
    environment: options.Environments = None,
    round: options.Rounds = None,
    where: options.Where = None,
    drop_duplicates: Annotated[
        bool, Option("--drop-duplicates", help="Keep only the first of equal samples.")
    ] = False,
    trust: options.Trust = False,
    engine: options.OwnEngine = "local",
    workers: options.Workers = None,
) -> None:
    """Write runs as one compact run that needs no other. Each filter may be repeated."""
    from worldloom import pipeline
    from worldloom.cli.progress import shown_progress
    from worldloom.pipeline.recipe.document import Document

    stopped = "Stopped. Finished parts are kept: run the same command to resume."
    with if_stopped(stopped), shown_progress() as progress:
        log = pipeline.copy(
            runs,
            destination,
            split=split or None,
            dataset=dataset or None,
            environment=environment or None,
            round=options.round_numbers(round),
            where=where,
            drop_duplicates=drop_duplicates,
            trust=trust,
            engine=Document(engine, "--engine").tree,
            workers=workers,
            progress=progress,
        ).log
    rows = ", ".join(f"{count:,} {table}" for table, count in log.rows.items() if count)
    print(f"Copied {rows} to {destination}, in {len([*log.all_shards()]):,} shards.")
    counts = (m.counts for m in log.manifests if m.stage == "copy")
    if dropped := sum(n for key, n in [*counts][-1].items() if key.startswith("duplicates/")):
        print(f"Dropped {dropped:,.0f} duplicates.")
    print(f"Before you delete a source, run: worldloom verify {shlex.quote(destination)}")


def relink(
    run: options.Run,
    sources: Annotated[
        list[str], Argument(metavar="SOURCE...", help="Where the runs in its `from` are now.")
    ],
) -> None:
    """Tell a run where the runs that it starts from have moved."""
    from worldloom import pipeline

    log = pipeline.relink(run, sources).log
    print(f"{run} starts from {', '.join(source.url for source in log.sources)}.")


def report(
    runs: Annotated[list[str], Argument(metavar="RUN...", help="One run, or several to compare.")],
    to: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="A path or URL. By default report.html in a single local run's folder, or here. "
            "Only an earlier report is replaced.",
        ),
    ] = None,
    round: Annotated[int | None, Option(metavar="N", help="Show only this round.")] = None,
    episode: Annotated[str | None, Option(metavar="ID", help="Show one episode in full.")] = None,
    scene: Annotated[str | None, Option(metavar="ID", help="Show only this scene.")] = None,
    sample: Annotated[str | None, Option(metavar="ID", help="Show one sample.")] = None,
    serve: Annotated[
        bool, Option("--serve", help="Serve all of the run's rows on loopback, and write no file.")
    ] = False,
    port: Annotated[
        int, Option(metavar="N", min=0, max=65535, help="For --serve; 0 takes a free one.")
    ] = 0,
) -> None:
    """Write one HTML file that shows a run, or compares several."""
    from worldloom.report import write_report
    from worldloom.report.server import ReportServer

    if serve and (len(runs) > 1 or {to, round, episode, scene, sample} != {None}):
        raise InputError("--serve shows one whole run, so it takes no option but --port")
    if port and not serve:
        raise InputError("--port needs --serve")
    if serve:
        with if_stopped("Stopped."), ReportServer(runs[0], port) as server:
            print(f"Open {server.url} in a browser. Ctrl-C stops the server.", flush=True)
            server.serve_forever()
    else:
        written = write_report(runs, to, round=round, episode=episode, scene=scene, sample=sample)
        print(f"Wrote {written}; open it in a browser.")
