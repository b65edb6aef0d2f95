"""Maps from believed to actual probabilities: ``softmax(slope * log(p) + bias)``.

A map is an array of shape (2, n_classes): the slopes and the biases. A probability of zero stays
zero, so a certain pixel stays certain.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from .input.conversion import softmax
from .objective import LARGEST_COEFFICIENT, Floats, Labelled, Objective, Pixels, Rule, affine_rule
from .passes import decide, tally

CALIBRATIONS = ("auto", None, "temperature", "sigmoid")

LARGEST_LOG_SLOPE, LARGEST_BIAS = 4, 30
PRIOR = 0.1
"""In pixels, the weight of the prior that keeps a map from running off on separable labels."""
CLASS_SLOPE_PRIOR = 10.0
"""The same for a class's departure from the shared slope, which overfits more easily."""
RAREST_SHARE = 1e-3
"""A class's error has the weight 1 / sqrt(its share + this)."""
BY_CHANCE, BY_CHANCE_PER_PARAMETER = 10, 1.5
"""On true probabilities, a map seldom saves more than the mean error of this many pixels."""
MATCHING_SWEEPS = 3
MATCHED_PIXELS = 1 << 16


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
    pixels = pixels.where(pixels.proba[shown].sum(axis=0) > 0)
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
    by_chance = (BY_CHANCE + BY_CHANCE_PER_PARAMETER * np.count_nonzero(limits)) / len(weights)
    if name == "auto" and result.fun > np.exp(-by_chance):
        return None
    calibration[0] = np.exp(result.x[0])
    calibration[:, shown] = unpack(result.x)
    return calibration


def fold_into_rule(rule: Rule, given: Pixels, calibrated: Pixels, objective: Objective) -> Rule:
    """Return a rule on the ``given`` probabilities that decides as ``rule`` on ``calibrated`` ones.

    Keeping the intercepts is closer for a slight correction of many classes, and dropping them for
    a strong one.
    """
    assert given.weights is not None
    some = np.s_[:: 1 + len(given.weights) // MATCHED_PIXELS]
    proba, weights = np.ascontiguousarray(given.proba[:, some]), given.weights[some]
    areas = np.bincount(decide(calibrated.proba, *rule)[some], weights, len(proba)).astype(float)
    starts = [affine_rule(np.ones(len(proba))), rule]
    return max(
        (_matching_areas(start, proba, weights, areas) for start in starts),
        key=lambda tried: objective.value(tally(*calibrated, decide(given.proba, *tried))),
    )


def _matching_areas(start: Rule, proba: NDArray[Any], weights: Floats, areas: Floats) -> Rule:
    """Adjust the coefficients, class by class, until each class is given its area."""
    coef, pixels = start.coef.copy(), np.arange(len(weights))
    # With these least coefficients, a certain pixel keeps its class.
    least = 1.01 * (start.intercept.max() - start.intercept) + 1 / LARGEST_COEFFICIENT
    for _ in range(MATCHING_SWEEPS):
        for k in range(len(coef)):
            rival = decide(proba, *Rule(coef, start.intercept).keeping(np.arange(len(coef)) != k))
            to_beat = coef[rival] * proba[rival, pixels] + start.intercept[rival]
            # A pixel goes to class k once its coefficient exceeds this.
            needed = (to_beat - start.intercept[k]) / np.maximum(proba[k], 1e-30)
            order = np.argsort(needed)
            # The cut lies between the last pixel that the class takes and the first that it leaves.
            middles = weights[order].cumsum() - weights[order] / 2
            logs = np.log(needed[order].clip(least[k], LARGEST_COEFFICIENT))
            coef[k] = np.exp(np.interp(areas[k], middles, logs))
    return Rule(coef, start.intercept)
