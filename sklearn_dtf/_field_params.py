"""The parameters of ``DecisionTreeField``, checked and turned into settings for a fit."""

import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._fitted_features import given_features
from ._images.label_style import LABEL_STYLES
from ._inference.methods import DECODERS, METHODS
from ._training_set.label_summary import LabelSummary
from ._trees.forest import MAX_DEPTH
from ._tuning.settings import Choices, Settings
from ._validation.labels import class_weights
from ._validation.offsets import read_offsets
from ._validation.params import (
    check_choice,
    check_classifier,
    check_count_or_share,
    check_int,
    check_real,
)

DECODER_NAMES = ("mpm", *DECODERS)
MAX_STAGES = 10
SAME_NAME = (
    "objective",
    "inference",
    "stride",
    "pairwise_depth",
    "unary_sigma",
    "pairwise_sigma",
    "n_estimators",
    "max_depth",
    "min_samples_leaf",
    "n_stages",
)
"""Parameters that may be ``"auto"``, and have a setting and a fitted attribute of their name."""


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


def given_settings(params: Mapping[str, Any], ndim: int, n_channels: int) -> Settings:
    """Return what the user has decided, with all that follows from it."""
    features = given_features(params["features"])
    values = {name: params[name] for name in (*SAME_NAME, "max_features", "max_samples")}
    values |= {"reach": features.reach, "position": features.position}
    values["normalize"] = {"auto": None, "image": True, None: False}[features.normalize]
    values["knows_shares"] = params["class_prior"] is not None
    values["has_pairwise_prior"] = not isinstance(params["pairwise_sigma"], str)
    values["max_depth"] = values["max_depth"] or MAX_DEPTH
    given = Settings.given(**values)
    given = replace(given, max_depth=given.max_depth and min(given.max_depth, MAX_DEPTH))
    if not ndim:
        given = given.fill(scopes=(), symmetries=(0,), objective="marginal")
        given = replace(given, n_stages=1)
        if given.max_features == "auto":
            given = replace(given, max_features=math.isqrt(n_channels))
        return given if given.objective == "pseudolikelihood" else replace(given, inference=None)
    if not (isinstance(params["offsets"], str) and params["offsets"] == "auto"):
        given = given.fill(scopes=read_offsets(params["offsets"], ndim))
        given = given.fill(stride=1) if given.scopes else given
    higher_order = any(len(scope) > 2 for scope in given.scopes or ())
    if higher_order:
        if _pairwise_only(given.inference, params["decoder"]):
            raise ValueError(
                "Mean field, BP and TRW-S take only pairwise factors, but offsets has one of "
                "higher order. Use inference='gibbs', and decoder='mpm' or 'annealing'."
            )
        given = given.fill(inference="gibbs")
    no_gradient = given.inference is not None and METHODS[given.inference].loss is None
    if no_gradient and given.objective == "marginal":
        raise ValueError(
            "objective='marginal' is fitted through mean field or BP, on pairwise factors. For "
            "Gibbs sampling or factors of higher order, use objective='pseudolikelihood'."
        )
    if no_gradient or params["decoder"] != "mpm":
        given = given.fill(objective="pseudolikelihood")
    if (given.n_stages or 1) > 1:
        if given.objective == "pseudolikelihood":
            raise ValueError(
                "Only objective='marginal' has stages. Leave n_stages at 'auto' with "
                "pseudo-likelihood, Gibbs sampling, a MAP decoder or factors of higher order."
            )
        given = given.fill(objective="marginal")
    return given


def continued(given: Settings, earlier: Choices, decoder: str) -> Settings:
    """Return the settings of a warm start; factors that the new ones cannot take are not kept."""
    pairwise_only = _pairwise_only(given.inference, decoder)
    if pairwise_only and any(len(scope) > 2 for scope in earlier.scopes or ()):
        earlier = replace(earlier, scopes=None, pairwise_depth=None)
    if any(len(scope) > 2 for scope in given.scopes or ()):
        earlier = replace(earlier, pairwise_depth=None)
    return given.continuing(earlier)


def _pairwise_only(inference: str | None, decoder: str) -> bool:
    used = METHODS.get(inference or ""), DECODERS.get(decoder)
    return any(own.pairwise_only for own in used if own is not None)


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
