"""What a run says of itself to those without Worldloom: a dataset card, and lists of its files.

Both follow from the manifests and are never read back, so they may be deleted at any time.
"""

import csv
import functools
import io
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from ruamel.yaml import YAML

from worldloom.core.settings import Json, without
from worldloom.pipeline.stored.audits import stored_audits
from worldloom.storage.log import Log
from worldloom.storage.records import SPLITS, Shard
from worldloom.storage.tables import TABLES
from worldloom.supervision.audit.results import DatasetAudit

CARD = "README.md"
_MOST_FILES_NAMED = 10
_LABELS = ("path", "environment", "split", "round", "dataset", "rows")
_LIST_HEADER = f"root,{','.join(_LABELS)}\n".encode()
_SIGNATURE = b"<!-- Worldloom keeps this card up to date. Delete this line to make it yours. -->\n"
_URL_WITH_SECRETS = re.compile(
    r"(\b[a-z][\w+.-]*://)(?:[^\s/]*@)?([^\s?'\"`]*)(?:\?\w+=[^\s'\"`]*)?"
)


def write_card_and_lists(log: Log) -> None:
    """A file that does not begin as Worldloom's does is the user's, and is left as it is."""
    for table in TABLES:
        if not _update(log, name := f"files/{table}.csv", _LIST_HEADER, _file_list(log, table)):
            _warn_once(f"{log.store.locate(name)} is not Worldloom's, so that list is not written")
    _update(log, CARD, _SIGNATURE, _card(log))


def _update(log: Log, name: str, first_line: bytes, rest: str) -> bool:
    """Returns False if the name is taken by another's file."""
    start = log.store.read_start(name, len(first_line))
    if start not in (None, first_line):
        return False
    data = first_line + rest.encode()
    if start is None or log.store.read_if_present(name) != data:
        log.store.put(name, data)
    return True


@functools.cache
def _warn_once(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


def _file_list(log: Log, table: str) -> str:
    """The root of the run's own shards is left empty, so that the run can be moved."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for shard in log.shards(table):
        root = "" if shard.root == log.url else shard.root
        writer.writerow([root, *(getattr(shard, label) for label in _LABELS)])
    return text.getvalue()


def _card(log: Log) -> str:
    state = "complete" if log.manifests[-1].final else "not complete"
    datasets = defaultdict(list)
    for shard in log.shards("samples"):
        datasets[str(shard.dataset)].append(shard)
    sections = {
        "Rows": _counts("Table", {table: log.shards(table) for table in TABLES}),
        "Samples": _counts("Dataset", datasets) if datasets else "None.",
        "Audit": describe_audits(stored_audits(log), sorted(datasets)),
        "Sources": _sources(log),
        "Versions": describe_versions(log),
        "Recipe": as_yaml_block(shared_recipe(log)),
        "Reading it": (
            "Use `worldloom.open`, or the Parquet files that `files/TABLE.csv` lists. "
            "`data/` also holds files that were replaced or never committed."
        ),
    }
    opening = (
        f"# {log.recipe['name']}\n\nTraining data made by Worldloom, in format version "
        f"{log.head.format_version}. The run is {state}, and its digest is `{log.digest}`."
    )
    card = "\n\n".join([opening, *(f"## {title}\n\n{text}" for title, text in sections.items())])
    return _URL_WITH_SECRETS.sub(r"\1\2", card) + "\n"


def _counts(title: str, groups: dict[str, list[Shard]]) -> str:
    lines = []
    for name, shards in groups.items():
        rows: Counter[str] = Counter()
        for shard in shards:
            rows[shard.split] += shard.rows
        counts = [f"{count:,}" for count in (*(rows[split] for split in SPLITS), rows.total())]
        lines.append([name, *counts, f"{sum(shard.bytes for shard in shards):,}"])
    return _table([title, *SPLITS, "in all", "bytes"], lines)


def describe_audits(audits: Mapping[str, DatasetAudit], datasets: Sequence[str]) -> str:
    lines = []
    for name, audit in audits.items():
        bests = [
            f"{part.label}: of {len(part.baselines)} baselines on {part.questions:,} questions, "
            f"the best is '{part.best.name}' with {part.best}"
            for part in audit.slices
            if part.best and not part.best.flagged
        ]
        lines.append(f"- `{name}`: **{audit.verdict}**")
        lines += [f"  - {line}" for line in (*audit.flags, *bests, *audit.remarks)]
    if missing := ", ".join(f"`{name}`" for name in datasets if name not in audits):
        lines.append(
            f"- Not audited as they are now: {missing}. Run `worldloom audit` on this run."
        )
    return "\n".join(lines) or "There are no samples."


def _sources(log: Log) -> str:
    scenes: Counter[tuple[str, bool]] = Counter()
    for block in log.blocks.values():
        scenes[block.environment, block.input is not None] += block.scenes
    lines = [
        f"- `{name}`: {count:,} scenes"
        + (" from files, whose own licence applies" if from_files else "")
        for (name, from_files), count in scenes.items()
    ]
    lines += [
        f"- The run `{source.url}` at snapshot {len(source.manifests)}, digest `{source.digest}`"
        for source in log.sources
    ]
    texts = [url for manifest in log.manifests for url in manifest.texts]
    lines += [f"- The file `{url}`" for url in texts[:_MOST_FILES_NAMED]]
    if len(texts) > _MOST_FILES_NAMED:
        lines.append(f"- {len(texts) - _MOST_FILES_NAMED:,} more files")
    lines += [f"- Changed during the run: {name}" for m in log.manifests for name in m.changed_pins]
    return "\n".join(lines) or "None yet."


def describe_versions(log: Log) -> str:
    used: dict[str, dict[str, None]] = defaultdict(dict)
    for manifest in log.manifests:
        for name, version in manifest.versions.items():
            used[name][version] = None
    return _table(["Software", "version"], ([name, ", ".join(of)] for name, of in used.items()))


def shared_recipe(log: Log) -> Json:
    """Cards get passed around, so endpoints, keys and other operational settings stay out."""
    latest = next(m for m in reversed(log.manifests) if m.recipe is not None)
    return without(log.recipe, set(map(tuple, latest.operational_keys)))


def as_yaml_block(settings: Json) -> str:
    YAML().dump(settings, text := io.StringIO())
    return f"```yaml\n{text.getvalue()}```"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *rows))
