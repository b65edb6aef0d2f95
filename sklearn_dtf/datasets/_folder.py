"""Folders of images and masks as lazy sequences."""

import os
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from .._images.lazy import LazySequence
from ._files import UPRIGHT, read_orientation, read_picture, swaps_axes, turn_upright
from ._masks import Palette, mask_labels
from ._pairing import list_files, pair_files


def load_folder(
    images: str | os.PathLike[str], masks: str | os.PathLike[str] | None, *, palette: Any = None
) -> tuple[Any, Any]:
    """Pair the images of a folder with their masks, and read each when it is indexed.

    It reads PNG, JPEG, TIFF, BMP, GIF and WebP, and needs the extra ``image``. Hidden files,
    other files and subfolders are passed over.

    Parameters
    ----------
    images : str or path
        The folder of images.
    masks : str, path or None
        The folder of masks, which may be the same one; ``None`` for images without labels. A mask
        has the name of its image, with any extension, and perhaps a suffix or prefix: ``mask``,
        ``label``, ``gt``, ``seg``, ``segmentation`` or ``annotation``, as in ``img1_mask.png``.
    palette : dict, list or None, default=None
        For masks in colour: ``{(red, green, blue): label}``, or a list of colours, whose places
        are the labels. Without it, the labels are the values of a grey mask and the indices of a
        palette file.

    Returns
    -------
    X : lazy sequence of ndarray of shape (height, width) or (height, width, n_channels)
        The images with the type and range of their files, sorted by name, ``img2`` before
        ``img10``. ``X.paths`` lists the files.
    y : lazy sequence of ndarray of shape (height, width), or None
        The label maps. Transparent pixels of a mask with an alpha channel are masked, and so
        unlabelled.

    Notes
    -----
    The bands of a TIFF come last, however it stores them, and its no-data value is masked. Pages
    that it does not declare to be bands stay on the first axis: pass ``spatial_ndim=3`` to the
    estimator if they are a volume, or ``channel_axis=0`` if they are channels.

    Images are turned upright by their EXIF orientation. A mask is taken to be drawn on the
    upright image, unless it has an orientation of its own or fits only the image as stored.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from PIL import Image
    >>> from sklearn_dtf.datasets import load_folder, make_shapes
    >>> (image,), (labels,) = make_shapes(1, random_state=0)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     Image.fromarray(image).save(pathlib.Path(folder, "scene.jpg"))
    ...     Image.fromarray(labels).save(pathlib.Path(folder, "scene_mask.png"))
    ...     X, y = load_folder(folder, folder)
    ...     X[0].shape, y[0].shape, X.paths[0].name
    ((96, 96, 3), (96, 96), 'scene.jpg')
    """
    table = None if palette is None else Palette(palette)
    if masks is None:
        image_files, y = list_files(_absolute(images)), None
    else:
        image_files, mask_files = pair_files(_absolute(images), _absolute(masks))
        y = Files(partial(_read_mask, mask_files, image_files, table), mask_files)
    return Files(partial(_read_image, image_files), image_files), y


class Files(LazySequence):
    """A lazy sequence that knows the file of each item."""

    def __init__(self, read: Callable[[int], Any], files: list[Path], indices: Any = None) -> None:
        super().__init__(read, range(len(files)) if indices is None else indices)
        self._files = files

    @property
    def paths(self) -> list[Path]:
        return [self._files[index] for index in self._indices]

    def __getitem__(self, key: Any) -> Any:
        item = super().__getitem__(key)
        is_subset = isinstance(item, LazySequence)
        return Files(self._read, self._files, item._indices) if is_subset else item


def _absolute(folder: str | os.PathLike[str]) -> Path:
    # The files are read later, perhaps by a process with another working directory.
    return Path(folder).expanduser().absolute()


def _read_image(files: list[Path], index: int) -> NDArray[Any]:
    picture = read_picture(files[index])
    has_channels = picture.has_channels or picture.colour_table is not None
    return turn_upright(picture.colours(), picture.orientation, has_channels)


def _read_mask(
    files: list[Path], images: list[Path], palette: Palette | None, index: int
) -> NDArray[Any]:
    picture = read_picture(files[index])
    labels = mask_labels(picture, palette, files[index])
    orientation = picture.orientation
    if orientation == UPRIGHT:
        turn, (height, width) = read_orientation(images[index])
        if swaps_axes(turn) and height != width and labels.shape[-2:] == (height, width):
            orientation = turn
            warnings.warn(
                f"{files[index]} was drawn without the EXIF rotation of its image, and is turned "
                "with it. That cannot be seen for square or upside-down images: if you have any, "
                "remove their EXIF orientation.",
                stacklevel=2,
            )
    return turn_upright(labels, orientation, has_channels=False)
