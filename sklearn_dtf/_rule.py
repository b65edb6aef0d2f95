"""The decision rule, as a scikit-learn transformer."""

import copy
from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Bunch, Tags, check_random_state
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import validate_data

from ._decision.calibration_maps import CALIBRATIONS, calibrate
from ._decision.distributed import as_dask_arrays, decide_lazily, is_on_dask
from ._decision.evidence import Evidence
from ._decision.fitting import check_fitted_arrays, learn
from ._decision.input.aligned import Aligned, assemble
from ._decision.input.conversion import INPUTS
from ._decision.input.marginals import Marginals
from ._decision.input.naming import name_classes
from ._decision.objective import SCALE_AND_OVERLAP, affine_rule
from ._decision.report import Areas, measure
from ._decision.scopes import Decided, each_image, each_pixel, together
from ._decision.solver import BASELINES, METHODS, Solver
from ._persistence.migrations import FORMAT, Saved, check_format
from ._runtime.progress import Progress
from ._runtime.threads import Threads
from ._validation.array_output import ArrayOutput
from ._validation.labels import class_weights
from ._validation.params import check_choice, check_int


class IoUDecisionRule(Saved, ArrayOutput, TransformerMixin, BaseEstimator):
    """Turn class probabilities into the labels with the best expected IoU, in place of argmax.

    It maximises the mean over classes of the expected intersection over the expected union
    (Nowozin, CVPR 2014). Marginals come as an array of any shape, or as a sequence of arrays.

    Parameters
    ----------
    method : {"frank_wolfe", "greedy", "konno", "argmax", "inverse_weighted"}, \
default="frank_wolfe"
        The solver. ``"frank_wolfe"`` is the fastest, and solves two classes exactly by sorting.
        ``"greedy"`` (local search) and ``"konno"`` (parametric linear programmes on pairs of
        classes) are the paper's. The last two are its baselines.
    scope : {"auto", "fitted", "batch", "image"}, default="auto"
        ``"fitted"``: `fit` learns two numbers a class, then each pixel is decided alone.
        ``"batch"``: everything in one call is optimised together. ``"image"``: each item of the
        first axis is optimised for its own score. The last two need no `fit`. ``"auto"`` is
        ``"batch"`` for greedy and Konno, and otherwise ``"fitted"``.
    metric : {"iou", "dice"}, default="iou"
        The score to maximise.
    input : {"proba", "logits", "foreground", "multilabel", "samples"}, default="proba"
        What ``X`` holds. One channel of logits is that of the second of two classes, and
        ``"foreground"`` is its probability, with no class axis. ``"multilabel"`` gives each
        channel its own yes or no. ``"samples"`` are label maps drawn from a joint model,
        ``(n_samples, *shape)`` per image.
    class_axis : int, default=-1
        An axis of each array as passed: 1 for NCHW, 0 for a list of CHW. For samples, any value
        but -1 names their axis.
    calibration : {"auto", "temperature", "sigmoid"} or None, default="auto"
        ``"auto"``: given ``y``, `fit` corrects the rule as far as held-out images gain from it,
        and falls back to the argmax where they do not, or where ``y`` is strokes. Classes that
        hardly occur in `fit` are not favoured later. None trusts the probabilities as they are.
        The other two learn a map from believed to actual probabilities, and need ``y``;
        ``"sigmoid"`` adds a bias per class to the temperature.
    max_iter : int, default=None
        The most iterations or sweeps: by default 30 for Konno and 100 for the others.
    working_set_size : int or "auto", default="auto"
        The pixels in one of Konno's subproblems, of which at most 10,000 are used. ``"auto"`` is
        the paper's 2,000 up to 10,000 pixels, and falls to 16 as the input grows.
    class_weight : dict or "balanced", default=None
        The weight of each label in the mean; 0 for a background that does not count.
        ``"balanced"`` is inverse to the believed areas. Multilabel channels do not compete, so
        their weights change no decision.
    classes : array-like of shape (n_classes,), default=None
        The label of each column.
    ignore_label : label, default=None
        Pixels of ``y`` with this label are unlabelled. It is never a class.
    n_jobs : int, default=None
        The number of threads, which share the tiles of an array or, for ``scope="image"``, the
        images. The result does not depend on it.
    random_state : int, RandomState instance or None, default=None
        Seeds Konno's choice of pairs and working sets. The other methods are deterministic.
    verbose : int, default=0
        If positive, print progress and the time left.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        ``classes``; else those of the field before it in a pipeline; else the sorted labels of
        ``y``, if there is one per column; else the column indices.
    coef_, intercept_ : ndarray of shape (n_classes,)
        The decision is ``classes_[argmax(coef_ * p + intercept_)]``, or
        ``coef_ * p + intercept_ > 0`` for multilabel input; ``p`` is the probabilities as passed,
        or after the map in `calibration_`. The other scopes than ``"fitted"`` have them only if
        labels showed this to be better than solving anew.
    calibration_ : ndarray of shape (2, n_classes), or None
        For ``"temperature"`` and ``"sigmoid"``, the slopes and the biases of the map
        ``softmax(slope * log(p) + bias)``.
    validation_gain_ : float
        With ``calibration="auto"``, the gain in ``metric`` over the argmax on images that were
        held out within `fit`, on the scale of 0 to 1. NaN if there were no labels to tell.
    scope_ : str
        The scope in use.
    n_iter_ : int
        The iterations that `fit` made.
    n_features_in_ : int
        The number of classes.
    feature_names_in_ : ndarray of shape (n_classes,)
        The names of the columns, if ``X`` was a data frame.

    Examples
    --------
    A class that is never the most probable is still worth predicting where it is likeliest:

    >>> import numpy as np
    >>> from sklearn_dtf import IoUDecisionRule
    >>> p = np.array([[1.0, 0.0]] * 4 + [[0.6, 0.4]] * 2)
    >>> p.argmax(axis=-1)
    array([0, 0, 0, 0, 0, 0])
    >>> IoUDecisionRule().fit_transform(p)
    array([0, 0, 0, 0, 1, 1])
    """

    _saved_as = "rule"
    # `predict` takes `known` only to explain itself, so a pipeline must not route it here.
    __metadata_request__predict: ClassVar[dict[str, str]] = {"known": UNUSED}

    def __init__(
        self,
        method: str = "frank_wolfe",
        *,
        scope: str = "auto",
        metric: str = "iou",
        input: str = "proba",
        class_axis: int = -1,
        calibration: str | None = "auto",
        max_iter: int | None = None,
        working_set_size: int | str = "auto",
        class_weight: Any = None,
        classes: Any = None,
        ignore_label: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.method = method
        self.scope = scope
        self.metric = metric
        self.input = input
        self.class_axis = class_axis
        self.calibration = calibration
        self.max_iter = max_iter
        self.working_set_size = working_set_size
        self.class_weight = class_weight
        self.classes = classes
        self.ignore_label = ignore_label
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the rule, in one pass over marginals like those that it will decide.

        Parameters
        ----------
        X : array of shape (..., n_classes), or sequence of such arrays
            Marginals, best from a model that has not seen these images. Every pixel that is not
            masked counts, labelled or not.
        y : array of shape (...), or sequence of such arrays, default=None
            Label maps. They name the classes, and serve ``calibration``. For multilabel input they
            hold 0 and 1, in the shape of ``X``.
        sample_weight : array-like or sequence of arrays, default=None
            One number per image, or one map per image.

        Returns
        -------
        self : IoUDecisionRule
            The fitted rule.
        """
        return self._learn(X, y, sample_weight, resume=False, final=True)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add marginals to a bounded sample of all that came before, and solve on it.

        Parameters
        ----------
        X, y, sample_weight : array or sequence of arrays
            As in `fit`. The first call fixes `classes_`.

        Returns
        -------
        self : IoUDecisionRule
            The fitted rule.
        """
        return self._learn(X, y, sample_weight, resume=hasattr(self, "classes_"), final=False)

    def transform(self, X: Any) -> Any:
        """Decide the label of each pixel.

        Parameters
        ----------
        X : array of shape (..., n_classes), or sequence of such arrays
            Marginals.

        Returns
        -------
        labels : array of shape (...), or list of such arrays
            An array for an array, and a list for any sequence; Dask arrays for Dask arrays;
            masked where ``X`` is. For multilabel input, booleans in the shape of ``X``.
        """
        marginals = self._open(X)
        if is_on_dask(X) and self._scope() != "batch":
            return decide_lazily(self._for_workers(marginals).transform, marginals)
        labels: Any = assemble(self._decide(marginals), marginals, self.ignore_label)
        return as_dask_arrays(labels) if is_on_dask(X) else labels

    def predict(self, X: Any, *, known: Any = None) -> Any:
        """Decide the label of each pixel; the same as `transform`.

        Parameters
        ----------
        X : array of shape (..., n_classes), or sequence of such arrays
            Marginals.
        known : None
            Known pixels belong to the field. A pipeline gives them to it if metadata routing is
            enabled.

        Returns
        -------
        labels : array of shape (...), or list of such arrays
            The labels.
        """
        if known is not None:
            raise ValueError(
                "known is for the field, but it came to the rule. For a pipeline to pass it on, "
                "enable metadata routing: sklearn.set_config(enable_metadata_routing=True). Or "
                "call rule.predict(field.predict_proba(X, known=known))."
            )
        return self.transform(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the mean IoU of the decisions, pooled over all pixels, whatever the settings.

        Parameters
        ----------
        X, y, sample_weight : array or sequence of arrays
            As in `fit`.

        Returns
        -------
        score : float
            The mean over the classes that are in the truth or the prediction.
        """
        if y is None:
            raise ValueError("score needs the true labels y; believed_score needs none.")
        _, _, actual, _ = self._measure(X, y, sample_weight)
        assert actual is not None
        return actual.mean_score("iou")

    def believed_score(self, X: Any, metric: str = "iou") -> float:
        """Compute the pooled score that the decisions would reach if the marginals were true.

        Parameters
        ----------
        X : array of shape (..., n_classes), or sequence of such arrays
            Marginals.
        metric : {"iou", "dice", "accuracy"}, default="iou"
            The score. Like `score`, it weights all classes equally.

        Returns
        -------
        score : float
            Far above the actual score, it shows overconfident marginals.
        """
        check_choice("metric", metric, (*SCALE_AND_OVERLAP, "accuracy"))
        _, believed, _, accuracy = self._measure(X, None, None)
        return accuracy if metric == "accuracy" else believed.mean_score(metric)

    def class_report(
        self, X: Any, y: Any, *, metric: str = "iou", sample_weight: Any = None
    ) -> Bunch:
        """Compare the believed with the actual score of each class, on the labelled pixels.

        Parameters
        ----------
        X, y : array or sequence of arrays
            Marginals and label maps, as in `fit`.
        metric : {"iou", "dice"}, default="iou"
            The score.
        sample_weight : array-like or sequence of arrays, default=None
            One number per image, or one map per image.

        Returns
        -------
        report : sklearn.utils.Bunch
            Arrays of shape (n_classes,): ``classes``; the scores ``believed`` and ``actual``, NaN
            for a class that is neither there nor predicted; and ``believed_area``,
            ``actual_area`` and ``predicted_area``, in pixels. It converts to a data frame.
        """
        check_choice("metric", metric, SCALE_AND_OVERLAP)
        if y is None:
            raise ValueError("class_report needs the true labels y; believed_score needs none.")
        classes, believed, actual, _ = self._measure(X, y, sample_weight)
        assert actual is not None
        return Bunch(
            classes=classes.copy(),
            believed=believed.scores(metric),
            actual=actual.scores(metric)[: len(classes)],
            believed_area=believed.true,
            actual_area=actual.true[: len(classes)],
            predicted_area=believed.predicted,
        )

    def _learn(self, X: Any, y: Any, sample_weight: Any, *, resume: bool, final: bool) -> Self:
        solver, multilabel = self._solver(), self.input == "multilabel"
        marginals = Marginals(X, self.input, self.class_axis)
        # Everything is learned on a copy, so that a failure leaves the earlier model as it was.
        new = copy.copy(self)
        new._check_names(X, reset=not resume)
        truth, weight = _aligned(marginals, y, sample_weight)
        if resume:
            self._check_state()
            marginals.classes, marginals.n_columns = self.classes_, len(self.classes_)
        else:
            self._name_classes(marginals, truth)
        classes = marginals.classes
        assert classes is not None
        evidence = Evidence.resume(self._evidence if resume else None, len(classes), multilabel)
        if truth is not None and (self._scope(), self._calibration()) == ("image", "auto"):
            marginals.by_image = marginals.has_images()
        with Threads(self.n_jobs) as threads:
            evidence.gather(marginals, truth, weight, self.ignore_label, solver, threads)
        evidence.check(classes)

        learned = learn(evidence, solver, classes, self._scope(), self._calibration())
        new.classes_, new.n_features_in_, new.scope_ = classes, len(classes), self._scope()
        new.calibration_, new._presence = learned.calibration, learned.presence
        new.n_iter_, new.validation_gain_ = learned.n_iter, float(learned.gain)
        if learned.rule is None:
            _forget(new, "coef_", "intercept_")
        else:
            new.coef_, new.intercept_ = learned.rule
        new._format, new._evidence = FORMAT, evidence.to_plain(small=final)
        self.__dict__ = new.__dict__
        return self

    def _open(self, X: Any) -> Marginals:
        """Return the marginals to decide, with their classes and their calibration."""
        self._solver()
        marginals = Marginals(X, self.input, self.class_axis, by_image=self._scope() == "image")
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                "This IoUDecisionRule is not fitted with its present scope and calibration. Call "
                "fit or fit_transform first; only scope='batch' and scope='image' need no fit, "
                "unless calibration is 'temperature' or 'sigmoid'."
            )
        if not hasattr(self, "classes_"):
            self._name_classes(marginals, None)
            return marginals
        self._check_state()
        self._check_names(X, reset=False)
        marginals.classes, marginals.n_columns = self.classes_, len(self.classes_)
        if self._needs_labels():
            marginals.calibrate = partial(
                calibrate, calibration=self.calibration_, multilabel=self.input == "multilabel"
            )
        return marginals

    def _name_classes(self, marginals: Marginals, truth: Aligned | None) -> None:
        """Give the marginals their classes, and check ``class_weight`` against those."""
        name_classes(marginals, self.classes, truth, self.ignore_label)
        assert marginals.classes is not None
        class_weights(self.class_weight, marginals.classes, np.ones(len(marginals.classes)))

    def _decide(self, marginals: Marginals) -> Iterator[Decided]:
        solver, scope = self._solver(), self._scope()
        # What labels have shown holds for the scope and the calibration of that fit.
        is_learned = self._calibration() == "auto" and vars(self).get("scope_") == scope
        has_rule = scope == "fitted" or (is_learned and hasattr(self, "coef_"))
        rule = affine_rule(self.coef_, self.intercept_) if has_rule else None
        presence = self._presence if is_learned else None
        with Threads(self.n_jobs) as threads:
            if rule is not None and presence is None:
                yield from each_pixel(marginals, rule, threads, solver.progress)
            elif scope == "image":
                yield from each_image(marginals, solver, threads, presence, rule)
            else:
                yield from together(marginals, marginals.keep(), solver)

    def _measure(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Any, Areas, Areas | None, float]:
        marginals = self._open(X)
        classes = marginals.classes
        assert classes is not None
        truth, weight = _aligned(marginals, y, sample_weight)
        return classes, *measure(self._decide(marginals), classes, truth, weight, self.ignore_label)

    def _for_workers(self, marginals: Marginals) -> Self:
        """Return a light copy, which decides each chunk as this rule would."""
        light = copy.copy(self)
        _forget(light, "_evidence")
        return light.set_params(
            classes=marginals.classes, n_jobs=None, verbose=0, random_state=self._solver().seed
        )

    def _scope(self) -> str:
        if self.scope != "auto":
            return self.scope
        return "batch" if self.method in ("greedy", "konno") else "fitted"

    def _calibration(self) -> str | None:
        """Return the calibration in use. Baselines and joint samples stay what they are."""
        is_joint = self.input == "samples" and self._scope() != "fitted"
        is_moot = self.calibration == "auto" and (self.method in BASELINES or is_joint)
        return None if is_moot else self.calibration

    def _needs_labels(self) -> bool:
        return self.calibration not in ("auto", None)

    def _solver(self) -> Solver:
        check_choice("method", self.method, METHODS)
        check_choice("scope", self.scope, ("auto", "fitted", "batch", "image"))
        check_choice("metric", self.metric, SCALE_AND_OVERLAP)
        check_choice("input", self.input, INPUTS)
        check_choice("calibration", self.calibration, CALIBRATIONS)
        check_int("class_axis", self.class_axis, -64, 63)
        check_int("max_iter", self.max_iter, 1, also=[None])
        check_int("working_set_size", self.working_set_size, 1, also=["auto"])
        check_int("verbose", self.verbose, 0, also=[False, True])
        size = None if self.working_set_size == "auto" else int(self.working_set_size)
        random = check_random_state(self.random_state)
        seed = random.randint(2**31 - 1) if self.method == "konno" else 0
        return Solver(
            self.method,
            self.metric,
            self.class_weight,
            self.max_iter,
            size,
            seed,
            Progress(self.verbose),
        )

    def _check_names(self, X: Any, *, reset: bool) -> None:
        if hasattr(X, "columns") and self.input not in ("foreground", "samples"):
            validate_data(self, X, reset=reset, skip_check_array=True)
        elif reset:
            _forget(self, "feature_names_in_")

    def _check_state(self) -> None:
        check_format(getattr(self, "_format", None))
        check_fitted_arrays(self.__dict__)

    def __sklearn_is_fitted__(self) -> bool:
        has_rule = self._scope() != "fitted" or hasattr(self, "coef_")
        return has_rule and (not self._needs_labels() or vars(self).get("calibration_") is not None)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = self._scope() == "fitted" or self._needs_labels()
        tags.target_tags.required = self._needs_labels()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = []
        return tags


def _forget(rule: IoUDecisionRule, *names: str) -> None:
    for name in names:
        rule.__dict__.pop(name, None)


def _aligned(marginals: Marginals, y: Any, weight: Any) -> tuple[Aligned | None, Aligned | None]:
    return (
        None if y is None else Aligned(y, marginals, "y"),
        None if weight is None else Aligned(weight, marginals, "sample_weight"),
    )
