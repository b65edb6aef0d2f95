"""Write labels or marginals to a file that lies on its source."""

import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._images.image import as_source
from .._images.lazy import is_dask
from .._images.sequences import load
from . import _nifti, _pillow, _rasters, _tiff
from ._encoding import encode_label_map, encode_reals
from ._files import SIDECARS, PathLike, absolute, extension, read_header
from ._pairing import band_files
from ._picture import Header

WRITERS = {".png": _pillow, ".tif": _tiff, ".tiff": _tiff, ".nii": _nifti, ".nii.gz": _nifti}


def save_labels(
    path: PathLike,
    labels: Any,
    *,
    like: PathLike | Sequence[PathLike] | None = None,
    classes: Any = None,
) -> None:
    """Write one image's labels or marginals, in the format of the path's extension.

    The file appears whole or not at all, and replaces any of its name. It needs the extra
    ``image``.

    Parameters
    ----------
    path : str or path
        Ends in ``.png``, ``.tif``, ``.tiff``, ``.nii`` or ``.nii.gz``. A TIFF is a GeoTIFF if
        ``like`` is georeferenced.
    labels : array-like
        A label map of two or three axes, or marginals with one more. Masked pixels are saved as
        no data. A Dask array is computed chunk by chunk, and goes to a TIFF of two axes without
        ever being in memory.
    like : str, path, list of them or None, default=None
        The image that was labelled, or its bands as given to :func:`load_scene`. Its
        georeferencing, affine or pixel size is kept.
    classes : array-like or None, default=None
        The model's ``classes_``. A label that is a string is saved as its place in them, and the
        names are saved too. By default they are the sorted labels of this one map.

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
    path = absolute(path)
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
    header = None if like is None else _source_header(like, path)
    ndim = _count_axes(array, header)
    if header is not None and header.spacing and header.upright_shape != header.shape:
        header = replace(header, spacing=header.spacing[:-2] + header.spacing[:-3:-1])
    is_placed = header is not None and header.place is not None
    if writer is _tiff and ndim == 2 and (is_placed or is_dask(array)):
        writer = _rasters
    is_in_a_body = header is not None and header.nifti is not None
    if (is_placed and writer is not _rasters) or (is_in_a_body and writer is not _nifti):
        warnings.warn(
            f"{path.name} cannot keep the {'georeferencing' if is_placed else 'affine'} of like. "
            f"For that, save it as {'.tif' if is_placed else '.nii.gz'}.",
            stacklevel=2,
        )
    # Beside its final place, the file can be moved there in one step.
    with (
        tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder,
        tempfile.TemporaryFile(dir=path.parent) as spool,
    ):
        if len(array.shape) > ndim or not _are_labels(array):
            encoded = encode_reals(array, ndim, classes)
        else:
            encoded = encode_label_map(array, classes, spool)
        writer.write(Path(folder, path.name), encoded, header)
        for end in ("", *SIDECARS):
            written, target = Path(folder, path.name + end), Path(f"{path}{end}")
            if written.exists():
                written.replace(target)
            else:  # The overviews and statistics of an earlier file would be shown for this one.
                target.unlink(missing_ok=True)


def _source_header(like: Any, path: Path) -> Header:
    files = band_files(like, "like")
    header = read_header(files[0])
    if path.exists() and any(path.samefile(file) for file in files):
        raise ValueError(f"{path} is the file like, and would be overwritten. Choose another name.")
    return header


def _count_axes(array: Any, like: Header | None) -> int:
    """Return the number of spatial axes, after a check of the shape."""
    shape, is_real = tuple(array.shape), array.dtype.kind == "f"
    if len(shape) not in (2, 3, 3 + is_real) or 0 in shape or array.dtype.kind not in "biufUSO":
        raise ValueError(
            f"labels has the shape {shape} and the type {array.dtype}; expected one image's label "
            "map, of two or three axes, or its marginals."
        )
    if like is None:
        if not is_real or len(shape) != 3:
            return min(len(shape), 3)
        if is_dask(array):
            return 2
        return 2 if np.ma.allclose(load(array[:1]).sum(axis=-1), 1, atol=0.02) else 3
    # A file may not tell its channels from its axes, as pages of a TIFF or in a NumPy array.
    for grid in (like.upright_shape, like.upright_shape[1:], like.upright_shape[:-1]):
        is_possible = len(grid) in (2, 3) and (len(grid) == len(like.shape) or not like.spacing)
        if is_possible and (shape == grid or (is_real and shape[:-1] == grid)):
            return len(grid)
    raise ValueError(
        f"labels has the shape {shape}, but like has {like.upright_shape} pixels. Pass the result "
        "for that one image, such as model.predict(X)[0]."
    )


def _are_labels(array: Any) -> bool:
    if array.dtype.kind != "f":
        return True
    return isinstance(array, np.ndarray) and bool((np.ma.filled(array, 0) % 1 == 0).all())
