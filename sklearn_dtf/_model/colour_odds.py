"""What a cell's colour says about its class, given some cells of each class in the same image."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

MAX_BINS = 128
"""In three components, a histogram then has two million bins."""


@dataclass(frozen=True)
class Histograms:
    """How colours are counted, which is saved with a model."""

    n_bins: int = 32
    """Along each component."""
    outlier_share: float = 0.002
    """The share of cells at each end of a component that fall into its outer bins."""
    bandwidth: float = 1.0
    """Of the Gaussian that smooths the counts, in bins."""
    pseudocount: float = 0.03
    """What every class gets in every bin, as a share of the mean count."""

    def is_sound(self) -> bool:
        sizes = 1 <= self.n_bins <= MAX_BINS and 0 <= self.bandwidth <= self.n_bins
        return sizes and 0 <= self.outlier_share < 0.5 and self.pseudocount >= 0


class ColourOdds:
    """Smoothed histograms over the up to three components of a ``(d, h, w, m)`` guide."""

    def __init__(
        self, guide: NDArray[np.float32], valid: NDArray[np.bool_] | None, histograms: Histograms
    ) -> None:
        n_bins, outer = histograms.n_bins, histograms.outlier_share
        rows = guide.reshape(-1, guide.shape[3]) if valid is None else guide[valid]
        low, high = np.quantile(rows[:: len(rows) // 10_000 + 1], [outer, 1 - outer], axis=0)
        bins = (guide - np.float32(low)) * np.float32(n_bins / np.maximum(high - low, 1e-6))
        self._histograms, self._shape = histograms, (n_bins,) * guide.shape[3]
        places = np.moveaxis(bins.clip(0, n_bins - 1).astype(np.intp), -1, 0)
        self._bins = np.ravel_multi_index(tuple(places), self._shape)

    def __call__(self, members: list[NDArray[np.bool_]], balance: float) -> NDArray[np.float32]:
        """Return ``(d, h, w, n)`` probabilities, given the cells of each of ``n`` classes.

        At a ``balance`` of 1 the classes are equally likely; at 0, as likely as they are large.
        """
        size, bandwidth, tables = int(np.prod(self._shape)), self._histograms.bandwidth, []
        for cells in members:
            counts = np.bincount(self._bins[cells], minlength=size) / max(cells.sum(), 1) ** balance
            tables.append(ndimage.gaussian_filter(counts.reshape(self._shape), bandwidth).ravel())
        table = np.stack(tables, axis=1)
        table += self._histograms.pseudocount * table.mean() + 1e-30
        return np.asarray(table / table.sum(axis=1, keepdims=True), np.float32)[self._bins]
