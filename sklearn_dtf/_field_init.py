"""The ``init`` of a field: where the probabilities that it refines come from."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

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
        init = _checked_copy(init.estimator, field)
        return init, beliefs_from(init, X, len(field.classes_))
    if not isinstance(init, PixelEstimator):
        init = PixelClassifier(init, features=field.features, stride=field.stride)
    shared = ("ignore_label", "spatial_ndim", "channel_axis", "n_jobs", "verbose")
    init = clone(init).set_params(classes=field.classes_, **{n: getattr(field, n) for n in shared})
    init = seeded(init, int(rng.integers(2**31)))
    if not field.spatial_ndim_:
        init, held_out = init._fitted_copy(X[0], y[0], sample_weight[0], held_out=True)
        return init, [held_out].__getitem__
    init, held_out = init._fitted_copy(X, y, sample_weight, held_out=True)
    return init, held_out.windows


def beliefs_from(init: Any, X: Any, n_classes: int) -> Beliefs:
    if init is None or isinstance(init, str):
        return None if init is None else n_classes
    if not init.spatial_ndim_:
        return [init.predict_proba(X[0])].__getitem__
    return init._marginals_job(X).windows


def _checked_copy(frozen: PixelEstimator, field: Any) -> PixelEstimator:
    """Return a copy that a later fit of the original leaves alone."""
    if frozen.classes_.tolist() != field.classes_.tolist():
        raise ValueError(
            f"The frozen init has the classes {frozen.classes_.tolist()}, but y has "
            f"{field.classes_.tolist()}. Give both the same classes=."
        )
    if frozen.spatial_ndim_ != field.spatial_ndim_:
        raise ValueError(
            f"The frozen init was fitted on {frozen.spatial_ndim_} spatial axes, but X has "
            f"{field.spatial_ndim_}; a table has none. Fit both on the same kind of data."
        )
    return copy.copy(frozen)
