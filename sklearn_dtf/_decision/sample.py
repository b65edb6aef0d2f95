"""A bounded, weighted sample of a stream of pixels, in which every class has its share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .input.chunks import VALUES_PER_CHUNK
from .objective import Floats
from .passes import class_mass, draw

PIXELS_PER_CLASS = 8192
MAX_VALUES = 1 << 25

# Probabilities, their weights, and any other arrays with the pixels on their last axis.
Part = tuple[NDArray[Any], ...]


def capacity_for(n_classes: int) -> int:
    """Return the size of a sample that gives the objective to about six digits."""
    return min(PIXELS_PER_CLASS * max(n_classes, 8), MAX_VALUES // n_classes)


@dataclass
class Sample:
    """Holds every pixel until there are half as many again as ``capacity``, then about as many.

    A pixel's chance follows its share of each class's mass so far, so rare classes are kept whole,
    and its weight is divided by that chance. The draws depend on the stream alone. Nothing that it
    holds is changed in place, so a shallow copy is independent.
    """

    capacity: int
    mass: Floats  # exact, over all pixels
    total: float = 0.0  # the weight of all pixels
    n_seen: int = 0
    parts: tuple[Part, ...] = ()
    waiting: tuple[Part, ...] = ()  # not yet in the sums above

    def add(self, proba: NDArray[Any], weights: Floats | None, *others: NDArray[Any]) -> None:
        part = (proba, np.ones(proba.shape[1]) if weights is None else weights, *others)
        if weights is not None and not weights.all():
            part = tuple(array.compress(weights > 0, axis=-1) for array in part)
        # Small images are joined as in a chunk of a stack, so that a list gives the same draws.
        if sum(earlier[0].size for earlier in self.waiting) + part[0].size > VALUES_PER_CHUNK:
            self._take_waiting()
        if part[0].size:
            self.waiting += (part,)

    def is_empty(self) -> bool:
        return not (self.parts or self.waiting)

    def whole(self, capacity: int | None = None) -> Part | None:
        """Return the sample, thinned to ``capacity`` if one is given; None if it is empty."""
        if self.is_empty():
            return None
        self._take_waiting()
        part = _joined(self.parts)
        self.parts = (part,)
        if capacity is None or len(part[1]) <= capacity:
            return part
        return self._thinned(part, capacity, 0)

    def _take_waiting(self) -> None:
        if not self.waiting:
            return
        part, self.waiting = _joined(self.waiting), ()
        self.mass = self.mass + class_mass(part[0], part[1])
        self.total += part[1].sum()
        self.n_seen += len(part[1])
        limit = 1.5 * self.capacity
        self.parts += (self._thinned(part, self.capacity, 0) if self.n_seen > limit else part,)
        if sum(len(held[1]) for held in self.parts) > limit:
            salted = enumerate(self.parts, start=1)
            self.parts = (_joined([self._thinned(held, self.capacity, i) for i, held in salted]),)

    def _thinned(self, part: Part, capacity: int, salt: int) -> Part:
        proba, weights, *others = part
        rarity = self.total / np.maximum(self.mass, 1e-12 * self.total)
        rate = capacity / float(self.total + rarity @ self.mass)
        seed = (self.n_seen * 1_000_003 + salt) % 2**64
        chosen, weights = draw(proba, weights, rarity.astype(np.float32), rate, seed)
        return (proba.take(chosen, axis=1), weights, *(a.take(chosen, axis=-1) for a in others))


def _joined(parts: Sequence[Part]) -> Part:
    if len(parts) == 1:
        return parts[0]
    return tuple(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))
