"""What a command does at Ctrl-C."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from typer import Exit


@contextmanager
def if_stopped(message: str) -> Iterator[None]:
    """Says what is left and how to go on, and exits as a shell's interrupted command does."""
    try:
        yield
    except KeyboardInterrupt:
        print(message, file=sys.stderr)
        raise Exit(130) from None
