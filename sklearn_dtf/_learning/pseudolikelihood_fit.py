"""The paper's training: trees by information gain, then all weights jointly."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._graph.factors import FactorType, place_factors
from .._graph.unary import Unary
from .._model.featurizer import Featurizer
from .._model.fitted_field import Field, Inference
from .._model.spreading import Spreader
from .._model.upsampling import Upsampler
from .._runtime.progress import QUIET, Progress
from .._runtime.run import Run
from .._training_set.cell_sample import CellSample
from .._training_set.training_set import TrainingSet
from .._trees.forest import Forest
from .._validation.offsets import Scope
from .boosting import TreeSize
from .factor_trees import grow_factor_tree, grow_forest
from .optimize import Vector, minimize
from .pseudolikelihood import PseudoLikelihood, factor_entries


@dataclass(frozen=True)
class GrownField:
    """Trees whose weights are yet to be fitted."""

    featurizer: Featurizer
    forest: Forest
    types: Sequence[FactorType]
    loss: PseudoLikelihood

    def fit(
        self,
        sigmas: tuple[float, float],
        start: Vector | None,
        max_iter: int,
        progress: Progress = QUIET,
        warn: bool = False,
    ) -> Vector:
        """Return the weights under a unary and a pairwise prior."""
        sigma = np.repeat([sigmas[0]] + [sigmas[1]] * len(self.types), self.loss.sizes)
        return minimize(self.loss, sigma, start, max_iter, progress, warn)

    def field(self, weights: Vector, inference: Inference) -> Field:
        tables, *others = self.loss.tables(weights)
        owners, bias = np.zeros_like(self.forest.roots), np.zeros_like(tables[0])
        types = tuple(replace(kind, tables=t) for kind, t in zip(self.types, others, strict=True))
        unary = Unary(self.forest, tables, owners, 1.0, bias)
        return Field(
            self.featurizer, unary, types, inference, Upsampler(), Spreader(correction_reach=0)
        )


def grow_field(
    data: TrainingSet,
    sample: CellSample,
    size: TreeSize,
    scopes: Sequence[Scope],
    pairwise_depth: int,
    run: Run,
) -> GrownField:
    proposer = data.proposer
    sample = replace(sample, weights=data.class_weighted(sample.weights, sample.labels))
    grown = grow_forest(sample, size, proposer, run.rng, run.threads)
    forest = Forest.join([one.tree for one in grown])
    entries = [np.stack([one.leaves for one in grown], axis=1) + forest.roots]
    labels = [patch.labels for patch in data.patches]
    used = np.unique(sample.sites.patch).tolist()

    def grow(task: tuple[Scope, np.random.Generator]) -> tuple[FactorType, NDArray[np.int32]]:
        scope, rng = task
        limits = pairwise_depth, 2 * size.min_leaf
        tree = grow_factor_tree(scope, sample, labels, *limits, proposer, rng, False)
        kind = FactorType(scope, tree, np.zeros(0, np.float32))
        leaves = {i: place_factors([kind], data.patches[i].integrals)[0].leaves for i in used}
        return kind, factor_entries(scope, len(tree), data.n_classes, sample, labels, leaves)

    factors = run.threads.map(grow, zip(scopes, run.rng.spawn(len(scopes)), strict=True))
    types = [kind for kind, _ in factors]
    loss = PseudoLikelihood(
        [forest, *(kind.tree for kind in types)],
        [1, *map(len, scopes)],
        entries + [own for _, own in factors],
        sample.labels,
        sample.weights,
        data.n_classes,
        sample.prior,
        run.threads,
    )
    return GrownField(data.featurizer, forest, types, loss)
