"""Parquet in the shapes that LLaMA-Factory, TRL and verl read."""

import itertools
import json
from collections.abc import Callable, Iterator
from itertools import cycle

import pyarrow as pa

from worldloom.core.errors import InputError
from worldloom.core.observations import IMAGE
from worldloom.pipeline.exports.export import Export, write_parquet, write_rows
from worldloom.pipeline.stored.adapters import with_image_features
from worldloom.storage.loader.rows import Row
from worldloom.storage.shards import read_shard
from worldloom.storage.tables import TABLES

_SAMPLES = TABLES["samples"]
_LABELS = [_SAMPLES.field(name) for name in ("id", "dataset")]  # to trace a row back to its run
_MESSAGES, _IMAGES = _SAMPLES.field("messages"), _SAMPLES.field("images")

# No `image` field: TRL does not count a part that has one, even if it is null.
_TRL_PARTS = pa.list_(pa.struct([("type", pa.string()), ("text", pa.string())]))
_TRL_MESSAGES = pa.list_(pa.struct([("role", pa.string()), ("content", _TRL_PARTS)]))

_LLAMAFACTORY_ENTRY = {
    "formatting": "sharegpt",
    "columns": {"messages": "messages", "images": "images"},
    # A tag that is left out becomes null, and rows that use it are dropped.
    "tags": {
        "role_tag": "role",
        "content_tag": "content",
        "user_tag": "user",
        "assistant_tag": "assistant",
        "system_tag": "system",
        "observation_tag": "tool",
        "function_tag": "function_call",
    },
}
_VERL_LOOP = "worldloom"
_VERL_RL_SCHEMA = pa.schema(
    [
        ("data_source", pa.string()),
        ("agent_name", pa.string()),
        ("prompt", TABLES["samples"].field("messages").type),
        ("ability", pa.string()),
        ("reward_model", pa.struct([("style", pa.string()), ("ground_truth", pa.string())])),
        ("extra_info", pa.struct([("index", pa.int64()), *TABLES["instances"]])),
    ]
)
_VERL_LOOP_FILE = """\
# For actor_rollout_ref.rollout.agent.agent_loop_config_path. The rows need no change if this does.
- name: {name}
  _target_: worldloom.pipeline.loops.verl.EpisodeLoop
  worldloom:
    run: {run}  # every worker reads its scenes from here
    horizon: {horizon}
    reply_tokens: 512
    rules: {{}}  # as an agent's, such as {{replies: world_modelling}}
    trust: false  # true allows the modules and the live sites that the run names
"""


def write_llamafactory(export: Export) -> None:
    write_parquet(export, pa.schema([*_LABELS, _MESSAGES, _IMAGES]), _in_strict_turns)
    entries = {split: {"file_name": split, **_LLAMAFACTORY_ENTRY} for split in export.rows}
    export.destination.put("dataset_info.json", json.dumps(entries, indent=2).encode())


def write_trl(export: Export) -> None:
    if export.has_images():
        fields = [*_LABELS, ("prompt", _TRL_MESSAGES), ("completion", _TRL_MESSAGES), _IMAGES]
        schema = with_image_features(pa.schema(fields))
        write_parquet(export, schema, lambda sample: _row_for_each_reply(sample, _in_parts))
    else:  # a text model takes neither parts nor a column of images, however empty
        fields = [*_LABELS, ("prompt", _MESSAGES.type), ("completion", _MESSAGES.type)]
        write_parquet(export, pa.schema(fields), _row_for_each_reply)
    # From this header `load_dataset(folder)` learns the splits.
    files = [{"split": split, "path": f"{split}/*.parquet"} for split in export.rows]
    configs = json.dumps([{"config_name": "default", "data_files": files}])
    card = f"---\nconfigs: {configs}\n---\n\nPrompts and completions from `{export.run.url}`.\n"
    export.destination.put("README.md", card.encode())


def write_verl_sft(export: Export) -> None:
    fields = [*_LABELS, _MESSAGES]
    if export.has_images():  # the mere column makes verl demand a vision model's processor
        fields.append(("images", pa.list_(pa.struct([("bytes", pa.binary())]))))
    write_parquet(export, pa.schema(fields), lambda sample: [sample])


def _in_strict_turns(sample: Row) -> list[Row]:
    """Refuse what LLaMA-Factory would skip with no more than a warning."""
    roles = [message["role"] for message in sample["messages"]]
    turns = roles[roles[:1] == ["system"] :]
    expected = cycle([("user", "tool"), ("assistant",)])
    if not turns or len(turns) % 2 or any(role not in next(expected) for role in turns):
        raise InputError(
            f"LLaMA-Factory needs user and assistant to take turns, but sample {sample['id']} "
            f"has: {', '.join(roles)}; leave '{sample['dataset']}' out with --dataset"
        )
    return [sample]


def _row_for_each_reply(sample: Row, convert: Callable[[Row], Row] = dict) -> list[Row]:
    """Given whole conversations with images, TRL would put a loss on the prompts too."""
    rows, shown = [], 0
    messages = [convert(message) for message in sample["messages"]]
    for turn, message in enumerate(sample["messages"]):
        shown += message["content"].count(IMAGE)
        if message["role"] == "assistant" and turn >= (sample.get("loss_from") or 0):
            texts = {"prompt": messages[:turn], "completion": [messages[turn]]}
            rows.append({**sample, **texts, "images": sample["images"][:shown]})
    return rows


def _in_parts(message: Row) -> Row:
    """Given plain text, TRL would move every image to the first user turn."""
    parts = []
    for number, text in enumerate(message["content"].split(IMAGE)):
        if number:
            parts.append({"type": "image"})
        if text:
            parts.append({"type": "text", "text": text})
    return {"role": message["role"], "content": parts or [{"type": "text", "text": ""}]}


def write_verl_rl(export: Export) -> None:
    indexes = itertools.count()
    for split in export.rows:
        rows = (_verl_row(instance, next(indexes)) for instance in _instances(export, split))
        write_rows(export, split, _VERL_RL_SCHEMA, rows)
    run = json.dumps(export.run.url.replace("${", r"\${"))  # OmegaConf would expand it
    loop = _VERL_LOOP_FILE.format(name=_VERL_LOOP, run=run, horizon=_latest_horizon(export))
    export.destination.put("agent_loop.yaml", loop.encode())


def _instances(export: Export, split: str) -> Iterator[Row]:
    export.progress.begin(f"export {split}", export.rows[split], 0, "instances")
    for shard in export.shards:
        if shard.split == split:
            yield from read_shard(shard).to_pylist()
            export.progress.advance(shard.rows)


def _verl_row(instance: Row, index: int) -> Row:
    """The prompt is only a label. The loop makes the real one, under the rules that it is given."""
    return {
        "data_source": instance["environment"],
        "agent_name": _VERL_LOOP,
        "prompt": [{"role": "user", "content": f"Worldloom instance {instance['instance']}"}],
        "ability": "agent",
        "reward_model": {"style": "rule", "ground_truth": ""},
        "extra_info": {"index": index, **instance},
    }


def _latest_horizon(export: Export) -> int:
    """The longest that the chosen environments were last played with."""
    chosen = {shard.environment for shard in export.shards}
    latest = {name: turns for m in export.run.log.manifests for name, turns in m.horizons.items()}
    return max((turns for name, turns in latest.items() if name in chosen), default=10)
