"""What is fitted on an extractor's maps: their principal components, and the linear part."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from .._features.extracted import N_COMPONENTS, Projection, at_cells
from .._graph.lattice import window_shape
from .._learning.linear import LinearProblem
from .._learning.optimize import Vector
from .._model.probabilities import mean_log_loss, softmin
from .._runtime.run import Run
from .._training_set.training_set import TrainingSet

LINEAR_VALUES = 36_000_000
"""The linear part is fitted on at most so many cells times features."""
SIGMAS = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0)


def add_extracted(data: TrainingSet, size: int, linear: bool, run: Run) -> TrainingSet:
    """Show the maps' components to the trees; with ``linear``, add held-out prior energies."""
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
    if not linear:
        return replace(data, featurizer=featurizer)

    no_offsets = np.zeros((len(sample), data.n_classes), np.float32)
    problem = LinearProblem(
        features, sample.gather(data.priors) if data.priors else no_offsets, sample
    )
    sigma, start = _choose_sigma(problem, sample.folds == data.folds[0])

    def fit(without: int | None, start: Vector | None) -> Projection:
        rows = (sample.folds != without) | (len(data.folds) == 1)
        return problem.projection(problem.fit(problem.loss_on(rows), sigma, start))

    # A start that has seen a fold would leak it, since L-BFGS stops early.
    members, whole = {fold: fit(fold, None) for fold in data.folds}, fit(None, start)

    def predict(index: int, fold: int) -> NDArray[np.float32]:
        return members.get(fold, whole)(maps[index], extents[index], step)

    priors = [
        patch.by_fold(partial(predict, index)) + (0 if patch.prior is None else patch.prior)
        for index, patch in enumerate(data.patches)
    ]
    return data.with_priors(replace(featurizer, linear=whole), priors, run.threads)


def _choose_sigma(
    problem: LinearProblem, held_out: NDArray[np.bool_]
) -> tuple[float, Vector | None]:
    """Return the prior that is best on the held-out rows, and the weights fitted under it."""
    train, test = (problem.loss_on(rows | ~rows.any()) for rows in (~held_out, held_out))
    best: tuple[float, float, Vector | None] = (np.inf, SIGMAS[0], None)
    for sigma in SIGMAS:
        weights = problem.fit(train, sigma, best[2])
        energies = test.energies(weights)
        score = min(
            mean_log_loss(softmin(scale * energies), test.labels, test.weights)
            for scale in (0.7, 0.85, 1.0, 1.2, 1.5)
        )
        if score >= best[0]:
            break
        best = (score, sigma, weights)
    return best[1:]
