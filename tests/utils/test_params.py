"""Parameters are checked in ``fit``, and a bad one is named."""

import numpy as np
import pytest
from _estimators import (
    X_NEW,
    Y_NEW,
    X,
    Y,
    coarse_colours,
    field,
    fitted,
)
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.naive_bayes import GaussianNB


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_estimators", 0),
        ("n_estimators", 2.5),
        ("max_depth", -1),
        ("min_samples_leaf", None),
        ("max_features", 1.5),
        ("max_samples", 0),
        ("features", coarse_colours),
        ("offsets", (0, 1)),
        ("offsets", [(0, 0)]),
        ("offsets", [(0, 1, 1)]),
        ("offsets", [(0.5, 1)]),
        ("offsets", None),
        ("pairwise_depth", -1),
        ("objective", "likelihood"),
        ("unary_sigma", 0),
        ("pairwise_sigma", np.nan),
        ("inference", "trws"),
        ("decoder", None),
        ("n_stages", 0),
        ("n_stages", 1.5),
        ("label_style", "polygons"),
        ("spread", -1),
        ("spread", True),
        ("init", "forest"),
        ("init", GaussianNB),
        ("stride", 0),
        ("class_weight", [1, 2, 3]),
        ("class_weight", {7: 1}),
        ("class_prior", [0.5, 0.5]),
        ("class_prior", [0, 0, 0]),
        ("classes", [0, 1, 1, 2]),
        ("classes", range(300)),
        ("ignore_label", [0, 1]),
        ("spatial_ndim", 4),
        ("channel_axis", 3),
        ("channel_axis", None),
        ("warm_start", "yes"),
        ("n_jobs", 0),
        ("random_state", "seed"),
        ("random_state", -1),
        ("verbose", -1),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        field(**{name: value}).fit(X, Y)


def test_parameters_may_be_numpy_scalars_and_arrays():
    model = field(
        n_estimators=np.int64(12),
        unary_sigma=np.float32(1),
        offsets=np.array([(0, 1), (1, 0)]),
        warm_start=np.True_,
        stride=np.uint8(1),
        channel_axis=np.int8(-1),
        n_jobs=np.int64(1),
        classes=np.arange(3),
    )
    assert_array_equal(clone(model).fit(X, Y).predict(X), fitted(field).predict(X))
    assert model.fit(X, Y).fit(X, Y).score(X_NEW, Y_NEW) > 0.9
