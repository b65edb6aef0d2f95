"""The spread of rows of features, and their principal axes."""

import numpy as np
from numpy.typing import NDArray


def deviation_of(rows: NDArray[np.floating]) -> NDArray[np.float64]:
    """Return each column's standard deviation, or 1 where that is mere rounding."""
    deviation = rows.std(axis=0, dtype=np.float64)
    return np.where(deviation > 1e-12 * np.abs(rows).max(axis=0), deviation, 1.0)


def principal_axes(
    centered: NDArray[np.floating], count: int | None = None
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the largest variances, and as rows their axes, whose largest entries are positive."""
    covariance = np.asarray(centered.T @ centered, np.float64) / len(centered)
    variances, axes = np.linalg.eigh(covariance)
    variances, axes = variances[::-1][:count], axes.T[::-1][:count]
    largest = axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)]
    return variances, axes * np.sign(largest)[:, None]
