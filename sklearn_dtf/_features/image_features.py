"""The public description of what the trees may ask of an image."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_memory

from .._persistence.migrations import Saved
from .._utils.params import check_choice, check_int
from .digest import digest
from .map_source import Extractor
from .split_tests import MAX_REACH


class ImageFeatures(Saved, BaseEstimator):
    """The features by which a model tells an image's pixels apart.

    A model always sees the channels, and edges, ridges and textures at several scales. It reads
    them as means over boxes around a pixel, and as differences of such means.

    Parameters
    ----------
    reach : int or "auto", default="auto"
        How far away a box may lie, counted in blocks of ``stride`` pixels.
    position : bool or "auto", default="auto"
        Whether the model sees where in its image a pixel lies. ``"auto"`` allows it if five or
        more images have many labels, and their classes lie in the same places.
    normalize : {"auto", None, "image"}, default="auto"
        ``"image"`` brings each channel of each image to one mean and deviation, for brightness
        that drifts over a batch. ``"auto"`` does so if five or more images have labels, and it
        parts their classes' colours clearly better.
    spacing : sequence of float, default=None
        A pixel's size along each spatial axis, in any unit, for anisotropic voxels.
    extractor : callable, default=None
        Takes one image, with its channels last, and returns a map ``(*grid, n_features)`` that
        covers it; the grid may be coarser than the image. The linear model then reads these
        features too. See :class:`~sklearn_dtf.extractors.PretrainedExtractor`.
    memory : str or joblib.Memory, default=None
        Where to cache the extractor's maps, so that a grid search computes each one once.
        Editing the extractor, or a function or constant of its module that it names, renews them.
        After an edit in another module, clear the cache.

    Examples
    --------
    >>> from sklearn_dtf import DecisionTreeField, ImageFeatures
    >>> field = DecisionTreeField(features=ImageFeatures(normalize="image"))
    >>> field.set_params(features__reach=8).features
    ImageFeatures(normalize='image', reach=8)
    """

    def __init__(
        self,
        *,
        reach: int | str = "auto",
        position: bool | str = "auto",
        normalize: str | None = "auto",
        spacing: Any = None,
        extractor: Extractor | None = None,
        memory: Any = None,
    ) -> None:
        self.reach = reach
        self.position = position
        self.normalize = normalize
        self.spacing = spacing
        self.extractor = extractor
        self.memory = memory


def check_features(features: Any) -> ImageFeatures:
    if features is None:
        return ImageFeatures()
    if not isinstance(features, ImageFeatures):
        raise ValueError(
            f"features must be None, 'pretrained' or an ImageFeatures, got {features!r}. An "
            "extractor goes inside one: ImageFeatures(extractor=...)."
        )
    check_int("reach", features.reach, 0, MAX_REACH, also=["auto"])
    check_choice("position", features.position, ["auto", True, False])
    check_choice("normalize", features.normalize, ["auto", None, "image"])
    if features.extractor is not None and not callable(features.extractor):
        raise ValueError(
            f"extractor must be a callable from an image to a map, got {features.extractor!r}."
        )
    return features


def relative_spacing(pixel_size: Any, ndim: int) -> NDArray[np.float64]:
    """Return a pixel's size on three axes, scaled so that the least is 1."""
    spacing = np.ones(3)
    if pixel_size is not None and ndim:
        given = np.asarray(pixel_size, np.float64)
        if given.shape != (ndim,) or not (np.isfinite(given) & (given > 0)).all():
            raise ValueError(
                f"spacing must be {ndim} positive numbers, one for each spatial axis, got "
                f"{pixel_size!r}."
            )
        spacing[3 - ndim :] = given / given.min()
    return spacing


def cached_extractor(features: ImageFeatures) -> Extractor | None:
    extractor = features.extractor
    if extractor is None or features.memory is None:
        return extractor
    cached = check_memory(features.memory).cache(_extract, ignore=["extractor"])
    return partial(cached, extractor, digest(extractor))


def _extract(extractor: Extractor, key: str, image: NDArray[Any]) -> Any:
    """Call the extractor. To the cache, ``key`` stands for it."""
    return extractor(image)
