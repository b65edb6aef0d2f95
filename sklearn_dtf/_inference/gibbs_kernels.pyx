"""Gibbs moves of single cells and of blocks, for as many chains at once as a vector has lanes.

The chains share the look-up of leaves and the choice of blocks, but no random label. Energies of a
cell are ``(n_classes, N_CHAINS)`` arrays, so all arithmetic runs across the chains.
"""

from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memset

from sklearn_dtf._inference.blocks cimport MAX_BLOCK, Blocks, Link, Node, leaf_of
from sklearn_dtf._runtime.lanes cimport (
    LANES, MAX_CLASSES, add, at_most, decay, inlined, lanes, load, logarithm, minimum,
    multiply, splat, store, subtract,
)
from sklearn_dtf._runtime.simd cimport vectorized

import numpy as np

cdef enum:
    CUT = 30  # classes less likely than exp(-CUT) are never drawn
    BATCH = 32  # vectors of random numbers made at a time

N_CHAINS = LANES


cdef class Sampler(Blocks):
    """Moves the ``(n_cells, N_CHAINS)`` labels in place. Only one thread may use an instance."""

    cdef const float[:, ::1] unary, rows
    cdef uint8_t[:, ::1] labels
    cdef float[:, :, ::1] block_energies
    cdef uint32_t[:, ::1] generators
    cdef float[BATCH * LANES] uniforms
    cdef Py_ssize_t n_uniforms

    def __init__(self, links, unary, labels, free, rng):
        super().__init__(links, free, rng.integers(2**63))
        self.unary, self.rows, self.labels = unary, links.rows, labels
        self.block_energies = np.empty((MAX_BLOCK, unary.shape[1], LANES), np.float32)
        self.generators = rng.integers(1, 2**32, (4, BATCH * LANES), np.uint32)

    def move_cells(self, const Py_ssize_t[::1] cells, float beta, float[:, :, ::1] sums):
        """Draw each cell at the inverse temperature ``beta``.

        Unless it is None, ``sums`` gains the probabilities with which the labels were drawn.
        """
        cdef float* target = NULL if sums is None else &sums[0, 0, 0]
        with nogil:
            move_cells(self, &cells[0], cells.shape[0], beta, target)

    def move_blocks(self, Py_ssize_t[::1] cells, float beta, float[:, :, ::1] sums):
        """Shuffle the cells, and draw a block round each that this sweep has not yet moved."""
        cdef float* target = NULL if sums is None else &sums[0, 0, 0]
        cdef Py_ssize_t index, other
        with nogil:
            for index in range(1, cells.shape[0]):
                other = self.draw(index + 1)
                cells[index], cells[other] = cells[other], cells[index]
            move_blocks(self, &cells[0], cells.shape[0], beta, target)


cdef inline inlined refill(Sampler self) noexcept nogil:
    """Advance many of Marsaglia's xorshift128 generators by one step."""
    cdef uint32_t* state = &self.generators[0, 0]
    cdef Py_ssize_t i, n = BATCH * LANES
    cdef uint32_t oldest, newest
    for i in range(n):
        oldest, newest = state[i] ^ (state[i] << 11), state[3 * n + i]
        state[i], state[n + i], state[2 * n + i] = state[n + i], state[2 * n + i], newest
        newest ^= (newest >> 19) ^ oldest ^ (oldest >> 8)
        state[3 * n + i] = newest
        self.uniforms[i] = <int>(newest >> 9) * <float>(1.0 / 8388608)
    self.n_uniforms = BATCH


cdef inline inlined write_conditional(
    Sampler self, Py_ssize_t cell, float* energy, Py_ssize_t K
) noexcept nogil:
    """Write a cell's energies given the labels of all the others."""
    cdef Py_ssize_t n_vectors = (K + LANES - 2) // LANES, width = n_vectors * LANES
    cdef Py_ssize_t v, chain, index, leaf, position, row, k
    cdef const Link* link
    cdef const Py_ssize_t* others
    cdef const uint8_t* labels
    cdef const float* rows
    cdef lanes[LANES] totals
    cdef float[LANES * LANES] by_chain
    for v in range(n_vectors):
        for chain in range(LANES):
            totals[chain] = load(&self.unary[cell, v * LANES])
        for index in range(self.links.shape[0]):
            link = &self.links[index]
            leaf = leaf_of(self, link, cell)
            if leaf < 0:
                continue
            rows = &self.rows[0, 0] + (link.first_row + leaf * link.n_rows) * width + v * LANES
            others = &self.others[link.first_other]
            if link.n_others == 1:
                labels = &self.labels[0, 0] + (cell + others[0]) * LANES
                for chain in range(LANES):
                    totals[chain] = add(totals[chain], load(rows + labels[chain] * width))
                continue
            for chain in range(LANES):
                row = 0
                for position in range(link.n_others):
                    row = row * K + self.labels[cell + others[position], chain]
                totals[chain] = add(totals[chain], load(rows + row * width))
        for chain in range(LANES):
            store(by_chain + chain * LANES, totals[chain])
        for k in range(min(K - 1 - v * LANES, <Py_ssize_t>LANES)):
            for chain in range(LANES):
                energy[(v * LANES + k) * LANES + chain] = by_chain[chain * LANES + k]
    store(energy + (K - 1) * LANES, splat(self.unary[cell, K - 1]))


cdef inline inlined exponentiate(
    float* energy, float beta, float* floor, float* total, Py_ssize_t K
) noexcept nogil:
    """Replace energies by ``exp(beta * (floor - energy))``; write their floor and their sum."""
    cdef Py_ssize_t k
    cdef lanes value = load(energy)
    for k in range(1, K):
        value = minimum(value, load(energy + k * LANES))
    store(floor, value)
    for k in range(K):
        store(energy + k * LANES, multiply(splat(beta), subtract(load(energy + k * LANES), value)))
    for k in range(K * LANES):
        energy[k] = decay(energy[k], CUT)
    value = load(energy)
    for k in range(1, K):
        value = add(value, load(energy + k * LANES))
    store(total, value)


cdef inline inlined draw_labels(
    Sampler self, Py_ssize_t cell, float* energy, float beta, float* sums, Py_ssize_t K
) noexcept nogil:
    cdef float[LANES] floor, total, drawn
    cdef Py_ssize_t k, chain
    cdef lanes threshold, below = splat(0), label = splat(0)
    cdef uint8_t* labels = &self.labels[cell, 0]
    exponentiate(energy, beta, floor, total, K)
    if self.n_uniforms == 0:
        refill(self)
    self.n_uniforms -= 1
    threshold = multiply(load(total), load(self.uniforms + self.n_uniforms * LANES))
    for k in range(K - 1):
        below = add(below, load(energy + k * LANES))
        label = add(label, at_most(below, threshold))
    store(drawn, label)
    for chain in range(LANES):
        labels[chain] = <uint8_t><int>drawn[chain]
    if sums != NULL:
        for chain in range(LANES):
            total[chain] = <float>1 / total[chain]
        sums += cell * K * LANES
        for k in range(K):
            below = multiply(load(total), load(energy + k * LANES))
            store(sums + k * LANES, add(load(sums + k * LANES), below))


cdef inline inlined move_cells_for(
    Sampler self, const Py_ssize_t* cells, Py_ssize_t n, float beta, float* sums, Py_ssize_t K
) noexcept nogil:
    cdef float[MAX_CLASSES * LANES] energy
    cdef Py_ssize_t index
    for index in range(n):
        write_conditional(self, cells[index], energy, K)
        draw_labels(self, cells[index], energy, beta, sums, K)


cdef vectorized move_cells(
    Sampler self, const Py_ssize_t* cells, Py_ssize_t n, float beta, float* sums
) noexcept nogil:
    # A constant number of classes lets the compiler unroll the loops over them.
    if self.unary.shape[1] == 2:
        move_cells_for(self, cells, n, beta, sums, 2)
    elif self.unary.shape[1] == 9:
        move_cells_for(self, cells, n, beta, sums, 9)
    else:
        move_cells_for(self, cells, n, beta, sums, self.unary.shape[1])


cdef inline inlined send_up(
    Sampler self, const Node* node, const float* energy, float* parent, float beta, Py_ssize_t K
) noexcept nogil:
    """Sum a node out of its block."""
    cdef float[MAX_CLASSES * LANES] joint, floors, totals
    cdef const float* last = &self.rows[node.first_row + K - 1, 0]
    cdef const float* row
    cdef Py_ssize_t a, b
    cdef float temperature = 1 / beta
    for a in range(K):
        row = &self.rows[node.first_row + a, 0]
        for b in range(K - 1):
            store(joint + b * LANES, add(load(energy + b * LANES), splat(row[b] - last[b])))
        store(joint + (K - 1) * LANES, load(energy + (K - 1) * LANES))
        exponentiate(joint, beta, floors + a * LANES, totals + a * LANES, K)
    for a in range(K * LANES):
        floors[a] -= temperature * logarithm(totals[a])
    for a in range(K):
        store(parent + a * LANES, add(
            load(parent + a * LANES), subtract(load(floors + a * LANES), load(floors))
        ))


cdef vectorized move_blocks(
    Sampler self, const Py_ssize_t* cells, Py_ssize_t n, float beta, float* sums
) noexcept nogil:
    # With the whole block set to the last class, the conditionals hold all of its energy but
    # the interactions, row[a][b] - row[last][b] for a parent of class a and a child of class b.
    cdef Node[MAX_BLOCK] nodes
    cdef Py_ssize_t K = self.unary.shape[1], index, size, i, chain, b
    cdef float* energies = &self.block_energies[0, 0, 0]
    cdef float* energy
    cdef const float* row
    cdef const float* last
    for index in range(n):
        size = self.grow(cells[index], nodes)
        for i in range(size):
            memset(&self.labels[nodes[i].cell, 0], <int>(K - 1), LANES)
        for i in range(size):
            write_conditional(self, nodes[i].cell, energies + i * K * LANES, K)
        for i in range(size - 1, 0, -1):
            energy = energies + nodes[i].parent * K * LANES
            send_up(self, &nodes[i], energies + i * K * LANES, energy, beta, K)
        for i in range(size):
            energy = energies + i * K * LANES
            for chain in range(LANES if i else 0):
                last = &self.rows[nodes[i].first_row + K - 1, 0]
                row = &self.rows[
                    nodes[i].first_row + self.labels[nodes[nodes[i].parent].cell, chain], 0
                ]
                for b in range(K - 1):
                    energy[b * LANES + chain] += row[b] - last[b]
            draw_labels(self, nodes[i].cell, energy, beta, sums, K)
