"""Passes of sequential tree-reweighted message passing; see ``edges`` for the layout."""

from sklearn_dtf._inference.edges cimport Edges, find_edge, write_belief
from sklearn_dtf._runtime.lanes cimport (
    LANES, MAX_CLASSES, add, inlined, lanes, load, minimum, multiply, smallest, splat, store,
    subtract,
)
from sklearn_dtf._runtime.simd cimport vectorized

import numpy as np


cdef class Reweighted(Edges):
    """The passes over one image."""

    cdef float[::1] shares  # of a cell's belief, for each chain through it
    cdef float[::1] penalties  # for unequal classes where a table is Potts, else negative

    def __init__(self, pairs, unary):
        super().__init__(pairs, unary)
        cdef Py_ssize_t cell, kind, row, receiver, n_later, n_earlier
        self.shares = np.empty(self.n_cells, np.float32)
        self.penalties = np.empty(2 * self.n_leaves, np.float32)
        with nogil:
            for cell in range(self.n_cells):
                n_later = n_earlier = 0
                for kind in range(self.n_types):
                    n_later += find_edge(self, cell, kind, True, &receiver) >= 0
                    n_earlier += find_edge(self, cell, kind, False, &receiver) >= 0
                self.shares[cell] = 1.0 / max(n_later, n_earlier, 1)
            for row in range(2 * self.n_leaves):
                self.penalties[row] = potts_penalty(self, row)

    def send(
        self,
        bint forward,
        float[:, :, ::1] along,
        const float[:, :, ::1] against,
        Py_ssize_t start,
        Py_ssize_t stop,
    ):
        """Do the visits ``start:stop`` of a pass; return their part of the lower bound."""
        cdef double bound = 0
        with nogil:
            send(self, forward, &along[0, 0, 0], &against[0, 0, 0], start, stop, &bound)
        return bound

    def decode(
        self,
        const float[:, :, ::1] back,
        float tie,
        int[::1] labels,
        Py_ssize_t start,
        Py_ssize_t stop,
    ):
        """Label cells given the earlier labels and the later cells' messages; return the energy.

        Of classes within ``tie`` of the best, the first wins, so that rounding does not send
        parts of a region towards different optima.
        """
        cdef double energy = 0
        with nogil:
            decode(self, &back[0, 0, 0], tie, &labels[0], start, stop, &energy)
        return energy


cdef float potts_penalty(Reweighted self, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t a, b
    cdef float equal = self.tables[row, 0, 0], unequal = self.tables[row, 0, 1]
    for a in range(self.n_classes):
        for b in range(self.n_classes):
            if self.tables[row, a, b] != (equal if a == b else unequal):
                return -1
    return unequal - equal


cdef inline inlined send_for(
    Reweighted self, bint forward, float* along, const float* against,
    Py_ssize_t start, Py_ssize_t stop, double* result, Py_ssize_t K,
) noexcept nogil:
    # The energy is the sum of what each cell keeps of its belief and, for each edge, of
    # share * belief + table - both messages. The bound adds up the minima of these terms.
    cdef Py_ssize_t n_vectors = (K + LANES - 1) // LANES
    cdef Py_ssize_t visit, cell, kind, row, receiver, v, a, b
    cdef float[MAX_CLASSES] belief, cavity, message
    cdef float least, penalty
    cdef double bound = 0
    cdef const float* returned
    cdef const float* table
    cdef float* target
    cdef lanes best
    for visit in range(start, stop):
        cell = visit if forward else self.n_cells - 1 - visit
        write_belief(self, cell, along, against, belief, K)
        least = smallest(belief, K)
        bound += least
        for v in range(n_vectors):
            best = subtract(load(belief + v * LANES), splat(least))
            store(belief + v * LANES, multiply(best, splat(self.shares[cell])))
        for kind in range(self.n_types):
            row = find_edge(self, cell, kind, forward, &receiver)
            if row < 0:
                continue
            returned = against + (cell * self.n_types + kind) * K
            target = along + (receiver * self.n_types + kind) * K
            table, penalty = &self.tables[row, 0, 0], self.penalties[row]
            for v in range(n_vectors):
                best = subtract(load(belief + v * LANES), load(returned + v * LANES))
                store(cavity + v * LANES, best)
            if penalty >= 0:
                least = smallest(cavity, K)
                bound += <double>least + table[0]
                for a in range(K):
                    target[a] = min(cavity[a] - least, penalty)
                continue
            for v in range(n_vectors):
                best = add(splat(cavity[0]), load(table + v * LANES))
                for b in range(1, K):
                    best = minimum(
                        best, add(splat(cavity[b]), load(table + (b * n_vectors + v) * LANES))
                    )
                store(message + v * LANES, best)
            least = smallest(message, K)
            bound += least
            for a in range(K):
                target[a] = message[a] - least
    result[0] = bound


cdef vectorized send(
    Reweighted self, bint forward, float* along, const float* against,
    Py_ssize_t start, Py_ssize_t stop, double* bound,
) noexcept nogil:
    # A constant number of classes lets the compiler unroll the loops over them.
    if self.n_classes == 2:
        send_for(self, forward, along, against, start, stop, bound, 2)
    elif self.n_classes == 8:
        send_for(self, forward, along, against, start, stop, bound, 8)
    else:
        send_for(self, forward, along, against, start, stop, bound, self.n_classes)


cdef vectorized decode(
    Reweighted self, const float* back, float tie, int* labels,
    Py_ssize_t start, Py_ssize_t stop, double* energy,
) noexcept nogil:
    cdef Py_ssize_t K = self.n_classes, cell, kind, row, other, v, label
    cdef float[MAX_CLASSES] paid, expected
    cdef float least
    cdef lanes so_far, to_come
    for cell in range(start, stop):
        for v in range(self.width // LANES):
            so_far, to_come = load(&self.unary[cell, v * LANES]), splat(0)
            for kind in range(self.n_types):
                to_come = add(to_come, load(back + (cell * self.n_types + kind) * K + v * LANES))
                row = find_edge(self, cell, kind, False, &other)
                if row >= 0:
                    row += self.n_leaves if row < self.n_leaves else -self.n_leaves
                    so_far = add(so_far, load(&self.tables[row, labels[other], v * LANES]))
            store(paid + v * LANES, so_far)
            store(expected + v * LANES, add(so_far, to_come))
        least = smallest(expected, K)
        label = 0
        while expected[label] > least + tie:
            label += 1
        labels[cell] = label
        energy[0] += paid[label]
