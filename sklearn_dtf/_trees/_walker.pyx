"""Walk trees at every cell of a lattice, a short run of cells at a time."""

import numpy as np

from libc.stdint cimport int32_t, uint32_t

from sklearn_dtf._features._boxes cimport Integrals, Test, describe, respond_row
from sklearn_dtf._runtime.lanes cimport LANES, add_lanes
from sklearn_dtf._runtime.simd cimport vectorized

cdef enum:
    RUN = 96


cdef struct Node:
    int32_t test
    float threshold
    int32_t left


cdef inline void descend(
    const Node* nodes, const float* responses, int root, int depth, int n, int32_t* at
) noexcept nogil:
    # A leaf leads to itself, so all cells take `depth` steps and no branch depends on the data.
    cdef const Node* node = nodes + root
    cdef const float* first = responses + <Py_ssize_t>node.test * RUN
    cdef float threshold = node.threshold
    cdef int32_t left = node.left
    cdef Py_ssize_t i
    for i in range(n):
        at[i] = left + (first[i] > threshold)
    for _ in range(depth - 1):
        for i in range(n):
            node = nodes + at[i]
            at[i] = node.left + (responses[<Py_ssize_t>node.test * RUN + i] > node.threshold)


cdef vectorized walk_run(
    const Node* nodes, const float* responses, const int32_t[::1] roots,
    const int32_t[::1] depths, const float* tables, Py_ssize_t width, int n, float* sums,
    int32_t* leaves, Py_ssize_t leaf_step,
) noexcept nogil:
    cdef int32_t[RUN] at
    cdef Py_ssize_t tree, i, k
    for tree in range(roots.shape[0]):
        descend(nodes, responses, roots[tree], depths[tree], n, at)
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
                    first, &responses[0, 0], roots, depths, &tables[0, 0], tables.shape[1], n,
                    &totals[start, 0], NULL, 0,
                )
            else:
                walk_run(
                    first, &responses[0, 0], roots, depths, NULL, 0, n,
                    NULL, &leaves[0, start], leaves.shape[1],
                )
            start += n
