"""Cross-validation for label maps, and a classifier whose decisions are tuned by it."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import check_cv, cross_validate
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)
from sklearn.utils.validation import check_is_fitted, column_or_1d

from ._images.label_style import LABEL_STYLES
from ._images.sequences import (
    LazySequence,
    as_batch,
    check_same_length,
    count_items,
    is_lazy,
    item_at,
    length,
    load,
)
from ._region_folds import RegionFolds, View, Views
from ._rule import IoUDecisionRule
from ._utils.params import check_choice, check_int

__all__ = ["TunedIoUClassifierCV", "cross_val_marginals", "split_regions"]


class TunedIoUClassifierCV(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """A classifier for tables that predicts for the best macro Jaccard or macro F1 score.

    It is :class:`~sklearn.model_selection.TunedThresholdClassifierCV` for any number of classes.
    A rule is fitted on the estimator's out-of-fold probabilities, and then decides in place of
    argmax. As for any classifier, ``score`` is the accuracy, so give a search
    ``scoring="jaccard_macro"`` or ``"f1_macro"``.

    Parameters
    ----------
    estimator : classifier
        It has ``predict_proba``, and gets ``X`` as it is passed.
    rule : IoUDecisionRule, default=None
        By default ``IoUDecisionRule()``; ``IoUDecisionRule(metric="dice")`` is for macro F1. Greedy
        and Konno decide the rows of one call together, unless they have ``scope="fitted"``.
    cv : int, splitter, iterable of splits or "prefit", default=None
        A number means stratified folds; the default is five, or fewer on a tiny table. With
        ``"prefit"`` the estimator is fitted already, and ``fit`` needs rows that it has not seen.
    n_jobs : int, default=None
        The number of folds that are fitted at once.

    Attributes
    ----------
    estimator_ : classifier
        The estimator, fitted on all rows.
    rule_ : IoUDecisionRule
        The fitted rule. Its ``validation_gain_`` is the held-out gain over argmax.
    classes_ : ndarray of shape (n_classes,)
        The estimator's classes.
    n_features_in_ : int
        The estimator's, if it has that.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The estimator's, if it has that.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.model_selection import cross_val_score
    >>> from sklearn_dtf.model_selection import TunedIoUClassifierCV
    >>> X, y = make_classification(
    ...     3000, n_informative=6, n_classes=3, weights=[0.85, 0.1, 0.05], random_state=0
    ... )
    >>> for model in (LogisticRegression(), TunedIoUClassifierCV(LogisticRegression())):
    ...     print(f"{cross_val_score(model, X, y, scoring='jaccard_macro').mean():.2f}")
    0.34
    0.41
    """

    def __init__(
        self, estimator: Any, rule: Any = None, *, cv: Any = None, n_jobs: int | None = None
    ) -> None:
        self.estimator = estimator
        self.rule = rule
        self.cv = cv
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        """Fit the estimator, and the rule on probabilities of rows that were held out.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Whatever the estimator takes.
        y : array-like of shape (n_samples,)
            The labels.
        **params : dict
            ``groups`` goes to the splitter, ``sample_weight`` to the estimator and the rule, and
            anything else to the estimator. With metadata routing, each gets what it requests.

        Returns
        -------
        self : TunedIoUClassifierCV
            The fitted classifier.
        """
        _check_has_proba(self.estimator)
        y = column_or_1d(y, warn=True)
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **params)
            for_estimator, for_splitter = routed.estimator.fit, routed.splitter.split
            sample_weight = routed.rule.fit.get("sample_weight")
            # `cross_validate` routes again, so it needs the names under which they were passed.
            names = get_routing_for_object(self.estimator).consumes("fit", params)
            for_folds = {name: params[name] for name in names}
        else:
            for_splitter = {"groups": params.pop("groups", None)}
            for_estimator, for_folds, sample_weight = params, params, params.get("sample_weight")

        if isinstance(self.cv, str) and self.cv == "prefit":
            check_is_fitted(self.estimator)
            estimator, proba, rows = (
                self.estimator,
                self.estimator.predict_proba(X),
                np.arange(len(y)),
            )
        else:
            estimator = clone(self.estimator).fit(X, y, **for_estimator)
            largest_class = np.unique(y, return_counts=True)[1].max()
            cv = int(np.clip(largest_class, 2, 5)) if self.cv is None else self.cv
            splits = list(check_cv(cv, y, classifier=True).split(X, y, **for_splitter))
            models = _fit_folds(self.estimator, X, y, splits, n_jobs=self.n_jobs, params=for_folds)
            folds = zip(models, splits, strict=True)
            proba = np.concatenate(
                [_held_out_proba(model, X, y, split, estimator.classes_) for model, split in folds]
            )
            rows = np.concatenate([np.arange(len(y))[test] for _, test in splits])
        if sample_weight is not None:
            sample_weight = np.broadcast_to(sample_weight, y.shape)[rows]
        rule = clone(self._rule()).set_params(classes=estimator.classes_)
        self.rule_ = rule.fit(proba, y[rows], sample_weight)
        self.estimator_, self.classes_ = estimator, estimator.classes_
        return self

    def predict(self, X: Any) -> Any:
        """Decide the label of each row by the rule.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Whatever the estimator takes.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            They may differ from the most probable classes.
        """
        proba = self.predict_proba(X)
        return self.rule_.predict(proba)

    def predict_proba(self, X: Any) -> Any:
        """Compute the estimator's probabilities, which the rule does not change.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, as in `predict`.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes)
            The columns follow `classes_`.
        """
        check_is_fitted(self)
        return self.estimator_.predict_proba(X)

    @property
    def n_features_in_(self) -> int:
        """The number of features that the estimator saw in `fit`."""
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """The names of the features that the estimator saw in `fit`."""
        return self.estimator_.feature_names_in_

    def get_metadata_routing(self) -> MetadataRouter:
        """Describe how `fit` passes metadata to the estimator, the splitter and the rule.

        Returns
        -------
        routing : sklearn.utils.metadata_routing.MetadataRouter
            The routes.
        """
        to_fit, to_split = (MethodMapping().add(caller="fit", callee=m) for m in ("fit", "split"))
        router = MetadataRouter(owner=type(self).__name__)
        router.add(estimator=self.estimator, rule=self._rule(), method_mapping=to_fit)
        return router.add(splitter=self.cv, method_mapping=to_split)

    def _rule(self) -> Any:
        if self.rule is not None:
            return self.rule
        with config_context(enable_metadata_routing=True):
            return IoUDecisionRule().set_fit_request(sample_weight=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags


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

    A region is a connected set of pixels with one label. Each test set gets regions with a similar
    share of every class. A class's only region is always trained on, and never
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
    _check_has_proba(estimator)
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
    models = _fit_folds(estimator, X, y, splits, n_jobs=n_jobs, verbose=verbose, params=params)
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


def _check_has_proba(estimator: Any) -> None:
    if not hasattr(estimator, "predict_proba"):
        raise ValueError(
            f"{type(estimator).__name__} has no predict_proba. Pass a model that gives "
            "probabilities, without a decision rule; CalibratedClassifierCV makes one of any "
            "classifier."
        )


def _fit_folds(estimator: Any, X: Any, y: Any, splits: list[Any], **options: Any) -> list[Any]:
    """Return a clone of the estimator that is fitted on each training set. None is scored."""
    return cross_validate(
        estimator,
        X,
        y,
        cv=splits,
        scoring=lambda estimator, X, y: 0.0,
        return_estimator=True,
        error_score="raise",
        **options,
    )["estimator"]


def _held_out_proba(model: Any, X: Any, y: Any, split: Any, classes: Any) -> NDArray[Any]:
    """Return a fitted model's probabilities for the test rows of a split.

    ``cross_validate`` takes those rows from any kind of table, also from a precomputed kernel, and
    hands them to a scorer.
    """
    found = []

    def keep_proba(frozen: Any, rows: Any, labels: Any) -> float:
        found.append(frozen.predict_proba(rows))
        return 0.0

    # With routing, scikit-learn 1.6 needs `params`.
    options = {"cv": [split], "n_jobs": 1, "params": {}, "error_score": "raise"}
    cross_validate(FrozenEstimator(model), X, y, scoring=keep_proba, **options)
    return _widened(found[0], model.classes_, classes)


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
        weights = np.where(unlabelled, 1 / max(len(parts), 1), held_out).astype(proba.dtype)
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
