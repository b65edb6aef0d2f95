"""The wanted cells of a lattice, in blocks on which a test is answered at once.

Where most cells are wanted, a block is some strips of adjacent cells, which are read a vector at
a time. Where few are, it is the next cells of their list. The responses are the same.
"""

import numpy as np

from libc.stdint cimport int32_t

from sklearn_dtf._features.boxes cimport Test, describe, respond_at
from sklearn_dtf._features.strips cimport BLOCK, MAX_ROWS, Block, respond_block
from sklearn_dtf._utils.lanes cimport LANES

SCATTERED_SHARE = 0.4
"""A listed cell costs about as much as two and a half in a strip."""


cdef class CellBlocks:
    """`wanted` is a (d, h, w) mask, or None for all cells. Threads may share the blocks."""

    def __init__(self, integrals, wanted=None):
        self.integrals, self.image = integrals, describe(integrals.sums, integrals.counts)
        self.masked = wanted is not None
        self.scattered = self.masked and np.count_nonzero(wanted) < SCATTERED_SHARE * wanted.size
        if self.scattered:
            self.listed = np.flatnonzero(wanted)
            self.n_blocks = (self.listed.shape[0] + BLOCK - 1) // BLOCK
            return
        if self.masked:
            self.wanted = wanted.ravel().view(np.uint8)
        self.n_down = (self.image.h + MAX_ROWS - 1) // MAX_ROWS
        self.n_rows = (self.image.h + self.n_down - 1) // self.n_down
        self.n_strips = BLOCK // LANES // self.n_rows
        self.n_across = (self.image.w - 1) // (self.n_strips * LANES) + 1
        self.n_blocks = self.image.d * self.n_down * self.n_across

    cdef void locate(self, Py_ssize_t index, Place* place) noexcept nogil:
        """Describe a block. If none of its cells is wanted, it has none."""
        cdef Py_ssize_t h = self.image.h, w = self.image.w, n = 0, n_wanted = 0, strip, y, x, cell
        cdef Block* block = &place.strips
        if self.scattered:
            place.n = min(<Py_ssize_t>BLOCK, self.listed.shape[0] - index * BLOCK)
            for n in range(place.n):
                cell = place.cells[n] = self.listed[index * BLOCK + n]
                place.axes[0][n], place.axes[1][n] = cell // w // h, cell // w % h
                place.axes[2][n] = <int32_t>(cell % w)
            return
        block.z = index // self.n_across // self.n_down
        block.y = index // self.n_across % self.n_down * self.n_rows
        block.x = index % self.n_across * self.n_strips * LANES
        block.n_rows = min(self.n_rows, h - block.y)
        block.n_strips = min(self.n_strips, (w - block.x + LANES - 1) // LANES)
        for strip in range(block.n_strips):
            for y in range(block.y, block.y + block.n_rows):
                for x in range(block.x + strip * LANES, block.x + (strip + 1) * LANES):
                    cell = (block.z * h + y) * w + x
                    if x >= w or (self.masked and not self.wanted[cell]):
                        cell = -1
                    place.cells[n] = cell
                    n_wanted += cell >= 0
                    n += 1
        place.n = n if n_wanted else 0

    cdef void respond(self, const Test* test, const Place* place, float* out) noexcept nogil:
        """Write the test's response at each cell of a block that has any."""
        if self.scattered:
            respond_at(&self.image, test, place.axes[0], place.axes[1], place.axes[2], place.n, out)
        else:
            respond_block(&self.image, test, &place.strips, out)
