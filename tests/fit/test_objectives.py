"""The training objectives: values against their definitions, gradients against differences."""

import numpy as np
import pytest
from _scenes import all_cells, random_forest, random_scene, random_tree, sum_tables
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import log_softmax, softmax

from sklearn_dtf._fit.loss_kernels import sum_leaves
from sklearn_dtf._fit.marginal_loss import LabelledEnergies, MarginalLoss
from sklearn_dtf._fit.pseudolikelihood import PseudoLikelihood, RowLoss, factor_entries
from sklearn_dtf._fit.training_set import Sample
from sklearn_dtf._inference.energies import ABSENT, Energies
from sklearn_dtf._model.factors import FactorType, place_factors
from sklearn_dtf._model.fitted_field import Inference
from sklearn_dtf._trees.candidates import Sites
from sklearn_dtf._utils.threads import SERIAL

seeds = st.integers(0, 2**32 - 1)
N_CLASSES = 3
PAIRS = [np.int32([(0, 0, 0), offset]) for offset in [(0, 0, 1), (0, 2, -1), (1, 0, 0)]]
TRIPLE = np.int32([(0, 0, 0), (0, 1, 0), (0, -1, 2)])


def random_targets(rng, shape, n_classes):
    weights = rng.random(shape, np.float32) * (rng.random(shape) < 0.8)
    return rng.integers(n_classes, size=shape, dtype=np.int32), weights


def log_loss(energies, labels, weights):
    return -weights @ log_softmax(-np.float64(energies), axis=1)[np.arange(len(labels)), labels]


def assert_gradient(loss, weights, step=0.02):
    gradient = loss(weights)[1]
    moves = step * np.eye(len(weights))
    slopes = [(loss(weights + move)[0] - loss(weights - move)[0]) / (2 * step) for move in moves]
    assert np.abs(gradient).max() > 0.1
    assert_allclose(gradient, slopes, rtol=0.01, atol=0.003)


@given(seeds, st.integers(1, 80), st.integers(1, 19))
def test_sum_leaves_gives_both_derivatives(seed, n, n_classes):
    rng = np.random.default_rng(seed)
    leaves = rng.integers(5, size=n, dtype=np.int32)
    p = np.float32(rng.dirichlet(np.ones(n_classes), n))
    labels, weights = random_targets(rng, n, n_classes)
    in_leaf = np.eye(6)[leaves].T * weights
    expected = [in_leaf @ (np.eye(n_classes)[labels] - p), in_leaf @ (p * (1 - p))]
    assert_allclose(sum_leaves(leaves, 6, p, labels, weights), expected, atol=1e-5)


@given(seeds, st.integers(1, 300), st.integers(1, 19), st.integers(1, 5), st.sampled_from([1, 300]))
def test_row_loss_is_the_log_loss_of_summed_rows(seed, n, n_classes, n_entries, scale):
    rng = np.random.default_rng(seed)
    rows = scale * rng.standard_normal((9, n_classes), np.float32)
    entries = rng.integers(9, size=(n, n_entries), dtype=np.int32)
    labels, weights = random_targets(rng, n, n_classes)
    loss, gradient = RowLoss(entries, labels, weights, rows.shape)(rows)
    energies = rows[entries].sum(axis=1)
    by_energy = weights[:, None] * (np.eye(n_classes)[labels] - softmax(-energies, axis=1))
    assert loss == pytest.approx(log_loss(energies, labels, weights), rel=1e-4, abs=1e-3)
    assert_allclose(gradient, np.eye(9)[entries].sum(axis=1).T @ by_energy, atol=2e-3)


@pytest.mark.parametrize("with_raw", [False, True])
@pytest.mark.parametrize("scopes", [[], PAIRS, [PAIRS[0], TRIPLE]], ids=["1", "2", "3"])
def test_pseudolikelihood_of_each_order(scopes, with_raw):
    rng, shape = np.random.default_rng(0), (2, 4, 5)
    scene, _ = random_scene(rng, shape)
    labels, weights = random_targets(rng, shape, N_CLASSES)
    labels[rng.random(shape) < 0.15] = ABSENT
    raw = with_raw * rng.standard_normal((*shape, N_CLASSES), np.float32)
    cells = all_cells(shape)[labels.ravel() != ABSENT]
    at, zeros = tuple(cells.T), np.zeros(len(cells), np.intp)
    sites = Sites([scene], zeros, cells)
    variables = Sample(sites, labels[at], weights[at], zeros, N_CLASSES)
    forest, trees = random_forest(rng, [2, 1]), [random_tree(rng, 2) for _ in scopes]
    entries = [forest.leaves(scene)[:, *at].T + forest.roots]
    for scope, tree in zip(scopes, trees, strict=True):
        leaves = {0: place_factors([FactorType(scope, tree, np.zeros(0))], scene)[0].leaves}
        entries.append(factor_entries(scope, len(tree), N_CLASSES, variables, [labels], leaves))
    sample = (labels[at], weights[at], N_CLASSES, raw[at] if with_raw else None)
    loss = PseudoLikelihood([forest, *trees], [1, *map(len, scopes)], entries, *sample, SERIAL)
    vector = rng.normal(0, 0.5, sum(loss.sizes))

    unary, *tables = loss.tables(vector)
    factors = place_factors(list(map(FactorType, scopes, trees, tables)), scene)
    energies = Energies(sum_tables(forest, scene, unary) + raw, factors)
    conditionals = np.empty((len(cells), N_CLASSES))
    for index, label in np.ndindex(conditionals.shape):
        changed = labels.copy()
        changed[tuple(cells[index])] = label
        conditionals[index, label] = energies.total(changed)
    assert loss(vector)[0] == pytest.approx(log_loss(conditionals, labels[at], weights[at]), 1e-4)
    assert_gradient(loss, vector)


@pytest.mark.parametrize("method", ["mean_field", "bp"])
@pytest.mark.parametrize("scopes", [[], PAIRS], ids=["unary", "pairs"])
def test_marginal_loss_is_that_of_its_own_inference(method, scopes):
    rng, inference = np.random.default_rng(0), Inference(method, 3, 0)
    trees = [random_tree(rng, 2) for _ in scopes]
    types = [FactorType(s, tree, np.zeros(0)) for s, tree in zip(scopes, trees, strict=True)]
    windows = []
    for shape, masked in [((2, 4, 5), False), ((1, 5, 3), True)]:
        scene, _ = random_scene(rng, shape, masked)
        unary = rng.standard_normal((*shape, N_CLASSES), np.float32)
        labels, weights = random_targets(rng, shape, N_CLASSES)
        labels[weights == 0] = ABSENT
        windows.append(
            LabelledEnergies(Energies(unary, place_factors(types, scene)), labels, weights)
        )
    loss = MarginalLoss(windows, trees, inference, SERIAL)
    vector = rng.normal(0, 0.2, len(loss.curvature))

    expected = 0.0
    for window in windows:
        marginals, used = (
            inference(loss.unpack(vector).applied_to(window).energies),
            window.weights > 0,
        )
        expected += log_loss(-np.log(marginals[used]), window.labels[used], window.weights[used])
    assert loss(vector)[0] == pytest.approx(expected, rel=1e-4)
    assert_gradient(loss, vector)
