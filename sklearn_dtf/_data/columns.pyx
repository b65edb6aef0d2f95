"""Probabilities to one row per class, the layout in which loops over pixels are vector code."""

from cython cimport floating
from libc.math cimport fabs

from sklearn_dtf._runtime.simd cimport vectorized

cdef enum:
    STRIP = 256


def transpose(const floating[:, :] pixels, floating[:, ::1] proba):
    """Copy ``pixels``, of shape (n, n_classes) and any strides, to (n_classes, n)."""
    cdef Py_ssize_t n = pixels.shape[0], strip, start, k, i
    with nogil:
        for strip in range((n + 63) // 64):
            start = 64 * strip
            for k in range(pixels.shape[1]):
                for i in range(start, min(start + 64, n)):
                    proba[k, i] = pixels[i, k]


cdef vectorized count_faults(
    const floating* proba, Py_ssize_t stride, Py_ssize_t n_classes, Py_ssize_t n,
    double tolerance, int* faults,
) noexcept nogil:
    cdef floating total[STRIP]
    cdef floating least[STRIP]
    cdef floating p
    cdef Py_ssize_t k, i
    cdef int found = 0
    for i in range(n):
        total[i] = 0
        least[i] = 0
    for k in range(n_classes):
        for i in range(n):
            p = proba[k * stride + i]
            total[i] += p
            least[i] = p if p < least[i] else least[i]
    for i in range(n):
        found += (least[i] < 0) | (not fabs(total[i] - 1) <= tolerance)
    faults[0] += found


def are_distributions(const floating[:, ::1] proba, double tolerance):
    """Tell whether every column is finite, not negative, and sums to one."""
    cdef Py_ssize_t n = proba.shape[1], start = 0
    cdef int faults = 0
    with nogil:
        while start < n:
            count_faults(
                &proba[0, start], proba.strides[0] // sizeof(floating), proba.shape[0],
                min(n - start, <Py_ssize_t>STRIP), tolerance, &faults,
            )
            start += STRIP
    return faults == 0
