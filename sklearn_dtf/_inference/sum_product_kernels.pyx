"""Passes of sum-product belief propagation and their adjoints; see ``edges`` for the layout.

Sums run over odds, with each table exponentiated once. There are ``K <= MAX_CLASSES`` classes, and
``by_x`` is the loss's gradient by ``x``, in its shape.
"""

from libc.math cimport fabsf

from sklearn_dtf._inference.edges cimport Edges, find_edge, write_belief
from sklearn_dtf._utils.lanes cimport (
    LANES, MAX_CLASSES, add, add_scaled, decay, exponentiate, inlined, lanes, load, logarithm,
    multiply, smallest, splat, store, subtract,
)
from sklearn_dtf._utils.simd cimport vectorized

import numpy as np

cdef enum:
    CUT = 43  # the product of two terms above exp(-CUT) is a normal float

cdef float RELIABLE = 1e-11  # a sum above this has lost nothing to the cut


cdef struct Message:
    # Before it is normalised, the message is floor[a] - log(sums[a]), where
    # sums[a] is the sum over the sender's classes b of weights[b] * kernel[b, a].
    float[MAX_CLASSES] cavity  # the sender's belief without the receiver's message
    float[MAX_CLASSES] weights
    float[MAX_CLASSES] sums
    const float* floor  # these two point to the table's, or else to the message's own
    const float* kernel
    float[MAX_CLASSES] own_floor
    float* own_kernel


cdef class SumProduct(Edges):
    """The passes over one image. Only one thread may use an instance."""

    cdef float[:, :, ::1] kernels  # with `floors`, what `write_kernel` makes of `tables`
    cdef float[:, ::1] floors, scratch

    def __init__(self, pairs, unary):
        super().__init__(pairs, unary)
        self.kernels = np.empty_like(self.tables)
        self.floors = np.empty((2 * self.n_leaves, self.width), np.float32)
        self.scratch = np.empty((self.n_classes, self.width), np.float32)
        with nogil:
            exponentiate_tables(self)

    def send(
        self,
        bint forward,
        float[:, :, ::1] along,
        const float[:, :, ::1] against,
        Py_ssize_t start,
        Py_ssize_t stop,
    ):
        """Do the visits ``start:stop`` of a pass; return the largest change of a message."""
        cdef float change = 0
        with nogil:
            send(self, forward, &along[0, 0, 0], &against[0, 0, 0], start, stop, &change)
        return change

    def send_back(
        self,
        bint forward,
        const float[:, :, ::1] along,
        const float[:, :, ::1] against,
        float[:, :, ::1] by_along,
        float[:, :, ::1] by_against,
        float[:, ::1] by_unary,
        double[:, :, ::1] by_tables,
        Py_ssize_t start,
        Py_ssize_t stop,
    ):
        """Undo the visits ``start:stop`` of a pass, last first, and add to the gradients.

        ``by_tables`` has a row for each table and then one for each transpose.
        """
        with nogil:
            send_back(
                self, forward, &along[0, 0, 0], &against[0, 0, 0], &by_along[0, 0, 0],
                &by_against[0, 0, 0], &by_unary[0, 0], &by_tables[0, 0, 0], start, stop,
            )


cdef inline inlined write_kernel(
    const float* table, const float* cavity, float* floor, float* kernel,
    Py_ssize_t K, Py_ssize_t width,
) noexcept nogil:
    """Write ``exp(floor[a] - cavity[b] - table[b, a])``, with 1 as the largest of each column.

    ``table`` and ``kernel`` are (K, width), ``cavity`` is (K,), and ``floor`` is (width,).
    """
    cdef Py_ssize_t v, b, at
    for b in range(K):
        for v in range(width // LANES):
            at = b * width + v * LANES
            store(kernel + at, add(splat(cavity[b]), load(table + at)))
    exponentiate(kernel, 1, CUT, floor, width, K)


cdef vectorized exponentiate_tables(SumProduct self) noexcept nogil:
    """Write the kernel and the floor of every table, for a sender that has no preference."""
    cdef float[MAX_CLASSES] zeros
    cdef Py_ssize_t row, b
    for b in range(self.n_classes):
        zeros[b] = 0
    for row in range(2 * self.n_leaves):
        write_kernel(
            &self.tables[row, 0, 0], zeros, &self.floors[row, 0], &self.kernels[row, 0, 0],
            self.n_classes, self.width,
        )


cdef inline inlined sum_out(Message* message, Py_ssize_t K, Py_ssize_t width) noexcept nogil:
    """Write a message's (width,) ``sums``, from its (K,) weights and its (K, width) kernel."""
    cdef Py_ssize_t v, b
    cdef lanes total
    for v in range(width // LANES):
        total = splat(0)
        for b in range(K):
            total = add_scaled(total, message.weights[b], message.kernel + b * width + v * LANES)
        store(message.sums + v * LANES, total)


cdef inline inlined compose(
    SumProduct self, Py_ssize_t row, const float* belief, const float* returned, Message* message
) noexcept nogil:
    """Sum over the sender's classes, without the message that the receiver has ``returned``.

    ``row`` is the edge's in ``tables``. ``belief`` and ``returned`` are read in whole vectors. The
    first K of the message's sums come out positive.
    """
    cdef Py_ssize_t K = self.n_classes, width = self.width // LANES * LANES, v, b
    cdef float least
    for v in range(width // LANES):
        store(
            message.cavity + v * LANES,
            subtract(load(belief + v * LANES), load(returned + v * LANES)),
        )
    least = smallest(message.cavity, K)
    for b in range(width):
        message.weights[b] = decay(fabsf(message.cavity[b] - least), CUT)
    message.kernel, message.floor = &self.kernels[row, 0, 0], &self.floors[row, 0]
    sum_out(message, K, width)
    if smallest(message.sums, K) > RELIABLE:
        return
    # The table forbids what the sender believes, so each column needs a scale of its own.
    for b in range(K):
        message.cavity[b] -= least
        message.weights[b] = 1
    write_kernel(
        &self.tables[row, 0, 0], message.cavity, message.own_floor, message.own_kernel, K, width
    )
    message.kernel, message.floor = message.own_kernel, message.own_floor
    sum_out(message, K, width)


cdef vectorized send(
    SumProduct self, bint forward, float* along, const float* against,
    Py_ssize_t start, Py_ssize_t stop, float* change,
) noexcept nogil:
    """Do `SumProduct.send`. Each message is stored with 0 as its least energy."""
    cdef Py_ssize_t K = self.n_classes, width = self.width // LANES * LANES
    cdef Py_ssize_t visit, cell, kind, row, receiver, a
    cdef float[MAX_CLASSES] belief, energy
    cdef float least, largest = 0
    cdef float* target
    cdef Message message
    message.own_kernel = &self.scratch[0, 0]
    for visit in range(start, stop):
        cell = visit if forward else self.n_cells - 1 - visit
        write_belief(self, cell, along, against, belief, K, width // LANES)
        for kind in range(self.n_types):
            row = find_edge(self, cell, kind, forward, &receiver)
            if row < 0:
                continue
            compose(self, row, belief, against + (cell * self.n_types + kind) * K, &message)
            for a in range(width):
                energy[a] = message.floor[a] - logarithm(message.sums[a])
            least = smallest(energy, K)
            target = along + (receiver * self.n_types + kind) * K
            for a in range(K):
                largest = max(largest, fabsf(energy[a] - least - target[a]))
                target[a] = energy[a] - least
    change[0] = largest


cdef vectorized send_back(
    SumProduct self, bint forward, const float* along, const float* against, float* by_along,
    float* by_against, float* by_unary, double* by_tables, Py_ssize_t start, Py_ssize_t stop,
) noexcept nogil:
    """Do `SumProduct.send_back`, composing each message again from those that the pass left.

    ``terms[a]`` is the gradient by the message's class a, times the probability of the sender's
    class b given a. It goes to the table's entry, and its sum over a to the cavity.
    """
    # The gradient by a message sums to zero, but any rounding in that sum would grow from cell to
    # cell, so its mean is taken out.
    cdef Py_ssize_t K = self.n_classes, width = self.width // LANES * LANES
    cdef Py_ssize_t visit, cell, kind, row, receiver, a, b, v, slot
    cdef float[MAX_CLASSES] belief, by_belief, scaled, terms
    cdef float by_cavity, mean
    cdef const float* by_message
    cdef double* by_row
    cdef Message message
    message.own_kernel = &self.scratch[0, 0]
    for a in range(width):
        scaled[a] = 0
    for visit in range(stop - 1, start - 1, -1):
        cell = visit if forward else self.n_cells - 1 - visit
        write_belief(self, cell, along, against, belief, K, width // LANES)
        for b in range(K):
            by_belief[b] = 0
        for kind in range(self.n_types):
            row = find_edge(self, cell, kind, forward, &receiver)
            if row < 0:
                continue
            slot = (cell * self.n_types + kind) * K
            compose(self, row, belief, against + slot, &message)
            by_message = by_along + (receiver * self.n_types + kind) * K
            mean = 0
            for a in range(K):
                mean += by_message[a] / K
            for a in range(K):
                scaled[a] = (by_message[a] - mean) / message.sums[a]
            for b in range(K):
                if message.weights[b] == 0:
                    continue
                for v in range(width // LANES):
                    store(terms + v * LANES, multiply(
                        multiply(splat(message.weights[b]), load(scaled + v * LANES)),
                        load(message.kernel + b * width + v * LANES),
                    ))
                by_cavity = 0
                by_row = by_tables + (row * K + b) * K
                for a in range(K):
                    by_cavity += terms[a]
                    by_row[a] += terms[a]
                by_belief[b] += by_cavity
                by_against[slot + b] -= by_cavity
        for b in range(K):
            by_unary[cell * K + b] += by_belief[b]
        for kind in range(self.n_types):
            slot = (cell * self.n_types + kind) * K
            for b in range(K):
                by_along[slot + b] += by_belief[b]
                by_against[slot + b] += by_belief[b]
