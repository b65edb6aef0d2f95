"""Each kernel of the rule against a plain NumPy twin."""

import itertools

import numpy as np
import pytest
from _marginals import believed, noisy
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog
from scipy.special import softmax

from sklearn_dtf._decision import moves, passes, simplex
from sklearn_dtf._decision.objective import SCALE_AND_OVERLAP
from sklearn_dtf._decision.sample import Sample
from sklearn_dtf._utils.columns import are_distributions, transpose

seeds = st.integers(0, 10_000)
dtypes = st.sampled_from([np.float32, np.float64])
metrics = st.sampled_from(["iou", "dice"])
quick = settings(derandomize=True, deadline=None, max_examples=30)


@quick
@given(seeds, st.integers(0, 700), st.integers(1, 13), st.sampled_from([0.1, 3, 100, 1e30]))
def test_softmax(seed, n, n_classes, spread):
    logits = np.random.default_rng(seed).normal(0, spread, (n_classes, n)).astype(np.float32)
    expected = softmax(logits, axis=0)
    passes.softmax_in_place(logits)
    assert_allclose(logits, expected, rtol=2e-6, atol=1e-34)


def test_softmax_marks_the_pixels_that_have_no_probabilities():
    logits = np.float32(
        [[0, np.nan, 0, np.inf, -np.inf, 2], [np.nan, 0, np.inf, 0, -np.inf, -np.inf]]
    )
    passes.softmax_in_place(logits)
    assert np.isnan(logits[:, :5]).all()
    assert_array_equal(logits[:, 5], [1, 0])


@quick
@given(seeds, st.integers(0, 700), st.integers(1, 13), dtypes, st.sampled_from([1, 2, -1]))
def test_passes(seed, n, n_classes, dtype, step):
    rng = np.random.default_rng(seed)
    p = rng.dirichlet(np.ones(n_classes), n).astype(dtype)[::step]
    proba = np.empty(p.shape[::-1], dtype)
    for layout in (np.asfortranarray(p), p):
        proba[:] = -1
        transpose(layout, proba)
        assert_array_equal(proba, p.T)
    assert are_distributions(proba, 1e-4)

    coef, intercept = rng.uniform(0.5, 1, (2, n_classes)).astype(np.float32)
    labels = passes.decide(proba, coef, intercept)
    assert_array_equal(labels, (coef * p + intercept).argmax(axis=1))
    for weights in (None, rng.random(len(p))):
        w = np.ones(len(p)) if weights is None else weights
        chosen = np.eye(n_classes)[labels]
        assert_allclose(passes.tally(proba, weights, labels), [w @ (p * chosen), w @ chosen])
        assert_allclose(passes.class_mass(proba, weights), w @ p)
        steps = np.floor(proba * dtype(10) + np.float64(0.5)).astype(int)
        expected = [np.bincount(row, w, 11) for row in steps]
        assert_allclose(passes.histograms(proba, weights, 10), expected)


@pytest.mark.parametrize("column", [[np.nan, 1], [np.inf, 0], [-0.1, 1.1], [0.5, 0.6]])
@pytest.mark.parametrize("place", [0, 255, 256, 599])
def test_one_bad_pixel_is_found(column, place):
    proba = np.full((2, 600), 0.5, dtype=np.float32)
    proba[:, place] = column
    assert not are_distributions(proba, 1e-3)


def test_draws_follow_their_chances_and_are_unbiased():
    p, _ = noisy(300, 3)
    proba, weights = p.T.copy(), np.linspace(0, 2, 300)
    rarity = np.array([1, 3, 30], dtype=np.float32)
    chance = 0.05 * weights * (1 + rarity @ proba)
    total = np.zeros(300)
    for seed in range(2000):
        chosen, new = passes.draw(proba, weights, rarity, 0.05, seed)
        assert abs(len(chosen) - np.minimum(chance, 1).sum()) < 30
        total[chosen] += new / 2000
    assert_allclose(total[chance >= 1], weights[chance >= 1])
    assert_allclose(total[chance > 0.1], weights[chance > 0.1], rtol=0.25)
    assert total.sum() == pytest.approx(weights.sum(), rel=0.01)


def test_sample_is_bounded_and_keeps_a_rare_class_that_comes_late():
    p, _ = noisy(400_000, 3, signal=6, shares=[0.7, 0.3, 1e-4])
    p = p[np.argsort(p.argmax(axis=1))]
    sample = Sample(2000, np.zeros(3))
    for part in np.array_split(p, 20):
        sample.add(part.T.copy(), None)
        proba, weights = sample.whole()
        assert len(weights) <= 3000
    assert_allclose(sample.mass, p.sum(axis=0, dtype=float))
    assert_allclose(proba @ weights, sample.mass, rtol=0.03)
    assert_array_equal(weights[proba[2] > 0.5], np.ones((p[:, 2] > 0.5).sum()))


def plain_sweep(labels, n_classes, value):
    labels = labels.copy()
    for i in range(len(labels)):
        trials = [np.where(np.arange(len(labels)) == i, k, labels) for k in range(n_classes)]
        values = np.array([value(trial) for trial in trials])
        if values.max() > values[labels[i]] + 1e-12:
            labels[i] = values.argmax()
    return labels


@quick
@given(seeds, metrics)
def test_greedy_sweep(seed, metric):
    rng = np.random.default_rng(seed)
    p, weights, class_weight = rng.dirichlet(np.ones(3), 15), rng.random(15), rng.random(3)
    labels, proba = rng.integers(3, size=15, dtype=np.int16), p.T.copy()
    expected = plain_sweep(labels, 3, lambda y: believed(p, y, metric, class_weight, weights))
    totals = passes.tally(proba, weights, labels)
    fixed = weights @ p, class_weight, np.arange(3), *SCALE_AND_OVERLAP[metric]
    moves.sweep(proba, weights, labels, totals, *fixed)
    assert_array_equal(labels, expected)
    assert_allclose(totals, passes.tally(proba, weights, labels), atol=1e-12)


@quick
@given(seeds, metrics)
def test_joint_sweep(seed, metric):
    rng = np.random.default_rng(seed)
    draws, weight = rng.integers(3, size=(9, 12), dtype=np.int16), rng.random((9, 3))
    labels, truth = rng.integers(3, size=12, dtype=np.int16), np.eye(3)[draws]
    scale, overlap = SCALE_AND_OVERLAP[metric]

    def totals(y):
        return (truth * np.eye(3)[y]).sum(axis=1), np.eye(3)[y].sum(axis=0), truth.sum(axis=1)

    def value(y):
        hit, area, mass = totals(y)
        return (weight * scale * hit / np.maximum(mass + area - overlap * hit, 1)).sum()

    expected = plain_sweep(labels, 3, value)
    hit, area, mass = totals(labels)
    moves.sweep_joint(draws, labels, hit, area, mass, weight, np.arange(3), scale, overlap)
    assert_array_equal(labels, expected)
    assert_array_equal(hit, totals(labels)[0])


def two_ratios(constant, columns, mu):
    a, b, c, d = (constant + mu @ columns).T
    return a / b + c / d


def two_class_problem(seed, n, kind):
    rng = np.random.default_rng(seed)
    p = rng.dirichlet(np.ones(2 if kind == "collinear" else 3), n)
    if kind == "ties":
        p = rng.multinomial(3, [0.4, 0.4, 0.2], n) / 3
    columns = np.column_stack([p[:, 0], 1 - p[:, 0], -p[:, 1], p[:, 1] - 1])
    if kind == "any":
        columns = rng.random((n, 4)) * [1, 1, -1, -1]
    return rng.random(4) + np.array([0, 1, -columns[:, 2].sum(), 1 - columns[:, 3].sum()]), columns


@settings(quick, max_examples=200)
@given(seeds, st.integers(1, 7), st.sampled_from(["beliefs", "collinear", "ties", "any"]))
def test_simplex_finds_the_best_point_on_any_edge_of_the_cube(seed, n, kind):
    constant, columns = two_class_problem(seed, n, kind)
    mu, _ = simplex.para_simplex(constant, columns)
    assert ((mu >= 0) & (mu <= 1)).all()
    assert ((mu > 0) & (mu < 1)).sum() <= 1
    corners = np.array(list(itertools.product([0.0, 1.0], repeat=n)))
    along = np.linspace(0, 1, 201)[:, None, None]
    edges = [np.where(np.arange(n) == i, along, corners) for i in range(n)]
    best = two_ratios(constant, columns, np.array(edges)).max()
    assert best - 1e-10 <= two_ratios(constant, columns, mu) <= best + 1e-4


@pytest.mark.parametrize("kind", ["beliefs", "ties", "any"])
def test_simplex_tops_the_linear_programmes_that_it_sweeps(kind):
    n = 60
    constant, columns = two_class_problem(0, n, kind)
    a, b, c, d = np.vstack([constant, columns]).T
    below_u0 = np.column_stack([-np.ones(n), np.eye(n)])

    def programme(xi):
        return -linprog(-(a + xi * c), below_u0, np.zeros(n), [b, d], [xi, 1]).fun / xi

    mu, segments = simplex.para_simplex(constant, columns)
    value = two_ratios(constant, columns, mu)
    assert value == pytest.approx(programme((b[0] + mu @ b[1:]) / (d[0] + mu @ d[1:])))
    path = np.geomspace(b[0] / d[0], b.sum() / d.sum(), 30)[1:-1]
    assert value >= max(map(programme, path)) - 1e-9
    assert n <= segments < 10 * n


@quick
@given(seeds, st.integers(1, 9))
def test_working_sets_are_solved_in_turn_and_kept_only_if_better(seed, size):
    constant, columns = two_class_problem(seed, 20, "beliefs")
    first = np.random.default_rng(seed).integers(2, size=20, dtype=np.uint8)
    expected = first.astype(float)
    for start in range(0, 20, size):
        part, trial = slice(start, start + size), expected.copy()
        trial[part] = 0
        trial[part] = simplex.para_simplex(constant + trial @ columns, columns[part])[0] >= 0.5
        expected = max(expected, trial, key=lambda mu: two_ratios(constant, columns, mu))
    current = constant + first @ columns
    simplex.improve_pair(current, columns, first, size)
    assert_array_equal(first, expected)
    assert_allclose(current, constant + first @ columns)
