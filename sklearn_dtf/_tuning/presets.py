"""What differs between styles of labels, and how much of the model their amount can carry."""

import math
from dataclasses import dataclass

from .._training_set.label_summary import LabelSummary

FEW, MANY = 1500, 10_000
"""Blocks of 8 pixels a side that hold a label. A stroke crosses about six."""


@dataclass(frozen=True)
class Preset:
    """A fit reads its style once, to pick a row. The defaults are for dense labels."""

    is_sparse: bool = False
    """If so, the model's capacity follows the amount of labels."""
    shows_shapes: bool = True
    """Whether labels show how thin and rough structures are."""
    shows_boundaries: bool = True
    """If not, factors fitted to the labels would learn that neighbours always agree."""
    shows_shares: bool = True
    """Whether the classes are labelled in proportion to their areas."""
    has_neighbours: bool = True
    """Whether labelled cells lie beside each other. If not, the factors' trees have only guesses to
    grow on, and would confirm them."""
    held_out_by: str = "blocks"
    """The parts that are dealt into folds when the images are too few."""
    tried_share: float = 1 / 8
    """Of the many splits that part a few labels, the best is no truer than the others."""
    symmetry_tolerance: float = 0.04
    """The share of its gain that a model may lose on mirror images that count as likely ones."""

    def capacity(self, summary: LabelSummary) -> float:
        """Return the weight, from 0 to 1, of the stages and boosted trees in the unary energy.

        The rest goes to an average of simple local models. Far context and deep fits need many
        independent labels: a few strokes would each be told apart by their surroundings.
        """
        amount = sum(int(own.sum()) for own in summary.occupied)
        share = math.log(amount / FEW) / math.log(MANY / FEW) if self.is_sparse else 1
        return min(max(share, 0.0), 1.0)


PRESETS = {
    "dense": Preset(),
    "points": Preset(
        is_sparse=True,
        shows_shapes=False,
        has_neighbours=False,
        tried_share=1 / 32,
        symmetry_tolerance=0.1,
    ),
    "strokes": Preset(
        is_sparse=True,
        shows_shapes=False,
        shows_boundaries=False,
        shows_shares=False,
        held_out_by="strokes",
        tried_share=1 / 32,
        symmetry_tolerance=0.1,
    ),
    "rows": Preset(shows_shapes=False, held_out_by="rows"),
}
LABEL_STYLES = tuple(style for style in PRESETS if style != "rows")
