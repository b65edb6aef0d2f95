"""The table that ``metrics.pixel_report`` returns."""

from typing import Any


class ScoreTable(dict[str, list[Any]]):
    """Columns by name, each with one entry for each class and a last one for the totals.

    ``unit`` is that of the areas, or ``None`` if it is not known.
    """

    unit: str | None = None

    def __repr__(self) -> str:
        columns = []
        for name, values in self.items():
            is_area = name.endswith("area")
            title = f"{name} ({self.unit})" if is_area and self.unit else name
            if name in ("class", "image"):
                cells, pad = [title, *map(printable, values)], str.ljust
            else:
                style = ".10g" if is_area else ".4f"
                cells, pad = [title, *(format(value, style) for value in values)], str.rjust
            width = max(map(len, cells))
            columns.append([pad(cell, width) for cell in cells])
        return "\n".join("  ".join(row) for row in zip(*columns, strict=True))


def printable(value: Any) -> str:
    """Return text for one line of a terminal, with control characters as escapes."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value))
