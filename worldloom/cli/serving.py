"""The command that serves a run's environments to a trainer."""

import os
import shlex
import sys
from typing import Annotated

from typer import Argument, Exit, Option

from worldloom.cli import options


def serve(
    run: Annotated[
        str, Argument(metavar="RUN", help="A run, or a recipe, whose scenes are then made first.")
    ],
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes a free one.")] = 8000,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Any but loopback needs a token in WORLDLOOM_TOKEN.")
    ] = "127.0.0.1",
    record: options.Record = None,
    state: Annotated[
        str | None,
        Option(
            metavar="FILE",
            envvar="WORLDLOOM_STATE",
            help="Without --record: keep the curriculum here, so that it survives a restart.",
        ),
    ] = None,
    overrides: options.Overrides = None,
    allow_test: Annotated[
        bool,
        Option("--allow-test", envvar="WORLDLOOM_ALLOW_TEST", help="Serve the test split too."),
    ] = False,
    max_sessions: Annotated[
        int,
        Option(
            metavar="N", min=1, envvar="WORLDLOOM_MAX_SESSIONS", help="Refuse any further ones."
        ),
    ] = 1024,
    max_message_bytes: Annotated[
        int,
        Option(
            metavar="N",
            min=1,
            envvar="WORLDLOOM_MAX_MESSAGE_BYTES",
            help="A larger message ends its session.",
        ),
    ] = 1 << 20,
    idle_seconds: Annotated[
        float,
        Option(
            metavar="N",
            min=0.1,
            envvar="WORLDLOOM_IDLE_SECONDS",
            help="End a session that sends nothing for this long.",
        ),
    ] = 1800,
    trust: options.Trust = False,
    accept_changes: options.AcceptChanges = False,
) -> None:
    """Serve a run's environments and curriculum to a trainer, over OpenEnv."""
    from worldloom.pipeline.recipe.cluster import TOKEN_VARIABLE
    from worldloom.pipeline.serve import server
    from worldloom.pipeline.serve.access import Access
    from worldloom.pipeline.serve.coordinator import Coordinator

    access = Access(host, os.environ.get(TOKEN_VARIABLE))
    limits = server.Limits(max_sessions, max_message_bytes, idle_seconds)
    stopped = "Stopped. Stored episodes are kept: run the same command to go on."
    with options.if_stopped(stopped), server.listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        url = f"http://{f'[{address}]' if ':' in address else address}:{port}"
        with Coordinator(
            run,
            record=record,
            state=state,
            overrides=overrides or (),
            allow_test=allow_test,
            trust=trust,
            accept_changes=accept_changes,
        ) as coordinator:
            names, round = ", ".join(coordinator.tasks.environments), coordinator.status()["round"]
            ready = f"Serving {names} at {url}, from round {round}. Ctrl-C stops it."
            running = server.Server(coordinator, access, limits)
            server.serve(running, listener, lambda: print(ready, flush=True))
            if record:
                print("Committing the last episodes.", file=sys.stderr, flush=True)
    print(f"Stopped. Next: worldloom report {shlex.quote(record)}" if record else "Stopped.")
    # As any interrupted command does. With 0, Kubernetes would not replace an evicted pod.
    raise Exit(130)
