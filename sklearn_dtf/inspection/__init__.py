"""Plots of labels, of marginals and of what a field has learned. They need the extra ``plot``."""

from ._leaf import LeafDisplay
from ._maps import LabelDisplay, MarginalDisplay
from ._reliability import BelievedScoreDisplay, ReliabilityDisplay

__all__ = [
    "BelievedScoreDisplay",
    "LabelDisplay",
    "LeafDisplay",
    "MarginalDisplay",
    "ReliabilityDisplay",
]
