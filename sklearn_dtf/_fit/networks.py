"""Two learners of unary energies: a linear model, and a perceptron that sees the context."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import repeat

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._features.extracted import MapHead, Projection
from .._features.principal import deviation_of
from .._features.split_tests import Tests, box_tests
from .._model.unary import Head, Unary
from .._utils.progress import Run
from .._utils.threads import one_blas_thread
from .network_loss import NetworkLoss, Whitening
from .optimize import Vector, descend, minimize
from .settings import fisher_ratios
from .training_set import VALIDATION_CELLS, Fold, Sample, TrainingSet

LINEAR_ITERATIONS = 25
BIAS_SIGMA = 10.0
DECISIVE_RATIO = 6
"""A colour whose Fisher ratio is above this parts the classes by itself."""
DECISIVE_SCALE = 30
"""Its prior is so much wider. Otherwise the many filters that see only contrast would outvote it,
and a frame that objects fill would come out as ground."""

N_UNITS = 48
BATCH_SIZE = 512
LEARNING_RATE = 0.01
PERCEPTRON_L2 = 0.0025
CELLS_PER_STEP = 150
"""The perceptron takes one step for so many cells that it may see, within these limits."""
MIN_STEPS, MAX_STEPS = 50, 1200
N_EPOCHS = 4
DRIFT = 1.5
"""Each row is moved by so many times what the training images differ by. Otherwise the perceptron
would tell those few images apart, and fail on the next."""
CONTEXT_RADII = (2, 6, 16)
"""In cells. The perceptron reads the means of the marginals over such boxes, and half its reach."""


def filter_scales(
    data: TrainingSet, sample: Sample, relevance: float, colour_scale: float
) -> Vector:
    """Return the deviation of the linear model's prior on each filter, relative to the others.

    Its variance grows by ``relevance`` times the filter's Fisher ratio, so that a few filters that
    part the classes outweigh the many that do so by chance. Colours get ``colour_scale``.
    """
    channels = data.featurizer.channels
    responses = sample.sites.responses(box_tests(np.arange(len(channels.knots))))
    ratios = fisher_ratios(responses, sample.labels)
    scales = np.sqrt(1 + relevance * ratios)
    scales /= np.sqrt(np.mean(np.square(scales)))
    colours = channels.colour_maps
    scales[colours] *= colour_scale * np.where(ratios[colours] > DECISIVE_RATIO, DECISIVE_SCALE, 1)
    return scales


class LinearModel:
    """A logistic regression on the filters at a cell, and on an extractor's features there.

    ``scales`` come from `filter_scales`, and a filter with 0 is not read. The features are
    standardised once, on the first ``sample``, for all fits.
    """

    def __init__(self, sample: Sample, scales: Vector) -> None:
        self.filters = np.flatnonzero(scales)
        features = self._features(sample)
        of_extracted = deviation_of(features[:, len(self.filters) :]) * np.sqrt(len(self.filters))
        self._whitening = Whitening(features, np.r_[scales[self.filters], of_extracted])

    def fit(self, sample: Sample, l2: float, robustness: float = 0.0) -> Unary:
        """Return the model that adds to the sample's raw predictions.

        ``l2`` is the penalty against the mean loss, if the filters together have a variance of 1,
        as each block of an extractor's features has.
        """
        whitening, n_filters = self._whitening, len(self.filters)
        features, offsets = whitening.transform(self._features(sample)), sample.initial_energies()
        loss = NetworkLoss(features, offsets, sample.labels, sample.weights, robustness)
        sigma = 1 / np.sqrt(l2 * n_filters * len(sample))
        sigmas = np.repeat(np.r_[BIAS_SIGMA, sigma * whitening.deviations], sample.n_classes)
        layer, no_units = loss.layers(minimize(loss, sigmas, None, LINEAR_ITERATIONS))

        on_filters, on_extracted = np.split(whitening.undo(layer), [1 + n_filters])
        head, map_head = _head(box_tests(self.filters), on_filters, no_units), None
        if len(on_extracted):
            map_head = MapHead(Projection(on_extracted.copy(), np.zeros_like(layer[0])), no_units)
        return Unary.without_trees(1.0, sample.bias(), head, map_head)

    def _features(self, sample: Sample) -> NDArray[np.float32]:
        responses = sample.sites.responses(box_tests(self.filters))
        if sample.sites.integrals[0].extracted is None:
            return responses
        return np.hstack([responses, sample.sites.extracted()])


def fit_perceptron(data: TrainingSet, without: Fold, run: Run) -> Unary:
    """Return a network of one hidden layer, which adds to the raw predictions of ``data``.

    It reads the feature maps at a cell, and the means of the marginals so far around it.
    """
    n_seen = min(data.n_cells, data.n_samples)
    n_steps = int(np.clip(n_seen / CELLS_PER_STEP, MIN_STEPS, MAX_STEPS))
    sample = data.uncertain().draw(n_steps * BATCH_SIZE // N_EPOCHS, run.rng, without)
    tests = _tests_with_context(data)
    features = sample.sites.responses(tests, run.threads)
    whitening = Whitening(features)
    whitened = whitening.transform(features)
    loss = NetworkLoss(whitened, sample.initial_energies(), sample.labels, sample.weights)
    first, second = loss.layers(_descend(loss, sample.sites.crop, n_steps, run.rng))
    unary = Unary.without_trees(1.0, sample.bias(), _head(tests, whitening.undo(first), second))
    return replace(unary, least_uncertainty=data.least_uncertainty)


def _tests_with_context(data: TrainingSet) -> Tests:
    featurizer, reach = data.featurizer, data.layout.reach
    if featurizer.context is None or not data.raw:
        return box_tests(np.arange(featurizer.first_context))
    marginals = featurizer.first_context + np.arange(featurizer.context.n_shown)
    radii = {min(radius, reach) for radius in (*CONTEXT_RADII, reach // 2)} - {0}
    cell_size = featurizer.channels.cell_size
    boxes = [box_tests(marginals, 0, radius // cell_size) for radius in sorted(radii)]
    return np.concatenate([box_tests(np.arange(featurizer.n_maps)), *boxes])


def _descend(
    loss: NetworkLoss, crops: NDArray[np.intp], n_steps: int, rng: np.random.Generator
) -> Vector:
    """Return the perceptron's weights after so many steps, each on a random batch of the rows."""
    (n_rows, width), n_classes = loss.features.shape, loss.offsets.shape[1]
    first = rng.normal(0, 1 / np.sqrt(width), (width, n_classes + N_UNITS))
    first[:, :n_classes] = 0
    second = rng.normal(0, 1 / N_UNITS, (N_UNITS, n_classes))
    start = np.r_[first.ravel(), second.ravel()]
    differences = _crop_differences(loss, crops)
    drifts = rng.normal(0, DRIFT, (2 * BATCH_SIZE, len(differences))) @ differences
    drifts = drifts.astype(np.float32)

    def estimate(weights: Vector) -> Callable[[], Vector]:
        batch = loss.take(rng.integers(n_rows, size=BATCH_SIZE))
        batch.features[:] += drifts[rng.integers(BATCH_SIZE) :][:BATCH_SIZE]
        _, gradient = batch(weights)
        return partial(np.divide, gradient, BATCH_SIZE)

    sigmas = np.full(len(start), 1 / np.sqrt(PERCEPTRON_L2))
    with one_blas_thread():  # The matrices are so small that threads would wait for each other.
        return descend(repeat(estimate), n_steps, sigmas, start, LEARNING_RATE)


def _crop_differences(loss: NetworkLoss, crops: NDArray[np.intp]) -> NDArray[np.floating]:
    """Return how each crop's classes differ from those of all, times the root of its share."""
    rows = np.arange(0, len(crops), len(crops) // VALIDATION_CELLS + 1)
    features, labels, crops = loss.features[rows], loss.labels[rows], crops[rows]
    features -= _group_means(features, labels)[labels]
    return _group_means(features, crops) * np.sqrt(np.bincount(crops) / len(rows))[:, None]


def _group_means(rows: NDArray[np.float32], groups: NDArray[np.integer]) -> NDArray[np.float32]:
    shares = np.asarray(1 / np.bincount(groups)[groups], np.float32)
    return sparse.csr_array((shares, (groups, np.arange(len(groups))))) @ rows


def _head(tests: Tests, first: NDArray[np.float32], second: NDArray[np.float32]) -> Head:
    """Return a network's two layers in the form that a model saves."""
    direct, hidden = np.split(first.T, [second.shape[1]])
    return Head(tests, np.ascontiguousarray(hidden), np.hstack([direct, second.T]).copy())
