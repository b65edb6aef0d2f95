"""What a model finds in one image, from one pass: marginals, labels, objects and their measures."""

import math
from collections.abc import Callable
from itertools import cycle
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._images.sequences import is_dask, load
from ..datasets._files import Layout
from ..objects import split_objects
from ..objects._measuring import measure_objects
from ..objects._watershed import GROUND, join_cores_and_rims
from .models import Model

Corner = tuple[int, ...]
"""The index of a tile's first pixel."""


class Segmentation:
    """The results for an image, or for one frame of a time lapse.

    Those of a Dask image are lazy, unless objects are counted. Its areas and uncertainty are then
    known once ``labels`` has been computed: each tile is counted as it passes to the file.

    ``counted`` is the label whose objects are wanted, or ``None``. ``progress`` is told what
    share of a Dask image's tiles is done.
    """

    def __init__(
        self,
        model: Model,
        image: Any,
        layout: Layout,
        known: Any,
        counted: Any,
        progress: Callable[[float], None],
    ) -> None:
        self.model, self.image, self.layout, self.counted = model, image, layout, counted
        self.objects: Any = None
        self._spacing = layout.spacing if layout.unit else None
        self._errors: dict[Corner, float] = {}
        self._counts: dict[Corner, list[int]] = {}
        (marginals,) = model.field.predict_proba([image], known=[known])
        if is_dask(marginals):
            shares = cycle(np.linspace(0, 1, marginals.npartitions + 1)[1:].tolist())
            marginals = observed(marginals, lambda *_: progress(next(shares)))
        if model.finds_objects:
            marginals = load(marginals)
            spacing = getattr(model.field.features, "spacing", None)
            self.objects = join_cores_and_rims(marginals, spacing)
            # Rims and cores are one class to the user.
            marginals = marginals[..., [GROUND, GROUND]]
            marginals[..., 1] = 1 - marginals[..., 1]
        self.marginals = observed(marginals, self._add_errors)
        labels = self._decide(known)
        if counted is not None and self.objects is None:
            labels = load(labels)
            self.objects = split_objects(labels == counted, spacing=layout.spacing)
        self.labels = observed(labels, self._count)

    def _decide(self, known: Any) -> Any:
        field, classes = self.model.field, self.model.field.classes_
        if self.model.finds_objects:
            return (self.objects > 0).astype(np.uint8)
        if self.model.estimator is not field:
            return self.model.estimator[-1].predict([self.marginals])[0]
        if field.decoder != "mpm":
            load(self.marginals.max())  # Nothing else would compute the uncertainty.
            return field.predict([self.image], known=[known])[0]
        if is_dask(self.marginals):
            options = {"drop_axis": -1, "meta": classes[:0]}
            return self.marginals.map_blocks(_most_probable, classes=classes, **options)
        return _most_probable(self.marginals, classes)

    def _add_errors(self, marginals: NDArray[Any], corner: Corner) -> None:
        self._errors[corner] = float(np.ma.filled(1 - marginals.max(axis=-1), 0).sum(dtype=float))

    def _count(self, labels: NDArray[Any], corner: Corner) -> None:
        masks = (np.ma.filled(labels == label, False) for label in self.model.classes)
        self._counts[corner] = [int(np.count_nonzero(mask)) for mask in masks]

    def uncertainty(self) -> float:
        """Return the share of the pixels that the model itself expects to be wrong."""
        n_pixels = sum(map(sum, self._counts.values()))
        return math.fsum(self._errors.values()) / max(n_pixels, 1)

    def area_rows(self) -> list[dict[str, Any]]:
        """Return a row for each class. Fractions are of the pixels that have data."""
        spacing, unit = self._spacing, self.layout.unit
        counts, rows = np.sum(list(self._counts.values()), axis=0).tolist(), []
        for (label, (number, name)), n in zip(self.model.classes.items(), counts, strict=True):
            row = {
                "label": number,
                "class": number if name is None else name,
                "pixels": n,
                "area": n * math.prod(spacing) if spacing else n,
                "unit": f"{unit}^{len(spacing)}" if spacing else "pixels",
                "fraction": n / max(sum(counts), 1),
            }
            if label == self.counted:
                row["objects"] = int(np.ma.filled(self.objects, 0).max())
            rows.append(row)
        return rows

    def object_columns(self, **constants: Any) -> dict[str, list[Any]]:
        """Return the table of the objects, with a column for each of the ``constants``."""
        table = measure_objects(self.objects, load(self.channels_last()), self._spacing)
        constants["unit"] = self.layout.unit if self._spacing else "pixels"
        table |= {name: np.full(len(table["label"]), value) for name, value in constants.items()}
        table["touches_border"] = table.pop("touches_border")  # It comes last.
        return {name: column.tolist() for name, column in table.items()}

    def channels_last(self) -> Any:
        if self.image.ndim == self.layout.ndim:
            return self.image
        return np.moveaxis(self.image, self.model.field.channel_axis, -1)


def observed(array: Any, observe: Callable[[NDArray[Any], Corner], None]) -> Any:
    """Return the array, which ``observe`` sees now or, if it is lazy, as each tile is computed."""
    if not is_dask(array):
        observe(array, (0,) * array.ndim)
        return array

    def passing(tile: NDArray[Any], block_info: Any = None) -> NDArray[Any]:
        observe(tile, tuple(start for start, _ in block_info[0]["array-location"]))
        return tile

    return array.map_blocks(passing, meta=array._meta)


def _most_probable(marginals: NDArray[Any], classes: NDArray[Any]) -> Any:
    labels = classes[np.ma.getdata(marginals).argmax(axis=-1)]
    if not np.ma.isMaskedArray(marginals):
        return labels
    return np.ma.MaskedArray(labels, np.ma.getmaskarray(marginals)[..., 0])
