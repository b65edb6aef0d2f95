"""The feature maps that show earlier marginals to a stage and to the trees."""

import numpy as np
import pytest
from _scenes import HALF_RANGE, all_cells
from numpy.testing import assert_allclose
from scipy import ndimage

from sklearn_dtf._features.context import Context
from sklearn_dtf._features.integral_features import IntegralFeatures
from sklearn_dtf._features.split_tests import box_tests


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("shape", [(1, 20, 24), (6, 10, 12)], ids=["image", "volume"])
def test_the_last_feature_maps_show_each_class_plain_by_region_and_blurred(shape, n_classes):
    ndim, cell_size = sum(n > 1 for n in shape), np.where(np.array(shape) > 1, 1, np.inf)
    marginals = np.float32(np.random.default_rng(0).dirichlet(np.ones(n_classes), shape))
    context = Context(n_classes, ndim, scales=(1.0,), distances=(1e6,), contrasts=(0.1,))
    guide = np.float32(10 * (np.indices(shape)[2] >= 6))[..., None]
    integrals = IntegralFeatures.blank(2 + context.n_maps, None, guide, cell_size)
    context.show(marginals, integrals, 2)
    responses = integrals.respond(box_tests(np.arange(2 + context.n_maps)), all_cells(shape))
    assert not responses[:2].any()
    views = (responses[2:].reshape(-1, context.n_shown, *shape) / HALF_RANGE + 1) / 2
    assert views.std(axis=(2, 3, 4)).all()
    shown = np.moveaxis(marginals, -1, 0)[: context.n_shown]
    assert_allclose(views[0], shown, atol=1e-3)
    for side in (np.s_[..., :6], np.s_[..., 6:]):
        assert_allclose(views[1][side] - shown[side].mean((1, 2, 3), keepdims=True), 0, atol=1e-3)
    blurred = ndimage.gaussian_filter(shown, (0, *1 / cell_size), mode="nearest")
    assert_allclose(views[2], blurred, atol=2e-3)
