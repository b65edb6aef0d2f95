"""Where the model is least sure, and so where to paint next."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .examples import UNPAINTED, Example

N_CANDIDATES = 6
MOST_PIXELS = 1_000_000
"""At most so many images and pixels are compared, since each is labelled after every stroke."""
STROKES_ACROSS = 12
"""Uncertainty is averaged over squares of which so many span the image: a stroke's length."""


@dataclass(frozen=True)
class Advice:
    name: str
    is_new: bool
    """Whether the image has no strokes yet."""
    mean_uncertainty: float
    place: tuple[int, ...]
    size: int
    """In pixels, of the square around the place."""


def candidates(names: Sequence[str], painted: Sequence[str], current: Example) -> list[str]:
    """Return the images to compare. Strokes on a new image teach more than further ones on an old.

    They come from all over the folder, and stay the same from stroke to stroke, so that the
    network's features are computed once.
    """
    unpainted = set(names) - set(painted)
    if current.name in unpainted:
        return [current.name]
    shuffled = sorted(unpainted or names, key=lambda name: zlib.crc32(ascii(name).encode()))
    return shuffled[: min(max(MOST_PIXELS // current.strokes.size, 1), N_CANDIDATES)]


def advise(example: Example, uncertainty: NDArray[np.float32]) -> Advice:
    """Find the most uncertain square of an image, off its strokes."""
    unpainted = example.strokes == UNPAINTED
    uncertainty = np.where(unpainted, uncertainty, 0)
    # A brush paints in one slice, across the last two axes.
    size = max(max(unpainted.shape[-2:]) // STROKES_ACROSS, 3)
    around = ndimage.uniform_filter(uncertainty, size, mode="constant", axes=(-2, -1))
    place = np.unravel_index(np.argmax(np.where(unpainted, around, -1)), unpainted.shape)
    is_new = bool(unpainted.all())
    return Advice(example.name, is_new, float(uncertainty.mean()), tuple(map(int, place)), size)
