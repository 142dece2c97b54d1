"""Refusing weights that were trained on the scenes that they would be scored on."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from worldloom.core.errors import InputError
from worldloom.core.util.trees import Key, settings_within
from worldloom.pipeline.planning.plan import Plan
from worldloom.storage.files import absolute, is_url
from worldloom.storage.log import HEAD, Log
from worldloom.storage.splits import SAME_SPLITS, scene_splits, scenes_where, split_conflict

_CHECKPOINT = re.compile(r"(?P<run>.+)/checkpoints/(?P<version>round-\d+-[0-9a-f]+)(/.*)?")
_WORD = re.compile(r"""'([^']+)'|"([^"]+)"|([^\s'"=,;]+)""")
_LEARNING = {"agent", "train"}  # the sections that choose what is trained and scored
_NOT_LEARNING = {"held_out", "rules"}  # explorers of held-out scenes, and judges


def locate_weights(location: str) -> tuple[str, str | None]:
    """The run that a location belongs to and, for a checkpoint's folder, the checkpoint's name."""
    url = absolute(location)
    match = _CHECKPOINT.fullmatch(url if is_url(url) else os.path.realpath(url))
    return (match["run"], match["version"]) if match else (url, None)


def check_trained_on(run: Log, scored: pa.Table, folder: str) -> None:
    """Raise InputError if `run`, or a run whose weights it started from, trains on those scenes."""
    for trained in _lineage(run, folder, set()):
        train = scenes_where(scene_splits(trained), "split", ["train"])
        if conflict := split_conflict(scored, train):
            raise InputError(
                f"a score would be inflated by training on held-out scenes: {conflict}; "
                f"{SAME_SPLITS}"
            )


def check_named_runs(plan: Plan, sections: Any, scored: pa.Table) -> None:
    """`check_trained_on` for each run that agents or a trainer take weights or data from."""
    for key, run in _named_runs(sections, plan.loaded.folder):
        with plan.blaming(key):
            check_trained_on(run, scored, plan.loaded.folder)


def check_held_out(plan: Plan, scenes: Iterable[pa.Table]) -> None:
    """Before a run trains or scores anything. `scenes` are read only if a run is named."""
    recipe = plan.recipe
    if (recipe.train or recipe.evaluate) and any(_named_runs(recipe, plan.loaded.folder)):
        for table in scenes:
            check_named_runs(plan, recipe, scenes_where(table, "split", ["validation", "test"]))


def _lineage(run: Log, folder: str, seen: set[str]) -> Iterator[Log]:
    if run.url not in seen:
        seen.add(run.url)
        yield run
        for _, earlier in _named_runs([m.recipe for m in run.manifests], folder):
            yield from _lineage(earlier, folder, seen)


def _named_runs(sections: Any, folder: str) -> Iterator[tuple[Key, Log]]:
    """Any text may name one, so that plug-ins' keys and a trainer's command are covered too."""
    for key, text in settings_within(sections, str):
        if _LEARNING.isdisjoint(key) or not _NOT_LEARNING.isdisjoint(key):
            continue
        words = {text, *("".join(groups) for groups in _WORD.findall(text))}
        # Libraries resolve a relative path from the working directory, and commands from `home`.
        paths = {absolute(w, base) for w in words if w.isprintable() for base in (folder, None)}
        for url, version in sorted(map(locate_weights, paths), key=str):
            # Other URLs are endpoints, which must not be asked for a run.
            may_be_run = version if is_url(url) else os.path.isfile(f"{url}/{HEAD}")  # noqa: PTH113
            if may_be_run and (run := _open(url)):
                yield key, run


def _open(url: str) -> Log | None:
    run = Log(url)
    return run if run.store.names("manifests") and run.load() else None
