"""The log loss of the marginals after a few steps of inference (Domke, PAMI 2013)."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .._images.image import Window
from .._inference.energies import ABSENT, Energies, Factors, mean_log_loss
from .._inference.methods import METHODS
from .._model.factors import confine
from .._model.fitted_field import Inference
from .._model.lattice import UNIT_STEP, blocks
from .._trees.forest import Forest
from .._utils.progress import Run
from .._utils.threads import Threads
from .crops import TrainingCrop
from .optimize import Vector, descend, minimize

WINDOW_CELLS = 8000
"""Inference runs on windows of this size, so that one batch sees several images."""
FULL_BATCH_CELLS, FULL_BATCH_ITERATIONS = 50_000, 30
"""Up to so many cells, the loss is minimised by L-BFGS, and beyond that by Adam."""
BATCH_CELLS = 10_000
N_STEPS = 200
RATE, MAX_RATE = 0.05, 0.01
"""Adam's step is this share of a weight's prior deviation, up to a limit."""
SUMMED_WEIGHTS = 48
"""Adam moves all weights alike, so where more than these add up in a cell, its steps shrink."""
POTTS_SIGMA = 10.0
"""A node's reward for equal labels is shared by all classes, so its prior is so much wider."""
BIAS_SIGMA = 10.0
"""Over the root of the cells' weight. It is tight, as the unary model has seen far more images."""
SCALE_SIGMA = 4.0
"""Likewise, of the log of the unary scale. Where held-out energies are poor, the loss would
otherwise be lowest with hardly any of them and much smoothing, which erases the small classes."""
TYPICAL_CURVATURE = 0.3
MAX_LOG_SCALE = 5


@dataclass(frozen=True)
class LabelledEnergies:
    """The energies, labels and weights of a small window, on which inference runs in a fit."""

    energies: Energies
    labels: NDArray[np.int32]
    weights: NDArray[np.float32]
    fold: int = 0
    """That of its first cell."""

    @classmethod
    def cut(
        cls, energies: Energies, crop: TrainingCrop, weights: NDArray[np.float32], window: Window
    ) -> Self:
        """Return a window of a crop, without the factors that reach out of it."""
        inside = np.ones(crop.labels[window].shape, bool)
        factors = tuple(
            Factors(kind.scope, confine(kind.leaves[window], kind.scope, inside), kind.tables)
            for kind in energies.factors
        )
        return cls(
            Energies(energies.unary[window].copy(), factors),
            crop.labels[window].copy(),
            weights[window].copy(),
            int(crop.folds[window].flat[0]),
        )


def choose_windows(
    weights: Sequence[NDArray[np.float32]], max_cells: int, rng: np.random.Generator
) -> dict[int, list[Window]]:
    """Return windows with weight in them, by crop, spread over as many crops as possible."""
    found = []
    for index, of_crop in enumerate(weights):
        windows = blocks(of_crop.shape, UNIT_STEP, WINDOW_CELLS)
        windows = [window for window in windows if of_crop[window].any()]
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
    windows: Sequence[LabelledEnergies], inference: Inference, threads: Threads
) -> float:
    """Return the mean log loss of the marginals that inference gives on the windows."""

    def labelled_cells(window: LabelledEnergies) -> tuple[NDArray[np.generic], ...]:
        (marginals, _), used = inference.run(window.energies), window.weights > 0
        return marginals[used], window.labels[used], window.weights[used]

    parts = threads.map(labelled_cells, windows)
    return mean_log_loss(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True)
class Weights:
    """The factors' tables, which go with the unary energies ``scale * energies + bias``."""

    scale: float
    bias: NDArray[np.float32]
    tables: list[NDArray[np.float32]]

    def applied_to(self, window: LabelledEnergies) -> LabelledEnergies:
        unary = np.float32(self.scale) * window.energies.unary + self.bias
        pairs = zip(window.energies.factors, self.tables, strict=True)
        factors = tuple(replace(kind, tables=tables) for kind, tables in pairs)
        return replace(window, energies=Energies(unary, factors))


class MarginalLoss:
    """The log loss of the marginals after a fixed number of inference steps.

    The parameters are the log of the unary scale, one bias for each class, and for each tree node
    one Potts weight and an ``(n_classes, n_classes)`` table.
    """

    def __init__(
        self,
        windows: Sequence[LabelledEnergies],
        trees: Sequence[Forest],
        inference: Inference,
        threads: Threads,
    ) -> None:
        self._windows, self._inference, self._threads = windows, inference, threads
        self._n_classes = n_classes = windows[0].energies.unary.shape[-1]
        self._tree_ends = np.cumsum([len(tree) for tree in trees], dtype=int)
        self._paths = Forest.join(trees).paths() if trees else np.zeros((0, 0))
        self._equal = np.eye(n_classes).ravel()

        # A weight's curvature is about in proportion to the cells that it acts on.
        by_class, by_leaf = np.zeros(n_classes), [np.zeros(len(tree)) for tree in trees]
        for window in windows:
            used = window.weights > 0
            by_class += np.bincount(window.labels[used], window.weights[used], n_classes)
            for counts, kind in zip(by_leaf, window.energies.factors, strict=True):
                present = kind.leaves != ABSENT
                counts += np.bincount(kind.leaves[present], window.weights[present], len(counts))
        self.total = float(by_class.sum())
        shares = (by_class + 1) / (by_class + 1).sum()
        by_node = self._paths.T @ np.concatenate([[], *by_leaf])
        by_pair = (np.outer(shares, shares) + np.diag(shares)).ravel()
        by_weight = np.outer(by_node, np.r_[1, by_pair]).ravel()
        self.curvature = TYPICAL_CURVATURE * np.r_[2 * self.total, by_class, by_weight]

    def fit(self, sigma: float, class_share: float, run: Run) -> Weights:
        """Return the best weights under a prior of deviation ``sigma``.

        ``class_share`` narrows the prior of the weights that tell classes apart. The cells of one
        image err together, so seeing many images matters more than converging on a few.
        """
        n_classes = self._n_classes
        of_node = sigma * np.r_[POTTS_SIGMA, np.full(n_classes**2, class_share)]
        of_bias = np.full(n_classes, min(BIAS_SIGMA * class_share / np.sqrt(self.total), 1))
        of_scale = min(SCALE_SIGMA / np.sqrt(self.total), 1)
        sigmas = np.r_[of_scale, of_bias, np.tile(of_node, self._paths.shape[0])]
        n_cells = sum(window.labels.size for window in self._windows)
        if n_cells <= FULL_BATCH_CELLS or not len(self._tree_ends):
            return self.unpack(minimize(self, sigmas, None, FULL_BATCH_ITERATIONS, run.progress))

        path_lengths = np.split(self._paths.sum(axis=1), self._tree_ends[:-1])
        n_summed = sum(lengths.max() for lengths in path_lengths)
        rates = np.minimum(RATE * sigmas, MAX_RATE) * min(SUMMED_WEIGHTS / n_summed, 1)
        rates[0] = MAX_RATE
        estimators, start = self._estimators(n_cells, run.rng), np.zeros(len(sigmas))
        return self.unpack(descend(estimators, N_STEPS, sigmas, start, rates, run.progress))

    def unpack(self, vector: Vector) -> Weights:
        n_classes = self._n_classes
        nodes = vector[1 + n_classes :].reshape(-1, 1 + n_classes**2)
        tables = self._paths @ (nodes[:, 1:] - nodes[:, :1] * self._equal)
        tables = tables.astype(np.float32).reshape(-1, n_classes, n_classes)
        scale = np.exp(vector[0].clip(-MAX_LOG_SCALE, MAX_LOG_SCALE))
        bias = np.asarray(vector[1 : 1 + n_classes], np.float32)
        return Weights(float(scale), bias, np.split(tables, self._tree_ends)[:-1])

    def __call__(self, vector: Vector) -> tuple[float, Vector]:
        """Return the loss, summed over all windows, and its gradient."""
        on_window = partial(self._on_window, self.unpack(vector))
        return self._sum(self._threads.imap(on_window, self._windows))

    def _estimators(
        self, n_cells: int, rng: np.random.Generator
    ) -> Iterator[Callable[[Vector], Callable[[], Vector]]]:
        """Yield for ever what estimates the gradient on a few windows, as `descend` takes it."""
        n_windows = len(self._windows)
        # Pairs keep two threads busy.
        n_pairs = max(round(BATCH_CELLS * n_windows / n_cells / 2), 1)
        size = min(2 * n_pairs, n_windows)

        def estimate(batch: NDArray[np.intp], vector: Vector) -> Callable[[], Vector]:
            on_window = partial(self._on_window, self.unpack(vector))
            parts = self._threads.start(on_window, [self._windows[index] for index in batch])
            return lambda: n_windows / size * self._sum(parts)[1]

        while True:
            order = rng.permutation(n_windows)[n_windows % size :]
            yield from (partial(estimate, batch) for batch in order.reshape(-1, size))

    def _on_window(self, weights: Weights, window: LabelledEnergies) -> tuple[float, Vector]:
        """Return the loss, and its gradient by the log of the scale, the bias and the tables."""
        loss_of = METHODS[self._inference.method].loss
        assert loss_of is not None
        energies = weights.applied_to(window).energies
        loss, by_unary, by_tables = loss_of(
            energies, self._inference.n_steps, window.labels, window.weights
        )
        by_scale = weights.scale * np.einsum("dhwk,dhwk->", by_unary, window.energies.unary)
        parts = [[by_scale], np.einsum("dhwk->k", by_unary), *map(np.ravel, by_tables)]
        return loss, np.concatenate(parts, dtype=np.float64)

    def _sum(self, parts: Iterable[tuple[float, Vector]]) -> tuple[float, Vector]:
        """Add up the windows' results, and turn gradients by tables into those by the nodes."""
        total, gradient = 0.0, np.zeros(1)
        for loss, of_window in parts:
            total += loss
            gradient = gradient + of_window
        by_unary, by_tables = np.split(gradient, [1 + self._n_classes])
        by_nodes = self._paths.T @ by_tables.reshape(-1, self._n_classes**2)
        by_potts = -by_nodes @ self._equal
        return total, np.r_[by_unary, np.column_stack([by_potts, by_nodes]).ravel()]
