"""The labels and the marginals of one image."""

from typing import Any, Self

import numpy as np
from scipy.special import entr

from .._images.sequences import load
from .._utils.labels import UNLABELLED, distinct_labels, encode_labels, read_labels
from ._drawing import (
    channels_read_by,
    class_colours,
    class_names,
    for_screen,
    marginals_of,
    one_axes,
    pyplot,
    several_axes,
    show,
)


class LabelDisplay:
    """Labels over their image, with a legend.

    Parameters
    ----------
    image : array of shape (height, width) or (height, width, n_channels)
        Of more than three channels, the first three are shown.
    labels : array of shape (height, width)
        Masked pixels are left uncovered.
    classes : array-like of shape (n_classes,), default=None
        By default those in ``labels``. The same classes get the same colours in every plot.
    ignore_label : label, default=None
        Pixels with this label are left uncovered too.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where it was drawn.

    Examples
    --------
    >>> from sklearn_dtf.datasets import make_shapes
    >>> from sklearn_dtf.inspection import LabelDisplay
    >>> X, y = make_shapes(1, random_state=0)
    >>> display = LabelDisplay(X[0], y[0]).plot(names=["ground", "box", "disc", "spot"])
    """

    def __init__(
        self, image: Any, labels: Any, *, classes: Any = None, ignore_label: Any = None
    ) -> None:
        self.image = image
        self.labels = labels
        self.classes = classes
        self.ignore_label = ignore_label

    @classmethod
    def from_estimator(cls, estimator: Any, image: Any, **options: Any) -> Self:
        """Plot the labels that a fitted estimator or pipeline predicts.

        Parameters
        ----------
        estimator : estimator
            It takes a list of images.
        image : array
            One image.
        **options
            Passed to :meth:`plot`.

        Returns
        -------
        display : LabelDisplay
        """
        labels = estimator.predict([image])[0]
        classes = getattr(estimator, "classes_", None)
        return cls(channels_read_by(estimator, image), labels, classes=classes).plot(**options)

    def plot(
        self, ax: Any = None, *, names: Any = None, alpha: float = 0.5, legend: bool = True
    ) -> Self:
        """Draw the image and its labels.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            By default those of a new figure.
        names : list or dict, default=None
            What to call each class.
        alpha : float, default=0.5
            How opaque the labels are.
        legend : bool, default=True
            Whether to put a legend beside the image.

        Returns
        -------
        display : LabelDisplay
        """
        picture = for_screen(self.image)
        values, labelled = read_labels(load(self.labels), self.ignore_label, "labels")
        if values.shape != picture.shape[:2]:
            raise ValueError(
                f"labels has shape {values.shape}, but the image has {picture.shape[:2]} pixels; "
                "expected one label for each, and the image's channels last."
            )
        classes = distinct_labels(values[labelled]) if self.classes is None else self.classes
        indices = encode_labels(values, labelled, np.asarray(classes), "labels")
        names, colours = class_names(classes, names), class_colours(len(classes))
        overlay = np.zeros((*indices.shape, 4))
        overlay[indices != UNLABELLED] = colours[indices[indices != UNLABELLED]]
        self.ax_ = one_axes(ax)
        self.figure_ = self.ax_.figure
        show(self.ax_, np.nan_to_num(picture, nan=1))
        show(self.ax_, overlay, alpha=alpha)
        if legend and names:
            handles = [pyplot().Rectangle((0, 0), 1, 1, color=colour) for colour in colours]
            place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "ncols": -(-len(names) // 20)}
            self.ax_.legend(handles, names, frameon=False, **place)
        return self


class MarginalDisplay:
    """Each class's probability on one image, and the uncertainty.

    Parameters
    ----------
    marginals : array of shape (height, width, n_classes)
        Masked pixels are left blank.
    classes : array-like of shape (n_classes,), default=None
        The label of each column; by default its index.

    Attributes
    ----------
    uncertainty_ : ndarray of shape (height, width)
        The entropy, from 0 for a certain pixel to 1 where all classes are equally probable.
    axes_, figure_ : ndarray of matplotlib Axes, and Figure
        Where it was drawn.

    Examples
    --------
    >>> from sklearn_dtf.inspection import MarginalDisplay
    >>> display = MarginalDisplay([[[1.0, 0.0], [0.5, 0.5]]]).plot()
    >>> display.uncertainty_.tolist()
    [[0.0, 1.0]]
    """

    def __init__(self, marginals: Any, *, classes: Any = None) -> None:
        self.marginals = marginals
        self.classes = classes

    @classmethod
    def from_estimator(cls, estimator: Any, image: Any, **options: Any) -> Self:
        """Plot the marginals that a fitted estimator gives.

        Parameters
        ----------
        estimator : estimator
            Its ``predict_proba`` takes a list of images.
        image : array
            One image.
        **options
            Passed to :meth:`plot`.

        Returns
        -------
        display : MarginalDisplay
        """
        return cls(marginals_of(estimator, [image])[0], classes=estimator.classes_).plot(**options)

    def plot(self, ax: Any = None, *, names: Any = None) -> Self:
        """Draw one panel for each class, and one for the uncertainty.

        Parameters
        ----------
        ax : array-like of n_classes + 1 matplotlib Axes, default=None
            By default those of a new figure.
        names : list or dict, default=None
            What to call each class.

        Returns
        -------
        display : MarginalDisplay
        """
        marginals: Any = np.ma.asarray(load(self.marginals), float)
        n_classes = len(self.classes) if self.classes is not None else marginals.shape[-1]
        if marginals.ndim != 3 or marginals.shape[2] != n_classes:
            raise ValueError(
                f"marginals has shape {marginals.shape}; expected (height, width, n_classes), with "
                "a column for each of classes. Pass those of one image, or one slice of a volume."
            )
        if not np.ma.allclose(marginals.sum(axis=2), 1, atol=0.01) or (marginals < 0).any():
            raise ValueError(
                "marginals must not be negative, and must sum to one along the last axis. Apply "
                "a softmax to logits."
            )
        names = class_names(range(n_classes) if self.classes is None else self.classes, names)
        entropy = entr(marginals.filled(0)).sum(axis=2) / np.log(max(n_classes, 2))
        self.uncertainty_ = np.where(np.ma.getmaskarray(marginals).any(axis=2), np.nan, entropy)
        self.axes_ = several_axes(ax, n_classes + 1)
        self.figure_ = self.axes_[0].figure
        for column, name in enumerate(names):
            drawn = show(self.axes_[column], marginals[..., column], name, vmin=0, vmax=1)
        self.figure_.colorbar(drawn, ax=self.axes_[-2], shrink=0.7)
        drawn = show(self.axes_[-1], self.uncertainty_, "uncertainty", vmin=0, vmax=1, cmap="magma")
        self.figure_.colorbar(drawn, ax=self.axes_[-1], shrink=0.7)
        return self
