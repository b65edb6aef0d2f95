"""Passes of sequential tree-reweighted message passing; see ``edges`` for the layout."""

from libc.math cimport INFINITY

from sklearn_dtf._inference.edges cimport Edges, find_edge, write_belief
from sklearn_dtf._utils.lanes cimport (
    LANES, MAX_CLASSES, add, first_lanes, inlined, lanes, least_lane, load, minimum, multiply,
    smallest, splat, store, subtract, unrolled,
)
from sklearn_dtf._utils.simd cimport vectorized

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

        Of classes within ``tie`` of the best, the first wins, so that rounding does not send parts
        of a region towards different optima.

        ``back`` holds the messages of a backward pass. ``labels`` is (n_cells,), and set before
        ``start``.
        """
        cdef double energy = 0
        with nogil:
            decode(self, &back[0, 0, 0], tie, &labels[0], start, stop, &energy)
        return energy


cdef float potts_penalty(Reweighted self, Py_ssize_t row) noexcept nogil:
    """Return what a table adds for unequal classes if that is all it tells apart, else -1."""
    cdef Py_ssize_t a, b
    cdef float equal = self.tables[row, 0, 0], unequal = self.tables[row, 0, 1]
    for a in range(self.n_classes):
        for b in range(self.n_classes):
            if self.tables[row, a, b] != (equal if a == b else unequal):
                return -1
    return unequal - equal


cdef inline inlined find_least(
    const float* values, Py_ssize_t K, Py_ssize_t n_vectors, float* least
) noexcept nogil:
    """Write the least of K values, which are read in whole vectors."""
    cdef Py_ssize_t last = (n_vectors - 1) * LANES, v
    cdef lanes best
    if K == 2:
        least[0] = min(values[0], values[1])
        return
    best = first_lanes(K - last, load(values + last), splat(INFINITY))
    for v in range(n_vectors - 1):
        best = minimum(best, load(values + v * LANES))
    least[0] = least_lane(best)


cdef inline inlined write_message(
    const float* values, float least, float cap, float* target, Py_ssize_t K, Py_ssize_t n_vectors
) noexcept nogil:
    """Write K values less ``least``, and at most ``cap``; what follows them is written back."""
    cdef Py_ssize_t v
    cdef lanes message
    if K == 2:
        target[0], target[1] = min(values[0] - least, cap), min(values[1] - least, cap)
        return
    for v in range(n_vectors):
        message = minimum(subtract(load(values + v * LANES), splat(least)), splat(cap))
        if v == n_vectors - 1:
            message = first_lanes(K - v * LANES, message, load(target + v * LANES))
        store(target + v * LANES, message)


cdef inline inlined minimize_out(
    Py_ssize_t K, const float* cavity, const float* table, float* message
) noexcept nogil:
    """Write ``message[a] = min over b of cavity[b] + table[b, a]``, in whole vectors.

    ``cavity`` is (K,), and ``table`` is (K, width).
    """
    cdef Py_ssize_t width = (K + LANES - 1) // LANES * LANES, v, at, b, c
    cdef lanes front, back
    for v in range(width // LANES):
        at = v * LANES
        front = add(splat(cavity[0]), load(table + at))
        back = add(splat(cavity[K - 1]), load(table + (K - 1) * width + at))
        # From both ends at once, since each minimum waits for the one before it.
        for b in range(1, (K + 1) // 2):
            c = K - 1 - b
            front = minimum(front, add(splat(cavity[b]), load(table + b * width + at)))
            back = minimum(back, add(splat(cavity[c]), load(table + c * width + at)))
        store(message + at, minimum(front, back))


cdef inline inlined send_for(
    Reweighted self, bint forward, float* along, const float* against,
    Py_ssize_t start, Py_ssize_t stop, double* result, Py_ssize_t K, Py_ssize_t n_vectors,
) noexcept nogil:
    """Do `Reweighted.send` for K classes, which fill ``n_vectors``; write its part of the bound."""
    # The energy is the sum of what each cell keeps of its belief and, for each edge, of
    # share * belief + table - both messages. The bound adds up the minima of these terms.
    cdef Py_ssize_t visit, cell, kind, row, receiver, v
    cdef float[MAX_CLASSES] belief, cavity, message
    cdef float least, penalty
    cdef double bound = 0
    cdef const float* returned
    cdef const float* table
    cdef float* target
    cdef lanes best
    for visit in range(start, stop):
        cell = visit if forward else self.n_cells - 1 - visit
        write_belief(self, cell, along, against, belief, K, n_vectors)
        find_least(belief, K, n_vectors, &least)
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
            if penalty >= 0:  # a class is reached from itself, or from the best at the penalty
                find_least(cavity, K, n_vectors, &least)
                bound += <double>least + table[0]
                write_message(cavity, least, penalty, target, K, n_vectors)
                continue
            unrolled(K, minimize_out, cavity, table, message)
            find_least(message, K, n_vectors, &least)
            bound += least
            write_message(message, least, INFINITY, target, K, n_vectors)
    result[0] = bound


cdef vectorized send(
    Reweighted self, bint forward, float* along, const float* against,
    Py_ssize_t start, Py_ssize_t stop, double* bound,
) noexcept nogil:
    """Do `send_for`, with a constant for one or two vectors, which then stay in registers."""
    cdef Py_ssize_t K = self.n_classes
    if K == 2:
        send_for(self, forward, along, against, start, stop, bound, 2, 1)
    elif K <= LANES:
        send_for(self, forward, along, against, start, stop, bound, K, 1)
    elif K <= 2 * LANES:
        send_for(self, forward, along, against, start, stop, bound, K, 2)
    else:
        send_for(self, forward, along, against, start, stop, bound, K, self.width // LANES)


cdef vectorized decode(
    Reweighted self, const float* back, float tie, int* labels,
    Py_ssize_t start, Py_ssize_t stop, double* energy,
) noexcept nogil:
    """Do `Reweighted.decode`, and add to ``energy``.

    ``paid`` is the energy that a class adds to the labels so far, so each factor counts once, at
    its later cell.
    """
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
                    # The transpose, as the earlier cell sends through it.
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
