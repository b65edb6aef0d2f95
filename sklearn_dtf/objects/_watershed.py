"""From a mask, or from the probabilities of cores and rims, to numbered objects."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage
from skimage import measure, morphology, segmentation

from .._features.image_features import relative_spacing
from .._images.sequences import load

GROUND, RIM, CORE = range(3)
CORE_DEPTH = 0.35
"""An object's core is what lies deeper than this share of its greatest depth."""
LEAST_DIP = 0.1
"""A neck parts two objects if it is narrower than both, by this share of the typical radius."""
SPECK = 0.15
"""What is smaller than this share of the typical object is a speck."""


def split_objects(mask: ArrayLike, *, spacing: Any = None) -> NDArray[np.int32]:
    """Number the objects of a mask, parting those that touch and dropping specks.

    Objects are parted where the mask narrows between them, so it suits roundish ones, and not
    fibres or branches. Sizes are judged against the mask's typical object.

    Parameters
    ----------
    mask : array-like of shape (height, width) or (depth, height, width)
        True inside the objects, such as ``labels == 1``. Masked pixels have no data.
    spacing : sequence of float, default=None
        A pixel's size along each axis, if they differ.

    Returns
    -------
    objects : ndarray of the same shape, int32
        0 outside, and 1, 2, ... in the objects. It is masked where ``mask`` is.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_dtf.objects import split_objects
    >>> rows, columns = np.indices((30, 50))
    >>> left, right = (np.hypot(rows - 15, columns - middle) < 10 for middle in (16, 33))
    >>> np.unique(split_objects(left | right)).tolist()
    [0, 1, 2]
    """
    given = load(mask)
    if given.ndim not in (2, 3):
        raise ValueError(f"mask must be one image or one volume, but has the shape {given.shape}.")
    inside = np.ma.filled(given != 0, False)
    if given.dtype != bool and len(np.unique(given[inside])) > 1:
        raise ValueError(
            "mask must be true inside the objects and false outside, but it has more values. "
            "Choose one class, as in labels == 1."
        )
    sides = pixel_sides(spacing, inside.ndim)
    depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(inside, sides), 1 / sides)
    dip = LEAST_DIP * np.percentile(depth[inside], 95) if inside.any() else 0
    peaks = morphology.local_maxima(morphology.reconstruction(depth - dip, depth))
    objects = segmentation.watershed(-depth, measure.label(peaks & inside), mask=inside)
    return _masked_like(_without_specks(objects, SPECK), given)


def cores_and_rims(objects: NDArray[Any], spacing: Any) -> NDArray[np.uint8]:
    """Return the classes ``GROUND``, ``RIM`` and ``CORE`` of a map of numbered objects."""
    sides = pixel_sides(spacing, objects.ndim)
    pieces = measure.label(objects)
    classes = np.where(pieces > 0, RIM, GROUND).astype(np.uint8)
    for number, box in enumerate(ndimage.find_objects(pieces), start=1):
        around = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in box)
        depth = ndimage.distance_transform_edt(pieces[around] == number, sides)
        classes[around][depth > max(CORE_DEPTH * depth.max(), 1)] = CORE
    return classes


def join_cores_and_rims(marginals: NDArray[Any], spacing: Any = None) -> NDArray[np.int32]:
    """Return numbered objects from one image's probabilities of ground, rim and core."""
    ground = np.ma.filled(marginals[..., GROUND], 1)
    sides = pixel_sides(spacing, ground.ndim)
    core = ndimage.gaussian_filter(np.ma.filled(marginals[..., CORE], 0), 0.7 / sides)
    seeds = _without_specks(ndimage.label(core > 0.5)[0], 0.05)
    objects = segmentation.watershed(-core, seeds, mask=ground < 0.5)
    return _masked_like(_without_specks(objects, 0.1), marginals[..., GROUND])


def pixel_sides(spacing: Any, ndim: int) -> NDArray[np.float64]:
    return relative_spacing(spacing, ndim)[3 - ndim :]


def _without_specks(objects: NDArray[Any], share: float) -> NDArray[np.int32]:
    """Drop the objects under ``share`` of the typical size, and number the others from 1."""
    sizes = np.bincount(objects.ravel())
    sizes[0] = 0
    ordered = np.sort(sizes)
    typical = ordered[np.searchsorted(np.cumsum(ordered), sizes.sum() / 2)]
    kept = sizes > share * typical
    return np.where(kept, np.cumsum(kept), 0).astype(np.int32)[objects]


def _masked_like(objects: NDArray[np.int32], given: NDArray[Any]) -> NDArray[np.int32]:
    if not np.ma.isMaskedArray(given):
        return objects
    return np.ma.MaskedArray(objects, np.ma.getmaskarray(given).copy(), fill_value=0)
