"""Write labels or marginals to a file that lies on its source, and appears whole or not at all."""

import re
import secrets
import shutil
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._images.image import as_source, load_masked
from .._images.sequences import is_dask, load
from ._encoding import Spool, encode_label_map, encode_reals
from ._formats import ARRAYS, TIFF, PathLike, absolute, extension
from ._gdal import write_geotiff
from ._grids import as_stored, transposed
from ._listing import band_files
from ._nifti import write_nifti
from ._outlines import write_geojson, write_geopackage
from ._pillow import write_png
from ._reading import open_image
from ._record import Raster, plain_axes
from ._tiff import write_tiff

WRITERS = {
    ".png": write_png,
    **dict.fromkeys([".tif", ".tiff"], write_tiff),
    **dict.fromkeys([".nii", ".nii.gz"], write_nifti),
    ".geojson": write_geojson,
    ".gpkg": write_geopackage,
}
LABEL_TYPES = (np.uint8, np.uint16, np.int16, np.int32, np.uint32, np.int64, np.uint64)
"""In the order in which other programs take them."""
OBJECT_TYPES = (np.uint16, np.uint32)
SIDECARS = (".aux.xml", ".msk", ".ovr", ".labels")
"""What GDAL and Labkit keep beside a file, under the file's whole name."""
ABOUT_PIXELS = re.compile(rb"<(PAMRasterBand|SRS|GeoTransform|GCPList)")
"""An ``.aux.xml`` without these holds only notes."""


def save_labels(
    path: PathLike,
    labels: Any,
    *,
    like: PathLike | Sequence[PathLike] | None = None,
    classes: Any = None,
    colors: Any = None,
) -> None:
    """Write one image's labels or marginals, in the format of the path's extension.

    The file appears whole or not at all, and replaces any of its name. It needs the extra
    ``image``, and for outlines ``geo``.

    Parameters
    ----------
    path : str or path
        Ends in ``.png``, ``.tif``, ``.tiff``, ``.nii`` or ``.nii.gz``; or, for the outline of each
        connected region, in ``.geojson`` or ``.gpkg``. A TIFF is a GeoTIFF if ``like`` is
        georeferenced. GeoJSON is then in degrees, and otherwise in pixels, as QuPath opens it.
    labels : array-like
        A label map of two or three axes, or marginals with one more. Masked pixels are saved as
        no data. A Dask array is computed chunk by chunk. That, a memory map or a Zarr array goes
        to a TIFF or to outlines without ever being in memory.
    like : str, path, list of them or None, default=None
        The image that was labelled, or its bands as given to :func:`load_scene`. Its
        georeferencing, affine and pixel size are kept, and the labels are stored so that they lie
        on it: a NIfTI file has x first, and the others have it last.
    classes : array-like, dict or None, default=None
        The model's ``classes_``. A label that is a string is saved as its place in them, and the
        names are saved too. By default they are the sorted labels of this one map. A dict from
        label to name gives names to numbers.
    colors : dict, list or None, default=None
        The colour of each class, by label or in the order of ``classes``: ``(red, green, blue)``
        from 0 to 255, or ``"#rrggbb"``. Marginals have none.

    Notes
    -----
    Numbers keep their values, in the smallest type that holds them all. No data is the highest
    value of that type that is no label, or NaN for marginals; in a PNG it is transparent.

    Examples
    --------
    >>> from sklearn_dtf.datasets import load_folder, make_shapes, save_labels
    >>> (image,), (labels,) = make_shapes(1, random_state=0)
    >>> save_labels("labels.tif", labels)
    >>> bool((load_folder(".", None)[0][0] == labels).all())
    True
    """
    _save(absolute(path), labels, like, classes, colors, LABEL_TYPES)


def save_objects(path: PathLike, numbers: Any, like: Any) -> None:
    """Write a map that numbers each object, as uint16 or uint32, however few there are."""
    _save(absolute(path), numbers, like, None, None, OBJECT_TYPES)


def _save(
    path: Path, labels: Any, like: Any, classes: Any, colors: Any, types: tuple[Any, ...]
) -> None:
    writer = WRITERS.get(extension(path))
    if writer is None:
        raise ValueError(
            f"Cannot save labels as {path.name}: expected one of the lossless formats "
            f"{', '.join(WRITERS)}."
        )
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {path.parent}. Make it first.")
    if isinstance(labels, list | tuple) and len(labels) == 1 and np.ndim(labels[0]) > 1:
        raise ValueError("labels is a list of one map, as predict returns it. Pass labels[0].")
    array = as_source(labels, "labels")
    source = None if like is None else _open_source(like, path)
    _check_one_image(array, 3 if source is None else max(len(source.shape), 3))
    grid = _grid_alone(array) if source is None else _grid_like(array, source)
    if writer is write_tiff and grid.place and len(grid.shape) == 2:
        writer = write_geotiff
    keeps_place = writer is write_geotiff or (
        grid.transform is not None
        and (writer is write_geopackage or (writer is write_geojson and grid.crs))
    )
    if (grid.place and not keeps_place) or (grid.nifti is not None and writer is not write_nifti):
        warnings.warn(
            f"{path.name} cannot keep the {'georeferencing' if grid.place else 'affine'} of its "
            f"image. For that, save it as {'.tif' if grid.place else '.nii.gz'}.",
            stacklevel=2,
        )
    with written_whole(path) as written, tempfile.TemporaryFile(dir=path.parent) as file:
        grid = replace(grid, path=written)
        if len(array.shape) > len(grid.shape) or not _are_labels(array):
            raster = encode_reals(grid, array, classes, Spool(file))
        else:
            raster = encode_label_map(grid, array, classes, colors, Spool(file), types)
        writer(raster if source is None else _laid_on(source, raster))


def _laid_on(source: Raster, labels: Raster) -> Raster:
    """Return the labels with their axes as other programs need them, to show them on the image."""
    written = extension(labels.path)
    # QuPath and a GIS show any image as it is stored, and ImageJ a TIFF. Others go by the tag.
    if extension(source.path) in TIFF or written in (".geojson", ".gpkg"):
        labels = as_stored(replace(labels, orientation=source.orientation))
    is_x_first = written.startswith(".nii")
    if is_x_first != (source.nifti is not None) and extension(source.path) not in ARRAYS:
        return transposed(labels)
    return labels


def _open_source(like: Any, path: Path) -> Raster:
    files = band_files(like, "like")
    source = open_image(files)
    if path.exists() and any(path.samefile(file) for file in (*files, *source.companions)):
        raise ValueError(f"{path} is the file like, and would be overwritten. Choose another name.")
    return source


def _check_one_image(array: Any, most_axes: int) -> None:
    if array.dtype.kind == "f":  # Marginals have an axis of classes too.
        most_axes += 1
    shape = tuple(array.shape)
    if not 2 <= len(shape) <= most_axes or 0 in shape or array.dtype.kind not in "biufUSO":
        raise ValueError(
            f"labels has the shape {shape} and the type {array.dtype}; expected one image's label "
            "map, of two or three axes, or its marginals."
        )


def _grid_alone(array: Any) -> Raster:
    """Return a record with an array's spatial axes. Fractions that add up to 1 are marginals."""
    are_flat_marginals = (
        len(array.shape) == 3
        and array.dtype.kind == "f"
        and (is_dask(array) or np.ma.allclose(load(array[:1]).sum(axis=-1), 1, atol=0.02))
    )
    shape = tuple(array.shape)[: 2 if are_flat_marginals else 3]
    return Raster(Path(), array.__getitem__, shape, plain_axes(len(shape)))


def _grid_like(array: Any, like: Raster) -> Raster:
    """Return a record with those of an image's axes that the array has, and with their place."""
    shape, every = tuple(array.shape), range(len(like.shape))
    # Labels may lack the axis of a lone slice, or one of channels that the file does not tell from
    # space, as pages of a TIFF or in a NumPy array.
    lone = [axis for axis in every if like.shape[axis] == 1]
    first = [0] if like.axes[0] not in "XYZT" or not like.spacing else []
    last = [] if like.spacing else [every[-1]]
    for wanted in [shape, shape[:-1]] if array.dtype.kind == "f" else [shape]:
        for lacking in [None, *lone, *first, *last]:
            kept = [axis for axis in every if axis != lacking]
            if len(kept) > 1 and tuple(like.shape[axis] for axis in kept) == wanted:
                axes = "".join(like.axes[axis] for axis in kept)
                spacing = like.spacing and tuple(like.spacing[axis] for axis in kept)
                place = {"unit": like.unit, "place": like.place, "nifti": like.nifti}
                return Raster(Path(), array.__getitem__, wanted, axes, spacing=spacing, **place)
    raise ValueError(
        f"labels has the shape {shape}, but like has {like.shape} pixels. Pass the result "
        "for that one image, such as model.predict(X)[0]."
    )


def _are_labels(array: Any) -> bool:
    if array.dtype.kind != "f":
        return True
    rows = (np.ma.filled(load_masked(array[n : n + 64]), 0) for n in range(0, array.shape[0], 64))
    return not is_dask(array) and all((row % 1 == 0).all() for row in rows)


@contextmanager
def hidden_folder(parent: Path) -> Iterator[Path]:
    """Give a temporary folder with the rights of its parent.

    Those of ``tempfile`` are private, and on Windows a file stays so when it is moved out.
    """
    folder = parent / f".partial-{secrets.token_hex(6)}"
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Give a path to write to, in a hidden folder, and move it to ``path`` if no error comes."""
    # Beside its final place, the file can be moved there in one step.
    with hidden_folder(path.parent) as folder:
        yield folder / path.name
        move_into_place(folder / path.name, path)


def move_into_place(written: Path, path: Path) -> None:
    """Move a file with its sidecars. Those of an earlier file are renamed, never deleted."""
    for end in SIDECARS:
        old, new = Path(f"{path}{end}"), Path(f"{written}{end}")
        if old.exists() and (
            end != ".aux.xml" or new.exists() or ABOUT_PIXELS.search(old.read_bytes())
        ):
            kept = old.rename(f"{old}.{secrets.token_hex(4)}.old")
            warnings.warn(
                f"{old} describes an earlier {path.name}, and would be shown for the new one. It "
                f"is now named {kept.name}; delete it if you do not need it.",
                stacklevel=2,
            )
        if new.exists():
            new.replace(old)
    written.replace(path)
