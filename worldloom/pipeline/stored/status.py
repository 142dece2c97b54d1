"""Where a run stands, without reading its tables."""

from collections import Counter
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from worldloom.core.settings import Json
from worldloom.curricula.filters import FILTER_METRICS
from worldloom.curricula.logic import PLAY_METRICS
from worldloom.pipeline.recipe.stages import DIAGNOSE, EXPLORE, SPECS, TRAIN, spec_of
from worldloom.pipeline.stored.malformed import malformed_turns
from worldloom.pipeline.stored.scores import latest_scores
from worldloom.pipeline.stored.skipped import skipped_items
from worldloom.pipeline.stored.stop_reasons import why_stopped
from worldloom.pipeline.stored.timing import stage_timings
from worldloom.storage.log import Log
from worldloom.storage.records import Counts, Manifest
from worldloom.storage.tables import TABLES

GRAPH_METRICS = ("nodes", "usable_nodes", "observed_edges", "inferred_edges", "coverage")
_OWN_METRICS = {"samples", *PLAY_METRICS, *GRAPH_METRICS, *FILTER_METRICS}
_OWN_METRICS |= {name for spec in SPECS if spec is not TRAIN for name in spec.metrics}


def describe_run(log: Log) -> Json:
    counts = _summed(m.counts for m in log.manifests)
    for manifest in log.manifests:  # each is against all scenes wanted, so only the last holds
        counts |= {key: n for key, n in manifest.counts.items() if key.startswith("short/scenes/")}
    rows = log.rows
    stop = why_stopped(log)
    return {
        "name": log.recipe.get("name"),
        "url": log.url,
        "complete": log.is_complete,
        "digest": log.digest,
        "last_sign_of_life": log.head.time,
        "activity": log.head.activity,
        "planned_rounds": log.recipe.get("curriculum", {}).get("rounds"),
        "stopped": stop["message"] if stop and stop["cause"] == "curriculum" else None,
        "stop": stop,
        "from": [source.url for source in log.sources],
        "progress": log.head.progress and log.head.progress.model_dump(),
        "stages": stage_timings(log.manifests),
        "tables": {
            name: {"rows": rows[name], "bytes": sum(shard.bytes for shard in log.shards(name))}
            for name in TABLES
        },
        "rounds": _rounds(log, log.manifests),
        "scores": latest_scores(log),
        "collapses": _collapses(log),
        "samples": _nested(counts, "samples"),
        "empty_datasets": _empty_datasets(log, counts),
        "malformed": [entry for manifest in log.manifests for entry in malformed_turns(manifest)],
        "stop_reasons": _nested(counts, "stop_reason"),
        "pictures": _nested(counts, "pictures"),
        "renderers": _nested(counts, "renderer"),
        "shortfalls": _nested(counts, "short"),
        "skipped": _nested(counts, "skipped"),
        "skipped_items": skipped_items(log.inputs.values()),
        "set_aside": _nested(counts, "set_aside"),
        "dropped": _nested(counts, "dropped"),
        "filtered": _nested(counts, "filtered"),
        "import": _nested(counts, "import"),
        "changes": [
            {"time": m.time, "keys": m.changed_keys, "changed_pins": m.changed_pins}
            for m in log.manifests
            if m.changed_keys or m.changed_pins
        ],
    }


def measurements(log: Log, trained: int) -> list[Counts]:
    """Each round's metrics, under the names that a curriculum's conditions know them by.

    Training and evaluation count up to the round `trained`, however far they have come since.
    """
    known = [m for m in log.manifests if m.round <= trained or not spec_of(m.stage).lags]
    return [
        round["metrics"]
        | {
            f"{metric}/{name}": value
            for name, metrics in round["environments"].items()
            for metric, value in metrics.items()
        }
        for round in _rounds(log, known)
    ]


def empty_dataset(name: str, cause: str) -> Counts:
    """The count by which a round records that a dataset got no train row."""
    return {f"empty/{name}/{cause.replace('/', ' ')}": 1}


def _empty_datasets(log: Log, counts: Counts) -> dict[str, Json]:
    """Those that got no train row in some round or at all, each with its latest cause."""
    empty: dict[str, Json] = {}
    for manifest in log.manifests:
        for name, causes in _nested(manifest.counts, "empty").items():
            entry = empty.setdefault(name, {"rounds": []})
            entry["rounds"].append(manifest.round)
            entry["cause"] = next(iter(causes))
    others = dict.fromkeys(_nested(counts, "dropped"), "the reasoning failed for every sample")
    if log.is_complete:
        for name in (dataset["name"] for dataset in log.recipe.get("datasets", ())):
            was_due = f"samples/{name}/train" in counts or f"short/samples/{name}/train" in counts
            others[name] = "the run recorded no cause" if was_due else "no round was due to make it"
    for name, cause in others.items():
        if not counts.get(f"samples/{name}/train"):
            empty.setdefault(name, {"rounds": [], "cause": cause})
    return empty


def _collapses(log: Log) -> list[Json]:
    """Those that the newest diagnosis found."""
    for manifest in (m for m in reversed(log.manifests) if m.stage == DIAGNOSE.name):
        collapses = [key.split("/")[1:] for key in manifest.counts if key.startswith("collapse/")]
        names = ("round", "environment", "field", "regime")
        return [dict(zip(names, (manifest.round, *parts), strict=True)) for parts in collapses]
    return []


def _rounds(log: Log, known: Sequence[Manifest]) -> list[Json]:
    by_round: dict[int, list[Manifest]] = {}
    graph_metrics: dict[int, Counts] = {}
    totals = {
        block: block_totals
        for source in log.sources
        for block, block_totals in source.totals.items()
    }
    scenes = sum(b.scenes for b in log.blocks.values() if b.root != log.url and b.split == "train")
    for manifest in known:
        totals |= manifest.totals
        scenes += sum(block.scenes for block in manifest.blocks if block.split == "train")
        if manifest.round:
            by_round.setdefault(manifest.round, []).append(manifest)
        is_graphed = manifest.stage != EXPLORE.name and not spec_of(manifest.stage).lags
        if manifest.round and is_graphed and not log.is_copy:
            train = [
                block_totals
                for block, block_totals in totals.items()
                if log.blocks[block].split == "train"
            ]
            graph_metrics[manifest.round] = _graph_metrics(train, scenes)
    counts = {round: _summed(m.counts for m in manifests) for round, manifests in by_round.items()}
    return [
        {
            "round": round,
            "kept": [manifest.stage for manifest in manifests],
            "stage": (manifests[0].course or {}).get("stage"),
            "horizons": manifests[0].horizons,
            "difficulties": (manifests[0].course or {}).get("difficulties", {}),
            "decisions": [decision for m in manifests for decision in m.decisions],
            "metrics": _rollout_metrics(counts[round], "*")
            | graph_metrics.get(round, {})
            | {_metric_name(key, m): value for m in manifests for key, value in m.metrics.items()},
            "malformed": _malformed_share(manifests[0].counts),
            "environments": {
                name: _rollout_metrics(counts[round], name, samples=False)
                for name in manifests[0].horizons
            },
        }
        for round, manifests in by_round.items()
    ]


def _malformed_share(counts: Counts) -> float | None:
    """Of the train turns. None if there were none, or the round did not count them."""
    malformed = [n for key, n in counts.items() if fnmatchcase(key, "malformed/*/train")]
    turns = _rollout_metrics(counts, "*")["steps"]
    return sum(malformed) / turns if malformed and turns else None


def _metric_name(metric: str, manifest: Manifest) -> str:
    """A trainer may log any name, such as `reward`, and must not replace the run's own metric."""
    clashes = manifest.stage == TRAIN.name and metric.partition("/")[0] in _OWN_METRICS
    return f"train_{metric}" if clashes else metric


def _rollout_metrics(counts: Counts, environment: str, samples: bool = True) -> Counts:
    """Of the train split. Episodes that ended in a fault are in no average."""

    def total(name: str, of: str = environment) -> float:
        return sum(n for key, n in counts.items() if fnmatchcase(key, f"{name}/{of}/train"))

    metrics: Counts = {"episodes": int(total("episodes")), "steps": int(total("turns"))}
    if total("scored"):
        metrics["success"] = total("successes") / total("scored")
        metrics["reward"] = total("reward") / total("scored")
    return metrics | ({"samples": int(total("samples", "*"))} if samples else {})


def _graph_metrics(blocks: list[Counts], scenes: int) -> Counts:
    """Over all rounds so far. Coverage is the mean over scenes, unvisited ones included."""
    totals = _summed(blocks)
    return {name: n / scenes if name == "coverage" else int(n) for name, n in totals.items()}


def _summed(parts: Iterable[Counts]) -> Counts:
    counts: Counter[str] = Counter()
    for part in parts:
        counts.update(part)
    return dict(counts)


def _nested(counts: Counts, prefix: str) -> Json:
    """The counts below a prefix as nested mappings, with zeros left out."""
    tree: Json = {}
    for key, count in counts.items():
        first, *folders = key.split("/")
        if first == prefix and count:
            branch = tree
            for folder in folders[:-1]:
                branch = branch.setdefault(folder, {})
            branch[folders[-1]] = int(count)
    return tree
