"""Maps from believed to actual probabilities: ``softmax(slope * log(p) + bias)``.

A probability of zero stays zero, so a certain pixel stays certain. A map is an array of shape
(2, n_classes): the slopes and the biases.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from .input.conversion import softmax, yes_or_no
from .objective import Floats

CALIBRATIONS = ("auto", None, "temperature", "sigmoid")
SLOPES = (0.02, 50.0)


def calibrate(proba: NDArray[Any], calibration: Floats, multilabel: bool = False) -> NDArray[Any]:
    """Return the calibrated probabilities, with one row per class."""
    slope, bias = calibration.astype(proba.dtype)[:, :, None]
    with np.errstate(divide="ignore", over="ignore"):
        if multilabel:
            return 1 / (1 + np.exp(slope * (np.log1p(-proba) - np.log(proba)) - bias))
        return softmax(slope * np.log(proba) + bias)


def fit_calibration(
    name: str, proba: NDArray[Any], weights: Floats, labels: NDArray[np.int16]
) -> Floats:
    """Return the likeliest map. For multilabel input, ``labels`` has a row per channel."""
    if labels.ndim == 2:
        pairs = zip(proba, labels, strict=True)
        maps = [fit_calibration(name, yes_or_no(p), weights, truth) for p, truth in pairs]
        return np.array([[slope[1], bias[1] - bias[0]] for slope, bias in maps]).T

    # No map changes the likelihood of a pixel that is certain, or sure to be wrong.
    n_classes = len(proba)
    useful = (proba[labels, np.arange(len(labels))] > 0) & (np.count_nonzero(proba, axis=0) > 1)
    if not useful.any():
        return np.stack([np.ones(n_classes), np.zeros(n_classes)])
    proba, labels = proba.compress(useful, axis=1).astype(np.float64), labels[useful]
    weights = weights[useful] / weights[useful].sum()
    logs = np.log(np.where(proba > 0, proba, 1))
    impossible = np.where(proba > 0, 0, -np.inf)
    true_log = logs[labels, np.arange(len(labels))] @ weights
    shares = np.bincount(labels, weights, n_classes)
    # A patch may lack a class that the scene has, so a class without labels gets no bias.
    has_bias = (shares > 0) & (name == "sigmoid")
    # A prior as strong as a tenth of a pixel keeps separable labels from running off.
    prior = 0.1 / len(labels)

    def loss(theta: Floats) -> tuple[float, Floats]:
        slope, bias = np.exp(theta[0]), theta[1:]
        logits = slope * logs + bias[:, None] + impossible
        peak = logits.max(axis=0)
        calibrated = softmax(logits)
        normaliser = peak - np.log(calibrated.max(axis=0))
        value = normaliser @ weights - slope * true_log - bias @ shares
        by_slope = slope * ((calibrated * logs).sum(axis=0) @ weights - true_log)
        gradient = np.concatenate([[by_slope], calibrated @ weights - shares])
        return value + prior * theta @ theta / 2, gradient + prior * theta

    bounds = [tuple(np.log(SLOPES)), *((-30, 30) if free else (0, 0) for free in has_bias)]
    options = {"maxiter": 200, "gtol": 1e-7, "ftol": 1e-11}
    start = np.zeros(1 + n_classes)
    theta = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    return np.stack([np.full(n_classes, np.exp(theta[0])), theta[1:]])
