"""The ``init`` of a field: where the probabilities that it refines come from."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from ._data.lazy import LazySequence
from ._data.targets import count_items, item_at
from ._estimator import PixelEstimator
from ._pixel_classifier import PixelClassifier, seeded

Beliefs = int | Callable[[int], Any] | None
"""The number of trailing channels that hold them, or what gives them for an image's index."""


def fit_init(
    field: Any, X: Any, y: Any, sample_weight: Any, rng: np.random.Generator
) -> tuple[Any, Beliefs]:
    """Return the fitted ``init``, and its held-out probabilities on the training images."""
    init = field.init
    if init is None or isinstance(init, str):
        return init, beliefs_from(init, X, len(field.classes_))
    if isinstance(init, FrozenEstimator) and isinstance(init.estimator, PixelEstimator):
        if init.classes_.tolist() != field.classes_.tolist():
            raise ValueError(
                f"The frozen init has the classes {init.classes_.tolist()}, but y has "
                f"{field.classes_.tolist()}. Give both the same classes=."
            )
        return init.estimator, beliefs_from(init.estimator, X, len(field.classes_))
    if not isinstance(init, PixelEstimator):
        init = PixelClassifier(init, features=field.features, stride=field.stride)
    shared = ("ignore_label", "spatial_ndim", "channel_axis", "n_jobs", "verbose")
    init = clone(init).set_params(classes=field.classes_, **{n: getattr(field, n) for n in shared})
    init = seeded(init, int(rng.integers(2**31)))
    if not field.spatial_ndim_:
        return init, [init.fit_transform(X[0], y[0], sample_weight[0])].__getitem__
    return init, init.fit_transform(_lazy(X), y, sample_weight).__getitem__


def beliefs_from(init: Any, X: Any, n_classes: int) -> Beliefs:
    if init is None or isinstance(init, str):
        return None if init is None else n_classes
    if not init.spatial_ndim_:
        return [init.predict_proba(X[0])].__getitem__
    return init.predict_proba(_lazy(X)).__getitem__


def _lazy(X: Any) -> LazySequence:
    """Make ``X`` lazy, so that only one image's marginals are held at a time."""
    return LazySequence(partial(item_at, X), range(count_items(X, "X")))
