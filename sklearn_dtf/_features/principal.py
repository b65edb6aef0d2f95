"""The spread of rows of features, and their principal axes."""

import math

import numpy as np
from numpy.typing import NDArray


def deviation_of(rows: NDArray[np.floating]) -> NDArray[np.float64]:
    """Return each column's standard deviation, or 1 where that is mere rounding."""
    deviation = rows.std(axis=0, dtype=np.float64)
    return np.where(deviation > 1e-12 * np.abs(rows).max(axis=0), deviation, 1.0)


def robust_moments(
    rows: NDArray[np.floating], outlier_share: float
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return each column's mean and deviation, with its outliers moved to the edge of the bulk.

    The bulk is all but ``outlier_share`` of the values at each end. An outlier lies further from
    the bulk than the bulk is wide, so a column without any has its plain moments.
    """
    ordered, n_outer = np.sort(rows, axis=0), math.ceil(outlier_share * (len(rows) - 1))
    low, high = ordered[n_outer], ordered[-1 - n_outer]
    clipped = rows.clip(low, high)
    # Outliers do set the scale if they are all that varies.
    rows = np.where((np.abs(rows - clipped) > high - low) & (high > low), clipped, rows)
    return rows.mean(axis=0, dtype=np.float64), deviation_of(rows)


def principal_axes(
    centered: NDArray[np.floating], count: int | None = None
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the largest variances, and as rows their axes, whose largest entries are positive."""
    covariance = np.asarray(centered.T @ centered, np.float64) / len(centered)
    variances, axes = np.linalg.eigh(covariance)
    variances, axes = variances[::-1][:count], axes.T[::-1][:count]
    largest = axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)]
    return variances, axes * np.sign(largest)[:, None]
