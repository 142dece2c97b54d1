"""vLLM's asynchronous engine behind blocking calls, so that it batches continuously."""

import asyncio
import itertools
import json
import os
import threading
import weakref
from collections.abc import Sequence
from concurrent.futures import wait
from contextlib import suppress
from typing import Any

from worldloom.core.errors import WorldloomError, import_extra
from worldloom.core.observations import Message
from worldloom.core.seeds import derive_seed
from worldloom.core.settings import Json
from worldloom.core.util.processes import ChildReaper
from worldloom.models.client import Client, Completion, OutageError, Request, TooLongError
from worldloom.models.local import WeightCache, adapter_rank_limit, adapter_settings
from worldloom.models.vllm import Vllm

# The engine's core is a process of its own, and a fork of one that has threads may hang.
os.environ.setdefault("VLLM_WORKER_MULTIPROC_METHOD", "spawn")
vllm = import_extra("vllm", "vllm")

_FOR_ADAPTERS = ("enable_lora", "max_lora_rank")


class EngineThread:
    """An engine and the thread of its event loop. Both end when it is no longer in use."""

    arguments: Json = {}

    def __init__(self, arguments: Json) -> None:
        self.arguments = arguments
        self._loop = asyncio.new_event_loop()
        self._numbers = itertools.count()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

        async def start() -> Any:
            return vllm.AsyncLLMEngine.from_engine_args(vllm.AsyncEngineArgs(**arguments))

        reaper, started = ChildReaper(), asyncio.run_coroutine_threadsafe(start(), self._loop)
        try:
            while not wait([started], timeout=1).done:
                reaper.track()
            self._engine = started.result()
            reaper.track()
        except Exception as error:
            reaper.close()
            self._loop.call_soon_threadsafe(self._loop.stop)
            raise WorldloomError(
                f"vLLM cannot start with {arguments['model']} ({type(error).__name__}: {error}); "
                "check the agent's `engine` arguments, and that each worker has a GPU to itself"
            ) from error
        self.context_length: int = self._engine.model_config.max_model_len
        weakref.finalize(self, _end, self._engine, self._loop, reaper)

    @property
    def is_dead(self) -> bool:
        return self._engine.errored

    def generate(self, prompts: Sequence[Json], settings: Json, adapter: Any) -> list[Any]:
        async def one(prompt: Json) -> Any:
            final = vllm.sampling_params.RequestOutputKind.FINAL_ONLY
            sampling = vllm.SamplingParams(**settings, detokenize=False, output_kind=final)
            name = str(next(self._numbers))
            outputs = self._engine.generate(prompt, sampling, name, lora_request=adapter)
            return [output async for output in outputs][-1]

        async def every() -> list[Any]:
            return await asyncio.gather(*map(one, prompts))

        try:
            return asyncio.run_coroutine_threadsafe(every(), self._loop).result()
        except Exception as error:
            if self.is_dead:
                raise OutageError(
                    f"vLLM's engine has died ({error}). Finished work is kept: run the same "
                    "command again"
                ) from error
            raise


class VllmClient(Client):
    model: Vllm

    def __init__(self, model: Vllm) -> None:
        self._encoder = model.encoder()
        super().__init__(model, self._encoder.marks)
        arguments: Json = {"model": model.model, "dtype": model.dtype, "disable_log_stats": True}
        if self._encoder.sees_images and model.processor:
            arguments["mm_processor_kwargs"] = model.processor
        self._adapter = None
        folder = model.checkpoint.for_playing.fetch() if model.checkpoint else None
        if adapter := adapter_settings(folder):
            # Later rounds' adapters have the same rank, so this engine serves them all.
            arguments |= {"enable_lora": True, "max_lora_rank": adapter_rank_limit(adapter)}
            number = 1 + derive_seed(model.version) % 2**30
            requests = import_extra("vllm.lora.request", "vllm")
            self._adapter = requests.LoRARequest(model.version, number, str(folder))
        elif folder:
            arguments |= {"model": str(folder), "tokenizer": model.model}
        arguments |= model.arguments
        self._engine = _engine_for(model.model, arguments)

    def sample(self, request: Request) -> Completion:
        encoder = self._encoder
        encoder.check_reads_calls(request.tools)
        prompt, length = self._prompt(request.messages, tools=request.tools)
        request.check_fits(length, self._engine.context_length)
        settings = {
            "temperature": request.temperature,
            "top_p": request.top_p,
            "max_tokens": request.max_tokens,
            "seed": request.seed,
            "logprobs": 0,
            "logit_bias": dict.fromkeys(encoder.media_tokens, -100.0) or None,
        }
        [result] = self._engine.generate([prompt], settings, self._adapter)
        output = result.outputs[0]
        tokens = list(output.token_ids)
        logprobs = _logprobs(output.logprobs, tokens)
        return encoder.completion(
            result.prompt_token_ids, tokens, logprobs, output.finish_reason, request.tools
        )

    def force(
        self, messages: Sequence[Message], prefix: str, continuations: Sequence[str]
    ) -> list[list[float]]:
        prompt, length = self._prompt(messages, prefix)
        endings = [*map(self._encoder.tokens, continuations)]
        longest = max(map(len, endings)) + 1  # the engine must sample a token too
        TooLongError.unless_fits(length, longest, self._engine.context_length)
        prompts = [prompt | {"prompt_token_ids": prompt["prompt_token_ids"] + e} for e in endings]
        settings = {"max_tokens": 1, "prompt_logprobs": 0}
        results = self._engine.generate(prompts, settings, self._adapter)
        return [
            _logprobs(result.prompt_logprobs[-len(ending) :], ending)
            for result, ending in zip(results, endings, strict=True)
        ]

    def _prompt(
        self, messages: Sequence[Message], prefix: str = "", tools: Sequence[Json] | None = None
    ) -> tuple[Json, int]:
        """As the engine takes it, and its length once the engine has put the images in."""
        text, images = self._encoder.render(messages, prefix, tools)
        tokens = self._encoder.tokens(text)
        if not images:
            return {"prompt_token_ids": tokens}, len(tokens)
        length = len(tokens) + sum(self._encoder.image_length(image.size) for image in images)
        return {"prompt_token_ids": tokens, "multi_modal_data": {"image": images}}, length


_loaded: WeightCache[EngineThread] = WeightCache()


def _engine_for(model: str, arguments: Json) -> EngineThread:
    """One that takes adapters serves the base weights too, as for a judge beside the policy."""
    current = (_loaded.latest(model) or EngineThread).arguments
    if current and arguments == {k: v for k, v in current.items() if k not in _FOR_ADAPTERS}:
        arguments = current
    key = json.dumps(arguments, sort_keys=True)
    return _loaded.get(model, key, lambda: EngineThread(arguments))


def _logprobs(positions: Sequence[Any], tokens: Sequence[int]) -> list[float]:
    return [position[token].logprob for position, token in zip(positions, tokens, strict=True)]


def _end(engine: Any, loop: asyncio.AbstractEventLoop, reaper: ChildReaper) -> None:
    async def drain() -> None:
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    engine.shutdown()
    reaper.close()
    with suppress(TimeoutError):
        asyncio.run_coroutine_threadsafe(drain(), loop).result(timeout=5)
    loop.call_soon_threadsafe(loop.stop)
