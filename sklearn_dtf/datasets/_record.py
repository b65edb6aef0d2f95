"""The record that the reader of every format returns, and that every writer takes."""

import json
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .._images.image import Window, whole

UPRIGHT = 1
EXTRAS = dict.fromkeys(["pyogrio", "shapely", "dask", "zarr"], "geo")
MICRONS = {
    "pm": 1e-6,
    "Å": 1e-4,
    "nm": 1e-3,
    "um": 1,
    "mm": 1e3,
    "cm": 1e4,
    "inch": 25400,
    "dm": 1e5,
    "ft": 304800,
    "m": 1e6,
    "km": 1e9,
}
SPELLINGS = {
    "": ("pixel", "px", "unknown"),
    "Å": ("å", "angstrom"),
    "nm": ("nanometer",),
    "um": ("um", "μm", "micron", "micrometer"),
    "mm": ("millimeter",),
    "cm": ("centimeter",),
    "inch": ("in", "inche"),
    "ft": ("foot", "feet"),
    "m": ("meter",),
    "km": ("kilometer",),
}
"""In lower case and without a plural s. ImageJ takes any text for a unit."""

Colour = tuple[int, ...]
Read = Callable[[Window], NDArray[Any]]


def require(module: str) -> ModuleType:
    """Import an optional library, or name the extra that installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        library = module.partition(".")[0]
        extra = EXTRAS.get(library, "image")
        raise ImportError(
            f'This file needs the library {library}. Install sklearn-dtf with the extra "{extra}": '
            f'pip install ".[{extra}]" in its source folder.'
        ) from error


@dataclass(frozen=True)
class Raster:
    """A file's values, still unread, and what it says about them."""

    path: Path
    read: Read
    """Gives a window's values, with a last axis of ``n_bands``, masked where there is no data."""
    shape: tuple[int, ...]
    """Without the bands."""
    axes: str
    """A letter for each axis of ``shape``: X, Y, Z, T, or any other if the file does not say."""
    n_bands: int = 1
    bands: Literal["colours", "bands"] | None = None
    """Colours and perhaps alpha, measurements of any kind, or ``None`` for no axis of bands."""
    band_names: tuple[str, ...] = ()
    no_data: float | None = None
    by_window: bool = False
    """Whether a window costs less than the whole."""
    companions: frozenset[Path] = frozenset()
    """Other files that hold some of the values."""

    spacing: tuple[float | None, ...] | None = None
    """The step along each axis: in ``unit``, or in seconds along T."""
    unit: str | None = None
    place: dict[str, Any] | None = None
    """The georeferencing, as arguments of ``rasterio.open``."""
    nifti: Any = None
    """The header of a NIfTI file."""
    orientation: int = UPRIGHT
    """As in EXIF: how the file's rows and columns are turned to be shown."""

    table: NDArray[Any] | None = None
    """The colour, ``(n, 3)``, or the grey, ``(n, 1)``, in which each value is shown."""
    is_false_colour: bool = False
    """Whether the table only tints intensities."""
    is_inverted: bool = False
    """Whether 0 is shown as white."""
    scaling: NDArray[np.float32] | None = None
    """``(2, n_bands)`` factors and offsets, which turn the values into measurements."""

    is_lossy: bool | None = False
    """``None`` if the compression can be either, and the file does not say which."""
    transparent: tuple[Any, ...] = ()
    """The values, or colours, that are transparent without an alpha channel."""
    names: dict[int, str] = field(default_factory=dict)
    colors: dict[int, Colour] = field(default_factory=dict)
    """Both of the class that a value stands for."""
    highest_label: int = 0
    """Of labels that are being written."""

    @property
    def has_bands(self) -> bool:
        return self.bands is not None

    @property
    def transform(self) -> Any:
        return (self.place or {}).get("transform")

    @property
    def crs(self) -> Any:
        """The coordinate system of ``transform``."""
        return self.transform and (self.place or {})["crs"]

    @property
    def dtype(self) -> np.dtype[Any]:
        """It is known by reading a pixel."""
        return self.read(whole((1,) * len(self.shape))).dtype

    def values(self, window: Window | None = None) -> NDArray[Any]:
        """Return a window, or everything, with an axis of bands only if the file has one."""
        values = self.read(window or whole(self.shape))
        return values if self.has_bands else values[..., 0]

    def holding(self, values: NDArray[Any], **changes: Any) -> "Raster":
        """Return the record for ``(..., n_bands)`` values in memory."""
        size = {"shape": values.shape[:-1], "n_bands": values.shape[-1], "by_window": True}
        return replace(self, read=values.__getitem__, **size | changes)


def unit_name(text: object) -> str:
    """Return the key of ``MICRONS`` for a length, nothing for pixels, and other text as it is."""
    name = unicodedata.normalize("NFKC", str(text)).strip()
    word = name.lower().removesuffix("s").replace("metre", "meter")
    return next((unit for unit, words in SPELLINGS.items() if word in words), name)


def plain_axes(ndim: int) -> str:
    """Return the axes of an array that does not name them."""
    return "YX".rjust(ndim, "Q")[-ndim:]


def moved(points: NDArray[Any], transform: Any) -> NDArray[Any]:
    """Return ``(n, 2)`` points after an affine transform."""
    matrix = np.reshape(tuple(transform), (3, 3))
    return points @ matrix[:2, :2].T + matrix[:2, 2]


def reproject(points: NDArray[Any], source: Any, target: Any) -> NDArray[Any]:
    """Return ``(n, 2)`` points in another coordinate system; NaN if they have no place in it."""
    if not source or not target or source == target:
        return points
    try:
        return np.column_stack(require("rasterio.warp").transform(source, target, *points.T))
    except require("rasterio._err").CPLE_BaseError:
        return np.full(points.shape, np.nan)


def to_colour(colour: Any) -> Colour:
    """Return ``(red, green, blue)`` from 0 to 255, of those, of fractions, or of text."""
    if isinstance(colour, str):
        return tuple(require("PIL.ImageColor").getrgb(colour)[:3])
    values = np.asarray(colour)
    if values.dtype.kind == "f" and values.max(initial=0) <= 1:
        values = np.round(255 * values)
    if values.shape not in ((3,), (4,)) or not np.isin(values[:3], range(256)).all():
        raise ValueError(f"{colour!r} is no colour: (red, green, blue) up to 255, or '#rrggbb'.")
    return tuple(values[:3].astype(int).tolist())


def to_hex(colour: Colour) -> str:
    return "#" + bytes(colour).hex()


def write_legend(raster: Raster) -> dict[str, Any]:
    """Return the classes' names and colours, to be kept in a file as JSON."""
    is_list = list(raster.names) == list(range(len(raster.names)))
    legend = {
        "classes": list(raster.names.values()) if is_list else raster.names,
        "colors": {value: to_hex(colour) for value, colour in raster.colors.items()},
    }
    return {key: content for key, content in legend.items() if content}


def read_legend(text: Any) -> dict[str, Any]:
    """Return the fields that :func:`write_legend` kept; none if the text is another program's."""
    try:
        legend = json.loads(text)
        names = legend.get("classes") or {}
        pairs = enumerate(names) if isinstance(names, list) else names.items()
        return {
            "names": {int(value): str(name) for value, name in pairs},
            "colors": {int(n): to_colour(rgb) for n, rgb in (legend.get("colors") or {}).items()},
        }
    except (ValueError, TypeError, AttributeError):
        return {}


def colour_table(colors: dict[int, Colour], length: int = 256) -> NDArray[np.uint8]:
    """Return the classes' colours; for other values black, then hues that are far apart."""
    n = np.arange(length - 1)[:, None]
    sector = (n * (np.sqrt(5) - 1) * 3 + (5, 3, 1)) % 6  # Hues a golden angle apart.
    shades = (1 - n % 3 / 6) * (1 - 0.75 * np.clip(np.minimum(sector, 4 - sector), 0, 1))
    table = np.round(255 * np.vstack([(0, 0, 0), shades])).astype(np.uint8)
    for value in colors.keys() & range(length):
        table[value] = colors[value]
    return table


def look_up(table: NDArray[Any], indices: NDArray[Any]) -> NDArray[Any]:
    """Return the table's row for each of ``(..., n)`` indices, masked where the index is."""
    entries = table[np.ma.filled(indices, 0).astype(np.intp)].reshape(*indices.shape[:-1], -1)
    if not np.ma.isMaskedArray(indices):
        return entries
    mask = np.ma.getmaskarray(indices).repeat(table.shape[1], axis=-1)
    return np.ma.masked_array(entries, mask)


def masked(values: NDArray[Any], missing: NDArray[np.bool_]) -> NDArray[Any]:
    """Return the values with more of them masked, and as they are if there are no more."""
    if not missing.any():
        return values
    return np.ma.masked_array(np.ma.getdata(values), np.ma.getmaskarray(values) | missing)
