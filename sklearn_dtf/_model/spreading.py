"""What known pixels say about the pixels that are joined to them in the image."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from .._features.integral_features import IntegralFeatures
from .._features.regions import smooth_within_edges
from .._graph.energies import ABSENT
from .._graph.geodesic import path_lengths
from .._graph.probabilities import softmin
from .._validation.state import require

FAR = 1e12


@dataclass(frozen=True)
class Spreader:
    """Lengths of paths are in typical steps: the mean change from a cell to the next."""

    mending: float = 40.0
    """How long a path a correction travels. At 0 only the field's factors pass it on."""
    mending_toll: float = 1.5
    """What each cell on that path adds to its length, whatever the image."""
    toll: float = 0.05
    """The same for the paths that cut out objects."""
    power: float = 4.0
    """At ``spread=1``, a class's odds fall with this power of its distance."""
    floor: float = 0.05
    """Added to what appearance says, so that distance can overrule it."""
    region: tuple[float, ...] = (30.0, 3.0)
    """Over how many cells, and across how many typical steps, the outcome is averaged."""

    def __call__(
        self,
        energies: NDArray[np.float32],
        known: NDArray[np.int32],
        integrals: IntegralFeatures,
        spread: float,
    ) -> NDArray[np.float32]:
        """Return the ``(d, h, w, n_classes)`` unary energies, given the cells' known classes."""
        if not (self.mending or spread) or not (known != ABSENT).any():
            return energies
        paths = _Paths(integrals)
        if self.mending:
            energies = self._mended(energies, known, paths)
        return self._claimed(energies, known, paths, spread) if spread else energies

    def check(self) -> None:
        sound = len(self.region) == 2 and min(self.mending, self.power) >= 0
        positive = min(self.mending_toll, self.toll, self.floor, *self.region) > 0
        require(sound and positive, "its way to spread known pixels is impossible")

    def _mended(
        self, energies: NDArray[np.float32], known: NDArray[np.int32], paths: "_Paths"
    ) -> NDArray[np.float32]:
        """Let the known cells that the model got wrong claim what is near them, and no more."""
        wrong, energies = (known != ABSENT) & (known != energies.argmin(axis=-1)), energies.copy()
        for label in np.unique(known[wrong]):
            own = known == label
            lengths = paths(wrong & own, own | (known == ABSENT), self.mending_toll, self.mending)
            near = lengths < self.mending
            shares = 1 - lengths[near] / np.float32(self.mending)
            mixed = softmin(energies[near]) * (1 - shares[:, None])
            mixed[:, label] += shares
            energies[near] = -np.log(mixed + np.float32(1e-6))
        return energies

    def _claimed(
        self,
        energies: NDArray[np.float32],
        known: NDArray[np.int32],
        paths: "_Paths",
        spread: float,
    ) -> NDArray[np.float32]:
        """Weigh appearance by the distance to each class, and average that within regions."""
        labels, painted = np.unique(known[known != ABSENT]), known != ABSENT
        lengths = [paths(known == k, ~painted | (known == k), self.toll, FAR) for k in labels]
        # A class of which nothing is known is as far as the known ones typically are.
        distances = np.full_like(energies, np.median(np.minimum.reduce(lengths)))
        distances[..., labels] = np.stack(lengths, axis=-1)
        by_look = -np.log(softmin(energies) + np.float32(self.floor))
        odds = softmin(by_look + np.float32(spread * self.power) * np.log1p(distances))
        odds[painted] = np.eye(odds.shape[-1], dtype=np.float32)[known[painted]]
        lattice = paths.guide, paths.valid, paths.cell_size
        smooth = smooth_within_edges(odds, *lattice, *self.region)
        share = np.float32(min(4 * spread, 1))  # So that a small spread is near to none.
        return (1 - share) * energies - share * np.log(smooth + np.float32(1e-6))


class _Paths:
    """The lattice, with a closed rim around it, as the kernel takes it."""

    def __init__(self, integrals: IntegralFeatures) -> None:
        self.valid, self.cell_size = integrals.valid, integrals.cell_size
        axes = np.flatnonzero(np.array(integrals.shape) > 1)
        changes = [np.diff(integrals.guide, axis=axis)[:, ::3] for axis in axes[-2:]]
        sizes = [np.sqrt(np.einsum("...m,...m->...", own, own)).mean() for own in changes]
        self.guide = integrals.guide / np.float32(max(np.mean(sizes or [1]), 1e-3))
        self._rim = [(1, 1) if axis in axes else (0, 0) for axis in range(3)]
        self._inner = tuple(slice(1, -1) if axis in axes else slice(None) for axis in range(3))
        self._padded = np.pad(self.guide, [*self._rim, (0, 0)])
        # Diagonal steps are taken within a slice only: through a volume there would be 26.
        moves = np.array(list(product(*((-1, 0, 1) if low else (0,) for low, _ in self._rim))))
        moves = moves[moves.any(axis=1) & ((moves[:, 0] == 0) | ~moves[:, 1:].any(axis=1))]
        _, h, w, _ = self._padded.shape
        self._shifts = np.asarray(moves @ [h * w, w, 1], np.intp)
        self._steps = np.linalg.norm(moves[:, axes] * self.cell_size[axes], axis=1)

    def __call__(
        self, sources: NDArray[np.bool_], passable: NDArray[np.bool_], toll: float, limit: float
    ) -> NDArray[np.float32]:
        """Return each cell's distance from the sources, or ``limit`` if that is less."""
        passable = passable if self.valid is None else passable & self.valid
        masks = (
            np.pad(m, self._rim).ravel().view(np.uint8) for m in (passable, sources & passable)
        )
        guide = self._padded.reshape(-1, self.guide.shape[3])
        tolls = np.asarray(toll * self._steps, np.float32)
        lengths = path_lengths(guide, next(masks), next(masks), self._shifts, tolls, limit)
        return lengths.reshape(self._padded.shape[:3])[self._inner]
