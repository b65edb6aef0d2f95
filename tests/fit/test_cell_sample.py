"""Which cells are trained on, and how much each counts."""

import numpy as np
import pytest
from _estimators import (
    X_NEW,
    Y_NEW,
    X,
    Y,
    classifier,
    field,
    likelihood_field,
    scenes,
)

from sklearn_dtf._fit import loading
from sklearn_dtf._fit.crops import plan_tiles, planned_cells
from sklearn_dtf._fit.inputs import summarize_labels
from sklearn_dtf._images.label_maps import Targets
from sklearn_dtf._utils.threads import SERIAL

both_objectives = pytest.mark.parametrize("make", [field, likelihood_field])


@both_objectives
@pytest.mark.parametrize(
    ("params", "share"),
    [
        ({}, 0.25),
        ({"class_weight": "balanced"}, 0.5),
        ({"class_weight": {True: 9}}, 0.75),
        ({"class_prior": [0.4, 0.6]}, 0.6),
        ({"class_prior": {False: 9, True: 1}}, 0.1),
    ],
    ids=str,
)
def test_without_evidence_the_marginals_are_the_weighted_shares(make, params, share):
    labels = np.random.default_rng(0).random(Y.shape) < 0.25
    model = make(offsets=[], **params).fit(np.zeros(Y.shape), labels)
    assert model.predict_proba(np.zeros(Y.shape))[..., 1].mean() == pytest.approx(share, abs=0.04)


@pytest.mark.parametrize("make", [field, likelihood_field, classifier])
def test_a_weight_map_shifts_the_shares(make):
    labels = np.random.default_rng(0).random(Y.shape) < 0.25
    model = make().fit(np.zeros(Y.shape), labels, sample_weight=1 + 2 * labels)
    assert model.predict_proba(np.zeros(Y.shape))[..., 1].mean() == pytest.approx(0.5, abs=0.1)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("make", [field, likelihood_field, classifier])
@pytest.mark.parametrize("max_samples", [1, 400, 0.3])
def test_max_samples(make, max_samples):
    score = make(max_samples=max_samples).fit(X, Y).score(X_NEW, Y_NEW)
    assert score < 0.8 if max_samples == 1 else score > 0.85


@pytest.mark.filterwarnings("ignore:The fit learned nothing")
@pytest.mark.parametrize("seed", range(3))
def test_a_stride_is_chosen_even_if_no_sampled_cell_is_held_out(seed):
    assert field(max_samples=1, offsets=[], random_state=seed).fit(X, Y).stride_ == 1


def test_a_share_counts_the_cells_that_memory_leaves_out_too(monkeypatch):
    monkeypatch.setattr(loading, "MIN_BYTES", 0)
    images, labels = scenes(100)
    model = classifier(max_samples=0.02, stride=1).fit(images, labels)
    assert model.estimator_.tree_.n_node_samples[0] == pytest.approx(0.02 * labels.size, rel=0.15)


@pytest.mark.parametrize("side", [1600, 2000, 2400])
def test_of_a_large_image_only_the_surroundings_of_a_stroke_are_held(side):
    strokes = np.full((side, side), -1, np.int8)
    strokes[70, 50:90], strokes[5, 10:120] = 1, 0
    summary = summarize_labels(Targets([strokes], 1, 2, -1, None, "y"), None, "auto", SERIAL)
    step = np.int32([1, 2, 2])
    assert sum(planned_cells(plan_tiles(summary, step, 32 * step, 10**7), step)) < 30_000
