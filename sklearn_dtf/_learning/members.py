"""A fitted unary model, together with the versions of it that have not seen a fold."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._graph.unary import Unary
from .._training_set.cell_sample import CellSample
from .._training_set.patches import Patch


@dataclass(frozen=True)
class Members:
    whole: Unary
    without: Mapping[int, Unary]
    """By fold. For a fold that is missing, the whole stands in."""

    @classmethod
    def of_boosted(cls, unary: Unary) -> "Members":
        """Part trees whose owners are the folds that they have not seen."""
        return cls(unary, {fold: unary.member(fold) for fold in np.unique(unary.owners).tolist()})

    @classmethod
    def sum(cls, parts: Sequence["Members"]) -> "Members":
        if len(parts) == 1:
            return parts[0]
        folds = {fold for part in parts for fold in part.without}
        without = {fold: Unary.sum([part[fold] for part in parts]) for fold in folds}
        return cls(Unary.sum([part.whole for part in parts]), without)

    def __getitem__(self, fold: int) -> Unary:
        return self.without.get(fold, self.whole)

    def map(self, change: Callable[[Unary], Unary]) -> "Members":
        return Members(change(self.whole), {f: change(own) for f, own in self.without.items()})

    def on_patch(self, patch: Patch) -> NDArray[np.float32]:
        """Return the held-out energies of a patch."""
        return patch.by_fold(lambda fold: self[fold].apply(patch.integrals, patch.prior))

    def on_sample(self, sample: CellSample) -> NDArray[np.float32]:
        """Return the held-out energies of sampled cells."""
        energies = np.empty((len(sample), len(self.whole.bias)), np.float32)
        for fold in np.unique(sample.folds).tolist():
            own = sample.take(rows := np.flatnonzero(sample.folds == fold))
            energies[rows] = self[fold].at(own.sites, own.prior)
        return energies
