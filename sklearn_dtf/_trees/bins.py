"""The binned responses of the candidate tests."""

import numpy as np
from numpy.typing import NDArray

from .walker import BLOCK_CELLS, find_leaves


class Bins:
    """One byte for each test and site, held in both orders.

    A node's histograms read many tests of each of its sites, and routing reads a few tests of
    all sites. In the wrong order, either would wait for memory at every byte.
    """

    def __init__(self, n_sites: int, n_tests: int) -> None:
        self.by_site = np.zeros((n_sites, n_tests), np.uint8)
        self.by_test = np.zeros((n_tests, -(-n_sites // BLOCK_CELLS) * BLOCK_CELLS), np.uint8)

    def route(
        self,
        column: NDArray[np.int32],
        limit: NDArray[np.int32],
        left: NDArray[np.int32],
        depth: int,
    ) -> NDArray[np.int32]:
        """Return the leaf that each site reaches in a tree from ``grow``."""
        nodes = np.stack([column, limit, left], axis=1)
        return find_leaves(self.by_test.view(np.int8), nodes, depth)[: len(self.by_site)]
