"""Sweeps of the greedy local search: each pixel in turn takes its best label.

A class scores ``scale * hit / (mass + area - overlap * hit)``, as in ``objective.py``.
"""

from cython cimport floating
from libc.stdint cimport int16_t

import numpy as np

# A move must gain more than rounding can, or tied pixels would move for ever.
cdef double MARGIN = 1e-12


def sweep(
    const floating[:, ::1] proba, const double[::1] weights, int16_t[::1] labels,
    double[:, ::1] totals, const double[::1] mass, const double[::1] class_weight,
    const Py_ssize_t[::1] allowed, double scale, double overlap,
):
    """Improve ``labels`` under independent beliefs, and keep ``totals`` up to date."""
    cdef double[::1] size = np.empty(mass.shape[0]), score = np.empty(mass.shape[0])
    cdef bint weighted = weights is not None
    cdef Py_ssize_t i, j, k, old, new
    cdef double weight, p, growth, gain, best
    with nogil:
        for k in range(mass.shape[0]):
            size[k] = mass[k] + totals[1, k] - overlap * totals[0, k]
            score[k] = scale * totals[0, k] / size[k] if size[k] > 0 else 0
        for i in range(proba.shape[1]):
            old = new = labels[i]
            p = proba[old, i]
            if p >= 1:
                continue
            weight = weights[i] if weighted else 1.0
            # Gains are per unit of weight, against the pixel having no label at all.
            growth = 1 - overlap * p
            best = class_weight[old] * (scale * p - score[old] * growth)
            best /= max(size[old] - weight * growth, MARGIN * size[old])
            best += MARGIN * class_weight[old] / size[old]
            for j in range(allowed.shape[0]):
                k = allowed[j]
                p = proba[k, i]
                growth = 1 - overlap * p
                gain = class_weight[k] * (scale * p - score[k] * growth)
                if gain < best * (size[k] + weight * growth) or k == old:
                    continue
                gain /= size[k] + weight * growth
                # Classes without weight all gain nothing: the most probable of them is taken.
                if gain > best or p > proba[new, i]:
                    best, new = gain, k
            if new == old:
                continue
            labels[i] = <int16_t>new
            for j in range(2):
                k = new if j else old
                weight = -weight
                totals[0, k] += weight * proba[k, i]
                totals[1, k] += weight
                size[k] = mass[k] + totals[1, k] - overlap * totals[0, k]
                score[k] = scale * totals[0, k] / size[k]


cdef inline double ratio(
    double hit, double area, double mass, double scale, double overlap
) noexcept nogil:
    return scale * hit / (mass + area - overlap * hit) if hit > 0 and area > 0 else 0


def sweep_joint(
    const int16_t[:, ::1] draws, int16_t[::1] labels, double[:, ::1] hit, double[::1] area,
    const double[:, ::1] mass, const double[:, ::1] weight, const Py_ssize_t[::1] allowed,
    double scale, double overlap,
):
    """Improve ``labels`` against joint samples, and keep ``hit`` and ``area`` up to date.

    ``draws`` has shape (n_samples, n_pixels); ``hit``, ``mass`` and ``weight`` have shape
    (n_samples, n_classes). The objective is the weighted sum of all their scores.
    """
    cdef Py_ssize_t n_samples = draws.shape[0], n_classes = area.shape[0]
    # What a pixel is worth to a class that lacks it (0) or has it (1): `base` if no sample
    # agrees, and `bonus` more for each one that does.
    cdef double[:, ::1] base = np.empty((2, n_classes))
    cdef double[:, :, ::1] bonus = np.empty((2, n_samples, n_classes))
    cdef double[::1] gain = np.empty(n_classes)
    cdef unsigned char[::1] stale = np.ones(n_classes, dtype=np.uint8)
    cdef Py_ssize_t i, j, k, s, old, new, agreeing
    cdef double now, miss, h, n, m
    with nogil:
        for i in range(draws.shape[1]):
            old = new = labels[i]
            agreeing = 0
            for s in range(n_samples):
                agreeing += draws[s, i] == old
            if agreeing == n_samples:
                continue
            for k in range(n_classes):
                if stale[k]:
                    stale[k] = False
                    base[0, k] = base[1, k] = 0
                    for s in range(n_samples):
                        h, n, m = hit[s, k], area[k], mass[s, k]
                        now = ratio(h, n, m, scale, overlap)
                        miss = ratio(h, n + 1, m, scale, overlap)
                        base[0, k] += weight[s, k] * (miss - now)
                        bonus[0, s, k] = weight[s, k] * (
                            ratio(h + 1, n + 1, m, scale, overlap) - miss
                        )
                        miss = ratio(min(h, n - 1), n - 1, m, scale, overlap)
                        base[1, k] += weight[s, k] * (now - miss)
                        bonus[1, s, k] = weight[s, k] * (
                            miss - ratio(h - 1, n - 1, m, scale, overlap)
                        )
                gain[k] = base[<int>(k == old), k]
            for s in range(n_samples):
                k = draws[s, i]
                gain[k] += bonus[<int>(k == old), s, k]
            gain[old] += MARGIN / area[old]
            for j in range(allowed.shape[0]):
                if gain[allowed[j]] > gain[new]:
                    new = allowed[j]
            if new == old:
                continue
            labels[i] = <int16_t>new
            area[old] -= 1
            area[new] += 1
            stale[old] = stale[new] = True
            for s in range(n_samples):
                hit[s, old] -= draws[s, i] == old
                hit[s, new] += draws[s, i] == new
