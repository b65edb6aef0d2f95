"""The spread of rows of features, and their principal axes."""

import math

import numpy as np
from numpy.typing import NDArray

SPARSE_OUTLIER_SHARE = 0.2
"""Of the values that differ from a blank ground, the share at each end that may be outliers."""


def deviation_of(rows: NDArray[np.floating]) -> NDArray[np.float64]:
    """Return each column's standard deviation, or 1 where that is mere rounding."""
    deviation = rows.std(axis=0, dtype=np.float64)
    return np.where(deviation > 1e-12 * np.abs(rows).max(axis=0), deviation, 1.0)


def robust_moments(
    rows: NDArray[np.floating], outlier_share: float
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return each column's mean and deviation, `without_outliers`."""
    rows = without_outliers(rows, outlier_share)
    return rows.mean(axis=0, dtype=np.float64), deviation_of(rows)


def without_outliers(rows: NDArray[np.floating], share: float) -> NDArray[np.floating]:
    """Return the rows with each column's outliers moved to the edge of its bulk.

    The bulk is all but this ``share`` of the values at each end. An outlier lies further from the
    bulk than the bulk is wide, so a column without any is left as it is.
    """
    low, high = np.transpose([_bulk(column, share) for column in np.sort(rows.T)])
    clipped = rows.clip(low, high)
    return np.where(np.abs(rows - clipped) > high - low, clipped, rows)


def _bulk(ordered: NDArray[np.floating], share: float) -> NDArray[np.floating]:
    """Return the least and the greatest value of the bulk of a sorted column."""
    n_outer = math.ceil(share * (len(ordered) - 1))
    ends = ordered[[n_outer, -1 - n_outer]]
    if ends[0] < ends[1] or ordered[0] == ordered[-1]:
        return ends
    # On a blank ground, the few values that vary are the objects.
    objects = ordered[ordered != ends[0]]
    n_outer = int(SPARSE_OUTLIER_SHARE * len(objects))
    return np.sort([ends[0], objects[n_outer], objects[-1 - n_outer]])[::2]


def principal_axes(
    centered: NDArray[np.floating], count: int | None = None
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the largest variances, and as rows their axes, whose largest entries are positive."""
    covariance = np.asarray(centered.T @ centered, np.float64) / len(centered)
    variances, axes = np.linalg.eigh(covariance)
    variances, axes = variances[::-1][:count], axes.T[::-1][:count]
    largest = axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)]
    return variances, axes * np.sign(largest)[:, None]
