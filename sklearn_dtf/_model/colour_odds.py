"""What a cell's colour says about its class, given some cells of each class in the same image."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

N_BINS = 32
OUTLIERS = 0.002
"""The share of cells at each end of a component that fall into its outer bins."""
UNSEEN = 0.03
"""What every class gets in every bin, as a share of the mean count."""


class ColourOdds:
    """Smoothed histograms over the up to three components of a ``(d, h, w, m)`` guide."""

    def __init__(self, guide: NDArray[np.float32], valid: NDArray[np.bool_] | None) -> None:
        rows = guide.reshape(-1, guide.shape[3]) if valid is None else guide[valid]
        low, high = np.quantile(rows[:: len(rows) // 10_000 + 1], [OUTLIERS, 1 - OUTLIERS], axis=0)
        bins = (guide - np.float32(low)) * np.float32(N_BINS / np.maximum(high - low, 1e-6))
        self._shape = (N_BINS,) * guide.shape[3]
        places = np.moveaxis(bins.clip(0, N_BINS - 1).astype(np.intp), -1, 0)
        self._bins = np.ravel_multi_index(tuple(places), self._shape)

    def __call__(self, members: list[NDArray[np.bool_]], evenness: float) -> NDArray[np.float32]:
        """Return ``(d, h, w, n)`` probabilities, given the cells of each of ``n`` classes.

        At an ``evenness`` of 1 the classes are equally likely; at 0, as likely as they are large.
        """
        size, tables = int(np.prod(self._shape)), []
        for own in members:
            counts = np.bincount(self._bins[own], minlength=size) / max(own.sum(), 1) ** evenness
            tables.append(ndimage.gaussian_filter(counts.reshape(self._shape), 1).ravel())
        table = np.stack(tables, axis=1)
        table += UNSEEN * table.mean() + 1e-30
        return np.asarray(table / table.sum(axis=1, keepdims=True), np.float32)[self._bins]
