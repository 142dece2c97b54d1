"""The command that writes the HTML report."""

from typing import Annotated

from typer import Argument, Option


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
) -> None:
    """Write one HTML file that shows a run, or compares several."""
    from worldloom.report import write_report

    written = write_report(runs, to, round=round, episode=episode, scene=scene)
    print(f"Wrote {written}; open it in a browser.")
