"""A fitted field: from a view to energies, and from energies to marginals and labels."""

import warnings
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from .._features.integral_features import IntegralFeatures
from .._features.map_source import MapSource
from .._features.split_tests import reach_of
from .._images.label_maps import MAX_CLASSES
from .._inference import R_HAT_THRESHOLD
from .._inference.energies import Energies
from .._inference.methods import METHODS
from .._persistence.state import require
from .._utils.threads import SERIAL, Threads
from .factors import FactorType, place_factors
from .featurizer import Featurizer
from .local_colours import LocalColours
from .painted_cells import PaintedCells
from .spreading import Spreader
from .unary import Unary
from .upsampling import Upsampler

Known = NDArray[np.int32] | None


@dataclass(frozen=True)
class Inference:
    """The method that gives marginals. A marginal fit holds only for its own number of steps."""

    method: str
    n_steps: int
    seed: int

    def __call__(self, energies: Energies, known: Known = None) -> NDArray[np.float32]:
        marginals, disagreement = self.run(energies, known)
        if disagreement > R_HAT_THRESHOLD:
            warnings.warn(
                "The Gibbs chains disagree, so the marginals may be wrong. Use a smaller "
                "pairwise_sigma, or inference='bp' if all factors are pairwise.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return marginals

    def run(self, energies: Energies, known: Known = None) -> tuple[NDArray[np.float32], float]:
        """Return the marginals, and how far the chains of a sampler disagree."""
        method = METHODS[self.method if energies.factors else "mean_field"]
        return method.marginals(energies, self.n_steps, self.seed, known)


@dataclass(frozen=True)
class Field:
    featurizer: Featurizer
    unary: Unary
    factor_types: tuple[FactorType, ...]
    inference: Inference
    local_colours: LocalColours | None = None
    painted_cells: PaintedCells | None = None
    upsampler: Upsampler = field(default_factory=Upsampler)
    spreader: Spreader = field(default_factory=Spreader)

    @property
    def n_classes(self) -> int:
        return len(self.unary.bias)

    @property
    def unaries(self) -> tuple[Unary, ...]:
        return (*self.featurizer.stages, self.unary)

    @property
    def n_weights(self) -> int:
        pairwise = sum(kind.tables.size for kind in self.factor_types)
        return pairwise + sum(unary.n_weights for unary in self.unaries)

    def margin(self, source: MapSource | None) -> NDArray[np.int64]:
        """The cells around a tile, on each axis, with which it answers as the whole image does."""
        reaches = [reach_of(self.unary.tests), *(reach_of(f.tree.tests) for f in self.factor_types)]
        reaches += [2 * np.abs(kind.scope).max(axis=0) for kind in self.factor_types]
        if self.local_colours is not None:
            reaches.append(np.ceil(self.local_colours.reach / self.featurizer.channels.cell_size))
        return self.featurizer.margin(np.max(reaches, axis=0), source)

    def energies(
        self,
        integrals: IntegralFeatures,
        raw: NDArray[np.float32] | None,
        threads: Threads = SERIAL,
    ) -> Energies:
        unary = self.refined(self.unary.apply(integrals, raw, threads), integrals)
        return Energies(unary, place_factors(self.factor_types, integrals))

    def refined(
        self, unary: NDArray[np.float32], integrals: IntegralFeatures
    ) -> NDArray[np.float32]:
        """Return unary energies after the local colours and the painted cells have had a say."""
        if self.local_colours is not None:
            unary = self.local_colours(unary, integrals)
        if self.painted_cells is not None:
            self.painted_cells.enforce(unary, integrals)
        return unary

    def check(self) -> None:
        self.featurizer.check()
        require(0 < self.unary.bias.size <= MAX_CLASSES, "it has no classes")
        context = self.featurizer.context
        require(not context or context.n_classes == self.n_classes, "its context lacks a class")
        require(not context or context.ndim == self.featurizer.channels.ndim, "it lacks an axis")
        require(self.inference.method in METHODS, "its inference is unknown")
        require(self.inference.n_steps >= 0, "its number of steps is negative")
        self.upsampler.check()
        self.spreader.check()
        if self.local_colours is not None:
            self.local_colours.check()
        if self.painted_cells is not None:
            self.painted_cells.check(self.n_classes)
        has_map = self.featurizer.components is not None
        require(
            has_map or not any(unary.map_head for unary in self.unaries), "it lacks its extractor"
        )
        parts: list[Unary | FactorType] = [*self.unaries, *self.factor_types]
        for part in parts:
            part.check(self.featurizer.n_maps, self.n_classes)
