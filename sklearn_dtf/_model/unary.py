"""The unary energies: a head and trees, which add to the raw predictions of earlier stages."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .._features.cell_blocks import CellBlocks
from .._features.extracted import MapHead
from .._features.integral_features import IntegralFeatures
from .._features.split_tests import check_tests
from .._inference.energies import uncertainty_of
from .._persistence.state import require
from .._trees.forest import Forest, spans_of
from .._utils.padding import padded_rows
from .._utils.threads import SERIAL, Threads
from .head_kernel import add_outputs


@dataclass(frozen=True)
class Head:
    """A small network on the responses of box tests, which sees along any direction among them.

    It has one layer of rectified units; without units it is linear. A row starts with its bias.
    """

    tests: NDArray[np.int32]
    hidden: NDArray[np.float32]
    """``(n_units, 1 + n_tests)``."""
    output: NDArray[np.float32]
    """``(n_classes, 1 + n_tests + n_units)``."""

    @property
    def n_weights(self) -> int:
        return self.hidden.size + self.output.size

    def add_to(self, energies: NDArray[np.float32], blocks: CellBlocks, threads: Threads) -> None:
        """Add the outputs to the ``(n_cells, n_classes)`` energies."""
        layers = self.tests, self.hidden, self.output
        spans = spans_of(blocks, len(self.tests) + self.n_weights // 16, threads.size)
        threads.map(lambda span: add_outputs(blocks, *layers, energies, *span), spans)

    def slopes(self) -> NDArray[np.float64]:
        """Return how strongly the outputs depend on each test, if each unit is on half the time."""
        output = self.output - self.output.mean(axis=0)
        direct, through = np.split(np.square(output[:, 1:], dtype=np.float64), [len(self.tests)], 1)
        return (direct + through @ np.square(self.hidden[:, 1:]) / 2).sum(axis=0)

    def check(self, n_maps: int, n_classes: int) -> None:
        check_tests(self.tests, n_maps)
        width = 1 + len(self.tests)
        require(self.hidden.shape[1:] == (width,), "the units of its head do not fit")
        require(self.output.shape == (n_classes, width + len(self.hidden)), "its head does not fit")


@dataclass(frozen=True)
class Unary:
    """``energy = keep * raw + bias + heads +`` the mean over the members of their trees' sums."""

    forest: Forest
    tables: NDArray[np.float32]
    """``(n_nodes, n_classes)``: in each leaf, the sum of the weights along the path to it."""
    owners: NDArray[np.int32]
    """The member that each tree belongs to."""
    keep: float
    bias: NDArray[np.float32]
    head: Head | None = None
    least_uncertainty: float = 0.0
    """The head and the trees skip a cell whose raw predictions are less uncertain than this."""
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
        return len(self.forest.roots) if self.tables.any() else 0

    @property
    def is_perceptron(self) -> bool:
        """Whether its head on the feature maps has hidden units."""
        return self.head is not None and len(self.head.hidden) > 0

    @property
    def tests(self) -> NDArray[np.int32]:
        return np.concatenate([part.tests for part in (self.forest, self.head) if part])

    @property
    def n_weights(self) -> int:
        return self.tables.size + sum(head.n_weights for head in (self.head, self.map_head) if head)

    def apply(
        self,
        integrals: IntegralFeatures,
        raw: NDArray[np.float32] | None,
        threads: Threads = SERIAL,
    ) -> NDArray[np.float32]:
        """Return the ``(d, h, w, n_classes)`` energies."""
        energies = np.tile(self.bias, (*integrals.shape, 1))
        wanted = None
        if raw is not None:
            energies += np.float32(self.keep) * raw
            wanted = (
                uncertainty_of(raw) >= self.least_uncertainty if self.least_uncertainty else None
            )
        if self.map_head is not None:
            assert integrals.extracted is not None
            sums = self.map_head.sums(integrals.extracted)
            energies += self.map_head.of(sums.on_cells(integrals.shape))
        rows = energies.reshape(-1, len(self.bias))
        blocks = CellBlocks(integrals, wanted)
        if self.head is not None:
            self.head.add_to(rows, blocks, threads)
        if self._rows is not None:
            self.forest.add_tables(blocks, self._rows, rows, threads)
        return energies

    @cached_property
    def _rows(self) -> NDArray[np.float32] | None:
        share = np.float32(1 / len(np.unique(self.owners)))
        return padded_rows(share * self.tables) if self.tables.any() else None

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

    def check(self, n_maps: int, n_classes: int) -> None:
        self.forest.check(n_maps)
        require(self.tables.shape == (len(self.forest), n_classes), "its unary weights do not fit")
        require(self.bias.shape == (n_classes,), "its bias does not fit its classes")
        require(self.owners.shape == self.forest.roots.shape, "a tree has no member")
        require(np.isfinite(self.tables).all(), "its unary weights are not finite")
        if self.head is not None:
            self.head.check(n_maps, n_classes)
        if self.map_head is not None:
            self.map_head.check(n_classes)
