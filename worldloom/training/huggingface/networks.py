"""A model that scores given tokens: as a policy, by their probabilities; as a critic, by values."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from safetensors.torch import load_file
from torch import Tensor, nn
from transformers.modeling_layers import GradientCheckpointingLayer

from worldloom.core.errors import InputError, import_extra, suggest
from worldloom.models.local import adapter_settings
from worldloom.training.huggingface.settings import Lora


class Scores(NamedTuple):
    """For each scored token."""

    logprobs: Tensor  # at the temperature
    entropies: Tensor
    plain_logprobs: Tensor  # at a temperature of 1, as agents record them


class Scorer(nn.Module):
    """Only the scored places reach the output layer, whose logits would else fill the memory."""

    temperature = 1.0

    def __init__(self, network: Any, *, train_vision: bool) -> None:
        super().__init__()
        self.network = network
        self._train_vision = train_vision
        self._frozen = set() if train_vision else set(self._vision())
        for module in network.modules():
            for parameter in module.parameters(recurse=False):
                parameter.requires_grad_(module not in self._frozen)

    @property
    def layers(self) -> list[nn.Module]:
        """The language model's blocks. Every rank runs these in every pass, images or none."""
        lists = [m for m in self.network.get_decoder().modules() if isinstance(m, nn.ModuleList)]
        return list(max(lists, key=len, default=[]))

    def recompute_activations(self) -> None:
        # transformers 5.27 deprecates the second name, but vLLM 0.32 holds it below 5.20.
        names = ("activation_checkpointing_enable", "gradient_checkpointing_enable")
        name = next(name for name in names if hasattr(self.network, name))
        getattr(self.network, name)({"use_reentrant": False})
        for module in self.network.modules():
            if isinstance(module, GradientCheckpointingLayer):
                module.training = True  # which it needs; the dropout within it stays off

    def adapt(self, lora: Lora, previous: Path | None) -> None:
        """Freeze the weights and add an adapter: a new one, or the one in `previous`."""
        peft = import_extra("peft", "train")
        settings = {
            "r": lora.rank,
            "lora_alpha": lora.alpha or 2 * lora.rank,
            "target_modules": self._targets(lora.modules),
        }
        self.network = peft.get_peft_model(self.network, peft.LoraConfig(**settings))
        if previous:
            stored = adapter_settings(previous) or {}
            if any(stored.get(key) != value for key, value in settings.items()):
                raise InputError(
                    "`lora` and `train_vision` must stay as they were when the last checkpoint was "
                    "trained; for other settings, start a new run with `from`"
                )
            weights = load_file(previous / "adapter_model.safetensors")
            peft.set_peft_model_state_dict(self.network, weights)

    def _targets(self, names: Sequence[str] | None) -> str:
        """A pattern, since a list of names would be stored in an order that changes."""
        head = self.network.get_output_embeddings()
        linear_layers = [
            name
            for name, module in self.network.named_modules()
            if type(module).__name__ in ("Linear", "Conv1D")
            and module not in self._frozen
            and module is not head
        ]
        known = {name.rpartition(".")[2] for name in linear_layers}
        for name in sorted(set(names or ()) - known):
            raise InputError(f"`lora.modules`: the model has no '{name}'; {suggest(name, known)}")
        chosen = (name for name in linear_layers if name.rpartition(".")[2] in (names or known))
        patterns = {re.sub(r"(?<=\.)\d+(?=\\)", r"\\d+", re.escape(name)) for name in chosen}
        return "|".join(sorted(patterns))

    def _run(
        self, inputs: dict[str, Any], rows: Tensor, positions: Tensor, *, logits: bool
    ) -> Tensor:
        """The logits of some tokens, or else the hidden states that they come from."""
        states = []

        def select(head: nn.Module, arguments: tuple[Tensor]) -> Tensor:
            states.append(arguments[0][rows, positions - 1])
            return states[0][None, : None if logits else 0]

        with self.network.get_output_embeddings().register_forward_pre_hook(select):
            output = self.network(**inputs, use_cache=False)
        selected = output.logits[0] if logits else states[0]
        # Sharded ranks must all have the same gradients to share, with or without images.
        modules = self._vision() if self._train_vision else []
        vision_weights = (p for module in modules for p in module.parameters(recurse=False))
        return selected.float() + 0 * sum(p.flatten()[0] for p in vision_weights if p.requires_grad)

    def _vision(self) -> list[nn.Module]:
        """All modules but the language model's."""
        text = [self.network.get_decoder(), self.network.get_output_embeddings()]
        of_text = {module for part in text for module in part.modules()}
        return [module for module in self.network.modules() if module not in of_text]


class Policy(Scorer):
    learns_entropy = False  # its gradient takes as much memory again as the logits do

    def forward(self, inputs: dict[str, Any], rows: Tensor, positions: Tensor) -> Scores:
        logits, tokens = self._run(inputs, rows, positions, logits=True), inputs["input_ids"]
        targets = tokens[rows, positions, None]
        logprobs = (logits / self.temperature).log_softmax(-1)
        plain = logits.detach().gather(1, targets)[:, 0] - logits.detach().logsumexp(-1)
        spread = logprobs if self.learns_entropy else logprobs.detach()
        chosen = logprobs.gather(1, targets)[:, 0].clone()  # FSDP warns of an output that is a view
        return Scores(chosen, -(spread.exp() * spread).sum(-1), plain)


class Critic(Scorer):
    """A token's value is that of the state in which it was sampled."""

    def __init__(self, network: Any, *, train_vision: bool) -> None:
        super().__init__(network, train_vision=train_vision)
        output = network.get_output_embeddings()
        if output.weight is not network.get_input_embeddings().weight:
            output.requires_grad_(False)
        self.head = nn.Linear(output.in_features, 1)
        for parameter in self.head.parameters():  # so that the first advantages are not noise
            nn.init.zeros_(parameter)

    def forward(self, inputs: dict[str, Any], rows: Tensor, positions: Tensor) -> Any:
        states = self._run(inputs, rows, positions, logits=False)
        return (states * self.head.weight[0]).sum(-1) + self.head.bias  # in full precision
