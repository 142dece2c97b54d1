"""Handing out episodes from a curriculum, and taking their outcomes back."""

import itertools
import logging
import os
import threading
import time
import uuid
from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, Self

from cachetools import LRUCache
from pydantic import Field

from worldloom.core.errors import InputError, WorldloomError
from worldloom.core.parsing import parse_settings
from worldloom.core.seeds import derive_seed, stable_id
from worldloom.core.settings import Json, Settings
from worldloom.pipeline.serve.credit import ServedCredit
from worldloom.pipeline.serve.episodes import ABANDONED, Finished, ServedEpisode
from worldloom.pipeline.serve.recording import Recording
from worldloom.pipeline.serve.rounds import Rounds, StateFile
from worldloom.pipeline.serve.settings import open_served
from worldloom.pipeline.serve.tasks import Tasks
from worldloom.pipeline.serve.threads import SharedRenderer

STATE_FILE = "curriculum.json"  # in a recording
BATCH_SECONDS = 30.0  # the longest that a whole group waits to be stored
GROUP_SECONDS = 600.0  # the longest that a group waits for a rollout that has not begun
_TICK_SECONDS = 0.5
_MOST_GROUPS = 100_000  # whose tasks are remembered

_Text = Annotated[str, Field(min_length=1, max_length=255)]
_Number = Annotated[int, Field(ge=0, lt=2**63)]


class Request(Settings):
    """Which episode to start. With no task, the curriculum chooses one."""

    instance: _Text | None = None
    """A task, by its id."""
    index: _Number | None = None
    """A task, by its place in the split."""
    environment: _Text | None = None
    """By default any."""
    split: _Text | None = None
    """By default train. A held-out split with no task gives its tasks in order."""
    group: _Text | int | None = None
    """Episodes with the same group share their task and horizon."""
    group_size: Annotated[int, Field(ge=1, le=100_000)] | None = None
    """After this many episodes, the same `group` begins a new one."""
    horizon: Annotated[int, Field(ge=1, le=100_000)] | None = None
    """By default the curriculum's."""
    seed: _Number | None = None
    """Decides the environment's randomness, and not the task."""
    policy: _Text | None = None
    """What `episodes.policy` records, such as the name of a checkpoint."""


@dataclass(eq=False)
class _Group:
    key: Hashable
    id: str
    task: Json  # an instance's row, with a `horizon`
    seed: int
    size: int
    started: int = 0
    running: int = 0
    finished: list[Finished] = field(default_factory=list)  # and not yet counted
    touched: float = 0.0
    round: int | None = None  # the first in which some of it was counted


class Coordinator:
    """Gives a trainer a run's episodes under the run's curriculum, and can record them.

    It takes the arguments of `worldloom serve`, which is this class behind a socket. Any number of
    threads may call `start`. Closing it ends the open round, and waits until all is stored.
    """

    def __init__(
        self,
        run: str | os.PathLike[str],
        *,
        record: str | os.PathLike[str] | None = None,
        state: str | os.PathLike[str] | None = None,
        overrides: Sequence[str] = (),
        allow_test: bool = False,
        trust: bool = False,
        accept_changes: bool = False,
    ) -> None:
        if record and state:
            raise InputError("--state: a recording keeps the curriculum's state; give only one")
        served = open_served(run, os.fspath(record) if record else None, overrides, trust)
        self.run, self.environments = served.run, served.environments
        self.recipe = served.loaded.recipe
        self.tasks = Tasks(self.run, allow_test=allow_test, trust=served.trust)
        self.scene = partial(self.run.scene_to_play, trust=served.trust)
        for name in self.tasks.environments:  # so that a missing --trust stops no episode
            self.scene(self.tasks.of(name, self.tasks.splits_of(name)[0])[0]["scene"])
        self._rounds = Rounds(served, self.tasks)
        self._credit = ServedCredit()
        self._renderer = SharedRenderer(self.recipe.render)
        sizes = (generator.turns_per_task for generator in served.environments.values())
        self._most_batch_turns = self.recipe.curriculum.turns_per_task or min(sizes)

        self._lock = threading.Lock()
        self._salt, self._numbers = uuid.uuid4().hex, itertools.count()  # ids differ in each start
        self._joinable: LRUCache[Hashable, _Group] = LRUCache(_MOST_GROUPS)
        self._waiting: set[_Group] = set()  # with finished episodes, for their other rollouts
        self._running: dict[ServedEpisode, _Group] = {}
        self._batch: list[Finished] = []
        self._batch_turns, self._batch_began = 0, 0.0
        self._closing = threading.Event()

        location = f"{self.recipe.output}/{STATE_FILE}" if record else state
        self._state = StateFile(os.fspath(location), self._rounds) if location else None
        self._recording = Recording(served, accept_changes=accept_changes) if record else None
        if self._recording:
            with ExitStack() as on_error:
                on_error.callback(self._recording.close)
                self._catch_up(self._recording)
                on_error.pop_all()
        self._ticker = threading.Thread(target=self._tick, name="coordinator", daemon=True)
        self._ticker.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def error(self) -> BaseException | None:
        """Why episodes can no longer be recorded, if they cannot."""
        return self._recording.write_error if self._recording else None

    def start(self, **request: Any) -> ServedEpisode:
        """Start an episode. The keys are those of `Request`. Raises InputError or EpisodeError."""
        return self.begin(self.assign(parse_settings(Request, request, "")))

    def assign(self, request: Request) -> ServedEpisode:
        """The first half of `start`, which runs none of the environment's code."""
        instance = self._named_instance(request)
        with self._lock:
            if self._closing.is_set() or self.error:
                raise WorldloomError(f"no more episodes can start: {self.error or 'it is closed'}")
            group = self._join(request, instance)
            member, task = group.started - 1, group.task
            labels = {key: task[key] for key in ("environment", "split", "scene", "instance")}
            labels |= {"episode": stable_id(group.id, member), "group": group.id}
            labels["horizon"] = request.horizon or task["horizon"]
            seed = derive_seed(group.seed, member) if request.seed is None else request.seed
            labels |= {"seed": seed} | ({"policy": request.policy} if request.policy else {})
            episode = ServedEpisode(labels, self._renderer, self._on_end)
            self._running[episode] = group
        return episode

    def begin(self, episode: ServedEpisode) -> ServedEpisode:
        """The second half of `start`."""
        row, agent = self.tasks.by_id(episode.labels["instance"]), self.recipe.agent
        episode.begin(
            partial(self.scene, row["scene"]), row["spec"], agent.rules if agent else None
        )
        return episode

    def advantages(
        self, group: Sequence[ServedEpisode], credit: str = "graph"
    ) -> list[list[float]]:
        """For each turn of a group's ended episodes, as `rl_groups` gives them with this `credit`.

        The graph holds all the groups that this has been given since the start.
        """
        return self._credit.advantages(group, credit)

    def status(self) -> Json:
        """Where the curriculum stands, and how many episodes are under way."""
        with self._lock:
            rounds, curriculum = self._rounds, self._rounds.curriculum
            return {
                "round": rounds.number,
                "spent": rounds.spent,
                "budget": rounds.budget,
                "stage": curriculum.stage,
                "horizons": curriculum.horizons,
                "stopped": curriculum.stopped,
                "running": len(self._running),
            }

    def close(self) -> None:
        """Episodes that are still under way are abandoned. Raises if the recording failed."""
        with self._lock:
            if self._closing.is_set():
                return
            self._closing.set()
            running = list(self._running)
        self._ticker.join()
        for episode in running:
            episode.end(ABANDONED)
        with self._lock:
            self._running.clear()
            for group in list(self._waiting):
                self._count(group)
            if self._rounds.has_outcomes:
                self._end_round()
        try:
            if self._recording:
                self._recording.close()
        finally:
            self._save_state()

    def _named_instance(self, request: Request) -> Json | None:
        if request.instance is not None:
            row = self.tasks.by_id(request.instance)
            for key in ("environment", "split"):
                if getattr(request, key) not in (None, row[key]):
                    raise InputError(f"the {key} of instance '{request.instance}' is '{row[key]}'")
            return row
        if request.index is not None:
            return self.tasks.at(request.environment, request.split or "train", request.index)
        return None

    def _join(self, request: Request, instance: Json | None) -> _Group:
        """Episodes that name no group fill groups of the curriculum's size, as they come."""
        split = instance["split"] if instance else request.split or "train"
        key = request.group, instance["instance"] if instance else (request.environment, split)
        if (group := self._joinable.get(key)) is None:
            task = self._choose_task(request.environment, split, instance)
            number = next(self._numbers)
            seed = derive_seed(task.get("group") or self.recipe.seed, self._rounds.number, number)
            size = request.group_size or (self.recipe.curriculum.group if split == "train" else 1)
            group = self._joinable[key] = _Group(
                key, stable_id(self._salt, number), task, seed, size
            )
        group.started += 1
        group.running += 1
        # A name with no size keeps its task, since more of its rollouts may come at any time.
        if group.started >= group.size and (request.group is None or request.group_size):
            del self._joinable[key]
        return group

    def _choose_task(self, environment: str | None, split: str, instance: Json | None) -> Json:
        if instance is None and split == "train":
            return self._rounds.next_task(environment)
        instance = instance or self.tasks.next_of(environment, split)
        return instance | {"horizon": self._rounds.horizon(instance)}

    def _on_end(self, episode: ServedEpisode, finished: Finished) -> None:
        with self._lock:
            if (group := self._running.pop(episode, None)) is None:
                return  # it lost a race with `close`
            group.running -= 1
            group.touched = time.monotonic()
            if finished.turns or finished.ending is not ABANDONED:
                group.finished.append(finished)
                self._waiting.add(group)
            if group.finished and not group.running and group.started >= group.size:
                self._count(group)

    def _count(self, group: _Group) -> None:
        """A group counts as a whole and in one round, as its advantages and its filter need."""
        round = self._rounds.number
        group.round = group.round or round
        id = group.id if round == group.round else stable_id(group.id, round)
        labels = {"round": round, "group": id}
        episodes = [episode._replace(labels=episode.labels | labels) for episode in group.finished]
        group.finished = []
        self._waiting.discard(group)
        self._rounds.add(episode.outcome for episode in episodes)
        if self._recording:
            self._batch_began = self._batch_began if self._batch else time.monotonic()
            self._batch += episodes
            self._batch_turns += sum(len(episode.turns) for episode in episodes)
        if self._rounds.spent >= self._rounds.budget:
            self._end_round()
        elif self._batch_turns >= self._most_batch_turns:
            self._write_batch()

    def _write_batch(self) -> None:
        if self._recording and self._batch:
            self._recording.write(self._rounds.number, self._batch, self._renderer.take_counts())
            self._batch, self._batch_turns = [], 0

    def _end_round(self) -> None:
        self._write_batch()
        manifest = self._rounds.end()
        if self._state and self._recording:
            # A state that was ahead of the manifests would make a restart pass over a round.
            self._recording.commit(manifest, partial(self._state.update, self._state.snapshot()))
        elif self._state:
            self._state.update(self._state.snapshot())

    def _tick(self) -> None:
        while not self._closing.wait(_TICK_SECONDS):
            with self._lock:
                now = time.monotonic()
                for group in list(self._waiting):
                    if not group.running and now - group.touched > GROUP_SECONDS:
                        self._count(group)
                if now - self._batch_began > BATCH_SECONDS:
                    self._write_batch()
            try:
                self._save_state()
            except WorldloomError as error:  # it is tried again, and at last by `close`
                logging.getLogger("worldloom").warning("the curriculum was not saved: %s", error)

    def _save_state(self) -> None:
        if self._state:
            self._state.save()

    def _catch_up(self, recording: Recording) -> None:
        """Take in what was recorded after the state was saved."""
        rounds, committed = self._rounds, recording.last_round
        stored = map(recording.recover, itertools.count(rounds.number))
        for outcomes in list(itertools.takewhile(bool, stored)):
            if rounds.has_outcomes:  # the round before this one had ended, but has no manifest
                self._end_round()
            rounds.add(outcomes)
            if rounds.number <= committed:
                rounds.end()
        if rounds.spent >= rounds.budget:
            self._end_round()
        for _ in range(rounds.spent // self.recipe.curriculum.group):
            rounds.next_task()  # or the round would repeat the tasks that it began with
