"""Position, and normalising each image."""

import numpy as np
from _estimators import (
    X_NEW,
    Y_NEW,
    X,
    Y,
    accuracy,
    field,
    fitted,
    scenes,
)

from sklearn_dtf import ImageFeatures


def test_normalize_undoes_a_drift_of_brightness():
    model = field(features=ImageFeatures(normalize="image")).fit(X, Y)
    assert model.score(X_NEW, Y_NEW) > 0.9
    for drifted in (0.7 * X_NEW + 5, X_NEW / 255):
        assert accuracy(model.predict(drifted), model.predict(X_NEW)) > 0.995


def test_position():
    images, _ = scenes(9, (12, 12), noise=500)
    top = np.broadcast_to(np.arange(12)[:, None] < 5, (9, 12, 12))
    scores = [
        field(offsets=[], n_estimators=48, features=ImageFeatures(position=position, reach=0))
        .fit(images[:8], top[:8])
        .score(images[8:], top[8:])
        for position in ("auto", False)
    ]
    assert scores[0] > 0.99 > scores[1]
    assert fitted(field).position_ is False
