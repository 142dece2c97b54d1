"""How alike two drawings are, from 0 to 1."""

import functools
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from worldloom.core.errors import InputError, import_extra

SCORED_SIZE = 128  # whatever the agent is shown, so that scores can be compared between runs
_EDGE = 24  # levels of 255 between neighbouring pixels
_SLACK = 2  # pixels by which an outline may be off
_OTHER_COLOUR = 128  # levels at which a colour earns nothing
_IMAGENET_MEAN, _IMAGENET_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def structure(target: np.ndarray, drawing: np.ndarray) -> float:
    """Half for outlines in the right places, and half for the colours wherever either has ink.

    The white that both leave earns nothing, so an empty page scores 0.
    """
    ours, theirs = _edges(drawing), _edges(target)
    near_ours, near_theirs = (ndimage.maximum_filter(e, 2 * _SLACK + 1) for e in (ours, theirs))
    precision = (ours & near_theirs).sum() / max(ours.sum(), 1)
    recall = (theirs & near_ours).sum() / max(theirs.sum(), 1)
    outlines = 2 * precision * recall / max(precision + recall, 1e-9)

    inks = [255 - image.min(axis=2).astype(int) for image in (target, drawing)]
    ink = np.maximum(*inks)
    difference = np.abs(target.astype(int) - drawing).max(axis=2)
    # A faint colour is judged against its own strength, or leaving it out would cost little.
    colours = 1 - np.minimum(difference / np.clip(ink, 1, _OTHER_COLOUR), 1)
    inked = colours[ink > _EDGE].mean() if (ink > _EDGE).any() else 0.0
    return float((outlines + inked) / 2 if theirs.any() else inked)


def is_blank(image: np.ndarray) -> bool:
    return bool(image.min() >= 255 - _EDGE)


def dino(model: str, target: np.ndarray, drawing: np.ndarray) -> float:
    """The published score: (1 + the cosine of DINOv2's embeddings) / 2."""
    torch = import_extra("torch", "train")
    resized = [Image.fromarray(image).resize((224, 224)) for image in (target, drawing)]
    pixels = (np.array(resized) / 255 - _IMAGENET_MEAN) / _IMAGENET_SPREAD
    with torch.inference_mode():
        batch = torch.tensor(pixels, dtype=torch.float32).permute(0, 3, 1, 2)
        first, second = _load(model)(pixel_values=batch).pooler_output
        return float(1 + torch.cosine_similarity(first, second, dim=0)) / 2


@functools.cache
def _load(model: str) -> Any:
    transformers = import_extra("transformers", "train")
    try:
        return transformers.Dinov2Model.from_pretrained(model, use_safetensors=True).eval()
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the DINOv2 model {model}: {error}") from error


def _edges(image: np.ndarray) -> np.ndarray:
    levels, edges = image.astype(int), np.zeros(image.shape[:2], bool)
    edges[1:] |= np.abs(np.diff(levels, axis=0)).max(axis=2) > _EDGE
    edges[:, 1:] |= np.abs(np.diff(levels, axis=1)).max(axis=2) > _EDGE
    return edges
