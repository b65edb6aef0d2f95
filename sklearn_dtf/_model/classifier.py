"""A scikit-learn classifier that reads the responses of a fixed set of tests."""

import threading
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._features.integral_features import IntegralFeatures
from .._features.map_source import MapSource
from .._features.split_tests import Proposer, Tests, box_tests, check_tests, reach_of
from .._images.image import Crop
from .._utils.threads import SERIAL, Threads
from .featurizer import Featurizer
from .fitted_field import Known
from .labelling import hold
from .upsampling import Upsampler

N_DRAWN = 180
CELLS_PER_CALL = 32_768

_ONE_AT_A_TIME = threading.RLock()
"""A classifier need not be safe in threads. The features are still computed on all of them."""


def fixed_tests(proposer: Proposer, rng: np.random.Generator) -> Tests:
    """Return every feature map at the cell and over a small box, and random tests."""
    maps = np.arange(len(proposer.map_odds))
    halves = np.floor(min(proposer.reach, 2) / proposer.cell_size)
    tests = [box_tests(maps), box_tests(maps, 0, halves), proposer.draw(N_DRAWN, rng)]
    return np.unique(np.concatenate(tests), axis=0)


def all_probabilities(
    estimator: Any, rows: NDArray[Any], columns: NDArray[np.integer], n_classes: int
) -> NDArray[np.float32]:
    """Return a column for every class; the estimator has seen only those in ``columns``."""
    probabilities = np.zeros((len(rows), n_classes), np.float32)
    # A forest's own threads race on the warning filters and can empty them, after which
    # scikit-learn warns for every tree. This gives them a copy to race on.
    with _ONE_AT_A_TIME, warnings.catch_warnings():
        probabilities[:, columns] = estimator.predict_proba(rows)[:, : len(columns)]
    return probabilities


@dataclass(frozen=True)
class FixedTests:
    featurizer: Featurizer
    tests: NDArray[np.int32]
    upsampler: Upsampler

    def check(self) -> None:
        self.featurizer.check()
        check_tests(self.tests, self.featurizer.n_maps)
        self.upsampler.check()


@dataclass(frozen=True)
class ClassifierLabeller:
    model: FixedTests
    estimator: Any
    n_classes: int
    source: MapSource | None

    @property
    def featurizer(self) -> Featurizer:
        return self.model.featurizer

    @property
    def upsampler(self) -> Upsampler:
        return self.model.upsampler

    @property
    def margin(self) -> NDArray[np.int64]:
        return self.featurizer.margin(reach_of(self.model.tests), self.source)

    def on_lattice(
        self, integrals: IntegralFeatures, threads: Threads = SERIAL
    ) -> NDArray[np.float32]:
        cells = np.ascontiguousarray(np.indices(integrals.shape, np.int32).reshape(3, -1).T)

        def predict(start: int) -> NDArray[np.float32]:
            responses = integrals.respond(self.model.tests, cells[start : start + CELLS_PER_CALL])
            rows, columns = np.ascontiguousarray(responses.T), self.estimator.classes_
            return all_probabilities(self.estimator, rows, columns, self.n_classes)

        parts = threads.map(predict, range(0, len(cells), CELLS_PER_CALL))
        return np.concatenate(parts).reshape(*integrals.shape, -1)

    def marginals(self, crop: Crop, known: Known, threads: Threads) -> NDArray[np.float32]:
        view = self.featurizer.view(crop, self.source, threads)
        cells, step = self.on_lattice(view.integrals, threads), self.featurizer.channels.step
        return hold(self.upsampler(cells, view.components, view.integrals.valid, step), known)

    def labels(self, crop: Crop, known: Known, threads: Threads) -> NDArray[np.integer]:
        return self.marginals(crop, known, threads).argmax(axis=-1)
