"""What is fitted on an extractor's maps: their principal components, and a head."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from .._features.extracted import N_COMPONENTS, MapHead, Projection, at_cells
from .._graph.lattice import window_shape
from .._graph.probabilities import mean_log_loss, softmin
from .._learning.network import NetworkProblem
from .._learning.optimize import Vector
from .._runtime.run import Run
from .._training_set.cell_sample import CellSample
from .._training_set.training_set import TrainingSet

LINEAR_VALUES = 36_000_000
"""The head is fitted on at most so many cells times features."""
SIGMAS = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0)
N_UNITS, N_STEPS = 48, 400
MIN_CELLS_FOR_UNITS = 20_000


def add_extracted(
    data: TrainingSet, size: int, head: bool, capacity: float, run: Run
) -> TrainingSet:
    """Show the maps' components to the trees; with ``head``, add held-out prior energies."""
    maps = [patch.extracted for patch in data.patches if patch.extracted is not None]
    depths = {coarse.shape[3] for coarse in maps}
    if len(depths) > 1:
        raise ValueError(f"The extractor gave {sorted(depths)} features; expected one number.")
    step = data.featurizer.channels.step
    extents = [window_shape(patch.tile.window) for patch in data.patches]
    # Cells between the entries of a coarse map are mixtures of those, and add little.
    n_entries = sum(math.prod(coarse.shape[:3]) for coarse in maps)
    sample = data.draw(min(size, LINEAR_VALUES // depths.pop(), max(n_entries, 5000)), run.rng, 0.5)
    features = np.concatenate(
        [at_cells(maps[i], extents[i], step, cells) for i, cells in sample.by_patch()]
    )
    components = Projection.principal(features[:: len(features) // 20_000 + 1], N_COMPONENTS)
    featurizer = replace(data.featurizer, components=components)
    for patch, coarse, extent in zip(data.patches, maps, extents, strict=True):
        featurizer.show_components(coarse, extent, patch.integrals)
    if not head:
        return replace(data, featurizer=featurizer)

    prior = np.zeros((len(sample), data.n_classes)) if sample.prior is None else sample.prior
    problem = NetworkProblem(features, prior - np.log(sample.emphasis), sample)
    units = capacity == 1 and len(sample) >= MIN_CELLS_FOR_UNITS
    layers = map(problem.layers, _fit_heads(problem, sample, data.folds, units, run))
    whole, *others = (
        MapHead(Projection(one[1:].copy(), one[0].copy()), two) for one, two in layers
    )
    members = dict(zip(data.folds, others, strict=True))

    def predict(index: int, fold: int) -> NDArray[np.float32]:
        return members.get(fold, whole)(maps[index], extents[index], step)

    priors = [
        patch.by_fold(partial(predict, index)) + (0 if patch.prior is None else patch.prior)
        for index, patch in enumerate(data.patches)
    ]
    return data.with_priors(replace(featurizer, map_head=whole), priors, run.threads)


def _fit_heads(
    problem: NetworkProblem, sample: CellSample, folds: list[int], try_units: bool, run: Run
) -> list[Vector]:
    """Return a head for the whole sample, and one without each fold: the kind that is better on
    the first fold."""
    trains = [sample.rows_without(fold) for fold in (None, *folds)]
    train, test = map(problem.loss.take, (trains[1], np.flatnonzero(sample.folds == folds[0])))

    def score(weights: Vector) -> float:
        energies = test.energies(weights)
        scaled = (softmin(scale * energies) for scale in (0.7, 0.85, 1.0, 1.2, 1.5))
        return min(mean_log_loss(own, test.labels, test.weights) for own in scaled)

    least, best, start = np.inf, SIGMAS[0], None
    for sigma in SIGMAS:
        if (loss := score(weights := problem.fit_linear(train, sigma, start))) >= least:
            break
        least, best, start = loss, sigma, weights
    if try_units:
        loss = score(weights := problem.fit_units(trains[1], N_UNITS, N_STEPS, run.rng))
        run.progress.say(f"held-out loss {loss:.4f} with units, {least:.4f} without")
        if loss < least:
            fit = partial(problem.fit_units, n_units=N_UNITS, n_steps=N_STEPS, rng=run.rng)
            return [fit(trains[0]), weights, *map(fit, trains[2:])]
    # A start that has seen a fold would leak it, since L-BFGS stops early.
    starts = [start] + [None] * len(folds)
    return [
        problem.fit_linear(problem.loss.take(rows), best, own)
        for rows, own in zip(trains, starts, strict=True)
    ]
