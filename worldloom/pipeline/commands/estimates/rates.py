"""What one turn and one sample cost, as measured on a run's latest round."""

import io
from collections.abc import Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from PIL import Image

from worldloom.core.observations import IMAGE
from worldloom.storage.log import Log
from worldloom.storage.records import Shard
from worldloom.storage.shards import encode_table, read_columns, read_rows
from worldloom.storage.tables import SCHEMAS

_CHARACTERS_PER_TOKEN = 3.0  # below prose's, since boards and numbers are dense
_PIXELS_PER_TOKEN = 28 * 28  # as in Qwen2.5-VL
_TOKENS_PER_MESSAGE = 8  # a chat template's own, and the turn's number
_SHARDS_READ = 8


class TokenModel(NamedTuple):
    """The tokens of a conversation."""

    first: float  # the first prompt
    reply: float
    growth: float  # what each turn adds to the prompt for good
    observation: float = 0.0  # and for as long as it is in the window

    def prompts(self, turns: int, window: int | None) -> np.ndarray:
        before = np.arange(turns)
        shown = np.minimum(before, window or turns)
        return self.first + before * self.growth + shown * self.observation


class Rates:
    """Of one environment's train split."""

    def __init__(self, log: Log, environment: str) -> None:
        wanted = environment, "train"
        self._shards = [s for s in log.all_shards() if (s.environment, s.split) == wanted]
        episodes = (s for s in self._shards if s.table == "episodes")
        rounds = ((s.root == log.url, s.round, s.root) for s in episodes)  # the run's own win
        latest = max(rounds, default=(False, 0, ""))[1:]
        self._latest = [s for s in self._shards if (s.round, s.root) == latest and not s.dataset]
        self.turns = self._rows("steps")
        # An episode's opening is an observation too.
        self._observation_count = self.turns + self._rows("episodes")
        self.sample = cache(self._sample)
        # Stages are timed as a whole, so all environments and splits share one rate.
        timed = [m for m in log.manifests if m.timing and m.round == latest[0]]
        turns = sum(shard.rows for m in timed for shard in m.shards if shard.table == "steps")
        seconds = sum(m.timing.cpu_seconds for m in timed if m.timing)
        self.cpu_seconds_per_turn = seconds / turns if turns else 0.0

    def __bool__(self) -> bool:
        return bool(self.turns)

    @cached_property
    def frames_per_observation(self) -> float:
        return self._rows("frames") / self._observation_count

    @cached_property
    def frame_bytes(self) -> float:
        return _payload(self._table_shards("frames")) / max(self._rows("frames"), 1)

    @cached_property
    def bytes_per_observation(self) -> float:
        """In all tables and indexes but `frames`."""
        return _payload([s for s in self._latest if s.table != "frames"]) / self._observation_count

    @cached_property
    def bytes_per_block(self) -> float:
        """What a round's files take beside their rows."""
        blocks = len({shard.block for shard in self._latest})
        return sum(file_bytes(shard.table) for shard in self._latest) / blocks

    @cached_property
    def images_per_turn(self) -> float:
        return float(np.mean([text.count(IMAGE) for text in self._observations]))

    def survival(self, horizon: int) -> np.ndarray:
        """For each turn, the part of the episodes that takes it. Those that were cut off go on."""
        return 1 - np.searchsorted(self._lengths, np.arange(1, horizon + 1)) / len(self._lengths)

    def _sample(self, dataset: str) -> tuple[float, float] | None:
        """The bytes and the tokens of one of a dataset's rows."""
        shards = self._dataset_shards(dataset)
        if not shards:
            return None
        rows = read_columns(shards[0].table, shards[:_SHARDS_READ], ["messages"])
        tokens = [sum(self.tokens(m["content"]) for m in row) for row in rows[0][:200].to_pylist()]
        return _payload(shards) / sum(shard.rows for shard in shards), float(np.mean(tokens))

    def dataset_rows(self, dataset: str) -> int:
        return sum(shard.rows for shard in self._dataset_shards(dataset))

    @cached_property
    def token_model(self) -> TokenModel | None:
        """As a model counted it, if one played."""
        rows = self._read("sequences", ["turn", "prompt_length", "reply_length"]).drop_null()
        turns, prompts, replies = (column.to_numpy() for column in rows.columns)
        if not prompts.any():
            return None
        if turns.max() <= 1:
            return TokenModel(prompts.mean(), replies.mean(), growth=0)
        growth, first = np.polyfit(turns - 1, prompts, 1)
        return TokenModel(first, replies.mean(), growth)

    def token_model_for(self, opening: Sequence[str], reply: int) -> TokenModel:
        """From the lengths of the texts, given the first messages and the tokens of a reply."""
        first = sum(map(self.tokens, opening))
        return TokenModel(first, reply, reply + _TOKENS_PER_MESSAGE, self.observation_tokens)

    @cached_property
    def observation_tokens(self) -> float:
        return float(np.mean([*map(self.tokens, self._observations)]))

    def tokens(self, message: str) -> float:
        text = len(message.replace(IMAGE, "")) / _CHARACTERS_PER_TOKEN
        return _TOKENS_PER_MESSAGE + text + message.count(IMAGE) * self._image_tokens

    @cached_property
    def _lengths(self) -> np.ndarray:
        rows = self._read("episodes", ["turns", "horizon"], most=64)
        turns, horizons = (column.fill_null(0).to_numpy() for column in rows.columns)
        return np.sort(np.where(turns >= horizons, np.inf, turns))

    @cached_property
    def _observations(self) -> list[str]:
        return [text or "" for text in self._read("steps", ["observation"])[0][:500].to_pylist()]

    @cached_property
    def _image_tokens(self) -> float:
        for shard in [shard for shard in self._shards if shard.table == "frames"][:1]:
            data = next(read_rows(shard, ["bytes"], [0]))[0][0].as_py()
            with Image.open(io.BytesIO(data)) as image:
                return image.width * image.height / _PIXELS_PER_TOKEN
        return 0.0

    def _dataset_shards(self, dataset: str) -> list[Shard]:
        shards = [shard for shard in self._shards if shard.dataset == dataset]
        latest = max((shard.round for shard in shards), default=0)
        return [shard for shard in shards if shard.round == latest]

    def _read(self, table: str, columns: list[str], most: int = _SHARDS_READ) -> pa.Table:
        return read_columns(table, self._table_shards(table)[:most], columns)

    def _rows(self, table: str) -> int:
        return sum(shard.rows for shard in self._table_shards(table))

    def _table_shards(self, table: str) -> list[Shard]:
        return [shard for shard in self._latest if shard.table == table]


@cache
def file_bytes(table: str) -> int:
    """What a shard takes beside its rows: in a small one, nearly all."""
    schema = SCHEMAS[table]
    row = {field.name: "0" * 20 for field in schema if field.type == pa.string()}
    row |= {field.name: 0 for field in schema if pa.types.is_integer(field.type)}
    return len(encode_table(table, pa.Table.from_pylist([row], schema)))


def _payload(shards: Sequence[Shard]) -> float:
    return sum(max(shard.bytes - file_bytes(shard.table), shard.rows) for shard in shards)
