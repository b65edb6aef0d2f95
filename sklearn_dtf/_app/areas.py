"""The table of areas by image and class."""

import csv
import io
import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._images.lazy import is_dask
from ..datasets._files import Layout
from .class_styles import Styles, names_of

MONTH = (
    "(jan|january|feb|february|mar|march|apr|april|may|june?|july?|aug|august|sept?|september"
    "|oct|october|nov|november|dec|december)"
)
FORMULA, NUMBER = r"\s*[=+\-@].*|[\t\r].*", r"\s*[\d.($][\d\s.,:/%()e+-]*"
DATE = rf"{MONTH}[-/ ]?\d[\d, ]*|\d+[-/ ]?{MONTH}[-/ \d]*"
NOT_TEXT = re.compile(f"{FORMULA}|{NUMBER}|{DATE}|true|false", re.IGNORECASE | re.DOTALL)
"""What a spreadsheet would not leave as it is, such as the name of the protein Oct4."""


class PixelCounts:
    """Counts each class's pixels. Of a Dask array, it counts each tile as it passes to the file."""

    def __init__(self, labels: Any, classes: Any) -> None:
        self._classes = classes
        self._tiles: dict[Any, list[int]] = {}
        if is_dask(labels):
            self.labels = labels.map_blocks(self._count, meta=labels._meta)
        else:
            self.labels = self._count(labels)

    def _count(self, tile: Any, block_id: Any = None) -> Any:
        self._tiles[block_id] = [
            int(np.ma.filled(tile == own, False).sum()) for own in self._classes
        ]
        return tile

    def rows(self, styles: Styles, layout: Layout) -> list[dict[str, Any]]:
        spacing, unit = layout.spacing, layout.unit
        counts, names, rows = np.sum(list(self._tiles.values()), axis=0), names_of(styles), []
        for index, (label, n) in enumerate(
            zip(self._classes.tolist(), counts.tolist(), strict=True)
        ):
            is_text = isinstance(label, str)
            number = index if is_text else int(label)
            row = {"label": number, "class": names.get(label, label if is_text else number)}
            if spacing and unit:
                size = {
                    "area": float(f"{n * math.prod(spacing):.8g}"),
                    "unit": f"{unit}^{len(spacing)}",
                }
            else:
                size = {"area": n, "unit": "pixels"}
            rows.append(row | {"pixels": n} | size)
        return rows


def area_table(images: Iterable[tuple[str, list[dict[str, Any]]]]) -> bytes:
    """Return CSV, with the byte order mark by which spreadsheets know UTF-8."""
    columns, text = ["image", "label", "class", "pixels", "area", "unit"], io.StringIO()
    text.write(",".join(columns) + "\r\n")
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    for image, rows in images:
        writer.writerows(
            [_as_text(({"image": image} | row)[name]) for name in columns] for row in rows
        )
    return text.getvalue().encode("utf-8-sig", "backslashreplace")


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and NOT_TEXT.fullmatch(value) else value
