"""Random blocks of cells that can be sampled exactly, given all the other cells.

The factors among the cells of a block are pairwise and form a tree. Blocks follow strong factors
round corners, where rows and columns would cut them. They never depend on the labels, so every
block move leaves the distribution unchanged.
"""

import numpy as np

from sklearn_dtf._utils.random_numbers cimport random_below


cdef class Blocks:
    """Splits the free cells into blocks, anew in each sweep."""

    def __init__(self, links, free, uint64_t seed):
        """Take `Links`, and a flag for each cell that says whether it may move."""
        self.links, self.others = links.records, links.others
        self.first_rows, self.strengths = links.first_rows, links.strengths
        self.taken = np.where(free, 0, np.iinfo(np.int64).max)
        self.touched = np.zeros(len(free), np.int64)
        self.state = seed

    def start_sweep(self):
        """Make every free cell available again."""
        self.sweep += 1

    def next_block(self, Py_ssize_t root):
        """Return the cells of a new block, none if ``root`` is not available."""
        cdef Node[MAX_BLOCK] nodes
        return [nodes[index].cell for index in range(self.grow(root, nodes))]

    cdef Py_ssize_t grow(self, Py_ssize_t root, Node* nodes) noexcept nogil:
        """Grow a block depth first into the (MAX_BLOCK,) ``nodes``; return its size.

        A cell may join if it is available and just one factor, a pair, ties it to the block: so no
        loop forms. Of those beside the tip, the greatest strength times a random number wins.
        """
        cdef Py_ssize_t size = 1, tip = 0, index, row, cell, other
        cdef const Link* link
        cdef float best, score
        if self.taken[root] >= self.sweep:
            return 0
        self.block += 1
        nodes[0].cell, nodes[0].parent = root, -1
        self.take(root)
        while tip >= 0 and size < MAX_BLOCK:
            cell, best = nodes[tip].cell, 0
            for index in range(self.links.shape[0]):
                link = &self.links[index]
                row = self.first_rows[cell, index]
                if row < 0 or link.n_others != 1:
                    continue
                other = cell + self.others[link.first_other]
                if self.taken[other] >= self.sweep or self.touched[other] != 2 * self.block:
                    continue
                score = self.strengths[row] * (1 + random_below(&self.state, 1024))
                if score > best:
                    best = score
                    nodes[size].cell, nodes[size].parent = other, tip
                    nodes[size].first_row = self.first_rows[other, link.reverse]
            if best > 0:
                self.take(nodes[size].cell)
                tip = size
                size += 1
            else:
                tip = nodes[tip].parent
        return size

    cdef void take(self, Py_ssize_t cell) noexcept nogil:
        """Put a cell into the present block, and count it in its neighbours' ``touched``."""
        cdef Py_ssize_t index, position, other
        cdef const Link* link
        self.taken[cell] = self.sweep
        for index in range(self.links.shape[0]):
            link = &self.links[index]
            if self.first_rows[cell, index] < 0:
                continue
            for position in range(link.n_others):
                other = cell + self.others[link.first_other + position]
                self.touched[other] = 2 * self.block + (self.touched[other] >= 2 * self.block)
