"""Images as the baselines see them: a colour histogram, and a coarse layout."""

import io
from typing import NamedTuple

import numpy as np
from PIL import Image

_SIDE = 32  # pixels of the thumbnail that all features come from
_CELLS = 4  # along each side of the layout
_LEVELS = 8  # of each colour channel in the histogram


class ImageFeatures(NamedTuple):
    histogram: np.ndarray  # the share of the pixels in each bin of colour
    layout: np.ndarray  # the colour and the edges in each cell of a grid
    size: tuple[int, int]

    @property
    def vector(self) -> np.ndarray:
        """What learned baselines see. Coarser bins suit the few samples that they learn from."""
        coarse = self.histogram.reshape((_LEVELS // 2, 2) * 3).sum((1, 3, 5))
        return np.concatenate([np.sqrt(coarse).ravel(), self.layout, self.size])

    def colour_likeness(self, other: "ImageFeatures") -> float:
        """The intersection of the histograms, from 0 to 1."""
        return float(np.minimum(self.histogram, other.histogram).sum())

    def layout_likeness(self, other: "ImageFeatures") -> float:
        return -float(np.abs(self.layout - other.layout).mean())


def image_features(data: bytes) -> ImageFeatures:
    """A file that is no JPEG or PNG counts as a blank image. `verify` is what finds such files."""
    try:
        image = Image.open(io.BytesIO(data), formats=["JPEG", "PNG"])
        size = image.size
        image.draft("RGB", (_SIDE, _SIDE))  # JPEG decodes several times faster at a smaller scale
        thumbnail = image.convert("RGB").resize((_SIDE, _SIDE), Image.Resampling.BOX)
    except (OSError, SyntaxError, Image.DecompressionBombError):
        return BLANK
    return _features(np.asarray(thumbnail), size)


def _features(pixels: np.ndarray, size: tuple[int, int]) -> ImageFeatures:
    bins = (pixels // (256 // _LEVELS)).reshape(-1, 3) @ [_LEVELS**2, _LEVELS, 1]
    histogram = np.bincount(bins, minlength=_LEVELS**3) / len(bins)
    channels = np.zeros((5, _SIDE, _SIDE), np.float32)
    channels[:3] = pixels.transpose(2, 0, 1) / 255
    grey = channels[:3].mean(0)
    channels[3, 1:], channels[4, :, 1:] = abs(np.diff(grey, axis=0)), abs(np.diff(grey, axis=1))
    layout = channels.reshape(-1, _CELLS, _SIDE // _CELLS, _CELLS, _SIDE // _CELLS).mean((2, 4))
    return ImageFeatures(histogram.astype(np.float32), layout.ravel(), size)


BLANK = _features(np.zeros((_SIDE, _SIDE, 3), np.uint8), (0, 0))
