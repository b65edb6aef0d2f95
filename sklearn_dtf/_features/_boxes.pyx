"""Integral images, and the responses of box tests read from them.

Channels are held as integers and summed modulo 2**32. A box's sum is then exact wherever the box
lies, so a tile answers as the whole image does. A box that leaves the image is cut to it; one that
lies wholly outside reads the border.
"""

import numpy as np

from libc.math cimport fabsf
from libc.stdint cimport int32_t, uint8_t, uint32_t

from sklearn_dtf._runtime.lanes cimport inlined
from sklearn_dtf._runtime.simd cimport vectorized

cdef enum:
    SEGMENTS = 32
    HALF_RANGE = 16384

N_KNOTS = SEGMENTS + 1
MAX_BOX_CELLS = (2**31 - 1) // HALF_RANGE


cdef inline uint32_t quantize(float value, const float* knots, const float* slopes) noexcept nogil:
    cdef int at = 0, step = SEGMENTS // 2
    value = min(max(value, knots[0]), knots[SEGMENTS])
    while step:
        at += step * (value >= knots[at + step])
        step >>= 1
    at = at * (2 * HALF_RANGE // SEGMENTS) + <int>((value - knots[at]) * slopes[at] + <float>0.5)
    return <uint32_t>(at - HALF_RANGE)


def integrate(
    const float[:, :, :] plane,
    const float[::1] knots,
    const uint8_t[:, :, ::1] valid,
    uint32_t[:, :, ::1] out,
):
    """Map `plane` through the knots, and write its running sums to the zeroed `out`.

    `out` is (d, h + 1, w + 1): the first axis has no leading zero, which would double an image.
    """
    cdef Py_ssize_t z, y, x
    cdef uint32_t total
    cdef float[SEGMENTS] slopes
    cdef bint masked = valid is not None
    with nogil:
        for x in range(SEGMENTS):
            slopes[x] = (2 * HALF_RANGE // SEGMENTS) / max(knots[x + 1] - knots[x], <float>1e-30)
        for z in range(plane.shape[0]):
            for y in range(plane.shape[1]):
                total = 0
                for x in range(plane.shape[2]):
                    if not masked or valid[z, y, x]:
                        total += quantize(plane[z, y, x], &knots[0], slopes)
                    out[z, y + 1, x + 1] = out[z, y, x + 1] + total
            if z:
                for y in range(out.shape[1]):
                    for x in range(out.shape[2]):
                        out[z, y, x] += out[z - 1, y, x]


cdef Integrals describe(
    const uint32_t[:, :, :, ::1] sums, const uint32_t[:, :, :, ::1] counts
) noexcept:
    cdef Integrals image
    image.sums = &sums[0, 0, 0, 0]
    image.counts = NULL
    if counts is not None:
        image.counts = &counts[0, 0, 0, 0]
    image.d, image.h, image.w = sums.shape[1], sums.shape[2] - 1, sums.shape[3] - 1
    image.n_planes = sums.shape[0]
    image.plane_size = sums.shape[1] * sums.shape[2] * sums.shape[3]
    return image


cdef inline int32_t clamp(int32_t value, int32_t high) noexcept nogil:
    # Typed, since Cython would compare with a literal as a long, which no compiler vectorises.
    cdef int32_t zero = 0
    return min(max(value, zero), high)


cdef inline uint32_t choose(bint condition, uint32_t yes, uint32_t no) noexcept nogil:
    cdef uint32_t mask = -<uint32_t>condition
    return (yes & mask) | (no & ~mask)


cdef inline inlined add_quotients(
    const Box* box, const uint32_t* totals, const uint32_t* sizes, Py_ssize_t n, float* out
) noexcept nogil:
    cdef Py_ssize_t i
    cdef int32_t sign = box.sign, one = 1
    for i in range(n):
        out[i] += <float><int32_t>totals[i] / <float>(sign * max(<int32_t>sizes[i], one))


cdef inline inlined finish(const Test* test, Py_ssize_t n, float* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n if test.absolute else 0):
        out[i] = fabsf(out[i])


cdef inline inlined add_strip(
    const uint32_t* array, Py_ssize_t size, Py_ssize_t top, Py_ssize_t bottom, int32_t w,
    int32_t low, int32_t high, Py_ssize_t n, uint32_t* totals,
) noexcept nogil:
    """Add the sums between the rows at `top` and `bottom`, from column `i + low` to `i + high`."""
    cdef const uint32_t* a = array + top
    cdef const uint32_t* b = array + bottom
    cdef uint32_t first = b[1] - a[1], last = b[w - 1] - a[w - 1], whole = b[w] - a[w]
    cdef uint32_t start, stop
    cdef int32_t x0, x1
    cdef Py_ssize_t i
    if min(top, bottom) + low < 0 or max(top, bottom) + high + n > size:
        for i in range(n):
            x0, x1 = clamp(i + low, w - 1), clamp(i + high - 1, w - 1) + 1
            totals[i] += b[x1] - a[x1] - b[x0] + a[x0]
        return
    # A vector loop: it reads on into the neighbouring rows, and then discards what it found there.
    x0, x1 = low, high
    for i in range(n):
        start, stop = b[i + low] - a[i + low], b[i + high] - a[i + high]
        start = choose(x0 < 0, 0, choose(x0 >= w, last, start))
        stop = choose(x1 < 1, first, choose(x1 > w, whole, stop))
        totals[i] += stop - start
        x0 += 1
        x1 += 1


cdef vectorized _respond_row(
    const Integrals* image, const Test* test, int z, int y, int x, int count, float* out
) noexcept nogil:
    cdef uint32_t[RUN] totals, sizes
    cdef const Box* box
    cdef Py_ssize_t n = (count + 7) // 8 * 8, i, which, base, top, bottom
    cdef Py_ssize_t row = image.w + 1, sheet = row * (image.h + 1), size = image.plane_size
    cdef int32_t w = image.w, last = w - 1, one = 1, z0, z1, y0, y1, x0, x1, low, high, rows, layer
    for i in range(n):
        out[i] = 0
    for which in range(2):
        box = &test.boxes[which]
        if not box.sign:
            continue
        z0, z1 = clamp(z + box.low[0], image.d - 1), clamp(z + box.high[0], image.d - 1)
        y0, y1 = clamp(y + box.low[1], image.h - 1), clamp(y + box.high[1], image.h - 1) + 1
        low, high = x + box.low[2], x + box.high[2] + 1
        rows = 0 if image.counts != NULL else (z1 - z0 + 1) * (y1 - y0)
        x0, x1 = low, high - 1
        for i in range(n):
            totals[i] = 0
            sizes[i] = rows * <int32_t>(clamp(x1, last) - clamp(x0, last) + one)
            x0 += one
            x1 += one
        base = box.channel * size
        # The layer before the box is taken away, by swapping its rows.
        for layer in range(2 if z0 else 1):
            top = (z0 - 1) * sheet + y1 * row if layer else z1 * sheet + y0 * row
            bottom = (z0 - 1) * sheet + y0 * row if layer else z1 * sheet + y1 * row
            add_strip(
                image.sums, size * image.n_planes, base + top, base + bottom, w, low, high, n,
                totals,
            )
            if image.counts != NULL:
                add_strip(image.counts, size, top, bottom, w, low, high, n, sizes)
        add_quotients(box, totals, sizes, n, out)
    finish(test, n, out)


cdef void respond_row(
    const Integrals* image, const Test* test, int z, int y, int x, int n, float* out
) noexcept nogil:
    """Write the responses at `n` cells of a row, at most `RUN`, to `RUN` floats."""
    _respond_row(image, test, z, y, x, n, out)


cdef struct Corners:
    # Where the boxes of a run of cells lie in a plane.
    int32_t start[RUN]
    int32_t right[RUN]
    int32_t down[RUN]
    int32_t back[RUN]


cdef inline inlined sum_boxes(
    const uint32_t* plane, const Corners* corners, bint deep, Py_ssize_t n, uint32_t* totals
) noexcept nogil:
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


def respond(
    const uint32_t[:, :, :, ::1] sums,
    const uint32_t[:, :, :, ::1] counts,
    const int32_t[:, ::1] tests,
    cells,
):
    """Return the (n_tests, n_cells) responses at the given (z, y, x) cells."""
    cdef Integrals image = describe(sums, counts)
    cdef const int32_t[:, ::1] axes = np.ascontiguousarray(cells.T)
    cdef Py_ssize_t n = axes.shape[1], t, run, i
    result = np.zeros((tests.shape[0], n), np.float32)
    cdef float[:, ::1] out = result
    with nogil:
        for t in range(tests.shape[0]):
            for run in range((n + RUN - 1) // RUN):
                i = run * RUN
                respond_cells(
                    &image, <const Test*>&tests[t, 0], &axes[0, i], &axes[1, i], &axes[2, i],
                    min(<Py_ssize_t>RUN, n - i), &out[t, i],
                )
    return result
