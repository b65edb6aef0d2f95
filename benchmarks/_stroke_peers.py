"""Simple ways to label from strokes: functions of ``X, y, X_test, seed`` to named label maps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from _datasets import VOID
from _peers import basic_features
from scipy import ndimage
from skimage.color import rgb2lab
from skimage.segmentation import random_walker
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

MAJORITY_SIDE = 5
UNET_SECONDS = 120


def majority(labels: Any) -> Any:
    votes = np.eye(labels.max() + 1, dtype=np.float32)[labels]
    return ndimage.uniform_filter(votes, (MAJORITY_SIDE, MAJORITY_SIDE, 0)).argmax(axis=-1)


def classify(classifier: Any, features: Sequence[Any], y: Any, tests: Sequence[Any]) -> list[Any]:
    rows = [own[labels != VOID] for own, labels in zip(features, y, strict=True)]
    classifier.fit(np.concatenate(rows), np.concatenate([labels[labels != VOID] for labels in y]))
    return [classifier.predict(t.reshape(-1, t.shape[-1])).reshape(t.shape[:-1]) for t in tests]


def on_filters(X: Any, y: Any, X_test: Any, seed: int) -> dict[str, list[Any]]:
    """Three classifiers on scikit-image's filters, each with and without a majority filter."""
    features, tests = ([basic_features(np.ma.filled(i, 0)) for i in own] for own in (X, X_test))
    classifiers = {
        "forest": RandomForestClassifier(50, random_state=seed),
        "extra-trees": ExtraTreesClassifier(50, random_state=seed),
        "linear": make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=500)),
    }
    return _and_filtered({k: classify(own, features, y, tests) for k, own in classifiers.items()})


def on_bands(X: Any, y: Any, X_test: Any, seed: int) -> dict[str, list[Any]]:
    bands, tests = ([np.ma.filled(image, 0) for image in own] for own in (X, X_test))
    forest = RandomForestClassifier(100, random_state=seed)
    return _and_filtered({"forest on the bands": classify(forest, bands, y, tests)})


def walk(image: Any, strokes: Any) -> Any:
    """On every fifth GrabCut photograph, these settings beat the defaults, RGB and other betas."""
    return (
        random_walker(rgb2lab(image) / 100, strokes + 1, beta=4000, mode="bf", channel_axis=-1) - 1
    )


def walker(X: Any, y: Any, X_test: Any, seed: int) -> dict[str, list[Any]]:
    return {"random walker": [walk(X[0], y[0])]}


def unet(X: Any, y: Any, X_test: Any, seed: int) -> dict[str, list[Any]]:
    import _unet

    network = _unet.fit(X, y, UNET_SECONDS, normalize=True, seed=seed)
    return {"U-Net": [network(image).argmax(axis=-1) for image in X_test]}


def _and_filtered(maps: dict[str, list[Any]]) -> dict[str, list[Any]]:
    return maps | {f"{name}, majority": list(map(majority, own)) for name, own in maps.items()}
