"""The two loaders: of folders as lazy sequences, and of one scene from its band files."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial as bind
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._images.description import Description, describe
from .._images.image import Window, whole
from .._images.orientation import Reorientation, reorientation_between
from .._images.sequences import LazySequence
from ._annotation_files import open_annotations
from ._formats import FORMATS, NIFTI, PathLike, absolute, extension, is_annotation
from ._grids import steps_in_world
from ._label_files import Legend, read_labels
from ._listing import Files, band_files
from ._masks import Palette
from ._pairing import list_images, pair_files
from ._pixel_size import stated_size
from ._reading import as_array, description, is_large, measured, open_image, read_image
from ._record import MICRONS, Raster, Read, masked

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
    needs the extra ``image``. A folder includes its subfolders. A warning names the files that
    are left out, such as masks beside their pictures. A pattern that ends in their extension also
    takes matrices as text (``.txt``, ``.csv`` or ``.tsv``, perhaps gzipped) and any raster that
    GDAL reads.

    Parameters
    ----------
    images : str, path or list of them
        The folder of images, or a pattern such as ``"cases/*/*_t1.nii.gz"``, in which ``*`` is
        what an image and its mask share and ``**`` any subfolders, or one file. A list gives one
        file for each channel.
    masks : str, path or None
        The folder of masks, which may be the same one, or a pattern; ``None`` for images without
        labels. A mask has the name of its image, with any extension. Common prefixes and suffixes
        may differ, as in ``img1_mask.png``, or as nnU-Net and Cityscapes name their files.
        Where there are no masks, annotation files are taken: labelme's ``.json``, QuPath's
        ``.geojson``, Labkit's ``.labeling``, or a shapefile or GeoPackage for each image.
    palette : dict, list or None, default=None
        For masks in colour: ``{(red, green, blue): label}``, or a list of colours, whose places
        are the labels. Without it, the labels are the values of a grey mask, the indices of a
        palette file, or the channel where there is one for each class. Masks that then store one
        class in different ways, or that were smoothed, are refused when they are read.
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
        The label maps. Transparent and no-data pixels are masked, and so unlabelled, as are those
        outside a mask that its affine or georeferencing places on a part of the image. An
        annotation file gives its classes' names, and is masked where nothing is drawn.

    Notes
    -----
    A scale and an offset that an image's file declares are applied.

    The bands of a TIFF come last, however it stores them. Pages that it does not declare to be
    bands stay on the first axis: pass ``spatial_ndim=3`` to the estimator if they are a volume, or
    ``channel_axis=0`` if they are channels. A NIfTI volume keeps the axes of its file, with x
    first. If only one of an image and its mask is NIfTI, the mask is transposed.

    Images are turned upright by their EXIF orientation. A mask without one of its own lies on a
    TIFF as it is stored, and on a photograph as it is shown, unless it fits only the other way.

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
        pairing = pair_files(images, masks)
        pairing.check(partial)
        channels, paths = list(pairing.labels_of), list(pairing.labels_of.values())
        y = FileSequence(bind(_read_mask, paths, channels, table, Legend()), paths, channels)
    return FileSequence(bind(_read_image, channels), [files[0] for files in channels], channels), y


class FileSequence(LazySequence):
    """A lazy sequence that knows the file of each item, and the files of its image."""

    def __init__(
        self,
        read: Callable[[int], Any],
        files: list[Path],
        images: list[Files],
        indices: Any = None,
    ) -> None:
        super().__init__(read, range(len(files)) if indices is None else indices)
        self._files, self._images = files, images

    @property
    def paths(self) -> list[Path]:
        return [self._files[index] for index in self._indices]

    def description_at(self, index: int) -> Description:
        return description(open_image(self._images[self._indices[index]]))

    @property
    def spacing(self) -> tuple[float, ...] | None:
        rasters = [open_image(self._images[index]) for index in self._indices]
        unit = next((size.unit for size in map(stated_size, rasters) if size), "um")
        told = {}
        for raster in rasters:
            steps = _steps(raster, unit)
            if steps and all(steps) and "T" not in raster.axes:
                turn = _turn(raster, rasters[0])  # A model turns each image as the first lies.
                told[raster.path] = tuple(steps[axis] for axis in turn.axes) if turn else steps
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
        if isinstance(item, LazySequence):
            return FileSequence(self._read, self._files, self._images, item._indices)
        return item


def _read_image(images: list[Files], index: int) -> Any:
    raster, path, first = open_image(images[index]), images[index][0], images[0][0]
    if index and all(extension(file) in NIFTI for file in (path, first)):
        with suppress(ValueError, OSError):  # A damaged first file is no fault of this one.
            if _turn(raster, open_image(first)):
                warnings.warn(
                    f"The axes of {path} have another orientation than those of {first.name}. A "
                    "model puts that right for this array, but not for one computed from it.",
                    stacklevel=2,
                )
    return read_image(raster, lazy=False)


def _steps(raster: Raster, unit: str) -> tuple[float | None, ...] | None:
    """Return a pixel's sides in a unit. Those that are no lengths still tell its proportions."""
    if (size := stated_size(raster)) is None:
        return None if raster.unit in MICRONS else raster.spacing
    return tuple(step and step * (MICRONS[size.unit] / MICRONS[unit]) for step in size.steps)


def _turn(raster: Raster, first: Raster) -> Reorientation | None:
    steps, wanted = steps_in_world(raster), steps_in_world(first)
    if steps is None or wanted is None or len(steps) != len(wanted):
        return None
    return reorientation_between(steps, wanted)


def _read_mask(
    paths: list[Path], images: list[Files], palette: Palette | None, legend: Legend, index: int
) -> Any:
    labels = read_labels(paths[index], images[index], False, palette)
    if palette is None and labels.values.dtype.kind in "biu":
        legend.check(labels)
    if legend.has_two_whites:
        for path, image in zip(paths, images, strict=True):
            if legend.has_two_whites:
                legend.check(read_labels(path, image, False))
        legend.check_whites()
    return labels.values


def load_scene(
    bands: PathLike | Sequence[PathLike],
    polygons: PathLike | None = None,
    *,
    column: str | None = None,
    layer: str | None = None,
) -> tuple[list[Any], list[Any] | None]:
    """Read one scene, and its labels from a vector or annotation file.

    It needs the extra ``image``; for polygons or a large scene, the extra ``geo``.

    Parameters
    ----------
    bands : str, path or list of them
        One raster in any format that GDAL reads, or several of the same ground, whose bands follow
        one another on the finest of their grids. A pattern such as ``"scene_B*.tif"`` gives the
        files in their natural order.
    polygons : str, path or None, default=None
        Polygons, lines or points in any format and coordinate system: a shapefile, GeoPackage or
        GeoJSON, for example. Those of QuPath, and any on an image without georeferencing, are in
        pixels from the top left corner, with ``y`` down or, as in QGIS, up. The files of
        labelme and Labkit are read too.
    column : str or None, default=None
        The attribute that holds the class, as whole numbers or strings. By default it is the only
        one, or the one called ``class``, ``classification`` or ``label``.
    layer : str or None, default=None
        The layer of a vector file that has several.

    Returns
    -------
    X : list of one masked array of shape (height, width, n_bands)
        The values, with any scale and offset that the files declare, and masked where there is no
        data. Above 16 million pixels or 67 million values it is a Dask array. That reads a TIFF
        or another of GDAL's rasters by window; a PNG or JPEG is held in memory.
    y : list of one masked array of shape (height, width), or None
        The class of the polygon around each pixel's centre; a polygon around no centre labels the
        pixel that it lies in. Masked where there is none, where classes overlap, and where the
        scene has no data. Names have the type ``object``. A Dask array if the scene is one.

    Examples
    --------
    >>> import json, pathlib, PIL.Image
    >>> from sklearn_dtf.datasets import load_scene
    >>> PIL.Image.new("RGB", (30, 20)).save("slide.png")
    >>> ring = [[0, 0], [4, 0], [4, 2], [0, 2], [0, 0]]
    >>> feature = {
    ...     "type": "Feature",
    ...     "geometry": {"type": "Polygon", "coordinates": [ring]},
    ...     "properties": {"classification": {"name": "Tumor"}},
    ... }
    >>> _ = pathlib.Path("slide.geojson").write_text(json.dumps(feature))
    >>> X, y = load_scene("slide.png", "slide.geojson")
    >>> X[0].shape, y[0].compressed().tolist() == ["Tumor"] * 8
    ((20, 30, 3), True)
    """
    raster = open_image(band_files(bands, "bands"))
    if len(raster.shape) != 2:
        raise ValueError(
            f"{raster.path} has the shape {raster.shape}, and does not say which axis holds the "
            "bands; a scene has two axes and bands. Read volumes with load_folder."
        )
    lazy = is_large(raster)
    read = bind(_masked_in_all_bands, measured(raster, lazy).read)
    raster = replace(raster, read=read, bands="bands")
    if not lazy:
        raster = raster.holding(read(whole(raster.shape)))
    scene = describe(as_array(raster, lazy), description(raster))
    if polygons is None:
        return [scene], None
    path = absolute(polygons)
    if extension(path) in FORMATS and not is_annotation(path):
        raise ValueError(f"{path} holds no shapes. The labels in a raster are read by load_folder.")
    labels, _ = open_annotations(path, raster, column, layer, only_on_data=True)
    return [scene], [as_array(labels, lazy)]


def _masked_in_all_bands(read: Read, window: Window) -> NDArray[Any]:
    scene = np.ma.asarray(read(window))
    if np.ma.is_masked(scene):
        missing: Any = np.ma.getmaskarray(scene)
        anywhere = missing.any(axis=-1)
        partly = anywhere & ~missing.all(axis=-1)
        if (missing[partly] & (scene.data[partly] == 0)).any():
            warnings.warn(
                "Some pixels have the no-data value 0 in only some of the band files, and are "
                "masked. If 0 is a measurement there, as over dark water, stack the bands in one "
                "file: rio stack.",
                stacklevel=2,
            )
        return masked(scene, anywhere[..., None])
    return scene
