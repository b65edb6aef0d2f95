"""The labelled cells that a field is fitted to, and samples of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._features.split_tests import Proposer
from .._inference.energies import ABSENT, mean_log_loss, softmin, uncertainty_of
from .._model.featurizer import Featurizer
from .._model.unary import Unary
from .._trees.candidates import Sites
from .._utils.threads import Threads
from .crops import TrainingCrop
from .settings import Layout

VALIDATION_CELLS = 20_000
"""So many cells are enough to measure a loss on, or to fit a linear model to."""
MAX_CLASS_WEIGHT = 30
"""A stray pixel of a class must not weigh as much as a whole region."""
SCALES = 1.25 ** np.arange(-9, 4)
"""The inverse temperatures among which one is fitted."""
EXTRACTED_ODDS = 3
"""A test reads a component of an extractor so many times as often as a filter."""
CHANNEL_SHARE = 0.1
"""The channels themselves are few beside the filters, but often say most. They get this share."""
SURE = 0.03
"""Later learners skip a cell if the earlier ones leave less than this to its other classes. They
then see more of the hard cells, and most of an image is labelled sooner."""
LEAST_SHARE = 1e-9

Fold = int | None
"""The fold that a fit leaves out; ``None`` for the fit on all the data."""
RawPredictions = Sequence[NDArray[np.float32]]
"""The unary energies so far on each crop; empty before there are any."""


@dataclass(frozen=True)
class Sample:
    """Labelled cells, in the order of their crops."""

    sites: Sites
    labels: NDArray[np.int32]
    weights: NDArray[np.float32]
    """Their mean is 1, and they include the class weights."""
    folds: NDArray[np.int8]
    n_classes: int
    raw: NDArray[np.float32] | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: NDArray[np.intp]) -> Self:
        return replace(
            self,
            sites=self.sites.take(rows),
            labels=self.labels[rows],
            weights=self.weights[rows],
            folds=self.folds[rows],
            raw=None if self.raw is None else self.raw[rows],
        )

    def gather(self, arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
        """Read one array for each crop at the sampled cells."""
        return np.concatenate(
            [arrays[crop][tuple(cells.T)] for crop, cells in self.sites.by_crop()]
        )

    def gather_beside(
        self,
        arrays: Sequence[NDArray[np.int32]] | Mapping[int, NDArray[np.int32]],
        offset: NDArray[np.int32],
    ) -> NDArray[np.int32]:
        """Read one array for each crop at ``offset`` from the cells; ``ABSENT`` outside it."""
        parts = []
        for crop, cells in self.sites.by_crop():
            moved = cells + offset
            inside = ((moved >= 0) & (moved < arrays[crop].shape)).all(axis=1)
            parts.append(np.full(len(cells), ABSENT, np.int32))
            parts[-1][inside] = arrays[crop][tuple(moved[inside].T)]
        return np.concatenate(parts)

    def bias(self) -> NDArray[np.float32]:
        """Return the energies of the classes' shares, or zeros if there are raw predictions."""
        if self.raw is not None:
            return np.zeros(self.n_classes, np.float32)
        shares = np.bincount(self.labels, self.weights, self.n_classes) / len(self)
        return np.asarray(-np.log(shares + LEAST_SHARE), np.float32)

    def initial_energies(self) -> NDArray[np.float32]:
        """Return the ``(n_cells, n_classes)`` energies that a learner adds to."""
        return np.tile(self.bias(), (len(self), 1)) if self.raw is None else self.raw

    def best_scale(self, energies: NDArray[np.floating], offsets: Any = 0) -> tuple[float, float]:
        """Return the best scale in ``scale * energies + offsets``, and its mean log loss."""
        if not self.weights.any():
            return 1.0, 0.0

        @cache
        def loss(index: int) -> float:
            scaled = np.float32(SCALES[index]) * energies + offsets
            return mean_log_loss(softmin(scaled), self.labels, self.weights)

        # The loss is convex in the scale, so walk downhill from 1.
        index = int(np.searchsorted(SCALES, 1))
        for step in (-1, 1):
            while 0 <= index + step < len(SCALES) and loss(index + step) < loss(index):
                index += step
        return float(SCALES[index]), loss(index)


@dataclass(frozen=True)
class TrainingSet:
    """The crops around the labels, and how their cells are sampled."""

    featurizer: Featurizer
    crops: tuple[TrainingCrop, ...]
    layout: Layout
    style: str
    """The style of the labels, or ``"rows"`` for a table."""
    n_samples: int
    """The most cells that a learner sees."""
    class_factors: NDArray[np.float64]
    """How much more each class counts in the fitted model, as the user asked."""
    class_weights: NDArray[np.float64]
    """How much more each class counts in the samples, so that rare ones are learned."""

    @property
    def n_classes(self) -> int:
        return len(self.class_factors)

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        """The number of cells to train on in each class."""
        labels = (crop.labels[crop.weights > 0] for crop in self.crops)
        return np.sum([np.bincount(some, minlength=self.n_classes) for some in labels], axis=0)

    @property
    def n_cells(self) -> int:
        return int(self.counts.sum())

    @property
    def n_images(self) -> int:
        return len({crop.image for crop in self.crops})

    @cached_property
    def folds(self) -> list[int]:
        found = [np.unique(crop.folds[crop.weights > 0]) for crop in self.crops]
        return np.unique(np.concatenate(found)).tolist()

    @property
    def raw(self) -> RawPredictions:
        return [crop.raw for crop in self.crops if crop.raw is not None]

    def oversampled(self) -> Self:
        """Return the set that oversamples rare classes.

        A class's weight is sqrt(size of the largest class / its own size), up to a limit.
        """
        weights = np.sqrt(self.counts.max() / np.maximum(self.counts, 1))
        return replace(self, class_weights=np.minimum(weights, MAX_CLASS_WEIGHT))

    def with_raw(self, raw: RawPredictions, threads: Threads) -> Self:
        """Return the set with these raw predictions.

        The feature maps that show them are too large to copy. They are written in place, so all
        sets that share these crops show the predictions of the last call.
        """
        if not raw:
            return self

        def show(index: int) -> TrainingCrop:
            self.featurizer.show_context(raw[index], self.crops[index].integrals)
            return replace(self.crops[index], raw=raw[index])

        return replace(self, crops=tuple(threads.map(show, range(len(self.crops)))))

    @property
    def least_uncertainty(self) -> float:
        """The uncertainty of the raw predictions under which a learner skips a cell."""
        return SURE if self.raw and self.n_cells >= VALIDATION_CELLS else 0.0

    def uncertain(self) -> Self:
        """Return the set without the cells that are skipped, unless all of them are."""
        if not self.least_uncertainty:
            return self
        crops = []
        for crop, raw in zip(self.crops, self.raw, strict=True):
            is_sure = uncertainty_of(raw) < self.least_uncertainty
            crops.append(replace(crop, weights=np.where(is_sure, np.float32(0), crop.weights)))
        return replace(
            self, crops=tuple(crop for crop in crops if crop.weights.any()) or self.crops
        )

    def energies_of(self, unary: Unary, threads: Threads) -> RawPredictions:
        """Return what a unary model makes of each crop and its raw predictions."""
        return threads.map(lambda crop: unary.apply(crop.integrals, crop.raw), self.crops)

    def proposer(self, textures: bool = True) -> Proposer:
        """Return a source of split tests. Half of them read the raw predictions, if any."""
        featurizer, channels = self.featurizer, self.featurizer.channels
        n_filters, n_channels = len(channels.knots), len(channels.center)
        odds = np.zeros(featurizer.n_maps)
        if textures:
            odds[:n_filters] = 1
        odds[:n_channels] = max(CHANNEL_SHARE * n_filters / n_channels, 1)
        odds[channels.maps_of("component")] = 1
        odds[n_filters : featurizer.first_context] = EXTRACTED_ODDS
        if self.raw and featurizer.n_context:
            odds[featurizer.first_context :] = featurizer.first_context / featurizer.n_context
        return Proposer(odds, self.layout.reach, channels.cell_size)

    def weights_with_factors(self, crop: TrainingCrop) -> NDArray[np.float32]:
        """Return the weights of a crop's cells, times the user's factors for their classes."""
        return crop.weights * np.asarray(self.class_factors, np.float32)[crop.labels]

    def draw(self, size: int, rng: np.random.Generator, without: Fold = None) -> Sample:
        """Draw about ``size`` different cells, at most ``n_samples``, by the class weights.

        Those in the fold ``without`` are then left out, unless it is the only one.
        """
        chances = _chances(self.counts, self.class_weights, min(size, self.n_samples))
        drawn = []
        for crop in self.crops:
            cells = np.flatnonzero(crop.weights)
            cells = cells[rng.random(len(cells)) < chances[crop.labels.flat[cells]]]
            drawn.append(cells[crop.folds.flat[cells] != without] if self.folds[1:] else cells)
        if not any(map(len, drawn)):
            drawn[0] = np.flatnonzero(self.crops[0].weights)[:1]
        shapes = [crop.labels.shape for crop in self.crops]
        sites = Sites(
            integrals=[crop.integrals for crop in self.crops],
            crop=np.repeat(np.arange(len(drawn)), list(map(len, drawn))),
            cells=np.hstack(list(map(np.unravel_index, drawn, shapes))).T.astype(np.int32, "C"),
        )

        def at_drawn(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
            return np.concatenate([a.flat[cells] for a, cells in zip(arrays, drawn, strict=True)])

        labels = at_drawn([crop.labels for crop in self.crops])
        folds = at_drawn([crop.folds for crop in self.crops])
        weights = at_drawn([crop.weights for crop in self.crops])
        weights = weights * (self.class_weights / chances)[labels]
        weights = np.asarray(weights / weights.mean(), np.float32)
        sample = Sample(sites, labels, weights, folds, self.n_classes)
        return replace(sample, raw=sample.gather(self.raw)) if self.raw else sample


def _chances(
    counts: NDArray[np.intp], class_weights: NDArray[np.float64], size: int
) -> NDArray[np.float64]:
    """Return each class's chance to be drawn: by its weight, at most 1, and ``size`` in all."""
    is_full = counts == 0
    while not is_full.all():
        left = size - counts[is_full].sum()
        chances = class_weights * left / (counts[~is_full] @ class_weights[~is_full])
        if (chances[~is_full] <= 1).all():
            return np.where(is_full, 1.0, chances)
        is_full |= chances > 1
    return np.ones(len(counts))
