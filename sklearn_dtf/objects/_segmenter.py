"""The estimator that learns from maps of numbered objects."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.utils.validation import check_is_fitted

from .._estimator import PixelEstimator
from .._field import DecisionTreeField
from .._images.image import load_masked
from .._images.sequences import LazySequence, count_items, is_array, item_at, load
from .._persistence.migrations import FORMAT, Saved
from .._utils.labels import read_object_numbers
from ..metrics import object_f1_score
from ._watershed import CORE, GROUND, RIM, cores_and_rims, join_cores_and_rims


class ObjectSegmenter(Saved, MetaEstimatorMixin, BaseEstimator):
    """Find separate objects, learned from maps that number each one.

    The estimator learns three classes: the objects' cores, their rims, and the ground. Each core
    that it finds becomes one object, which a watershed grows over the rim. So objects that touch
    are parted by how their boundary looks, and not only by their shape.

    Parameters
    ----------
    estimator : DecisionTreeField or PixelClassifier, default=None
        It is cloned. ``None`` is ``DecisionTreeField(random_state=0)``. Its parameters describe
        the images: ``spatial_ndim=3`` for volumes, and the ``spacing`` of its ``features``.
    ignore_label : int, default=None
        Marks the pixels of ``y`` that are unlabelled: not trained on, not scored.

    Attributes
    ----------
    estimator_ : estimator
        The fitted estimator. Its classes are 0 for ground, 1 for rims and 2 for cores.
    n_features_in_ : int
        The number of channels.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_dtf.objects import ObjectSegmenter
    >>> rows, columns = np.indices((64, 64))
    >>> discs = np.hypot(rows % 16 - 8, columns % 16 - 8) < 6
    >>> y = [discs * (1 + rows // 16 * 4 + columns // 16)] * 2
    >>> X = discs + np.random.default_rng(0).normal(0, 0.2, (2, 64, 64))
    >>> int(ObjectSegmenter().fit(X[:1], y[:1]).predict(X[1:]).max())
    16
    """

    _saved_as = "objects"

    def __init__(self, estimator: Any = None, *, ignore_label: Any = None) -> None:
        self.estimator = estimator
        self.ignore_label = ignore_label

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from images whose objects are numbered.

        Parameters
        ----------
        X : list, array or lazy sequence of images
            As the estimator takes them.
        y : list, array or lazy sequence of maps
            One for each image, with a positive number for each object and 0 for none. Masked
            pixels are unlabelled.

        Returns
        -------
        self
        """
        given = DecisionTreeField(random_state=0) if self.estimator is None else self.estimator
        if not isinstance(given, PixelEstimator):
            raise ValueError(
                f"estimator must be a DecisionTreeField or a PixelClassifier, got {given!r}. Wrap "
                "another classifier in PixelClassifier."
            )
        estimator = clone(given).set_params(classes=[GROUND, RIM, CORE], ignore_label=None)

        def classes_at(index: int) -> NDArray[np.uint8]:
            objects = self._numbers(y, index)
            classes = cores_and_rims(objects.filled(0), _spacing_of(estimator))
            return np.ma.MaskedArray(classes, objects.mask)

        indices = range(count_items(y, "y"))
        if not any(self._numbers(y, index).any() for index in indices):
            raise ValueError("y holds no object. Give each one a positive number, and the rest 0.")
        self.estimator_ = estimator.fit(X, LazySequence(classes_at, indices))
        self.n_features_in_, self._format = estimator.n_features_in_, FORMAT
        return self

    def predict(self, X: Any) -> Any:
        """Return a map of numbered objects for each image.

        Parameters
        ----------
        X : list, array or lazy sequence of images
            The objects of one image at a time are joined in memory.

        Returns
        -------
        objects : list, or an array if ``X`` is one
            For each image, int32 of shape ``(height, width)``: 0 outside, and 1, 2, ... in the
            objects. It is masked where the image is.
        """
        check_is_fitted(self)
        spacing = _spacing_of(self.estimator_)
        maps = [join_cores_and_rims(load(p), spacing) for p in self.estimator_.predict_proba(X)]
        if not is_array(X):
            return maps
        return np.ma.stack(maps) if any(map(np.ma.isMaskedArray, maps)) else np.stack(maps)

    def score(self, X: Any, y: Any, sample_weight: None = None) -> float:
        """Return :func:`~sklearn_dtf.metrics.object_f1_score` of :meth:`predict`.

        Parameters
        ----------
        X, y
            As in :meth:`fit`.
        sample_weight : None
            Every object counts alike. A pipeline passes this argument.

        Returns
        -------
        score : float
        """
        if sample_weight is not None:
            raise ValueError("sample_weight must be None, since every object counts alike.")
        truth = LazySequence(lambda index: self._numbers(y, index), range(count_items(y, "y")))
        return object_f1_score(truth, self.predict(X))

    def _numbers(self, y: Any, index: int) -> Any:
        objects = load_masked(item_at(y, index))
        return read_object_numbers(objects, self.ignore_label, f"label map {index} of y")


def _spacing_of(estimator: PixelEstimator) -> Any:
    return getattr(estimator.features, "spacing", None)
