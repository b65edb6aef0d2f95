"""A bounded, weighted sample of a stream of pixels, in which every class has its share."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .input.chunks import VALUES_PER_TILE
from .objective import Chunk, Floats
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
    and its weight is divided by that chance. The draws depend on the stream alone. No array is
    changed once it is held.
    """

    capacity: int
    mass: Floats  # exact, over all pixels
    total: float = 0.0  # the weight of all pixels
    n_seen: int = 0
    parts: list[Part] = field(default_factory=list)
    _waiting: list[Part] = field(default_factory=list)

    def add(self, proba: NDArray[Any], weights: Floats | None, *others: NDArray[Any]) -> None:
        if weights is not None and not weights.all():
            proba, weights, *rest = (
                array.compress(weights > 0, axis=-1) for array in (proba, weights, *others)
            )
            others = tuple(rest)
        # Small images are joined as the tiles of a stack are, so that a list gives the same draws.
        if sum(part[0].size for part in self._waiting) + proba.size > VALUES_PER_TILE:
            self._flush()
        if proba.size:
            self._waiting.append((proba, np.empty(0) if weights is None else weights, *others))

    def whole(self, capacity: int | None = None) -> Part | None:
        """Return the sample, thinned to ``capacity`` if one is given; None if it is empty."""
        self._flush()
        if not self.parts:
            return None
        self.parts = [_joined(self.parts)]
        is_large = capacity is not None and len(self.parts[0][1]) > capacity
        return self._thinned(self.parts[0], capacity or 0, 0) if is_large else self.parts[0]

    def _flush(self) -> None:
        if not self._waiting:
            return
        if any(len(part[1]) for part in self._waiting):  # Then all need their weights.
            self._waiting = [
                (p, w if len(w) else np.ones(p.shape[1]), *rest) for p, w, *rest in self._waiting
            ]
        part, self._waiting = _joined(self._waiting), []
        n_pixels, limit = part[0].shape[1], 1.5 * self.capacity
        self.mass = self.mass + class_mass(part[0], part[1] if len(part[1]) else None)
        self.total += part[1].sum() if len(part[1]) else n_pixels
        self.n_seen += n_pixels
        if self.n_seen > limit:
            part = self._thinned(part, self.capacity, 0)
        elif not len(part[1]):
            part = (part[0], np.ones(n_pixels), *part[2:])
        self.parts.append(part)
        if sum(len(part[1]) for part in self.parts) > limit:
            for index, part in enumerate(self.parts):
                self.parts[index] = self._thinned(part, self.capacity, index + 1)
            self.parts = [_joined(self.parts)]

    def _thinned(self, part: Part, capacity: int, salt: int) -> Part:
        proba, weights, *others = part
        rarity = self.total / np.maximum(self.mass, 1e-12 * self.total)
        rate = capacity / float(self.total + rarity @ self.mass)
        seed = (self.n_seen * 1_000_003 + salt) % 2**64
        chosen, weights = draw(
            proba, weights if len(weights) else None, rarity.astype(np.float32), rate, seed
        )
        return (proba.take(chosen, axis=1), weights, *(a.take(chosen, axis=-1) for a in others))


def _joined(parts: list[Part]) -> Part:
    if len(parts) == 1:
        return parts[0]
    return tuple(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True))


def merge_ties(chunk: Chunk) -> Chunk:
    """Make one pixel of those with equal probabilities, which a per-pixel rule cannot split."""
    keys = np.zeros(chunk.proba.shape[1])
    factors = np.random.default_rng(0).uniform(1, 2, len(chunk.proba))
    for row, factor in zip(chunk.proba, factors, strict=True):
        keys += factor * row.astype(np.float64)
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    weights = np.bincount(group, chunk.weights).astype(np.float64)
    return Chunk(chunk.proba.take(first, axis=1), weights)
