"""Extremely randomised trees (Geurts et al., 2006) on binned responses.

A node's random numbers depend on its path alone, not on the nodes grown before it. So a few more
labels leave most of every tree as it was, and the map does not flicker from one refit to the next.
"""

import numpy as np

from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memset

from sklearn_dtf._utils.random_numbers cimport mixed

cdef enum:
    DRAWS_PER_TRY = 4  # A column that is constant in a node is not counted, up to so many times.


cdef inline double purity(const double* masses, Py_ssize_t n_classes) noexcept nogil:
    """Return the weight less Gini's impurity times the weight; a split's gain is its rise."""
    cdef double total = 1e-30, squares = 0
    cdef Py_ssize_t k
    for k in range(n_classes):
        total += masses[k]
        squares += masses[k] * masses[k]
    return squares / total


def grow_at_random(
    const uint8_t[:, ::1] bins,
    const int32_t[::1] labels,
    const float[::1] weights,
    Py_ssize_t n_classes,
    int max_depth,
    int min_leaf,
    int n_tried,
    uint64_t seed,
):
    """Grow one tree, breadth first, until its leaves are pure.

    `bins` is (n_columns, n_cells). A node takes the best of `n_tried` cuts, each at a random
    place in a random column.

    Return each node's column, bin, left child, gain and (n_classes,) weights, and the depth.
    A cell goes to `left + 1` when its bin is above the node's. A leaf is its cells left child.
    """
    cdef int32_t[::1] members = np.arange(len(labels), dtype=np.int32)
    capacity = min(2 * len(labels), 2 ** <object>(max_depth + 1))
    table, by_class = np.zeros((6, capacity), np.int32), np.zeros((capacity + 2, n_classes))
    gain_array = np.zeros(capacity, np.float32)
    cdef int32_t[::1] column = table[0], limit = table[1], left = table[2]
    cdef int32_t[::1] start = table[3], size = table[4], depth = table[5]
    cdef double[:, ::1] masses = by_class
    cdef float[::1] gains = gain_array
    cdef uint64_t[::1] keys = np.empty(capacity, np.uint64)
    # The two spare rows hold the classes' weights on either side of a cut.
    cdef double* sides = &masses[masses.shape[0] - 2, 0]
    cdef Py_ssize_t node = 0, n_nodes = 1, n, i, c, last, n_right, n_valid, draw
    cdef const uint8_t* line
    cdef int32_t* cells
    cdef uint8_t low, high, cut
    cdef uint64_t key
    cdef double gain, best
    cdef bint pure, right
    size[0], keys[0] = members.shape[0], seed
    with nogil:
        while node < n_nodes:
            # Each node owns a span of `members`, and its children share that span out.
            cells, n, pure = &members[start[node]], size[node], True
            for i in range(n):
                masses[node, labels[cells[i]]] += weights[cells[i]]
                pure &= labels[cells[i]] == labels[cells[0]]
            left[node], best, n_valid = node, -1, 0
            for draw in range(0 if pure or depth[node] >= max_depth else DRAWS_PER_TRY * n_tried):
                key = mixed(keys[node] + 2 + draw)
                c = (key >> 32) * bins.shape[0] >> 32
                line, low, high = &bins[c, 0], 255, 0
                for i in range(n):
                    low, high = min(low, line[cells[i]]), max(high, line[cells[i]])
                if low == high:
                    continue
                cut, n_right = low + ((key & 0xFFFF) * (high - low) >> 16), 0
                memset(sides, 0, 2 * n_classes * sizeof(double))
                for i in range(n):
                    right = line[cells[i]] > cut
                    sides[right * n_classes + labels[cells[i]]] += weights[cells[i]]
                    n_right += right
                gain = purity(sides, n_classes) + purity(sides + n_classes, n_classes)
                # Of equal cuts the first wins, whatever the rounding.
                if gain > best * (1 + 1e-9) and min(n_right, n - n_right) >= min_leaf:
                    best, column[node], limit[node] = gain, c, cut
                n_valid += 1
                if n_valid == n_tried:
                    break
            if best >= 0:
                # Cells that go right are swapped to the end of the node's span.
                line, i, last = &bins[column[node], 0], 0, n
                while i < last:
                    if line[cells[i]] > limit[node]:
                        last -= 1
                        cells[i], cells[last] = cells[last], cells[i]
                    else:
                        i += 1
                left[node] = n_nodes
                gains[node] = max(best - purity(&masses[node, 0], n_classes), 0)
                for i in range(2):
                    start[n_nodes], size[n_nodes] = start[node] + i * last, n - last if i else last
                    depth[n_nodes], keys[n_nodes] = depth[node] + 1, mixed(keys[node] + i)
                    n_nodes += 1
            node += 1
    nodes = (*table[:3, :n_nodes], gain_array[:n_nodes], by_class[:n_nodes])
    return (*nodes, depth[n_nodes - 1])
