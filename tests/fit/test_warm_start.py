"""A warm start keeps the one choice that is searched for."""

import numpy as np
import pytest
from _estimators import X_NEW, Y_NEW, X, Y, likelihood_field
from _painting import paint, picture, regions, stroke_field
from numpy.testing import assert_array_equal

TRUTH = np.array([regions((32, 32), seed, sigma=4) for seed in range(6)])
IMAGES = picture(TRUTH)


def test_it_keeps_the_prior_and_learns_the_new_labels(capsys):
    model = likelihood_field(pairwise_sigma="auto", warm_start=True, verbose=1)
    before = model.fit(IMAGES[:3], TRUTH[:3]).pairwise_sigma_
    assert "held-out loss" in capsys.readouterr().out
    model.fit(IMAGES[:4], 2 - TRUTH[:4])
    assert "held-out loss" not in capsys.readouterr().out
    assert model.pairwise_sigma_ == before
    assert model.score(IMAGES[4:], 2 - TRUTH[4:]) > 0.85


FIRST_LABELS = {
    "one class": (3, 0 * TRUTH[:3]),
    "a few strokes": (1, [paint(TRUTH[0])]),
    "a corner": (1, TRUTH[:1, :16, :16]),
}


@pytest.mark.parametrize(("n", "labels"), FIRST_LABELS.values(), ids=FIRST_LABELS)
def test_what_was_not_searched_or_on_other_data_is_not_kept(n, labels):
    warm, cold = (stroke_field(n_estimators=8, warm_start=own) for own in (True, False))
    warm.fit(IMAGES[:n, : len(labels[0]), : len(labels[0])], labels)
    assert_array_equal(
        *(model.fit(IMAGES[:3], TRUTH[:3]).transform(IMAGES) for model in (warm, cold))
    )


@pytest.mark.parametrize(
    "change",
    [{"stride": 2}, {"decoder": "trws"}, {"objective": "marginal"}, {"offsets": [(1, 1)]}],
    ids=str,
)
def test_a_warm_start_yields_to_new_parameters(change):
    model = likelihood_field(offsets=[((0, 1), (1, 0))], warm_start=True).fit(X[:2], Y[:2])
    model.set_params(offsets="auto").set_params(**change).fit(X[:2], Y[:2])
    assert model.score(X_NEW, Y_NEW) > 0.7
    assert all(getattr(model, f"{name}_", value) == value for name, value in change.items())
