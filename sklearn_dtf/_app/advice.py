"""Where the model is least sure, and so where to paint next."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from .. import DecisionTreeField
from .examples import UNPAINTED, Example, Watch, unwatched
from .tile_labelling import label_tiles

N_CANDIDATES = 6
"""How many images are compared. Each costs a prediction after every stroke."""
MOST_PIXELS = 4_000_000
"""Of large images fewer are compared, or their features would crowd the painted ones' out of the
cache."""
STROKES_ACROSS = 12
"""Doubt is averaged over squares of which so many span the image: about a stroke's length."""


@dataclass(frozen=True)
class Advice:
    name: str
    is_new: bool
    """Whether the image has no strokes yet."""
    mean_doubt: float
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


def advise(field: DecisionTreeField, example: Example, watch: Watch = unwatched) -> Advice:
    """Find the most doubtful patch of an image, off its strokes."""
    unpainted = example.strokes == UNPAINTED
    doubt = label_tiles(field, example, watch=watch).doubt * unpainted
    # A brush paints in one slice, across the last two axes.
    size = max(max(doubt.shape[-2:]) // STROKES_ACROSS, 3)
    around = ndimage.uniform_filter(doubt, (1,) * (doubt.ndim - 2) + (size, size), mode="constant")
    place = np.unravel_index(np.argmax(np.where(unpainted, around, -1)), doubt.shape)
    is_new = bool(unpainted.all())
    return Advice(example.name, is_new, float(doubt.mean()), tuple(map(int, place)), size)
