"""A scorer on its device, with its optimiser, and both as safetensors."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import DTensor, distribute_tensor

from worldloom.core.errors import InputError, WorldloomError
from worldloom.models.pretrained import Encoder, Prompt
from worldloom.training.huggingface.examples import TokenSequence
from worldloom.training.huggingface.networks import Scorer
from worldloom.training.huggingface.settings import HuggingFace
from worldloom.training.optimisation import Ranks, copy_like, load_optimiser_state, optimiser_state

Tensors = dict[str, torch.Tensor]

_IDLE = Prompt([0, 0], {})  # for a pass in which this rank has nothing to score


class Learner:
    """Weights that learn stay in fp32, since bf16 would round small steps away."""

    def __init__(
        self, scorer: Scorer, encoder: Encoder, settings: HuggingFace, ranks: Ranks, bf16: bool
    ) -> None:
        self.scorer, self._encoder, self._settings, self._ranks = scorer, encoder, settings, ranks
        self._bf16, self._is_sharded = bf16, settings.fsdp and ranks.count > 1
        scorer.eval()  # dropout would move ratios away from 1, and differ from rank to rank
        if settings.gradient_checkpointing:
            scorer.recompute_activations()
        if self._is_sharded:
            mesh = init_device_mesh(ranks.device.type, (ranks.count,))
            precision = MixedPrecisionPolicy(torch.bfloat16 if bf16 else None, torch.float32)
            for module in (*scorer.layers, scorer):  # so no GPU ever holds the whole model
                _take_first_ranks_weights(module, ranks)
                fully_shard(module, mesh=mesh, mp_policy=precision, reshard_after_forward=True)
        else:
            _take_first_ranks_weights(scorer, ranks)
        self._weights = {name: p for name, p in scorer.named_parameters() if p.requires_grad}
        self._optimiser = torch.optim.AdamW(
            self._weights.values(), weight_decay=settings.weight_decay
        )

    def passes(self, items: Sequence[Any]) -> Iterable[Sequence[Any]]:
        """Micro-batches. Sharded ranks wait for each other in every pass, so some may be empty."""
        size = self._settings.micro_batch_size
        count = math.ceil(len(items) / size)
        count = int(self._ranks.max(count)) if self._is_sharded else count
        return [items[number * size : (number + 1) * size] for number in range(count)]

    def score(self, contexts: Sequence[TokenSequence]) -> Any:
        """What the scorer makes of the contexts' places, one after another."""
        device = self._ranks.device
        batch = self._encoder.batch([context.prompt for context in contexts] or [_IDLE])
        inputs = {name: tensor.to(device) for name, tensor in batch.items()}
        pairs = [(row, at) for row, context in enumerate(contexts) for at in context.positions]
        rows, positions = torch.tensor(pairs, dtype=torch.long, device=device).reshape(-1, 2).T
        with torch.autocast(device.type, torch.bfloat16, enabled=self._bf16):
            return self.scorer(inputs, rows, positions)

    def backward(self, loss: torch.Tensor) -> None:
        """`loss` is this rank's part of a sum over all ranks, whose gradients are averaged."""
        (loss * self._ranks.count).backward()

    def step(self, rate: float) -> float:
        """Returns the norm of the gradient before it was clipped."""
        weights = self._weights.values()
        for weight in weights:
            if weight.grad is None:
                weight.grad = torch.zeros_like(weight)
        if not self._is_sharded:
            gradients = (weight.grad for weight in weights if weight.grad is not None)
            self._ranks.all_reduce(gradient.div_(self._ranks.count) for gradient in gradients)
        norm = float(_whole(torch.nn.utils.clip_grad_norm_(weights, self._settings.max_grad_norm)))
        if not math.isfinite(norm):
            raise WorldloomError(
                "the gradient is not finite; lower `learning_rate`, or try `precision: fp32`"
            )
        self._optimiser.param_groups[0]["lr"] = rate
        self._optimiser.step()
        self._optimiser.zero_grad()
        return norm

    def weights(self) -> Tensors:
        """Those that learn. Every rank must ask, and the first one gets them."""
        return self.gathered(self._weights)

    def moments(self) -> Tensors:
        return self.gathered(optimiser_state(self._optimiser, self._weights))

    def gathered(self, tensors: Mapping[str, torch.Tensor]) -> Tensors:
        """Whole, and off the device. Tied weights stay one tensor."""
        by_id = {}
        for key, tensor in {id(tensor): tensor for tensor in tensors.values()}.items():
            whole = _whole(tensor.detach())
            if self._ranks.rank == 0:
                by_id[key] = whole.cpu().contiguous()
        return {name: by_id[id(tensor)] for name, tensor in tensors.items() if by_id}

    @torch.no_grad()
    def load_weights(self, file: Path) -> bool:
        """Returns whether the file holds just the weights that learn here."""
        stored = load_file(file)
        if stored.keys() != self._weights.keys():
            return False
        for name, weight in self._weights.items():
            weight.copy_(_placed(stored[name], weight))
        return True

    def forget_moments(self) -> None:
        self._optimiser.state.clear()

    def load_moments(self, file: Path) -> None:
        if file.exists():  # the last round may have had `keep_optimiser: false`
            load_optimiser_state(self._optimiser, self._weights, file, _placed)


def _take_first_ranks_weights(module: torch.nn.Module, ranks: Ranks) -> None:
    """Put a module on its device. Ranks after the first have only its shapes, until now."""
    if ranks.count == 1:
        module.to(ranks.device)
        return
    named = [*module.named_parameters(), *module.named_buffers()]
    tensors = {name: tensor for name, tensor in named if not isinstance(tensor, DTensor)}
    layouts = ranks.gather({name: (t.shape, t.dtype) for name, t in tensors.items()})
    if differing := sorted(layouts[0].keys() ^ layouts[-1].keys()):
        raise InputError(f"the model's files and its config disagree about {differing[0]}")
    for name, (shape, dtype) in layouts[0].items():
        own = tensors[name]
        data = torch.empty(shape, dtype=dtype, device=ranks.device)
        torch.distributed.broadcast(data.copy_(own.detach()) if ranks.rank == 0 else data, 0)
        new = data.detach()  # which, unlike `data`, the finished broadcast does not hold
        if isinstance(own, torch.nn.Parameter):
            new = torch.nn.Parameter(new, own.requires_grad)
        torch.utils.swap_tensors(own, new)  # in place, so that tied weights stay tied


def _whole(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def _placed(whole: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    if isinstance(like, DTensor):
        return distribute_tensor(whole, like.device_mesh, like.placements).clone()
    return copy_like(whole, like)
