"""Turns whose reply could not be read: their share, an example, and when to warn."""

import logging
from collections.abc import Iterable, Sequence

import pyarrow.compute as pc

from worldloom.core.settings import Json
from worldloom.pipeline.recipe.stages import EVALUATE, EXPLORE, NOTE_MANIFEST
from worldloom.storage.records import Manifest, Shard, WorkRecord
from worldloom.storage.shards import read_rows
from worldloom.storage.tables import EVALUATION_TABLES

NEARLY_ALL = 0.8  # from this share on, scores measure the reply format and not the task
_LONGEST_EXAMPLE = 300  # characters


def malformed_turns(manifest: Manifest) -> list[Json]:
    """An entry for each environment and split in which a stage had any, the highest share first."""
    entries: list[Json] = []
    for key, count in manifest.counts.items():
        split: str | None
        match key.split("/"):
            case ["malformed", environment, split] if count:
                stage, turns = EXPLORE.name, f"turns/{environment}/{split}"
            case ["evaluation", "malformed", environment] if count:
                stage, turns, split = EVALUATE.name, f"evaluation/turns/{environment}", None
            case _:
                continue
        example = manifest.malformed_example or {}
        entries.append(
            {
                "stage": stage,
                "round": None if manifest.stage == NOTE_MANIFEST else manifest.round,
                "environment": environment,
                "split": split,
                "turns": int(manifest.counts[turns]),
                "malformed": int(count),
                "share": count / manifest.counts[turns],
                "example": example if example.get("environment") == environment else None,
            }
        )
    return sorted(entries, key=lambda entry: -entry["share"])


def with_example(manifest: Manifest, records: Sequence[WorkRecord] = ()) -> Manifest:
    """The manifest with a turn of the environment that has the highest malformed share.

    The stage's task `records` spare reading the shards of tasks that had none.
    """
    if not (entries := malformed_turns(manifest)):
        return manifest
    worst = entries[0]
    key = f"malformed/{worst['environment']}/{worst['split']}"
    shards = next((record.shards for record in records if record.counts.get(key)), manifest.shards)
    example = _first_malformed(s for s in shards if s.environment == worst["environment"])
    return manifest.model_copy(update={"malformed_example": example})


def warn_if_nearly_all(manifest: Manifest) -> None:
    """Warn as soon as the stage ends, since later rounds may take hours."""
    for entry in malformed_turns(manifest):
        if entry["share"] >= NEARLY_ALL:
            logging.getLogger("worldloom").warning(malformed_message(entry))


def _first_malformed(shards: Iterable[Shard]) -> dict[str, str] | None:
    for shard in shards:
        if shard.table not in ("steps", EVALUATION_TABLES["steps"]):
            continue
        for rows in read_rows(shard, ["error", "reply"]):
            for row in rows.filter(pc.field("error").is_valid())[:1].to_pylist():
                texts = {name: shortened(text or "") for name, text in row.items()}
                return {"environment": shard.environment, **texts}
    return None


def malformed_message(entry: Json) -> str:
    """Some lines for a terminal, which open with a warning if nearly all turns are malformed."""
    stage_run = f"round {entry['round']} {entry['stage']}" if entry["round"] else "the evaluation"
    where = f"{stage_run} ({', '.join(filter(None, [entry['environment'], entry['split']]))})"
    share = f"{entry['malformed']:,} of {entry['turns']:,} turns ({entry['share']:.1%})"
    lines = [f"Malformed replies in {where}: {share}"]
    if entry["share"] >= NEARLY_ALL:
        lines = [
            f"WARNING: nearly all replies in {where} are malformed: {share}.",
            "  A malformed reply makes no move, so these scores say little about the task.",
            "  Check the agent's reply format, `max_tokens` and stop strings.",
        ]
    if example := entry["example"]:
        lines.append(f"  Example: {example['reply']!r}")
        lines.append(f"  Refused because: {repr(example['error'])[1:-1]}")
    return "\n".join(lines)


def shortened(text: str) -> str:
    """Keeps both ends, since a reply that was cut off shows that only at its end."""
    half = _LONGEST_EXAMPLE // 2
    return text if len(text) <= _LONGEST_EXAMPLE else f"{text[:half]} … {text[-half:]}"
