"""Words a message for its reader, who either calls Python or runs the command.

The first knows an image by its index and can pass an argument. The second knows it by its file and
can give an option. Code that raises or warns takes both kinds of words from here.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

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
