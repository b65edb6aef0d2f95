"""The responses of box tests at any cells, read from integral images.

A box that leaves the image is cut to it; one that lies wholly outside reads the border. The
kernels trust that tests have passed `check_tests`, that no box has more than ``MAX_BOX_CELLS``, so
that its sum fits a signed word, and that a plane has fewer than 2**31 entries.
"""

import numpy as np

from libc.math cimport fabsf
from libc.stdint cimport int32_t, uint32_t

from sklearn_dtf._utils.lanes cimport inlined
from sklearn_dtf._utils.simd cimport vectorized

cdef enum:
    RUN = 96  # cells at a time


cdef Integrals describe(
    const uint32_t[:, :, :, ::1] sums, const uint32_t[:, :, :, ::1] counts
) noexcept:
    """Return pointers into the arrays, which the caller must keep alive; `counts` may be None."""
    cdef Integrals image
    image.sums = &sums[0, 0, 0, 0]
    image.counts = NULL
    if counts is not None:
        image.counts = &counts[0, 0, 0, 0]
    image.d, image.h, image.w = sums.shape[1], sums.shape[2] - 1, sums.shape[3] - 1
    image.n_planes = sums.shape[0]
    image.plane_size = sums.shape[1] * sums.shape[2] * sums.shape[3]
    return image


cdef inline inlined add_quotients(
    const Box* box, const uint32_t* totals, const uint32_t* sizes, Py_ssize_t n, float* out
) noexcept nogil:
    """Add the signed means of n boxes to `out`; a box without data has the mean 0."""
    cdef Py_ssize_t i
    cdef int32_t sign = box.sign, one = 1
    for i in range(n):
        out[i] += <float><int32_t>totals[i] / <float>(sign * max(<int32_t>sizes[i], one))


cdef inline inlined finish(const Test* test, Py_ssize_t n, float* out) noexcept nogil:
    """Make n responses absolute, if the test asks for that."""
    cdef Py_ssize_t i
    for i in range(n if test.absolute else 0):
        out[i] = fabsf(out[i])


cdef struct Corners:
    # Where the boxes of a run of cells lie in a plane.
    int32_t start[RUN]  # the top left corner, in the box's last layer
    int32_t right[RUN]  # from there to the other corners
    int32_t down[RUN]
    int32_t back[RUN]  # to the layer before the box; 0 if there is none


cdef inline inlined sum_boxes(
    const uint32_t* plane, const Corners* corners, bint deep, Py_ssize_t n, uint32_t* totals
) noexcept nogil:
    """Write the sums of n boxes, from their corners; `back` is read only if `deep`."""
    cdef Py_ssize_t i, right, down
    cdef const uint32_t* at
    for i in range(n):
        at, right, down = plane + corners.start[i], corners.right[i], corners.down[i]
        totals[i] = at[down + right] - at[down] - at[right] + at[0]
        if deep and corners.back[i]:
            at -= corners.back[i]
            totals[i] -= at[down + right] - at[down] - at[right] + at[0]


cdef vectorized respond_cells(
    const Integrals* image, const Test* test, const int32_t* zs, const int32_t* ys,
    const int32_t* xs, Py_ssize_t n, float* out,
) noexcept nogil:
    """Add to the zeroed `out` one test's responses at ``n <= RUN`` cells of the lattice."""
    cdef uint32_t[RUN] totals, sizes
    cdef Corners corners
    cdef Box box
    cdef Py_ssize_t i, which
    cdef int32_t d = image.d, h = image.h, w = image.w, z0, z1, y0, y1, x0, x1
    for which in range(2):
        box = test.boxes[which]
        if not box.sign:
            continue
        for i in range(n):
            y0, y1 = clamp(ys[i] + box.low[1], h - 1), clamp(ys[i] + box.high[1], h - 1) + 1
            x0, x1 = clamp(xs[i] + box.low[2], w - 1), clamp(xs[i] + box.high[2], w - 1) + 1
            corners.start[i] = y0 * (w + 1) + x0
            corners.right[i] = x1 - x0
            corners.down[i] = (y1 - y0) * (w + 1)
            sizes[i] = (y1 - y0) * (x1 - x0)
        for i in range(n if d > 1 else 0):
            z0, z1 = clamp(zs[i] + box.low[0], d - 1), clamp(zs[i] + box.high[0], d - 1)
            corners.start[i] += z1 * (h + 1) * (w + 1)
            corners.back[i] = (z1 - z0 + 1) * (h + 1) * (w + 1) if z0 else 0
            sizes[i] *= z1 - z0 + 1
        sum_boxes(image.sums + box.channel * image.plane_size, &corners, d > 1, n, totals)
        if image.counts != NULL:
            sum_boxes(image.counts, &corners, d > 1, n, sizes)
        add_quotients(&box, totals, sizes, n, out)
    finish(test, n, out)


cdef void respond_at(
    const Integrals* image, const Test* test, const int32_t* zs, const int32_t* ys,
    const int32_t* xs, Py_ssize_t n, float* out,
) noexcept nogil:
    """Write the test's responses at `n` cells of the lattice."""
    cdef Py_ssize_t run, i
    for i in range(n):
        out[i] = 0
    for run in range((n + RUN - 1) // RUN):
        i = run * RUN
        respond_cells(image, test, zs + i, ys + i, xs + i, min(<Py_ssize_t>RUN, n - i), out + i)


def respond(
    const uint32_t[:, :, :, ::1] sums,
    const uint32_t[:, :, :, ::1] counts,
    const int32_t[:, ::1] tests,
    cells,
):
    """Return the (n_tests, n_cells) responses at (n_cells, 3) int32 cells of the lattice."""
    cdef Integrals image = describe(sums, counts)
    cdef const int32_t[:, ::1] axes = np.ascontiguousarray(cells.T)
    cdef Py_ssize_t n = axes.shape[1], t
    result = np.empty((tests.shape[0], n), np.float32)
    cdef float[:, ::1] out = result
    with nogil:
        for t in range(tests.shape[0]):
            respond_at(
                &image, <const Test*>&tests[t, 0], &axes[0, 0], &axes[1, 0], &axes[2, 0], n,
                &out[t, 0],
            )
    return result
