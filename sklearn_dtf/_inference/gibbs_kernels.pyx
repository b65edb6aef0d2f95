"""Gibbs moves of single cells and of blocks, for as many chains at once as a vector has lanes.

The chains share the look-up of leaves and the choice of blocks, but no random label. Energies of a
cell are ``(n_classes, N_CHAINS)`` arrays, so all arithmetic runs across the chains.

There are ``2 <= K <= MAX_CLASSES`` classes, and ``width`` is that of ``Links.rows``. Cells are flat
indices of free cells, and ``sums`` is NULL or the lattice's ``(n_cells, K, N_CHAINS)``.
"""

from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy, memset

from sklearn_dtf._inference.blocks cimport MAX_BLOCK, Blocks, Link, Node
from sklearn_dtf._utils.lanes cimport (
    LANES, MAX_CLASSES, add, add_up, at_most, exponentiate, inlined, lanes, load, logarithm,
    multiply, splat, store, subtract, transpose,
)
from sklearn_dtf._utils.random_numbers cimport fill_uniform, random_below
from sklearn_dtf._utils.simd cimport vectorized

import numpy as np

from sklearn_dtf._utils.padding import padded_zeros

cdef extern from *:
    """
    #define dtf_join(total, row, by_odds) \\
        ((by_odds) ? dtf_multiply(total, dtf_load(row)) : dtf_add(total, dtf_load(row)))
    """
    # Add a row of energies, or multiply by one of odds
    lanes join "dtf_join"(lanes total, const float* row, bint by_odds) noexcept nogil

cdef enum:
    CUT = 30  # classes less likely than exp(-CUT) are never drawn
    BATCH = 8  # cells that are drawn together
    ABREAST = 4  # cells whose running sums fit in the vector registers
    N_GENERATORS = 256  # a multiple of a batch's draws

N_CHAINS = LANES


cdef class Sampler(Blocks):
    """Moves the ``(n_cells, N_CHAINS)`` labels in place. Only one thread may use an instance."""

    cdef const float[:, ::1] unary, rows  # (n_cells, K) and (n_rows, width), both padded
    cdef const float[:, ::1] unary_odds, row_odds  # their exponentials, or None
    cdef uint8_t[:, ::1] labels
    cdef float[:, :, ::1] work  # the conditionals of a batch or a block
    cdef uint32_t[:, ::1] generators
    cdef float[N_GENERATORS] uniforms
    cdef Py_ssize_t n_uniforms  # that are still unused

    def __init__(self, links, unary, odds, labels, free, rng):
        super().__init__(links, free, rng.integers(2**63))
        self.unary, self.rows, self.labels = unary, links.rows, labels
        self.unary_odds, self.row_odds = odds or (None, None)
        # A conditional is written in squares, the last of which may reach into the next one.
        self.work = padded_zeros(MAX_BLOCK + LANES, unary.shape[1], LANES)
        self.generators = rng.integers(1, 2**32, (4, N_GENERATORS), np.uint32)

    def move_cells(self, const Py_ssize_t[::1] cells, float beta, float[:, :, ::1] sums):
        """Draw cells, of which no two share a factor, at the inverse temperature ``beta``.

        Unless it is None, ``sums`` gains the probabilities with which the labels were drawn.
        """
        cdef float* target = NULL if sums is None else &sums[0, 0, 0]
        cdef bint by_odds = beta == 1 and self.row_odds is not None
        with nogil:
            move_cells(self, &cells[0], cells.shape[0], beta, target, by_odds)

    def move_blocks(self, Py_ssize_t[::1] cells, float beta, float[:, :, ::1] sums):
        """Shuffle the cells, and draw a block round each that this sweep has not yet moved."""
        cdef float* target = NULL if sums is None else &sums[0, 0, 0]
        cdef Py_ssize_t index, other
        with nogil:
            for index in range(1, cells.shape[0]):
                other = random_below(&self.state, index + 1)
                cells[index], cells[other] = cells[other], cells[index]
            move_blocks(self, &cells[0], cells.shape[0], beta, target)


cdef inline inlined write_conditional(
    Sampler self, Py_ssize_t cell, float* out, Py_ssize_t n, Py_ssize_t K, Py_ssize_t width,
    bint by_odds,
) noexcept nogil:
    """Write a cell's energies, or its odds, given all other labels, in rows that are n apart.

    ``out`` is (K, LANES), but ``width`` rows are written if those are more. Each chain sums rows of
    classes, and a transpose then turns the vectors to run across chains.
    """
    cdef Py_ssize_t v, chain, index
    cdef const int* first_rows = &self.first_rows[cell, 0]
    cdef const float* unary = (&self.unary_odds[0, 0] if by_odds else &self.unary[0, 0]) + cell * K
    cdef const float* all_rows = &self.row_odds[0, 0] if by_odds else &self.rows[0, 0]
    cdef const Link* link
    cdef const uint8_t* labels
    cdef const float* rows
    cdef Py_ssize_t[LANES] spelled
    cdef lanes[LANES] totals
    cdef float[LANES * LANES] by_chain
    for v in range(width // LANES):
        for chain in range(LANES):
            totals[chain] = load(unary + v * LANES)
        for index in range(self.links.shape[0]):
            link = &self.links[index]
            if first_rows[index] < 0:
                continue
            rows = all_rows + first_rows[index] * width + v * LANES
            if link.n_others == 1:
                labels = &self.labels[0, 0] + (cell + self.others[link.first_other]) * LANES
                for chain in range(LANES):
                    totals[chain] = join(totals[chain], rows + labels[chain] * width, by_odds)
            else:
                spell_rows(self, link, cell, spelled)
                for chain in range(LANES):
                    totals[chain] = join(totals[chain], rows + spelled[chain] * width, by_odds)
        for chain in range(LANES):
            store(by_chain + chain * LANES, totals[chain])
        transpose(by_chain, LANES, out + v * LANES * n, n)
    store(out + (K - 1) * n, splat(unary[K - 1]))


cdef inline inlined spell_rows(
    Sampler self, const Link* link, Py_ssize_t cell, Py_ssize_t* rows
) noexcept nogil:
    """Write, for each chain, the number that the labels of a factor's other cells spell.

    Its base is K, and ``rows`` is (LANES,).
    """
    cdef Py_ssize_t index, chain, other
    for chain in range(LANES):
        rows[chain] = 0
    for index in range(link.first_other, link.first_other + link.n_others):
        other = cell + self.others[index]
        for chain in range(LANES):
            rows[chain] = rows[chain] * self.unary.shape[1] + self.labels[other, chain]


cdef inline inlined invert(
    const float* odds, const float* uniforms, Py_ssize_t n, Py_ssize_t K, Py_ssize_t n_vectors,
    float* total, float* drawn,
) noexcept nogil:
    """Draw a class for each column in the first ``n_vectors <= ABREAST`` vectors of (K, n) odds.

    ``total`` gets the column's sum, and ``drawn`` the first class at which the running sum is above
    the column's uniform share of it.
    """
    cdef lanes[ABREAST] threshold, below, label
    cdef Py_ssize_t v, k
    for v in range(n_vectors):
        threshold[v] = below[v] = load(odds + v * LANES)
    for k in range(1, K):
        for v in range(n_vectors):
            threshold[v] = add(threshold[v], load(odds + k * n + v * LANES))
    for v in range(n_vectors):
        store(total + v * LANES, threshold[v])
        threshold[v] = multiply(threshold[v], load(uniforms + v * LANES))
        label[v] = at_most(below[v], threshold[v])
    for k in range(1, K - 1):
        for v in range(n_vectors):
            below[v] = add(below[v], load(odds + k * n + v * LANES))
            label[v] = add(label[v], at_most(below[v], threshold[v]))
    for v in range(n_vectors):
        store(drawn + v * LANES, label[v])


cdef inline inlined draw_labels(
    Sampler self, const Py_ssize_t* cells, Py_ssize_t n_cells, const float* odds, float* sums,
    Py_ssize_t n, Py_ssize_t K,
) noexcept nogil:
    """Draw from (K, n) odds, whose columns are the chains of one cell after another.

    ``n`` is one vector or ``BATCH`` of them, and every column has a positive sum.
    """
    cdef float[BATCH * LANES] total, drawn
    cdef uint8_t[BATCH * LANES] labels
    cdef Py_ssize_t abreast = min(n // LANES, <Py_ssize_t>ABREAST), v, k, i
    cdef lanes share
    cdef float* cell_sums
    if self.n_uniforms < n:
        fill_uniform(&self.generators[0, 0], N_GENERATORS, self.uniforms)
        self.n_uniforms = N_GENERATORS
    self.n_uniforms -= n
    for v in range(n // LANES // abreast):
        i = v * abreast * LANES
        invert(odds + i, self.uniforms + self.n_uniforms + i, n, K, abreast, total + i, drawn + i)
    for i in range(n):
        labels[i] = <uint8_t><int>drawn[i]
    for v in range(n_cells):
        memcpy(&self.labels[cells[v], 0], labels + v * LANES, LANES)
    if sums != NULL:
        for i in range(n):
            total[i] = <float>1 / total[i]
        for v in range(n_cells):
            cell_sums = sums + cells[v] * K * LANES
            for k in range(K):
                share = multiply(load(total + v * LANES), load(odds + k * n + v * LANES))
                store(cell_sums + k * LANES, add(load(cell_sums + k * LANES), share))


cdef inline inlined move_cells_for(
    Sampler self, const Py_ssize_t* cells, Py_ssize_t n_cells, float beta, float* sums,
    bint by_odds, Py_ssize_t K, Py_ssize_t width,
) noexcept nogil:
    """Draw cells that share no factor, a batch at a time; ``by_odds`` needs ``beta == 1``."""
    # Each draw is a long chain of dependent steps, so a batch of cells takes each step together.
    cdef float* values = &self.work[0, 0, 0]
    cdef float[BATCH * LANES] floor
    cdef Py_ssize_t size, i, n = BATCH * LANES
    while n_cells > 0:
        size = min(n_cells, <Py_ssize_t>BATCH)
        if size < BATCH:  # the spare columns are computed too, so they must hold numbers
            for i in range(K * n):
                values[i] = 1
        if by_odds:
            for i in range(size):
                write_conditional(self, cells[i], values + i * LANES, n, K, width, True)
        else:
            for i in range(size):
                write_conditional(self, cells[i], values + i * LANES, n, K, width, False)
            exponentiate(values, beta, CUT, floor, n, K)
        draw_labels(self, cells, size, values, sums, n, K)
        cells += size
        n_cells -= size


cdef vectorized move_cells(
    Sampler self, const Py_ssize_t* cells, Py_ssize_t n, float beta, float* sums, bint by_odds
) noexcept nogil:
    """Do `move_cells_for`, with constants for two classes and for rows of one vector."""
    # A constant width makes the address of a row a shift, where it would be a product.
    cdef Py_ssize_t K = self.unary.shape[1], width = self.rows.shape[1] // LANES * LANES
    if K == 2:
        move_cells_for(self, cells, n, beta, sums, by_odds, 2, LANES)
    elif width == LANES:
        move_cells_for(self, cells, n, beta, sums, by_odds, K, LANES)
    else:
        move_cells_for(self, cells, n, beta, sums, by_odds, K, width)


cdef inline inlined send_up(
    Sampler self, const Node* node, const float* energy, float* parent, float beta, Py_ssize_t K
) noexcept nogil:
    """Sum a node out of its block: add its message to the energies of its parent.

    Both cells' energies are (K, LANES), and ``energy`` already holds the messages of the node's
    children. The message is relative to that for the parent's first class.
    """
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
        exponentiate(joint, beta, CUT, floors + a * LANES, LANES, K)
        add_up(joint, totals + a * LANES, LANES, K)
    for a in range(K * LANES):
        floors[a] -= temperature * logarithm(totals[a])
    for a in range(K):
        store(parent + a * LANES, add(
            load(parent + a * LANES), subtract(load(floors + a * LANES), load(floors))
        ))


cdef vectorized move_blocks(
    Sampler self, const Py_ssize_t* cells, Py_ssize_t n, float beta, float* sums
) noexcept nogil:
    """Grow a block round each of n cells that is still available, and draw it exactly."""
    # With the whole block set to the last class, the conditionals hold all of its energy but
    # the interactions, row[a][b] - row[last][b] for a parent of class a and a child of class b.
    cdef Node[MAX_BLOCK] nodes
    cdef Py_ssize_t K = self.unary.shape[1], width = self.rows.shape[1] // LANES * LANES
    cdef Py_ssize_t index, size, i, chain, b
    cdef float* energies = &self.work[0, 0, 0]
    cdef float* energy
    cdef float[LANES] floor
    cdef const float* row
    cdef const float* last
    for index in range(n):
        size = self.grow(cells[index], nodes)
        for i in range(size):
            memset(&self.labels[nodes[i].cell, 0], <int>(K - 1), LANES)
        for i in range(size):
            energy = energies + i * K * LANES
            write_conditional(self, nodes[i].cell, energy, LANES, K, width, False)
        # Children come after their parents: sum out from the leaves, then draw from the root.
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
            exponentiate(energy, beta, CUT, floor, LANES, K)
            draw_labels(self, &nodes[i].cell, 1, energy, sums, LANES, K)
