"""Pairwise factors for strokes, which show no boundaries to learn from.

Fitted to strokes, the factors would learn that neighbours always agree. So their trees split on
the image's own contrast instead, and equal labels get a gentle reward that fades across edges.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._features.family import PlaneName
from .._features.split_tests import MAX_REACH, box_tests, differences
from .._graph.factors import FactorType
from .._runtime.run import Run
from .._training_set.training_set import PROBE_CELLS, TrainingSet
from .._trees.forest import Forest, tree_from_splits
from .._validation.offsets import Scope
from .marginal_factors import ByPatch, Pairwise


@dataclass(frozen=True)
class ContrastFactors:
    scopes: Sequence[Scope]
    reward: float
    """In a flat region, the energy by which all neighbours together favour their own label."""
    scale: float
    """The user's factor on it."""
    by_contrast: bool

    def fit(self, data: TrainingSet, energies: ByPatch, run: Run) -> Pairwise:
        equal, rng, types = np.eye(data.n_classes, dtype=np.float32), run.restarted().rng, []
        reward = self.reward * self.scale / max(2 * len(self.scopes), 1)
        for scope in self.scopes:
            tree, shares = Forest.stump(), [0.5]
            if self.by_contrast:
                tree, shares = _contrast_tree(data, scope, rng), [0, 0, 0, 1, 0.7, 0.3, 0]
            tables = -reward * np.asarray(shares, np.float32)[:, None, None] * equal
            types.append(FactorType(scope, tree, tables))
        return Pairwise(tuple(types), self.scale, 1.0, np.zeros(data.n_classes, np.float32))


def _contrast_tree(data: TrainingSet, scope: Scope, rng: np.random.Generator) -> Forest:
    """Return a tree whose leaves are the quartiles of the contrast between a factor's cells."""
    names = data.featurizer.channels.names
    plane = np.array([names.index(PlaneName("region", 0, 0))])
    ends = [box_tests(plane, offset.clip(-MAX_REACH, MAX_REACH)) for offset in scope]
    test = differences(ends[0], ends[1], absolute=True)
    count = PROBE_CELLS // 10 // len(data.patches) + 1
    contrasts = [
        patch.integrals.respond(
            test, rng.integers(patch.integrals.shape, size=(count, 3), dtype=np.int32)
        )
        for patch in data.patches
    ]
    threshold = np.r_[
        np.quantile(np.concatenate(contrasts, axis=1), [0.5, 0.25, 0.75]), [np.inf] * 4
    ]
    left = np.array([1, 3, 5, 3, 4, 5, 6], np.int32)
    return tree_from_splits(
        test, 0 * left, np.asarray(threshold, np.float32), left, np.zeros(7, np.float32), 2
    )
