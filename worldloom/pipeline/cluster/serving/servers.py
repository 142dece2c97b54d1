"""Keeps a recipe's servers running, on the newest weights, for the stages that query a model."""

import json
import os
import shutil
import socket
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Protocol

from worldloom.core.errors import WorldloomError
from worldloom.core.util.machine import visible_gpus
from worldloom.core.util.processes import Program, ending, reserved_port
from worldloom.models.serving import ADDRESSES
from worldloom.pipeline.cluster.gpus import has_own_gpus
from worldloom.pipeline.cluster.kubernetes.launching import AuxiliaryJobs, PodReplicas, is_submitted
from worldloom.pipeline.cluster.serving.adapters import RUNTIME_UPDATES, served_names, swap_adapter
from worldloom.pipeline.cluster.serving.fleets import Fleet, adapter_rank, fleets_of
from worldloom.pipeline.planning.plan import Plan
from worldloom.pipeline.planning.schedule import StageRun
from worldloom.pipeline.recipe.stages import EXPLORE, TRAIN
from worldloom.pipeline.stored.console_log import Transcript
from worldloom.storage.records import SPLITS, Checkpoint

_HOST = "127.0.0.1"
_POLL_SECONDS = 1.0
_SECONDS_FOR_STRAGGLERS = 120  # then the stage starts, and late replicas join when ready


class LocalReplicas:
    """A model's replicas as processes on the driver's machine."""

    def __init__(self, fleet: Fleet, gpus: Sequence[str], run: str) -> None:
        self._fleet, self._gpus, self._run = fleet, gpus, run
        self._holders: list[socket.socket] = [reserved_port() for _ in range(fleet.serve.replicas)]
        self._ports = [holder.getsockname()[1] for holder in self._holders]
        self.urls = [f"http://{_HOST}:{port}/v1" for port in self._ports]
        self._running = ExitStack()
        self._programs: list[Program] = []
        self._checkpoint: Checkpoint | None = None
        self._rank: int | None = None  # of the adapters that the running servers can take
        self._failures: list[int] = []

    def start(self, checkpoint: Checkpoint | None) -> None:
        self._failures = [0] * len(self._ports)
        if self._programs and (checkpoint == self._checkpoint or self._swap_to(checkpoint)):
            self._checkpoint = checkpoint
            return
        self.stop()
        self._checkpoint, self._rank = checkpoint, adapter_rank(checkpoint)
        self._log = self._running.enter_context(Transcript(self._run, "servers-"))
        self._programs = [self._start_one(number) for number in range(len(self._ports))]

    def check_health(self) -> None:
        for number, program in enumerate(self._programs):
            if (status := program.status()) is None:
                continue
            program.close()
            self._failures[number] += 1
            if self._failures[number] >= self._fleet.serve.restarts:
                heading = f"the server at {self.urls[number]} {ending(status)}. Its last lines:"
                raise WorldloomError("\n  ".join([heading, *program.last_lines]))
            self._programs[number] = self._start_one(number)

    def stop(self) -> None:
        for holder in self._holders:
            holder.close()
        self._running.close()
        self._programs = []

    def _swap_to(self, checkpoint: Checkpoint | None) -> bool:
        """vLLM takes a new adapter while it runs. New full weights would keep the old name."""
        if not (checkpoint and self._rank and adapter_rank(checkpoint) == self._rank):
            return False
        weights = checkpoint.version, checkpoint.for_playing.fetch()
        with ThreadPoolExecutor(32) as pool:
            return all(
                pool.map(lambda u: swap_adapter(u, self._fleet.api_key, *weights), self.urls)
            )

    def _start_one(self, number: int) -> Program:
        folder = str(self._checkpoint.for_playing.fetch()) if self._checkpoint else ""
        command = self._fleet.command(_HOST, self._ports[number], self._checkpoint, folder)
        gpus_each, key = self._fleet.serve.gpus, self._fleet.api_key
        variables = {"CUDA_VISIBLE_DEVICES": ",".join(self._gpus[number * gpus_each :][:gpus_each])}
        variables |= {"VLLM_API_KEY": key} if key else {}
        variables |= RUNTIME_UPDATES if self._rank else {}
        program = Program(command, partial(self._log_line, number), variables=variables)
        return self._running.enter_context(closing(program))

    def _log_line(self, number: int, line: str) -> None:
        self._log.add(f"[replica {number}] {line}\n")


class ManagedReplicas(Protocol):
    """One model's servers, on this machine or in pods."""

    urls: list[str]  # the same after every start

    def start(self, checkpoint: Checkpoint | None) -> None:
        """Start the replicas. Any that already serve these weights are left running."""

    def check_health(self) -> None:
        """Polled during start-up. Raises WorldloomError if the replicas cannot start."""

    def stop(self) -> None:
        """Stop the replicas, and return once their GPUs are free."""


class Servers:
    """All of a run's managed servers."""

    def __init__(self, plan: Plan, fleets: list[tuple[Fleet, ManagedReplicas]]) -> None:
        self._plan, self._fleets = plan, fleets

    def prepare(self, run: StageRun) -> None:
        """Start the servers if the next stage needs them, or free their GPUs for training."""
        plan, spec = self._plan, run.spec
        if spec is EXPLORE and self._fleets and not self._explorers_use_servers():
            return  # as in a curriculum's first stage with an expert
        if spec.needs_models:
            self.serve(plan.schedule.checkpoint_for(run))
        elif spec is TRAIN and not has_own_gpus(plan.recipe):
            for _, replicas in self._fleets:
                replicas.stop()

    def serve(self, checkpoint: Checkpoint | None) -> None:
        """Return once all servers respond. The agents' servers load this checkpoint."""
        for fleet, replicas in self._fleets:
            replicas.start(checkpoint if fleet.learns else None)
        for fleet, replicas in self._fleets:
            _wait_until_ready(
                fleet, replicas, checkpoint.version if checkpoint and fleet.learns else None
            )

    def _explorers_use_servers(self) -> bool:
        plan = self._plan
        stage = plan.schedule.curriculum_stage(plan.schedule.pending()[0].round)
        agents = (
            plan.agents.untrained(stage, name, split) for name in plan.explored for split in SPLITS
        )
        return any(map(fleets_of, agents))


@contextmanager
def managed_servers(plan: Plan, fleets: list[Fleet] | None = None) -> Iterator[Servers]:
    """Enter this before an engine starts, so that its workers learn the addresses."""
    fleets = fleets_of(plan.recipe) if fleets is None else fleets
    with ExitStack() as stack:
        placed = list(zip(fleets, _place(plan, fleets), strict=True))
        for _, replicas in placed:
            stack.callback(replicas.stop)
        if placed:
            os.environ[ADDRESSES] = json.dumps({f.key: replicas.urls for f, replicas in placed})
            stack.callback(os.environ.pop, ADDRESSES, None)
        yield Servers(plan, placed)


def check_servable(plan: Plan) -> None:
    """Check that servers can start here. Not part of planning: a plan may run elsewhere."""
    if any(run.spec.needs_models for run in plan.schedule.pending()):
        check_fleets(plan, fleets_of(plan.recipe))


def check_fleets(plan: Plan, fleets: list[Fleet]) -> None:
    if is_submitted():
        return
    engine, gpus_needed = plan.recipe.engine, 0
    otherwise = "or use `worldloom submit`, or give `endpoints` in place of `serve`"
    for fleet in fleets:
        gpus_needed += fleet.serve.replicas * fleet.serve.gpus
        if getattr(engine, "cluster_address", None) or not getattr(engine, "on_this_machine", True):
            problem = f"workers elsewhere cannot reach servers here; change the engine, {otherwise}"
            raise plan.error(fleet.section, problem)
        if gpus_needed and gpus_needed > (present := len(visible_gpus())):
            problem = (
                f"needs {gpus_needed} GPUs, and this machine has {present}; lower it, {otherwise}"
            )
            raise plan.error(fleet.section, problem)
        if not shutil.which(program := fleet.serve.command[0]):
            problem = f"there is no program '{program}'; pip install '.[vllm]', {otherwise}"
            raise plan.error(fleet.section, problem)


def _place(plan: Plan, fleets: list[Fleet]) -> Iterator[ManagedReplicas]:
    gpus = visible_gpus() if fleets else []
    for fleet in fleets:
        if is_submitted():
            yield PodReplicas(fleet, AuxiliaryJobs(), plan.log)
        else:
            yield LocalReplicas(fleet, gpus, plan.log.url)
            gpus = gpus[fleet.serve.replicas * fleet.serve.gpus :]


def _wait_until_ready(fleet: Fleet, replicas: ManagedReplicas, version: str | None) -> None:
    version, urls = version or fleet.model.model, replicas.urls
    deadline, announced = time.monotonic() + 60 * fleet.serve.start_minutes, False
    while True:
        with ThreadPoolExecutor(32) as pool:
            answers = [*pool.map(lambda url: served_names(url, fleet.api_key), urls)]
        for url, names in zip(urls, answers, strict=True):
            # One with the base model and an earlier adapter is still to get this one from its pod.
            if names is not None and version not in names and len(names) == 1:
                raise WorldloomError(f"{url} serves {', '.join(names)}, and not {version}")
        if (ready := sum(version in (names or ()) for names in answers)) == len(urls):
            return
        if not announced:
            print(f"Waiting for servers of {version}: {ready} of {len(urls)} answer", flush=True)
            announced = True
        if ready:
            deadline = min(deadline, time.monotonic() + _SECONDS_FOR_STRAGGLERS)
        if time.monotonic() > deadline:
            break
        replicas.check_health()
        time.sleep(_POLL_SECONDS)
    if not ready:
        raise WorldloomError(
            f"no server of {version} answered in {fleet.serve.start_minutes:g} minutes; if they "
            f"only need longer, raise {'.'.join(fleet.section)}.start_minutes"
        )
    print(f"Continuing with {ready} of {len(urls)} servers", flush=True)
