"""With ``spread=None``, every method speaks of the distribution that ``energy`` defines."""

import copy
from functools import cache
from itertools import product

import numpy as np
import pytest
from _estimators import FOUR, likelihood_field, scenes
from _painting import paint, picture, regions, stroke_field
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax


@cache
def enumerated(shape):
    """Return a field, an image, known pixels, and all labelings that keep them, with energies."""
    X, y = scenes(4, noise=70)
    model = likelihood_field(offsets=FOUR, inference="bp", spread=None, ignore_label=-1).fit(X, y)
    image, known = X[0, 8 : 8 + shape[0], 7 : 7 + shape[1]], np.full(shape, -1)
    known[0, 1] = (model.predict([image])[0][0, 1] + 1) % 3
    known[1:, -1] = 0
    labelings = np.tile(known, (3 ** np.sum(known < 0), 1, 1))
    labelings[:, known < 0] = list(product(range(3), repeat=np.sum(known < 0)))
    return model, image, known, labelings, model.energy([image] * len(labelings), labelings)


def marginals_of(labelings, weights):
    return np.tensordot(weights, np.eye(3)[labelings], 1)


def test_marginals_on_a_chain_are_the_conditional_ones():
    model, image, known, labelings, energies = enumerated((1, 5))
    exact = marginals_of(labelings, softmax(-energies))
    assert_allclose(model.predict_proba([image], known=[known])[0], exact, atol=2e-3)
    assert_array_equal(model.predict([image], known=[known])[0], exact.argmax(axis=-1))
    spread = copy.copy(model).set_params(spread=1).predict_proba([image], known=[known])[0]
    assert np.abs(spread - exact).max() > 0.05


@pytest.mark.parametrize("shape", [(1, 5), (2, 3)])
@pytest.mark.parametrize("decoder", ["trws", "annealing"])
def test_decoders_and_the_bound_meet_the_least_energy(shape, decoder):
    model, image, known, labelings, energies = enumerated(shape)
    labels = copy.copy(model).set_params(decoder=decoder).predict([image], known=[known])[0]
    assert_array_equal(labels, labelings[energies.argmin()])
    assert model.energy_bound([image], known=[known])[0] == pytest.approx(energies.min(), abs=1e-2)


def test_samples_follow_the_conditional_distribution():
    model, image, known, labelings, energies = enumerated((2, 3))
    samples = model.sample([image], 2000, known=[known])[0]
    found = marginals_of(samples, np.full(len(samples), 1 / len(samples)))
    assert_allclose(found, marginals_of(labelings, softmax(-energies)), atol=0.04)


def test_without_factors_a_known_pixel_changes_no_other():
    truth = regions((48, 48))
    image, known = picture(truth), np.full(truth.shape, -1)
    model = stroke_field(offsets=[], stride=1, spread=None).fit([image], [paint(truth)])
    before = model.predict_proba([image])[0]
    known[20, 20] = before[20, 20].argmin()
    for spread, reaches_others in [(None, False), (0, True)]:
        after = model.set_params(spread=spread).predict_proba([image], known=[known])[0]
        assert (after != before)[known < 0].any() == reaches_others
