"""Everything that weights are learned from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .._features.channels import Compute
from .._features.integral_features import IntegralFeatures
from .._graph.energies import ABSENT
from .._graph.lattice import Tile, in_cells, pixels_of_cells
from .._graph.probabilities import doubt_of
from .._images.image import Crop
from .._model.featurizer import Featurizer
from .._runtime.run import Run
from .._runtime.threads import Threads
from .._trees.candidates import Sites
from .._validation.value_range import ValueRange, common_range
from .cell_sample import CellSample, draw_cells
from .folds import assign_folds
from .inputs import Inputs
from .patches import NO_DATA, Patch, count_cells

TILES_PER_TASK = 4

Extract = Callable[[Crop], NDArray[np.float32]]


@dataclass(frozen=True)
class TrainingSet:
    featurizer: Featurizer
    patches: tuple[Patch, ...]
    class_factors: NDArray[np.float64]
    coverage: float = 1.0
    """The share of the labelled parts of the images that the patches hold."""

    @property
    def n_classes(self) -> int:
        return len(self.class_factors)

    @cached_property
    def n_cells(self) -> int:
        """The number of cells to train on."""
        return count_cells(self.patches)

    @property
    def n_labelled(self) -> float:
        """About how many cells are labelled, also outside the patches."""
        return self.n_cells / self.coverage

    @cached_property
    def folds(self) -> list[int]:
        found = [np.unique(patch.folds[patch.weights > 0]) for patch in self.patches]
        return np.unique(np.concatenate(found)).tolist()

    @property
    def priors(self) -> list[NDArray[np.float32]]:
        """The patches' prior energies; either all have them or none has."""
        return [patch.prior for patch in self.patches if patch.prior is not None]

    def class_weighted(
        self, weights: NDArray[np.float32], labels: NDArray[np.int32]
    ) -> NDArray[np.float32]:
        """Return the weights of cells times the factors of their classes."""
        return weights * np.asarray(self.class_factors, np.float32)[labels]

    def draw(
        self,
        size: int,
        rng: np.random.Generator,
        balance: float = 0.0,
        symmetries: tuple[int, ...] = (0,),
    ) -> CellSample:
        channels = self.featurizer.channels
        return draw_cells(self.patches, channels, self.n_classes, size, rng, balance, symmetries)

    def anywhere(
        self, size: int, rng: np.random.Generator
    ) -> tuple[Sites, NDArray[np.float32] | None]:
        """Draw cells with data, labelled or not, and return them with their priors."""
        rate, found = size / sum(patch.labels.size for patch in self.patches), []
        for patch in self.patches:
            valid = patch.integrals.valid
            cells = np.arange(patch.labels.size) if valid is None else np.flatnonzero(valid)
            cells = np.sort(rng.choice(cells, int(rate * len(cells)) + 1))
            found.append(np.unravel_index(cells, patch.labels.shape))
        owners = np.repeat(np.arange(len(found)), [len(own[0]) for own in found])
        places, planes = np.hstack(found).T.astype(np.int32), [p.integrals for p in self.patches]
        priors = [prior[own] for prior, own in zip(self.priors, found, strict=False)]
        sites = Sites(planes, self.featurizer.channels, owners, 0 * owners, places)
        return sites, np.concatenate(priors) if priors else None

    def in_doubt(self, doubt: float, threads: Threads) -> Self:
        """Return the set in which only the cells whose priors have so much doubt are trained on."""

        def narrow(patch: Patch) -> Patch:
            assert patch.prior is not None
            return replace(patch, weights=patch.weights * (doubt_of(patch.prior) >= doubt))

        if not doubt:
            return self
        patches = threads.map(narrow, self.patches)
        return replace(self, patches=tuple(p for p in patches if p.weights.any()) or self.patches)

    def with_priors(
        self, featurizer: Featurizer, priors: Sequence[NDArray[np.float32]], threads: Threads
    ) -> Self:
        """Return the set whose context planes show ``priors``.

        It takes over this set's planes, which are too large to copy: use only the new one.
        """
        patches = tuple(replace(p, prior=own) for p, own in zip(self.patches, priors, strict=True))
        threads.map(lambda patch: featurizer.show_prior(patch.prior, patch.integrals), patches)
        return replace(self, featurizer=featurizer, patches=patches)


def read_training_set(
    inputs: Inputs,
    featurizer: Featurizer,
    plan: Sequence[tuple[int, Tile]],
    n_spare: int,
    extract: Extract | None,
    compute: Compute,
    held_out_by: str,
    run: Run,
) -> TrainingSet:
    """Read the planned tiles, with room for ``n_spare`` more planes, and deal them into folds."""
    channels, classes = featurizer.channels, inputs.summary.classes
    # A power of two, which brings weights on any scale into float32 and rounds none.
    unit = 2.0 ** round(np.log2(inputs.summary.counts.sum()))

    def read(task: tuple[int, list[Tile]]) -> list[tuple[Patch, ValueRange]]:
        index, tiles = task
        image, label_map = inputs.images[index], inputs.targets[index]
        label_map.check_fits(image)
        found = []
        for tile in tiles:
            crop = image.read(tile.window, channels.normalize)
            labels = label_map.indices(tile.window, classes)
            if crop.valid is not None:
                labels[~crop.valid] = ABSENT
            picks = pixels_of_cells(labels != ABSENT, channels.step)
            labels = labels[picks]
            weights = np.zeros(labels.shape, np.float32)
            core = in_cells(tile.inner, channels.step)
            weights[core] = ((labels != ABSENT) * label_map.weights(tile.window)[picks])[
                core
            ] / unit
            if weights.any():
                integrals, _ = IntegralFeatures.build(channels, crop, n_spare, compute)
                given = featurizer.believed_energies(crop), extract(crop) if extract else None
                one_fold = np.broadcast_to(np.int8(0), labels.shape)
                patch = Patch(index, tile, integrals, labels, weights, one_fold, *given)
                found.append((patch, ValueRange.of(crop.pixels)))
        return found

    tasks = []
    for index, group in groupby(plan, key=lambda entry: entry[0]):
        tiles = [tile for _, tile in group]
        starts = range(0, len(tiles), TILES_PER_TASK)
        tasks += [(index, tiles[start : start + TILES_PER_TASK]) for start in starts]
    groups = run.progress.track(run.threads.imap(read, tasks), len(tasks), "reading images")
    found = [pair for group in groups for pair in group]
    if not found:
        raise ValueError(NO_DATA)
    if inputs.ndim and not channels.normalize:
        ranges = {(patch.image, repr(patch.tile.window)): own for patch, own in found}
        featurizer = replace(featurizer, value_range=common_range(ranges))
    patches = [patch for patch, _ in found]
    mean = sum(patch.weights.sum(dtype=float) for patch in patches) / count_cells(patches)
    folds = assign_folds(patches, inputs.n_classes, held_out_by, run.rng)
    dealt = (
        replace(patch, weights=np.asarray(patch.weights / mean, np.float32), folds=own)
        for patch, own in zip(patches, folds, strict=True)
    )
    return TrainingSet(featurizer, tuple(dealt), inputs.class_factors)
