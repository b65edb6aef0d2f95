"""Integral images, and the responses of box tests read from them.

Channels are held as integers and summed modulo 2**32. A box's sum is then exact wherever the box
lies, so a tile answers as the whole image does. A box that leaves the image is cut to it; one that
lies wholly outside reads the border.
"""

import numpy as np

from libc.math cimport fabsf
from libc.stdint cimport int32_t, uint8_t, uint32_t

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
    return image


cdef inline int clamp(int value, int high) noexcept nogil:
    return min(max(value, 0), high)


cdef struct Band:
    # A box's extent on the first two axes, as offsets of rows in an integral image.
    Py_ssize_t top, bottom, back
    int cells


cdef inline Band band_at(const Integrals* image, const Box* box, int z, int y) noexcept nogil:
    cdef Band band
    cdef Py_ssize_t row = image.w + 1, sheet = row * (image.h + 1)
    cdef int z0 = clamp(z + box.low[0], image.d - 1), z1 = clamp(z + box.high[0], image.d - 1)
    cdef int y0 = clamp(y + box.low[1], image.h - 1), y1 = clamp(y + box.high[1], image.h - 1)
    band.top = z1 * sheet + y0 * row
    band.bottom = z1 * sheet + (y1 + 1) * row
    band.back = (z1 - z0 + 1) * sheet if z0 else 0
    band.cells = (z1 - z0 + 1) * (y1 - y0 + 1)
    return band


cdef inline const uint32_t* plane_of(const Integrals* image, const Box* box) noexcept nogil:
    return image.sums + <Py_ssize_t>box.channel * image.d * (image.h + 1) * (image.w + 1)


cdef inline int32_t box_sum(const uint32_t* plane, const Band* band, int x0, int x1) noexcept nogil:
    cdef const uint32_t* top = plane + band.top
    cdef const uint32_t* bottom = plane + band.bottom
    cdef uint32_t total = bottom[x1] - bottom[x0] - top[x1] + top[x0]
    if band.back:
        top -= band.back
        bottom -= band.back
        total -= bottom[x1] - bottom[x0] - top[x1] + top[x0]
    return <int32_t>total


cdef inline float box_mean(
    const Integrals* image, const uint32_t* plane, const Box* box, const Band* band, int x
) noexcept nogil:
    cdef int x0 = clamp(x + box.low[2], image.w - 1), x1 = clamp(x + box.high[2], image.w - 1) + 1
    cdef int cells = band.cells * (x1 - x0)
    if image.counts != NULL:
        cells = max(box_sum(image.counts, band, x0, x1), 1)
    return <float>box_sum(plane, band, x0, x1) / <float>(box.sign * cells)


cdef vectorized add_box_row(
    const Integrals* image, const Box* box, int z, int y, int x, int n, float* out
) noexcept nogil:
    cdef Band band = band_at(image, box, z, y)
    cdef const uint32_t* plane = plane_of(image, box)
    cdef const uint32_t* top = plane + band.top
    cdef const uint32_t* bottom = plane + band.bottom
    cdef Py_ssize_t low = x + box.low[2], high = x + box.high[2] + 1, i, back = band.back
    cdef float cells = box.sign * band.cells * (high - low), rows = box.sign * band.cells
    cdef uint32_t fixed
    # From `start` to `stop` the box is inside the row, and the loop is a vector loop.
    cdef Py_ssize_t start = clamp(-low, n), stop = max(clamp(image.w + 1 - high, n), start)
    cdef Py_ssize_t first = 0, last = n
    cdef float border
    if image.counts != NULL:
        start = stop = n
    elif back:
        for i in range(start, stop):
            out[i] += <float><int32_t>(
                bottom[i + high] - bottom[i + low] - top[i + high] + top[i + low]
                - bottom[i + high - back] + bottom[i + low - back]
                + top[i + high - back] - top[i + low - back]
            ) / cells
    else:
        for i in range(start, stop):
            out[i] += <float><int32_t>(
                bottom[i + high] - bottom[i + low] - top[i + high] + top[i + low]
            ) / cells
        if high - low <= image.w:
            # The box is cut on one side at most, so the borders are vector loops too.
            first = min(clamp(1 - high, n), start)
            border = box_mean(image, plane, box, &band, x)
            for i in range(first):
                out[i] += border
            for i in range(first, start):
                out[i] += <float><int32_t>(bottom[i + high] - top[i + high]) / (
                    rows * <float><int32_t>(i + high)
                )
            last = max(clamp(image.w - low, n), stop)
            fixed = bottom[image.w] - top[image.w]
            for i in range(stop, last):
                out[i] += <float><int32_t>(fixed - bottom[i + low] + top[i + low]) / (
                    rows * <float><int32_t>(image.w - low - i)
                )
            border = box_mean(image, plane, box, &band, x + n - 1)
            for i in range(last, n):
                out[i] += border
            return
    for i in range(start):
        out[i] += box_mean(image, plane, box, &band, x + i)
    for i in range(stop, n):
        out[i] += box_mean(image, plane, box, &band, x + i)


cdef void respond_row(
    const Integrals* image, const Test* test, int z, int y, int x, int n, float* out
) noexcept nogil:
    """Write the responses at `n` cells of a row."""
    cdef int i
    for i in range(n):
        out[i] = 0
    for i in range(2):
        if test.boxes[i].sign:
            add_box_row(image, &test.boxes[i], z, y, x, n, out)
    if test.absolute:
        for i in range(n):
            out[i] = fabsf(out[i])


cdef vectorized add_box_cells(
    const Integrals* image, const Box* box, const int32_t[:, ::1] cells, float* out
) noexcept nogil:
    cdef const uint32_t* plane = plane_of(image, box)
    cdef Band band
    cdef Py_ssize_t i
    for i in range(cells.shape[0]):
        band = band_at(image, box, cells[i, 0], cells[i, 1])
        out[i] += box_mean(image, plane, box, &band, cells[i, 2])


def respond(
    const uint32_t[:, :, :, ::1] sums,
    const uint32_t[:, :, :, ::1] counts,
    const int32_t[:, ::1] tests,
    const int32_t[:, ::1] cells,
):
    """Return the (n_tests, n_cells) responses at the given (z, y, x) cells."""
    cdef Integrals image = describe(sums, counts)
    result = np.zeros((tests.shape[0], cells.shape[0]), np.float32)
    cdef float[:, ::1] out = result
    cdef const Test* test
    cdef Py_ssize_t t, i
    with nogil:
        for t in range(tests.shape[0]):
            test = <const Test*>&tests[t, 0]
            for i in range(2):
                if test.boxes[i].sign:
                    add_box_cells(&image, &test.boxes[i], cells, &out[t, 0])
            if test.absolute:
                for i in range(cells.shape[0]):
                    out[t, i] = fabsf(out[t, i])
    return result
