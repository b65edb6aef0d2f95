"""The table of objects that the command and the widget write."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from skimage.measure import regionprops_table

PROPERTIES = ("label", "area", "centroid", "axis_major_length", "axis_minor_length")


def measure_objects(
    objects: NDArray[Any], image: NDArray[Any] | None = None, spacing: Any = None
) -> dict[str, NDArray[Any]]:
    """Return the columns of ``regionprops_table``, and ``touches_border``.

    ``image`` has the shape of ``objects``, with any channels last. Lengths, and the areas, which
    in a volume are volumes, are in the unit of ``spacing``; without it, in pixels.
    """
    numbers = np.ma.filled(objects, 0)
    properties = PROPERTIES if image is None else (*PROPERTIES, "intensity_mean")
    pixels = None if image is None else np.ma.getdata(image)
    table = regionprops_table(numbers, pixels, properties, spacing=spacing)
    faces = [numbers.take([0, -1], axis).ravel() for axis in range(numbers.ndim)]
    return table | {"touches_border": np.isin(table["label"], np.concatenate(faces))}
