"""Steps of parallel mean field and their adjoints, on the cells ``start:stop`` of a flat lattice.

A constant added to all the energies of a cell changes nothing, so what neighbours contribute is
kept relative to the last class: two classes need one float, and nine fit one vector.
"""

from libc.string cimport memset

from sklearn_dtf._runtime.lanes cimport (
    LANES, add, add_scaled, inlined, lanes, load, softmin, splat, store,
)
from sklearn_dtf._runtime.simd cimport vectorized

from sklearn_dtf._runtime.padding import padded_zeros

cdef enum:
    BLOCK = 2048  # floats of a block of cells, which stays in the first cache beside the tables
    MAX_VECTORS = 32  # that the classes of a cell fill
    TILE = 9  # rows of a table that fit in the vector registers


def padded_width(Py_ssize_t n_classes):
    """Return the floats that hold all classes but the last."""
    return width_of(n_classes)


cdef inline Py_ssize_t width_of(Py_ssize_t n_classes) noexcept nogil:
    return 1 if n_classes <= 2 else (n_classes + LANES - 2) // LANES * LANES


cdef class Coupling:
    """The symmetric linear map from all cells' marginals to half of their expected energies."""

    cdef const Py_ssize_t[::1] shifts, starts
    cdef const int[:, ::1] leaves
    cdef float[:, :, :, ::1] tables  # receiving end, leaf, sender's class, receiver's class
    cdef Py_ssize_t n_classes

    def __init__(self, pairs):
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
        """Move ``energy`` half way to what is expected under ``before``; write its marginals."""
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
        """Carry the gradient by the energies back to the step that had these marginals."""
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

        ``products`` lacks the last column, which follows from ``row_sums``. ``summed`` is the sum
        of ``gradients``. Both stacks must be padded at their end.
        """
        with nogil:
            add_outer_products(
                self, &marginals[0, 0, 0], &gradients[0, 0, 0], &summed[0, 0], gradients.shape[0],
                &products[0, 0, 0], &row_sums[0, 0], start, stop,
            )


cdef inline inlined gather_for(
    Coupling self, const float* values, float* out, Py_ssize_t start, Py_ssize_t stop,
    Py_ssize_t K, Py_ssize_t width,
) noexcept nogil:
    cdef Py_ssize_t n_cells = self.leaves.shape[1]
    cdef Py_ssize_t kind, end, shift, anchor, i, b, v
    cdef const int* leaves
    cdef const float* tables
    cdef const float* table
    cdef const float* sender
    cdef float* target
    cdef lanes[MAX_VECTORS] totals
    memset(out, 0, (stop - start) * width * sizeof(float))
    for kind in range(self.shifts.shape[0]):
        leaves = &self.leaves[kind, 0]
        for end in range(2):
            shift = -self.shifts[kind] if end else self.shifts[kind]
            anchor = shift if end else 0
            tables = &self.tables[end, self.starts[kind], 0, 0]
            for i in range(max(start, -shift), min(stop, n_cells - shift)):
                if leaves[i + anchor] < 0:
                    continue
                table = tables + leaves[i + anchor] * K * width
                sender = values + (i + shift) * K
                target = out + (i - start) * width
                if width == 1:
                    target[0] += table[0] * sender[0] + table[1] * sender[1]
                    continue
                for v in range(width // LANES):
                    totals[v] = load(target + v * LANES)
                for b in range(K):
                    for v in range(width // LANES):
                        totals[v] = add_scaled(totals[v], sender[b], table + b * width + v * LANES)
                for v in range(width // LANES):
                    store(target + v * LANES, totals[v])


cdef vectorized gather(
    Coupling self, const float* values, float* out, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    # Constant sizes let the compiler unroll the loops and keep the sums in registers.
    cdef Py_ssize_t K = self.n_classes
    if K == 2:
        gather_for(self, values, out, start, stop, 2, 1)
    elif K == 3:
        gather_for(self, values, out, start, stop, 3, LANES)
    elif K == 8:
        gather_for(self, values, out, start, stop, 8, LANES)
    elif K == 9:
        gather_for(self, values, out, start, stop, 9, LANES)
    elif width_of(K) == LANES:
        gather_for(self, values, out, start, stop, K, LANES)
    elif width_of(K) == 2 * LANES:
        gather_for(self, values, out, start, stop, K, 2 * LANES)
    elif width_of(K) == 3 * LANES:
        gather_for(self, values, out, start, stop, K, 3 * LANES)
    else:
        gather_for(self, values, out, start, stop, K, width_of(K))


cdef inline inlined step_for(
    Coupling self, const float* unary, float* energy, const float* before, float* after,
    Py_ssize_t start, Py_ssize_t stop, Py_ssize_t K,
) noexcept nogil:
    cdef float[BLOCK] pull
    cdef Py_ssize_t width = width_of(K), size, i, k
    while start < stop:
        size = min(stop - start, BLOCK // max(width, K))
        gather(self, before, pull, start, start + size)
        for i in range(start * K, (start + size) * K):
            energy[i] = <float>0.5 * (energy[i] + unary[i])
        for i in range(size):
            for k in range(K - 1):
                energy[(start + i) * K + k] += pull[i * width + k]
        softmin(energy + start * K, after + start * K, size, K)
        start += size


cdef vectorized step(
    Coupling self, const float* unary, float* energy, const float* before, float* after,
    Py_ssize_t start, Py_ssize_t stop,
) noexcept nogil:
    if self.n_classes == 2:
        step_for(self, unary, energy, before, after, start, stop, 2)
    elif self.n_classes == 8:
        step_for(self, unary, energy, before, after, start, stop, 8)
    elif self.n_classes == 9:
        step_for(self, unary, energy, before, after, start, stop, 9)
    else:
        step_for(self, unary, energy, before, after, start, stop, self.n_classes)


cdef inline inlined step_back_for(
    Coupling self, const float* q, const float* later, float* earlier,
    Py_ssize_t start, Py_ssize_t stop, Py_ssize_t K,
) noexcept nogil:
    cdef float[BLOCK] pull
    cdef Py_ssize_t width = width_of(K), size, i, k, at
    cdef float mean, half = 0.5
    while start < stop:
        size = min(stop - start, BLOCK // max(width, K))
        gather(self, later, pull, start, start + size)
        for i in range(size):
            at = (start + i) * K
            mean = 0
            for k in range(K - 1):
                mean += q[at + k] * pull[i * width + k]
            for k in range(K - 1):
                earlier[at + k] = half * later[at + k] + q[at + k] * (mean - pull[i * width + k])
            earlier[at + K - 1] = half * later[at + K - 1] + q[at + K - 1] * mean
        start += size


cdef vectorized step_back(
    Coupling self, const float* q, const float* later, float* earlier,
    Py_ssize_t start, Py_ssize_t stop,
) noexcept nogil:
    if self.n_classes == 2:
        step_back_for(self, q, later, earlier, start, stop, 2)
    elif self.n_classes == 8:
        step_back_for(self, q, later, earlier, start, stop, 8)
    elif self.n_classes == 9:
        step_back_for(self, q, later, earlier, start, stop, 9)
    else:
        step_back_for(self, q, later, earlier, start, stop, self.n_classes)


cdef inline inlined add_outer_products_for(
    Coupling self, const float* q, const float* g, const float* summed, Py_ssize_t n_steps,
    float* products, float* row_sums, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t K,
) noexcept nogil:
    cdef Py_ssize_t width = width_of(K), n_cells = self.leaves.shape[1]
    cdef Py_ssize_t kind, shift, leaf, i, t, a, v, here, there
    cdef float first, second
    cdef float* target
    cdef lanes[TILE] rows
    cdef Py_ssize_t tile, top, n_rows, at
    for kind in range(self.shifts.shape[0]):
        shift = self.shifts[kind]
        for i in range(max(start, -shift), min(stop, n_cells - shift)):
            if self.leaves[kind, i] < 0:
                continue
            leaf = self.starts[kind] + self.leaves[kind, i]
            target = products + leaf * K * width
            for a in range(K):
                row_sums[leaf * K + a] += summed[i * K + a]
            if K == 2:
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
    float* products, float* sums, Py_ssize_t start, Py_ssize_t stop,
) noexcept nogil:
    cdef Py_ssize_t K = self.n_classes, end
    while start < stop:
        end = min(stop, start + max(BLOCK // K // 2, 16))
        if K == 2:
            add_outer_products_for(self, q, g, summed, n_steps, products, sums, start, end, 2)
        elif K == 3:
            add_outer_products_for(self, q, g, summed, n_steps, products, sums, start, end, 3)
        elif K == 8:
            add_outer_products_for(self, q, g, summed, n_steps, products, sums, start, end, 8)
        elif K == 9:
            add_outer_products_for(self, q, g, summed, n_steps, products, sums, start, end, 9)
        else:
            add_outer_products_for(self, q, g, summed, n_steps, products, sums, start, end, K)
        start = end
