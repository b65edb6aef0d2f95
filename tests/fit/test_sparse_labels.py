"""Points, strokes and polygons on one image, under both objectives and with the rule."""

import numpy as np
import pytest
from _estimators import (
    accuracy,
    field,
    scenes,
    with_rule,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from sklearn_dtf import DecisionTreeField

SCENE, TRUTH = scenes(2, (48, 48), seed=3)


def strokes(truth, rows):
    """Return some rows of the truth, away from its boundaries."""
    inner = ndimage.minimum_filter(truth, (1, 5, 5)) == ndimage.maximum_filter(truth, (1, 5, 5))
    return np.ma.array(truth, mask=~(inner & np.isin(np.arange(truth.shape[1]), rows)[:, None]))


def one_stroke_a_class(truth):
    painted = np.ma.masked_all_like(truth)
    for label in range(3):
        depth = ndimage.distance_transform_edt(np.pad(truth[0] == label, 1))[1:-1, 1:-1]
        row, column = np.unravel_index(depth.argmax(), depth.shape)
        painted[0, row, column - 4 : column + 5] = label
    return painted


SPARSE = {
    "points": np.ma.array(TRUTH, mask=np.random.default_rng(0).random(TRUTH.shape) > 0.04)[:1],
    "strokes": strokes(TRUTH[:1], range(3, 48, 8)),
    "one stroke a class": one_stroke_a_class(TRUTH[:1]),
}


@pytest.mark.parametrize("labels", SPARSE.values(), ids=SPARSE)
@pytest.mark.parametrize("objective", ["auto", "pseudolikelihood"])
def test_sparse_labels_on_one_image(labels, objective):
    model = with_rule(DecisionTreeField)(objective=objective, random_state=0)
    if labels.count() > 50:
        model[0].set_params(n_estimators=24 if objective == "auto" else 4)
    assert accuracy(model.fit(SCENE[:1], labels).predict(SCENE), TRUTH) > 0.75
    assert model[0].position_ is False


def test_a_scene_of_many_bands_with_no_data_and_polygons():
    rng = np.random.default_rng(0)
    bands = (rng.normal(size=(3, 60))[TRUTH[0]] + rng.normal(size=(48, 48, 60))) * 300 + 5000
    bands[np.add.outer(range(48), range(48)) < 20] = -9999
    scene = np.ma.masked_equal(np.moveaxis(bands, -1, 0).astype(np.int16), -9999)
    polygons = strokes(TRUTH[:1], [*range(8, 14), *range(30, 36)]).filled(255)
    model = with_rule(field)(channel_axis=0, ignore_label=255).fit([scene], polygons)
    labels = model.predict([scene])[0]
    assert_array_equal(labels.mask, scene.mask[0])
    assert (labels == TRUTH[0]).mean() > 0.9
    assert_allclose(model[0].feature_importances_.sum(), 1)


def test_strokes_survive_a_drift_in_brightness_that_they_did_not_show():
    rng = np.random.default_rng(0)
    truth = np.tile(np.arange(96) % 16 < 6, (96, 1)).astype(int)
    image = 100 + 30 * truth + rng.normal(0, 5, truth.shape)
    painted = np.zeros(truth.shape, bool)
    painted[20:60, [18, 26, 35, 43, 50, 59, 67, 75]] = True
    drifting = image + np.linspace(-25, 25, 96)
    model = DecisionTreeField(random_state=0).fit([drifting], [np.ma.array(truth, mask=~painted)])
    assert model.score([drifting + 25], [truth]) > 0.85
