"""Factor types that join two or more cells."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._features.integral_features import IntegralFeatures
from .._inference.energies import ABSENT, Factors
from .._persistence.state import require
from .._trees.forest import Forest
from .lattice import shifted


@dataclass(frozen=True)
class FactorType:
    scope: NDArray[np.int32]
    """``(order, 3)`` offsets from the anchor; the first is zero."""
    tree: Forest
    tables: NDArray[np.float32]
    """``(n_nodes, n_classes, ...)``: for each node, the sum of the weights on the path to it."""

    def check(self, n_maps: int, n_classes: int) -> None:
        self.tree.check(n_maps)
        scope = self.scope
        require(scope.ndim == 2 and scope.shape[1] == 3 and len(scope) > 1, "a scope is malformed")
        distinct = len(np.unique(scope, axis=0)) == len(scope)
        require(distinct and not scope[0].any(), "a scope repeats a cell or lacks its anchor")
        shape = (len(self.tree), *(n_classes,) * len(scope))
        require(self.tables.shape == shape, "the weights of a factor type do not fit its tree")
        require(np.isfinite(self.tables).all(), "the weights of a factor type are not finite")


def place_factors(types: Sequence[FactorType], integrals: IntegralFeatures) -> tuple[Factors, ...]:
    """Return the factors of each type on a lattice; none touches a cell without data."""
    valid = np.ones(integrals.shape, bool) if integrals.valid is None else integrals.valid
    return tuple(
        Factors(kind.scope, confine(kind.tree.leaves(integrals)[0], kind.scope, valid), kind.tables)
        for kind in types
    )


def confine(
    leaves: NDArray[np.int32], scope: NDArray[np.int32], valid: NDArray[np.bool_]
) -> NDArray[np.int32]:
    """Return the leaves, ``ABSENT`` where the scope is not wholly on ``valid`` cells."""
    inside = np.logical_and.reduce([shifted(valid, offset, False) for offset in scope])
    return np.where(inside, leaves, np.int32(ABSENT))
