"""Decision tree fields and IoU-optimal decisions, for labelling pixels with scikit-learn."""

from importlib import import_module
from typing import TYPE_CHECKING

from . import _installed_kernels  # noqa: F401  (before any kernel is imported)

__version__ = "0.1.0"

__all__ = ["DecisionTreeField", "ImageFeatures", "IoUDecisionRule", "PixelClassifier"]

_MODULE_OF_CLASS = {
    "DecisionTreeField": "._field",
    "ImageFeatures": "._features.image_features",
    "IoUDecisionRule": "._rule",
    "PixelClassifier": "._pixel_classifier",
}
_SUBMODULES = (
    *("datasets", "extractors", "inspection", "metrics"),
    *("model_selection", "neighborhoods", "objects"),
)

if TYPE_CHECKING:
    from ._features.image_features import ImageFeatures
    from ._field import DecisionTreeField
    from ._pixel_classifier import PixelClassifier
    from ._rule import IoUDecisionRule
else:

    def __getattr__(name: str) -> object:
        """Import a name at its first use, so that the command starts without scikit-learn."""
        if name in _MODULE_OF_CLASS:
            return getattr(import_module(_MODULE_OF_CLASS[name], __name__), name)
        if name in _SUBMODULES:
            return import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
