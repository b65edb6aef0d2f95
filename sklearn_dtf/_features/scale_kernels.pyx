"""Separable filters, derivatives and eigenvalues. Beyond its ends, an axis repeats its end value.

A plane is C-contiguous float32. To work along one axis it is viewed as (outer, n, inner), so
that the innermost loop always runs over adjacent floats and compiles to vector code.
"""

import numpy as np

from libc.math cimport sqrtf

from sklearn_dtf._utils.simd cimport vectorized


cdef inline Py_ssize_t inside(Py_ssize_t index, Py_ssize_t n) noexcept nogil:
    return min(max(index, 0), n - 1)


cdef vectorized _blur(
    const float[:, :, ::1] source, const float[::1] taps, float* line, float[:, :, ::1] out
) noexcept nogil:
    # `line` has room for n + 2 * radius floats.
    cdef Py_ssize_t n = source.shape[1], inner = source.shape[2], radius = taps.shape[0] - 1
    cdef Py_ssize_t length = n if inner == 1 else inner, a, i, k, x
    cdef const float* before
    cdef const float* after
    cdef float* target
    cdef float tap
    for a in range(source.shape[0]):
        if inner == 1:
            # The axis itself is adjacent in memory: one padded line, shifted, stands for all rows.
            for x in range(n):
                line[radius + x] = source[a, x, 0]
            for k in range(radius):
                line[k], line[radius + n + k] = source[a, 0, 0], source[a, n - 1, 0]
        for i in range(1 if inner == 1 else n):
            target = &out[a, i, 0]
            before = line + radius if inner == 1 else &source[a, i, 0]
            tap = taps[0]
            for x in range(length):
                target[x] = tap * before[x]
            for k in range(1, radius + 1):
                before = line + radius - k if inner == 1 else &source[a, inside(i - k, n), 0]
                after = line + radius + k if inner == 1 else &source[a, inside(i + k, n), 0]
                tap = taps[k]
                for x in range(length):
                    target[x] += tap * (before[x] + after[x])


def blur_axis(const float[:, :, ::1] source, const float[::1] taps):
    """Filter the middle axis symmetrically; `taps[k]` weighs the values k before and k after."""
    result = np.empty((source.shape[0], source.shape[1], source.shape[2]), np.float32)
    cdef float[:, :, ::1] out = result
    cdef float[::1] line = np.empty(source.shape[1] + 2 * taps.shape[0], np.float32)
    with nogil:
        _blur(source, taps, &line[0], out)
    return result


cdef vectorized _interpolate(
    const float[:, :, ::1] source, const int[::1] low, const int[::1] high,
    const float[::1] shares, float[:, :, ::1] out,
) noexcept nogil:
    cdef Py_ssize_t inner = source.shape[2], a, i, x
    cdef const float* below
    cdef const float* above
    cdef float* target
    cdef float share
    for a in range(source.shape[0]):
        if inner == 1:
            below, target = &source[a, 0, 0], &out[a, 0, 0]
            for i in range(low.shape[0]):
                target[i] = below[low[i]] + shares[i] * (below[high[i]] - below[low[i]])
            continue
        for i in range(low.shape[0]):
            below, above, target = &source[a, low[i], 0], &source[a, high[i], 0], &out[a, i, 0]
            share = shares[i]
            for x in range(inner):
                target[x] = below[x] + share * (above[x] - below[x])


def interpolate_axis(
    const float[:, :, ::1] source, const int[::1] low, const int[::1] high, const float[::1] shares
):
    """Return entries that lie `shares[i]` of the way from `low[i]` to `high[i]` on the middle axis.

    The indices are trusted to be on that axis.
    """
    result = np.empty((source.shape[0], low.shape[0], source.shape[2]), np.float32)
    cdef float[:, :, ::1] out = result
    with nogil:
        _interpolate(source, low, high, shares, out)
    return result


cdef vectorized _differentiate(
    const float* padded, const Py_ssize_t* steps, const float* scales, Py_ssize_t ndim,
    Py_ssize_t w, float* out, Py_ssize_t size,
) noexcept nogil:
    # One row: `padded` points at its first value, and its neighbours lie `steps` away.
    # The results go to rows that are `size` apart.
    cdef Py_ssize_t a, b, x, s, t
    cdef float scale, half = 0.5
    for a in range(ndim):
        s, scale = steps[a], half * scales[a]
        for x in range(w):
            out[x] = scale * (padded[x + s] - padded[x - s])
        out += size
    for a in range(ndim):
        s, scale = steps[a], scales[a] * scales[a]
        for x in range(w):
            out[x] = scale * ((padded[x + s] + padded[x - s]) - (padded[x] + padded[x]))
        out += size
    for a in range(ndim):
        for b in range(a):
            s, t, scale = steps[a], steps[b], half * half * scales[a] * scales[b]
            for x in range(w):
                out[x] = scale * (
                    (padded[x + s + t] + padded[x - s - t])
                    - (padded[x + s - t] + padded[x - s + t])
                )
            out += size


def differentiate(plane, const float[::1] scales):
    """Return the gradient and the Hessian of a (d, h, w) plane along its last `len(scales)` axes.

    `scales` are the inverse sizes of a sample. The Hessian is laid out as `eigenvalues` takes it.
    """
    cdef Py_ssize_t ndim = scales.shape[0], d, h, w, z, y
    d, h, w = plane.shape
    cdef const float[:, :, ::1] padded = np.pad(
        plane, [(0, 0)] * (3 - ndim) + [(1, 1)] * ndim, mode="edge"
    )
    result = np.empty((ndim * (ndim + 3) // 2, d, h, w), np.float32)
    cdef float[:, :, :, ::1] out = result
    cdef Py_ssize_t[3] steps = [padded.shape[1] * padded.shape[2], padded.shape[2], 1]
    with nogil:
        for z in range(d):
            for y in range(h):
                _differentiate(
                    &padded[z + (ndim > 2), y + (ndim > 1), 1], &steps[3 - ndim], &scales[0], ndim,
                    w, &out[0, z, y, 0], d * h * w,
                )
    return result[:ndim], result[ndim:]


cdef inline float third_of_angle(float cosine) noexcept nogil:
    """Return cos(acos(cosine) / 3) to 2e-6: in the half angle's cosine, it is nearly polynomial."""
    cdef float t = sqrtf(max(<float>0.5 + <float>0.5 * cosine, <float>0))
    cdef float tail = <float>-0.0263720 + t * (<float>0.0105226 + t * <float>-0.0021226)
    tail = <float>0.0514244 + t * tail
    return <float>0.5000004 + t * (<float>0.5773275 + t * (<float>-0.1107806 + t * tail))


cdef vectorized _eigenvalues(float[:, ::1] entries) noexcept nogil:
    cdef Py_ssize_t n = entries.shape[1], i
    cdef float* m = &entries[0, 0]
    cdef float mean, radius, scale, a, b, c, u, v, w, cosine, high, low, half = 0.5
    if entries.shape[0] == 3:
        for i in range(n):
            mean, a, u = half * (m[i] + m[n + i]), half * (m[i] - m[n + i]), m[2 * n + i]
            radius = sqrtf(a * a + u * u)
            m[i], m[n + i] = mean + radius, mean - radius
    elif entries.shape[0] == 6:
        # Less its mean and over its radius, the matrix has the eigenvalues 2 cos(t + 2 pi k / 3),
        # where cos(3 t) is half its determinant.
        for i in range(n):
            mean = (m[i] + m[n + i] + m[2 * n + i]) * <float>(1.0 / 3)
            a, b, c = m[i] - mean, m[n + i] - mean, m[2 * n + i] - mean
            u, v, w = m[3 * n + i], m[4 * n + i], m[5 * n + i]
            radius = sqrtf(
                (a * a + b * b + c * c) * <float>(1.0 / 6)
                + (u * u + v * v + w * w) * <float>(1.0 / 3)
            )
            scale = <float>1 / (radius + <float>1e-18)
            a, b, c, u, v, w = a * scale, b * scale, c * scale, u * scale, v * scale, w * scale
            cosine = half * (a * b * c - a * w * w - b * v * v - c * u * u) + u * v * w
            high = (radius + radius) * third_of_angle(cosine)
            low = -(radius + radius) * third_of_angle(-cosine)
            m[i], m[n + i], m[2 * n + i] = mean + high, mean - high - low, mean + low


def eigenvalues(entries):
    """Return the eigenvalues of symmetric matrices of side 1, 2 or 3, the largest first.

    The first axis of `entries` holds the diagonal, and then what lies below it, row by row.
    They are overwritten. Their squares must be finite.
    """
    cdef float[:, ::1] flat = entries.reshape(len(entries), -1)
    with nogil:
        _eigenvalues(flat)
    return entries[: len(entries) // 3 + 1]
