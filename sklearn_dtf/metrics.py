"""Scores for label maps.

Every function reads its input image by image, and every score works with
:func:`sklearn.metrics.make_scorer`. One-hot and colour maps are refused, and so are two maps that
plainly code their classes differently, such as 0 and 255 beside 0 and 1.
"""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._images.label_pairs import NO_PAIRS, Counts, Pairs, count_objects, count_pairs
from ._images.sequences import as_batch, check_same_length, length
from ._utils.labels import check_classes
from ._utils.params import check_choice
from ._utils.wording import ScoreTable

__all__ = [
    "class_accuracy_score",
    "dice_score",
    "mean_iou_score",
    "object_f1_score",
    "pixel_accuracy_score",
    "pixel_confusion_matrix",
    "pixel_report",
]

# From the weight of a class in both maps, in the truth and in the prediction, to the numerator
# and the denominator of its score.
_Ratio = Callable[[Any, Any, Any], tuple[Any, Any]]


def mean_iou_score(
    y_true: Any,
    y_pred: Any,
    *,
    ignore_label: Any = None,
    labels: Any = None,
    scope: str = "batch",
    average: str | None = "macro",
    sample_weight: Any = None,
) -> Any:
    """Compute the intersection over union (Jaccard index) of each class, and average it.

    A class that is in neither the truth nor the prediction is left out of the mean.

    Parameters
    ----------
    y_true : array of shape (n_images, ...), or sequence of arrays
        True label maps: a stack, a list, a lazy sequence, or a vector of labels. Masked pixels
        are not scored.
    y_pred : array of shape (n_images, ...), or sequence of arrays
        Predicted label maps. Masked pixels are not scored.
    ignore_label : label, default=None
        Pixels with this true label are not scored. It is never a class: to predict it is a miss.
    labels : array-like of shape (n_classes,), default=None
        The classes to average over. By default, the sorted labels of the scored pixels.
    scope : {"batch", "image"}, default="batch"
        ``"batch"`` pools the pixels of all images. ``"image"`` scores each image on the classes
        in its own truth or prediction, then averages over the images that have any.
    average : {"macro", "weighted", "micro"} or None, default="macro"
        The plain mean over classes, the mean weighted by true area, the score of the summed
        counts, or one score per class.
    sample_weight : array-like or sequence of arrays, default=None
        One number per image, or one map per image. With ``scope="image"``, an image counts by
        the mean weight of its scored pixels.

    Returns
    -------
    score : float, or ndarray of shape (n_classes,) if ``average=None``
        Between 0 and 1, and NaN for a class that is left out.

    Examples
    --------
    >>> from sklearn_dtf.metrics import mean_iou_score
    >>> round(mean_iou_score([0, 0, 2, 2], [0, 2, 2, 2]), 4)
    0.5833
    >>> mean_iou_score([2, 1, 0, 0], [2, 1, 0, 1], ignore_label=0)
    1.0
    """
    return _score(_iou, y_true, y_pred, ignore_label, labels, scope, average, sample_weight)


def dice_score(
    y_true: Any,
    y_pred: Any,
    *,
    ignore_label: Any = None,
    labels: Any = None,
    scope: str = "batch",
    average: str | None = "macro",
    sample_weight: Any = None,
) -> Any:
    """Compute the Dice coefficient (F1 score) of each class, and average it.

    A class that is in neither the truth nor the prediction is left out of the mean.

    Parameters
    ----------
    y_true, y_pred : array of shape (n_images, ...), or sequence of arrays
        True and predicted label maps.
    ignore_label, labels, scope, average, sample_weight : optional
        As in :func:`mean_iou_score`.

    Returns
    -------
    score : float, or ndarray of shape (n_classes,) if ``average=None``
        Between 0 and 1, and NaN for a class that is left out.

    Examples
    --------
    >>> from sklearn_dtf.metrics import dice_score
    >>> dice_score([0, 0, 1, 1], [0, 1, 1, 1], labels=[1])
    0.8
    """
    return _score(_dice, y_true, y_pred, ignore_label, labels, scope, average, sample_weight)


def class_accuracy_score(
    y_true: Any,
    y_pred: Any,
    *,
    ignore_label: Any = None,
    labels: Any = None,
    scope: str = "batch",
    average: str | None = "macro",
    sample_weight: Any = None,
) -> Any:
    """Compute the share of each class's pixels that were found (recall), and average it.

    A class that is not in the truth is left out of the mean.

    Parameters
    ----------
    y_true, y_pred : array of shape (n_images, ...), or sequence of arrays
        True and predicted label maps.
    ignore_label, labels, scope, average, sample_weight : optional
        As in :func:`mean_iou_score`.

    Returns
    -------
    score : float, or ndarray of shape (n_classes,) if ``average=None``
        Between 0 and 1, and NaN for a class that is left out.

    Examples
    --------
    >>> from sklearn_dtf.metrics import class_accuracy_score
    >>> class_accuracy_score([0, 0, 0, 1], [0, 0, 0, 0])
    0.5
    """
    return _score(_recall, y_true, y_pred, ignore_label, labels, scope, average, sample_weight)


def pixel_accuracy_score(
    y_true: Any,
    y_pred: Any,
    *,
    ignore_label: Any = None,
    labels: Any = None,
    scope: str = "batch",
    sample_weight: Any = None,
) -> float:
    """Compute the share of pixels that have the right label.

    Parameters
    ----------
    y_true, y_pred : array of shape (n_images, ...), or sequence of arrays
        True and predicted label maps.
    labels : array-like of shape (n_classes,), default=None
        Score only the pixels with these true labels.
    ignore_label, scope, sample_weight : optional
        As in :func:`mean_iou_score`.

    Returns
    -------
    score : float
        Between 0 and 1.

    Examples
    --------
    >>> from sklearn_dtf.metrics import pixel_accuracy_score
    >>> pixel_accuracy_score([0, 0, 0, 1], [0, 0, 0, 0])
    0.75
    """
    return _score(_recall, y_true, y_pred, ignore_label, labels, scope, "micro", sample_weight)


def pixel_confusion_matrix(
    y_true: Any,
    y_pred: Any,
    *,
    ignore_label: Any = None,
    labels: Any = None,
    scope: str = "batch",
    normalize: str | None = None,
    sample_weight: Any = None,
) -> NDArray[Any]:
    """Count the pixels of each true class that were given each label.

    The result can be drawn by :class:`sklearn.metrics.ConfusionMatrixDisplay`.

    Parameters
    ----------
    y_true, y_pred : array of shape (n_images, ...), or sequence of arrays
        True and predicted label maps.
    labels : array-like of shape (n_classes,), default=None
        The rows and columns, in order; by default the sorted labels of the scored pixels. A pixel
        whose true or predicted label is not among them is left out.
    scope : {"batch", "image"}, default="batch"
        ``"batch"`` gives one matrix, and ``"image"`` one for each image.
    normalize : {"true", "pred", "all"} or None, default=None
        Divide by the sum of each row, of each column, or of the matrix. Empty ones stay zero.
    ignore_label, sample_weight : optional
        As in :func:`mean_iou_score`.

    Returns
    -------
    matrix : ndarray of shape (n_classes, n_classes) or (n_images, n_classes, n_classes)
        Rows are true labels and columns predicted ones. Integers, unless weighted or normalized.

    Examples
    --------
    >>> from sklearn_dtf.metrics import pixel_confusion_matrix
    >>> pixel_confusion_matrix([0, 0, 2, 2, 255], [0, 2, 2, 2, 0], ignore_label=255)
    array([[1, 1],
           [0, 2]])
    """
    axes: dict[str, int | tuple[int, int]] = {"true": 2, "pred": 1, "all": (1, 2)}
    check_choice("normalize", normalize, (*axes, None))
    groups, _, labels = _counted(y_true, y_pred, ignore_label, labels, scope, sample_weight)
    places = {label: index for index, label in enumerate(labels)}
    # Other labels go to a last row and column, which are cut off.
    matrices = np.zeros((len(groups), len(labels) + 1, len(labels) + 1))
    for matrix, pairs in zip(matrices, groups, strict=True):
        rows, columns = (
            np.array([places.get(label, -1) for label in found.tolist()], dtype=np.intp)
            for found in (pairs.true, pairs.predicted)
        )
        matrix[rows, columns] = pairs.sizes
    result = matrices[:, :-1, :-1]
    if normalize is not None:
        result = np.nan_to_num(_divide(result, result.sum(axes[normalize], keepdims=True)))
    result = result.astype(np.int64 if normalize is None and sample_weight is None else float)
    return result if scope == "image" else result[0]


def pixel_report(
    y_true: Any,
    y_pred: Any,
    *,
    ignore_label: Any = None,
    labels: Any = None,
    target_names: Mapping[Any, str] | None = None,
    spacing: Any = None,
    unit: str | None = None,
) -> ScoreTable:
    """Tabulate each class's IoU, Dice, precision, recall and area, with all images pooled.

    Parameters
    ----------
    y_true, y_pred : array of shape (n_images, ...), or sequence of arrays
        True and predicted label maps.
    ignore_label, labels : optional
        As in :func:`mean_iou_score`.
    target_names : dict, default=None
        The name to show for a label.
    spacing : sequence of float, or one for each image, default=None
        A pixel's size along each axis. It changes the areas, which for volumes are volumes, and
        not the scores. Without it, areas are numbers of pixels.
    unit : str, default=None
        The unit of ``spacing``, such as ``"mm"``.

    Returns
    -------
    report : dict of lists
        The columns ``"class"``, ``"iou"``, ``"dice"``, ``"precision"``, ``"recall"``,
        ``"true_area"`` and ``"predicted_area"``, of the pixels that are scored. The last row,
        ``"all"``, has the means over classes and the sums of the areas. A score of 0 / 0 is NaN,
        and is left out of the mean. The report prints as a table, ``pandas.DataFrame`` takes it,
        and its attribute ``unit`` is that of the areas.

    Examples
    --------
    >>> from sklearn_dtf.metrics import pixel_report
    >>> truth, found = [[[0, 0], [1, 1]]], [[[0, 1], [1, 1]]]
    >>> pixel_report(truth, found, target_names={1: "cell"}, spacing=(0.5, 0.5), unit="mm")
    class     iou    dice  precision  recall  true_area (mm^2)  predicted_area (mm^2)
    0      0.5000  0.6667     1.0000  0.5000               0.5                   0.25
    cell   0.6667  0.8000     0.6667  1.0000               0.5                   0.75
    all    0.5833  0.7333     0.8333  0.7500                 1                      1
    """
    sizes, unit = _pixel_sizes(y_true, spacing, unit)
    scope = "image" if len(sizes) > 1 else "batch"
    groups, _, labels = _counted(y_true, y_pred, ignore_label, labels, scope, None)
    counts = np.array([_by_class(pairs.counts(ignore_label), labels) for pairs in groups])
    names = target_names or {}
    titles = [names.get(label, label) for label in labels]
    return tabulate(titles, counts.sum(axis=0), np.tensordot(sizes, counts, 1), unit)


def tabulate(titles: list[Any], counts: Any, areas: Any, unit: str | None) -> ScoreTable:
    """Return the table of :func:`pixel_report`. The command ``score`` makes its own counts.

    ``counts`` has three rows: each class's pixels in both maps, in the truth and in the prediction.
    ``areas`` has the same in ``unit``.
    """
    report = ScoreTable({"class": [*titles, "all"]})
    ratios = {"iou": _iou, "dice": _dice, "precision": _precision, "recall": _recall}
    for name, ratio in ratios.items():
        scores = _divide(*ratio(*counts))
        report[name] = [*scores.tolist(), float(_mean_of_defined(scores, np.ones(len(titles))))]
    for name, row in (("true_area", areas[1]), ("predicted_area", areas[2])):
        report[name] = [*row.tolist(), float(row.sum())]
    report.unit = unit
    return report


def object_f1_score(y_true: Any, y_pred: Any, *, threshold: float = 0.5) -> float:
    """Compute the F1 score of finding separate objects, with all images pooled.

    A predicted object is right if its IoU with a true one is above ``threshold``. Each object is
    matched at most once. The score is twice the matches over the true and predicted objects
    together, and 1 if there are none.

    Parameters
    ----------
    y_true, y_pred : array of shape (n_images, ...), or sequence of arrays
        Maps with a positive number for each object, and 0 for none. The numbers need not agree.
        Masked pixels are not scored, nor is a predicted object that lies mostly in them. Put a
        single volume in a list: an array of three axes is a stack of images.
    threshold : float, default=0.5
        From 0 up to, but not including, 1.

    Returns
    -------
    score : float
        Between 0 and 1.

    Examples
    --------
    >>> from sklearn_dtf.metrics import object_f1_score
    >>> truth = [[1, 1, 0, 2, 2], [1, 1, 0, 2, 2]]
    >>> found = [[7, 7, 0, 0, 0], [7, 0, 0, 0, 3]]
    >>> object_f1_score([truth], [found])
    0.5
    """
    if not isinstance(threshold, Real) or not 0 <= float(threshold) < 1:
        raise ValueError(f"threshold must be an IoU of at least 0 and under 1, got {threshold!r}.")
    (y_true, is_stack), (y_pred, _) = as_batch(y_true, "y_true"), as_batch(y_pred, "y_pred")
    if is_stack and len(y_true.shape) == 2:
        y_true, y_pred = [y_true], [y_pred]
    check_same_length(y_pred, length(y_true), "y_pred", "y_true")
    if not length(y_true):
        raise ValueError("y_true holds no maps; expected at least one.")
    counts = [
        count_objects(y_true[index], y_pred[index], threshold, f"image {index}")
        for index in range(length(y_true))
    ]
    n_matched, n_true, n_predicted = np.sum(counts, axis=0).tolist()
    return 2 * n_matched / (n_true + n_predicted) if n_true or n_predicted else 1.0


def _pixel_sizes(y_true: Any, spacing: Any, unit: str | None) -> tuple[NDArray[Any], str | None]:
    """Return the area of a pixel, once or for each image, and its unit."""
    if spacing is None:
        if unit is not None:
            raise ValueError(f"unit is {unit!r}, but spacing is missing. Give a pixel's size too.")
        return np.ones(1), "pixels"
    maps, is_stack = as_batch(y_true, "y_true")
    sides = np.asarray(spacing, np.float64)
    if sides.ndim not in (1, 2) or not (np.isfinite(sides) & (sides > 0)).all():
        raise ValueError(
            f"spacing must be a positive number for each axis, such as (0.5, 0.5); got {spacing!r}."
        )
    if sides.ndim == 2 and len(sides) != length(maps):
        raise ValueError(
            f"spacing is given for {len(sides)} images, but y_true has {length(maps)}."
        )
    shape, ndim = np.shape(maps[0]) if length(maps) else (), sides.shape[-1]
    if not sum(n > 1 for n in shape) <= ndim <= len(shape) + is_stack:
        raise ValueError(f"spacing has {ndim} axes, but the first label map has the shape {shape}.")
    return np.atleast_2d(sides).prod(axis=1), unit and f"{unit}^{ndim}"


def _iou(both: Any, true: Any, predicted: Any) -> tuple[Any, Any]:
    return both, true + predicted - both


def _dice(both: Any, true: Any, predicted: Any) -> tuple[Any, Any]:
    return 2 * both, true + predicted


def _precision(both: Any, true: Any, predicted: Any) -> tuple[Any, Any]:
    return both, predicted


def _recall(both: Any, true: Any, predicted: Any) -> tuple[Any, Any]:
    return both, true


def _score(
    ratio: _Ratio,
    y_true: Any,
    y_pred: Any,
    ignore_label: Any,
    labels: Any,
    scope: str,
    average: str | None,
    sample_weight: Any,
) -> Any:
    check_choice("average", average, ("macro", "weighted", "micro", None))
    groups, weights, labels = _counted(y_true, y_pred, ignore_label, labels, scope, sample_weight)
    scores = [_averaged(ratio, pairs.counts(ignore_label), labels, average) for pairs in groups]
    score = _mean_of_defined(np.array(scores).T, weights)
    return score if average is None else float(score)


def _counted(
    y_true: Any, y_pred: Any, ignore_label: Any, labels: Any, scope: str, sample_weight: Any
) -> tuple[list[Pairs], NDArray[np.float64], list[Any]]:
    """Return the pairs of each image or of the batch, the weights of those, and the classes."""
    check_choice("scope", scope, ("batch", "image"))
    if labels is not None:
        labels = check_classes(labels, ignore_label).tolist()
    pooled, images, weights = NO_PAIRS, [], []
    by_image = scope == "image"
    for pairs, weight in count_pairs(
        y_true, y_pred, sample_weight, ignore_label, by_image=by_image
    ):
        pooled += pairs
        if by_image:
            images.append(pairs)
            weights.append(weight)
    if not pooled.sizes.any():
        raise ValueError(
            "There is no pixel to score: y_true is empty, or every pixel is masked, has "
            "ignore_label or has zero weight."
        )
    pooled.check_coding(ignore_label, labels)
    labels = sorted(pooled.counts(ignore_label)) if labels is None else labels
    return images or [pooled], np.array(weights or [1.0]), labels


def _by_class(counts: Counts, labels: list[Any]) -> NDArray[np.float64]:
    """Return three rows: each class's weight in both maps, in the truth and in the prediction."""
    return np.array([counts.get(label, np.zeros(3)) for label in labels]).T


def _averaged(ratio: _Ratio, counts: Counts, labels: list[Any], average: str | None) -> Any:
    both, true, predicted = _by_class(counts, labels)
    numerator, denominator = ratio(both, true, predicted)
    if average == "micro":
        return _divide(numerator.sum(), denominator.sum())
    scores = _divide(numerator, denominator)
    if average is None:
        return scores
    return _mean_of_defined(scores, true if average == "weighted" else np.ones(len(labels)))


def _mean_of_defined(scores: NDArray[np.float64], weights: NDArray[np.float64]) -> Any:
    """Return the weighted mean along the last axis, leaving out NaN."""
    return _divide(np.nan_to_num(scores) @ weights, ~np.isnan(scores) @ weights)


def _divide(numerator: Any, denominator: Any) -> Any:
    with np.errstate(invalid="ignore"):
        return np.divide(numerator, denominator)
