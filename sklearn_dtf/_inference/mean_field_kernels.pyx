"""Steps of parallel mean field and their adjoints, on the cells ``start:stop`` of a flat lattice.

A constant added to all the energies of a cell changes nothing, so what neighbours contribute is
kept relative to the last class: ``width`` is one float for two classes, and else the whole vectors
that hold the others.

There are ``2 <= K <= MAX_CLASSES`` classes. Energies, marginals ``q`` and gradients ``g`` are
``(n_cells, K)``. A factor whose other cell would lie outside the lattice has a negative leaf.
"""

from libc.string cimport memset

from sklearn_dtf._utils.lanes cimport (
    LANES, MAX_CLASSES, add, add_lanes, add_scaled, inlined, lanes, load, softmin, splat, store,
    transpose, unrolled,
)
from sklearn_dtf._utils.simd cimport vectorized

from sklearn_dtf._utils.padding import padded_zeros

cdef enum:
    BLOCK = 2048  # floats of a block of cells, which stays in the first cache beside the tables
    SLAB = 4  # vectors of a cell's energies that are summed together
    TILE = 9  # rows of a table that fit in the vector registers


def padded_width(Py_ssize_t n_classes):
    """Return the floats that hold all classes but the last."""
    return width_of(n_classes)


cdef inline Py_ssize_t width_of(Py_ssize_t n_classes) noexcept nogil:
    """Return `padded_width`."""
    return 1 if n_classes <= 2 else (n_classes + LANES - 2) // LANES * LANES


cdef class Coupling:
    """The symmetric linear map from all cells' marginals to half of their expected energies."""

    cdef const Py_ssize_t[::1] shifts, starts  # these and `leaves` as in `Pairs`
    cdef const int[:, ::1] leaves
    cdef float[:, :, :, ::1] tables  # receiving end, leaf, sender's class, receiver's class
    cdef Py_ssize_t n_classes

    def __init__(self, pairs):
        """Take `Pairs`; halve each table, and lay it out for either end to receive through."""
        cdef const float[:, :, ::1] source = pairs.tables
        cdef Py_ssize_t leaf, a, b, last = source.shape[1] - 1
        cdef float half = 0.5
        self.shifts, self.starts, self.leaves = pairs.shifts, pairs.starts, pairs.leaves
        self.n_classes = last + 1
        self.tables = padded_zeros(2, source.shape[0], last + 1, width_of(last + 1))
        with nogil:
            for leaf in range(source.shape[0]):
                for b in range(last + 1):
                    for a in range(last):
                        self.tables[0, leaf, b, a] = half * (
                            source[leaf, a, b] - source[leaf, last, b]
                        )
                        self.tables[1, leaf, b, a] = half * (
                            source[leaf, b, a] - source[leaf, b, last]
                        )

    def step(
        self,
        const float[:, ::1] unary,
        float[:, ::1] energy,
        const float[:, ::1] before,
        float[:, ::1] after,
        Py_ssize_t start,
        Py_ssize_t stop,
    ):
        """Move ``energy`` half way to what is expected under ``before``; write its marginals.

        ``after`` must not be ``before``, which is read beyond ``start:stop``.
        """
        with nogil:
            step(self, &unary[0, 0], &energy[0, 0], &before[0, 0], &after[0, 0], start, stop)

    def step_back(
        self,
        const float[:, ::1] marginals,
        const float[:, ::1] later,
        float[:, ::1] earlier,
        Py_ssize_t start,
        Py_ssize_t stop,
    ):
        """Carry the gradient by the energies back to the step that had these marginals.

        ``earlier`` is written, and must not be ``later``.
        """
        with nogil:
            step_back(self, &marginals[0, 0], &later[0, 0], &earlier[0, 0], start, stop)

    def add_outer_products(
        self,
        const float[:, :, ::1] marginals,
        const float[:, :, ::1] gradients,
        const float[:, ::1] summed,
        float[:, :, ::1] products,
        float[:, ::1] row_sums,
        Py_ssize_t start,
        Py_ssize_t stop,
    ):
        """Add each factor's ``g_i q_j' + q_i g_j'`` of all steps to its leaf.

        The stacks are (n_steps, n_cells, K), and ``summed`` is the sum of ``gradients`` over the
        steps; all three must be padded at their end. ``products`` is (n_leaves, K, width) and lacks
        the last column. That follows from ``row_sums``, which is (n_leaves, K in whole vectors).
        """
        with nogil:
            add_outer_products(
                self, &marginals[0, 0, 0], &gradients[0, 0, 0], &summed[0, 0], gradients.shape[0],
                &products[0, 0, 0], &row_sums[0, 0], start, stop,
            )


cdef inline inlined add_slab(
    const int* leaves, Py_ssize_t n, const float* senders, const float* tables, float* targets,
    Py_ssize_t K, Py_ssize_t width, Py_ssize_t n_vectors,
) noexcept nogil:
    """Do `add_products` for the first ``n_vectors <= SLAB`` vectors of each row."""
    cdef lanes[SLAB] totals
    cdef Py_ssize_t i, b, v
    cdef const float* table
    cdef const float* sender
    cdef float* target
    for i in range(n):
        if leaves[i] < 0:
            continue
        table = tables + leaves[i] * (K * width)
        sender, target = senders + i * K, targets + i * width
        if width == 1:
            target[0] += table[0] * sender[0] + table[1] * sender[1]
            continue
        for v in range(n_vectors):
            totals[v] = load(target + v * LANES)
        for b in range(K):
            for v in range(n_vectors):
                totals[v] = add_scaled(totals[v], sender[b], table + b * width + v * LANES)
        for v in range(n_vectors):
            store(target + v * LANES, totals[v])


cdef inline inlined add_products(
    Py_ssize_t K, const int* leaves, Py_ssize_t n, const float* senders, const float* tables,
    float* targets,
) noexcept nogil:
    """Add ``senders[i] @ tables[leaves[i]]`` to ``targets[i]``, where that leaf is not negative.

    The shapes are (n, K), (n_leaves, K, width) and (n, width).
    """
    cdef Py_ssize_t width = width_of(K), at = 0
    if width == 2 * LANES:  # rows this short still feel the cost of a variable stride
        add_slab(leaves, n, senders, tables, targets, K, 2 * LANES, 2)
        return
    # Only a constant number of vectors stays in registers: whole slabs first, then the rest.
    while width - at >= SLAB * LANES:
        add_slab(leaves, n, senders, tables + at, targets + at, K, width, SLAB)
        at += SLAB * LANES
    if width - at == 3 * LANES:
        add_slab(leaves, n, senders, tables + at, targets + at, K, width, 3)
    elif width - at == 2 * LANES:
        add_slab(leaves, n, senders, tables + at, targets + at, K, width, 2)
    elif width > at:
        add_slab(leaves, n, senders, tables + at, targets + at, K, width, 1)


cdef vectorized gather(
    Coupling self, const float* values, float* pull, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """Apply the coupling to (n_cells, K) values, and write the rows ``start:stop`` to ``pull``.

    Those are at most `cells_per_block`. ``pull`` is (stop - start, K) with a vector to spare, and
    its last class is 0.
    """
    cdef float[BLOCK] padded
    cdef Py_ssize_t K = self.n_classes, width = width_of(K), n_cells = self.leaves.shape[1]
    cdef Py_ssize_t kind, end, shift, first, last, i, v
    memset(padded, 0, (stop - start) * width * sizeof(float))
    for kind in range(self.shifts.shape[0]):
        # A cell receives first as the anchor, and then as the other end, whose leaf the sender has.
        for end in range(2):
            shift = -self.shifts[kind] if end else self.shifts[kind]
            first, last = max(start, -shift), min(stop, n_cells - shift)
            if first < last:
                unrolled(
                    K, add_products, &self.leaves[kind, first + end * shift], last - first,
                    values + (first + shift) * K, &self.tables[end, self.starts[kind], 0, 0],
                    padded + (first - start) * width,
                )
    if width == 1:
        for i in range(stop - start):
            pull[2 * i], pull[2 * i + 1] = padded[i], 0
        return
    # Close up the rows. A row's last vector spills into the next row, so last vectors go first.
    for v in range(width // LANES - 1, -1, -1):
        for i in range(stop - start):
            store(pull + i * K + v * LANES, load(padded + i * width + v * LANES))
    for i in range(stop - start):
        pull[i * K + K - 1] = 0


cdef inline Py_ssize_t cells_per_block(Py_ssize_t K) noexcept nogil:
    """Return how many cells fit ``BLOCK``, as a multiple of ``LANES`` for `share_row_sums`."""
    return BLOCK // max(width_of(K), K) // LANES * LANES


cdef vectorized step(
    Coupling self, const float* unary, float* energy, const float* before, float* after,
    Py_ssize_t start, Py_ssize_t stop,
) noexcept nogil:
    """Do `Coupling.step`, a block of cells at a time."""
    cdef float[BLOCK + LANES] pull
    cdef Py_ssize_t K = self.n_classes, size, at, i
    while start < stop:
        size, at = min(stop - start, cells_per_block(K)), start * K
        gather(self, before, pull, start, start + size)
        for i in range(size * K):
            energy[at + i] = <float>0.5 * (energy[at + i] + unary[at + i]) + pull[i]
        if K == 2:
            softmin(energy + at, after + at, size, 2)
        else:
            softmin(energy + at, after + at, size, K)
        start += size


cdef inline inlined share_row_sums(float* rows, Py_ssize_t n, Py_ssize_t K) noexcept nogil:
    """Replace each value of (n, K) ``rows``, whose last column is 0, by the sum of its row.

    Rows are transposed ``LANES`` at a time, so there must be room for whole such groups and a
    vector more, all of it finite.
    """
    cdef float[MAX_CLASSES * LANES] by_class
    cdef float[BLOCK] sums
    cdef lanes total
    cdef Py_ssize_t n_vectors = width_of(K) // LANES, group, v, k, i
    if K == 2:
        for i in range(n):
            rows[2 * i + 1] = rows[2 * i]
        return
    for group in range((n + LANES - 1) // LANES):
        for v in range(n_vectors):
            transpose(rows + (group * K + v) * LANES, K, by_class + v * LANES * LANES, LANES)
        total = splat(0)
        for k in range(K - 1):
            total = add(total, load(by_class + k * LANES))
        store(sums + group * LANES, total)
    for v in range((K - 1) // LANES, -1, -1):
        for i in range(n):
            store(rows + i * K + v * LANES, splat(sums[i]))


cdef vectorized step_back(
    Coupling self, const float* q, const float* later, float* earlier,
    Py_ssize_t start, Py_ssize_t stop,
) noexcept nogil:
    """Do `Coupling.step_back`, a block of cells at a time.

    The coupling is symmetric, so `gather` gives the gradient by ``q`` too. Through the softmax that
    becomes ``q * (q . pull - pull)``, and the damping passes on half of ``later``.
    """
    cdef float[BLOCK + LANES] pull, mean
    cdef Py_ssize_t K = self.n_classes, size, at, i
    memset(mean, 0, sizeof(mean))
    while start < stop:
        size, at = min(stop - start, cells_per_block(K)), start * K
        gather(self, later, pull, start, start + size)
        for i in range(size * K):
            mean[i] = q[at + i] * pull[i]
        share_row_sums(mean, size, K)
        for i in range(size * K):
            earlier[at + i] = <float>0.5 * later[at + i] + q[at + i] * (mean[i] - pull[i])
        start += size


cdef inline inlined add_outer_products_of(
    Py_ssize_t K, const int* leaves, Py_ssize_t n, const float* q, const float* g,
    Py_ssize_t shift, Py_ssize_t n_steps, Py_ssize_t n_cells, const float* summed,
    float* products, float* row_sums,
) noexcept nogil:
    """Do `Coupling.add_outer_products` for one factor type, on n anchors in a row.

    ``leaves``, ``q``, ``g`` and ``summed`` point at the first anchor; ``products`` and
    ``row_sums`` at the type's first leaf.
    """
    cdef Py_ssize_t width = width_of(K), n_vectors = (K + LANES - 1) // LANES
    cdef Py_ssize_t i, t, a, v, here, there, tile, top, n_rows, at
    cdef float first, second
    cdef float* target
    cdef lanes[TILE] rows
    for i in range(n):
        if leaves[i] < 0:
            continue
        target = products + leaves[i] * (K * width)
        for v in range(n_vectors):
            add_lanes(row_sums + (leaves[i] * n_vectors + v) * LANES, summed + i * K + v * LANES)
        if width == 1:
            first = second = 0
            for t in range(n_steps):
                here = (t * n_cells + i) * K
                there = here + shift * K
                first += g[here] * q[there] + q[here] * g[there]
                second += g[here + 1] * q[there] + q[here + 1] * g[there]
            target[0] += first
            target[1] += second
            continue
        # A tile of rows stays in registers through all the steps.
        for v in range(width // LANES):
            for tile in range((K + TILE - 1) // TILE):
                top = tile * TILE
                n_rows = min(K - top, <Py_ssize_t>TILE)
                for a in range(TILE):
                    rows[a] = splat(0)
                for t in range(n_steps):
                    here = (t * n_cells + i) * K + top
                    there = (t * n_cells + i + shift) * K + v * LANES
                    for a in range(TILE):
                        if a < n_rows:
                            rows[a] = add_scaled(rows[a], g[here + a], q + there)
                            rows[a] = add_scaled(rows[a], q[here + a], g + there)
                for a in range(TILE):
                    if a < n_rows:
                        at = (top + a) * width + v * LANES
                        store(target + at, add(load(target + at), rows[a]))


cdef vectorized add_outer_products(
    Coupling self, const float* q, const float* g, const float* summed, Py_ssize_t n_steps,
    float* products, float* row_sums, Py_ssize_t start, Py_ssize_t stop,
) noexcept nogil:
    """Do `Coupling.add_outer_products`, on a few cells at a time, which stay in the cache."""
    cdef Py_ssize_t K = self.n_classes, n_cells = self.leaves.shape[1]
    cdef Py_ssize_t end, kind, shift, first, last, leaf
    while start < stop:
        end = min(stop, start + max(BLOCK // K // 2, 16))
        for kind in range(self.shifts.shape[0]):
            shift, leaf = self.shifts[kind], self.starts[kind]
            first, last = max(start, -shift), min(end, n_cells - shift)
            if first < last:
                unrolled(
                    K, add_outer_products_of, &self.leaves[kind, first], last - first,
                    q + first * K, g + first * K, shift, n_steps, n_cells, summed + first * K,
                    products + leaf * K * width_of(K),
                    row_sums + leaf * ((K + LANES - 1) // LANES * LANES),
                )
        start = end
