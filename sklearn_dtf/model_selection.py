"""Cross-validation for label maps."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import check_cv, cross_validate
from sklearn.utils import check_random_state

from ._images.label_maps import count_items, item_at
from ._images.label_style import LABEL_STYLES
from ._images.lazy import LazySequence, is_lazy
from ._images.sequences import as_batch, check_same_length, length, load
from ._region_folds import RegionFolds, View, Views
from ._validation.params import check_choice, check_int

__all__ = ["cross_val_marginals", "split_regions"]


def split_regions(
    X: Any,
    y: Any,
    n_splits: int = 5,
    *,
    ignore_label: Any = None,
    label_style: str = "auto",
    random_state: Any = None,
) -> tuple[Any, Any, list[tuple[NDArray[np.intp], NDArray[np.intp]]]]:
    """Prepare a cross-validation that holds out whole strokes or polygons, also within one scene.

    A region is a connected set of pixels with one label. The regions are dealt so that each test
    set has a like share of every class. A class's only region is always trained on, and never
    tested. Dense label maps are held out whole if there are at least ``n_splits``, else in blocks.

    Parameters
    ----------
    X : list, array or lazy sequence of images
        They are neither read nor copied.
    y : list, array or lazy sequence of label maps
        Of chains, images or volumes; masked pixels are unlabelled. One is in memory at a time.
    n_splits : int, default=5
        The number of folds.
    ignore_label : label, default=None
        The label of the unlabelled pixels, if they are not masked.
    label_style : {"auto", "dense", "strokes", "points"}, default="auto"
        How ``y`` was made. ``"auto"`` guesses it once for all maps, as the field does.
    random_state : int or RandomState, default=None
        Decides which regions share a fold.

    Returns
    -------
    X, y : sequences
        The images, and their label maps with the unlabelled pixels masked. A search that refits
        on them sees each image once, with all its labels.
    cv : list of (train, test)
        Indices that only the returned ``X`` and ``y`` take, since they lie beyond ``len(X)``.
        ``X[train]`` has each image at most once, and in ``y[train]`` the held-out regions are
        masked. To split a ``sample_weight`` too, pass ``split_regions(sample_weight, y)[0]``.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.model_selection import cross_val_score
    >>> from sklearn_dtf import DecisionTreeField
    >>> from sklearn_dtf.model_selection import split_regions
    >>> image = np.random.default_rng(0).normal(size=(48, 48)) + 9 * (np.arange(48) >= 24)
    >>> strokes = np.full((48, 48), 255)
    >>> strokes[4::8, 4:18], strokes[4::8, 30:44] = 0, 1
    >>> X, y, cv = split_regions([image], [strokes], 3, ignore_label=255, random_state=0)
    >>> cross_val_score(DecisionTreeField(random_state=0), X, y, cv=cv).round(1)
    array([1., 1., 1.])
    """
    check_int("n_splits", n_splits, 2)
    check_choice("label_style", label_style, ["auto", *LABEL_STYLES])
    n_images = count_items(X, "X")
    count_items(y, "y")
    check_same_length(y, n_images, "y", "X")
    rng = check_random_state(random_state)
    folds = RegionFolds.of(
        getattr(y, "iloc", y), n_images, n_splits, ignore_label, label_style, rng
    )
    labels_in_memory = isinstance(y, list | tuple | np.ndarray)
    return (
        Views(partial(_whole_image, X), n_images, is_lazy(X)),
        Views(folds.labels, n_images, not labels_in_memory),
        folds.splits(),
    )


def _whole_image(X: Any, view: View) -> Any:
    return item_at(X, view.image)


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
        ``StratifiedKFold`` on a table. With the ``X``, ``y`` and ``cv`` of :func:`split_regions`,
        each region gets the marginals of the model that has not seen it, and an unlabelled pixel
        the mean of those models. A region that is never held out is masked.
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
    by_region = (
        isinstance(y, Views) and View.numbered(np.max(splits[0][1]), n_images).part == "test"
    )
    if not by_region:
        tests = [np.arange(n_images)[test] for _, test in splits]
        order = np.concatenate(tests)
        if not np.array_equal(np.sort(order), np.arange(n_images)):
            raise ValueError("cv must put every image in exactly one test set, as KFold does.")
        X, y = (LazySequence(s.__getitem__, range(n_images)) if is_lazy(s) else s for s in (X, y))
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

    if by_region:
        tested: list[list[tuple[Any, int | None]]] = [[] for _ in range(n_images)]
        for model, (_, test) in zip(models, splits, strict=True):
            for number in test:
                tested[View.numbered(number, n_images).image].append((model, number))
        marginals = LazySequence(
            partial(_by_region, X, y, tested, models[0], classes), range(n_images)
        )
        return marginals if X.lazy else list(marginals)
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


def _by_region(
    X: Views,
    y: Views,
    tested: list[list[tuple[Any, int | None]]],
    any_model: Any,
    classes: NDArray[Any],
    index: int,
) -> NDArray[Any]:
    """Put an image's marginals together from the models that held out a part of it."""
    image, parts, unlabelled = X[index], tested[index], np.ma.getmaskarray(y[index])
    total: Any = 0
    covered = unlabelled
    for model, part in parts or [(any_model, None)]:
        proba = _widened(load(model.predict_proba([image])[0]), model.classes_, classes)
        held_out = part is not None and ~np.ma.getmaskarray(y[part])
        weights = (held_out + unlabelled / max(len(parts), 1)).astype(proba.dtype)
        total = total + proba * weights.reshape(*proba.shape[:-1], 1)
        covered = covered | held_out
    if not covered.all():
        total = np.ma.asarray(total)
        total[~covered.reshape(total.shape[:-1])] = np.ma.masked
    return total


def _widened(proba: NDArray[Any], columns: NDArray[Any], classes: NDArray[Any]) -> NDArray[Any]:
    """Return ``proba``, whose columns are ``columns``, with one column for each of ``classes``."""
    if np.array_equal(columns, classes):
        return proba
    wide = np.zeros((*proba.shape[:-1], len(classes)), dtype=proba.dtype)
    wide[..., np.searchsorted(classes, columns)] = np.ma.getdata(proba)
    if not np.ma.isMaskedArray(proba):
        return wide
    no_data = np.ma.getmaskarray(proba).any(axis=-1, keepdims=True)
    return np.ma.MaskedArray(wide, mask=np.repeat(no_data, len(classes), axis=-1))
