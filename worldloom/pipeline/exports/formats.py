"""The formats, and what is the same for all of them."""

import os
from collections.abc import Callable, Iterable
from typing import NamedTuple

from worldloom.core.errors import InputError, suggest
from worldloom.core.settings import Json
from worldloom.pipeline.exports import plain, trainers
from worldloom.pipeline.exports.card import export_card
from worldloom.pipeline.exports.destination import Destination
from worldloom.pipeline.exports.export import FILE_BYTES, Export
from worldloom.pipeline.stored.dataset_card import CARD
from worldloom.pipeline.stored.run import Run, open_run
from worldloom.pipeline.work.runner import Progress
from worldloom.storage.records import SPLITS
from worldloom.storage.selection import Names, Numbers, Selection
from worldloom.storage.splits import conflict_among


class Format(NamedTuple):
    write: Callable[[Export], None]
    table: str = "samples"  # whose rows the filters choose
    splits: tuple[str, ...] = ("train",)  # unless others are asked for


def _write_viewsuite(export: Export) -> None:
    from worldloom.pipeline.exports.viewsuite import write_viewsuite  # most formats render nothing

    write_viewsuite(export)


def _write_lmms_eval(export: Export) -> None:
    from worldloom.pipeline.exports.lmms_eval import write_lmms_eval  # no other format grades

    write_lmms_eval(export)


def _write_lerobot(export: Export) -> None:
    from worldloom.pipeline.exports.lerobot import write_lerobot  # no other format needs graphs

    write_lerobot(export)


FORMATS = {
    "llamafactory": Format(trainers.write_llamafactory),
    "llamafactory-turns": Format(trainers.write_llamafactory_turns),
    "trl": Format(trainers.write_trl),
    "verl-sft": Format(trainers.write_verl_sft),
    "verl-rl": Format(trainers.write_verl_rl, "instances", ("train", "validation")),
    "webdataset": Format(plain.write_webdataset),
    "jsonl": Format(plain.write_jsonl),
    "lmms-eval": Format(_write_lmms_eval, splits=("validation", "test")),
    "lerobot": Format(_write_lerobot, "episodes"),
    "viewsuite": Format(_write_viewsuite, "instances", SPLITS),
}


def export(
    run: Run | str | os.PathLike[str],
    format: str,
    to: str | os.PathLike[str],
    *,
    split: Names = None,
    dataset: Names = None,
    environment: Names = None,
    round: Numbers = None,
    where: str | None = None,
    licence: str | None = None,
    credits: Iterable[str] = (),
    seed: int = 0,
    file_bytes: int = FILE_BYTES,
    overwrite: bool = False,
    audit: bool = True,
    progress: Progress | None = None,
) -> Json:
    """Write a run's rows to a folder or URL. Returns its `export.json`, with the run's location.

    With no `split`, the format chooses: the train split, unless it is a benchmark's. `licence` and
    `credits` are for the export's dataset card, and with `audit` that has an audit of each dataset.
    """
    if format not in FORMATS:
        raise InputError(f"there is no format '{format}'; {suggest(format, FORMATS)}")
    run = run if isinstance(run, Run) else open_run(run)
    write, table, splits = FORMATS[format]
    labels: Json = {"split": split or splits, "dataset": dataset, "environment": environment}
    selection = Selection(table, **labels, round=round, where=where)
    selection.check([run.log])
    if conflict := conflict_among([run.log], selection.shards(run.log)):
        raise InputError(
            f"this export would leak: {conflict}; run the recipe again into another output"
        )
    destination = Destination(os.fspath(to))
    job = Export(run, selection, destination, seed, file_bytes, progress or Progress())
    description = {
        "format": format,
        "run": run.recipe.get("name"),  # and not its location, since exports get published
        "snapshot": len(run.log.manifests),
        "digest": run.digest,
        "filters": selection.filters,
        "seed": seed,
        table: job.rows,
    }
    destination.claim(overwrite)
    write(job)
    credits = [credits] if isinstance(credits, str) else [*credits]
    destination.put(CARD, export_card(job, format, licence, credits, audit).encode())
    return destination.publish(description) | {"run": run.url}
