"""What differs between styles of labels. A fit reads its style once, to pick a row."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Preset:
    """The defaults are for dense labels."""

    shows_shapes: bool = True
    """Whether labels show how thin and rough structures are, and where in an image they lie."""
    shows_boundaries: bool = True
    """If not, factors fitted to the labels would learn that neighbours always agree."""
    has_neighbours: bool = True
    """Whether labelled cells lie beside each other. If not, the factors' trees have only guesses to
    grow on, and would confirm them."""
    held_out_by: str = "blocks"
    """The parts that are dealt into folds when the images are too few."""
    near: float = math.inf
    surround_share: float = 0.0
    """How far boxes move, and the share of centre-surround tests. Far context needs many
    independent labels: a few strokes are each told apart by it."""
    tried_share: float = 1 / 8
    """Of the many splits that part a few labels, the best is no truer than the others."""
    n_trees: int | None = None
    depth: int = 6
    symmetry_tolerance: float = 0.04
    """The share of its gain that a model may lose on mirror images that count as likely ones."""


PRESETS = {
    "dense": Preset(),
    "points": Preset(
        shows_shapes=False,
        has_neighbours=False,
        near=12,
        surround_share=0.25,
        tried_share=1 / 32,
        symmetry_tolerance=0.1,
    ),
    "strokes": Preset(
        shows_shapes=False,
        shows_boundaries=False,
        held_out_by="strokes",
        near=4,
        surround_share=0.6,
        tried_share=1 / 64,
        n_trees=96,
        depth=4,
        symmetry_tolerance=0.2,
    ),
    "rows": Preset(shows_shapes=False, held_out_by="rows"),
}
