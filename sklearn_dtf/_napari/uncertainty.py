"""An image's labels and their uncertainty, and from that where to paint next."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from .. import DecisionTreeField
from .._app.examples import UNPAINTED, Example, Watch, unwatched
from .._utils.wording import worded_for_command

N_CANDIDATES = 6
MOST_PIXELS = 1_000_000
"""At most so many images and pixels are compared, since each is labelled after every stroke."""
STROKES_ACROSS = 12
"""Uncertainty is averaged over squares of which so many span the image: a stroke's length."""


@dataclass
class Tiles:
    """Takes the marginals of an image as ``out``, and keeps two numbers for each pixel."""

    shape: tuple[int, ...]
    watch: Watch
    name: str

    def __post_init__(self) -> None:
        self.dtype, self._n_done = np.dtype(np.float32), 0
        self.places = np.zeros(self.shape[:-1], np.uint16)
        """Each pixel's place in ``classes_``, from 1. It is 0 where there is no data."""
        self.uncertainty = np.zeros(self.shape[:-1], np.float32)
        """1 where the two most probable classes tie, and 0 where one is certain or no data."""

    def __getitem__(self, window: Any) -> NDArray[np.float32]:
        """What is written where there is no data."""
        return np.zeros(self.shape[-1], self.dtype)

    def __setitem__(self, window: Any, marginals: NDArray[np.float32]) -> None:
        first, second = np.zeros((2, *marginals.shape[:-1]), self.dtype)
        for column in np.moveaxis(marginals, -1, 0):
            first, second = np.maximum(first, column), np.maximum(second, np.minimum(first, column))
        self.places[window] = np.where(first > 0, marginals.argmax(axis=-1) + 1, 0)
        self.uncertainty[window] = np.where(first > 0, 1 - first + second, 0)
        self._n_done += first.size
        self.watch(f"Labelling {self.name}...", self._n_done / self.uncertainty.size)


def label_tiles(
    field: DecisionTreeField, example: Example, known: Any = None, watch: Watch = unwatched
) -> Tiles:
    tiles = Tiles((*example.layout.shape, len(field.classes_)), watch, example.name)
    watch(f"Labelling {example.name}...", 0)
    with worded_for_command([example.name]):
        field.predict_proba([example.image], known=[known], out=[tiles])
    return tiles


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
