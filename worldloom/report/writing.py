"""Assembles a report as one HTML file with its data, styles and scripts, and stores it."""

import base64
import hashlib
import html
import os
from collections.abc import Sequence
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from string import Template

from worldloom.core.errors import InputError, WorldloomError
from worldloom.core.settings import Json
from worldloom.report.budget import SizeBudget, script_json
from worldloom.report.comparison import compare_runs
from worldloom.report.contents import describe_rows, describe_summary
from worldloom.report.faults import open_with_faults
from worldloom.report.selection import Focus
from worldloom.storage.files import Store, absolute, is_url
from worldloom.storage.log import HEAD, Log

FILE_NAME = "report.html"
_HEAD_BYTES = 16_384  # hold a page's title
_RUN_DEPTH = 3  # of the folders in which a run creates files that it reads back
_STYLES = ("base", "charts", "explorer")
# They share one scope, and the last starts the page.
_SCRIPTS = (
    *("elements", "content", "charts", "map", "explorer"),
    *("overview", "scenes", "episodes", "samples", "faults", "policy", "curriculum"),
    *("audit", "comparison", "app"),
)
_MARK = ' · Worldloom</title>\n<link rel="icon" href="data:,">\n'.encode()


def write_report(
    runs: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    to: str | os.PathLike[str] | None = None,
    *,
    round: int | None = None,
    episode: str | None = None,
    scene: str | None = None,
    sample: str | None = None,
) -> str:
    """Write one self-contained HTML file that shows a run, or compares several.

    Args:
        runs: A run's folder or URL, or several of them to compare.
        to: The file or folder to write to. By default `report.html` in a single local run's
            folder, or else in the working folder. Only an earlier report is ever replaced.
        round: Show only this round.
        episode: Show this episode in full.
        scene: Show only this scene, by id or name.
        sample: Show this sample or trajectory, by its id.

    Returns:
        The report's path or URL.
    """
    several = [runs] if isinstance(runs, str | os.PathLike) else runs
    urls = list(dict.fromkeys(map(absolute, several)))
    if not urls:
        raise InputError("a report needs at least one run")
    store, name = _destination(urls, to)
    _check_free(store, name)
    if len(urls) == 1:
        log, budget = open_with_faults(urls[0]), SizeBudget()
        focus = Focus.within(log, round, episode, scene, sample)
        data = describe_summary(log, focus, budget) | describe_rows(log, focus, budget)
    elif {round, episode, scene, sample} == {None}:
        data = compare_runs(map(Log.open, urls))
    else:
        rows = "a round, episode, scene or sample"
        raise InputError(f"{rows} belongs to one run, and {len(urls)} are given")
    store.put(name, render_page(data).encode())
    return store.locate(name)


def _destination(urls: list[str], to: str | os.PathLike[str] | None) -> tuple[Store, str]:
    if to is None:
        # A bucket is often shared or read-only, and a browser cannot open it.
        to = urls[0] if len(urls) == 1 and not is_url(urls[0]) else "."
    store = Store(os.fspath(to))
    if os.fspath(to).endswith("/") or (not is_url(store.url) and store.is_folder()):
        return store, FILE_NAME
    return Store.around(store.url)


def _check_free(store: Store, name: str) -> None:
    """A report replaces only a report, and takes no name that a run may need later."""
    url = store.locate(name)
    # A pipe or a device must not be read, and a link to nowhere cannot be.
    is_special = not is_url(url) and os.path.lexists(url) and not Path(url).is_file()
    start = b"" if is_special else store.read_start(name, _HEAD_BYTES)
    if start is not None and not is_report(start):
        raise InputError(
            f"{url} exists and is not a Worldloom report; name another file with --to, or move it"
        )
    if not name.endswith((".html", ".htm")) and (run := _run_around(url)):
        raise InputError(f"{url} is inside the run {run}; give --to a name that ends in .html")


def _run_around(url: str) -> str | None:
    folder = url if is_url(url) else os.path.realpath(url)
    for _ in range(_RUN_DEPTH):
        folder = folder.rpartition("/")[0]
        if not folder or folder.endswith("/"):  # above the root or the bucket
            break
        with suppress(WorldloomError):  # a folder above may be closed to this user
            if Store(folder).read_start(HEAD, 1) is not None:
                return folder
    return None


def render_page(data: Json) -> str:
    """The page's content security policy runs only its own script, and asks no other server."""
    script = "\n".join(['"use strict";', *(_asset(f"{name}.js") for name in _SCRIPTS)])
    return Template(_asset("page.html")).substitute(
        title=html.escape(data["title"]),
        style="\n".join(_asset(f"{name}.css") for name in _STYLES),
        data=script_json(data).decode(),
        connect="'self'" if data.get("served") else "'none'",
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def is_report(start: bytes) -> bool:
    """Whether a file with these first bytes is a report, of any release."""
    return start.startswith(b"<!doctype html>\n") and _MARK in start


def _asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text(encoding="utf-8")
