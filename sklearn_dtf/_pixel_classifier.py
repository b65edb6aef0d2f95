"""Any scikit-learn classifier, on the field's features and with its interface."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import has_fit_parameter

from ._estimator import PixelEstimator
from ._features.image_features import ImageFeatures
from ._fit.crops import read_preview
from ._fit.folds import folds_of_rows
from ._fit.outcome import by_image
from ._fit.settings import choose_layout
from ._images.image import whole
from ._images.table import read_rows, read_table
from ._model.classifier import ClassifierLabeller, FixedTests, all_probabilities, fixed_tests
from ._model.jobs import check_out
from ._model.out_of_fold import HeldOutImages
from ._model.upsampling import Upsampler
from ._persistence.state import from_plain, require, to_plain
from ._utils.labels import encode_labels
from ._utils.params import check_classifier
from ._utils.threads import SERIAL, Threads

DEFAULT_SAMPLES = 100_000


class PixelClassifier(MetaEstimatorMixin, PixelEstimator):
    """Labels each pixel alone, with any scikit-learn classifier.

    It has the interface and the features of :class:`DecisionTreeField`, so the two swap places in
    a pipeline or a grid. A table is passed to the classifier as it is.

    Parameters
    ----------
    estimator : classifier
        It must have ``predict_proba``. It is cloned, and takes this ``random_state`` if it has
        none of its own. It is called from one thread at a time, so to predict on several, set its
        own ``n_jobs``.
    features : "pretrained", ImageFeatures or None, default=None
        As in :class:`DecisionTreeField`. The classifier gets about 300 box means and differences.
    stride : int or "auto", default="auto"
        The side, in pixels, of the blocks that it labels. Results have the image's resolution.
    max_samples : int or float, default=None
        The number, or share, of labelled blocks that it is trained on; by default 100,000.
    classes, ignore_label, spatial_ndim, channel_axis, n_jobs, random_state, verbose
        As in :class:`DecisionTreeField`.

    Attributes
    ----------
    estimator_ : classifier
        The fitted clone. Its classes are indices into ``classes_``.
    classes_, features_, stride_, spatial_ndim_, n_features_in_, feature_names_in_
        As in :class:`DecisionTreeField`.

    Examples
    --------
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> from sklearn_dtf import PixelClassifier
    >>> from sklearn_dtf.datasets import make_shapes
    >>> X, y = make_shapes(4, shape=(32, 32), random_state=0)
    >>> forest = PixelClassifier(RandomForestClassifier(10), random_state=0).fit(X, y)
    >>> forest.predict(X).shape
    (4, 32, 32)
    """

    _saved_as = "classifier"

    def __init__(
        self,
        estimator: Any,
        *,
        features: ImageFeatures | str | None = None,
        stride: int | str = "auto",
        max_samples: float | None = None,
        classes: Any = None,
        ignore_label: Any = None,
        spatial_ndim: int | str = "auto",
        channel_axis: int = -1,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.features = features
        self.stride = stride
        self.max_samples = max_samples
        self.classes = classes
        self.ignore_label = ignore_label
        self.spatial_ndim = spatial_ndim
        self.channel_axis = channel_axis
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def predict_proba(self, X: Any, *, known: Any = None, out: Any = None) -> Any:
        """Return each pixel's probability of each class; see :class:`DecisionTreeField`."""
        if self._saved("model") is not None or self.spatial_ndim_:
            return super().predict_proba(X, known=known, out=out)
        rows = read_table(self, X, reset=False)
        return _into(out, self._hold_rows(self._on_rows(self.estimator_, rows), known))

    def predict(self, X: Any, *, known: Any = None, out: Any = None) -> Any:
        """Return one label map for each image; see :class:`DecisionTreeField`."""
        if self._saved("model") is not None or self.spatial_ndim_:
            return super().predict(X, known=known, out=out)
        return _into(out, self.classes_[self.predict_proba(X, known=known).argmax(axis=1)])

    def _check_params(self) -> None:
        super()._check_params()
        check_classifier("estimator", self.estimator)

    def _fit_clone(
        self, rows: NDArray[Any], labels: NDArray[np.int32], weights: NDArray[Any], seed: int
    ) -> Any:
        if isinstance(self.estimator, FrozenEstimator):
            if self.spatial_ndim_:
                raise ValueError(
                    f"{self.estimator!r} was not fitted on the features that it would get here. "
                    "Pass it unfitted, or freeze a fitted PixelClassifier or DecisionTreeField. "
                    "Its probabilities can also be refined with init='precomputed'."
                )
            return self.estimator
        if (labels == labels[0]).all():
            return DummyClassifier().fit(rows, labels)  # Many classifiers refuse a single class.
        estimator = seeded(clone(self.estimator), seed)
        if np.allclose(weights, 1):
            return estimator.fit(rows, labels)
        if not has_fit_parameter(estimator, "sample_weight"):
            raise ValueError(f"{estimator!r} takes no sample_weight; leave it out, or use another.")
        return estimator.fit(rows, labels, sample_weight=weights)

    def _on_rows(self, estimator: Any, rows: NDArray[Any]) -> NDArray[np.float32]:
        columns = np.asarray(estimator.classes_)
        if isinstance(estimator, FrozenEstimator):
            # It was fitted on the user's labels, and not on their indices.
            every = np.ones(len(columns), bool)
            columns = encode_labels(columns, every, self.classes_, "The frozen estimator")
        return all_probabilities(estimator, rows, columns, len(self.classes_))

    def _fit_table(self, X: Any, y: Any, sample_weight: Any, held_out: bool) -> Any:
        rows, labels, weights = read_rows(self, X, y, sample_weight)
        run = self._new_run(SERIAL)
        inputs = self._inputs([rows], [labels], [weights], SERIAL)
        indices = inputs.targets[0].indices(whole((1, 1, len(rows))), self.classes_).ravel()
        seed, used = int(run.rng.integers(2**31)), (indices >= 0) & (weights > 0)
        self.estimator_ = self._fit_clone(rows[used], indices[used], weights[used], seed)
        self.stride_ = 1
        self._save(None, model=None)
        if not held_out:
            return None
        probabilities = self._on_rows(self.estimator_, rows)
        folds = folds_of_rows(indices, run.rng)
        for fold in np.unique(folds[used]):
            train, test = used & (folds != fold), used & (folds == fold)
            if train.any():
                estimator = self._fit_clone(rows[train], indices[train], weights[train], seed)
                probabilities[test] = self._on_rows(estimator, rows[test])
        return probabilities

    def _fit_images(
        self, X: Any, y: Any, sample_weight: Any, held_out: bool
    ) -> HeldOutImages | None:
        stride = None if isinstance(self.stride, str) else self.stride
        max_samples = self.max_samples or DEFAULT_SAMPLES
        with Threads(self.n_jobs) as threads:
            inputs = self._inputs(X, y, sample_weight, threads)
            run, preview = self._new_run(threads), read_preview(inputs)
            layout = choose_layout(inputs, preview, stride, max_samples, context=False)
            data, source = self._load(inputs, layout, preview, run)
        run = replace(run, threads=SERIAL)
        sample = data.draw(data.n_samples, run.rng)
        tests = fixed_tests(data.proposer(), run.rng)
        rows = sample.sites.responses(tests)
        seed, model = int(run.rng.integers(2**31)), FixedTests(data.featurizer, tests, Upsampler())

        def fit(without: int | None) -> ClassifierLabeller:
            used = (sample.folds != without) | (sample.folds == without).all()
            estimator = self._fit_clone(rows[used], sample.labels[used], sample.weights[used], seed)
            return ClassifierLabeller(model, estimator, data.n_classes, None)

        run.progress.say(f"fitting {self.estimator!r} on {rows.shape[0]} cells")
        whole_fit = fit(None)
        self.estimator_, self.stride_ = whole_fit.estimator, layout.stride
        self._save(source, model=to_plain(model))
        self._save_conventions(inputs.images)
        if not held_out:
            return None
        members = {
            f: fit(f) for f in run.progress.track(data.folds, len(data.folds), "held-out fits")
        }

        def marginals(index: int) -> NDArray[np.float32]:
            crop = data.crops[index]
            return crop.out_of_fold(lambda f: members.get(f, whole_fit).on_lattice(crop.integrals))

        return inputs.images, by_image(data, marginals, self._labeller(), len(inputs.images), run)

    def _labeller(self) -> ClassifierLabeller:
        model = from_plain(FixedTests, self._saved("model"))
        model.check()
        self._check_lattice(model.featurizer.channels)
        n_tests = len(model.tests)
        require(getattr(self.estimator_, "n_features_in_", n_tests) == n_tests, "a test is missing")
        require(len(self.classes_) > self.estimator_.classes_.max(), "its classes do not match")
        return ClassifierLabeller(model, self.estimator_, len(self.classes_), self._source())


def seeded(estimator: Any, seed: int) -> Any:
    """Give ``seed`` to the estimator, and to those inside it, that have no ``random_state``."""
    params = estimator.get_params()
    unset = [
        name
        for name, value in params.items()
        if name.split("__")[-1] == "random_state" and value is None
    ]
    return estimator.set_params(**dict.fromkeys(unset, seed))


def _into(out: Any, values: NDArray[Any]) -> Any:
    if out is None:
        return values
    check_out(out, values.shape, values, "the table")
    out[...] = values
    return out
