"""The images of a folder, so that none is passed over in silence."""

import warnings
from pathlib import Path

from ..datasets._formats import FORMATS, PICTURES, absolute, conversions, extension
from ..datasets._pairing import list_images, natural_order
from .layouts import Files

BESIDE_PICTURES = {*FORMATS} - {*PICTURES, ".npy"}
"""What ``list_images`` leaves out of a folder that holds pictures, though they are images."""
NOTES = (".json", ".xml", ".zip")
"""Formats that may hold labels, but no image."""


def find_images(source: str | Path) -> list[Files]:
    """Return the images of a folder, a pattern or a file. Warn of those that are not read."""
    folder = absolute(source)
    if not folder.exists() and "*" not in str(source):
        raise FileNotFoundError(f"There is no file or folder {source}.")
    images = list_images(source)
    if not folder.is_dir():
        return images
    listed = {path for files in images for path in files}
    others = sorted(set(folder.glob("[!.]*")) - listed, key=lambda path: natural_order(path.name))
    if advice := conversions(path for path in others if extension(path) not in NOTES):
        warnings.warn(f"Some files in {source} are left out.{advice}", stacklevel=2)
    if arrays := [path.name for path in others if extension(path) == ".npy"]:
        warnings.warn(
            f"The arrays beside the pictures, such as {arrays[0]}, are left out. To take them, "
            f"give the pattern '{Path(source, '*.npy')}'.",
            stacklevel=2,
        )
    return images + [(path,) for path in others if extension(path) in BESIDE_PICTURES]
