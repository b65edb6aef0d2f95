"""The labels that a mask file stands for."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._images.image import whole
from .._validation.wording import remedy
from ._record import Raster, look_up, masked


class NumbersAreNoClassesError(ValueError):
    """What masks store is not their classes, though their colours or names may be."""


class AnyColour:
    """A palette in which each colour's label is the number ``0xRRGGBB``."""

    def labels(self, colours: NDArray[Any], hidden: NDArray[np.bool_], path: Path) -> NDArray[Any]:
        return _pack(colours)


AS_SHOWN = AnyColour()


class Palette:
    """The ``palette`` parameter of ``load_folder``, as a sorted table of packed colours."""

    def __init__(self, palette: Any) -> None:
        problem = ValueError(
            "palette must be a list of distinct (red, green, blue) colours from 0 to 255, or a "
            f"dict from such colours to labels that are all numbers or all strings; got {palette!r}"
        )
        try:
            colours = np.array(list(palette))
        except (TypeError, ValueError) as error:
            raise problem from error
        if colours.shape[1:] != (3,) or not np.isin(colours, range(256)).all():
            raise problem
        if isinstance(palette, Mapping):
            labels = np.array(list(palette.values()))
            is_mixed = len({isinstance(label, str) for label in palette.values()}) > 1
            if is_mixed or labels.ndim != 1 or labels.dtype == object:
                raise problem
            if labels.dtype.kind == "U":  # So that long names take no more memory than short ones.
                labels = labels.astype(object)
        else:
            labels = np.arange(len(colours), dtype=np.min_scalar_type(len(colours) - 1))
        self._codes, order = np.unique(_pack(colours), return_index=True)
        if len(order) < len(colours):
            raise problem
        self._labels = labels[order]

    def labels(self, colours: NDArray[Any], hidden: NDArray[np.bool_], path: Path) -> NDArray[Any]:
        """Return the label of each pixel; those that are ``hidden`` may have any colour."""
        codes = _pack(colours)
        found = np.searchsorted(self._codes, codes).clip(max=len(self._codes) - 1)
        unknown = (self._codes[found] != codes) & ~hidden
        if unknown.any():
            raise ValueError(
                f"{path} has colours that are not in palette: {_commonest(colours[unknown])}. Add "
                "them. If they lie along edges, save the mask again without smoothing."
            )
        return self._labels[found]


AnyPalette = Palette | AnyColour | None


def with_class_axis(mask: Raster, shape: tuple[int, ...]) -> Raster:
    """Find the channels of a mask whose file does not name them, by the shape of its image."""
    if mask.has_bands or mask.shape == shape or len(mask.shape) < 3:
        return mask
    values = mask.values()
    if mask.shape == (1, *shape):
        return mask.holding(values[0, ..., None])
    for axis in (-1, 0):
        moved = np.moveaxis(values, axis, -1)
        if moved.shape[:-1] in (shape, shape[:-1], shape[1:]) and is_one_hot(moved):
            return mask.holding(moved, bands="bands")
    return mask


def mask_labels(mask: Raster, palette: AnyPalette) -> NDArray[Any]:
    """Return the label map of a mask file, masked where it is transparent or has no data."""
    path, stored = mask.path, mask.read(whole(mask.shape))
    if mask.is_inverted and palette is None:
        warnings.warn(
            f"{path} is shown inverted (WhiteIsZero). Its labels are the values that it stores, so "
            "0 is white." + remedy(python=" To go by black and white, pass palette.", command=""),
            stacklevel=2,
        )
    pixels = stored if palette is None or mask.table is None else look_up(mask.table, stored)
    values = np.ma.getdata(pixels)
    hidden: Any = np.zeros(values.shape[:-1], dtype=bool)
    if np.ma.is_masked(pixels):
        hidden = np.ma.getmaskarray(pixels).all(axis=-1)
    for value in mask.transparent:
        hidden |= (np.ma.getdata(stored) == value).all(axis=-1)
    n_channels = values.shape[-1]
    if palette is None and is_one_hot(values, mask.bands == "colours"):
        return _from_channels(values, hidden, path)
    if n_channels > 4 or (mask.bands == "bands" and _lacks_alpha(values)):
        raise ValueError(
            f"{path} has {n_channels} channels, but a mask is grey, has colours, or has one "
            "channel for each class, with a pixel in at most one. If these are classes that "
            "overlap or probabilities, save their argmax. Or are images and masks exchanged?"
        )
    if n_channels in (2, 4):
        values, hidden = values[..., :-1], hidden | (values[..., -1] == 0)
    if palette is not None:
        colours = np.broadcast_to(_eight_bits(values, path), (*hidden.shape, 3))
        labels = palette.labels(colours, hidden, path)
    elif values.shape[-1] == 3 and (values != values[..., :1])[~hidden].any():
        raise NumbersAreNoClassesError(
            f"{path} is a colour mask, with the colours "
            f"{_commonest(_eight_bits(values[~hidden], path))}. Say which label each stands for, "
            "also if there is a channel for each class: palette={(red, green, blue): label, ...}. "
            "Rare colours along edges come from smoothing or lossy compression."
        )
    else:
        labels = values[..., 0]
    return masked(labels, hidden)


def is_one_hot(values: NDArray[Any], has_colours: bool = False) -> bool:
    """Tell whether the last axis has a channel for each class, and no pixel is in two."""
    n_channels = values.shape[-1]
    # Programs call any three channels RGB, and any four RGBA. Pure colours are still colours, but
    # no one paints a colour only where it is transparent.
    if n_channels == 1 or values.dtype.kind not in "biuf" or (has_colours and n_channels == 3):
        return False
    on = values != 0
    if (has_colours and not on[..., :-1].any()) or np.count_nonzero(on) > on[..., 0].size:
        return False
    return bool(on.sum(axis=-1).max() <= 1 and (values[on] == values.max()).all())


def whole_numbers(labels: NDArray[Any]) -> NDArray[Any]:
    """Return labels that were saved as floats, or scaled to fill their type, as integers."""
    rounded = np.round(np.ma.filled(labels, 0))
    is_whole = np.allclose(np.ma.filled(labels, 0), rounded, rtol=0, atol=0.05)
    if not is_whole or np.abs(rounded).max() >= 2**63:
        return labels
    numbers = rounded.astype(np.uint8 if 0 <= rounded.min() <= rounded.max() < 256 else np.int64)
    return masked(numbers, np.ma.getmaskarray(labels))


def _from_channels(values: NDArray[Any], hidden: NDArray[np.bool_], path: Path) -> NDArray[Any]:
    labels = values.argmax(axis=-1).astype(np.min_scalar_type(values.shape[-1]))
    in_none = ~values.any(axis=-1)
    if not in_none.any() or (in_none.all() and values.shape[-1] == 3):
        # Three empty channels are a grey mask of zeros.
        return masked(labels, hidden)
    if (in_none & ~hidden).any():
        warnings.warn(
            f"{path} has one channel for each class, and the pixels that are in none are taken "
            "as unlabelled. If they are background, add a channel for it, or "
            + remedy(
                python=f"fill them in: [np.ma.filled(labels, {values.shape[-1]}) for labels in y].",
                command=f"give --background {values.shape[-1]}.",
            ),
            stacklevel=2,
        )
    return np.ma.masked_array(labels, hidden | in_none)


def _lacks_alpha(bands: NDArray[Any]) -> bool:
    """Tell whether the last of two or four unnamed bands leaves out something that is painted."""
    if bands.shape[-1] not in (2, 4):
        return False
    return bands.dtype.kind != "u" or bool(bands[bands[..., -1] != bands.max()].any())


def _eight_bits(colours: NDArray[Any], path: Path) -> NDArray[np.uint8]:
    if colours.dtype == np.uint8:
        return colours
    if colours.dtype == bool:
        return colours * np.uint8(255)
    if colours.dtype == np.uint16 and colours.shape[-1] == 3:
        # Files of 16 bits may hold 8-bit colours as they are, or scaled to the full range.
        planes = np.ascontiguousarray(np.moveaxis(colours, -1, 0))
        return np.moveaxis((planes >> 8 if planes.max() > 255 else planes).astype(np.uint8), 0, -1)
    raise ValueError(
        f"{path} has {colours.shape[-1]} channel(s) of {colours.dtype}, which are not colours. "
        + remedy(
            python="Expected colours with palette, or one channel of labels without it.",
            command="Other masks are in colour: save all alike.",
        )
    )


def _pack(colours: NDArray[Any]) -> NDArray[np.int32]:
    red, green, blue = (colours[..., channel].astype(np.int32) for channel in range(3))
    return red << 16 | green << 8 | blue


def _commonest(colours: NDArray[Any], limit: int = 8) -> str:
    distinct, counts = np.unique(colours, axis=0, return_counts=True)
    shown = [str(tuple(colour.tolist())) for colour in distinct[np.argsort(-counts)[:limit]]]
    return ", ".join(shown) + (f" and {len(counts) - limit} more" if len(counts) > limit else "")
