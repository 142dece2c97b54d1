"""Keeping finished figures beside their study, and writing them into docs/results.md."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from studies.plots import plot
from studies.study import Study
from studies.tables import table
from worldloom.core.errors import InputError
from worldloom.core.settings import Json


def keep(study: Study, case: str, runs: Sequence[Json]) -> None:
    """They take the place of any earlier figures of their seeds."""
    seeds, path = {run["seed"] for run in runs}, _figures(study, case)
    others = [run for run in kept(study).get(case, ()) if run["seed"] not in seeds]
    runs = sorted([*others, *runs], key=lambda run: run["seed"])
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{json.dumps(run)}\n" for run in runs))


def kept(study: Study) -> dict[str, list[Json]]:
    paths = {case: _figures(study, case) for case in study.cases}
    return {
        case: [json.loads(line) for line in path.read_text().splitlines()]
        for case, path in paths.items()
        if path.exists()
    }


def publish(study: Study, page: Path) -> None:
    """Replace what stands between the study's two marks, and draw its plot."""
    cases = kept(study)
    parts = []
    for case, runs in cases.items():
        parts += [f"**{case}**"] * (len(study.cases) > 1)
        parts += [table(study, runs, split) for split in study.test_splits]
    for case in study.cases:
        done = {run["seed"] for run in cases.get(case, ())}
        if missing := [str(seed) for seed in study.seeds if seed not in done]:
            parts.append(f"**Not run yet:** {case} (seeds left: {', '.join(missing)}).")
    if cases:
        image = f"images/{study.name}.svg"
        (page.parent / image).write_text(plot(cases), "utf-8")
        parts.append(f"![The scores of each arm]({image})")
    start, end = f"<!-- {study.name} -->", f"<!-- /{study.name} -->"
    block = "\n\n".join([start, *parts, end])
    text, found = re.subn(f"{start}.*{end}", lambda _: block, page.read_text("utf-8"), flags=re.S)
    if not found:
        raise InputError(f"{page} needs the lines {start} and {end}, to hold the tables")
    page.write_text(text, "utf-8")


def _figures(study: Study, case: str) -> Path:
    return study.folder / "figures" / f"{case}.jsonl"
