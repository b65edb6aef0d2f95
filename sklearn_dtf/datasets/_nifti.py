"""NIfTI volumes, through nibabel. The axes stay in the order of the file."""

import json
import math
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray

from .._images.image import Window
from .._utils.wording import remedy
from ._pixel_size import stated_size
from ._record import Raster, read_legend, require, write_legend

UNITS = {"meter": "m", "mm": "mm", "micron": "um"}
AS_ITK = np.array([-1, -1, 1, 1])
"""The directions that ITK gives a picture's axes, so that ITK-SNAP and 3D Slicer overlay both."""


def open_nifti(path: Path) -> Raster:
    header = require("nibabel").load(path).header
    shape, colours = header.get_data_shape(), header.get_data_dtype().names or ()
    n_bands = math.prod(shape[3:]) * (len(colours) or 1)
    comments = [entry.get_content() for entry in header.extensions if entry.get_code() == 6]
    return Raster(
        path,
        partial(_read, path),
        shape[:3],
        "XYZ"[: len(shape)],
        n_bands,
        "colours" if colours else "bands" if n_bands > 1 else None,
        by_window=path.suffix.lower() != ".gz",
        spacing=tuple(map(float, header.get_zooms()[:3])),
        unit=UNITS.get(header.get_xyzt_units()[0]),
        nifti=header,
        **read_legend(comments[0] if comments else None),
    )


def _read(path: Path, window: Window) -> NDArray[Any]:
    voxels = np.require(require("nibabel").load(path, mmap=False).dataobj[window], None, "W")
    if voxels.dtype.names:
        voxels = structured_to_unstructured(voxels)
    voxels = voxels.astype(voxels.dtype.newbyteorder("="), copy=False)
    return voxels.reshape(*voxels.shape[: len(window)], -1)


def write_nifti(raster: Raster) -> None:
    nibabel, voxels = require("nibabel"), raster.values()
    if len(raster.shape) > 3:
        raise ValueError(f"NIfTI holds no labels with the axes {raster.axes}. Save them as .tif.")
    # A lone slice gets its axis back, and bands always come after three axes of space.
    shape = raster.shape if raster.nifti is None else raster.nifti.get_data_shape()[:3]
    voxels = voxels.reshape((*shape, 1)[:3] + voxels.shape[-1:] if raster.has_bands else shape)
    if raster.nifti is not None:
        kind = nibabel.Nifti1Image if raster.nifti.sizeof_hdr == 348 else nibabel.Nifti2Image
        image = kind(voxels, None, raster.nifti, dtype=voxels.dtype)
        image.header.extensions.clear()
        image.header["cal_min"] = image.header["cal_max"] = 0
    else:
        unit, steps = _steps(raster)
        kind = nibabel.Nifti1Image if max(voxels.shape) < 2**15 else nibabel.Nifti2Image
        image = kind(voxels, np.diag(steps * AS_ITK), dtype=voxels.dtype)
        image.header.set_xyzt_units(unit)
    is_continuous = voxels.dtype.kind == "f"
    image.header.set_intent("none" if is_continuous else "label")
    if legend := write_legend(raster):
        text = json.dumps(legend).encode()
        image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", text))
    if raster.no_data is not None and not is_continuous:
        warnings.warn(
            f"NIfTI has no mark for no data, so in {raster.path.name} masked voxels are saved as "
            f"{raster.no_data}."
            + remedy(python=" For another label, pass labels.filled(label).", command=""),
            stacklevel=3,
        )
    nibabel.save(image, raster.path)


def _steps(raster: Raster) -> tuple[str | None, list[float]]:
    """Return NIfTI's name of the unit, and the diagonal of the affine for another format's size."""
    size = stated_size(raster)
    unit, steps = None, raster.spacing if raster.unit is None else None
    if size:
        unit = {short: name for name, short in UNITS.items()}.get(size.unit, "micron")
        steps = size.microns if unit == "micron" else size.steps
    return unit, [*(step or 1 for step in steps or ()), 1, 1, 1, 1][:4]
