"""The files, and the items in files, that an environment could not use."""

from collections.abc import Iterable, Sequence

from worldloom.core.errors import InputError, MissingLibraryError
from worldloom.storage.records import Counts, Input

_MOST_NAMED = 5


def skipped_items(inputs: Iterable[Input]) -> dict[str, dict[str, list[str]]]:
    """The names of what was skipped, by environment and reason."""
    names: dict[str, dict[str, list[str]]] = {}
    for source in inputs:
        for reason, items in source.skipped.items():
            reasons = names.setdefault(source.environment, {})
            reasons.setdefault(_as_key(reason), []).extend(_name(source.name, i) for i in items)
    return names


def skipped_counts(inputs: Iterable[Input]) -> Counts:
    """The same as a manifest's counts."""
    return {
        f"skipped/{environment}/{reason}": len(items)
        for environment, reasons in skipped_items(inputs).items()
        for reason, items in reasons.items()
    }


def first_few(names: Sequence[str]) -> str:
    """A list of names that fits a line."""
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return "; ".join(names[:_MOST_NAMED]) + more


def lacks_library(error: BaseException | None) -> bool:
    """Whether a reader failed for want of a library. Skipping would tie the data to the machine."""
    is_cause = isinstance(error, MissingLibraryError | ImportError)
    return is_cause or (error is not None and lacks_library(error.__cause__))


def nothing_usable(environment: str, inputs: Sequence[Input]) -> InputError:
    """The error for an environment whose every input was skipped."""
    reasons: dict[str, list[str]] = {}
    for source in inputs:
        for reason, items in (source.skipped or {"it holds no scene": [""]}).items():
            reasons.setdefault(reason, []).extend(_name(source.url, item) for item in items)
    lines = [f"{first_few(names)}: {reason}" for reason, names in reasons.items()]
    if len(lines) == 1:
        return InputError(lines[0])
    heading = f"no scene of '{environment}' can be used:"
    return InputError("\n  ".join([heading, *lines[: 4 * _MOST_NAMED]]))


def _name(file: str, item: str) -> str:
    return f"{file}, {item}" if item else file


def _as_key(reason: str) -> str:
    return reason.replace("/", " ")  # which separates the parts of a count's name
