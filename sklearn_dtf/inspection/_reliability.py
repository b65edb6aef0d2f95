"""What marginals promise, beside what the labels show."""

from typing import Any, Self

import numpy as np

from .._decision.input.labels import true_indices
from .._decision.input.marginals import Marginals
from .._utils.labels import UNLABELLED, check_classes
from .._utils.params import check_int
from ._drawing import class_names, marginals_of, one_axes


class ReliabilityDisplay:
    """How often the most probable class is right, against its probability.

    A curve below the diagonal shows overconfident marginals. Make one with
    :meth:`from_estimator` or :meth:`from_predictions`, on images that the model has not seen.

    Parameters
    ----------
    believed, actual, shares : ndarray of shape (n_bins,)
        For each bin that holds pixels: their mean probability, the share of them that is right,
        and their share of all labelled pixels.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.

    Examples
    --------
    >>> from sklearn_dtf.inspection import ReliabilityDisplay
    >>> display = ReliabilityDisplay.from_predictions([0, 0, 0, 1], [[0.875, 0.125]] * 4)
    >>> display.believed, display.actual
    (array([0.875]), array([0.75]))
    """

    def __init__(self, believed: Any, actual: Any, shares: Any) -> None:
        self.believed = believed
        self.actual = actual
        self.shares = shares

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: Any, *, n_bins: int = 10, **options: Any
    ) -> Self:
        """Plot the reliability of a fitted estimator's marginals.

        Parameters
        ----------
        estimator : estimator
            It has ``predict_proba``, and its ``ignore_label`` applies to ``y``.
        X, y : list, array or lazy sequence
            Images and their label maps.
        n_bins : int, default=10
            The number of equal steps from probability 0 to 1.
        **options
            Passed to :meth:`plot`.

        Returns
        -------
        display : ReliabilityDisplay
        """
        last = estimator[-1] if hasattr(estimator, "steps") else estimator
        return cls.from_predictions(
            y,
            marginals_of(estimator, X),
            classes=estimator.classes_,
            ignore_label=getattr(last, "ignore_label", None),
            n_bins=n_bins,
            **options,
        )

    @classmethod
    def from_predictions(
        cls,
        y: Any,
        marginals: Any,
        *,
        classes: Any = None,
        ignore_label: Any = None,
        n_bins: int = 10,
        **options: Any,
    ) -> Self:
        """Plot the reliability of anyone's marginals, which are read chunk by chunk.

        Parameters
        ----------
        y : array of shape (...), or sequence of such arrays
            Label maps. Masked pixels do not count.
        marginals : array of shape (..., n_classes), or sequence of such arrays
            Probabilities.
        classes : array-like of shape (n_classes,), default=None
            The label of each column; by default its index.
        ignore_label : label, default=None
            Pixels with this label do not count.
        n_bins : int, default=10
            The number of equal steps from probability 0 to 1.
        **options
            Passed to :meth:`plot`.

        Returns
        -------
        display : ReliabilityDisplay
        """
        check_int("n_bins", n_bins, 1)
        source = Marginals(marginals, "proba", -1, y)
        n_classes = source.count_classes(source.first_array())
        classes = np.arange(n_classes) if classes is None else check_classes(classes, ignore_label)
        if len(classes) != n_classes:
            raise ValueError(f"classes has {len(classes)} labels for {n_classes} columns.")
        source.classes, sums = classes, np.zeros((3, n_bins))
        for chunk in source.chunks():
            proba, truth = source.read(chunk), true_indices(chunk, source, ignore_label)
            labelled = truth != UNLABELLED
            right = proba.argmax(axis=0) == truth
            believed = proba.max(axis=0)[labelled]
            bins = np.minimum(believed * n_bins, n_bins - 1).astype(np.intp)
            sums += [
                np.bincount(bins, weights, n_bins) for weights in (believed, right[labelled], None)
            ]
        if not sums[2].any():
            raise ValueError("y has no labelled pixel: all are masked or equal to ignore_label.")
        believed, actual, sizes = sums[:, sums[2] > 0]
        return cls(believed / sizes, actual / sizes, sizes / sizes.sum()).plot(**options)

    def plot(self, ax: Any = None, *, name: str | None = None) -> Self:
        """Draw the curve, with a dot for each bin that grows with its share of the pixels.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            By default those of a new figure. Several curves can share them.
        name : str, default=None
            What the legend calls the curve.

        Returns
        -------
        display : ReliabilityDisplay
        """
        self.ax_ = one_axes(ax)
        self.figure_ = self.ax_.figure
        believed, actual = np.dot([self.believed, self.actual], self.shares)
        label = f"{name + ': ' if name else ''}believed {believed:.1%}, actual {actual:.1%}"
        self.ax_.plot([0, 1], [0, 1], ":", color="grey")
        (line,) = self.ax_.plot(self.believed, self.actual, label=label)
        sizes = 8 + 200 * np.asarray(self.shares)
        self.ax_.scatter(self.believed, self.actual, sizes, color=line.get_color())
        self.ax_.set(xlabel="probability of the most probable class", ylabel="share that is right")
        self.ax_.legend(loc="upper left", fontsize="small")
        return self


class BelievedScoreDisplay:
    """Each class's believed IoU beside its actual one.

    The rule maximises the believed score, so a wide gap shows marginals that mislead it.

    Parameters
    ----------
    report : Bunch
        From :meth:`~sklearn_dtf.IoUDecisionRule.class_report`.
    metric : {"iou", "dice"}, default="iou"
        The score in the report.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.

    Examples
    --------
    >>> from sklearn_dtf import IoUDecisionRule
    >>> from sklearn_dtf.inspection import BelievedScoreDisplay
    >>> p, y = [[0.9, 0.1], [0.8, 0.2], [0.1, 0.9]], [0, 1, 1]
    >>> display = BelievedScoreDisplay.from_estimator(IoUDecisionRule().fit(p), p, y)
    >>> display.report.actual
    array([0.5, 0.5])
    """

    def __init__(self, report: Any, *, metric: str = "iou") -> None:
        self.report = report
        self.metric = metric

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, y: Any, *, metric: str = "iou", **options: Any
    ) -> Self:
        """Plot the scores of a rule's decisions.

        Parameters
        ----------
        estimator : IoUDecisionRule, or a pipeline that ends in one
            Fitted, if its scope needs that.
        X : list, array or lazy sequence
            Marginals for a rule; images for a pipeline.
        y : list, array or lazy sequence
            Label maps.
        metric : {"iou", "dice"}, default="iou"
            The score.
        **options
            Passed to :meth:`plot`.

        Returns
        -------
        display : BelievedScoreDisplay
        """
        *before, (_, rule) = getattr(estimator, "steps", [("rule", estimator)])
        if not hasattr(rule, "class_report"):
            raise ValueError(
                f"Expected an IoUDecisionRule, or a pipeline that ends in one, got a "
                f"{type(rule).__name__}. For the argmax, use IoUDecisionRule('argmax')."
            )
        marginals = estimator[:-1].transform(X) if before else X
        return cls(rule.class_report(marginals, y, metric=metric), metric=metric).plot(**options)

    def plot(self, ax: Any = None, *, names: Any = None) -> Self:
        """Draw two bars for each class.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            By default those of a new figure.
        names : list or dict, default=None
            What to call each class.

        Returns
        -------
        display : BelievedScoreDisplay
        """
        names = class_names(self.report["classes"], names)
        self.ax_ = one_axes(ax)
        self.figure_ = self.ax_.figure
        places = np.arange(len(names))
        for shift, kind in ((-0.2, "believed"), (0.2, "actual")):
            scores = self.report[kind]
            self.ax_.bar(
                places + shift, scores, 0.4, label=f"{kind}, mean {np.nanmean(scores):.1%}"
            )
        self.ax_.set_xticks(places, names, rotation=90 if len(names) > 6 else 0)
        self.ax_.set(ylabel="Dice" if self.metric == "dice" else "IoU", ylim=(0, 1))
        self.ax_.legend(loc="lower left", fontsize="small")
        return self
