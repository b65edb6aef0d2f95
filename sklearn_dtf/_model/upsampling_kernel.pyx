"""Joint bilateral upsampling of marginals from the lattice to the pixels.

A row of pixels is done at a time. The cells around it are widened to one entry a pixel, so that
vectors run across pixels. Such rows are ``length`` apart, which leaves room for a last whole strip.
There are m planes of the guide.
"""

import numpy as np

from libc.stdint cimport int32_t
from libc.string cimport memcpy

from sklearn_dtf._utils.lanes cimport (
    LANES, absolute, add, add_up, copy_transposed, divide, exponentiate, inlined, lanes, load,
    multiply, splat, store, subtract,
)
from sklearn_dtf._utils.simd cimport vectorized

from sklearn_dtf._utils.padding import padded_zeros

cdef enum:
    MAX_TAPS = 27  # three cells along each axis
    CUT = 20  # a cell that costs so much more than the best has no weight
    STRIP = 64  # pixels of a row that take each step together
    VECTORS = STRIP // LANES


cdef struct Tap:
    # One of the cells around each pixel of a row.
    const float* cells  # widened to one entry a pixel, in planes that are `length` apart
    const float* cost_x  # of its distance along the row, for each pixel
    float cost  # of its distance along the other axes


cdef vectorized widen(
    const float* cells, Py_ssize_t n_cells, Py_ssize_t depth, Py_ssize_t step, float* out,
    Py_ssize_t length,
) noexcept nogil:
    """Repeat each of a row's cells `step` times; with more than one, add a cell at either end.

    `cells` is (n_cells, depth) and `out` is (depth, length). A cell is stored in whole vectors,
    whose excess the next one overwrites.
    """
    cdef Py_ssize_t extra = step > 1, k, cell, v
    cdef lanes value
    for k in range(depth):
        for cell in range(n_cells + 2 * extra):
            value = splat(cells[min(max(cell - extra, 0), n_cells - 1) * depth + k])
            for v in range((step + LANES - 1) // LANES):
                store(out + k * length + cell * step + v * LANES, value)


cdef inline inlined weigh(
    const Tap* taps, Py_ssize_t n_taps, Py_ssize_t x, const float* guide, Py_ssize_t n_classes,
    Py_ssize_t m, Py_ssize_t length, float sharpness, float* weights,
) noexcept nogil:
    """Write the (n_taps, STRIP) weights of the cells around the pixels from `x` on.

    `guide` is the row's (m, length). A weight is ``exp(-cost)``, scaled so that a pixel's largest
    is 1.
    """
    cdef lanes[VECTORS] cost
    cdef lanes change
    cdef float[STRIP] least
    cdef const float* guide_row
    cdef Py_ssize_t j, k, v
    for j in range(n_taps):
        guide_row = taps[j].cells + n_classes * length + x
        for v in range(VECTORS):
            cost[v] = add(splat(taps[j].cost), load(taps[j].cost_x + x + v * LANES))
            cost[v] = add(cost[v], load(guide_row + m * length + v * LANES))
        for k in range(m):
            for v in range(VECTORS):
                change = load(guide + k * length + x + v * LANES)
                change = absolute(subtract(change, load(guide_row + k * length + v * LANES)))
                cost[v] = add(cost[v], multiply(splat(sharpness), change))
        for v in range(VECTORS):
            store(weights + j * STRIP + v * LANES, cost[v])
    exponentiate(weights, 1, CUT, least, STRIP, n_taps)


cdef inline inlined average(
    const Tap* taps, Py_ssize_t n_taps, Py_ssize_t x, const float* weights, Py_ssize_t n_classes,
    Py_ssize_t length, float* means,
) noexcept nogil:
    """Write the (n_classes, STRIP) weighted means of the cells' marginals.

    `weights` is what `weigh` wrote for the same `x`.
    """
    cdef float[STRIP] norm
    cdef lanes[VECTORS] total
    cdef lanes values
    cdef Py_ssize_t j, k, v
    add_up(weights, norm, STRIP, n_taps)
    for k in range(n_classes):
        for v in range(VECTORS):
            total[v] = splat(0)
        for j in range(n_taps):
            for v in range(VECTORS):
                values = load(taps[j].cells + k * length + x + v * LANES)
                total[v] = add(total[v], multiply(load(weights + j * STRIP + v * LANES), values))
        for v in range(VECTORS):
            store(means + k * STRIP + v * LANES, divide(total[v], load(norm + v * LANES)))


cdef vectorized upsample_row(
    const Tap* taps, Py_ssize_t n_taps, const float* guide, Py_ssize_t m, Py_ssize_t length,
    float sharpness, float* means, float* out, Py_ssize_t w, Py_ssize_t n_classes,
) noexcept nogil:
    """Write one row's (w, n_classes) marginals; `means` is (n_classes, STRIP) scratch."""
    cdef float[MAX_TAPS * STRIP] weights
    cdef Py_ssize_t strip, x, n
    for strip in range((w + STRIP - 1) // STRIP):
        x = strip * STRIP
        n = min(w - x, <Py_ssize_t>STRIP)
        weigh(taps, n_taps, x, guide, n_classes, m, length, sharpness, weights)
        average(taps, n_taps, x, weights, n_classes, length, means)
        copy_transposed(means, STRIP, out + x * n_classes, n_classes, n_classes, n)


def upsample(
    const float[:, :, :, ::1] values,
    const float[:, :, :, ::1] guide,
    taps,
    Py_ssize_t step,
    float sharpness,
):
    """Return (d, h, w, n_classes) means of the cells near each pixel, weighted by likeness.

    A cell of `values` holds the marginals, then the guide, then a cost for having no data. `taps`
    holds for each axis the (n_taps, length) cells near each pixel, and their costs. `step` is that
    of the last axis.

    `values` is (*cells, n_classes + m + 1), and `guide` is (m, d, h, w). An axis has three taps, or
    one if its step is 1.
    """
    cdef const int32_t[:, ::1] near_z = taps[0][0], near_y = taps[1][0]
    cdef const float[:, ::1] cost_z = taps[0][1], cost_y = taps[1][1]
    cdef const float[:, ::1] cost_x = np.pad(taps[2][1], ((0, 0), (0, STRIP)))
    cdef Py_ssize_t nz = near_z.shape[0], ny = near_y.shape[0], nx = cost_x.shape[0]
    cdef Py_ssize_t m = guide.shape[0], w = guide.shape[3], n_classes = values.shape[3] - m - 1
    cdef Py_ssize_t length = (w + 3 * step + STRIP + LANES) // LANES * LANES, z, y, a, b, c, k
    result = np.empty((guide.shape[1], guide.shape[2], w, n_classes), np.float32)
    cdef float[:, :, :, ::1] out = result
    cdef float[:, :, :, ::1] wide = padded_zeros(nz, ny, values.shape[3], length)
    cdef float[:, ::1] row = padded_zeros(m, length), means = padded_zeros(n_classes, STRIP)
    cdef Tap[MAX_TAPS] near
    cdef Tap* tap
    with nogil:
        for z in range(out.shape[0]):
            for y in range(out.shape[1]):
                tap = near
                for a in range(nz):
                    for b in range(ny):
                        if y == 0 or near_y[b, y] != near_y[b, y - 1]:
                            widen(
                                &values[near_z[a, z], near_y[b, y], 0, 0], values.shape[2],
                                values.shape[3], step, &wide[a, b, 0, 0], length,
                            )
                        for c in range(nx):
                            tap.cells, tap.cost_x = &wide[a, b, 0, c * step], &cost_x[c, 0]
                            tap.cost = cost_z[a, z] + cost_y[b, y]
                            tap += 1
                for k in range(m):
                    memcpy(&row[k, 0], &guide[k, z, y, 0], w * sizeof(float))
                upsample_row(
                    near, nz * ny * nx, &row[0, 0], m, length, sharpness, &means[0, 0],
                    &out[z, y, 0, 0], w, n_classes,
                )
    return result
