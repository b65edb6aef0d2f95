"""The unary energies: a head and trees, which add to the prior's wherever that is in doubt."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .._features.cell_blocks import CellBlocks
from .._features.extracted import MapHead
from .._features.integral_features import IntegralFeatures
from .._persistence.state import require
from .._runtime.padding import padded_rows
from .._runtime.threads import SERIAL, Threads
from .._trees.candidates import Sites
from .._trees.forest import Forest
from .head import Head
from .probabilities import doubt_of

SITES_AT_ONCE = 8192


@dataclass(frozen=True)
class Unary:
    """``energy = keep * prior + bias + heads +`` the mean over the members of their trees' sums."""

    forest: Forest
    tables: NDArray[np.float32]
    """``(n_nodes, n_classes)``: in each leaf, the sum of the weights along the path to it."""
    owners: NDArray[np.int32]
    """The member that each tree belongs to."""
    keep: float
    bias: NDArray[np.float32]
    head: Head | None = None
    doubt: float = 0.0
    """The head and the trees skip a cell whose prior leaves less than this to the other classes."""
    map_head: MapHead | None = None
    """It reads an extractor's features, and skips no cell."""

    @classmethod
    def without_trees(
        cls,
        keep: float,
        bias: NDArray[np.floating],
        head: Head | None = None,
        map_head: MapHead | None = None,
    ) -> "Unary":
        tables, owners = np.zeros((1, len(bias)), np.float32), np.zeros(1, np.int32)
        bias = np.asarray(bias, np.float32)
        return cls(Forest.stump(), tables, owners, keep, bias, head, 0.0, map_head)

    @property
    def n_trees(self) -> int:
        return len(self.forest.roots) * bool(self.tables.any())

    @property
    def is_perceptron(self) -> bool:
        """Whether its head on the planes has hidden units."""
        return self.head is not None and len(self.head.hidden) > 0

    @property
    def tests(self) -> NDArray[np.int32]:
        return np.concatenate([part.tests for part in (self.forest, self.head) if part])

    @property
    def n_weights(self) -> int:
        return self.tables.size + sum(own.n_weights for own in (self.head, self.map_head) if own)

    def apply(
        self,
        integrals: IntegralFeatures,
        prior: NDArray[np.float32] | None,
        threads: Threads = SERIAL,
    ) -> NDArray[np.float32]:
        """Return the ``(d, h, w, n_classes)`` energies."""
        energies = self._start(integrals.shape, prior)
        if self.map_head is not None:
            assert integrals.extracted is not None
            sums = self.map_head.sums(integrals.extracted)
            energies += self.map_head.of(sums.on_cells(integrals.shape))
        rows = energies.reshape(-1, len(self.bias))
        blocks = CellBlocks(integrals, self._wanted(prior))
        if self.head is not None:
            self.head.add_to(rows, blocks, threads)
        if self._rows is not None:
            self.forest.add_tables(blocks, self._rows, rows, threads)
        return energies

    def at(self, sites: Sites, prior: NDArray[np.float32] | None) -> NDArray[np.float32]:
        """Return the ``(n_sites, n_classes)`` energies of single cells, given their priors."""
        energies, wanted = self._start((len(sites),), prior), self._wanted(prior)
        if self.map_head is not None:
            energies += self.map_head.of(sites.extracted(self.map_head.sums))
        every = np.arange(len(sites)) if wanted is None else np.flatnonzero(wanted)
        for first in range(0, len(every), SITES_AT_ONCE):
            some = sites.take(rows := every[first : first + SITES_AT_ONCE])
            if self.head is not None:
                energies[rows] += self.head.of(some.responses(self.head.tests))
            if self._rows is not None:
                leaves = self.forest.leaves_of(some.responses(self.forest.tests))
                energies[rows] += self._share * sum(self.tables.take(own, 0) for own in leaves)
        return energies

    def _start(
        self, shape: tuple[int, ...], prior: NDArray[np.float32] | None
    ) -> NDArray[np.float32]:
        energies = np.tile(self.bias, (*shape, 1))
        if prior is not None:
            energies += np.float32(self.keep) * prior
        return energies

    def _wanted(self, prior: NDArray[np.float32] | None) -> NDArray[np.bool_] | None:
        return None if prior is None or not self.doubt else doubt_of(prior) >= self.doubt

    @property
    def _share(self) -> np.float32:
        return np.float32(1 / len(np.unique(self.owners)))

    @cached_property
    def _rows(self) -> NDArray[np.float32] | None:
        return padded_rows(self._share * self.tables) if self.tables.any() else None

    def scaled(self, scale: float, bias: NDArray[np.floating] | float = 0.0) -> "Unary":
        """Return what gives ``scale * energy + bias``."""
        factor = np.float32(scale)
        return replace(
            self,
            tables=factor * self.tables,
            keep=float(scale * self.keep),
            bias=np.asarray(factor * self.bias + bias, np.float32),
            head=self.head and replace(self.head, output=factor * self.head.output),
            map_head=self.map_head and self.map_head.scaled(factor),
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
        if self.head is not None:
            self.head.check(n_planes, n_classes)
        if self.map_head is not None:
            self.map_head.check(n_classes)
