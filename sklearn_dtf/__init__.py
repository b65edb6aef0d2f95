"""Decision tree fields and IoU-optimal decisions, for labelling pixels with scikit-learn."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

try:
    import_module("._utils.cython_support", __name__)
except ModuleNotFoundError as error:
    raise ImportError(
        "sklearn_dtf was imported from a source folder without kernels for this Python. Run `pip "
        f"install -e .` in {Path(__file__).parents[1]} to compile them. To use a copy that is "
        "already installed, start Python in another folder."
    ) from error

__version__ = "0.2.0"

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
