"""Decisions from joint samples: the mean of the true score over the samples, by local search."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .moves import sweep_joint
from .objective import SCALE_AND_OVERLAP, Floats, Labels, Objective, Pixels, class_scores
from .passes import decide

MAX_SWEEPS = 20
TOLERANCE = 1e-6


def decide_jointly(
    samples: Sequence[Labels],
    frequencies: Sequence[Pixels],
    labels: list[Labels],
    objective: Objective,
    *,
    drop_classes: bool,
) -> list[Labels]:
    """Improve ``labels``. No move of one pixel removes a class, so that is tried apart.

    For each chunk, ``samples`` has class indices of shape (n_samples, n_pixels).
    """
    mass = _count(samples, None, len(objective.mass))
    value = _climb(samples, labels, mass, objective)
    if not drop_classes:
        return labels
    uncertain = objective.allowed & (objective.class_weight > 0) & (mass.min(axis=0) == 0)
    for k in sorted(np.flatnonzero(uncertain), key=lambda k: np.count_nonzero(mass[:, k])):
        fewer = replace(objective, allowed=objective.allowed & (np.arange(len(uncertain)) != k))
        if not fewer.allowed.any():
            break
        trial = [
            np.where(part == k, decide(pixels.proba, *fewer.argmax()), part)
            for pixels, part in zip(frequencies, labels, strict=True)
        ]
        trial_value = _climb(samples, trial, mass, fewer)
        if trial_value >= value:
            labels, value, objective = trial, trial_value, fewer
    return labels


def _climb(
    samples: Sequence[Labels], labels: list[Labels], mass: Floats, objective: Objective
) -> float:
    """Sweep until little is gained, and return the mean score."""
    n_classes = mass.shape[1]
    hit = _count(samples, labels, n_classes)
    area = np.sum([np.bincount(part, minlength=n_classes) for part in labels], 0, dtype=float)
    allowed, value = np.flatnonzero(objective.allowed), -np.inf
    for n_sweeps in range(MAX_SWEEPS + 1):
        # Each sample is scored on the classes that it or the prediction has.
        counted = objective.class_weight * ((mass > 0) | (area > 0))
        is_empty = ~counted.any(axis=1)
        sizes = np.where(is_empty, 1, counted.sum(axis=1))[:, None]
        scores = class_scores(np.stack(np.broadcast_arrays(hit, area)), mass, objective.metric)
        by_sample = np.where(is_empty, 1, (counted / sizes * scores).sum(axis=1))
        before, value = value, float(by_sample.mean())
        if value <= before + TOLERANCE or n_sweeps == MAX_SWEEPS:
            break
        for drawn, part in zip(samples, labels, strict=True):
            sweep_joint(
                drawn,
                part,
                hit,
                area,
                mass,
                objective.class_weight / sizes,
                allowed,
                *SCALE_AND_OVERLAP[objective.metric],
            )
    return value


def _count(samples: Sequence[Labels], labels: list[Labels] | None, n_classes: int) -> Floats:
    """Return the area of each class in each sample; with ``labels``, only where they agree."""
    total = np.zeros((len(samples[0]), n_classes))
    for index, drawn in enumerate(samples):
        if len(drawn) != len(total):
            raise ValueError(
                f"An image of X has {len(drawn)} samples, but the first has {len(total)}; "
                "scope='batch' needs as many for each. Or pass scope='image'."
            )
        for areas, sample in zip(total, drawn, strict=True):
            counted = sample if labels is None else sample[sample == labels[index]]
            areas += np.bincount(counted, minlength=n_classes)
    return total
