"""A small network on the responses of box tests, which sees along any direction among them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._features.cell_blocks import CellBlocks
from .._features.split_tests import check_tests
from .._persistence.state import require
from .._trees.forest import spans_of
from .._utils.threads import Threads
from .head_kernel import add_outputs


@dataclass(frozen=True)
class Head:
    """One layer of rectified units; without units it is linear. A row starts with its bias."""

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
