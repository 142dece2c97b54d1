"""A model's replicas as processes on the driver's machine."""

import socket
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial

from worldloom.core.errors import WorldloomError
from worldloom.core.util.processes import Program, ending, reserved_port
from worldloom.pipeline.cluster.serving.fleets import Fleet
from worldloom.pipeline.stored.console_log import Transcript
from worldloom.storage.records import Checkpoint

_HOST = "127.0.0.1"


class LocalReplicas:
    def __init__(self, fleet: Fleet, gpus: Sequence[str], run: str) -> None:
        self._fleet, self._gpus, self._run = fleet, gpus, run
        self._holders: list[socket.socket] = [reserved_port() for _ in range(fleet.serve.replicas)]
        self._ports = [holder.getsockname()[1] for holder in self._holders]
        self.urls = [f"http://{_HOST}:{port}/v1" for port in self._ports]
        self._running = ExitStack()
        self._programs: list[Program] = []
        self._checkpoint: Checkpoint | None = None
        self._failures: list[int] = []

    def start(self, checkpoint: Checkpoint | None) -> None:
        self._failures = [0] * len(self._ports)
        if self._programs and checkpoint == self._checkpoint:
            return
        self.stop()
        self._checkpoint = checkpoint
        self._log = self._running.enter_context(Transcript(self._run, "servers-"))
        self._programs = [self._start_one(number) for number in range(len(self._ports))]

    def tend(self) -> None:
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

    def _start_one(self, number: int) -> Program:
        folder = str(self._checkpoint.for_playing.fetch()) if self._checkpoint else ""
        command = self._fleet.command(_HOST, self._ports[number], self._checkpoint, folder)
        each, key = self._fleet.serve.gpus, self._fleet.model.api_key
        variables = {"CUDA_VISIBLE_DEVICES": ",".join(self._gpus[number * each :][:each])}
        variables |= {"VLLM_API_KEY": key.get_secret_value()} if key else {}
        program = Program(command, partial(self._note, number), variables=variables)
        return self._running.enter_context(closing(program))

    def _note(self, number: int, line: str) -> None:
        self._log.add(f"[replica {number}] {line}\n")
