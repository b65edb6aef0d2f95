"""Decisions from joint samples: the mean of the true score over the samples, by local search."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .input.conversion import Block
from .moves import sweep_joint
from .objective import SCALE_AND_OVERLAP, Floats, Labels, Objective, class_scores
from .passes import decide

MAX_SWEEPS = 20
TOLERANCE = 1e-6


def decide_jointly(
    blocks: Sequence[Block], labels: list[Labels], objective: Objective, *, drop_classes: bool
) -> list[Labels]:
    """Improve ``labels``. No move of one pixel removes a class, so that is tried on its own."""
    mass = _count(blocks, None, len(objective.mass))
    value = _climb(blocks, labels, mass, objective)
    if not drop_classes:
        return labels
    doubtful = objective.allowed & (objective.class_weight > 0) & (mass.min(axis=0) == 0)
    for k in sorted(np.flatnonzero(doubtful), key=lambda k: np.count_nonzero(mass[:, k])):
        fewer = replace(objective, allowed=objective.allowed & (np.arange(len(doubtful)) != k))
        if not fewer.allowed.any():
            break
        trial = [
            np.where(part == k, decide(block.proba, *fewer.argmax()), part)
            for block, part in zip(blocks, labels, strict=True)
        ]
        trial_value = _climb(blocks, trial, mass, fewer)
        if trial_value >= value:
            labels, value, objective = trial, trial_value, fewer
    return labels


def _climb(
    blocks: Sequence[Block], labels: list[Labels], mass: Floats, objective: Objective
) -> float:
    """Sweep until little is gained, and return the mean score."""
    n_classes = mass.shape[1]
    hit = _count(blocks, labels, n_classes)
    area = np.sum([np.bincount(part, minlength=n_classes) for part in labels], 0, dtype=float)
    allowed, value = np.flatnonzero(objective.allowed), -np.inf
    for n_sweeps in range(MAX_SWEEPS + 1):
        # Each sample is scored on the classes that it or the prediction has.
        counted = objective.class_weight * ((mass > 0) | (area > 0))
        is_empty = ~counted.any(axis=1)
        sizes = counted.sum(axis=1, keepdims=True) + is_empty[:, None]
        scores = class_scores(np.stack(np.broadcast_arrays(hit, area)), mass, objective.metric)
        before, value = value, float(((counted / sizes * scores).sum(axis=1) + is_empty).mean())
        if value <= before + TOLERANCE or n_sweeps == MAX_SWEEPS:
            break
        for block, part in zip(blocks, labels, strict=True):
            assert block.draws is not None
            sweep_joint(
                block.draws,
                part,
                hit,
                area,
                mass,
                objective.class_weight / sizes,
                allowed,
                *SCALE_AND_OVERLAP[objective.metric],
            )
    return value


def _count(blocks: Sequence[Block], labels: list[Labels] | None, n_classes: int) -> Floats:
    """Return the area of each class in each sample; with ``labels``, only where they agree."""
    total = None
    for index, block in enumerate(blocks):
        assert block.draws is not None
        if total is None:
            total = np.zeros((len(block.draws), n_classes))
        if len(block.draws) != len(total):
            raise ValueError(
                f"{block.place.name()} has {len(block.draws)} samples, but the first image has "
                f"{len(total)}; scope='batch' needs as many for each. Or pass scope='image'."
            )
        for row, draw in zip(total, block.draws, strict=True):
            row += np.bincount(
                draw if labels is None else draw[draw == labels[index]], None, n_classes
            )
    assert total is not None
    return total
