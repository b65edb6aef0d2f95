"""Probabilities to one row per class, the layout in which loops over pixels are vector code."""

from cython cimport floating
from libc.math cimport fabs
from libc.string cimport memcpy

from sklearn_dtf._utils.simd cimport vectorized

cdef enum:
    STRIP = 256  # pixels at a time, which stay in the first cache


cdef vectorized copy_four(
    const floating* source, Py_ssize_t step, Py_ssize_t n, floating* target, Py_ssize_t stride
) noexcept nogil:
    """Transpose four adjacent columns, in squares that compilers turn into shuffles.

    ``source`` is (n, 4) with rows ``step`` apart, ``target`` is (4, n) with rows ``stride`` apart,
    and ``n`` is a multiple of 4.
    """
    cdef floating square[4][4]
    cdef Py_ssize_t i, j, k
    for i in range(n // 4):
        for j in range(4):
            memcpy(square[j], source + (4 * i + j) * step, 4 * sizeof(floating))
        for k in range(4):
            for j in range(4):
                target[k * stride + 4 * i + j] = square[j][k]


def transpose(const floating[:, :] pixels, floating[:, ::1] proba):
    """Copy ``pixels``, of shape (n, n_classes) and any strides, to (n_classes, n)."""
    cdef Py_ssize_t n = pixels.shape[0], n_classes = pixels.shape[1], start = 0, size, k, i, done
    cdef Py_ssize_t itemsize = sizeof(floating)
    cdef bint adjacent = pixels.strides[1] == itemsize and pixels.strides[0] % itemsize == 0
    with nogil:
        while start < n:
            size = min(n - start, <Py_ssize_t>STRIP)
            done = n_classes // 4 * 4 if adjacent and size % 4 == 0 else 0
            for k in range(0, done, 4):
                copy_four(
                    &pixels[start, k], pixels.strides[0] // itemsize, size, &proba[k, start],
                    proba.strides[0] // itemsize,
                )
            for k in range(done, n_classes):
                for i in range(start, start + size):
                    proba[k, i] = pixels[i, k]
            start += STRIP


cdef vectorized count_faults(
    const floating* proba, Py_ssize_t stride, Py_ssize_t n_classes, Py_ssize_t n,
    double tolerance, int* faults,
) noexcept nogil:
    """Add to ``faults`` the columns that have a negative value or do not sum to one.

    ``proba`` is (n_classes, n) with rows ``stride`` apart, and ``n <= STRIP``. A NaN or an infinity
    spoils the sum, so it counts too.
    """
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
    """Tell whether every column of (n_classes, n) is finite, not negative, and sums to one."""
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
