"""The decision rule, as a scikit-learn transformer."""

import copy
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Bunch, Tags, check_random_state
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import validate_data

from ._decision.calibration import CALIBRATIONS
from ._decision.evidence import Evidence
from ._decision.fitting import Learned, learn
from ._decision.input.conversion import INPUTS
from ._decision.input.labels import name_classes
from ._decision.input.marginals import Marginals
from ._decision.objective import SCALE_AND_OVERLAP, affine_rule
from ._decision.output import as_dask_arrays, assemble, decide_lazily, is_on_dask
from ._decision.presence import N_FEATURES
from ._decision.report import measure
from ._decision.scopes import Decider
from ._decision.solver import BASELINES, METHODS, Solver
from ._persistence.migrations import FORMAT, Saved, check_format
from ._persistence.state import require
from ._utils.labels import class_weights
from ._utils.params import ArrayOutput, check_choice, check_int
from ._utils.progress import Progress
from ._utils.threads import Threads

SOLVED = (
    *("coef_", "intercept_", "calibration_", "validation_gain_", "n_iter_"),
    *("_absent", "_presence", "_evidence"),
)
"""The attributes that `partial_fit` leaves to be computed when one of them is first needed."""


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
        A map from believed to actual probabilities, which `fit` learns from ``y``; ``method`` then
        decides on the corrected ones. ``"temperature"`` has one slope, and ``"sigmoid"`` adds a
        bias per class. ``"auto"`` adds a slope per class too, but needs no ``y``, and corrects only
        what labels contradict. It falls back to the argmax if held-out images gain nothing, or if
        ``y`` is strokes, and does not favour classes that hardly occur in `fit`. None trusts the
        probabilities as they are.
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
        The number of threads, which share the chunks of an array or, for ``scope="image"``, the
        images. The result does not depend on it.
    random_state : int, RandomState instance or None, default=None
        Seeds Konno's choice of pairs and working sets. The other methods are deterministic.
    verbose : int, default=0
        If positive, print progress and the time left.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        ``classes``; else those of the field before it in a pipeline; else the sorted labels of
        ``y``, if there is one per column; else the column indices. Labels such as 0, 1, 3 and 255,
        of which one may be void, need ``ignore_label`` or ``classes``.
    coef_, intercept_ : ndarray of shape (n_classes,)
        The decision is ``classes_[argmax(coef_ * p + intercept_)]``, or
        ``coef_ * p + intercept_ > 0`` for multilabel input; ``p`` is the probabilities as passed,
        or after the map in `calibration_` if there is one. The other scopes than ``"fitted"``
        mostly solve anew, and then lack these.
    calibration_ : ndarray of shape (2, n_classes), or None
        The slopes and the biases of the map ``softmax(slope * log(p) + bias)``. With the default
        ``method``, ``scope`` and ``calibration`` it is None, since `coef_` holds the correction.
    validation_gain_ : float
        With ``calibration="auto"``, the gain in ``metric`` over the argmax on images that were
        held out within `fit`, on the scale of 0 to 1. It is 0 if there was none, and the rule is
        then the argmax. NaN if there were no labels to tell.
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
        """Add marginals to a bounded sample of all that came before.

        The rule is solved on that sample when it is next used, inspected or saved.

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
        decider = self._decider(X)
        if is_on_dask(X) and self._scope() != "batch":
            return decide_lazily(self._for_workers(decider).transform, decider.marginals)
        labels = assemble(decider.decisions(self.n_jobs), decider.marginals, self.ignore_label)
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
        _, actual, _ = measure(self._decider(X, y, sample_weight), self.ignore_label, self.n_jobs)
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
        believed, _, accuracy = measure(self._decider(X), self.ignore_label, self.n_jobs)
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
        decider = self._decider(X, y, sample_weight)
        classes = decider.marginals.classes
        believed, actual, _ = measure(decider, self.ignore_label, self.n_jobs)
        return Bunch(
            classes=classes.copy(),
            believed=believed.scores(metric),
            actual=actual.scores(metric)[: len(classes)],
            believed_area=believed.true,
            actual_area=actual.true[: len(classes)],
            predicted_area=believed.predicted,
        )

    def _learn(self, X: Any, y: Any, sample_weight: Any, *, resume: bool, final: bool) -> Self:
        """Add to the evidence, and solve if ``final``. A failure leaves the rule as it was."""
        solver, scope, calibration = self._solver(), self._scope(), self._calibration()
        marginals = Marginals(X, self.input, self.class_axis, y, sample_weight)
        self._name_classes(marginals, X, as_in_fit=resume)
        classes = marginals.classes
        if resume and "_unsolved" in vars(self):
            evidence = self._unsolved[0].copy()
        else:
            plain = self._evidence if resume else None
            evidence = Evidence.resume(plain, len(classes), self.input == "multilabel")
        if y is not None and (scope, calibration) == ("image", "auto"):
            marginals.by_image = marginals.has_images()
        with Threads(self.n_jobs) as threads:
            evidence.gather(marginals, self.ignore_label, solver, threads)
        if self._needs_labels() and evidence.labelled.is_empty():
            raise ValueError(
                f"calibration={calibration!r} is learned from labels, but y is missing or has no "
                "labelled pixel. Pass y to fit; one densely labelled area is enough."
            )

        unsolved = (evidence, solver, classes, scope, calibration)
        state = _solved(*unsolved, small=True) if final else {"_unsolved": unsolved}
        self._check_names(X, reset=not resume)
        _forget(self, "_unsolved", *SOLVED)
        self.__dict__.update(state, classes_=classes, n_features_in_=len(classes))
        self.scope_, self._format = scope, FORMAT
        return self

    def _solve(self) -> None:
        """Solve on what `partial_fit` has gathered, with the settings of its last call."""
        if unsolved := vars(self).get("_unsolved"):
            evidence, *settings = unsolved
            # On a copy, since several threads may come here at once.
            self.__dict__.update(_solved(evidence.copy(), *settings, small=False))
            _forget(self, "_unsolved")

    def __getattr__(self, name: str) -> Any:
        if name in SOLVED:
            self._solve()
        return object.__getattribute__(self, name)

    def __getstate__(self) -> dict[str, Any]:
        self._solve()
        return super().__getstate__()

    def _decider(self, X: Any, y: Any = None, sample_weight: Any = None) -> Decider:
        solver = self._solver()
        marginals = Marginals(X, self.input, self.class_axis, y, sample_weight)
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                "This IoUDecisionRule is not fitted with its present scope and calibration. Call "
                "fit or fit_transform first; only scope='batch' and scope='image' need no fit, "
                "unless calibration is 'temperature' or 'sigmoid'."
            )
        marginals.by_image = self._scope() == "image"
        if marginals.by_image and not marginals.has_images():
            raise ValueError(
                "scope='image' decides each item of the first axis, but X has shape "
                f"{tuple(marginals.X.shape)}. Put the marginals of a single image in a list: [p]. "
                "For chains, pass list(p)."
            )
        self._solve()
        self._name_classes(marginals, X, as_in_fit=hasattr(self, "classes_"))
        return Decider(marginals, solver, self._learned())

    def _name_classes(self, marginals: Marginals, X: Any, *, as_in_fit: bool) -> None:
        """Give the marginals their classes, and check ``class_weight`` against those."""
        if as_in_fit:
            _check_state(self.__dict__)
            self._check_names(X, reset=False)
            marginals.classes = self.classes_
        else:
            marginals.classes = name_classes(marginals, self.classes, self.ignore_label)
        class_weights(self.class_weight, marginals.classes, np.ones(len(marginals.classes)))

    def _learned(self) -> Learned:
        """Return the part of what `fit` learned that holds for the present settings."""
        rule = affine_rule(self.coef_, self.intercept_) if hasattr(self, "coef_") else None
        if self._scope() == "fitted":
            return Learned(rule, self.calibration_)
        if self._calibration() == "auto" and vars(self).get("scope_") == self._scope():
            return Learned(rule, self.calibration_, self._absent, self._presence)
        return Learned(calibration=self.calibration_ if self._needs_labels() else None)

    def _for_workers(self, decider: Decider) -> Self:
        """Return a light copy, which decides each chunk as this rule would."""
        light = copy.copy(self)
        _forget(light, "_evidence")
        return light.set_params(
            classes=decider.marginals.classes,
            n_jobs=None,
            verbose=0,
            random_state=decider.solver.seed,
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

    def __sklearn_is_fitted__(self) -> bool:
        has_rule = self._scope() != "fitted" or hasattr(self, "coef_")
        has_calibration = getattr(self, "calibration_", None) is not None
        return has_rule and (has_calibration or not self._needs_labels())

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


def _solved(evidence: Evidence, *settings: Any, small: bool) -> dict[str, Any]:
    """Return the attributes in `SOLVED`."""
    learned = learn(evidence, *settings)
    state: dict[str, Any] = {
        "calibration_": learned.calibration,
        "validation_gain_": float(learned.gain),
        "n_iter_": learned.n_iter,
        "_absent": learned.absent,
        "_presence": learned.presence,
        "_evidence": evidence.to_plain(small=small),
    }
    if learned.rule is not None:
        state["coef_"], state["intercept_"] = learned.rule
    return state


def _check_state(state: dict[str, Any]) -> None:
    """Refuse attributes of a fitted rule that do not fit each other."""
    check_format(state.get("_format"))
    classes = state["classes_"]
    require(isinstance(classes, np.ndarray) and classes.ndim == 1, "classes_ is not a vector")
    n = len(classes)
    require(n == state.get("n_features_in_"), "classes_ has not one label per column")
    has_coef, has_intercept = (state.get(name) is not None for name in ("coef_", "intercept_"))
    require(has_coef == has_intercept, "coef_ or intercept_ is missing")
    for name, shape, kinds in [
        ("coef_", (n,), "iuf"),
        ("intercept_", (n,), "iuf"),
        ("calibration_", (2, n), "iuf"),
        ("_absent", (n,), "b"),
        ("_presence", (N_FEATURES + n,), "iuf"),
    ]:
        if state.get(name) is not None:
            array = np.asarray(state[name])
            is_finite = array.dtype.kind in kinds and np.isfinite(array).all()
            require(is_finite and array.shape == shape, f"{name} is not {shape} finite numbers")
