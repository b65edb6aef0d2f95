"""The parameters of ``DecisionTreeField``, checked and read; its ``init`` is also fitted here."""

import copy
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from ._estimator import PixelEstimator
from ._fit.inputs import LabelSummary
from ._images.label_style import LABEL_STYLES
from ._inference.methods import DECODERS, METHODS
from ._model.fitted_field import Field, Inference
from ._pixel_classifier import PixelClassifier, seeded
from ._trees.forest import MAX_DEPTH
from ._utils.labels import class_weights
from ._utils.params import (
    check_choice,
    check_classifier,
    check_count_or_share,
    check_int,
    check_real,
)

DECODER_NAMES = ("mpm", *DECODERS)
MAX_STAGES = 10

Beliefs = int | Callable[[int], Any] | None
"""The number of trailing channels that hold them, or what gives them for an image's index."""


def check_field_params(params: Mapping[str, Any]) -> None:
    check_choice("objective", params["objective"], ["auto", "marginal", "pseudolikelihood"])
    check_choice("inference", params["inference"], ["auto", *METHODS])
    check_choice("decoder", params["decoder"], DECODER_NAMES)
    check_choice("warm_start", params["warm_start"], [True, False])
    check_int("n_estimators", params["n_estimators"], 1, also=["auto"])
    check_int("max_depth", params["max_depth"], 1, also=["auto", None])
    check_int("min_samples_leaf", params["min_samples_leaf"], 1, 2**30, also=["auto"])
    check_int("pairwise_depth", params["pairwise_depth"], 0, MAX_DEPTH, also=["auto"])
    check_real("unary_sigma", params["unary_sigma"], also=["auto"])
    check_real("pairwise_sigma", params["pairwise_sigma"], also=["auto"])
    check_count_or_share("max_features", params["max_features"], ["auto", "sqrt", "log2", None])
    check_int("n_stages", params["n_stages"], 1, MAX_STAGES, also=["auto"])
    check_choice("label_style", params["label_style"], ["auto", *LABEL_STYLES])
    check_spread(params["spread"])
    check_classifier("init", params["init"], [None, "precomputed"])


def check_spread(spread: Any) -> float | None:
    if spread is None:
        return None
    if isinstance(spread, bool) or not isinstance(spread, Real) or not 0 <= float(spread) <= 100:
        raise ValueError(
            f"spread must be None or a number from 0 to 100, usually 0 or 1; got {spread!r}."
        )
    return float(spread)


def chosen_inference(field: Field, method: Any, objective: str) -> Inference:
    """Return the inference that the parameter asks of a fitted field."""
    check_choice("inference", method, ["auto", *METHODS])
    if method in ("auto", field.inference.method):
        return field.inference
    chosen = METHODS[method]
    if chosen.pairwise_only and any(len(kind.scope) > 2 for kind in field.factor_types):
        raise ValueError(
            f"inference={method!r} takes only pairwise factors, but this field has one of higher "
            "order. Use inference='gibbs'."
        )
    n_steps = chosen.fitted_steps if objective == "marginal" else chosen.converged_steps
    return Inference(method, n_steps or 0, field.inference.seed)


def class_factors(
    class_weight: Any, class_prior: Any, summary: LabelSummary
) -> NDArray[np.float64]:
    """Return how much more each class is to count than its labelled pixels do; 1 on average."""
    counts, factors = summary.counts, np.ones(len(summary.classes))
    if class_prior is not None:
        factors = _read_prior(class_prior, summary.classes) / np.where(counts > 0, counts, np.inf)
        factors = np.where(counts > 0, factors, factors.max())
    factors = factors * class_weights(class_weight, summary.classes, counts * factors)
    if not factors @ counts:
        raise ValueError("class_weight or class_prior is zero for every class that y contains.")
    return np.maximum(factors * counts.sum() / (factors @ counts), 1e-12)


def _read_prior(class_prior: Any, classes: NDArray[Any]) -> NDArray[np.float64]:
    shares = class_prior
    if isinstance(class_prior, Mapping):
        shares = [class_prior.get(label, np.nan) for label in classes.tolist()]
    try:
        prior = np.asarray(shares, np.float64)
    except (TypeError, ValueError):
        prior = np.zeros(0)
    if prior.shape != classes.shape or not (np.isfinite(prior) & (prior >= 0)).all():
        raise ValueError(
            f"class_prior must give a share of the area for each of the classes "
            f"{classes.tolist()}, as a list in that order or a dict; got {class_prior!r}."
        )
    return prior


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
