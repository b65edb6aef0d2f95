"""Random fields, and slow, obvious ways to solve them."""

import itertools

import numpy as np
from hypothesis import strategies as st
from scipy.special import softmax

from sklearn_dtf._inference.energies import ABSENT, Energies, Factors

GRID = [(0, 0, 1), (0, 1, 0)]
CLASS_COUNTS = [*range(2, 12), 16, 17, 18, 25, 26, 33, 34, 42, 50, 66]
"""Each count that is unrolled, and both sides of each step in the number of vectors."""


def inside(shape, scope):
    """Return where a factor with this scope fits in the lattice."""
    cells = np.moveaxis(np.indices(shape), 0, -1)[..., None, :] + np.asarray(scope)
    return ((cells >= 0) & (cells < shape)).all(axis=(-1, -2))


def random_field(shape, n_classes, offsets=GRID, *, seed=0, strength=1.0, absent=0.0, n_leaves=3):
    """Return Gaussian energies; an entry of ``offsets`` is one offset, or several."""
    rng = np.random.default_rng(seed)
    factors = []
    for entry in offsets:
        scope = np.vstack([(0, 0, 0), entry]).astype(np.int32)
        leaves = rng.integers(n_leaves, size=shape, dtype=np.int32)
        leaves[~inside(shape, scope) | (rng.random(shape) < absent)] = ABSENT
        tables = strength * rng.normal(size=(n_leaves, *[n_classes] * len(scope)))
        factors.append(Factors(scope, leaves, tables.astype(np.float32)))
    return Energies(rng.normal(size=(*shape, n_classes)).astype(np.float32), tuple(factors))


def with_tables(energies, tables):
    """Return the same graph with other tables."""
    factors = (
        Factors(kind.scope, kind.leaves, np.asarray(table, np.float32))
        for kind, table in zip(energies.factors, tables, strict=True)
    )
    return Energies(energies.unary, tuple(factors))


def random_labels(energies, share, seed=0):
    """Return a label for about ``share`` of the cells."""
    rng = np.random.default_rng(seed)
    *shape, n_classes = energies.unary.shape
    labels = rng.integers(n_classes, size=shape, dtype=np.int32)
    labels[rng.random(shape) >= share] = ABSENT
    return labels


@st.composite
def pairwise_fields(draw, n_classes=(1, 2, 3, 5, 8, 9, 10, 21), strength=0.5):
    """Small lattices with offsets of any sign, some longer than the lattice."""
    offset = st.tuples(st.integers(-1, 1), st.integers(-2, 2), st.integers(-6, 6)).filter(any)
    return random_field(
        draw(st.tuples(st.integers(1, 2), st.integers(1, 4), st.integers(1, 5))),
        draw(st.sampled_from(n_classes)),
        draw(st.lists(st.sampled_from([*GRID, (0, -1, 1)]) | offset, max_size=4)),
        seed=draw(st.integers(0, 1000)),
        strength=strength,
        absent=draw(st.sampled_from([0, 0.3])),
    )


def each_factor(energies):
    """Yield the flat cells and the float64 table of every factor."""
    shape = energies.unary.shape[:-1]
    for kind in energies.factors:
        for anchor in np.argwhere(kind.leaves != ABSENT):
            cells = np.ravel_multi_index((anchor + kind.scope).T, shape)
            yield cells, kind.tables[kind.leaves[tuple(anchor)]].astype(float)


def clamped_unary(energies, known=None):
    """Return flat float64 energies that are infinite where they contradict ``known``."""
    unary = energies.unary.astype(float)
    if known is not None:
        other = np.arange(unary.shape[-1]) != known[..., None]
        unary[other & (known != ABSENT)[..., None]] = np.inf
    return unary.reshape(-1, unary.shape[-1])


def enumerate_field(energies, known=None):
    """Return every flat labeling and its energy."""
    unary = clamped_unary(energies, known)
    labelings = np.array(list(itertools.product(*map(np.flatnonzero, np.isfinite(unary)))))
    totals = unary[np.arange(len(unary)), labelings].sum(axis=1)
    for cells, table in each_factor(energies):
        totals += table[tuple(labelings[:, cells].T)]
    return labelings, totals


def exact_marginals(energies, known=None):
    labelings, totals = enumerate_field(energies, known)
    one_hot = np.eye(energies.unary.shape[-1])[labelings]
    return np.tensordot(softmax(-totals), one_hot, 1).reshape(energies.unary.shape)


def exact_minimum(energies, known=None):
    return enumerate_field(energies, known)[1].min()


def assert_gradients(loss_function, log_marginals, energies, n_steps, tolerance=2e-4):
    """Compare a loss with that of its float64 twin, and its gradients with finite differences."""
    rng = np.random.default_rng(0)
    labels = random_labels(energies, 0.8)
    weights = rng.random(labels.shape, dtype=np.float32)
    labelled = labels != ABSENT
    arrays = [energies.unary, *(kind.tables for kind in energies.factors)]

    def twin(index=0, change=0.0):
        unary, *tables = (a.astype(float) + (i == index and change) for i, a in enumerate(arrays))
        factors = (
            Factors(kind.scope, kind.leaves, table)
            for kind, table in zip(energies.factors, tables, strict=True)
        )
        logs = log_marginals(Energies(unary, tuple(factors)), n_steps)
        return -weights[labelled] @ logs[labelled, labels[labelled]]

    loss, by_unary, by_tables = loss_function(energies, n_steps, labels, weights)
    np.testing.assert_allclose(loss, twin(), rtol=tolerance, atol=tolerance)
    for index, (array, gradient) in enumerate(zip(arrays, [by_unary, *by_tables], strict=True)):
        assert (gradient.shape, gradient.dtype) == (array.shape, np.float32)
        direction = rng.normal(size=array.shape)
        slope = (twin(index, 1e-6 * direction) - twin(index, -1e-6 * direction)) / 2e-6
        scale = 1 + np.linalg.norm(gradient)
        np.testing.assert_allclose((gradient * direction).sum(), slope, atol=tolerance * scale)
