"""Planning a copy, running its work items, and committing it."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from worldloom.core.errors import InputError, suggest
from worldloom.core.seeds import stable_id
from worldloom.core.settings import Json
from worldloom.engines import choose_engine
from worldloom.pipeline.copying.compacting import CompactBlock, Positions
from worldloom.pipeline.copying.files import CopyCheckpoint, input_items
from worldloom.pipeline.copying.history import history_of, joined_recipe, publish, renderer_counts
from worldloom.pipeline.recipe.stages import COPY_MANIFEST
from worldloom.pipeline.stages.inherit import merge_items
from worldloom.pipeline.stored.contact_sheet import write_contact_sheet
from worldloom.pipeline.stored.dataset_card import write_card_and_lists
from worldloom.pipeline.stored.grading import dataset_settings
from worldloom.pipeline.stored.joining import overlap_problem
from worldloom.pipeline.stored.run import Run
from worldloom.pipeline.stored.scenes import restore_environment
from worldloom.pipeline.work.item import WorkItem, combined
from worldloom.pipeline.work.runner import Progress, WorkRunner, start_runner
from worldloom.storage.checkpoints import is_discarded
from worldloom.storage.files import Store, is_staging_file
from worldloom.storage.log import Log
from worldloom.storage.records import Block, Manifest, Shard, WorkRecord
from worldloom.storage.selection import Names, Numbers, Selection
from worldloom.storage.tables import DATASET_TABLES, INDEXES

Location = str | os.PathLike[str]

_REQUEST = "copying.json"  # marks the destination of a copy that has not finished
_RECORDS = "tasks/copy"


def copy(
    runs: Location | Sequence[Location],
    destination: Location,
    *,
    split: Names = None,
    dataset: Names = None,
    environment: Names = None,
    round: Numbers = None,
    where: str | None = None,
    drop_duplicates: bool = False,
    trust: bool = False,
    engine: Json | str = "local",
    workers: int | None = None,
    progress: Progress | None = None,
) -> Run:
    """Write runs as one run that needs no other, and that has few files. Calling it again resumes.

    `split` and `environment` choose scenes. `dataset`, `round` and `where` choose datasets' rows,
    and the episodes and graphs that prove those stay whole. `trust` allows importing environments,
    which is needed only where several runs have explored the same scenes.
    """
    urls = [
        Store(os.fspath(u)).url for u in ([runs] if isinstance(runs, str | os.PathLike) else runs)
    ]
    of_scenes = Selection("scenes", split=split, environment=environment)
    filters = {"dataset": dataset, "round": round, "where": where}
    selections = _selections(
        {**of_scenes.filters, **{k: v for k, v in filters.items() if v is not None}}
    )
    request = {"runs": urls, "filters": selections[0].filters, "drop_duplicates": drop_duplicates}
    store = Store(os.fspath(destination))
    sources, is_done = _open_sources(store, json.loads(json.dumps(request, default=int)))
    if is_done:
        return _finish(Log.open(store.url))

    if len(sources) > 1 and (problem := overlap_problem(sources)):
        raise InputError(f"the runs cannot be merged: {problem}")
    recipe, union = joined_recipe(sources), Log(store.url)
    for source in sources:
        union.inherit(source)
    of_scenes.check([union])
    blocks = {s.block: union.blocks[s.block] for s in of_scenes.shards(union)}
    chosen = _chosen_rows(sources, selections, any(v is not None for v in filters.values()))
    # Weights stay with the scenes that they were trained on, by which leaks are found.
    is_whole = len(sources) == 1 and blocks.keys() == union.blocks.keys()
    stored = [m.checkpoint for m in sources[0].manifests if m.checkpoint and is_whole]
    checkpoints = {c.version: c for c in stored if not is_discarded(c.url)}
    request["snapshots"] = [len(source.manifests) for source in sources]
    store.put(_REQUEST, json.dumps(request, default=int).encode())

    with start_runner(choose_engine(engine, workers), union, "copy", progress or Progress()) as one:
        runner = replace(one, folder=_RECORDS)
        merged = _merge_graphs(runner, sources, union, blocks, trust)
        items: list[WorkItem] = [*_block_items(sources, union, blocks, chosen, drop_duplicates)]
        items += input_items(union, blocks)
        items += [CopyCheckpoint(label=name, checkpoint=c) for name, c in checkpoints.items()]
        fields = combined(runner.run(items, "parts"))

    # Records are read with their inputs in place, and stored with them relative to the run.
    fields["inputs"] = [
        entry.model_copy(update={"url": entry.url.removeprefix(f"{store.url}/")})
        for entry in fields["inputs"]
    ]
    fields["counts"] |= {name: 0.0 for source in sources for name in renderer_counts(source)}
    fields["totals"] = {id: union.totals[id] for id in blocks.keys() & union.totals.keys()}
    fields["blocks"] = [*blocks.values()]
    is_complete = all(source.is_complete for source in sources)
    history = history_of(sources[0], checkpoints) if len(sources) == 1 else []
    log = publish(
        store, [*history, recipe, Manifest(stage=COPY_MANIFEST, final=is_complete, **fields)]
    )
    for path in {shard.path for shard in merged} - {shard.path for shard in log.all_shards()}:
        store.delete(path)
    return _finish(log)


def _selections(filters: Json) -> list[Selection]:
    """For each table of datasets. A table that lacks a column of `where` has no row that passes."""
    selections, errors = [], []
    for table in DATASET_TABLES:
        try:
            selections.append(Selection(table, **{"split": None, **filters}))
        except InputError as error:
            errors.append(error)
    if not selections:
        raise errors[0]
    return selections


def _open_sources(store: Store, request: Json) -> tuple[list[Log], bool]:
    """The runs as they were when this copy began, and whether it has been committed."""
    if not request["runs"]:
        raise InputError("give at least one run to copy")
    for url in request["runs"]:
        if f"{store.url}/".startswith(f"{url}/"):
            raise InputError(f"{store.url} lies within {url}; copy to another place")
    if (stored := store.read_if_present(_REQUEST)) is None:
        present = (url for url in store.matches("*") if not is_staging_file(url))
        if taken := next(present, None):
            raise InputError(f"{taken} exists already; copy to an empty folder")
        return [Log.open(url) for url in dict.fromkeys(request["runs"])], False
    earlier = json.loads(stored)
    if any(earlier.get(key) != value for key, value in request.items()):
        raise InputError(
            f"{store.url} holds an unfinished copy of other runs, or with other filters; finish "
            f"that one (see its {_REQUEST}), or copy to an empty folder"
        )
    if Log(store.url).load():
        return [], True
    return [*map(Log.open, dict.fromkeys(request["runs"]), earlier["snapshots"])], False


def _chosen_rows(
    sources: Sequence[Log], selections: Sequence[Selection], is_filtered: bool
) -> dict[Shard, Positions]:
    chosen = {
        s: rows for run in sources for one in selections for s, rows in one.positions(run).items()
    }
    names = {s.dataset for run in sources for t in DATASET_TABLES for s in run.shards(t)}
    for name in set(selections[0].filters.get("dataset", ())) - names:
        raise InputError(f"there is no dataset '{name}'; {suggest(name, map(str, names))}")
    if is_filtered and not chosen:
        selections[0].check(sources)
    return chosen


def _merge_graphs(
    runner: WorkRunner, sources: Sequence[Log], union: Log, blocks: dict[str, Block], trust: bool
) -> list[Shard]:
    """Where several runs explored one block, give `union` the graphs of all their episodes."""
    environments = {name: keys for run in sources for name, keys in run.environments().items()}
    items = merge_items(
        sources,
        union,
        blocks,
        lambda name: restore_environment(name, environments[name], trusted=trust),
    )
    record = WorkRecord(
        **combined(replace(runner, folder=f"{_RECORDS}/graphs").run(items, "scenes"))
    )
    union.add(record)
    return record.shards


def _block_items(
    sources: Sequence[Log],
    union: Log,
    blocks: dict[str, Block],
    chosen: dict[Shard, Positions],
    drop_duplicates: bool,
) -> Iterator[CompactBlock]:
    shards: dict[str, dict[str, Shard]] = defaultdict(dict)
    settings: dict[Shard, str] = {}
    for shard in union.all_shards():
        shards[shard.block][shard.path] = shard
    inherited = {shard.table for shard in union.all_shards()} | INDEXES.keys()
    for run in sources:
        for shard in (s for s in run.all_shards() if s.table not in inherited):
            if shard.block or len(sources) == 1:  # merged runs have no common rounds
                shards[shard.block].setdefault(shard.path, shard)
            if shard.dataset and len(sources) == 1:
                keys = dataset_settings(run, shard.dataset, shard.round)
                settings[shard] = stable_id(json.dumps(keys, sort_keys=True))
    for id in (*blocks, ""):
        own = tuple(shards[id].values())
        yield CompactBlock(
            label=id or "run",
            block=blocks.get(id),
            shards=own,
            chosen={shard: chosen[shard] for shard in own if shard in chosen},
            settings={shard: settings[shard] for shard in own if shard in settings},
            drop_duplicates=drop_duplicates,
        )


def _finish(log: Log) -> Run:
    write_card_and_lists(log)
    write_contact_sheet(log)
    for name in (*log.store.names(_RECORDS), _REQUEST):
        log.store.delete(name)
    return Run(log)


def relink(run: Location, sources: Sequence[Location]) -> Run:
    """Tell a run where the runs that it starts from are now. They are recognised by content."""
    urls = [Store(os.fspath(source)).url for source in sources]
    log = Log.open(os.fspath(run), moved_sources=urls)
    for url in set(urls) - {source.url for source in log.sources}:
        raise InputError(f"{log.url} does not start from the run at {url}")
    log.record_source_locations()
    write_card_and_lists(log)
    return Run(log)
