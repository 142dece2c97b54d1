"""Passes through a network: sampling a batch of replies, and scoring given ones."""

import copy
import inspect
import math
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

from worldloom.models.client import Completion, Request
from worldloom.models.pretrained import Encoder, Prompt, torch, transformers

# A model's own defaults could change the logits before they are sampled from.
_PLAIN = {"do_sample": False, "num_beams": 1, "repetition_penalty": 1.0, "no_repeat_ngram_size": 0}


class Pending(NamedTuple):
    prompt: Prompt
    request: Request
    result: Future[Completion]


class _Reply:
    """One row's tokens. It has a generator of its own, so the batch does not change its chances."""

    def __init__(self, row: Pending, encoder: Encoder, ends: set[int]) -> None:
        self._row, self._encoder, self._ends = row, encoder, ends
        self._generator = torch.Generator().manual_seed(row.request.seed)
        self._tokens: list[int] = []
        self._logprobs: list[float] = []

    def extend(self, logprobs: Any) -> int:
        """Sample a token. A reply that ends is handed over at once, whatever the others do."""
        request = self._row.request
        allowed = logprobs.clone()
        allowed[self._encoder.media_tokens] = -math.inf
        token = pick(allowed, request.temperature, request.top_p, self._generator)
        self._tokens.append(token)
        self._logprobs.append(float(logprobs[token]))
        if token in self._ends or len(self._tokens) == request.max_tokens:
            prompt, reason = self._row.prompt.tokens, "stop" if token in self._ends else "length"
            self._row.result.set_result(
                self._encoder.completion(
                    prompt, self._tokens, self._logprobs, reason, request.tools
                )
            )
        return token


def pick(logprobs: Any, temperature: float, top_p: float, generator: Any) -> int:
    if temperature == 0:
        return int(logprobs.argmax())
    probabilities, order = (logprobs.double() / temperature).softmax(0), None
    if top_p < 1:
        probabilities, order = probabilities.sort(descending=True)
        probabilities = probabilities[probabilities.cumsum(0) - probabilities < top_p]
    bounds = probabilities.cumsum(0)
    if not bounds[-1].isfinite():
        raise FloatingPointError("the model's logits are not finite; try `dtype: float32`")
    point = torch.rand(1, generator=generator, dtype=torch.float64) * bounds[-1]
    index = int(torch.searchsorted(bounds, point, right=True))
    return index if order is None else int(order[index])


def generate(network: Any, encoder: Encoder, rows: Sequence[Pending]) -> None:
    """Resolve each row's result. The library keeps positions and caches, and we pick the tokens."""
    eos = network.generation_config.eos_token_id
    ends = {*(eos if isinstance(eos, list) else [eos]), encoder.tokenizer.eos_token_id} - {None}
    replies, end = [_Reply(row, encoder, ends) for row in rows], min(ends, default=0)

    def choose(tokens: Any, logits: Any) -> Any:
        logprobs = logits.float().log_softmax(-1).cpu()
        only = torch.full_like(logits, -math.inf)
        for i, (row, reply) in enumerate(zip(rows, replies, strict=True)):
            only[i, end if row.result.done() else reply.extend(logprobs[i])] = 0
        return only

    def are_done(tokens: Any, logits: Any, **others: Any) -> Any:
        return torch.tensor([row.result.done() for row in rows], device=tokens.device)

    _forget_positions(network)
    with torch.inference_mode():
        network.generate(
            **_placed(encoder.batch([row.prompt for row in rows], left=True), network),
            **_PLAIN,
            max_new_tokens=max(row.request.max_tokens for row in rows),
            pad_token_id=end,
            logits_processor=transformers.LogitsProcessorList([choose]),
            stopping_criteria=transformers.StoppingCriteriaList([are_done]),
        )


@torch.inference_mode()
def force(
    network: Any, encoder: Encoder, prompt: Prompt, endings: Sequence[list[int]], batch_size: int
) -> list[list[float]]:
    """The log-probabilities of each ending's tokens. The prompt is read once for all of them."""
    _forget_positions(network)
    inputs = _placed(encoder.batch([prompt]), network)
    output = network(**inputs, use_cache=True, logits_to_keep=1)
    prompt_cache = next(value for value in output.values() if isinstance(value, transformers.Cache))
    # Its name as an argument depends on the library's version.
    signature = inspect.signature(getattr(network, "get_base_model", lambda: network)().forward)
    name = "cache" if "cache" in signature.parameters else "past_key_values"
    first = output.logits[0, -1].float().log_softmax(-1)
    scores = [[float(first[ending[0]])] for ending in endings]
    longer = sorted((i for i, e in enumerate(endings) if len(e) > 1), key=lambda i: len(endings[i]))
    for start in range(0, len(longer), batch_size):
        chosen = longer[start : start + batch_size]
        cache = copy.deepcopy(prompt_cache)
        cache.batch_repeat_interleave(len(chosen))
        # Padding comes last, where no real token attends to it, so there is no need of a mask.
        tokens = encoder.batch([Prompt(endings[i], {}) for i in chosen])["input_ids"]
        tokens = tokens.to(network.device)
        logits = network(input_ids=tokens[:, :-1], use_cache=True, **{name: cache}).logits
        for i, row, targets in zip(chosen, logits, tokens[:, 1:], strict=True):
            count = len(endings[i]) - 1
            logprobs = row[:count].float().log_softmax(-1).gather(1, targets[:count, None])
            scores[i] += logprobs[:, 0].tolist()
    return scores


def _forget_positions(network: Any) -> None:
    """Qwen's vision models keep the last images' offsets, and would apply them to plain text."""
    for part in network.modules():
        if "rope_deltas" in vars(part):
            part.rope_deltas = None


def _placed(inputs: dict[str, Any], network: Any) -> dict[str, Any]:
    return {
        name: tensor.to(network.device, network.dtype if tensor.is_floating_point() else None)
        for name, tensor in inputs.items()
    }
