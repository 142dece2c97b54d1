"""The command that turns rollout logs into a run."""

import shlex
from collections.abc import Iterator
from typing import Annotated, Any

from typer import Argument, Option

from worldloom.cli import options
from worldloom.cli.stopping import if_stopped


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
        str | None, Option(metavar="GLOB", help="The scenes' meshes, to draw pictures from.")
    ] = None,
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="Of the environment; else its kind.")
    ] = None,
    overrides: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="As in step=0.25, kind=frozenlake or splits=…"),
    ] = None,
    workers: options.Workers = None,
) -> None:
    """Make a run of existing rollout logs, with their graphs."""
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
    described = run.status()
    print()
    show_status(described)
    for line in _advice(described):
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
    if bare := counts.get("scenes_without_mesh"):
        yield f"--scenes has no mesh for {bare:,} of the scenes, which keep the logs' pictures."
