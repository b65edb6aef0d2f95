"""The steps of a transformer that NumPy would take several slow passes for."""

from libc.math cimport fabsf

from sklearn_dtf._utils.lanes cimport (
    LANES, NEGLIGIBLE, add, decay, lanes, least_lane, load, minimum, splat, store,
)

import numpy as np

# As in `simd.pxd`, with a copy for AVX-512 too. All copies round alike.
cdef extern from *:
    """
    #if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && !defined(__clang__)
    #define DTF_WIDEST __attribute__((target_clones("avx512f", "avx2", "default"))) void
    #else
    #define DTF_WIDEST void
    #endif
    """
    ctypedef void vectorized "DTF_WIDEST"


def to_odds(float[:, :] energies):
    """Replace each row, which is contiguous, by ``exp(min(row) - row)``; return their sums."""
    result = np.empty(energies.shape[0], np.float32)
    cdef float[::1] totals = result
    cdef Py_ssize_t i
    with nogil:
        for i in range(energies.shape[0]):
            row_to_odds(&energies[i, 0], energies.shape[1], &totals[i])
    return result


cdef vectorized row_to_odds(float* row, Py_ssize_t n, float* total) noexcept nogil:
    # Two vectors at a time, so that one comparison or addition need not wait for the last.
    cdef Py_ssize_t n_pairs = n // (2 * LANES), i
    cdef lanes even = splat(row[0]), odd = even
    cdef float[LANES] parts
    cdef float least, added = 0
    for i in range(n_pairs):
        even = minimum(even, load(row + 2 * i * LANES))
        odd = minimum(odd, load(row + (2 * i + 1) * LANES))
    least = least_lane(minimum(even, odd))
    for i in range(2 * LANES * n_pairs, n):
        least = min(least, row[i])
    for i in range(n):
        row[i] = decay(row[i] - least, NEGLIGIBLE)
    even = odd = splat(0)
    for i in range(n_pairs):
        even = add(even, load(row + 2 * i * LANES))
        odd = add(odd, load(row + (2 * i + 1) * LANES))
    store(parts, add(even, odd))
    for i in range(LANES):
        added += parts[i]
    for i in range(2 * LANES * n_pairs, n):
        added += row[i]
    total[0] = added


def apply_gelu(float[:, :] values):
    """Replace the values, each of whose rows is contiguous, by their GELU."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(values.shape[0]):
            row_gelu(&values[i, 0], values.shape[1])


cdef vectorized row_gelu(float* row, Py_ssize_t n) noexcept nogil:
    # gelu(x) = max(x, 0) - |x| Q(|x|). The normal tail Q is formula 26.2.17 of Abramowitz and
    # Stegun, which is within 7.5e-8; its coefficients here include the factor 1 / sqrt(2 pi).
    cdef Py_ssize_t i
    cdef float x, size, t, tail
    for i in range(n):
        x = row[i]
        size = fabsf(x)
        t = <float>1 / (<float>1 + <float>0.2316419 * size)
        tail = <float>0.710706871 + t * (<float>-0.726576013 + t * <float>0.530702714)
        tail = t * (<float>0.127414796 + t * (<float>-0.142248368 + t * tail))
        row[i] = max(x, <float>0) - size * tail * decay(<float>0.5 * x * x, NEGLIGIBLE)
