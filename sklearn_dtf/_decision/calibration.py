"""Maps from believed to actual probabilities: ``softmax(slope * log(p) + bias)``.

A map is an array of shape (2, n_classes): the slopes and the biases. A probability of zero stays
zero, so a certain pixel stays certain.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from .input.conversion import softmax
from .objective import LARGEST_COEFFICIENT, Floats, Labelled, Labels, Pixels, Rule, affine_rule
from .passes import decide

CALIBRATIONS = ("auto", None, "temperature", "sigmoid")

LARGEST_LOG_SLOPE, LARGEST_BIAS = 4, 30
PRIOR = 0.1
"""In pixels, the weight of the prior that keeps a map from running off on separable labels."""
CLASS_SLOPE_PRIOR = 10.0
"""The same for a class's departure from the shared slope, which overfits more easily."""
RAREST_SHARE = 1e-3
"""A class's error has the weight 1 / sqrt(its share + this)."""
MATCHING_SWEEPS = 3


def calibrate(
    proba: NDArray[Any], calibration: Floats | None, multilabel: bool = False
) -> NDArray[Any]:
    """Return the calibrated probabilities, with one row per class."""
    if calibration is None:
        return proba
    slope, bias = calibration.astype(proba.dtype)[:, :, None]
    with np.errstate(divide="ignore", over="ignore"):
        if multilabel:
            return 1 / (1 + np.exp(slope * (np.log1p(-proba) - np.log(proba)) - bias))
        return softmax(slope * np.log(proba) + bias)


def fit_calibration(name: str, pixels: Labelled) -> Floats | None:
    """Return the map with the least squared error of the probabilities (the Brier score).

    ``"temperature"`` has one slope, and ``"sigmoid"`` adds a bias for each class. With over two
    classes, ``"auto"`` also adds a slope for each; it gives None if the labels bear out the
    probabilities. Unlike the log loss, the squared error is ruled by the uncertain pixels, which
    are the ones that a decision rule moves.
    """
    n_classes = len(pixels.proba)
    calibration = np.stack([np.ones(n_classes), np.zeros(n_classes)])
    # A labelled area may lack a class that the scene has, so such a class is left out.
    shown = np.flatnonzero(pixels.true_areas())
    pixels = pixels.where(pixels.proba[shown].any(axis=0))
    if len(pixels.labels) == 0:
        return calibration
    truth = (pixels.labels == shown[:, None]).astype(np.float32)
    weights = (pixels.weights / pixels.weights.mean()).astype(np.float32)
    shares = np.average(truth, axis=1, weights=weights)
    class_weight = 1 / np.sqrt(shares + np.float32(RAREST_SHARE))
    error_weights = np.outer(class_weight / (class_weight @ shares), weights)
    with np.errstate(divide="ignore"):
        logs = np.log(pixels.proba[shown])
    finite_logs = np.nan_to_num(logs, neginf=0)
    # The parameters are the log of the shared slope, each class's addition to it, and the biases.
    counts = [1, len(shown), len(shown)]
    prior = np.repeat([PRIOR, CLASS_SLOPE_PRIOR, PRIOR], counts)

    def unpack(theta: Floats) -> Floats:
        additions, biases = theta[1:].reshape(2, -1)
        return np.stack([np.exp(theta[0] + additions), biases])

    def loss(theta: Floats, scale: float) -> tuple[float, Floats]:
        slope, bias = unpack(theta).astype(np.float32)
        calibrated = softmax(slope[:, None] * logs + bias[:, None])
        error = calibrated - truth
        weighted = error_weights * error
        by_logit = 2 * calibrated * (weighted - (weighted * calibrated).sum(axis=0))
        by_slope = slope * (by_logit * finite_logs).sum(axis=1)
        value = float((weighted * error).sum()) + prior @ theta**2 / 2
        gradient = np.r_[by_slope.sum(), by_slope, by_logit.sum(axis=1)] + prior * theta
        return value / scale, gradient / scale

    largest_addition = LARGEST_LOG_SLOPE if name == "auto" and len(shown) > 2 else 0
    largest_bias = 0 if name == "temperature" else LARGEST_BIAS
    limits = np.repeat([LARGEST_LOG_SLOPE, largest_addition, largest_bias], counts)
    start = np.zeros(len(limits))
    result = minimize(
        loss,
        start,
        args=(loss(start, 1)[0] + 1e-9,),  # So the loss is a share of that without a map.
        jac=True,
        method="L-BFGS-B",
        bounds=np.column_stack([-limits, limits]),
        options={"ftol": 1e-6, "maxiter": 100},
    )
    # By the Bayesian information criterion, chance alone explains this share of the error.
    by_chance = (np.count_nonzero(limits) - 1) * np.log(len(weights)) / len(weights)
    if name == "auto" and result.fun > np.exp(-by_chance):
        return None
    calibration[0] = np.exp(result.x[0])
    calibration[:, shown] = unpack(result.x)
    return calibration


def matching_factors(pixels: Pixels, labels: Labels) -> Rule:
    """Return a factor for each class's probability that gives it the area it has in ``labels``.

    A rule on calibrated probabilities thus becomes one on the probabilities as they are passed.
    """
    assert pixels.weights is not None
    n_classes, n_pixels = pixels.proba.shape
    areas = np.bincount(labels, pixels.weights, n_classes)
    logs = np.log(np.maximum(pixels.proba, np.finfo(np.float32).tiny))
    log_factors, limit = np.zeros(n_classes, np.float32), np.log(LARGEST_COEFFICIENT)
    for _ in range(MATCHING_SWEEPS):
        for k in range(n_classes):
            log_factors[k] = -np.inf
            rival = decide(logs, np.ones_like(log_factors), log_factors)
            # A pixel goes to class k once its log factor exceeds this.
            needed = logs[rival, np.arange(n_pixels)] + log_factors[rival] - logs[k]
            order = np.argsort(needed)
            # Half way between the last pixel that the class takes, and the first that it leaves.
            middles = pixels.weights[order].cumsum() - pixels.weights[order] / 2
            log_factors[k] = np.interp(areas[k], middles, needed[order].clip(-limit, limit))
    return affine_rule(np.exp(log_factors))
