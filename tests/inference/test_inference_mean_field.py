import numpy as np
import pytest
from _fields import (
    CLASS_COUNTS,
    assert_gradients,
    clamped_unary,
    each_factor,
    pairwise_fields,
    random_field,
    random_labels,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import log_softmax, softmax

from sklearn_dtf._inference import mean_field, mean_field_loss


def log_mean_field(energies, n_steps, known=None):
    energy = unary = clamped_unary(energies, known)
    factors = list(each_factor(energies))
    for _ in range(n_steps):
        marginals, expected = softmax(-energy, axis=1), unary.copy()
        for (i, j), table in factors:
            expected[i] += table @ marginals[j]
            expected[j] += marginals[i] @ table
        energy = (energy + expected) / 2
    return log_softmax(-energy, axis=1).reshape(energies.unary.shape)


@settings(max_examples=80, derandomize=True, deadline=None)
@given(pairwise_fields(), st.integers(0, 4), st.booleans())
def test_marginals_match_the_twin(energies, n_steps, clamp):
    known = random_labels(energies, 0.3) if clamp else None
    expected = np.exp(log_mean_field(energies, n_steps, known))
    np.testing.assert_allclose(mean_field(energies, n_steps, known), expected, atol=1e-5)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(pairwise_fields(), st.integers(0, 4))
def test_gradients_match_finite_differences(energies, n_steps):
    assert_gradients(mean_field_loss, log_mean_field, energies, n_steps)


@pytest.mark.parametrize(
    ("shape", "n_classes"), [((1, 30, 40), 2), ((2, 9, 20), 9), ((1, 3, 4), 256)]
)
def test_lattices_of_several_blocks(shape, n_classes):
    energies = random_field(shape, n_classes, [(0, 0, 1), (0, -2, 3)], n_leaves=2)
    assert_gradients(mean_field_loss, log_mean_field, energies, 2)


def test_loss_is_exact_where_the_marginal_underflows():
    energies = random_field((1, 3, 3), 4, strength=0.3)
    energies.unary[...] *= 300
    assert (mean_field(energies, 3) == 0).mean() > 0.5
    assert_gradients(mean_field_loss, log_mean_field, energies, 3)


@pytest.mark.parametrize("n_classes", CLASS_COUNTS)
def test_every_way_to_fill_the_vectors(n_classes):
    energies = random_field((1, 3, 7), n_classes, strength=0.5, absent=0.2)
    expected = np.exp(log_mean_field(energies, 2))
    np.testing.assert_allclose(mean_field(energies, 2), expected, atol=1e-5)
    assert_gradients(mean_field_loss, log_mean_field, energies, 2)
