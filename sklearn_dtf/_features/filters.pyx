"""Filters from pixels to lattice cells, and along the lattice."""

import numpy as np

from libc.math cimport fabsf, sqrtf

from sklearn_dtf._utils.simd cimport vectorized

cdef enum:
    TEXTURES = 9  # the gradient's size, two curvatures, six orientations

N_TEXTURES = TEXTURES


cdef inline void add_row(float* total, const float* row, Py_ssize_t n) noexcept nogil:
    """Add n values to `total`."""
    cdef Py_ssize_t x
    for x in range(n):
        total[x] += row[x]


cdef inline void close_cells(
    float* columns, Py_ssize_t width, Py_ssize_t step, Py_ssize_t n_rows, float* cells
) noexcept nogil:
    """Turn column sums over `n_rows` rows into means over `step` columns, and clear them.

    `columns` is (width,) and `cells` is (ceil(width / step),); the last cell may be narrower.
    """
    cdef Py_ssize_t x, cell, stop
    cdef float total
    if step == 1:
        for x in range(width):
            cells[x] = columns[x] / n_rows
    else:
        for cell in range((width + step - 1) // step):
            stop = min(cell * step + step, width)
            total = 0
            for x in range(cell * step, stop):
                total += columns[x]
            cells[cell] = total / (n_rows * (stop - cell * step))
    for x in range(width):
        columns[x] = 0


cdef inline void texture_row(
    const float* above, const float* row, const float* below, Py_ssize_t width,
    float* gx, float* gy, float* size, float* sums,
) noexcept nogil:
    """Add the responses of one row to the (TEXTURES, width) `sums`.

    The three rows are (width + 2,), with a pixel of padding at either end. `gx`, `gy` and `size`
    are (width,) scratch.
    """
    cdef Py_ssize_t x, k
    cdef float xx, yy, xy, root, along, cosine, sine
    cdef float[6] cosines = [1.0, 0.8660254, 0.5, 0.0, -0.5, -0.8660254]
    cdef float[6] sines = [0.0, 0.5, 0.8660254, 1.0, 0.8660254, 0.5]
    cdef float* out
    for x in range(width):
        gx[x] = row[x + 2] - row[x]
    for x in range(width):
        gy[x] = below[x + 1] - above[x + 1]
    # The root of the gradient's size is pooled, so that one strong edge does not drown a texture.
    for x in range(width):
        size[x] = sqrtf(sqrtf(gx[x] * gx[x] + gy[x] * gy[x]))
    add_row(sums, size, width)
    for x in range(width):
        root = <float>1 / (size[x] + <float>1e-6)
        gx[x] *= root
        gy[x] *= root
    for k in range(6):
        out = sums + (3 + k) * width
        cosine = cosines[k]
        sine = sines[k]
        for x in range(width):
            # Positive within 30 degrees of the orientation, so neighbouring ones overlap.
            along = fabsf(gx[x] * cosine + gy[x] * sine) - <float>0.8660254 * size[x]
            out[x] += along if along > 0 else <float>0
    # The curvatures are twice the Hessian's eigenvalues: its trace, plus and less their gap.
    for x in range(width):
        gx[x] = row[x] + row[x + 2] - <float>2 * row[x + 1]
    for x in range(width):
        gy[x] = above[x + 1] + below[x + 1] - <float>2 * row[x + 1]
    for x in range(width):
        xx = gx[x] - gy[x]
        xy = <float>0.5 * ((above[x] + below[x + 2]) - (above[x + 2] + below[x]))
        size[x] = sqrtf(xx * xx + xy * xy)
    for x in range(width):
        yy = gx[x] + gy[x]
        sums[width + x] += yy + size[x]
        sums[2 * width + x] += yy - size[x]


cdef vectorized _reduce(
    const float[:, :, ::1] plane, bint padded, Py_ssize_t sz, Py_ssize_t sy, Py_ssize_t sx,
    float[:, ::1] work, float[:, :, :, ::1] out,
) noexcept nogil:
    """Write the means over blocks of (sz, sy, sx) pixels: of the plane, or of its textures.

    `out` is (n, *cells). If `padded`, the plane is (d, h + 2, w + 2) and n is ``TEXTURES``; else it
    is (d, h, w) and n is 1. `work` is (n + 3, w) zeros: the column sums, and then scratch.
    """
    cdef Py_ssize_t n = out.shape[0], width = work.shape[1]
    cdef Py_ssize_t height = plane.shape[1] - 2 * padded
    cdef Py_ssize_t cz, cy, z, y, k, n_rows
    for cz in range(out.shape[1]):
        for cy in range(out.shape[2]):
            n_rows = 0
            for z in range(cz * sz, min(cz * sz + sz, plane.shape[0])):
                for y in range(cy * sy, min(cy * sy + sy, height)):
                    n_rows += 1
                    if padded:
                        texture_row(
                            &plane[z, y, 0], &plane[z, y + 1, 0], &plane[z, y + 2, 0], width,
                            &work[n, 0], &work[n + 1, 0], &work[n + 2, 0], &work[0, 0],
                        )
                    else:
                        add_row(&work[0, 0], &plane[z, y, 0], width)
            for k in range(n):
                close_cells(&work[k, 0], width, sx, n_rows, &out[k, cz, cy, 0])


def _reduced(const float[:, :, ::1] source, bint padded, shape, step, n_planes):
    """Return the (n_planes, *cells) result of `_reduce`; `shape` is without the padding."""
    cdef Py_ssize_t sz = step[0], sy = step[1], sx = step[2]
    result = np.empty((n_planes, *((n + s - 1) // s for n, s in zip(shape, step))), np.float32)
    cdef float[:, :, :, ::1] out = result
    cdef float[:, ::1] work = np.zeros((n_planes + 3, shape[2]), np.float32)
    with nogil:
        _reduce(source, padded, sz, sy, sx, work, out)
    return result


def pool(plane, step):
    """Return the means of a (d, h, w) plane over blocks of `step`; the last may be smaller."""
    plane = np.ascontiguousarray(plane, np.float32)
    return plane if max(step) == 1 else _reduced(plane, False, plane.shape, step, 1)[0]


def pool_texture(plane, step):
    """Return block means of the gradient's size, both curvatures and six orientations.

    `plane` is (d, h, w) float32, and the result is (N_TEXTURES, *cells). Each layer is filtered
    alone.
    """
    padded = np.pad(plane, ((0, 0), (1, 1), (1, 1)), mode="edge")
    return _reduced(padded, True, plane.shape, step, TEXTURES)


cdef vectorized _spread(
    float[:, :, :, ::1] values, const float[:, :, ::1] links, float[:, :, ::1] before,
    float[:, ::1] after,
) noexcept nogil:
    """Do `spread` by one recursive filter from each end.

    `before` is (n, inner, channels) and gathers what comes from earlier cells; its first row stays
    zero. `after` is (inner, channels), what comes from later ones. It starts as zeros, and the last
    link of 0 clears it for the next line.
    """
    cdef Py_ssize_t n = values.shape[1], inner = values.shape[2], depth = values.shape[3]
    cdef Py_ssize_t a, i, b, c
    cdef float link, total
    for a in range(values.shape[0]):
        for i in range(1, n):
            for b in range(inner):
                link = links[a, i - 1, b]
                for c in range(depth):
                    before[i, b, c] = link * (before[i - 1, b, c] + values[a, i - 1, b, c])
        for i in range(n - 1, -1, -1):
            for b in range(inner):
                link = links[a, i - 1, b] if i else 0
                for c in range(depth):
                    total = after[b, c] + values[a, i, b, c]
                    values[a, i, b, c] = total + before[i, b, c]
                    after[b, c] = link * total


def spread(float[:, :, :, ::1] values, const float[:, :, ::1] links):
    """Along axis 1, replace each value by the sum of all, each times the links on the way to it.

    `values` is (outer, n, inner, channels) and `links` is (outer, n - 1, inner).
    """
    shape = (values.shape[1], values.shape[2], values.shape[3])
    cdef float[:, :, ::1] before = np.zeros(shape, np.float32)
    cdef float[:, ::1] after = np.zeros(shape[1:], np.float32)
    with nogil:
        _spread(values, links, before, after)
