"""Grow one tree from histograms of binned responses.

A tree is grown on n samples, of which sample i is the site ``rows[i]`` of a `Bins`. A column is a
candidate test, and every bin is below ``BINS``. A node's ``members`` are its samples, in ascending
order, and ``best`` is the split to beat: it is replaced only by one that gains more.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport log
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memset

from sklearn_dtf._utils.lanes cimport LANES, add_lanes, prefetch
from sklearn_dtf._utils.random_numbers cimport random_bits
from sklearn_dtf._utils.simd cimport vectorized

from sklearn_dtf._utils.padding import padded_zeros

cdef enum:
    BINS = 32
    GROUP = 8  # columns at a time
    WORK_BETWEEN_INTERRUPTS = 20000000

N_BINS = BINS
N_STATISTICS = LANES


cdef struct Split:
    double gain
    int column, bin  # samples above the bin go right


cdef vectorized _bin(
    const float[:, ::1] responses, const float[:, ::1] edges, const Py_ssize_t[::1] columns,
    uint8_t[:, :] by_test, uint8_t[:, ::1] by_site, int32_t[::1] counts,
) noexcept nogil:
    """Do `bin_responses`, into the run's (n_columns, n) `by_test` and (n, n_columns) `by_site`.

    A row of `by_test` is contiguous. `counts` is (n,) scratch.
    """
    cdef Py_ssize_t n = responses.shape[1], t, i, k
    cdef const float* row
    cdef float[BINS - 1] own
    cdef int32_t count
    cdef uint8_t* line
    cdef uint8_t* column
    cdef Py_ssize_t width = by_site.shape[1]
    for t in range(responses.shape[0]):
        row = &responses[t, 0]
        for k in range(BINS - 1):
            own[k] = edges[t, k]
        for i in range(n):
            counts[i] = 0
        for k in range(0, BINS - 2, 5):
            for i in range(n):
                count = (row[i] > own[k]) + (row[i] > own[k + 1]) + (row[i] > own[k + 2])
                counts[i] += count + (row[i] > own[k + 3]) + (row[i] > own[k + 4])
        line, column = &by_test[columns[t], 0], &by_site[0, columns[t]]
        for i in range(n):
            line[i] = counts[i] + (row[i] > own[BINS - 2])
        for i in range(n):
            column[i * width] = line[i]


def bin_responses(
    const float[:, ::1] responses,
    const float[:, ::1] edges,
    const Py_ssize_t[::1] columns,
    bins,
    run,
):
    """Write how many of `edges[t]` lie below `responses[t]` to a run of `Bins`' `columns[t]`.

    `responses` is (n_tests, n), `edges` is (n_tests, N_BINS - 1), and `run` is a slice of n sites.
    """
    cdef uint8_t[:, :] by_test = bins.by_test[:, run]
    cdef uint8_t[:, ::1] by_site = bins.by_site[run]
    cdef int32_t[::1] counts = np.empty(responses.shape[1], np.int32)
    with nogil:
        _bin(responses, edges, columns, by_test, by_site, counts)


cdef vectorized sum_statistics(
    const uint8_t[:, ::1] bins, const int32_t[::1] rows, const float[:, ::1] statistics,
    const int32_t* members, Py_ssize_t n, const int32_t* columns, int n_columns, float* histograms,
) noexcept nogil:
    """Write the (n_columns, BINS, LANES) sums of n members' statistics, by column and bin.

    `bins` is by site, so that a member's bins are fetched together.
    """
    cdef Py_ssize_t i, c, group
    cdef Py_ssize_t[GROUP] found
    cdef const uint8_t* row
    cdef float* first
    cdef float[LANES] own
    memset(histograms, 0, n_columns * BINS * LANES * sizeof(float))
    for i in range(n):
        if i + 4 < n:
            row = &bins[rows[members[i + 4]], 0]
            for c in range((bins.shape[1] + 63) // 64):
                prefetch(row + 64 * c)
        row = &bins[rows[members[i]], 0]
        for c in range(LANES):
            own[c] = statistics[members[i], c]
        # A group's addresses come first, since loads may wait for the stores before them.
        for group in range(n_columns // GROUP):
            first = histograms + group * GROUP * BINS * LANES
            for c in range(GROUP):
                found[c] = row[columns[group * GROUP + c]]
            for c in range(GROUP):
                add_lanes(first + (c * BINS + found[c]) * LANES, own)
        for c in range(n_columns // GROUP * GROUP, n_columns):
            add_lanes(histograms + (c * BINS + row[columns[c]]) * LANES, own)


cdef vectorized best_newton_split(
    float* histogram, int column, float ridge, float min_weight, Split* best
) noexcept nogil:
    """Improve `best` by a split of one column's (BINS, LANES) histogram, which is summed in place.

    Lane 0 holds the curvature and the others the gradient: a side scores ``|G|^2 / (H + ridge)``,
    and needs a curvature of `min_weight`.
    """
    cdef int b, k
    cdef float left, right, parent = 0, gain
    cdef float* total = histogram + (BINS - 1) * LANES
    cdef float* side
    for b in range(1, BINS):
        add_lanes(histogram + b * LANES, histogram + (b - 1) * LANES)
    for k in range(1, LANES):
        parent += total[k] * total[k]
    parent /= total[0] + ridge
    for b in range(BINS - 1):
        side = histogram + b * LANES
        if side[0] < min_weight:
            continue
        if total[0] - side[0] < min_weight:
            break
        left = right = 0
        for k in range(1, LANES):
            left += side[k] * side[k]
            right += (total[k] - side[k]) * (total[k] - side[k])
        gain = left / (side[0] + ridge) + right / (total[0] - side[0] + ridge) - parent
        if gain > best.gain:
            best.gain, best.column, best.bin = gain, column, b


cdef inline double xlogx(double x) noexcept nogil:
    """Return ``x log x``, and 0 for what rounding leaves of an empty sum."""
    return x * log(x) if x > 1e-12 else 0


cdef class Criterion:
    """Finds a node's best split among some columns of the bins."""

    cdef const uint8_t[:, ::1] bins  # by test
    cdef const int32_t[::1] rows  # (n,)
    cdef int min_leaf  # at least 1

    cdef void search(
        self, const int32_t* members, Py_ssize_t n, const int32_t* columns, int n_columns,
        Split* best,
    ) noexcept nogil:
        """Improve `best` by a split on one of the columns that leaves `min_leaf` on each side."""

    cdef bint leaves_enough(
        self, const int32_t* members, Py_ssize_t n, const Split* split
    ) noexcept nogil:
        """Tell whether the split sends at least `min_leaf` of the n members to each side."""
        cdef Py_ssize_t i, right = 0
        for i in range(n):
            right += self.bins[split.column, self.rows[members[i]]] > split.bin
            if min(right, i + 1 - right) >= self.min_leaf:
                return True
        return False


cdef class NewtonGain(Criterion):
    """The fall of the log loss to second order: information gain beyond the earlier trees."""

    cdef const uint8_t[:, ::1] by_site
    cdef const float[:, ::1] statistics  # (n, LANES): the curvature, then the gradient
    cdef float[::1] histograms
    cdef float ridge, min_weight

    def __init__(self, bins, rows, min_leaf, statistics, ridge, min_weight):
        self.bins, self.rows, self.min_leaf = bins.by_test, rows, min_leaf
        self.statistics, self.ridge, self.min_weight = statistics, ridge, min_weight
        self.by_site = bins.by_site
        self.histograms = padded_zeros(len(bins.by_test) * BINS * LANES)

    cdef void search(
        self, const int32_t* members, Py_ssize_t n, const int32_t* columns, int n_columns,
        Split* best,
    ) noexcept nogil:
        """Sum all the columns' histograms in one pass over the members, then scan each."""
        cdef float* histograms = &self.histograms[0]
        cdef Split split
        cdef int c
        sum_statistics(
            self.by_site, self.rows, self.statistics, members, n, columns, n_columns, histograms
        )
        for c in range(n_columns):
            split = best[0]
            best_newton_split(
                histograms + c * BINS * LANES, columns[c], self.ridge, self.min_weight, &split
            )
            if split.gain > best.gain and self.leaves_enough(members, n, &split):
                best[0] = split


cdef class InformationGain(Criterion):
    """The fall of the entropy of weighted targets, numbered from 0."""

    cdef const int32_t[::1] targets  # (n,)
    cdef const float[::1] weights  # (n,), not negative
    cdef int32_t[::1] slots, local  # the node's own number of each target, and of each member's
    cdef double[::1] histogram, totals, lefts  # weights by those numbers; the first also by bin

    def __init__(self, bins, rows, min_leaf, targets, weights):
        self.bins, self.rows, self.min_leaf = bins.by_test, rows, min_leaf
        self.targets, self.weights = targets, weights
        n_targets = np.max(targets, initial=0) + 1
        self.slots = np.empty(n_targets, np.int32)
        self.local = np.empty(len(targets), np.int32)
        self.histogram = np.empty(n_targets * BINS)
        self.totals, self.lefts = np.empty((2, n_targets))

    cdef void search(
        self, const int32_t* members, Py_ssize_t n, const int32_t* columns, int n_columns,
        Split* best,
    ) noexcept nogil:
        """Number the node's targets, then scan each column; a pure node is not split."""
        cdef Py_ssize_t i, present = 0
        cdef int c, target
        # Deep nodes hold few of the label pairs: number those anew, to keep the histograms short.
        memset(&self.slots[0], 0xFF, self.slots.shape[0] * sizeof(int32_t))
        for i in range(n):
            target = self.targets[members[i]]
            if self.slots[target] < 0:
                self.slots[target] = present
                self.totals[present] = 0
                present += 1
            self.local[i] = self.slots[target]
            self.totals[self.local[i]] += self.weights[members[i]]
        if present > 1:
            for c in range(n_columns):
                self.scan(members, n, columns[c], present, best)

    cdef void scan(
        self, const int32_t* members, Py_ssize_t n, int column, Py_ssize_t present, Split* best
    ) noexcept nogil:
        """Improve `best` by a split on one column, given `local` and the `present` `totals`."""
        cdef Py_ssize_t[BINS] sizes
        cdef Py_ssize_t i, k, n_left = 0
        cdef int b
        cdef double total = 0, left = 0, spread = 0, mass, gain
        memset(sizes, 0, sizeof(sizes))
        memset(&self.histogram[0], 0, present * BINS * sizeof(double))
        for i in range(n):
            b = self.bins[column, self.rows[members[i]]]
            sizes[b] += 1
            self.histogram[b * present + self.local[i]] += self.weights[members[i]]
        for k in range(present):
            self.lefts[k] = 0
            total += self.totals[k]
        for b in range(BINS - 1):
            if sizes[b] == 0:
                continue
            n_left += sizes[b]
            if n - n_left < self.min_leaf:
                break
            for k in range(present):
                mass = self.histogram[b * present + k]
                if mass > 0:
                    spread -= xlogx(self.lefts[k]) + xlogx(self.totals[k] - self.lefts[k])
                    self.lefts[k] += mass
                    spread += xlogx(self.lefts[k]) + xlogx(self.totals[k] - self.lefts[k])
                    left += mass
            # `spread` is the sum of xlogx over both sides' targets, less that over the parent's.
            gain = spread + xlogx(total) - xlogx(left) - xlogx(total - left)
            # Of equal splits the first column wins, whatever the rounding.
            if n_left >= self.min_leaf and gain > best.gain * (1 + 1e-9):
                best.gain, best.column, best.bin = gain, column, b


def grow(Criterion criterion, int max_depth, int n_columns, double min_gain, uint64_t seed):
    """Grow breadth first, trying `n_columns` random columns at each node.

    Return each node's column, bin, left child and gain, and the tree's depth. A sample goes to
    `left + 1` when its bin is above the node's. A leaf is its own left child, and has the last bin.
    """
    cdef const uint8_t[:, ::1] bins = criterion.bins
    cdef const int32_t[::1] rows = criterion.rows
    cdef Py_ssize_t n = rows.shape[0], width = bins.shape[0]
    # A node's members are the slice of `members` that its start and size give.
    capacity = min(2 * (n // criterion.min_leaf) + 1, 2 ** <object>(max_depth + 1))
    table, gain_array = np.zeros((6, capacity), np.int32), np.zeros(capacity, np.float32)
    cdef int32_t[::1] column = table[0], limit = table[1], left = table[2]
    cdef int32_t[::1] start = table[3], size = table[4], depth = table[5]
    cdef float[::1] gains = gain_array
    cdef int32_t[::1] members = np.arange(n, dtype=np.int32), spare = np.empty(n, np.int32)
    cdef int32_t[::1] columns = np.arange(width, dtype=np.int32)
    cdef Py_ssize_t node = 0, n_nodes = 1, i, j, n_left, n_right, work = 0
    cdef int32_t* own
    cdef Split best
    cdef bint goes_right
    n_columns = min(n_columns, width)
    size[0] = n
    with nogil:
        while node < n_nodes:
            best.gain, best.column = min_gain, -1
            own = &members[0] + start[node]
            if depth[node] < max_depth and size[node] >= 2 * criterion.min_leaf:
                # The first steps of a shuffle draw the columns.
                for i in range(n_columns if n_columns < width else 0):
                    j = i + (random_bits(&seed) >> 1) % (width - i)
                    columns[i], columns[j] = columns[j], columns[i]
                criterion.search(own, size[node], &columns[0], n_columns, &best)
                work += (<Py_ssize_t>size[node] + 8 * BINS) * n_columns
                if work > WORK_BETWEEN_INTERRUPTS:
                    work = 0
                    with gil:
                        PyErr_CheckSignals()
            if best.column < 0:
                limit[node], left[node] = BINS - 1, node
            else:
                # A stable partition without a branch: write to both sides, and advance one.
                n_left = n_right = 0
                for i in range(size[node]):
                    goes_right = bins[best.column, rows[own[i]]] > best.bin
                    spare[n_right] = own[n_left] = own[i]
                    n_right += goes_right
                    n_left += not goes_right
                for i in range(n_right):
                    own[n_left + i] = spare[i]
                column[node], limit[node], left[node] = best.column, best.bin, n_nodes
                gains[node] = best.gain
                start[n_nodes], size[n_nodes] = start[node], n_left
                start[n_nodes + 1], size[n_nodes + 1] = start[node] + n_left, n_right
                depth[n_nodes] = depth[n_nodes + 1] = depth[node] + 1
                n_nodes += 2
            node += 1
    return (*table[:3, :n_nodes].copy(), gain_array[:n_nodes].copy(), depth[n_nodes - 1])
