"""The style and the amount of the labels. A fit decides them once, and all else follows them."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from .label_summary import LabelSummary

FEW_BLOCKS, MANY_BLOCKS = 1500, 10_000
"""Blocks of 8 pixels a side that hold a label. A stroke crosses about six."""


@dataclass(frozen=True)
class Situation:
    style: str
    """One of the styles of label maps, or ``"rows"`` for a table."""
    ndim: int
    n_classes: int
    """Those that have labels."""
    n_labelled: float | None
    """``None`` for a model that did not save it."""
    n_blocks: int

    @classmethod
    def of(cls, summary: LabelSummary, ndim: int) -> Self:
        style, n_classes = summary.style if ndim else "rows", int(np.count_nonzero(summary.counts))
        n_blocks = sum(int(own.sum()) for own in summary.occupied)
        return cls(style, ndim, n_classes, float(summary.n_labelled), n_blocks)

    @property
    def is_sparse(self) -> bool:
        return self.style in ("points", "strokes")

    @property
    def amount(self) -> float:
        """0 for few labels and 1 for many; label maps and tables count as many.

        Far context and deep fits need many independent labels: a few strokes would each be told
        apart by their surroundings.
        """
        share = math.log(max(self.n_blocks / FEW_BLOCKS, 1), MANY_BLOCKS / FEW_BLOCKS)
        return min(share, 1.0) if self.is_sparse else 1.0

    @property
    def searches(self) -> bool:
        """Whether held-out labels are enough to choose settings by."""
        return self.n_classes > 1 and self.amount > 0

    def resembles(self, earlier: Self) -> bool:
        """Tell whether the choices of an earlier fit hold: the labels changed at most fourfold."""
        growth = (self.n_labelled or 1) / (earlier.n_labelled or self.n_labelled or 1)
        kinds = {(own.style, own.ndim, own.n_classes, own.searches) for own in (self, earlier)}
        return len(kinds) == 1 and 1 / 4 <= growth <= 4
