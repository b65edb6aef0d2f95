"""Walk trees at every cell of a lattice, a short run of cells at a time."""

import numpy as np

from libc.stdint cimport int32_t, uint32_t

from sklearn_dtf._features._boxes cimport RUN, Integrals, Test, describe, respond_row
from sklearn_dtf._runtime.lanes cimport LANES, add_lanes, inlined
from sklearn_dtf._runtime.simd cimport vectorized


cdef enum:
    TOP_LEVELS = 4


cdef struct Node:
    int32_t test
    float threshold
    int32_t left


cdef inline inlined descend(
    const Node* nodes, const float* responses, int32_t root, int32_t end, int depth, Py_ssize_t n,
    int32_t* at,
) noexcept nogil:
    # A leaf leads to itself, so all cells take `depth` steps and no branch depends on the data.
    cdef const Node* node
    cdef const float* own
    cdef float threshold
    cdef int32_t q, step, mask
    cdef Py_ssize_t i, padded = (n + 7) // 8 * 8
    for i in range(padded):
        at[i] = root
    # The top levels have so few nodes that it is quicker to ask each of all cells, in vector loops.
    for q in range(root, min(root + (1 << TOP_LEVELS) - 1, end)):
        own = responses + <Py_ssize_t>nodes[q].test * RUN
        threshold, step = nodes[q].threshold, nodes[q].left - q
        for i in range(padded):
            mask = -<int32_t>(at[i] == q)
            at[i] += mask & (step + <int32_t>(own[i] > threshold))
    for _ in range(depth - TOP_LEVELS):
        for i in range(n):
            node = nodes + at[i]
            at[i] = node.left + (responses[<Py_ssize_t>node.test * RUN + i] > node.threshold)


cdef vectorized walk_run(
    const Node* nodes, int32_t n_nodes, const float* responses, const int32_t[::1] roots,
    const int32_t[::1] depths, const float* tables, Py_ssize_t width, int n, float* sums,
    int32_t* leaves, Py_ssize_t leaf_step,
) noexcept nogil:
    cdef int32_t[RUN] at
    cdef int32_t end
    cdef Py_ssize_t tree, i, k
    for tree in range(roots.shape[0]):
        end = roots[tree + 1] if tree + 1 < roots.shape[0] else n_nodes
        descend(nodes, responses, roots[tree], end, depths[tree], n, at)
        if tables == NULL:
            for i in range(n):
                leaves[tree * leaf_step + i] = at[i] - roots[tree]
        else:
            for k in range(width // LANES):
                for i in range(n):
                    add_lanes(sums + i * width + k * LANES, tables + at[i] * width + k * LANES)


def walk(
    const uint32_t[:, :, :, ::1] sums,
    const uint32_t[:, :, :, ::1] counts,
    const int32_t[:, ::1] tests,
    const int32_t[:, ::1] nodes,
    const int32_t[::1] roots,
    const int32_t[::1] depths,
    const float[:, ::1] tables,
    float[:, ::1] totals,
    int32_t[:, ::1] leaves,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Walk the cells from `start` to `stop`, in raster order.

    With `tables`, whose width is a multiple of 8, add the leaves' rows to `totals[cell]`.
    Without, write each tree's leaf, counted from its root, to `leaves[tree, cell]`.
    """
    cdef Integrals image = describe(sums, counts)
    cdef float[:, ::1] responses = np.zeros((max(tests.shape[0], 1), RUN), np.float32)
    cdef const Node* first = <const Node*>&nodes[0, 0]
    cdef bint summing = tables is not None
    cdef Py_ssize_t row, t
    cdef int x, n, pieces
    with nogil:
        while start < stop:
            row, x = start // image.w, start % image.w
            n = min(image.w - x, stop - start)
            pieces = (n + RUN - 1) // RUN
            n = (n + pieces - 1) // pieces
            for t in range(tests.shape[0]):
                respond_row(
                    &image, <const Test*>&tests[t, 0], row // image.h, row % image.h, x, n,
                    &responses[t, 0],
                )
            if summing:
                walk_run(
                    first, nodes.shape[0], &responses[0, 0], roots, depths, &tables[0, 0],
                    tables.shape[1], n, &totals[start, 0], NULL, 0,
                )
            else:
                walk_run(
                    first, nodes.shape[0], &responses[0, 0], roots, depths, NULL, 0, n,
                    NULL, &leaves[0, start], leaves.shape[1],
                )
            start += n
