"""Decision tree fields and IoU-optimal decisions, for labelling pixels with scikit-learn."""

from . import _installed_kernels  # noqa: F401  (before any kernel is imported)
from ._features.image_features import ImageFeatures
from ._field import DecisionTreeField
from ._pixel_classifier import PixelClassifier
from ._rule import IoUDecisionRule

__version__ = "0.1.0"

__all__ = ["DecisionTreeField", "ImageFeatures", "IoUDecisionRule", "PixelClassifier"]
