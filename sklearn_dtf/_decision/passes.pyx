"""One pass over a chunk of probabilities, of shape (n_classes, n_pixels).

``weights`` is one number per pixel, or None for ones. All sums are float64.
"""

from cython cimport floating
from libc.math cimport NAN
from libc.stdint cimport int16_t, uint64_t

from sklearn_dtf._utils.lanes cimport decay
from sklearn_dtf._utils.simd cimport vectorized

import numpy as np

cdef enum:
    STRIP = 256
    LANES = 16
    FAINTEST = 80  # A logit so far below the largest has probability 0; denormal floats are slow.


cdef vectorized softmax_strip(
    float* values, Py_ssize_t stride, Py_ssize_t n_classes, Py_ssize_t n
) noexcept nogil:
    """Do the softmax of (n_classes, n), whose rows are ``stride`` apart, for ``n <= STRIP``."""
    cdef float peak[STRIP]
    cdef float total[STRIP]
    cdef float* row
    cdef float gap
    cdef Py_ssize_t k, i
    for i in range(n):
        peak[i] = values[i]
        total[i] = 0
    for k in range(1, n_classes):
        row = values + k * stride
        for i in range(n):
            peak[i] = row[i] if row[i] > peak[i] else peak[i]
    for k in range(n_classes):
        row = values + k * stride
        for i in range(n):
            # The gap is NaN for a NaN, and for an infinite peak itself. That spoils the total.
            gap = peak[i] - row[i]
            row[i] = decay(gap, FAINTEST)
            total[i] += row[i] if gap == gap else <float>NAN
    for i in range(n):
        total[i] = 1 / total[i]
    for k in range(n_classes):
        row = values + k * stride
        for i in range(n):
            row[i] *= total[i]


def softmax_in_place(float[:, ::1] values):
    """Turn logits into probabilities; NaN for a pixel with a NaN or an infinite largest logit."""
    cdef Py_ssize_t n = values.shape[1], start = 0
    with nogil:
        while start < n:
            softmax_strip(
                &values[0, start], values.strides[0] // sizeof(float), values.shape[0],
                min(n - start, <Py_ssize_t>STRIP),
            )
            start += STRIP


cdef vectorized decide_strip(
    const floating* proba, Py_ssize_t stride, Py_ssize_t n_classes, Py_ssize_t n,
    const float* coef, const float* intercept, int16_t* labels,
) noexcept nogil:
    cdef floating best[STRIP]
    cdef int winner[STRIP]
    cdef floating score, slope = coef[0], offset = intercept[0]
    cdef Py_ssize_t k, i
    for i in range(n):
        best[i] = slope * proba[i] + offset
        winner[i] = 0
    for k in range(1, n_classes):
        slope, offset = coef[k], intercept[k]
        for i in range(n):
            score = slope * proba[k * stride + i] + offset
            # Written without a choice between stores, which compilers would make a branch.
            winner[i] ^= (winner[i] ^ <int>k) & -<int>(score > best[i])
            best[i] = best[i] if best[i] > score else score
    for i in range(n):
        labels[i] = <int16_t>winner[i]


def decide(const floating[:, ::1] proba, const float[::1] coef, const float[::1] intercept):
    """Return ``argmax(coef * p + intercept)`` for each pixel."""
    cdef Py_ssize_t n = proba.shape[1], start = 0
    if not 0 < proba.shape[0] == coef.shape[0] == intercept.shape[0]:
        raise ValueError("The rule needs one coefficient and one intercept per class.")
    result = np.empty(n, dtype=np.int16)
    cdef int16_t[::1] labels = result
    with nogil:
        while start < n:
            decide_strip(
                &proba[0, start], proba.strides[0] // sizeof(floating), proba.shape[0],
                min(n - start, <Py_ssize_t>STRIP), &coef[0], &intercept[0], &labels[start],
            )
            start += STRIP
    return result


def tally(const floating[:, ::1] proba, const double[::1] weights, const int16_t[::1] labels):
    """Return, per class, the probability (row 0) and the area (row 1) of its pixels."""
    # Neighbours mostly share a label; separate sums keep them from waiting for each other.
    result = np.zeros((4, proba.shape[0], 2))
    cdef double[:, :, ::1] totals = result
    cdef bint weighted = weights is not None
    cdef double weight
    cdef Py_ssize_t i, k
    with nogil:
        for i in range(proba.shape[1]):
            k = labels[i]
            weight = weights[i] if weighted else 1.0
            totals[i & 3, k, 0] += weight * proba[k, i]
            totals[i & 3, k, 1] += weight
    return np.ascontiguousarray(result.sum(axis=0).T)


cdef vectorized add_row(
    const floating* row, const double* weights, Py_ssize_t n, double* total
) noexcept nogil:
    cdef double lanes[LANES]
    cdef Py_ssize_t i, j, whole = n // LANES
    for j in range(LANES):
        lanes[j] = 0
    if weights == NULL:
        for i in range(whole):
            for j in range(LANES):
                lanes[j] += row[i * LANES + j]
    else:
        for i in range(whole):
            for j in range(LANES):
                lanes[j] += row[i * LANES + j] * weights[i * LANES + j]
    for i in range(whole * LANES, n):
        total[0] += row[i] * (1.0 if weights == NULL else weights[i])
    for j in range(LANES):
        total[0] += lanes[j]


def class_mass(const floating[:, ::1] proba, const double[::1] weights):
    """Return the sum of each class's probabilities: its believed area."""
    result = np.zeros(proba.shape[0])
    if proba.shape[1] == 0:
        return result
    cdef double[::1] mass = result
    cdef const double* factors = NULL
    cdef Py_ssize_t k
    if weights is not None:
        factors = &weights[0]
    with nogil:
        for k in range(proba.shape[0]):
            add_row(&proba[k, 0], factors, proba.shape[1], &mass[k])
    return result


def histograms(const floating[:, ::1] proba, const double[::1] weights, Py_ssize_t n_steps):
    """Return, per class, the weight of the pixels at each value of ``round(p * n_steps)``."""
    result = np.zeros((proba.shape[0], n_steps + 1))
    cdef double[:, ::1] counts = result
    cdef bint weighted = weights is not None
    cdef Py_ssize_t k, i, step
    with nogil:
        for i in range(proba.shape[1]):
            for k in range(proba.shape[0]):
                step = <Py_ssize_t>(proba[k, i] * n_steps + 0.5)
                counts[k, min(step, n_steps)] += weights[i] if weighted else 1.0
    return result


cdef vectorized rate_strip(
    const floating* proba, Py_ssize_t stride, Py_ssize_t n_classes, Py_ssize_t n,
    const float* rarity, float* importance,
) noexcept nogil:
    cdef Py_ssize_t k, i
    cdef float factor
    for i in range(n):
        importance[i] = 1
    for k in range(n_classes):
        factor = rarity[k]
        for i in range(n):
            importance[i] += factor * <float>proba[k * stride + i]


cdef inline double uniform(uint64_t* state) noexcept nogil:
    """SplitMix64 (Steele, Lea and Flood)."""
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t bits = state[0]
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return ((bits ^ (bits >> 31)) >> 11) / 9007199254740992.0


def draw(
    const floating[:, ::1] proba, const double[::1] weights, const float[::1] rarity,
    double rate, uint64_t seed,
):
    """Return the indices of a sample of the pixels, and weights that keep all sums unbiased.

    A pixel's chance is ``rate * weight * (1 + rarity @ p)``, and from 1 on it is taken for sure.
    The other chances are laid end to end, and one point is drawn in each unit of their length.
    """
    cdef Py_ssize_t n = proba.shape[1], start = 0, size, i, n_chosen = 0
    chosen_array, weight_array = np.empty(n, dtype=np.intp), np.empty(n)
    cdef Py_ssize_t[::1] chosen = chosen_array
    cdef double[::1] new_weights = weight_array
    cdef bint weighted = weights is not None
    cdef float importance[STRIP]
    cdef double weight, chance, hits, position = 0, unit = 0, point = uniform(&seed)
    with nogil:
        while start < n:
            size = min(n - start, <Py_ssize_t>STRIP)
            rate_strip(
                &proba[0, start], proba.strides[0] // sizeof(floating), proba.shape[0], size,
                &rarity[0], importance,
            )
            for i in range(size):
                weight = weights[start + i] if weighted else 1.0
                chance = rate * weight * importance[i]
                if chance < 1:
                    position += chance
                    if position <= point:
                        continue
                    hits = 0
                    while position > point:
                        hits += 1
                        unit += 1
                        point = unit + uniform(&seed)
                    weight *= hits / chance
                chosen[n_chosen] = start + i
                new_weights[n_chosen] = weight
                n_chosen += 1
            start += STRIP
    return chosen_array[:n_chosen].copy(), weight_array[:n_chosen].copy()
