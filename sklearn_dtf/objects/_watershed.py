"""From a mask, or from the probabilities of cores and rims, to numbered objects."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage
from skimage import measure, morphology, segmentation

from .._features.image_features import relative_spacing
from .._images.sequences import load

GROUND, RIM, CORE = range(3)
CORE_DEPTH = 0.4
"""An object's core is what lies deeper than this share of its greatest depth."""
CORE_BLUR = 0.7
"""In pixels. More would merge the cores of objects that are four pixels wide."""
CORE_DIP = 0.2
"""Two cores are two objects if the probability between them is lower by so much."""
NECK_DIP = 0.06
"""A neck parts two objects if it is narrower than both, by about this share."""
DEPTH_BLUR = 1.0
"""In pixels. It evens out the steps of a slanted outline, which would pass for necks."""
SPECK = 0.15
"""What is smaller than this share of the typical object is a speck."""
CONVEX = 0.95
"""A region is convex if it fills this share of its convex hull."""
MOST_HOLES = 3
"""A convex region with more holes is a colony, and they are the gaps between its objects."""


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
    if given.dtype != bool and not np.isin(given[inside], (1, 255)).all():
        raise ValueError(
            "mask must be true inside the objects and false outside, but it has other values. "
            "Choose one class, as in labels == 1."
        )
    sides = pixel_sides(spacing, inside.ndim)
    depth = ndimage.distance_transform_edt(_without_holes(inside), sides).astype(np.float32)
    # On a logarithmic scale, a neck is judged against the objects that it joins, of any size.
    heights = np.log1p(ndimage.gaussian_filter(depth, DEPTH_BLUR / sides))
    objects = _grow_from_peaks(heights, NECK_DIP, depth > 0) * inside
    return _masked_like(_without_specks(objects), given)


def cores_and_rims(objects: NDArray[Any], spacing: Any) -> NDArray[np.uint8]:
    """Return the classes ``GROUND``, ``RIM`` and ``CORE`` of a map of numbered objects."""
    sides = pixel_sides(spacing, objects.ndim)
    pieces = measure.label(objects)
    classes = np.where(pieces > 0, RIM, GROUND).astype(np.uint8)
    for number, box in enumerate(ndimage.find_objects(pieces), start=1):
        around = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in box)
        depth = ndimage.distance_transform_edt(pieces[around] == number, sides)
        # The rim is at least a pixel wide, unless that would leave little or no core.
        least_width = min(1, depth.max() / 2)
        classes[around][depth > max(CORE_DEPTH * depth.max(), least_width)] = CORE
    return classes


def join_cores_and_rims(marginals: NDArray[Any], spacing: Any = None) -> NDArray[np.int32]:
    """Return numbered objects from one image's probabilities of ground, rim and core."""
    ground = np.ma.filled(marginals[..., GROUND], 1)
    sides = pixel_sides(spacing, ground.ndim)
    core = ndimage.gaussian_filter(np.ma.filled(marginals[..., CORE], 0), CORE_BLUR / sides)
    objects = _grow_from_peaks(core, CORE_DIP, ground < 0.5)
    return _masked_like(_without_specks(objects), marginals[..., GROUND])


def pixel_sides(spacing: Any, ndim: int) -> NDArray[np.float64]:
    return relative_spacing(spacing, ndim)[3 - ndim :]


def _grow_from_peaks(heights: NDArray[Any], dip: float, inside: NDArray[np.bool_]) -> NDArray[Any]:
    """Return a watershed from each peak that stands ``dip`` above any path to a higher one."""
    # The frame makes a peak of a plateau that covers the whole image.
    framed = np.pad(np.where(inside, heights, 0), 1)
    peaks = morphology.local_maxima(morphology.reconstruction(framed - dip, framed))
    seeds = measure.label(peaks[(slice(1, -1),) * inside.ndim])
    return segmentation.watershed(-heights, seeds, connectivity=inside.ndim, mask=inside)


def _without_holes(inside: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Fill the holes of single objects. Those of a cluster are gaps, which tell where it parts."""
    filled = ndimage.binary_fill_holes(inside)
    regions, result = ndimage.label(filled)[0], inside.copy()
    boxes = ndimage.find_objects(regions)
    for number in np.unique(regions[~inside & filled]):
        box = boxes[number - 1]
        region = regions[box] == number
        if ndimage.label(region & ~inside[box])[1] <= MOST_HOLES:
            result[box] |= region & (region.sum() > CONVEX * _hull_size(region))
    return result


def _hull_size(region: NDArray[np.bool_]) -> int:
    return int(morphology.convex_hull_image(region, offset_coordinates=False).sum())


def _without_specks(objects: NDArray[Any]) -> NDArray[np.int32]:
    """Drop the objects that are far smaller than the typical one, and number the others from 1."""
    sizes = np.bincount(objects.ravel())
    sizes[0] = 0
    ordered = np.sort(sizes)
    # Objects count by their width, less that of a speck: so neither many specks nor one large
    # clump is typical.
    counted = np.cumsum(np.maximum(ordered ** (1 / objects.ndim) - 2, ordered / 1000))
    kept = sizes > SPECK * ordered[np.searchsorted(counted, counted[-1] / 2)]
    return np.where(kept, np.cumsum(kept), 0).astype(np.int32)[objects]


def _masked_like(objects: NDArray[np.int32], given: NDArray[Any]) -> NDArray[np.int32]:
    if not np.ma.isMaskedArray(given):
        return objects
    return np.ma.MaskedArray(objects, np.ma.getmaskarray(given).copy(), fill_value=0)
