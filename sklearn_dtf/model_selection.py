"""Cross-validation for label maps."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import check_cv, cross_validate

from ._images.lazy import LazySequence, is_lazy
from ._images.sequences import as_batch, check_same_length, length

__all__ = ["cross_val_marginals"]


def cross_val_marginals(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: Mapping[str, Any] | None = None,
) -> Any:
    """Compute each image's marginals with a model that has not seen it.

    This is :func:`sklearn.model_selection.cross_val_predict` for label maps. The models are fitted
    once, and any number of decision rules can then be compared on the result.

    Parameters
    ----------
    estimator : estimator
        A classifier with ``predict_proba`` and ``classes_``. It is cloned for each fold.
    X : array of shape (n_images, ...), or sequence of arrays
        Images, or the rows of a table.
    y : array of shape (n_images, ...), or sequence of arrays
        Label maps.
    groups : array-like of shape (n_images,), default=None
        The group of each image, for a splitter such as ``GroupKFold``.
    cv : int, splitter or iterable of splits, default=None
        Every image must be in exactly one test set. A number, by default 5, means ``KFold``, or
        ``StratifiedKFold`` on a table.
    n_jobs : int, default=None
        The number of folds that are fitted at once.
    verbose : int, default=0
        If positive, report on the folds.
    params : dict, default=None
        Arguments of the estimator's ``fit``, such as ``sample_weight``.

    Returns
    -------
    marginals : array of shape (n_images, ..., n_classes), or sequence of arrays
        In the order of ``X``: an array for an array, and a list for a list. For a lazy sequence,
        a lazy sequence that predicts an image each time it is indexed. The columns follow the
        models' ``classes_``; if those differ between folds, their sorted union, with zeros for a
        class that a fold lacks.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn_dtf.model_selection import cross_val_marginals
    >>> cross_val_marginals(GaussianNB(), *load_iris(return_X_y=True)).shape
    (150, 3)
    """
    if not hasattr(estimator, "predict_proba"):
        raise ValueError(
            f"{type(estimator).__name__} has no predict_proba. Pass the model that gives the "
            "marginals, without a decision rule."
        )
    images, is_array = as_batch(X, "X")
    labels, labels_are_array = as_batch(y, "y")
    n_images = length(images)
    check_same_length(labels, n_images, "y", "X")
    strata = labels if labels_are_array and len(labels.shape) == 1 else None
    splits = list(check_cv(cv, strata, classifier=True).split(np.zeros(n_images), strata, groups))
    tests = [np.arange(n_images)[test] for _, test in splits]
    order = np.concatenate(tests)
    if not np.array_equal(np.sort(order), np.arange(n_images)):
        raise ValueError("cv must put every image in exactly one test set, as KFold does.")
    if is_lazy(X):
        X = LazySequence(X.__getitem__, range(n_images))
    if is_lazy(y):
        y = LazySequence(y.__getitem__, range(n_images))
    models = cross_validate(
        estimator,
        X,
        y,
        cv=splits,
        scoring=_no_score,
        n_jobs=n_jobs,
        verbose=verbose,
        params=params,
        return_estimator=True,
        error_score="raise",
    )["estimator"]
    classes = models[0].classes_
    if not all(np.array_equal(model.classes_, classes) for model in models):
        classes = np.unique(np.concatenate([model.classes_ for model in models]))
    position = np.argsort(order)

    if is_lazy(X):
        folds = np.repeat(np.arange(len(tests)), [len(test) for test in tests])[position]
        read = partial(_predict_one, X, [models[fold] for fold in folds], classes)
        return LazySequence(read, range(n_images))
    if is_array:
        rows = X.iloc if hasattr(X, "iloc") else images
        parts = [
            _widened(model.predict_proba(rows[test]), model.classes_, classes)
            for model, test in zip(models, tests, strict=True)
        ]
        join: Any = np.ma.concatenate if any(map(np.ma.isMaskedArray, parts)) else np.concatenate
        return join(parts)[position]
    maps = [
        _widened(proba, model.classes_, classes)
        for model, test in zip(models, tests, strict=True)
        for proba in model.predict_proba([images[i] for i in test])
    ]
    return [maps[i] for i in position]


def _no_score(estimator: Any, X: Any, y: Any) -> float:
    """Spare ``cross_validate`` a prediction: only its fitted models are wanted."""
    return 0.0


def _predict_one(X: Any, models: list[Any], classes: NDArray[Any], index: int) -> NDArray[Any]:
    model = models[index]
    return _widened(model.predict_proba([X[index]])[0], model.classes_, classes)


def _widened(proba: NDArray[Any], own: NDArray[Any], classes: NDArray[Any]) -> NDArray[Any]:
    """Return ``proba``, whose columns are ``own``, with one column for each of ``classes``."""
    if np.array_equal(own, classes):
        return proba
    wide = np.zeros((*proba.shape[:-1], len(classes)), dtype=proba.dtype)
    wide[..., np.searchsorted(classes, own)] = np.ma.getdata(proba)
    if not np.ma.isMaskedArray(proba):
        return wide
    no_data = np.ma.getmaskarray(proba).any(axis=-1, keepdims=True)
    return np.ma.MaskedArray(wide, mask=np.repeat(no_data, len(classes), axis=-1))
