"""The kind of data that a fit's choices were made on, which tells a warm start if they hold."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._training_set.inputs import Inputs
from .presets import PRESETS

MAX_GROWTH = 4


@dataclass(frozen=True)
class Situation:
    style: str
    ndim: int
    n_classes: int
    """Those that have labels."""
    n_labelled: float | None
    """``None`` for a model that did not save it."""
    searches: bool
    """Whether there is enough to choose by."""

    @classmethod
    def of(cls, inputs: Inputs) -> Self:
        summary = inputs.summary
        style, n_classes = (
            summary.style if inputs.ndim else "rows",
            np.count_nonzero(summary.counts),
        )
        searches = bool(n_classes > 1 and PRESETS[style].capacity(summary))
        return cls(style, inputs.ndim, int(n_classes), float(summary.n_labelled), searches)

    def resembles(self, earlier: Self) -> bool:
        growth = (
            self.n_labelled / earlier.n_labelled if self.n_labelled and earlier.n_labelled else 1
        )
        kinds = {(own.style, own.ndim, own.n_classes, own.searches) for own in (self, earlier)}
        return len(kinds) == 1 and 1 / MAX_GROWTH <= growth <= MAX_GROWTH
