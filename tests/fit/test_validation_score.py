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


def test_memorised_points_do_not_raise_it():
    rng = np.random.default_rng(0)
    points = np.where(rng.random((96, 96)) < 0.03, rng.integers(2, size=(96, 96)), -1)
    assert stroke_field().fit([rng.normal(size=points.shape)], [points]).validation_score_ < 0.55


def test_a_few_strokes_get_no_score_since_they_are_no_sample_of_the_pixels():
    model = stroke_field().fit(picture(TRUTH[:3]), [paint(truth, 8) for truth in TRUTH[:3]])
    assert np.isnan(model.validation_score_)


def test_it_is_nan_for_clicks_and_for_pseudolikelihood():
    model = stroke_field().fit([picture(TRUTH[0])], [paint(TRUTH[0], 2, 1)])
    assert np.isnan(model.validation_score_)
    assert np.isnan(fitted(likelihood_field).validation_score_)
