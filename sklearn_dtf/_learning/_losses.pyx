"""Log losses over sampled variables, and their derivatives."""

import numpy as np

from libc.math cimport log
from libc.stdint cimport int32_t

from sklearn_dtf._runtime.lanes cimport LANES, add_lanes, add_scaled, decay, lanes, load, store
from sklearn_dtf._runtime.simd cimport vectorized

cdef enum:
    BLOCK = 32


cdef vectorized _sum_leaves(
    const int32_t[::1] leaves, const float[:, ::1] probabilities, const int32_t[::1] labels,
    const float[::1] weights, float[:, ::1] gradient, float[:, ::1] curvature,
) noexcept nogil:
    cdef Py_ssize_t i, k, n_classes = probabilities.shape[1]
    cdef const float* p
    cdef float* first
    cdef float* second
    cdef float weight
    for i in range(leaves.shape[0]):
        weight = weights[i]
        if weight > 0:
            p = &probabilities[i, 0]
            first, second = &gradient[leaves[i], 0], &curvature[leaves[i], 0]
            for k in range(n_classes):
                first[k] -= weight * (p[k] - <float>(k == labels[i]))
            for k in range(n_classes):
                second[k] += weight * p[k] * (<float>1 - p[k])


def sum_leaves(
    const int32_t[::1] leaves,
    Py_ssize_t n_nodes,
    const float[:, ::1] probabilities,
    const int32_t[::1] labels,
    const float[::1] weights,
):
    """Return the log loss's first and second derivatives by each leaf's (n_classes,) energies."""
    result = np.zeros((2, n_nodes, probabilities.shape[1]), np.float32)
    cdef float[:, ::1] gradient = result[0], curvature = result[1]
    with nogil:
        _sum_leaves(leaves, probabilities, labels, weights, gradient, curvature)
    return result


cdef vectorized _row_loss(
    const float[:, ::1] rows, const int32_t[:, ::1] entries, const int32_t[::1] labels,
    const float[::1] weights, Py_ssize_t n_classes, float[:, ::1] gradient, float* work,
    double* loss,
) noexcept nogil:
    cdef Py_ssize_t width = rows.shape[1], m = entries.shape[1], block, first, n, i, j, k
    cdef const float* source = &rows[0, 0]
    cdef float* target = &gradient[0, 0]
    cdef const int32_t* own
    cdef float* p
    cdef lanes total
    cdef float least, norm
    for block in range((entries.shape[0] + BLOCK - 1) // BLOCK):
        first = block * BLOCK
        n = min(<Py_ssize_t>BLOCK, entries.shape[0] - first)
        for i in range(n):
            own, p = &entries[first + i, 0], work + i * width
            for k in range(width // LANES):
                total = load(source + own[0] * width + k * LANES)
                for j in range(1, m):
                    total = add_scaled(total, 1, source + own[j] * width + k * LANES)
                store(p + k * LANES, total)
        for i in range(n):
            p = work + i * width
            least = p[0]
            for k in range(1, n_classes):
                least = min(least, p[k])
            loss[0] += <double>weights[first + i] * (p[labels[first + i]] - least)
            for k in range(width):
                p[k] = p[k] - least if k < n_classes else <float>100
        for k in range(n * width):
            work[k] = decay(work[k], 36)
        for i in range(n):
            p = work + i * width
            norm = 0
            for k in range(n_classes):
                norm += p[k]
            loss[0] += weights[first + i] * log(norm)
            norm = -weights[first + i] / norm
            for k in range(width):
                p[k] *= norm
            p[labels[first + i]] += weights[first + i]
        for i in range(n):
            own, p = &entries[first + i, 0], work + i * width
            for k in range(width // LANES):
                for j in range(m):
                    add_lanes(target + own[j] * width + k * LANES, p + k * LANES)


def row_loss(
    const float[:, ::1] rows,
    const int32_t[:, ::1] entries,
    const int32_t[::1] labels,
    const float[::1] weights,
    Py_ssize_t n_classes,
):
    """Return the log loss, and its gradient, when variable i has the energies of rows[entries[i]].

    `rows` is padded with zeros to a multiple of 8 columns.
    """
    result = np.zeros((rows.shape[0], rows.shape[1]), np.float32)
    cdef float[:, ::1] gradient = result
    cdef float[::1] work = np.empty(BLOCK * rows.shape[1], np.float32)
    cdef double loss = 0
    with nogil:
        _row_loss(rows, entries, labels, weights, n_classes, gradient, &work[0], &loss)
    return loss, result
