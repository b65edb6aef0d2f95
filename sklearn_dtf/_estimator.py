"""What ``DecisionTreeField`` and ``PixelClassifier`` share: their data, and the way out."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from ._features.channels import Channels
from ._features.image_features import ImageFeatures
from ._features.map_source import MapSource
from ._fit.crops import Preview
from ._fit.inputs import Inputs, summarize_labels
from ._fit.loading import load_training_set
from ._fit.outcome import warn_of_lost_classes
from ._fit.settings import Layout
from ._fit.training_set import TrainingSet
from ._fitted_features import fitted_features, given_features, map_source, new_source
from ._images.image import Crop, whole
from ._images.images import Conventions, Images
from ._images.label_checks import check_plausible, check_two_classes
from ._images.label_maps import MAX_CLASSES, Targets
from ._images.named_columns import with_notes
from ._images.table import is_table, read_table
from ._model.fitted_field import Known
from ._model.jobs import Job, known_labels
from ._model.labelling import Labeller, hold
from ._model.out_of_fold import HeldOutImages
from ._model.tiling import Compute, Tiler
from ._persistence.migrations import FORMAT, Saved
from ._persistence.state import from_plain, require, to_plain
from ._utils.labels import check_classes
from ._utils.params import ArrayOutput, check_count_or_share, check_int
from ._utils.progress import Progress, Run
from ._utils.threads import Threads
from .extractors._network_source import NetworkSettings, NetworkSource
from .metrics import pixel_accuracy_score

MAX_STRIDE = 64
MIN_ROWS_TO_HOLD_OUT = 100


@dataclass(frozen=True)
class Decode:
    """Gives the user's labels in place of class indices."""

    labeller: Labeller
    classes: NDArray[Any]

    def __call__(self, crop: Crop, known: Known, threads: Threads) -> NDArray[Any]:
        return self.classes[self.labeller.labels(crop, known, threads)]


class PixelEstimator(Saved, ArrayOutput, ClassifierMixin, TransformerMixin, BaseEstimator, ABC):
    # With metadata routing on, a pipeline passes `known` on without being asked to.
    __metadata_request__transform: ClassVar = {"known": True}
    __metadata_request__predict: ClassVar = {"known": True}
    __metadata_request__predict_proba: ClassVar = {"known": True}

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
    def _fit_images(
        self, X: Any, y: Any, sample_weight: Any, held_out: bool
    ) -> HeldOutImages | None:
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
        self.__dict__ = self._fitted_copy(X, y, sample_weight, held_out=False)[0].__dict__
        return self

    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, known: Any = None
    ) -> Any:
        """Fit, and return held-out marginals.

        Each pixel's marginals come from a fit that has not seen its image, or its region if
        there are few images. The next step of a pipeline thus sees what it will see on new
        images, and the result differs from ``fit(X, y).transform(X)``.

        A table is held out by rows. With fewer than 100 it has none to spare, and the two are the
        same.

        Parameters
        ----------
        X, y, sample_weight
            As in :meth:`fit`.
        known : sequence of label maps, default=None
            Pixels whose marginals are made certain.

        Returns
        -------
        marginals
            As from :meth:`predict_proba`.
        """
        if self._takes_table(X, y):
            enough = len(np.asarray(y)) >= MIN_ROWS_TO_HOLD_OUT
            fresh, held_out = self._fitted_copy(X, y, sample_weight, held_out=enough)
            marginals = (
                fresh._hold_rows(held_out, known) if enough else fresh.transform(X, known=known)
            )
        else:
            fresh, job = self._fitted_copy(X, y, sample_weight, held_out=True)
            marginals = replace(job, known=fresh._known(known, job.images)).run(lazy=True)
            marginals = with_notes(marginals, fresh.classes_, getattr(self, "label_style", "auto"))
        self.__dict__ = fresh.__dict__
        return marginals

    def predict_proba(self, X: Any, *, known: Any = None, out: Any = None) -> Any:
        """Return each pixel's probability of each class.

        Parameters
        ----------
        X : list, array or lazy sequence of images
            Large images are read and labelled tile by tile.
        known : sequence of label maps, default=None
            Like ``y`` in :meth:`fit`. The labelled pixels are held fixed, and come back exactly.
            In a list, ``None`` stands for an image of which nothing is known.
        out : sequence of arrays, default=None
            One array for each image, such as a memory map, to write the result to. Where an
            image is masked, an array without a mask keeps what it holds.

        Returns
        -------
        marginals : list, array or lazy sequence, like ``X``
            For each image, float32 of shape ``(height, width, n_classes)``, with columns in the
            order of ``classes_``; masked where the image is. A Dask array gives a Dask array.
        """
        return self._run(self._marginals_job(X), known, out, lazy=True)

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
        labeller, images = self._labeller(), self._images(X)
        job = self._job(images, [Decode(labeller, self.classes_)] * len(images), labeller)
        job = replace(job, tail=(), dtype=self.classes_.dtype, fill_value=self.ignore_label)
        return self._run(job, known, out, lazy=False)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of the labelled pixels of ``y`` that :meth:`predict` gets right."""
        return pixel_accuracy_score(
            y, self.predict(X), ignore_label=self.ignore_label, sample_weight=sample_weight
        )

    def _check_params(self) -> None:
        given_features(self.features)
        check_int("stride", self.stride, 1, MAX_STRIDE, also=["auto"])
        check_int("spatial_ndim", self.spatial_ndim, 1, 3, also=["auto"])
        check_int("channel_axis", self.channel_axis, -4, 3)
        check_int("n_jobs", self.n_jobs, -(2**16), also=[None])
        if not isinstance(self.random_state, np.random.RandomState):
            check_int("random_state", self.random_state, 0, 2**32 - 1, also=[None])
        check_int("verbose", self.verbose, 0, also=[True, False])
        check_count_or_share("max_samples", self.max_samples, [None])

    def _takes_table(self, X: Any, y: Any) -> bool:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        return isinstance(self.spatial_ndim, str) and is_table(X, y)

    def _fitted_copy(self, X: Any, y: Any, sample_weight: Any, held_out: bool) -> tuple[Self, Any]:
        """Fit a copy, so that a failure changes nothing.

        With ``held_out``, also return a table's held-out probabilities, or the job that gives
        those of images.
        """
        self._check_params()
        fresh = copy.copy(self)
        fresh.__dict__.pop("feature_names_in_", None)
        if self._takes_table(X, y):
            fresh.spatial_ndim_ = 0
            return fresh, fresh._fit_table(X, y, sample_weight, held_out)
        fresh.spatial_ndim_ = 2 if self.spatial_ndim == "auto" else int(self.spatial_ndim)
        result = fresh._fit_images(X, y, sample_weight, held_out)
        return fresh, result and fresh._job(*result, fresh._labeller())

    def _inputs(
        self, X: Any, y: Any, sample_weight: Any, threads: Threads, classes: Any = None
    ) -> Inputs:
        """Summarise the labels, and set ``classes_`` and ``n_features_in_``."""
        ndim = self.spatial_ndim_
        images = Images(X, ndim or 1, self.channel_axis if ndim else -1)
        first = images[0]
        if ndim:
            images.start_training(first, given_features(self.features).normalize == "image")
        targets = Targets(
            y, len(images), ndim or 1, self.ignore_label, sample_weight, "y", images.reorientation
        )
        first_labels = targets[0]
        first_labels.check_fits(first)
        if self.classes is not None:
            classes = check_classes(self.classes, self.ignore_label)
            if first_labels.source.dtype == object and classes.dtype.kind == "U":
                classes = classes.astype(object)  # A map of long names then takes no more memory.
            if len(classes) > MAX_CLASSES:
                raise ValueError(f"classes has {len(classes)} labels; the limit is {MAX_CLASSES}.")
        elif ndim:
            check_plausible(targets)
        summary = summarize_labels(targets, classes, getattr(self, "label_style", "auto"), threads)
        self.classes_, self.n_features_in_ = summary.classes, first.n_channels
        images.expect(first.n_channels, first.name)
        no_factors = np.ones(len(summary.classes))
        inputs = Inputs(images, targets, summary, given_features(self.features), ndim, no_factors)
        if inputs.is_sparse and getattr(self, "init", None) is None:
            check_two_classes(summary.classes[summary.counts > 0])
        return inputs

    def _load(
        self, inputs: Inputs, layout: Layout, preview: Preview, run: Run
    ) -> tuple[TrainingSet, MapSource | None]:
        """Return the training set, and the source of its extractor's maps if it has one."""
        summary, labelled = inputs.summary, inputs.summary.labelled_images
        source = new_source(inputs.features, inputs.images, labelled, inputs.ndim, layout.normalize)
        data = load_training_set(inputs, layout, preview, source, run)
        warn_of_lost_classes(summary.classes[(summary.counts > 0) & (data.counts == 0)].tolist())
        return data, source

    def _new_run(self, threads: Threads) -> Run:
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        return Run(rng, threads, Progress(self.verbose), int(rng.integers(2**31)))

    def _save(self, source: MapSource | None, **parts: Any) -> None:
        parts["network"] = to_plain(source.settings) if isinstance(source, NetworkSource) else None
        self._format, self._state = FORMAT, parts

    def _save_conventions(self, images: Images) -> None:
        """Add to the saved model what it knows of its training images."""
        is_normalized = bool(self._labeller().featurizer.channels.normalize)
        self._state["conventions"] = to_plain(images.conventions(is_normalized))

    def _saved(self, part: str) -> Any:
        check_is_fitted(self)
        require(isinstance(self._state, dict), "its state is not a dict")
        classes = self.classes_
        require(isinstance(classes, np.ndarray) and classes.ndim == 1, "its classes are no array")
        require(part in self._state, f"its {part} is missing")
        return self._state[part]

    @property
    def features_(self) -> ImageFeatures:
        """The features as fitted: a pretrained network has its revision, depths and zoom."""
        return fitted_features(given_features(self.features), self._network())

    def _network(self) -> NetworkSettings | None:
        saved = self._saved("network")
        return None if saved is None else from_plain(NetworkSettings, saved)

    def _source(self) -> MapSource | None:
        return map_source(given_features(self.features), self._network())

    def _check_lattice(self, channels: Channels) -> None:
        require(channels.ndim == self.spatial_ndim_, "its number of axes does not match")
        require(channels.step.max() <= MAX_STRIDE, "its stride is impossible")

    def _images(self, X: Any) -> Images:
        """Return new data as a batch; a table is one chain."""
        if not self.spatial_ndim_:
            return Images([read_table(self, X, reset=False)], 1, -1)
        conventions = from_plain(Conventions, self._saved("conventions"))
        conventions.check(self.spatial_ndim_)
        images = Images(X, self.spatial_ndim_, self.channel_axis, conventions)
        images.expect(self.n_features_in_, "the images in fit")
        return images

    def _known(self, labels: Any, images: Images, name: str = "known") -> Targets | None:
        if labels is None:
            return None
        labels = labels if self.spatial_ndim_ else [labels]
        return Targets(
            labels, len(images), images.ndim, self.ignore_label, None, name, images.reorientation
        )

    def _hold_rows(self, probabilities: NDArray[np.float32], known: Any) -> NDArray[np.float32]:
        """Make the known rows of a table certain, in place."""
        if known is not None:
            rows = Images([probabilities], 1, -1)
            label_map = known_labels(self._known(known, rows), 0, rows[0])
            assert label_map is not None
            hold(
                probabilities[None, None], label_map.indices(whole(label_map.shape), self.classes_)
            )
        return probabilities

    def _job(self, images: Images, computes: list[Compute], labeller: Labeller) -> Job:
        featurizer, n_classes = labeller.featurizer, len(self.classes_)
        tiler = Tiler(featurizer.channels, labeller.margin, featurizer.n_maps, self.classes_)
        progress = Progress(self.verbose)
        return Job(images, tiler, computes, (n_classes,), self.n_jobs, progress)

    def _marginals_job(self, X: Any) -> Job:
        labeller, images = self._labeller(), self._images(X)
        return self._job(images, [labeller.marginals] * len(images), labeller)

    def _run(self, job: Job, known: Any, out: Any, lazy: bool) -> Any:
        job = replace(job, known=self._known(known, job.images))
        if self.spatial_ndim_:
            return job.run(out, lazy)
        return job.run(None if out is None else [out])[0]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
