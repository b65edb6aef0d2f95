"""Everything that weights are learned from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby, zip_longest
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .._features.channels import Compute
from .._features.integral_features import IntegralFeatures
from .._features.split_tests import Proposer
from .._graph.energies import ABSENT
from .._graph.lattice import Tile, in_cells, pixels_of_cells
from .._graph.probabilities import doubt_of
from .._graph.unary import Unary
from .._model.featurizer import Featurizer
from .._runtime.run import Run
from .._runtime.threads import Threads
from .cell_sample import CellSample, draw_cells
from .folds import assign_folds
from .inputs import Inputs
from .patches import NO_DATA, Patch, Plan, class_counts, count_cells
from .situation import Situation

DEFAULT_SAMPLES = 200_000
PROBE_CELLS = 20_000
"""Enough to measure a loss or a mean on."""

Priors = Sequence[NDArray[np.float32]]
"""Unary energies on each patch; empty where there are none yet."""


def n_samples(max_samples: float | None, n_labelled: float) -> int:
    if isinstance(max_samples, float):
        return max(round(max_samples * n_labelled), 1)
    return int(max_samples or DEFAULT_SAMPLES)


@dataclass(frozen=True)
class TrainingSet:
    featurizer: Featurizer
    patches: tuple[Patch, ...]
    situation: Situation
    class_factors: NDArray[np.float64]
    """How much more each class is to count in the fitted model than its labels do."""
    max_samples: float | None
    coverage: float
    """The share of the labelled parts of the images that the patches hold."""
    emphasis: NDArray[np.float64]
    """How much more each class counts in the samples, and so in all learners' energies."""
    reach: int
    position: bool
    textures: bool = True
    symmetries: tuple[int, ...] = (0,)
    shows_shares: bool = True
    """Whether the labels, times the class factors, are in proportion to the classes' areas."""
    _shown: dict[int, NDArray[np.float32]] = field(default_factory=dict)
    """By the identity of a patch's planes, the prior that they show. They are too large to copy."""

    @property
    def n_classes(self) -> int:
        return len(self.class_factors)

    @cached_property
    def n_cells(self) -> int:
        """The number of cells to train on."""
        return count_cells(self.patches)

    @property
    def n_images(self) -> int:
        return len({patch.image for patch in self.patches})

    @property
    def n_samples(self) -> int:
        return n_samples(self.max_samples, self.n_cells / self.coverage)

    @property
    def n_seen(self) -> int:
        """The number of cells that a learner may see, counting mirror images."""
        return min(self.n_samples, self.n_cells * len(self.symmetries))

    @cached_property
    def counts(self) -> NDArray[np.float64]:
        """The cells of each class."""
        return class_counts(self.patches, self.n_classes).sum(axis=0)

    @cached_property
    def folds(self) -> list[int]:
        found = [np.unique(patch.folds[patch.weights > 0]) for patch in self.patches]
        return np.unique(np.concatenate(found)).tolist()

    @property
    def priors(self) -> Priors:
        return [patch.prior for patch in self.patches if patch.prior is not None]

    @property
    def emphasis_shift(self) -> NDArray[np.float64]:
        """The energies that take the emphasis out again, where the labels' shares are the truth."""
        return np.log(self.emphasis) * self.shows_shares

    @property
    def class_shift(self) -> NDArray[np.float64]:
        """What is added to the learners' energies in the end."""
        return self.emphasis_shift - np.log(self.class_factors)

    @property
    def proposer(self) -> Proposer:
        """A source of tests; half of them read the prior's marginals, if there are any."""
        featurizer, channels, amount = (
            self.featurizer,
            self.featurizer.channels,
            self.situation.amount,
        )
        n_channels, n_own = len(channels.knots), featurizer.first_context
        odds = np.full(featurizer.n_planes, n_own / max(featurizer.n_context, 1))
        odds[:n_channels], odds[n_channels:n_own] = self.textures, 3
        odds[channels.planes_of("component")] = 1
        # The channels themselves are few beside the other planes, but often say most.
        odds[: len(channels.center)] = max(0.1 * n_channels / len(channels.center), 1)
        odds[channels.planes_of("position")] *= self.position
        odds[n_own:] *= bool(self.priors)
        # With few labels a box moves by 4 cells at most, and far context is a centred surround.
        near = 4 ** (1 - amount) * self.reach**amount
        return Proposer(odds, self.reach, channels.cell_size, near, 0.6 * (1 - amount))

    def class_weighted(
        self, weights: NDArray[np.float32], labels: NDArray[np.int32]
    ) -> NDArray[np.float32]:
        """Return the weights of cells times the factors of their classes."""
        return weights * np.asarray(self.class_factors, np.float32)[labels]

    def draw(self, size: int, rng: np.random.Generator, mirrored: bool = False) -> CellSample:
        channels, symmetries = self.featurizer.channels, self.symmetries if mirrored else (0,)
        return draw_cells(self.patches, channels, self.emphasis, size, rng, symmetries)

    def probe(self, run: Run) -> CellSample:
        """Return a sample to measure on."""
        return self.draw(PROBE_CELLS, run.restarted().rng)

    def least_doubt(self, priors: Priors, spared_errors: float, run: Run) -> float:
        """Return a doubt below which lies that share of the errors, counting all classes alike.

        A quarter of the cells stays above it, so that there is always something to learn from.
        """
        if not (priors and spared_errors) or self.n_cells < PROBE_CELLS:
            return 0.0
        probe = self.probe(run)
        doubts, labels = doubt_of(energies := probe.gather(priors)), probe.labels
        order = np.argsort(doubts, kind="stable")
        errors = ((energies.argmin(axis=1) != labels) / np.bincount(labels)[labels])[order]
        n_spared = np.searchsorted(np.cumsum(errors), spared_errors * errors.sum(), "right")
        return float(doubts[order[min(n_spared, len(order) * 3 // 4)]])

    def in_doubt(self, doubt: float, threads: Threads) -> Self:
        """Return the set in which only the cells whose priors have so much doubt are trained on."""

        def narrow(patch: Patch) -> Patch:
            assert patch.prior is not None
            return replace(patch, weights=patch.weights * (doubt_of(patch.prior) >= doubt))

        if not doubt:
            return self
        patches = threads.map(narrow, self.patches)
        return replace(self, patches=tuple(p for p in patches if p.weights.any()) or self.patches)

    def with_priors(self, priors: Priors, threads: Threads) -> Self:
        """Return the set whose context planes show ``priors``; this one's planes then do too."""

        def show(patch: Patch, prior: NDArray[np.float32]) -> Patch:
            if self._shown.get(id(patch.integrals.sums)) is not prior:
                self.featurizer.show_prior(prior, patch.integrals)
                self._shown[id(patch.integrals.sums)] = prior
            return replace(patch, prior=prior)

        shown = threads.map(lambda pair: show(*pair), zip(self.patches, priors, strict=False))
        return replace(self, patches=tuple(shown)) if priors else self

    def apply(self, unary: Unary, priors: Priors, threads: Threads) -> Priors:
        """Return the energies of a unary model on top of ``priors``."""
        if self.featurizer.reads_context(unary.tests):
            self.with_priors(priors, threads)
        pairs = zip_longest(self.patches, priors)
        return threads.map(lambda pair: unary.apply(pair[0].integrals, pair[1]), pairs)


def read_patches(
    inputs: Inputs, featurizer: Featurizer, plan: Plan, n_spare: int, compute: Compute, run: Run
) -> tuple[Featurizer, tuple[Patch, ...]]:
    """Read the planned tiles, with room for ``n_spare`` more planes, and deal them into folds."""
    channels, classes = featurizer.channels, inputs.summary.classes
    # A power of two, which brings weights on any scale into float32 and rounds none.
    unit = 2.0 ** round(np.log2(inputs.summary.counts.sum()))

    def read(task: tuple[int, list[Tile]]) -> list[Patch]:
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
                given = featurizer.believed_energies(crop)
                one_fold = np.broadcast_to(np.int8(0), labels.shape)
                patch = Patch(index, tile, integrals, labels, weights, one_fold, given)
                found.append(patch)
        return found

    tasks = []
    for index, group in groupby(plan, key=lambda entry: entry[0]):
        tiles = [tile for _, tile in group]
        tasks += [(index, tiles[start : start + 4]) for start in range(0, len(tiles), 4)]
    groups = run.progress.track(run.threads.imap(read, tasks), len(tasks), "reading images")
    patches = [patch for group in groups for patch in group]
    if not patches:
        raise ValueError(NO_DATA)
    mean = sum(patch.weights.sum(dtype=float) for patch in patches) / count_cells(patches)
    folds = assign_folds(patches, inputs.n_classes, inputs.situation.style, run.restarted().rng)
    dealt = (
        replace(patch, weights=np.asarray(patch.weights / mean, np.float32), folds=own)
        for patch, own in zip(patches, folds, strict=True)
    )
    return featurizer, tuple(dealt)
