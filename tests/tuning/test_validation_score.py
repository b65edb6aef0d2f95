"""``validation_score_`` tells what new images get, or is NaN."""

import numpy as np
import pytest
from _estimators import fitted, likelihood_field
from _painting import paint, picture, regions, stroke_field

from sklearn_dtf.metrics import mean_iou_score

TRUTH = np.array([regions((48, 48), seed, sigma=5) for seed in range(14)])


@pytest.mark.parametrize("noise", [10, 150])
@pytest.mark.parametrize("share", [1, 0.05], ids=["dense", "points"])
def test_it_is_near_the_mean_iou_on_new_images(noise, share):
    images, shown = picture(TRUTH, noise), np.random.default_rng(0).random(TRUTH.shape) < share
    model = stroke_field(n_estimators=16, offsets=[])
    model.fit(images[:6], np.where(shown, TRUTH, -1)[:6])
    actual = mean_iou_score(TRUTH[6:], model.predict(images[6:]))
    assert model.validation_score_ == pytest.approx(actual, abs=0.08)


def test_memorised_strokes_do_not_raise_it():
    painted = np.full((96, 96), -1)
    rng = np.random.default_rng(0)
    for row, column in np.ndindex(12, 4):
        painted[8 * row + 4, 24 * column + 4 : 24 * column + 20] = rng.integers(2)
    image = rng.normal(size=painted.shape)
    model = stroke_field().fit([image], [painted])
    assert model.score([image], [painted]) > 0.95
    assert model.validation_score_ < 0.55


def test_it_is_nan_for_clicks_and_for_pseudolikelihood():
    model = stroke_field().fit([picture(TRUTH[0])], [paint(TRUTH[0], 2, 1)])
    assert np.isnan(model.validation_score_)
    assert np.isnan(fitted(likelihood_field).validation_score_)
