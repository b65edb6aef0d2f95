import numpy as np
import pytest
from _fields import (
    assert_gradients,
    clamped_unary,
    each_factor,
    exact_marginals,
    pairwise_fields,
    random_field,
    random_labels,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import log_softmax

from sklearn_dtf._inference import belief_propagation, belief_propagation_loss


def log_belief_propagation(energies, n_steps, known=None):
    beliefs = clamped_unary(energies, known)
    ahead = [(i, j, table) if i < j else (j, i, table.T) for (i, j), table in each_factor(energies)]
    messages = np.zeros((len(ahead), 2, beliefs.shape[1]))
    schedule = sorted((i, edge, 0) for edge, (i, _, _) in enumerate(ahead))
    schedule += sorted(((j, edge, 1) for edge, (_, j, _) in enumerate(ahead)), reverse=True)
    for sender, edge, end in schedule * n_steps:
        table = ahead[edge][2].T if end else ahead[edge][2]
        cavity = beliefs[sender] - messages[edge, 1 - end]
        message = -np.logaddexp.reduce(-cavity[:, None] - table, axis=0)
        message -= message.min()
        beliefs[ahead[edge][1 - end]] += message - messages[edge, end]
        messages[edge, end] = message
    return log_softmax(-beliefs, axis=1).reshape(energies.unary.shape)


@settings(max_examples=80, derandomize=True, deadline=None)
@given(pairwise_fields(), st.integers(0, 4), st.booleans())
def test_marginals_match_the_twin(energies, n_steps, clamp):
    known = random_labels(energies, 0.3) if clamp else None
    expected = np.exp(log_belief_propagation(energies, n_steps, known))
    np.testing.assert_allclose(belief_propagation(energies, n_steps, known), expected, atol=1e-5)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(pairwise_fields(), st.integers(0, 3))
def test_gradients_match_finite_differences(energies, n_steps):
    assert_gradients(belief_propagation_loss, log_belief_propagation, energies, n_steps)


@pytest.mark.parametrize(("n_classes", "strength"), [(3, 30), (11, 15), (4, 200), (256, 1)])
def test_strong_factors_and_many_classes(n_classes, strength):
    energies = random_field((1, 3, 3), n_classes, strength=strength)
    energies.unary[...] *= strength
    assert_gradients(belief_propagation_loss, log_belief_propagation, energies, 2, tolerance=1e-3)


@pytest.mark.parametrize("strength", [1, 30, 300])
@pytest.mark.parametrize("share", [0, 0.3])
@pytest.mark.parametrize("offset", [(0, 0, 1), (0, 0, -1), (0, 0, 2)])
def test_one_step_is_exact_on_chains(offset, share, strength):
    energies = random_field((1, 1, 8), 3, [offset], strength=strength)
    known = random_labels(energies, share)
    expected = exact_marginals(energies, known)
    np.testing.assert_allclose(belief_propagation(energies, 1, known), expected, atol=1e-4)


def test_close_to_enumeration_on_a_tiny_volume():
    energies = random_field((2, 2, 3), 2, np.eye(3, dtype=int), strength=0.5)
    expected = exact_marginals(energies)
    assert abs(belief_propagation(energies, 0) - expected).max() > 0.1
    np.testing.assert_allclose(belief_propagation(energies, 50), expected, atol=0.01)
