"""The graph on which messages are passed.

A pass visits the cells in order, forward or backward, and each sends to the neighbours that are
still to come. Messages are energies, ``(n_cells, n_types, n_classes)`` by receiver: ``along`` holds
those that the pass writes, ``against`` those of the other direction. Kernels read whole vectors,
so these arrays and ``unary`` must be padded at their end.
"""

import numpy as np


cdef class Edges:
    """Pairwise tables as the anchor sends through them, followed by their transposes."""

    def __init__(self, pairs, unary):
        """Take `Pairs`, and the padded (n_cells, n_classes) unary energies."""
        cdef const float[:, :, ::1] source = pairs.tables
        cdef Py_ssize_t leaf, a, b
        self.shifts, self.starts, self.leaves = pairs.shifts, pairs.starts, pairs.leaves
        self.unary = unary
        self.n_types, self.n_cells = pairs.leaves.shape
        self.n_leaves, self.n_classes = source.shape[0], source.shape[1]
        self.width = (self.n_classes + LANES - 1) // LANES * LANES
        self.tables = np.zeros((2 * self.n_leaves, self.n_classes, self.width), np.float32)
        with nogil:
            for leaf in range(self.n_leaves):
                for a in range(self.n_classes):
                    for b in range(self.n_classes):
                        self.tables[leaf, a, b] = source[leaf, a, b]
                        self.tables[self.n_leaves + leaf, b, a] = source[leaf, a, b]

    def beliefs(self, const float[:, :, ::1] along, const float[:, :, ::1] against):
        """Return the (n_cells, n_classes) unary energies plus all the messages to each cell."""
        result = np.array(self.unary)
        cdef float[:, ::1] out = result
        cdef Py_ssize_t cell, kind, k
        with nogil:
            for cell in range(self.n_cells):
                for kind in range(self.n_types):
                    for k in range(self.n_classes):
                        out[cell, k] += along[cell, kind, k] + against[cell, kind, k]
        return result
