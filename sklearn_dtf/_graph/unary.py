"""Unary factor types: trees whose leaves' energies are added to the prior's."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .._features.integral_features import IntegralFeatures
from .._runtime.padding import padded_rows
from .._runtime.threads import SERIAL, Threads
from .._trees.forest import Forest
from .._validation.state import require


@dataclass(frozen=True)
class Unary:
    """``energy = keep * prior + bias +`` the mean over the members of the sum of their trees."""

    forest: Forest
    tables: NDArray[np.float32]
    """``(n_nodes, n_classes)``: in each leaf, the sum of the weights along the path to it."""
    owners: NDArray[np.int32]
    """The member that each tree belongs to."""
    keep: float
    bias: NDArray[np.float32]

    def apply(
        self,
        integrals: IntegralFeatures,
        prior: NDArray[np.float32] | None,
        threads: Threads = SERIAL,
    ) -> NDArray[np.float32]:
        energies = self.forest.sum_tables(integrals, self._rows, len(self.bias), threads)
        energies *= np.float32(1 / len(np.unique(self.owners)))
        energies += self.bias
        if prior is not None:
            energies += np.float32(self.keep) * prior
        return energies

    @cached_property
    def _rows(self) -> NDArray[np.float32]:
        return padded_rows(self.tables)

    def scaled(self, scale: float, bias: NDArray[np.float32]) -> "Unary":
        """Return the trees that give ``scale * energy + bias``."""
        factor = np.float32(scale)
        return replace(
            self,
            tables=factor * self.tables,
            keep=scale * self.keep,
            bias=factor * self.bias + bias,
        )

    def member(self, owner: int) -> "Unary":
        """Return the trees of one member alone; the whole, if that member has no trees."""
        trees = np.flatnonzero(self.owners == owner)
        if not len(trees):
            return self
        forest, nodes = self.forest.part(trees[0], trees[-1] + 1)
        return replace(self, forest=forest, tables=self.tables[nodes], owners=self.owners[trees])

    def check(self, n_planes: int, n_classes: int) -> None:
        self.forest.check(n_planes)
        require(self.tables.shape == (len(self.forest), n_classes), "its unary weights do not fit")
        require(self.bias.shape == (n_classes,), "its bias does not fit its classes")
        require(self.owners.shape == self.forest.roots.shape, "a tree has no member")
        require(np.isfinite(self.tables).all(), "its unary weights are not finite")
