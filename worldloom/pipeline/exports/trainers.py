"""Parquet in the shapes that LLaMA-Factory, TRL and verl read."""

import itertools
import json
import re
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any

import pyarrow as pa

from worldloom.core.errors import InputError
from worldloom.models.calls import CALL, END_CALL, calls_in
from worldloom.models.chat import chat_of, with_tools_as_text
from worldloom.pipeline.exports.conversations import (
    Conversation,
    up_to_each_target,
    with_context_quoted,
)
from worldloom.pipeline.exports.export import Export, write_parquet, write_rows
from worldloom.pipeline.stored.adapters import with_image_features
from worldloom.storage.loader.rows import Row
from worldloom.storage.tables import TABLES
from worldloom.supervision.samples import message_rows

Reshape = Callable[[Row], Iterator[Conversation]]

_SAMPLES = TABLES["samples"]
_LABELS = [_SAMPLES.field(name) for name in ("id", "dataset")]  # to trace a row back to its run
_MESSAGES, _IMAGES, _TOOLS = map(_SAMPLES.field, ("messages", "images", "tools"))

# No `image` field: TRL does not count a part that has one, even if it is null.
_TRL_PARTS = pa.list_(pa.struct([("type", pa.string()), ("text", pa.string())]))
_TRL_MESSAGES = pa.list_(pa.struct([("role", pa.string()), ("content", _TRL_PARTS)]))
# Each call has arguments of its own, so a message is Arrow's JSON type, which `datasets` decodes.
_JSON_MESSAGES = pa.list_(
    pa.field("item", pa.string(), metadata={"ARROW:extension:name": "arrow.json"})
)

_TURNS = re.compile(r"(system )?((user |(tool )+)assistant )+")
_BETWEEN_RESULTS = "\n</tool_response>\n<tool_response>\n"  # as LLaMA-Factory joins them itself
_LLAMAFACTORY_ENTRY = {
    "formatting": "sharegpt",
    "columns": {"messages": "messages", "images": "images", "tools": "tools"},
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


def write_llamafactory(export: Export, reshape: Reshape = with_context_quoted) -> None:
    schema = pa.schema([*_LABELS, _MESSAGES, _IMAGES, _TOOLS])
    write_parquet(export, schema, lambda sample: map(_sharegpt_row, reshape(_in_turns(sample))))
    entries = {split: {"file_name": split, **_LLAMAFACTORY_ENTRY} for split in export.rows}
    export.destination.put("dataset_info.json", json.dumps(entries, indent=2).encode())


def write_llamafactory_turns(export: Export) -> None:
    """For `mask_history: true`, with which LLaMA-Factory learns only a row's last reply."""
    write_llamafactory(export, up_to_each_target)


def write_trl(export: Export) -> None:
    """A row for each target: given whole conversations, TRL would learn the prompts too."""
    has_images, has_tools = export.has_images(), export.has_tools()
    # A text model takes neither parts nor a column of images, however empty.
    chat = _JSON_MESSAGES if has_tools else _TRL_MESSAGES if has_images else _MESSAGES.type
    fields = [*_LABELS, ("prompt", chat), ("completion", chat)]
    schema = pa.schema(fields + [_IMAGES] * has_images + [_TOOLS] * has_tools)

    def trl_row(conversation: Conversation) -> Row:
        # Given plain text, TRL would move every image to the first user turn.
        chat: list[Any] = chat_of(
            conversation.messages,
            lambda data: {"type": "image"},
            always_parts=has_images,
            arguments=dict if conversation.tools else None,
        )
        *prompt, completion = map(json.dumps, chat) if has_tools else chat
        return conversation.row(prompt=prompt, completion=[completion])

    schema = with_image_features(schema) if has_images else schema
    write_parquet(export, schema, lambda sample: map(trl_row, up_to_each_target(sample)))


def write_verl_sft(export: Export) -> None:
    fields = [*_LABELS, _MESSAGES]
    if export.has_images():  # the mere column makes verl demand a vision model's processor
        fields.append(("images", pa.list_(pa.struct([("bytes", pa.binary())]))))
    write_parquet(export, pa.schema(fields), lambda s: map(_verl_sft_row, with_context_quoted(s)))


def _verl_sft_row(conversation: Conversation) -> Row:
    """verl reads tools and arguments as structs, in which each would gain every other's keys."""
    messages, tools = conversation.messages, conversation.tools
    return conversation.row(
        messages=message_rows(with_tools_as_text(messages, tools) if tools else messages)
    )


def _in_turns(sample: Row) -> Row:
    """Refuse what LLaMA-Factory would skip with no more than a warning."""
    roles = [message["role"] for message in sample["messages"]]
    if not _TURNS.fullmatch("".join(f"{role} " for role in roles)):
        raise InputError(
            f"LLaMA-Factory needs user and assistant to take turns, but sample {sample['id']} "
            f"has: {', '.join(roles)}; leave '{sample['dataset']}' out with --dataset"
        )
    return sample


def _sharegpt_row(conversation: Conversation) -> Row:
    """A turn's calls are one `function_call` message, and their results one `tool` message."""
    messages, has_tools = [], bool(conversation.tools)
    for role, group in itertools.groupby(conversation.messages, attrgetter("role")):
        content = _BETWEEN_RESULTS.join(message.content for message in group)
        text, calls = calls_in(content) if has_tools and role == "assistant" else (content, ())
        if calls:
            # LLaMA-Factory takes the first pair of these tags for the calls, wherever it stands.
            listed = json.dumps([call._asdict() for call in calls]).replace("<", "\\u003c")
            text = text and f"{text.replace(CALL, '[tool_call]')}\n{CALL}{listed}{END_CALL}"
            role, content = "function_call", text or listed
        messages.append({"role": role, "content": content})
    return conversation.row(messages=messages)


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
            yield from export.read(shard)
            export.progress.advance(len(export.shards[shard]))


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
