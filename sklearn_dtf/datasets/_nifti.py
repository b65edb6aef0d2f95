"""NIfTI volumes, through nibabel. The axes stay in the order of the file."""

import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray

from ._encoding import Encoded
from ._picture import Header, Picture, require

UNITS = {"mm": "mm", "um": "micron", "micron": "micron"}
GRID_TOLERANCE = 0.05
"""In voxels."""


def read_header(path: Path) -> Header:
    header = require("nibabel").load(path).header
    shape, spacing = header.get_data_shape(), tuple(map(float, header.get_zooms()[:3]))
    n_channels, unit = int(np.prod(shape[3:])), header.get_xyzt_units()[0]
    return Header(shape[:3], n_channels, spacing=spacing, unit=unit, nifti=header)


def read(path: Path) -> Picture:
    voxels = np.asarray(require("nibabel").load(path, mmap=False).dataobj)
    if voxels.dtype.names:
        return Picture(structured_to_unstructured(voxels), "colours")
    voxels = voxels.astype(voxels.dtype.newbyteorder("="), copy=False)
    if np.prod(voxels.shape[3:]) > 1:
        return Picture(voxels.reshape(*voxels.shape[:3], -1), "bands")
    return Picture(voxels.reshape(voxels.shape[:3]))


def axis_codes(header: Header) -> str:
    """Return where in the body each axis points, such as ``"RAS"``."""
    return "".join(map(str, require("nibabel").aff2axcodes(header.nifti.get_best_affine())))


def turn_onto(voxels: NDArray[Any], own: Header, other: Header) -> NDArray[Any] | None:
    """Swap and flip axes so that each voxel lies on the other file's; ``None`` if none would."""
    tools = require("nibabel.orientations")
    source, target = own.nifti.get_best_affine(), other.nifti.get_best_affine()
    tolerance = GRID_TOLERANCE * min(other.nifti.get_zooms()[:3])
    if np.allclose(source, target, atol=tolerance):
        return voxels
    if len(own.shape) != 3:
        return None
    turn = tools.ornt_transform(tools.io_orientation(source), tools.io_orientation(target))
    if not np.allclose(source @ tools.inv_ornt_aff(turn, own.shape), target, atol=tolerance):
        return None
    flipped = np.flip(voxels, tuple(np.flatnonzero(turn[:, 1] < 0)))
    return np.moveaxis(flipped, range(3), turn[:, 0].astype(int).tolist())


def write(path: Path, labels: Encoded, like: Header | None) -> None:
    nibabel, voxels = require("nibabel"), labels.whole()
    if labels.ndim == 2 and voxels.ndim == 3:
        voxels = voxels[:, :, None]  # The first three axes are always those of space.
    fits = max(voxels.shape) < 2**15
    if like is not None and like.nifti is not None:
        kind = nibabel.Nifti1Image if like.nifti.sizeof_hdr == 348 else nibabel.Nifti2Image
        image = kind(voxels, None, like.nifti, dtype=voxels.dtype)
        image.header.extensions.clear()
        image.header["cal_min"] = image.header["cal_max"] = 0
    else:
        spacing = (*((like and like.spacing) or ()), 1, 1, 1)[:3]
        kind = nibabel.Nifti1Image if fits else nibabel.Nifti2Image
        image = kind(voxels, np.diag([*spacing, 1]), dtype=voxels.dtype)
        image.header.set_xyzt_units(UNITS.get((like and like.unit) or ""))
    is_continuous = voxels.dtype.kind == "f"
    image.header.set_intent("none" if is_continuous else "label")
    if labels.names:
        text = json.dumps({"classes": labels.names}).encode()
        image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", text))
    if labels.no_data is not None and not is_continuous:
        warnings.warn(
            f"NIfTI has no mark for no data, so masked voxels are saved as {labels.no_data}. To "
            "give them another label, pass labels.filled(label).",
            stacklevel=3,
        )
    nibabel.save(image, path)
