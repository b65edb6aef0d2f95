"""What all the methods of inference promise alike."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from _fields import GRID, random_field, random_labels

from sklearn_dtf import _inference as inference
from sklearn_dtf._inference import flat
from sklearn_dtf._inference.energies import ABSENT

PAIRWISE = {
    "mean_field": lambda energies, known: inference.mean_field(energies, 3, known),
    "bp": lambda energies, known: inference.belief_propagation(energies, 3, known),
    "trws": lambda energies, known: inference.trws(energies, known)[0],
}
METHODS = PAIRWISE | {
    "gibbs": lambda energies, known: inference.gibbs_marginals(energies, 0, known, n_sweeps=6)[0],
    "sample": lambda energies, known: inference.gibbs_samples(energies, 1, 0, known)[0],
    "anneal": lambda energies, known: inference.anneal(energies, 0, known, n_sweeps=6),
}
methods = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)


@methods
@pytest.mark.parametrize("share", [0.5, 1])
@pytest.mark.parametrize(
    ("shape", "n_classes", "offsets"),
    [
        ((1, 4, 5), 1, GRID),
        ((1, 4, 5), 3, []),
        ((1, 4, 5), 256, []),
        ((2, 3, 4), 9, [*GRID, (0, 1, -4), (7, 0, 0)]),
        ((1, 1, 1), 2, GRID),
        ((1, 1, 4), 256, GRID),
    ],
)
def test_known_cells_come_back_exactly(method, share, shape, n_classes, offsets):
    energies = random_field(shape, n_classes, offsets, strength=50)
    known = random_labels(energies, share)
    for array in [known, energies.unary, *(a for f in energies.factors for a in vars(f).values())]:
        array.flags.writeable = False
    result, fixed = method(energies, known), known != ABSENT
    if result.ndim == 3:
        assert (result.shape, result.dtype) == (shape, np.int32)
        np.testing.assert_array_equal(result[fixed], known[fixed])
    else:
        assert (result.shape, result.dtype) == (energies.unary.shape, np.float32)
        np.testing.assert_array_equal(result[fixed], np.eye(n_classes)[known[fixed]])
        np.testing.assert_allclose(result.sum(axis=-1), 1, atol=1e-5)


@pytest.mark.parametrize("method", PAIRWISE.values(), ids=PAIRWISE)
def test_pairwise_methods_name_those_for_higher_orders(method):
    with pytest.raises(ValueError, match=r'order 3.*inference="gibbs".*decoder="annealing"'):
        method(random_field((1, 3, 3), 2, [GRID]), None)


@methods
def test_too_many_classes_are_refused(method):
    with pytest.raises(ValueError, match="at most 256 classes, but got 257"):
        method(random_field((1, 1, 2), 257, n_leaves=1), None)


@methods
def test_threads_do_not_disturb_each_other(method):
    run = partial(method, random_field((1, 10, 10), 3))
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(run, [None] * 3))
    np.testing.assert_array_equal(results, [run(None)] * 3)


def test_results_do_not_depend_on_the_work_per_call(monkeypatch):
    energies = random_field((1, 9, 11), 3, [*GRID, (0, -2, 1)])
    labels = random_labels(energies, 0.8)

    def run():
        results = [method(energies, None) for method in PAIRWISE.values()]
        for loss in (inference.mean_field_loss, inference.belief_propagation_loss):
            value, by_unary, by_tables = loss(energies, 2, labels, np.ones(labels.shape, "f"))
            results += [value, by_unary, *by_tables]
        return results

    whole = run()
    monkeypatch.setattr(flat, "WORK_PER_CALL", 1000)
    for pieced, expected in zip(run(), whole, strict=True):
        np.testing.assert_allclose(pieced, expected, atol=1e-4)
