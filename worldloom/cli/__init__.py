"""The `worldloom` command. Commands are thin, and import what they need only when they run."""

import signal
import sys
from typing import Annotated

import typer

from worldloom.cli import cluster, data, measuring, recipes, runs, serving
from worldloom.core.errors import InputError, WorldloomError
from worldloom.core.secrets import redact

app = typer.Typer(
    help="From one YAML recipe to verified training data for multi-turn agents.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    runs.run,
    recipes.plan,
    runs.status,
    runs.verify,
    runs.audit,
    data.report,
    measuring.evaluate,
    measuring.diagnose,
    data.export,
    data.copy,
    data.relink,
    serving.serve,
    cluster.submit,
    runs.clean,
    recipes.doctor,
    recipes.init,
    recipes.recipes,
    recipes.schema,
):
    app.command()(command)
app.command("import")(data.import_)
app.add_typer(cluster.jobs, name="jobs")


def _print_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version

        print(f"worldloom {version('worldloom')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Exit with 0 when done, 1 when work failed, and 2 for bad input."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="worldloom")
    except WorldloomError as error:
        print(redact(f"error: {error}"), file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
