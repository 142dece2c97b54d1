"""The networks, and how they are stored."""

import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from worldloom.core.errors import InputError
from worldloom.core.seeds import derive_seed
from worldloom.training.small.agent import SETTINGS_FILE, WEIGHTS_FILE
from worldloom.training.small.features import CELLS, Layout

_FORMAT = 1  # goes up with any change to the networks or to what they are given
_CHANNELS, _SUMMARY = 32, 128
_MEMORY = _SUMMARY // 2  # the other half is what is seen now
_BLOCKS = 3


class Prediction(NamedTuple):
    logits: Tensor  # (examples, actions)
    offsets: Tensor  # (examples, offsets)
    # On boards (examples, 1 + actions, things, rows, columns): now, and after each action.
    things: Tensor | None


class Network(nn.Module):
    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout
        self.eye = _encoder(layout)
        if layout.sense == "window":
            self.body: nn.Module = nn.GRU(_MEMORY, _MEMORY, batch_first=True)
        else:
            self.body = _Matcher() if layout.sense == "views" else _Planner()
        self.head = nn.Linear(_SUMMARY, len(layout.actions) + layout.offsets)
        # So a new network takes each action with equal probability, as an untrained agent does.
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        planes = (1 + len(layout.actions)) * len(layout.things) * (layout.sense != "window")
        self.painter = nn.Conv2d(_CHANNELS, planes, 3, padding=1) if planes else None

    def encode(self, inputs: Tensor) -> Tensor:
        """Features (glimpses, channels, rows, columns), which several examples may share."""
        if self.layout.sense == "board":
            return self.eye(inputs.long()).permute(0, 3, 1, 2)
        return self.eye((inputs.permute(0, 3, 1, 2).float() - 128) / 64)

    def recall(
        self, windows: Tensor, previous: Tensor, memory: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The logits for (episodes, turns) of windows, and the memory after them.

        `previous` has the action before each window, from 1, or 0 if there was none.
        """
        actions = functional.one_hot(previous, 1 + len(self.layout.actions))
        seen = self.eye(torch.cat([windows, actions], 2).float())
        remembered, memory = self.body(seen, memory)
        return self.head(torch.cat([seen, remembered], 2)), memory

    def forward(self, now: Tensor, goal: Tensor | None, paint: bool = False) -> Prediction:
        summary, cells = self.body(now, torch.zeros_like(now) if goal is None else goal)
        layout, things = self.layout, None
        logits, offsets = self.head(summary).split([len(layout.actions), layout.offsets], 1)
        if paint and self.painter:
            things = self.painter(cells).unflatten(1, (-1, len(layout.things)))
        return Prediction(logits, offsets, things)


class _Matcher(nn.Module):
    """Finds each cell of either view in the other, and reads the motion from where it went.

    It passes on no appearance, so what it learns holds in rooms that it has not seen.
    """

    def __init__(self) -> None:
        super().__init__()
        self.log_sharpness = nn.Parameter(torch.tensor(math.log(12.0)))
        self.reader = nn.Sequential(
            *(nn.Conv2d(10, 24, 3, padding=1), nn.GELU()),
            *(nn.Conv2d(24, 48, 4, stride=2, padding=1), nn.GELU(), nn.Flatten()),
            *(nn.Linear(48 * (CELLS // 2) ** 2, 192), nn.LayerNorm(192), nn.GELU()),
            *(nn.Linear(192, _SUMMARY), nn.GELU()),
        )

    def forward(self, now: Tensor, goal: Tensor) -> tuple[Tensor, Tensor]:
        first, second = (
            functional.normalize(view.permute(0, 2, 3, 1).flatten(1, 2), dim=2)
            for view in (now, goal)
        )
        sharpness = self.log_sharpness.exp()
        likeness = sharpness * first @ second.mT  # scaled before it is a table of all pairs
        places = 2 * _cell_centres(now).flatten(0, 1)
        channels = [places.expand(len(now), -1, -1)]
        for either in (likeness, likeness.mT.contiguous()):
            match = either.softmax(2)
            fit, certainty = (match * either).sum(2, True), (match * match).sum(2, True)
            # Each is about 1 in size.
            channels += [match @ places - places, 4 * fit / sharpness - 3, 4 * certainty]
        cells = torch.cat(channels, 2).unflatten(1, (CELLS, CELLS)).permute(0, 3, 1, 2)
        return self.reader(cells), cells


class _Planner(nn.Module):
    """Passes news between neighbouring cells. It fits boards of any size."""

    def __init__(self) -> None:
        super().__init__()
        self.entry = nn.Conv2d(2 * _CHANNELS + 2, _CHANNELS, 1)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.GroupNorm(1, _CHANNELS),
                *(nn.Conv2d(_CHANNELS, _CHANNELS, 3, padding=1), nn.GELU()),
                nn.Conv2d(_CHANNELS, _CHANNELS, 3, padding=1),
            )
            for _ in range(_BLOCKS)
        )
        self.exit = nn.Conv2d(_CHANNELS, 2 * _CHANNELS, 1)
        self.reader = nn.Sequential(
            nn.LayerNorm(2 * _CHANNELS), nn.Linear(2 * _CHANNELS, _SUMMARY), nn.GELU()
        )

    def forward(self, now: Tensor, goal: Tensor) -> tuple[Tensor, Tensor]:
        places = _cell_centres(now).expand(len(now), -1, -1, -1).permute(0, 3, 1, 2)
        cells = self.entry(torch.cat([now, goal, places], 1))
        for block in self.blocks:
            cells = cells + block(cells)
        # The maximum lets the one cell that matters, such as the player's, speak for the board.
        return self.reader(self.exit(cells).amax((2, 3))), cells


def _encoder(layout: Layout) -> nn.Module:
    if layout.sense == "window":
        inputs = len(layout.things) + 1 + len(layout.actions)
        return nn.Sequential(nn.Linear(inputs, _MEMORY), nn.LayerNorm(_MEMORY), nn.GELU())
    if layout.sense == "board":
        return nn.Embedding(256, _CHANNELS)
    return nn.Sequential(
        *(nn.Conv2d(3, 16, 4, stride=2, padding=1), nn.GELU()),
        *(nn.Conv2d(16, _CHANNELS, 4, stride=2, padding=1), nn.GELU()),
        # A tile is told by its own pixels, and its neighbours would only blur it.
        nn.Conv2d(_CHANNELS, _CHANNELS, 1 if layout.sense == "tiles" else 3, padding="same"),
        # Makes small things on a plain ground stand out. The matcher has a scale of its own.
        nn.Identity() if layout.sense == "views" else nn.GroupNorm(_CHANNELS, _CHANNELS),
    )


def _cell_centres(cells: Tensor) -> Tensor:
    """(rows, columns, 2): each cell's centre, between -1 and 1."""
    sides = ((2 * torch.arange(n, device=cells.device) + 1) / n - 1 for n in cells.shape[2:])
    return torch.stack(torch.meshgrid(*sides, indexing="ij"), 2)


def save_networks(networks: nn.ModuleDict, folder: Path) -> None:
    weights = {name: tensor.cpu().contiguous() for name, tensor in networks.state_dict().items()}
    save_file(weights, folder / WEIGHTS_FILE)
    layouts = [n.layout._asdict() for n in networks.values() if isinstance(n, Network)]
    settings = {"format": _FORMAT, "layouts": layouts}
    (folder / SETTINGS_FILE).write_text(json.dumps(settings, indent=1))


def load_networks(folder: Path | None, more: Iterable[Layout] = (), seed: int = 0) -> nn.ModuleDict:
    """The networks stored in `folder`, if one is given, and new ones for any further layouts."""
    networks = nn.ModuleDict()
    for layout in sorted({*(_stored_layouts(folder) if folder else ()), *more}):
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(derive_seed(seed, layout.name))
            networks[layout.name] = Network(layout)
    networks.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    if folder:
        networks.load_state_dict(networks.state_dict() | load_file(folder / WEIGHTS_FILE))
    return networks


def _stored_layouts(folder: Path) -> Iterator[Layout]:
    path = folder / SETTINGS_FILE
    settings = json.loads(path.read_text()) if path.exists() else {}
    if settings.get("format") != _FORMAT:
        raise InputError(f"{folder} holds no weights that this version's small policy can use")
    for row in settings["layouts"]:
        yield Layout(row["sense"], tuple(row["actions"]), tuple(row["things"]), row["offsets"])
