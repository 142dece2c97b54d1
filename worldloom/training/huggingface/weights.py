"""A job's networks: where their weights come from, and how they are left for the next round."""

import json
from pathlib import Path

import torch
from safetensors.torch import save_file

from worldloom.core.errors import InputError
from worldloom.models import Model
from worldloom.models.loading import load_network
from worldloom.models.local import Dtype, LocalModel, adapter_settings
from worldloom.models.pretrained import load_encoder
from worldloom.training.huggingface.learner import Learner, Tensors
from worldloom.training.huggingface.networks import Critic, Policy, Scorer
from worldloom.training.huggingface.settings import HuggingFace
from worldloom.training.job import Job
from worldloom.training.optimisation import Ranks

_TRAINER_FOLDER = "trainer"  # the folder of a checkpoint that only this trainer reads


class Networks:
    def __init__(self, settings: HuggingFace, job: Job, ranks: Ranks) -> None:
        self._settings, self._job, self._ranks = settings, job, ranks
        agent, processor = job.agent, settings.processor
        self._name = settings.model or (agent.model if isinstance(agent, Model) else "")
        if processor is None and isinstance(agent, LocalModel):
            processor = agent.processor
        self.encoder = load_encoder(self._name, processor)
        is_sampled = isinstance(agent, Model) and settings.update != "supervised"
        self._temperature = getattr(agent, "temperature", 1.0) if is_sampled else 1.0

    def learners(self) -> dict[str, Learner]:
        """As the last round left them: in a resident trainer's memory, or in its checkpoint."""
        if (learners := self._job.memory.get("learners")) is None:
            learners = self._job.memory["learners"] = self._load_learners()
        learners["policy"].scorer.temperature = self._temperature
        for learner in () if self._settings.keep_optimiser else learners.values():
            learner.forget_moments()
        return learners

    def _load_learners(self) -> dict[str, Learner]:
        previous = self._job.previous.fetch() if self._job.previous else None
        learners = {"policy": self._learner(Policy, previous)}
        if self._settings.update == "ppo":
            learners["critic"] = self._learner(Critic, None)
        if previous is None:
            return learners
        for role, learner in learners.items():
            weights, moments = _files(previous / _TRAINER_FOLDER, role)
            if weights.exists() and not learner.load_weights(weights):
                raise InputError(f"the {role} of the last checkpoint has other `lora` settings")
            if self._settings.keep_optimiser:
                learner.load_moments(moments)
        return learners

    def reference(self) -> Learner:
        """The untrained model."""
        return self._learner(Policy, None)

    def save_checkpoint(self, learners: dict[str, Learner]) -> None:
        """The policy as transformers, peft and vLLM read it. Every rank must call this."""
        policy, output = learners["policy"], self._job.output
        network = policy.scorer.network
        state = network.state_dict(keep_vars=True)
        if self._settings.lora:
            state = {name: tensor for name, tensor in state.items() if tensor.requires_grad}
        state = policy.gathered(state)
        if self._ranks.rank == 0 and self._settings.lora:
            network.save_pretrained(output, state_dict=state, save_embedding_layers=False)
        elif self._ranks.rank == 0:
            network.save_pretrained(output, state_dict=state)
            self.encoder.processor.save_pretrained(output)
            self._keep_dtype(output / "config.json")
        del state  # before the moments are gathered
        if not self._settings.keep_optimiser and len(learners) == 1:
            self._job.saves_state = True  # there is none, so a restart need train no round again
        for role, learner in learners.items() if self._job.saves_state else ():
            weights, moments = _files(output / _TRAINER_FOLDER, role)
            if role != "policy":
                _save(learner.weights(), weights)
            if self._settings.keep_optimiser:
                _save(learner.moments(), moments)

    def _learner(self, kind: type[Scorer], checkpoint: Path | None) -> Learner:
        settings, bf16, lora = self._settings, self._job.bf16, self._settings.lora
        if lora and checkpoint and adapter_settings(checkpoint) is None:
            raise InputError("the last checkpoint holds full weights, so `lora` must be null")
        dtype: Dtype = "bfloat16" if lora and bf16 else "float32"
        is_first = self._ranks.rank == 0  # which alone reads weights, and sends them to the others
        device = "cpu" if is_first else "meta"
        network = load_network(self._name, None if lora else checkpoint, dtype=dtype, device=device)
        scorer = kind(network, train_vision=settings.train_vision)
        if isinstance(scorer, Policy):
            scorer.temperature, scorer.learns_entropy = self._temperature, bool(settings.entropy)
        if lora:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(self._job.seed)
                scorer.adapt(lora, checkpoint if is_first else None)
        return Learner(scorer, self.encoder, settings, self._ranks, bf16)

    def _keep_dtype(self, file: Path) -> None:
        """The weights are stored in fp32, and a policy is still to run in the model's own type."""
        dtype = str(self.encoder.config.dtype or torch.float32).removeprefix("torch.")
        config = json.loads(file.read_text())
        for part in (config, *config.values()):
            if isinstance(part, dict) and "dtype" in part:
                part["dtype"] = dtype
        file.write_text(json.dumps(config, indent=2))


def save_learners(learners: dict[str, Learner], folder: Path) -> None:
    """Every rank must call this, and only the first writes."""
    for role, learner in learners.items():
        weights, moments = _files(folder, role)
        _save(learner.weights(), weights)
        _save(learner.moments(), moments)


def restore_learners(learners: dict[str, Learner], folder: Path) -> None:
    for role, learner in learners.items():
        weights, moments = _files(folder, role)
        if not learner.load_weights(weights):
            raise InputError(f"the {role} that was saved in mid-round is of another model")
        learner.load_moments(moments)


def _files(folder: Path, role: str) -> tuple[Path, Path]:
    return folder / f"{role}.safetensors", folder / f"{role}-optimiser.safetensors"


def _save(tensors: Tensors, file: Path) -> None:
    if tensors:
        file.parent.mkdir(exist_ok=True)
        save_file(tensors, file)
