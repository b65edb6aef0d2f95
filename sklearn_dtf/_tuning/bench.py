"""A training set together with how to fit on it, and what a fit returns."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._features.split_tests import Proposer
from .._graph.lattice import Tile
from .._model.fitted_field import Field
from .._model.labelling import Labeller
from .._prediction.out_of_fold import HeldOut
from .._prediction.tiling import Compute
from .._runtime.run import Run
from .._training_set.patches import class_counts
from .._training_set.training_set import TrainingSet
from .presets import Preset
from .settings import Settings

MIN_VALIDATED = 40
"""Cells of a typical class."""
NEAR = 4
"""How far boxes move at the least capacity."""

ByPatch = Callable[[int], NDArray[np.float32]]


@dataclass(frozen=True)
class Bench:
    """What every step of a fit works with."""

    data: TrainingSet
    preset: Preset
    capacity: float
    run: Run
    seed: int
    """For what is drawn alike each time: by pilots that are compared, or in each refit."""
    holds_out: bool = False
    """Whether held-out marginals are wanted of the fit."""

    @property
    def can_validate(self) -> bool:
        """Tell whether there are labels enough for a held-out score to mean something."""
        data = self.data
        counts = class_counts(data.patches, data.n_classes).sum(axis=0)
        return len(data.folds) > 1 and bool(np.median(counts[counts > 0]) >= MIN_VALIDATED)

    def proposer(self, settings: Settings) -> Proposer:
        """Return a source of tests; half of them read the prior's marginals, if there are any."""
        featurizer, channels = self.data.featurizer, self.data.featurizer.channels
        n_channels, n_own = len(channels.knots), featurizer.first_context
        odds = np.full(featurizer.n_planes, n_own / max(featurizer.n_context, 1))
        odds[:n_channels], odds[n_channels:n_own] = settings.textures is not False, 3
        odds[channels.planes_of("component")] = 1
        # The channels themselves are few beside the other planes, but often say most.
        odds[: len(channels.center)] = max(0.1 * n_channels / len(channels.center), 1)
        odds[channels.planes_of("position")] *= bool(settings.position)
        odds[n_own:] *= self.data.patches[0].prior is not None
        reach = settings.reach or 0
        near = NEAR ** (1 - self.capacity) * reach**self.capacity
        return Proposer(odds, reach, channels.cell_size, near, 0.6 * (1 - self.capacity))

    def out_of_fold(self, marginals: ByPatch, labeller: Labeller, n_images: int) -> list[Compute]:
        """Return for each training image what gives its held-out marginals."""
        patches, n = self.data.patches, len(self.data.patches)
        tiles: list[list[tuple[Tile, NDArray[np.float32]]]] = [[] for _ in range(n_images)]
        results = self.run.threads.imap(marginals, range(n))
        for patch, own in zip(
            patches, self.run.progress.track(results, n, "held-out marginals"), strict=True
        ):
            tiles[patch.image].append((patch.tile, own))
        return [HeldOut(labeller, own) for own in tiles]


@dataclass(frozen=True)
class Outcome:
    field: Field
    settings: Settings
    """With every choice filled in."""
    held_out: ByPatch | None
    """The marginals on a patch's lattice, from trees that have not seen its labels."""
    counts: NDArray[np.float64]
    """The weights of labelled cells, by their class and by the one that they were given."""
    score: float
    """The held-out mean IoU, or NaN."""
