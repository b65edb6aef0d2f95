"""Joint bilateral upsampling of marginals from the lattice to the pixels."""

import numpy as np

from libc.math cimport fabsf
from libc.stdint cimport int32_t

from sklearn_dtf._runtime.lanes cimport decay
from sklearn_dtf._runtime.simd cimport vectorized


cdef inline void widen(
    const float* cells, Py_ssize_t step, const int32_t* source, Py_ssize_t n, float* out
) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(n):
        out[x] = cells[source[x] * step]


cdef vectorized _upsample(
    const float[:, :, :, ::1] values, const float[:, :, :, ::1] guide,
    const int32_t[:, ::1] near_z, const float[:, ::1] cost_z,
    const int32_t[:, ::1] near_y, const float[:, ::1] cost_y,
    const int32_t[:, ::1] near_x, const float[:, ::1] cost_x,
    float sharpness, float[:, :, :, ::1] out, float[:, :, ::1] wide, float[:, ::1] costs,
    float[:, ::1] sums,
) noexcept nogil:
    # A row of `values` holds the marginals, then the guide, then a cost for having no data. The
    # rows of cells around a row of pixels are widened to one entry a pixel, so that all that
    # follows is a vector loop along the row.
    cdef Py_ssize_t n_classes = out.shape[3], m = guide.shape[0], w = out.shape[2]
    cdef Py_ssize_t depth = values.shape[3], nz = near_z.shape[0], ny = near_y.shape[0]
    cdef Py_ssize_t nx = near_x.shape[0], n = nz * ny * nx, z, y, x, j, k, a, b, c
    cdef float* least = &sums[n_classes, 0]
    cdef float* norm = &sums[n_classes + 1, 0]
    cdef float* cost
    cdef float* total
    cdef const float* one
    cdef const float* other
    cdef float outer
    cdef bint moved
    for z in range(out.shape[0]):
        for y in range(out.shape[1]):
            for j in range(n):
                a, b, c = j // (ny * nx), j // nx % ny, j % nx
                moved = y == 0 or near_y[b, y] != near_y[b, y - 1]
                for k in range(depth if moved else 0):
                    widen(
                        &values[near_z[a, z], near_y[b, y], 0, k], depth, &near_x[c, 0], w,
                        &wide[j, k, 0],
                    )
                cost, outer = &costs[j, 0], cost_z[a, z] + cost_y[b, y]
                one, other = &cost_x[c, 0], &wide[j, depth - 1, 0]
                for x in range(w):
                    cost[x] = outer + one[x] + other[x]
                for k in range(m):
                    one, other = &guide[k, z, y, 0], &wide[j, n_classes + k, 0]
                    for x in range(w):
                        cost[x] += sharpness * fabsf(one[x] - other[x])
                for x in range(w):
                    least[x] = cost[x] if j == 0 or cost[x] < least[x] else least[x]
            for j in range(n):
                cost = &costs[j, 0]
                for x in range(w):
                    cost[x] = decay(cost[x] - least[x], 20)
                for x in range(w):
                    norm[x] = cost[x] + (norm[x] if j else <float>0)
            for k in range(n_classes):
                total = &sums[k, 0]
                for x in range(w):
                    total[x] = 0
                for j in range(n):
                    cost, one = &costs[j, 0], &wide[j, k, 0]
                    for x in range(w):
                        total[x] += cost[x] * one[x]
                for x in range(w):
                    total[x] /= norm[x]
            for x in range(w):
                for k in range(n_classes):
                    out[z, y, x, k] = sums[k, x]


def upsample(
    const float[:, :, :, ::1] values, const float[:, :, :, ::1] guide, taps, float sharpness
):
    """Return (d, h, w, n_classes) means of the cells near each pixel, weighted by likeness.

    `taps` holds for each axis the (n_taps, length) cells near each pixel, and their costs.
    """
    cdef const int32_t[:, ::1] near_z = taps[0][0], near_y = taps[1][0], near_x = taps[2][0]
    cdef const float[:, ::1] cost_z = taps[0][1], cost_y = taps[1][1], cost_x = taps[2][1]
    cdef Py_ssize_t n = near_z.shape[0] * near_y.shape[0] * near_x.shape[0], w = guide.shape[3]
    cdef Py_ssize_t n_classes = values.shape[3] - guide.shape[0] - 1
    result = np.empty((guide.shape[1], guide.shape[2], w, n_classes), np.float32)
    cdef float[:, :, :, ::1] out = result
    cdef float[:, :, ::1] wide = np.empty((n, values.shape[3], w), np.float32)
    cdef float[:, ::1] costs = np.empty((n, w), np.float32)
    cdef float[:, ::1] sums = np.zeros((n_classes + 2, w), np.float32)
    with nogil:
        _upsample(
            values, guide, near_z, cost_z, near_y, cost_y, near_x, cost_x, sharpness, out, wide,
            costs, sums,
        )
    return result
