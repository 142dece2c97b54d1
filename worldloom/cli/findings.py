"""Prints the result of `verify`."""

from typing import TYPE_CHECKING

from worldloom.cli.layout import table
from worldloom.core.errors import InputError, WorldloomError

if TYPE_CHECKING:
    from worldloom.pipeline.verification.findings import Findings


def show_verdict(findings: "Findings", run: str) -> None:
    """Print the counts and the verdict. Raises an error unless the findings are `ok`."""
    from worldloom.pipeline.verification.findings import OUTCOMES

    print(f"\n{findings.shards:,} shards match their checksums.\n")
    names = dict.fromkeys(name for name, _ in findings.rows)
    table(["", *OUTCOMES], [[name, *(findings.rows[name, o] for o in OUTCOMES)] for name in names])
    for reason in sorted(findings.reasons)[:5]:
        print(f"Not replayed, because {reason}")
    if findings.problem_count:
        more = findings.problem_count - len(findings.problems)
        lines = [*findings.problems, *([f"and {more:,} more"] if more else [])]
        raise WorldloomError("\n  ".join([f"{run} failed verification:", *lines]))
    if findings.needs_trust:
        raise InputError(
            "replaying this run imports code that it names; if you trust it, add --trust"
        )
    if findings.verified:
        print(f"{run} is verified.")
        return
    replayed, skipped = findings.count("replayed"), findings.count("not replayable")
    counts = f"{replayed:,} rows replayed, and {skipped:,} could not be"
    if not findings.complete:
        counts += "; the run is unfinished"
    if findings.missing_inputs:
        heading = f"{run} needs input files that are missing or changed ({counts}):"
        lines = [*sorted(findings.missing_inputs)[:5], "Put them back, and verify again."]
        raise WorldloomError("\n  ".join([heading, *lines]))
    if not findings.ok:
        raise WorldloomError(f"no episode, edge or sample of {run} was replayed ({counts})")
    print(f"{run} is only partly checked: {counts}.")
