"""Words a message for its reader, who either calls Python or runs the command.

The first knows an image by its index and can pass an argument. The second knows it by its file and
can give an option. Code that raises or warns takes both kinds of words from here. Both readers get
the same table of scores.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_FILE_NAMES: ContextVar[Sequence[str] | None] = ContextVar("file_names", default=None)


@contextmanager
def worded_for_command(file_names: Sequence[str] = ()) -> Iterator[None]:
    """Word messages for the command, which passes the images of these files, in this order."""
    token = _FILE_NAMES.set(file_names)
    try:
        yield
    finally:
        _FILE_NAMES.reset(token)


def image_name(index: int) -> str:
    """Return ``image 3``, or for the command the name of that image's file."""
    file_names = _FILE_NAMES.get() or ()
    return file_names[index] if index < len(file_names) else f"image {index}"


def remedy(*, python: str, command: str) -> str:
    """Return the advice that the reader can follow."""
    return python if _FILE_NAMES.get() is None else command


def about_file(name: str, message: object) -> str:
    """Put a file's name before a message, unless the message has it already."""
    return str(message) if name in str(message) else f"{name}: {message}"


class ScoreTable(dict[str, list[Any]]):
    """The table that ``metrics.pixel_report`` returns.

    It has columns by name, each with one entry for each class and a last one for the totals.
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
