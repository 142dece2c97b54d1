"""What several commands share: arguments, and the handling of Ctrl-C."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from typer import Argument, Exit, Option

Recipe = Annotated[
    str, Argument(metavar="RECIPE", help="A file, a URL or a bundled recipe's name.")
]
Run = Annotated[str, Argument(metavar="RUN", help="A run's folder or URL.")]
Output = Annotated[
    str | None, Option(metavar="URL", help="Write here, not to the recipe's output.")
]
Engine = Annotated[str | None, Option(metavar="KIND", help="Use this engine, not the recipe's.")]
OwnEngine = Annotated[
    str,
    Option("--engine", metavar="KIND", help="local, ray or beam, or a recipe's `engine` as YAML."),
]
Workers = Annotated[int | None, Option(metavar="N", min=1, help="The number of workers.")]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a key, as in curriculum.rounds=5."),
]
AcceptChanges = Annotated[
    bool,
    Option(
        "--accept-changes",
        help="Resume although plug-in code, the trainer's files or variables have changed.",
    ),
]
Record = Annotated[
    str | None, Option(metavar="OUTPUT", help="Commit the clients' episodes to a run here.")
]
Datasets = Annotated[
    list[str] | None, Option("--dataset", metavar="NAME", help="Only this dataset.")
]
Environments = Annotated[
    list[str] | None, Option("--environment", metavar="NAME", help="Only this environment.")
]
Rounds = Annotated[
    list[str] | None, Option("--round", metavar="N", help="Only this round's rows, or `latest`.")
]
Where = Annotated[
    str | None,
    Option(metavar="CONDITION", help="Only the rows that pass, as in 'measures.overlap > 0.3'."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Trust = Annotated[
    bool,
    Option(
        "--trust",
        help="Import the run's modules, read its variables and run its programs.",
    ),
]


def round_numbers(rounds: list[str] | None) -> Any:
    """The values of `--round`, as the filter takes them."""
    return [int(round) if round.isdecimal() else round for round in rounds or ()] or None


@contextmanager
def if_stopped(message: str) -> Iterator[None]:
    """On Ctrl-C, print the message and exit with 130, as a shell's interrupted command does."""
    try:
        yield
    except KeyboardInterrupt:
        print(message, file=sys.stderr)
        raise Exit(130) from None
