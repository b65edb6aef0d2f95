"""The features of a user's extractor."""

import numpy as np
import pytest
from _estimators import (
    X_NEW,
    Y_NEW,
    X,
    Y,
    classifier,
    coarse_colours,
    field,
    likelihood_field,
)

from sklearn_dtf import ImageFeatures

CALLS = []


def counted(image):
    CALLS.append(image.shape)
    return coarse_colours(image)


@pytest.mark.parametrize("make", [field, likelihood_field, classifier])
@pytest.mark.parametrize("method", ["fit", "fit_transform"])
def test_the_extractor_runs_once_an_image(make, method):
    CALLS.clear()
    model = make(features=ImageFeatures(extractor=counted))
    getattr(model, method)(X, Y)
    assert [X.shape[1:]] * len(X) == CALLS
    assert model.score(X_NEW, Y_NEW) > 0.85
    assert len(CALLS) == len(X) + len(X_NEW)


def test_memory_keeps_the_maps_between_fits(tmp_path):
    CALLS.clear()
    features = ImageFeatures(extractor=counted, memory=str(tmp_path))
    field(features=features).fit(X, Y)
    field(features=features, init=classifier(features=features)).fit(X, Y).predict(X)
    assert len(CALLS) == len(X)


def test_the_extractor_tells_what_the_pixels_do_not():
    def parity(image):
        return image[..., :1] % 2

    labels = X[..., 0] % 2
    model = field(features=ImageFeatures(extractor=parity), stride=1).fit(X, labels)
    assert model.score(X_NEW, X_NEW[..., 0] % 2) > 0.99
    with pytest.raises(ValueError, match="gave 2 features, but 1 in fit"):
        model.set_params(features__extractor=coarse_colours).predict(X_NEW)
    with pytest.raises(ValueError, match="fitted with an extractor"):
        model.set_params(features=None).predict(X_NEW)


def low_bits(image):
    return np.unpackbits(image[..., None], axis=-1)[..., 4:]


def test_with_many_labels_what_no_sum_of_the_extracted_features_shows_is_learned():
    images = np.random.default_rng(0).integers(256, size=(5, 90, 90), dtype="u1")
    labels = low_bits(images)[..., :2].sum(axis=-1) % 2
    features = ImageFeatures(extractor=low_bits)
    model = field(features=features, offsets=[], stride=1, n_estimators=4, max_depth=1)
    model.fit(images[:4], labels[:4])
    assert model.score(images[4:], labels[4:]) > 0.99
