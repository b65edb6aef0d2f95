"""Konno's parametric simplex method: Algorithm 1 of Nowozin (CVPR 2014).

It maximises ``(a0 + a @ mu) / (b0 + b @ mu) + (c0 + c @ mu) / (d0 + d @ mu)`` over the unit cube,
where ``b >= 0 >= d``. With ``u0 = 1 / (d0 + d @ mu)`` and ``u = mu * u0`` (Charnes and Cooper),
each value ``xi`` of the ratio of the two denominators gives the linear programme (11):

    max  (a0 + xi c0) u0 + (a + xi c) @ u
    s.t. b0 u0 + b @ u = xi,   d0 u0 + d @ u = 1,   0 <= u <= u0.

A basis holds ``u0``, one free variable, and for every other either its slack (``u_i = 0``) or
itself (``u_i = u0``). Those at the upper bound merge with the column of ``u0``, so both linear
systems of a pivot are 2 x 2 and no matrix is stored.
"""

from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy

import numpy as np

cdef double ROUNDING = 1e-12

cdef struct Column:
    double a, b, c, d

cdef struct Programme:
    Py_ssize_t n
    const Column* columns
    signed char* side  # -1 at the lower bound, 1 at the upper bound, 0 for the free variable
    Py_ssize_t free
    Column merged  # the column of u0 plus those at the upper bound

cdef struct Duals:  # the multipliers of the two equalities, each linear in xi
    double b0, b1, d0, d1


cdef inline void add(Column* total, const Column* column, double factor) noexcept nogil:
    total.a += factor * column.a
    total.b += factor * column.b
    total.c += factor * column.c
    total.d += factor * column.d


cdef inline void place(Programme* lp, Py_ssize_t i, signed char side) noexcept nogil:
    add(&lp.merged, &lp.columns[i], <int>(side == 1) - <int>(lp.side[i] == 1))
    lp.side[i] = side
    if side == 0:
        lp.free = i


cdef inline Duals duals(const Programme* lp) noexcept nogil:
    cdef Column m = lp.merged, f = lp.columns[lp.free]
    cdef double inverse = 1 / (m.b * f.d - m.d * f.b)
    return Duals(
        (m.a * f.d - m.d * f.a) * inverse, (m.c * f.d - m.d * f.c) * inverse,
        (m.b * f.a - m.a * f.b) * inverse, (m.b * f.c - m.c * f.b) * inverse,
    )


cdef inline double reduced_cost(const Column* x, const Duals* y, double xi) noexcept nogil:
    return x.a + xi * x.c - (y.b0 + xi * y.b1) * x.b - (y.d0 + xi * y.d1) * x.d


cdef inline double load(const Column* x, double xi) noexcept nogil:
    """The coefficient of a variable in the one equality that is left in terms of mu."""
    return x.b - xi * x.d


cdef inline double free_value(const Programme* lp, double xi) noexcept nogil:
    return min(max(-load(&lp.merged, xi) / load(&lp.columns[lp.free], xi), 0.0), 1.0)


cdef inline double value(Column x) noexcept nogil:
    return x.a / x.b + x.c / x.d


cdef void primal_pivot(Programme* lp, Py_ssize_t entering, double xi) noexcept nogil:
    """Move a variable off its bound until it, or the free one, reaches a bound."""
    cdef signed char side = lp.side[entering]
    cdef double mu = free_value(lp, xi)
    cdef double room = (mu if side < 0 else 1 - mu) * load(&lp.columns[lp.free], xi)
    if load(&lp.columns[entering], xi) < room:
        place(lp, entering, -side)
    else:
        place(lp, lp.free, side)
        place(lp, entering, 0)


cdef bint dual_pivot(Programme* lp, double xi) noexcept nogil:
    """The free variable leaves at its upper bound. Return whether any is left to enter."""
    cdef Duals y = duals(lp)
    cdef Py_ssize_t i, entering = -1
    cdef double ratio, best = -INFINITY
    for i in range(lp.n):
        ratio = reduced_cost(&lp.columns[i], &y, xi) / load(&lp.columns[i], xi)
        if (ratio > best) & (lp.side[i] < 0):
            best, entering = ratio, i
    if entering >= 0:
        place(lp, lp.free, 1)
        place(lp, entering, 0)
    return entering >= 0


cdef Py_ssize_t compute_range(const Programme* lp, double xi, double* end) noexcept nogil:
    """Find up to where the basis is optimal. Return who enters there, or -1 for a dual pivot."""
    cdef Duals y = duals(lp)
    cdef const Column* x = &lp.columns[lp.free]
    cdef double limit = (lp.merged.b + x.b) / (lp.merged.d + x.d), slope, level
    cdef double noise = ROUNDING * (fabs(y.b1) + fabs(y.d1))
    cdef Py_ssize_t i, entering = -1
    for i in range(lp.n):
        x = &lp.columns[i]
        # Signed so that the basis is optimal while level + xi * slope is not negative.
        level = lp.side[i] * (x.a - y.b0 * x.b - y.d0 * x.d)
        slope = lp.side[i] * (x.c - y.b1 * x.b - y.d1 * x.d)
        if level + limit * slope < 0 and slope < -noise * (x.b - x.d):
            limit, entering = -level / slope, i
    end[0] = max(limit, xi)
    return entering


cdef double best_in_range(const Programme* lp, double start, double end) noexcept nogil:
    """Return where ``P(xi) = inverse / xi + constant + linear * xi`` is largest after start."""
    cdef Column m = lp.merged, f = lp.columns[lp.free]
    # Both coefficients times the determinant of the basis, which is negative.
    cdef double inverse = f.a * m.b - m.a * f.b, linear = m.c * f.d - f.c * m.d
    if inverse > 0 and linear > 0:
        return min(max(sqrt(inverse / linear), start), end)
    return end


cdef void start_basis(Programme* lp, double xi) noexcept nogil:
    """Lines 4 to 6: a feasible basis at the smallest xi, then primal pivots to an optimal one."""
    cdef Py_ssize_t i, entering = 0
    cdef double cost, best = -INFINITY
    cdef Duals y
    for i in range(lp.n):
        lp.side[i] = -1
        cost = lp.columns[i].a + xi * lp.columns[i].c
        if cost > best:
            best, entering = cost, i
    place(lp, entering, 0)
    for _ in range(lp.n):
        y = duals(lp)
        best, entering = 0, -1
        for i in range(lp.n):
            cost = reduced_cost(&lp.columns[i], &y, xi)
            if cost > best and i != lp.free:
                best, entering = cost, i
        if entering < 0:
            break
        place(lp, lp.free, -1)  # Every variable is 0 here, so the pivot is degenerate.
        place(lp, entering, 0)


cdef Py_ssize_t trace(Programme* lp, signed char* best_side, double* best_mu) noexcept nogil:
    """Sweep xi, note the best basis and its free value, and return the number of segments."""
    cdef double xi = lp.merged.b / lp.merged.d, best = value(lp.merged), end, mu
    cdef Py_ssize_t entering, segments = 0
    cdef Column point
    start_basis(lp, xi)
    memcpy(best_side, lp.side, lp.n)
    best_mu[0] = 0
    # Paths have a few segments per variable; the bound stops one that rounding sends in circles.
    while segments < 1000 + 50 * lp.n:
        segments += 1
        entering = compute_range(lp, xi, &end)
        mu = free_value(lp, best_in_range(lp, xi, end))
        point = lp.merged
        add(&point, &lp.columns[lp.free], mu)
        if value(point) > best:
            best, best_mu[0] = value(point), mu
            memcpy(best_side, lp.side, lp.n)
        xi = end
        if entering >= 0:
            primal_pivot(lp, entering, xi)
        elif not dual_pivot(lp, xi):
            break
    return segments


def para_simplex(const double[::1] constant, const double[:, ::1] columns):
    """Return the maximiser ``mu`` and the number of segments of the path.

    ``constant`` is ``(a0, b0, c0, d0)``, and row ``i`` of ``columns`` is ``(a, b, c, d)[i]``.
    """
    cdef Py_ssize_t n = columns.shape[0], segments
    if constant.shape[0] != 4 or columns.shape[1] != 4 or n == 0:
        raise ValueError("Expected four constants, and at least one row of four coefficients.")
    sides = np.empty((2, n), dtype=np.int8)
    cdef signed char[:, ::1] side = sides
    cdef double mu
    cdef Programme lp = Programme(
        n, <const Column*>&columns[0, 0], &side[0, 0], 0, (<const Column*>&constant[0])[0]
    )
    with nogil:
        segments = trace(&lp, &side[1, 0], &mu)
    return np.where(sides[1] == 0, mu, sides[1] > 0), segments


def improve_pair(
    double[::1] current, const double[:, ::1] columns, unsigned char[::1] first, Py_ssize_t size
):
    """Lines 9 to 16 of Algorithm 2: solve each working set of ``size`` variables in turn.

    ``first`` tells which variables have the first class, and ``current`` holds the numerators
    and denominators of the whole labeling. Both are updated.
    """
    cdef signed char[:, ::1] side = np.empty((2, size), dtype=np.int8)
    cdef Column* now = <Column*>&current[0]
    cdef Column proposed
    cdef Programme lp
    cdef Py_ssize_t i, start = 0
    cdef double mu
    lp.side = &side[0, 0]
    with nogil:
        while start < columns.shape[0]:
            lp.n = min(size, columns.shape[0] - start)
            lp.columns = <const Column*>&columns[start, 0]
            lp.merged = proposed = now[0]
            for i in range(lp.n):
                add(&lp.merged, &lp.columns[i], -<double>first[start + i])
            trace(&lp, &side[1, 0], &mu)
            for i in range(lp.n):
                side[1, i] = side[1, i] > 0 or (side[1, i] == 0 and mu >= 0.5)
                add(&proposed, &lp.columns[i], side[1, i] - <int>first[start + i])
            if value(proposed) > value(now[0]):  # Rounding may lose what the relaxation won.
                now[0] = proposed
                memcpy(&first[start], &side[1, 0], lp.n)
            start += size
