"""Masks that can be read, but whose values are probably not the classes that were painted."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._validation.labels import distinct_labels
from ._record import Raster

SAMPLE_PIXELS = 250_000
LEAST_RANGE = 100
"""Where labels are closer, smoothing is told from thin classes only between two that fill areas."""
LEAST_FRINGES = 3
LEAST_INVENTED = 8
"""So many values that fill no area show that a compression which can be either was lossy."""


class Legend:
    """The colour in which the masks read so far show each label."""

    def __init__(self) -> None:
        self._seen: dict[int, tuple[tuple[int, ...], bool, Path]] = {}

    def check(self, labels: NDArray[Any], table: NDArray[Any] | None, path: Path) -> None:
        """Warn if this mask and an earlier one disagree; ``table`` is its palette."""
        if labels.dtype not in (np.uint8, bool):
            return
        has_palette = table is not None and table.shape[1] == 3
        if table is None:
            table = np.array([0, 255]) if labels.dtype == bool else np.arange(256)
        rows = np.broadcast_to(table.reshape(len(table), -1), (len(table), 3))
        shown = dict(enumerate(map(tuple, rows.tolist())))
        used = {int(label) for label in distinct_labels(np.ma.compressed(labels))}
        label_of = {shown[label]: label for label in used}
        for label, (colour, had_palette, other) in self._seen.copy().items():
            is_recoloured = has_palette and had_palette and label in used
            if shown.get(label) != colour and (is_recoloured or colour in label_of):
                own = label_of.get(colour, label)
                warnings.warn(
                    f"The masks differ in their palettes or bit depths: {other.name} stores the "
                    f"colour {colour} as {label}, but {path} stores {shown[own]} as {own}. The "
                    "labels are the stored values. If the colours are the classes, pass "
                    "palette={(red, green, blue): label, ...}.",
                    stacklevel=2,
                )
                break
        for label in used:
            self._seen.setdefault(label, (shown[label], has_palette, path))


def check_lossless(mask: Raster) -> None:
    is_lossy = mask.is_lossy
    if is_lossy is None:
        values = mask.values()[..., 0] if mask.has_bands else mask.values()
        centre, least, most = _neighbourhoods(values)
        is_lossy = len(np.setdiff1d(centre, centre[least == most])) >= LEAST_INVENTED
    if is_lossy:
        raise ValueError(
            f"{mask.path} is a JPEG file, or has another lossy compression, which invents labels "
            "along every edge. Export the mask as PNG or plain TIFF, or threshold it and pass the "
            "arrays."
        )


def warn_if_smoothed(labels: NDArray[Any], path: Path) -> None:
    """Warn of many values that fill no area, and lie between those of their neighbours."""
    if labels.ndim < 2 or min(labels.shape[-2:]) < 3:
        return
    centre, least, most = _neighbourhoods(labels)
    extent = int(centre.max()) - int(centre.min())
    if extent <= LEAST_FRINGES:
        return
    solid = distinct_labels(centre[least == most])
    is_fringe = ~np.isin(centre, solid)
    if len(solid) and extent < LEAST_RANGE:
        is_fringe &= (solid[0] < centre) & (centre < solid[-1])
    fringes = distinct_labels(centre[is_fringe])
    if len(fringes) < LEAST_FRINGES or not len(solid):
        return
    if ((least < centre) & (centre < most))[is_fringe].mean() > 0.5:
        warnings.warn(
            f"{path} has {len(fringes)} values that lie only along edges, and each would be a "
            "class. Was it smoothed, resized with interpolation, or once a JPEG? Resize masks by "
            "nearest neighbour; for two classes, threshold: [labels > 127 for labels in y].",
            stacklevel=2,
        )


def _neighbourhoods(labels: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    """Return a sample of pixels, and the least and the greatest value in the square around each."""
    values, (height, width) = np.ma.getdata(labels), labels.shape[-2:]
    step = int(np.sqrt(values.size / SAMPLE_PIXELS)) + 1
    around = [
        values[
            ..., row : max(height - 2, 0) + row : step, column : max(width - 2, 0) + column : step
        ]
        for row in range(3)
        for column in range(3)
    ]
    return around[4], np.minimum.reduce(around), np.maximum.reduce(around)
