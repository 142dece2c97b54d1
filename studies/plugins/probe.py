"""A small head on frozen DINOv2 features, which tells how a camera moved between two images."""

import functools
import io
import re
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers import AutoModel

from studies.plugins.controls import WrongImage
from worldloom.agents.model import ModelAgent
from worldloom.core.observations import Message
from worldloom.core.settings import Count
from worldloom.models.client import Client, Completion, Request
from worldloom.training import Job, Trainer

_CELLS, _PATCH = 10, 14
_MEAN, _STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
_SHARPNESS = 25
_WEIGHTS = "head.safetensors"
# In pairs, so that a number with its last bit flipped is the opposite motion.
_MOTIONS = (
    *("moved left", "moved right", "turned left", "turned right", "moved up", "moved down"),
    *("moved forward", "moved backward", "tilted up", "tilted down"),
)
_SIDEWAYS = 4  # the first motions, which a mirror image turns into their opposites
_OPTION = re.compile(r"^([A-Z])\. it (.+)$", re.MULTILINE)


class ProbeTrainer(Trainer):
    """Trains the head on the round's `direction` questions."""

    encoder: str
    steps: Count = 600

    def train(self, job: Job) -> None:
        fields, labels, began = [], [], time.process_time()
        for [row] in job.loader(1):
            first, second = (_features(self.encoder, i["bytes"]) for i in row["images"])
            options = dict(_OPTION.findall(row["messages"][-2]["content"]))
            motion = _MOTIONS.index(options[row["answer"]])
            # The reversed pair and the mirrored one are further examples, for no further features.
            for pair, label in ((first, second), motion), ((second, first), motion ^ 1):
                fields += [_flow(*pair), _flow(*(view.flip(1) for view in pair))]
                labels += [label, label ^ (label < _SIDEWAYS)]
        inputs, targets = torch.stack(fields), torch.tensor(labels)
        torch.manual_seed(job.seed)
        head = _head()
        optimiser = torch.optim.AdamW(head.parameters(), 2e-3, weight_decay=0.1)
        for step in range(1, self.steps + 1):
            batch = torch.randint(len(inputs), [128])
            loss = nn.functional.cross_entropy(head(inputs[batch]), targets[batch])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            if step % 50 == 0:
                job.log(step, loss=loss.item())
        job.log(self.steps, update_seconds=time.process_time() - began)
        save_file(head.state_dict(), job.output / _WEIGHTS)


class Probe(ModelAgent):
    """Picks the option that the head finds likeliest. `model` names the frozen encoder."""

    def connect(self) -> Client:
        return _ProbeClient(self)


class ProbeWithWrongImage(WrongImage, Probe):
    """The control, whose pairs are mismatched."""


class _ProbeClient(Client):
    def sample(self, request: Request) -> Completion:
        assert self.model.checkpoint is not None, "an untrained head has no answer"
        question = request.messages[-1]
        views = (_features(self.model.model, p.draw().data) for p in question.pictures)
        with torch.no_grad():
            [logits] = _trained_head(self.model.checkpoint.fetch())(_flow(*views)[None])
        options = dict(_OPTION.findall(question.content))
        return Completion(max(options, key=lambda letter: logits[_MOTIONS.index(options[letter])]))

    def force(
        self, messages: Sequence[Message], prefix: str, continuations: Sequence[str]
    ) -> list[list[float]]:
        raise NotImplementedError("the head gives no tokens")


def _flow(first: Tensor, second: Tensor) -> Tensor:
    """For each patch of either image: where it lies in the other, and how sure that match is.

    No appearance is passed on, so the head cannot tell renders from photographs by their look.
    """
    side = torch.linspace(-1, 1, _CELLS)
    places = torch.cartesian_prod(side, side)
    likeness = first.flatten(0, 1) @ second.flatten(0, 1).T
    matches = [(_SHARPNESS * either).softmax(1) for either in (likeness, likeness.T)]
    parts = [part for m in matches for part in (3 * (m @ places - places), m.amax(1, True))]
    return torch.cat(parts, 1).flatten()


def _head() -> nn.Module:
    hidden = nn.Linear(6 * _CELLS**2, 64)
    return nn.Sequential(nn.Dropout(0.3), hidden, nn.GELU(), nn.Linear(64, len(_MOTIONS)))


@functools.cache
def _trained_head(folder: Path) -> nn.Module:
    head = _head()
    head.load_state_dict(load_file(folder / _WEIGHTS))
    return head.eval()


@functools.lru_cache(4096)
@torch.no_grad()
def _features(model: str, data: bytes) -> Tensor:
    """(rows, columns, channels), each of length 1."""
    image = Image.open(io.BytesIO(data)).convert("RGB").resize((_CELLS * _PATCH,) * 2)
    pixels = torch.tensor((np.asarray(image) / 255 - _MEAN) / _STD, dtype=torch.float32)
    patches = _encoder(model)(pixels.permute(2, 0, 1)[None]).last_hidden_state[0, 1:]
    return nn.functional.normalize(patches - patches.mean(0), dim=1).unflatten(0, (_CELLS, _CELLS))


@functools.cache
def _encoder(model: str) -> nn.Module:
    return AutoModel.from_pretrained(model).eval()
