"""Plots of labels, of marginals and of what a field has learned. They need the extra ``plot``."""

from ._calibration import BelievedScoreDisplay, ReliabilityDisplay
from ._leaf import LeafDisplay
from ._maps import LabelDisplay, MarginalDisplay

__all__ = [
    "BelievedScoreDisplay",
    "LabelDisplay",
    "LeafDisplay",
    "MarginalDisplay",
    "ReliabilityDisplay",
]
