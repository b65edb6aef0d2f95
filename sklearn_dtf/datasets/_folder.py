"""Folders of images and masks as lazy sequences."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial as bind
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._images.lazy import LazySequence
from ._files import TEXT, PathLike, extension, read_header, read_image, read_mask
from ._mask_checks import Legend, warn_if_smoothed
from ._masks import Palette, is_one_hot, mask_labels
from ._nifti import axis_codes, turn_onto
from ._pairing import Channels, list_images, pair_files
from ._picture import UPRIGHT, Header, Picture, stack_channels, turn_upright
from ._rasters import same_grid

SPACING_TOLERANCE = 1.5
"""The factor by which a file's spacing may differ from the median without a warning."""


def load_folder(
    images: PathLike | Sequence[PathLike],
    masks: PathLike | None,
    *,
    palette: Any = None,
    partial: bool = False,
) -> tuple[Any, Any]:
    """Pair the images of a folder with their masks, and read each when it is indexed.

    It reads PNG, JPEG, TIFF, GeoTIFF, JPEG 2000, BMP, GIF, WebP, PGM, PPM, NIfTI and ``.npy``, and
    needs the extra ``image``. Hidden files, other files and subfolders are passed over. A pattern
    that ends in their extension also takes matrices as text (``.txt``, ``.csv`` or ``.tsv``,
    perhaps gzipped) and any raster that GDAL reads.

    Parameters
    ----------
    images : str, path or list of them
        The folder of images, or a pattern such as ``"cases/*/*_t1.nii.gz"``, in which ``*`` is
        what an image and its mask share. A list gives one file for each channel.
    masks : str, path or None
        The folder of masks, which may be the same one, or a pattern; ``None`` for images without
        labels. A mask has the name of its image, with any extension. Common prefixes and suffixes
        may differ, as in ``img1_mask.png``, or as nnU-Net and Cityscapes name their files.
    palette : dict, list or None, default=None
        For masks in colour: ``{(red, green, blue): label}``, or a list of colours, whose places
        are the labels. Without it, the labels are the values of a grey mask, the indices of a
        palette file, or the channel where there is one for each class.
    partial : bool, default=False
        Whether to leave out the images that have no mask. Otherwise they are an error.

    Returns
    -------
    X : lazy sequence of ndarray of shape (height, width) or (height, width, n_channels)
        The images with the type and range of their files, sorted by name, ``img2`` before
        ``img10``, and masked where they have no data. ``X.paths`` lists the files. ``X.spacing``
        is their median pixel size along each axis, for ``ImageFeatures(spacing=...)``, or ``None``
        if they do not tell.
    y : lazy sequence of ndarray of shape (height, width), or None
        The label maps. Transparent and no-data pixels are masked, and so unlabelled.

    Notes
    -----
    A scale and an offset that a NIfTI file or a georeferenced raster declares are applied.

    The bands of a TIFF come last, however it stores them. Pages that it does not declare to be
    bands stay on the first axis: pass ``spatial_ndim=3`` to the estimator if they are a volume, or
    ``channel_axis=0`` if they are channels. A NIfTI volume keeps the axes of its file.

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
        channels, y = list_images(images), None
    else:
        channels, mask_files = pair_files(images, masks, partial)
        y = Files(_Masks(mask_files, channels, table, Legend()).read, mask_files)
    return Files(bind(_read_image, channels), [files[0] for files in channels]), y


class Files(LazySequence):
    """A lazy sequence that knows the file of each item."""

    def __init__(self, read: Callable[[int], Any], files: list[Path], indices: Any = None) -> None:
        super().__init__(read, range(len(files)) if indices is None else indices)
        self._files = files

    @property
    def paths(self) -> list[Path]:
        return [self._files[index] for index in self._indices]

    @property
    def spacing(self) -> tuple[float, ...] | None:
        told = {path: size for path in self.paths if (size := read_header(path).spacing)}
        if len({len(size) for size in told.values()}) != 1:
            return None
        sizes = np.array(list(told.values()))
        median = np.median(sizes, axis=0)
        factors = np.maximum(sizes / median, median / sizes).max(axis=1)
        if factors.max() > SPACING_TOLERANCE:
            odd = list(told)[factors.argmax()]
            warnings.warn(
                f"The spacing of {odd} is {told[odd]}, but the median is {tuple(median.tolist())}. "
                "A model has one spacing: resample the files to it.",
                stacklevel=2,
            )
        return tuple(median.tolist())

    def __getitem__(self, key: Any) -> Any:
        item = super().__getitem__(key)
        is_subset = isinstance(item, LazySequence)
        return Files(self._read, self._files, item._indices) if is_subset else item


def _read_image(images: list[Channels], index: int) -> NDArray[Any]:
    first, *others = images[index]
    image, reference = read_image(first), images[0][0]
    if all(extension(path).startswith(".nii") for path in (first, reference)):
        own, usual = axis_codes(read_header(first)), axis_codes(read_header(reference))
        if own != usual:
            warnings.warn(
                f"The axes of {first} have the orientation {own}, but those of {reference.name} "
                f"{usual}. Save all in one orientation, as nibabel.as_closest_canonical gives.",
                stacklevel=2,
            )
    if not others:
        return image
    header, channels = read_header(first), [image]
    for path in others:
        channel = _onto_grid(read_image(path), path, header, first)
        if channel.shape[: len(header.shape)] != header.upright_shape:
            raise ValueError(
                f"{path} has the shape {channel.shape}, but {first.name}, another channel of its "
                f"image, has {image.shape}. Resample them to one grid."
            )
        channels.append(channel)
    return stack_channels(channels, len(header.shape))


@dataclass(frozen=True)
class _Masks:
    files: list[Path]
    images: list[Channels]
    palette: Palette | None
    legend: Legend

    def read(self, index: int) -> NDArray[Any]:
        path, image_path = self.files[index], self.images[index][0]
        image = read_header(image_path)
        picture = _with_class_axis(read_mask(path), image)
        labels = mask_labels(picture, self.palette, path)
        if labels.dtype.kind == "f" and extension(path) in (".nii", ".nii.gz", *TEXT):
            labels = _whole_numbers(labels)
        if self.palette is None and labels.dtype.kind in "biu":
            self.legend.check(labels, picture.table, path)
            warn_if_smoothed(labels, path)
        orientation = picture.orientation
        if (
            orientation == UPRIGHT
            and labels.shape[-2:] == image.shape[-2:] != image.upright_shape[-2:]
        ):
            orientation = image.orientation
            warnings.warn(
                f"{path} was drawn without the EXIF rotation of its image, and is turned with it. "
                "That cannot be seen for square or upside-down images: if you have any, remove "
                "their EXIF orientation.",
                stacklevel=2,
            )
        labels = turn_upright(labels, orientation, has_channels=False)
        return _onto_grid(labels, path, image, image_path).copy(order="C")


def _with_class_axis(mask: Picture, image: Header) -> Picture:
    """Find the channels of a mask whose file does not name them, by the shape of its image."""
    shape = mask.pixels.shape
    if mask.channels is None and shape == (1, *image.shape):
        return replace(mask, pixels=mask.pixels[0])
    if mask.channels is None and len(shape) > 2 and shape != image.shape:
        for axis, rest in ((-1, shape[:-1]), (0, shape[1:])):
            moved = np.moveaxis(mask.pixels, axis, -1)
            if rest in (image.shape, image.shape[:-1], image.shape[1:]) and is_one_hot(moved):
                return replace(mask, pixels=moved, channels="bands")
    return mask


def _whole_numbers(labels: NDArray[Any]) -> NDArray[Any]:
    """Return labels that were saved as floats, or scaled to fill their type, as integers."""
    rounded = np.round(np.ma.filled(labels, 0))
    is_whole = np.allclose(np.ma.filled(labels, 0), rounded, rtol=0, atol=0.05)
    if not is_whole or np.abs(rounded).max() >= 2**63:
        return labels
    whole = rounded.astype(np.uint8 if 0 <= rounded.min() <= rounded.max() < 256 else np.int64)
    return np.ma.masked_array(whole, np.ma.getmask(labels)) if np.ma.is_masked(labels) else whole


def _onto_grid(pixels: NDArray[Any], path: Path, image: Header, image_path: Path) -> NDArray[Any]:
    """Return the pixels of a file on the axes of its image; warn if the two lie apart."""
    if image.place is None and image.nifti is None:
        return pixels
    own = read_header(path)
    if own.nifti is not None and image.nifti is not None:
        if (turned := turn_onto(pixels, own, image)) is not None:
            return turned
    elif own.place is None or same_grid(own, image):
        return pixels
    warnings.warn(
        f"By its {'affine' if own.place is None else 'georeferencing'}, {path} lies on another "
        f"grid than {image_path.name}, but they are matched pixel by pixel. If both are placed "
        "rightly, resample it onto the image.",
        stacklevel=2,
    )
    return pixels
