"""Small windows of the patches, on which inference is run while fitting."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .._graph.energies import Energies, Factors
from .._graph.factors import confine
from .._graph.lattice import blocks
from .._graph.probabilities import mean_log_loss
from .._images.image import Window
from .._model.fitted_field import Inference
from .._runtime.threads import Threads
from .._training_set.patches import Patch

PIECE_CELLS = 8000


@dataclass(frozen=True)
class Piece:
    energies: Energies
    labels: NDArray[np.int32]
    weights: NDArray[np.float32]
    fold: int = 0
    """That of its first cell."""

    @classmethod
    def cut(
        cls, energies: Energies, patch: Patch, weights: NDArray[np.float32], window: Window
    ) -> Self:
        inside = np.ones(patch.labels[window].shape, bool)
        factors = tuple(
            Factors(f.scope, confine(f.leaves[window], f.scope, inside), f.tables)
            for f in energies.factors
        )
        unary, labels = energies.unary[window].copy(), patch.labels[window].copy()
        return cls(
            Energies(unary, factors),
            labels,
            np.array(weights[window]),
            int(patch.folds[window].flat[0]),
        )

    def using(self, unary: NDArray[np.float32], tables: Sequence[NDArray[np.float32]]) -> Energies:
        """Return the energies with other weights; with fewer tables, of the first types only."""
        pairs = zip(self.energies.factors, tables, strict=False)
        return Energies(unary, tuple(replace(factors, tables=own) for factors, own in pairs))


def choose_windows(
    weights: Sequence[NDArray[np.float32]], max_cells: int, rng: np.random.Generator
) -> dict[int, list[Window]]:
    """Return windows with weight in them, by patch, spread over as many patches as possible."""
    found = []
    for index, own in enumerate(weights):
        windows = [w for w in blocks(own.shape, np.ones(3, np.int32), PIECE_CELLS) if own[w].any()]
        turns = rng.permutation(len(windows)) + rng.random(len(windows))
        found += [(turn, index, window) for turn, window in zip(turns, windows, strict=True)]
    chosen: dict[int, list[Window]] = {}
    for _, index, window in sorted(found, key=lambda entry: entry[0]):
        chosen.setdefault(index, []).append(window)
        max_cells -= math.prod(part.stop - part.start for part in window)
        if max_cells <= 0:
            break
    return dict(sorted(chosen.items()))


def loss_of_marginals(
    pieces: Sequence[Piece], energies: Iterable[Energies], inference: Inference, threads: Threads
) -> float:
    """Return the mean log loss of the marginals that inference gives on the pieces."""
    parts = []
    for piece, (marginals, _) in zip(pieces, threads.imap(inference.run, energies), strict=True):
        used = piece.weights > 0
        parts.append((marginals[used], piece.labels[used], piece.weights[used]))
    return mean_log_loss(*map(np.concatenate, zip(*parts, strict=True)))
