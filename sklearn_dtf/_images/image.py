"""One image, read a window at a time, with the channels that a model expects."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._utils.columns import are_distributions, transpose
from .._utils.wording import remedy
from .orientation import Reorientation
from .sequences import load

Shape = tuple[int, ...]
Window = tuple[slice, ...]
"""Three slices of pixels. An image has the axes ``(1, h, w)``; a chain or table ``(1, 1, n)``."""

OVERVIEW_PIXELS = 20_000
SAMPLE_PIXELS = 2_000
LEAST_IN_A_SLICE = 400
"""A sample has at least so many pixels of each slice of a volume."""
SMALL_PIXELS = 2**22
SAMPLE_WINDOWS = 21
"""A larger image that is not in memory is sampled in so many windows."""
SCATTER = np.array([1, 8, 13])
"""Window n lies at place n times these, modulo their number, so each has places of its own."""
SHAPE_NAMES = {1: "(length,)", 2: "(height, width)", 3: "(depth, height, width)"}
COLOUR_SPACES = ("CMYK", "YCbCr", "LAB", "HSV")
"""Pillow's modes whose channels are not red, green and blue."""
FILL_ATTRIBUTES = ("_FillValue", "missing_value", "nodata", "nodatavals")


def three_axes(shape: Any) -> Shape:
    """Put axes in front of a shape until it has three."""
    return (1,) * (3 - len(shape)) + tuple(int(n) for n in shape)


def whole(shape: Shape) -> Window:
    return tuple(slice(0, n) for n in shape)


def pixel_rows(pixels: NDArray[Any], valid: NDArray[np.bool_] | None) -> NDArray[Any]:
    """Return the ``(n, n_channels)`` pixels that have data."""
    return pixels.reshape(-1, pixels.shape[-1]) if valid is None else pixels[valid]


def relative(inner: Window, outer: Window) -> Window:
    return tuple(
        slice(part.start - around.start, part.stop - around.start)
        for part, around in zip(inner, outer, strict=True)
    )


def as_source(value: Any, name: str) -> Any:
    """Return ``value`` as something to slice; arrays that live on disk or in a graph stay there."""
    if sparse.issparse(value):
        raise ValueError(f"{name} is sparse, but dense data is required: call its toarray().")
    if isinstance(value, np.matrix):
        return np.asarray(value)
    if hasattr(value, "detach"):
        return load(value)
    if isinstance(getattr(value, "dtype", None), np.dtype) and not hasattr(value, "iloc"):
        return value
    try:
        return np.asanyarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from error


def matches_fill(pixels: NDArray[Any], value: float) -> NDArray[np.bool_]:
    """Return where the pixels have a value that stands for no data."""
    if pixels.dtype.kind != "f":
        return pixels == value
    # Files give it as text, and round the usual choice, the lowest float, to six digits.
    tolerance = 1e-5 if abs(value) > 1e38 else 1e-7
    return np.isclose(pixels, np.float64(value), rtol=tolerance, atol=0, equal_nan=True)


def is_also_data(fill: float, dtype: np.dtype[Any]) -> bool:
    """Tell whether a band can measure this value, so that it is no data only if all have it."""
    return bool(fill == 0) or dtype == np.uint8


def load_masked(array: Any, channel_axis: int | None = None) -> NDArray[Any]:
    """Return an array in memory; an xarray is masked where it has its fill value."""
    pixels, attributes = load(array), getattr(array, "attrs", {})
    fills = [attributes[name] for name in FILL_ATTRIBUTES if name in attributes]
    if any(name in getattr(array, "encoding", {}) for name in FILL_ATTRIBUTES):
        fills.append(np.nan)  # xarray has decoded the fill value.
    for fill in {float(value) for given in fills for value in np.ravel(given) if value is not None}:
        missing = matches_fill(np.ma.getdata(pixels), fill)
        if channel_axis is not None and is_also_data(fill, pixels.dtype):
            missing &= missing.all(axis=channel_axis, keepdims=True)
        pixels = np.ma.masked_array(pixels, missing)
    return pixels


@dataclass(frozen=True)
class Crop:
    """The pixels of a window, checked."""

    name: str
    pixels: NDArray[Any]
    """``(d, h, w, n_channels)``, in the user's type."""
    valid: NDArray[np.bool_] | None
    """Where there is data; ``None`` for everywhere."""
    beliefs: NDArray[np.float32] | None
    """``(n_classes, d, h, w)`` probabilities to refine."""
    window: Window
    extent: Shape
    """The shape of the whole image."""
    overview: NDArray[np.float64] | None
    """Pixels from all over the whole image, if asked for."""

    @property
    def holds_middle(self) -> bool:
        return all(
            w.start <= n // 2 < w.stop for w, n in zip(self.window, self.extent, strict=True)
        )

    def sample(self) -> NDArray[Any]:
        """Return some ``(n, n_channels)`` pixels with data."""
        rows = pixel_rows(self.pixels, self.valid)
        return rows[:: len(rows) // SAMPLE_PIXELS | 1].copy()

    def part(self, window: Window) -> "Crop":
        """Return the crop of a window of the image that lies inside this one."""
        index = relative(window, self.window)
        valid = None if self.valid is None else self.valid[index]
        beliefs = None if self.beliefs is None else self.beliefs[:, *index]
        return Crop(
            self.name, self.pixels[index], valid, beliefs, window, self.extent, self.overview
        )


class Image:
    """An image with ``ndim`` spatial axes, whose last ``n_beliefs`` channels are probabilities."""

    turn: Reorientation | None = None
    """What made ``source`` of the user's array; results are turned back."""
    convert: Callable[[NDArray[Any], NDArray[np.bool_] | None], NDArray[Any]] | None = None
    """Gives the pixels that are read the model's channels, whose number is ``n_channels``."""
    on_read: Callable[[Crop], None] | None = None

    def __init__(
        self, source: Any, name: str, ndim: int, channel_axis: int, n_beliefs: int = 0
    ) -> None:
        if hasattr(source, "getbands") and source.mode in ("P", "PA", *COLOUR_SPACES):
            source = source.convert("RGB")  # A PIL image whose values are not what it shows.
        self.source, self.name, self.ndim = as_source(source, name), name, ndim
        self.n_beliefs = n_beliefs
        self.beliefs: Any = None
        shape = list(self.source.shape)
        if self.source.dtype.kind not in "biuf":
            raise ValueError(
                f"{name} has the type {self.source.dtype}; expected an array of numbers or "
                "booleans. To read files, use sklearn_dtf.datasets.load_folder."
            )
        if len(shape) not in (ndim, ndim + 1) or 0 in shape:
            raise ValueError(
                f"{name} has shape {tuple(shape)}; expected {SHAPE_NAMES[ndim]}, with or without "
                "an axis of channels, and no empty axis. X is a sequence of images: pass a single "
                "one as [image]. For chains or volumes, set spatial_ndim to 1 or 3."
            )
        if not -ndim - 1 <= channel_axis <= ndim:
            raise ValueError(f"channel_axis={channel_axis} is not an axis of one image.")
        self.channel_axis = channel_axis % (ndim + 1) if len(shape) > ndim else None
        self.n_channels = 1 if self.channel_axis is None else shape.pop(self.channel_axis)
        self.user_shape: Shape = tuple(shape)
        self.shape = three_axes(shape)
        if self.n_channels <= n_beliefs:
            raise ValueError(
                f"{name} has {self.n_channels} channels, but init='precomputed' expects the "
                f"image's own and then {n_beliefs} probabilities, one for each class. Stack them: "
                "np.dstack([image, probabilities])."
            )

    def turned_back(self, result: Any) -> Any:
        """Return a result, whose first axes are the image's, as the user's array has them."""
        return result if self.turn is None else self.turn.back.apply(result)

    def cut(self, window: Window) -> Any:
        """Return the window of the source, still unread if the source is lazy."""
        index = list(window[3 - self.ndim :])
        if self.channel_axis is not None:
            index.insert(self.channel_axis, slice(None))
        return self.source[tuple(index)]

    def read(self, window: Window, with_overview: bool = False) -> Crop:
        beliefs = None if self.beliefs is None else self.beliefs[window[3 - self.ndim :]]
        overview = self.overview if with_overview else None
        return self.crop_of(self.cut(window), beliefs, window, overview)

    def crop_of(
        self, array: Any, beliefs: Any, window: Window, overview: NDArray[np.float64] | None
    ) -> Crop:
        """Check what was cut from the source, and from ``beliefs``, at ``window``."""
        pixels, valid = self._checked(array)
        if self.n_beliefs:
            pixels, given = pixels[..., : -self.n_beliefs], pixels[..., -self.n_beliefs :]
            pixels, beliefs = np.ascontiguousarray(pixels), self._checked_beliefs(given, valid)
        elif beliefs is not None:
            beliefs = _by_class(np.ma.filled(load(beliefs), 0).reshape(*pixels.shape[:3], -1))
        crop = Crop(self.name, pixels, valid, beliefs, window, self.shape, overview)
        if self.on_read is not None:
            self.on_read(crop)
        return crop

    def without_data(self) -> "Image":
        """Return a copy that is small enough to send to a worker, and can only ``crop_of``."""
        other = copy.copy(self)
        other.source = other.beliefs = None
        return other

    @cached_property
    def overview(self) -> NDArray[np.float64]:
        """``(n, n_channels)`` pixels with data, evenly spread; without the probabilities."""
        rows = self._rows(self._grid(OVERVIEW_PIXELS))
        return (rows if len(rows) else self._rows(whole(self.shape))).astype(np.float64)

    @property
    def is_quick_to_read(self) -> bool:
        return isinstance(self.source, np.ndarray) or math.prod(self.shape) <= SMALL_PIXELS

    def sample(self) -> NDArray[Any]:
        """Return some ``(n, n_channels)`` pixels with data, without reading all of a large file."""
        if self.is_quick_to_read:
            return self._rows(self._grid(SAMPLE_PIXELS))
        side = round((SAMPLE_PIXELS / SAMPLE_WINDOWS) ** (1 / self.ndim))
        places = np.outer(range(SAMPLE_WINDOWS), SCATTER) % SAMPLE_WINDOWS
        corners = ((places + 0.5) / SAMPLE_WINDOWS * self.shape - side / 2).clip(0).astype(int)
        windows = [tuple(map(slice, at.tolist(), (at + side).tolist())) for at in corners]
        return np.concatenate([self._rows(window) for window in windows])

    def pairs(self, lag: int) -> NDArray[np.float64]:
        """Return ``(2, n, n_channels)`` pixels with data, ``lag`` apart on the longest axis."""
        axis, grid = int(np.argmax(self.shape)), list(self._grid(SAMPLE_PIXELS))
        ends, valid = [], np.ones((), bool)
        for start, stop in [(0, -lag), (lag, None)]:
            grid[axis] = slice(start, stop, grid[axis].step)
            pixels, has_data = self._checked(self.cut(tuple(grid)))
            ends.append(pixels[..., : self.n_channels - self.n_beliefs])
            valid = valid if has_data is None else valid & has_data
        return np.array(
            [pixel_rows(end, valid if valid.ndim else None) for end in ends], np.float64
        )

    def _grid(self, n_pixels: int) -> Window:
        """Return about so many pixels, from every slice across the shortest axis."""
        across = int(np.argmin(self.shape))
        n_wanted = max(n_pixels, LEAST_IN_A_SLICE * self.shape[across])
        step = math.isqrt(math.prod(self.shape) // n_wanted) | 1
        return tuple(slice(None, None, 1 if axis == across else step) for axis in range(3))

    def _rows(self, window: Window) -> NDArray[Any]:
        pixels, valid = self._checked(self.cut(window))
        return pixel_rows(pixels[..., : self.n_channels - self.n_beliefs], valid)

    def _checked(self, array: Any) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
        array = load_masked(array, self.channel_axis)
        if self.channel_axis is None:
            array = array[..., None]
        else:
            array = np.moveaxis(array, self.channel_axis, -1)
        array = array[(None,) * (3 - self.ndim)]
        pixels = np.asarray(np.ma.getdata(array))
        valid = None
        if np.ma.is_masked(array):
            valid = ~np.asarray(np.ma.getmaskarray(array).any(axis=-1))
            pixels = np.where(valid[..., None], pixels, pixels.dtype.type(0))
        if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
            raise ValueError(
                f"{self.name} contains NaN or infinity. If those pixels have no data, "
                + remedy(
                    python="mask them: np.ma.masked_invalid(image).",
                    command="make NaN the file's no-data value.",
                )
            )
        return pixels if self.convert is None else self.convert(pixels, valid), valid

    def _checked_beliefs(
        self, given: NDArray[Any], valid: NDArray[np.bool_] | None
    ) -> NDArray[np.float32]:
        beliefs = _by_class(given)
        if valid is not None:
            beliefs[:, ~valid] = 1 / self.n_beliefs
        if not are_distributions(beliefs.reshape(self.n_beliefs, -1), 0.02):
            sums = beliefs.sum(axis=0)
            raise ValueError(
                f"With init='precomputed' the last {self.n_beliefs} channels of {self.name} must "
                f"be probabilities, but their least is {beliefs.min():.3g} and their sums run from "
                f"{sums.min():.3g} to {sums.max():.3g}. Put one channel for each class last, and "
                "apply a softmax to logits."
            )
        return beliefs


def _by_class(probabilities: NDArray[Any]) -> NDArray[np.float32]:
    rows = np.require(probabilities, np.float32, "A").reshape(-1, probabilities.shape[-1])
    planes = np.empty(rows.shape[::-1], np.float32)
    transpose(rows, planes)
    return planes.reshape(-1, *probabilities.shape[:-1])


def has_opaque_alpha(rows: NDArray[Any]) -> bool:
    return rows.shape[-1] in (2, 4) and bool((rows[..., -1] == _opaque(rows.dtype)).all())


def is_grey_as_colour(rows: NDArray[Any]) -> bool:
    return rows.shape[-1] in (3, 4) and bool((rows[..., 1:3] == rows[..., :1]).all())


def fit_channels(
    n_channels: int,
    may_repeat: bool,
    may_add_alpha: bool,
    refusal: str,
    pixels: NDArray[Any],
    valid: NDArray[np.bool_] | None,
) -> NDArray[Any]:
    """Return the pixels with the model's ``n_channels``; raise ``refusal`` if any would be lost.

    An opaque alpha channel adds nothing to an image, nor does grey that is stored as colour. Grey
    is repeated, and an alpha channel added, only for a model whose training images were stored so:
    other channels may be any measurements.
    """
    rows = pixel_rows(pixels, valid)
    n_colours = pixels.shape[-1] - 1 if has_opaque_alpha(rows) else pixels.shape[-1]
    n_wanted = n_channels - 1 if may_add_alpha else n_channels
    if n_colours == n_wanted:
        colours = pixels[..., :n_wanted]
    elif (n_colours, n_wanted) == (3, 1) and is_grey_as_colour(rows):
        colours = pixels[..., :1]
    elif n_colours == 1 and may_repeat:
        colours = pixels[..., [0] * n_wanted]
    else:
        raise ValueError(refusal)
    alpha = np.full(
        (*pixels.shape[:-1], n_channels - n_wanted), _opaque(pixels.dtype), pixels.dtype
    )
    return np.concatenate([colours, alpha], axis=-1)


def _opaque(dtype: np.dtype[Any]) -> int:
    return int(np.iinfo(dtype).max) if dtype.kind in "iu" else 1
