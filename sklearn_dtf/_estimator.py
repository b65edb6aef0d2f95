"""What ``DecisionTreeField`` and ``PixelClassifier`` share: their data, and the way out."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from ._data.image import Crop
from ._data.images import Images
from ._data.labels import check_classes
from ._data.params import check_count_or_share, check_int
from ._data.state import FORMAT, check_format, require
from ._data.table import is_table, read_table
from ._data.targets import Targets
from ._features.image_features import check_features
from ._learning.data import Source
from ._learning.survey import survey_labels
from ._model.batches import Job
from ._model.field import Known
from ._model.labelling import Labeller
from ._model.tiling import Compute, Tiler
from ._runtime.progress import Progress
from ._runtime.threads import Threads
from .metrics import pixel_accuracy_score


@dataclass(frozen=True)
class Decode:
    """Gives the user's labels in place of class indices."""

    labeller: Labeller
    classes: NDArray[Any]

    def __call__(self, crop: Crop, known: Known, threads: Threads) -> NDArray[Any]:
        return self.classes[self.labeller.labels(crop, known, threads)]


class PixelEstimator(ClassifierMixin, TransformerMixin, BaseEstimator, ABC):
    features: Any
    stride: Any
    max_samples: Any
    classes: Any
    ignore_label: Any
    spatial_ndim: Any
    channel_axis: int
    n_jobs: int | None
    random_state: Any
    verbose: int
    classes_: NDArray[Any]
    spatial_ndim_: int
    n_features_in_: int
    _state: dict[str, Any]

    @abstractmethod
    def _fit_images(self, X: Any, y: Any, sample_weight: Any, held_out: bool) -> list[Compute]:
        """Fit; with ``held_out``, return what gives each image's held-out marginals."""

    @abstractmethod
    def _fit_table(self, X: Any, y: Any, sample_weight: Any, held_out: bool) -> Any:
        """Fit; with ``held_out``, return the rows' held-out probabilities."""

    @abstractmethod
    def _labeller(self) -> Labeller:
        """Return the fitted model, checked."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from labelled images.

        Parameters
        ----------
        X : list, array or lazy sequence of images
            Each of shape ``(height, width)`` or ``(height, width, n_channels)``; masked pixels
            have no data. Or a table of shape ``(n_rows, n_columns)``.
        y : list, array or lazy sequence of label maps
            One of shape ``(height, width)`` for each image; masked pixels are unlabelled. For a
            table, one label for each row.
        sample_weight : sequence, default=None
            One number, or one map, for each image.

        Returns
        -------
        self
        """
        self._fit_safely(X, y, sample_weight, False, None)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, known: Any = None
    ) -> Any:
        """Fit, and return held-out marginals.

        Each pixel's marginals come from trees that have not seen its image, or its region if
        there are few images. The next step of a pipeline thus sees what it will see on new
        images, and the result differs from ``fit(X, y).transform(X)``.

        Parameters
        ----------
        X, y, sample_weight
            As in :meth:`fit`.
        known : sequence of masked label maps, default=None
            Pixels whose marginals are made certain.

        Returns
        -------
        marginals
            As from :meth:`predict_proba`.
        """
        return self._fit_safely(X, y, sample_weight, True, known)

    def predict_proba(self, X: Any, *, known: Any = None, out: Any = None) -> Any:
        """Return each pixel's probability of each class.

        Parameters
        ----------
        X : list, array or lazy sequence of images
            Large images are read and labelled tile by tile.
        known : sequence of masked label maps, default=None
            The pixels that are not masked are held fixed, and come back exactly.
        out : sequence of arrays, default=None
            One array for each image, such as a memory map, to write the result to.

        Returns
        -------
        marginals : list, array or lazy sequence, like ``X``
            For each image, float32 of shape ``(height, width, n_classes)``, with columns in the
            order of ``classes_``; masked where the image is. A Dask array gives a Dask array.
        """
        labeller = self._labeller()
        return self._run(X, known, out, labeller, labeller.marginals)

    def transform(self, X: Any, *, known: Any = None) -> Any:
        """Return the marginals, as :meth:`predict_proba` does, for the next step of a pipeline."""
        return self.predict_proba(X, known=known)

    def predict(self, X: Any, *, known: Any = None, out: Any = None) -> Any:
        """Return one label map for each image.

        Parameters
        ----------
        X, known, out
            As in :meth:`predict_proba`.

        Returns
        -------
        labels : list or array
            For each image, labels from ``classes_`` of shape ``(height, width)``.
        """
        labeller = self._labeller()
        return self._run(X, known, out, labeller, Decode(labeller, self.classes_))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of the labelled pixels of ``y`` that :meth:`predict` gets right."""
        return pixel_accuracy_score(
            y, self.predict(X), ignore_label=self.ignore_label, sample_weight=sample_weight
        )

    def _check_params(self) -> None:
        check_features(self.features)
        check_int("stride", self.stride, 1, 64, also=["auto"])
        check_int("spatial_ndim", self.spatial_ndim, 1, 3, also=["auto"])
        check_int("channel_axis", self.channel_axis, -4, 3)
        check_int("n_jobs", self.n_jobs, -(2**16), also=[None])
        check_int("verbose", self.verbose, 0, also=[True, False])
        check_count_or_share("max_samples", self.max_samples, [None])

    def _fit_safely(self, X: Any, y: Any, sample_weight: Any, held_out: bool, known: Any) -> Any:
        """Fit a copy and take over its state at the end, so that a failure changes nothing."""
        self._check_params()
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        fresh = copy.copy(self)
        vars(fresh).pop("feature_names_in_", None)
        if self.spatial_ndim == "auto" and is_table(X, y):
            fresh.spatial_ndim_ = 0
            result = fresh._fit_table(X, y, sample_weight, held_out)
        else:
            fresh.spatial_ndim_ = 2 if self.spatial_ndim == "auto" else int(self.spatial_ndim)
            result = fresh._fit_images(X, y, sample_weight, held_out)
            if held_out:
                result = fresh._job(fresh._images(X), known, fresh._labeller(), result, True)
                result = result.run(lazy=True)
        self.__dict__ = fresh.__dict__
        return result

    def _source(
        self, X: Any, y: Any, sample_weight: Any, threads: Threads, classes: Any = None
    ) -> Source:
        """Survey the labels, and set ``classes_`` and ``n_features_in_``."""
        ndim = self.spatial_ndim_
        images = Images(X, ndim or 1, self.channel_axis if ndim else -1)
        first = images[0]
        targets = Targets(y, len(images), ndim or 1, self.ignore_label, sample_weight, "y")
        targets[0].check_fits(first)
        if self.classes is not None:
            classes = check_classes(self.classes, self.ignore_label)
        survey = survey_labels(targets, classes, threads)
        self.classes_, self.n_features_in_ = survey.classes, first.n_channels
        images = images.expecting(first.n_channels, "image 0")
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        features, factors = check_features(self.features), np.ones(len(survey.classes))
        progress = Progress(self.verbose)
        return Source(images, targets, survey, features, ndim, factors, rng, threads, progress)

    def _save(self, **parts: Any) -> None:
        self._state = {"format": FORMAT, **parts}

    def _saved(self, part: str) -> Any:
        check_is_fitted(self)
        require(isinstance(self._state, dict), "its state is not a dict")
        check_format(self._state.get("format"))
        require(part in self._state, f"its {part} is missing")
        return self._state[part]

    def _images(self, X: Any) -> Images:
        """Return new data as a batch; a table is one chain."""
        if not self.spatial_ndim_:
            return Images([read_table(self, X, reset=False)], 1, -1)
        images = Images(X, self.spatial_ndim_, self.channel_axis)
        return images.expecting(self.n_features_in_, "the images in fit")

    def _targets(self, labels: Any, images: Images, name: str) -> Targets | None:
        if labels is None:
            return None
        labels = labels if self.spatial_ndim_ else [labels]
        return Targets(labels, len(images), images.ndim, self.ignore_label, None, name)

    def _job(
        self,
        images: Images,
        known: Any,
        labeller: Labeller,
        computes: Compute | list[Compute],
        proba: bool,
    ) -> Job:
        reader, n_classes = labeller.reader, len(self.classes_)
        cell_bytes = 4 * (2 * reader.n_planes + 10 * n_classes + 40)
        return Job(
            images,
            self._targets(known, images, "known"),
            Tiler(reader.channels, labeller.margin, cell_bytes, self.classes_),
            computes if isinstance(computes, list) else [computes] * len(images),
            (n_classes,) if proba else (),
            np.dtype(np.float32) if proba else self.classes_.dtype,
            self.n_jobs,
            Progress(self.verbose),
        )

    def _run(self, X: Any, known: Any, out: Any, labeller: Labeller, compute: Compute) -> Any:
        proba = not isinstance(compute, Decode)
        job = self._job(self._images(X), known, labeller, compute, proba)
        if self.spatial_ndim_:
            return job.run(out, lazy=proba)
        return job.run(None if out is None else [out])[0]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    def __setstate__(self, state: dict[str, Any]) -> None:
        if isinstance(state.get("_state"), dict):
            check_format(state["_state"].get("format"))
        # The format number answers for the state, so scikit-learn's own version does not matter.
        vars(self).update({key: value for key, value in state.items() if key != "_sklearn_version"})

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
