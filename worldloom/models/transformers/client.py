"""Gathering the requests of many threads into batches."""

import json
import threading
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

from worldloom.core.errors import InputError, WorldloomError
from worldloom.core.observations import Message
from worldloom.models.client import Client, Completion, Request, TooLongError
from worldloom.models.loading import load_network
from worldloom.models.local import WeightCache
from worldloom.models.pretrained import Encoder, torch
from worldloom.models.transformers import Transformers
from worldloom.models.transformers.decoding import Pending, force, generate

_GATHERING_SECONDS = 0.02  # for the threads that were just answered to come with their next turns


class Batcher:
    """One model's weights, and the requests that wait for them."""

    def __init__(self, network: Any, encoder: Encoder) -> None:
        self.network = network
        self.encoder = encoder
        self.busy = threading.Lock()  # held while the network runs
        self._waiting: deque[Pending] = deque()
        self._lock = threading.Lock()
        self._is_serving = False

    def submit(self, row: Pending, batch_size: int) -> None:
        with self._lock:
            self._waiting.append(row)
            if not self._is_serving:
                self._is_serving = True
                threading.Thread(target=self._serve, args=[batch_size], daemon=True).start()

    def _serve(self, batch_size: int) -> None:
        """Ends when nothing waits, so that no thread keeps weights that are out of use."""
        while True:
            seen = -1
            while seen < (seen := len(self._waiting)) < batch_size:
                time.sleep(_GATHERING_SECONDS)
            with self._lock:
                rows = [self._waiting.popleft() for _ in range(min(batch_size, len(self._waiting)))]
                self._is_serving = bool(rows)
            if not rows:
                return
            with self.busy:
                self._run(rows)

    def _run(self, rows: list[Pending]) -> None:
        """A batch that fails is halved, until it fits in memory or the bad request is alone."""
        try:
            return generate(self.network, self.encoder, rows)
        except Exception as error:
            left = [row for row in rows if not row.result.done()]
            if len(rows) == 1 and left:
                return left[0].result.set_exception(_explained(error))
        for half in filter(None, (left[: len(left) // 2], left[len(left) // 2 :])):
            self._run(half)
        return None


class TransformersClient(Client):
    model: Transformers
    scores_in_turn = True

    def __init__(self, model: Transformers) -> None:
        encoder, device = model.encoder(), _device(model.device)
        super().__init__(model, encoder.marks)

        def load() -> Batcher:
            folder = model.checkpoint.for_playing.fetch() if model.checkpoint else None
            network = load_network(model.model, folder, dtype=model.dtype, device=device)
            return Batcher(network, encoder)

        weights = (model.model, model.dtype, device, json.dumps(model.processor))
        self._batcher = _loaded.get(weights, model.version, load)
        self._encoder = encoder

    def sample(self, request: Request) -> Completion:
        self._encoder.check_reads_calls(request.tools)
        prompt = self._encoder.encode(request.messages, tools=request.tools)
        request.check_fits(len(prompt.tokens), self._encoder.context_length)
        row = Pending(prompt, request, Future())
        self._batcher.submit(row, self.model.batch_size)
        return row.result.result()

    def force(
        self, messages: Sequence[Message], prefix: str, continuations: Sequence[str]
    ) -> list[list[float]]:
        encoder, batcher = self._encoder, self._batcher
        prompt, endings = encoder.encode(messages, prefix), [*map(encoder.tokens, continuations)]
        longest = max(map(len, endings))
        TooLongError.unless_fits(len(prompt.tokens), longest, encoder.context_length)
        with batcher.busy:
            try:
                return force(batcher.network, encoder, prompt, endings, self.model.batch_size)
            except torch.OutOfMemoryError as error:
                raise _explained(error) from error


_loaded: WeightCache[Batcher] = WeightCache()


def _device(name: str) -> str:
    if name == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    try:
        torch.empty(1, device=name)
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"the device '{name}' cannot be used: {error}") from error
    return name


def _explained(error: Exception) -> Exception:
    if isinstance(error, torch.OutOfMemoryError):
        return WorldloomError(
            "the GPU has no memory left for the model's input; use fewer workers on it, or lower "
            f"`batch_size`, `window` or `token_budget` ({error})"
        )
    return error
