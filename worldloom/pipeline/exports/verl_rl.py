"""Instances as the rows of verl's RL trainer, and the agent loop that plays them."""

import itertools
import json
from collections.abc import Iterator

import pyarrow as pa

from worldloom.pipeline.exports.export import Export
from worldloom.pipeline.exports.parts import write_rows
from worldloom.storage.loader.rows import Row
from worldloom.storage.shards import read_shard
from worldloom.storage.tables import TABLES

_LOOP = "worldloom"
_SCHEMA = pa.schema(
    [
        ("data_source", pa.string()),
        ("agent_name", pa.string()),
        ("prompt", TABLES["samples"].field("messages").type),
        ("ability", pa.string()),
        ("reward_model", pa.struct([("style", pa.string()), ("ground_truth", pa.string())])),
        ("extra_info", pa.struct([("index", pa.int64()), *TABLES["instances"]])),
    ]
)
_LOOP_FILE = """\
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


def write_verl_rl(export: Export) -> None:
    indexes = itertools.count()
    for split in export.rows:
        rows = (_row(instance, next(indexes)) for instance in _instances(export, split))
        write_rows(export, split, _SCHEMA, rows)
    run = json.dumps(export.run.url.replace("${", r"\${"))  # OmegaConf would expand it
    loop = _LOOP_FILE.format(name=_LOOP, run=run, horizon=_latest_horizon(export))
    export.destination.put("agent_loop.yaml", loop.encode())


def _instances(export: Export, split: str) -> Iterator[Row]:
    export.progress.begin(f"export {split}", export.rows[split], 0, "instances")
    for shard in export.selection.shards(export.run.log):
        if shard.split == split:
            yield from read_shard(shard).to_pylist()
            export.progress.advance(shard.rows)


def _row(instance: Row, index: int) -> Row:
    """The prompt is only a label. The loop makes the real one, under the rules that it is given."""
    return {
        "data_source": instance["environment"],
        "agent_name": _LOOP,
        "prompt": [{"role": "user", "content": f"Worldloom instance {instance['instance']}"}],
        "ability": "agent",
        "reward_model": {"style": "rule", "ground_truth": ""},
        "extra_info": {"index": index, **instance},
    }


def _latest_horizon(export: Export) -> int:
    """The longest that the chosen environments were last played with."""
    log = export.run.log
    chosen = {shard.environment for shard in export.selection.shards(log)}
    latest = {name: turns for m in log.manifests for name, turns in m.horizons.items()}
    return max((turns for name, turns in latest.items() if name in chosen), default=10)
