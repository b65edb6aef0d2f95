"""Integral images.

Planes are held as integers and summed modulo 2**32. A box's sum is then exact wherever the box
lies, so a tile answers as the whole image does.
"""

from libc.stdint cimport int32_t, uint8_t, uint32_t

from sklearn_dtf._utils.simd cimport vectorized

cdef enum:
    RUN = 96  # cells at a time
    SEGMENTS = 32  # between the knots, each mapped to as many integers

cpdef enum:
    HALF_RANGE = 16384  # a plane's integers lie between minus and plus this

N_KNOTS = SEGMENTS + 1
MAX_BOX_CELLS = (2**31 - 1) // HALF_RANGE


cdef vectorized quantize(
    const float* values, Py_ssize_t step, Py_ssize_t n, const float* knots, const float* slopes,
    uint32_t* out,
) noexcept nogil:
    """Map up to `RUN` values, which are a step apart, piecewise linearly to integers.

    `knots` is (SEGMENTS + 1,) and sorted, `slopes` is (SEGMENTS,), and no value is NaN. Negative
    results wrap round.
    """
    cdef float[RUN] clipped, excess, slope
    cdef int32_t[RUN] segments
    cdef float value, low = knots[0], high = knots[SEGMENTS]
    cdef int32_t count, length = 2 * HALF_RANGE // SEGMENTS, half = HALF_RANGE
    cdef Py_ssize_t i, k
    for i in range(n):
        clipped[i] = min(max(values[i * step], low), high)
        segments[i] = 0
    # Counting the knots below a value is vector code, where bisection would branch.
    for k in range(SEGMENTS // 4):
        for i in range(n):
            value = clipped[i]
            count = (value >= knots[4 * k]) + (value >= knots[4 * k + 1])
            segments[i] += count + (value >= knots[4 * k + 2]) + (value >= knots[4 * k + 3])
    for i in range(n):
        segments[i] = max(segments[i] - 1, 0)
        excess[i], slope[i] = clipped[i] - knots[segments[i]], slopes[segments[i]]
    for i in range(n):
        out[i] = segments[i] * length + <int32_t>(excess[i] * slope[i] + <float>0.5) - half


def integrate(
    const float[:, :, :] plane,
    const float[::1] knots,
    const uint8_t[:, :, ::1] valid,
    uint32_t[:, :, ::1] out,
):
    """Map `plane` through the knots, and write its running sums to the zeroed `out`.

    `out` is (d, h + 1, w + 1): the first axis has no leading zero, which would double an image.

    `plane` is (d, h, w), as is `valid`, unless it is None; cells that it clears count as 0. `knots`
    is (N_KNOTS,) and sorted.
    """
    cdef Py_ssize_t w = plane.shape[2], step = plane.strides[2] // <Py_ssize_t>sizeof(float)
    cdef Py_ssize_t z, y, x, run, first, n
    cdef uint32_t[RUN] values
    cdef uint32_t* above
    cdef uint32_t* row
    cdef uint32_t total
    cdef float[SEGMENTS] slopes
    cdef bint masked = valid is not None
    with nogil:
        for x in range(SEGMENTS):
            slopes[x] = (2 * HALF_RANGE // SEGMENTS) / max(knots[x + 1] - knots[x], <float>1e-30)
        for z in range(plane.shape[0]):
            for y in range(plane.shape[1]):
                total = 0
                for run in range((w + RUN - 1) // RUN):
                    first = run * RUN
                    n = min(w - first, <Py_ssize_t>RUN)
                    quantize(&plane[z, y, first], step, n, &knots[0], slopes, values)
                    for x in range(n if masked else 0):
                        values[x] *= valid[z, y, first + x] != 0
                    above, row = &out[z, y, first + 1], &out[z, y + 1, first + 1]
                    for x in range(n):
                        total += values[x]
                        row[x] = above[x] + total
            if z:
                for y in range(out.shape[1]):
                    for x in range(out.shape[2]):
                        out[z, y, x] += out[z - 1, y, x]
