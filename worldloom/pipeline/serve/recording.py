"""Committing served episodes to a run.

The recording is an ordinary run whose `explore` stage the clients do. Episodes are written in
batches, each committed by a work record. When a round ends, its records become the stage's
manifest, and the driver runs the round's other stages. Both happen off the episodes' threads.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

from worldloom.core.errors import InputError, WorldloomError
from worldloom.core.secrets import redact
from worldloom.core.seeds import stable_id
from worldloom.core.settings import Json
from worldloom.core.util.trees import value_at
from worldloom.graphs.index import INDEX_TABLES, BlockIndex
from worldloom.pipeline import driver
from worldloom.pipeline.planning.plan import Plan
from worldloom.pipeline.preflight.plan import check_recording
from worldloom.pipeline.recipe.stages import EXPLORE
from worldloom.pipeline.serve.episodes import Finished
from worldloom.pipeline.serve.settings import Served
from worldloom.pipeline.stages.rollouts.recorder import PlannedEpisode, Recorder
from worldloom.pipeline.stored.contact_sheet import write_contact_sheet
from worldloom.pipeline.stored.malformed import warn_if_nearly_all, with_example
from worldloom.pipeline.stored.stop_reasons import recording_stop
from worldloom.pipeline.work.item import combined
from worldloom.pipeline.work.runner import Progress
from worldloom.render.cache import RenderCache
from worldloom.storage.log import Log, parse_record, rooted
from worldloom.storage.presence import writing
from worldloom.storage.records import Block, Manifest, Shard, WorkRecord
from worldloom.storage.shards import ShardWriter, read_columns
from worldloom.storage.tensorboard import write_round

_OUTCOME = "episode environment split instance group horizon turns success reward".split()  # noqa: SIM905


class Recording:
    """Only one thread may call its methods at a time. They do not wait for storage."""

    def __init__(self, served: Served, *, accept_changes: bool) -> None:
        self._served = served
        self._plan = _plan_of(served)
        self.log = self._plan.log
        self.write_error: BaseException | None = None  # after which nothing more is stored
        self.stage_error: BaseException | None = None  # after which batches are still stored
        self._batches: Counter[int] = Counter()  # by round
        self._indexes: dict[str, tuple[Shard, ...]] = {}  # by block, for the writer's thread
        self._plan_through(self.last_round)
        check_recording(self._plan, accept_changes=accept_changes)
        self._plan.check_writable()
        with ExitStack() as stack:
            stack.enter_context(writing(self.log.store))
            driver.record_recipe(self._plan)
            self._run_pending = stack.enter_context(driver.stage_runner(self._plan, Progress()))
            self._finish_round()
            self._stages = stack.enter_context(ThreadPoolExecutor(1, "stages"))
            self._writer = stack.enter_context(ThreadPoolExecutor(1, "writer"))
            self._stack = stack.pop_all()

    @property
    def last_round(self) -> int:
        """The last whose episodes have their manifest."""
        return max((m.round for m in self.log.manifests if m.stage == EXPLORE.name), default=0)

    def recover(self, round: int) -> list[Json]:
        """The outcomes that an earlier server stored in a round. Call it before any `write`."""
        records = [m for m in self.log.manifests if (m.stage, m.round) == (EXPLORE.name, round)]
        stored = records or self._records(round)
        self._batches[round] = len(stored)
        shards = defaultdict(list)
        for shard in combined(stored)["shards"]:
            shards[shard.table].append(shard)
        rewards: dict[str, Counter[str]] = defaultdict(Counter)
        for step in read_columns("steps", shards["steps"], ["episode", "rewards"]).to_pylist():
            rewards[step["episode"]].update(dict(step["rewards"]))
        rows = read_columns("episodes", shards["episodes"], _OUTCOME).to_pylist()
        return [row | {"rewards": dict(rewards[row["episode"]])} for row in rows]

    def write(self, round: int, episodes: Sequence[Finished], counts: Counter[str]) -> None:
        """Store a batch of whole groups."""
        path = f"{_folder(round)}/{self._batches[round]:06}.json"
        self._batches[round] += 1
        self._writer.submit(self._write, path, round, episodes, counts)

    def commit(self, manifest: Manifest, then: Callable[[], None]) -> None:
        """End a round, once its batches are stored. `then` is called when it has its manifest."""
        self._writer.submit(lambda: self._stages.submit(self._commit, manifest, then))

    def close(self) -> None:
        """Wait for all work, and raise if any of it failed."""
        self._stack.close()
        if error := self.write_error or self.stage_error:
            raise error
        write_contact_sheet(self.log)

    def _write(
        self, path: str, round: int, episodes: Sequence[Finished], counts: Counter[str]
    ) -> None:
        if self.write_error:
            return
        try:
            by_block = defaultdict(list)
            for episode in episodes:
                by_block[self._served.run.block_of(episode.labels["scene"])].append(episode)
            parts = [self._write_block(block, round, own) for block, own in by_block.items()]
            record = WorkRecord(**combined([*parts, WorkRecord(counts=dict(counts))]))
            data = record.model_dump_json(exclude_defaults=True).encode()
            if self.log.store.create(path, data) != data:
                raise self._conflict()
        except Exception as error:
            self.write_error = error

    def _write_block(self, block: Block, round: int, episodes: list[Finished]) -> WorkRecord:
        """The index may lag by some rounds. That only stores a node or an image twice."""
        served, writer = self._served, ShardWriter(self.log.url, block, round)
        agent, index = served.loaded.recipe.agent, BlockIndex.read(self._indexes.get(block.id, ()))
        assert agent is not None
        scenes = partial(served.run.scene, trust=served.trust)
        recorder = Recorder(agent, scenes, index, writer, RenderCache(0), EXPLORE.name, None)
        for labels, start, turns, ending in episodes:
            rollout = recorder.rollout(PlannedEpisode({}, labels))
            rollout.row |= labels  # a client may name its policy
            try:
                if start:
                    rollout.on_start(*start)
                for turn, completion in turns:
                    rollout.on_turn(turn, completion)
            except Exception as error:  # from the scene, as it names a node
                ending = error
            recorder.write(rollout, ending)
        return WorkRecord(shards=writer.close(), counts=dict(recorder.counts))

    def _commit(self, manifest: Manifest, then: Callable[[], None]) -> None:
        if self.write_error or self.stage_error:
            return
        try:
            self._commit_episodes(manifest)
            then()
            self._finish_round()
        except Exception as error:
            self.stage_error = error
            logging.getLogger("worldloom").error(
                "%s\nEpisodes are still stored. Fix the cause and restart, to commit their rounds.",
                redact(f"round {manifest.round} of {self.log.url} failed: {error}"),
            )

    def _commit_episodes(self, manifest: Manifest) -> None:
        records, decisions = (
            self._records(manifest.round),
            ShardWriter(self.log.url, None, manifest.round),
        )
        decisions.extend("decisions", manifest.decisions)
        fields = combined([*records, WorkRecord(shards=decisions.close())])
        manifest = with_example(manifest.model_copy(update=fields), records)
        warn_if_nearly_all(manifest)
        write_round(self.log.store, manifest)
        while not self.log.commit(manifest):  # a note, as from `diagnose`, may have come first
            self.log.load()
            if self.last_round >= manifest.round:
                raise self._conflict()
        self._plan_through(manifest.round)

    def _finish_round(self) -> None:
        with recording_stop(self.log, None):
            self._run_pending(None)
        log = self.log
        self._indexes = {block: log.block_shards(block, *INDEX_TABLES) for block in log.blocks}

    def _plan_through(self, round: int) -> None:
        """The clients decide how many rounds there are, so the plan ends with the present one."""
        curriculum = self._plan.curriculum
        curriculum.settings = curriculum.settings.model_copy(update={"rounds": round})

    def _records(self, round: int) -> list[WorkRecord]:
        store = self.log.store
        names = [name for name in store.names(_folder(round)) if name.endswith(".json")]
        records = (parse_record(WorkRecord, store.read(n), store.locate(n)) for n in names)
        return [rooted(record, store.url) for record in records]

    def _conflict(self) -> WorldloomError:
        return WorldloomError(f"another server records to {self.log.url}; give each its own output")


def _folder(round: int) -> str:
    return f"tasks/{round:04}-{EXPLORE.name}-{stable_id('served')}"


def _plan_of(served: Served) -> Plan:
    """The recording starts from the served run as it was before it rolled anything out."""
    source, loaded = served.run.log, served.loaded
    if loaded.recipe.output == source.url:
        raise InputError("--record: a run cannot record itself; give another output")
    adds_scenes = (m.blocks or m.inputs or m.sources for m in source.manifests)
    snapshot = max(number for number, adds in enumerate(adds_scenes, start=1) if adds)
    loaded.stored["curriculum"].pop("rounds", None)
    plan = Plan(loaded, [Log.open(source.url, snapshot)], served.environments)
    stored, log = plan.log.recipe, plan.log
    is_recording = value_at(stored, ("agent", "kind")) == "client" and not stored["environments"]
    if stored and not (is_recording and stored["from"] == [source.url]):
        raise InputError(
            f"--record: {log.url} is no recording of {source.url}; give another output"
        )
    if log.sources and log.blocks.keys() != source.blocks.keys():
        raise InputError(
            f"--record: {source.url} has gained scenes since {log.url} began; give another output "
            "(a recipe with `from: [FIRST, SECOND]` joins runs)"
        )
    return plan
