"""The labels of one image and their uncertainty, with a report after each tile."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import DecisionTreeField
from .._validation.wording import worded_for_command
from .examples import Example, Watch, unwatched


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
        self.places[window] = (marginals.argmax(axis=-1) + 1) * (first > 0)
        self.uncertainty[window] = (1 - first + second) * (first > 0)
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
