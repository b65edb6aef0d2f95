"""The labels that a mask file stands for, and the masks whose values are not what was painted."""

import warnings
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._images.image import whole
from .._utils.labels import distinct_labels
from .._utils.wording import remedy
from ._record import Raster, look_up, masked

SAMPLE_PIXELS = 250_000
LEAST_RANGE = 100
"""Where labels are closer, smoothing is told from thin classes only between two that fill areas."""
LEAST_FRINGES = 3
LEAST_FRINGE_SHARE = 0.1
"""Of the pixels along edges. Smoothing touches every edge, unlike a few slivers among objects."""
LEAST_INVENTED = 8
"""So many values that fill no area show that a compression which can be either was lossy."""
PHOTOGRAPH_VALUES = 48
PHOTOGRAPH_CHANGES = 0.4
"""The share of neighbouring pixels that differ, above which so many values are no labels."""


class NumbersAreNoClassesError(ValueError):
    """What masks store is not their classes, though their colours or names may be."""


class Palette:
    """The ``palette`` parameter of ``load_folder``, as a sorted table of packed colours."""

    def __init__(self, palette: Any) -> None:
        try:
            colours = np.array(list(palette))
        except (TypeError, ValueError):
            colours = np.empty(0)
        given = list(palette.values()) if isinstance(palette, Mapping) else range(len(colours))
        are_names = all(isinstance(label, str) for label in given)
        are_labels = are_names or all(isinstance(label, Real | np.bool_) for label in given)
        are_colours = colours.shape[1:] == (3,) and np.isin(colours, range(256)).all()
        if not (are_colours and are_labels and len(np.unique(_pack(colours))) == len(colours)):
            raise ValueError(
                "palette must be a list of distinct (red, green, blue) colours from 0 to 255, or a "
                "dict from such colours to labels that are all numbers or all strings; got "
                f"{palette!r}"
            )
        self._colours, order = np.unique(_pack(colours), return_index=True)
        dtype = np.min_scalar_type(len(given) - 1) if isinstance(given, range) else None
        # As objects, long names take no more memory than short ones.
        self._labels = np.array(given, object if are_names else dtype)[order]

    def labels(self, colours: NDArray[Any], path: Path) -> NDArray[Any]:
        """Return the label of each packed colour that is not masked."""
        packed, hidden = np.ma.getdata(colours), np.ma.getmaskarray(colours)
        found = np.searchsorted(self._colours, packed).clip(max=len(self._colours) - 1)
        unknown = (self._colours[found] != packed) & ~hidden
        if unknown.any():
            raise ValueError(
                f"{path} has colours that are not in palette: {_commonest(packed[unknown])}. Add "
                "them. If they lie along edges, save the mask again without smoothing."
            )
        return masked(self._labels[found], hidden)


def with_class_axis(mask: Raster, shape: tuple[int, ...]) -> Raster:
    """Find the channels of a mask whose file does not name them, by the shape of its image."""
    if mask.has_bands or mask.shape == shape or len(mask.shape) < 3:
        return mask
    if mask.shape == (1, *shape):
        return mask.holding(mask.values()[0, ..., None])
    for axis in (-1, 0):
        moved = np.moveaxis(mask.values(), axis, -1)
        if moved.shape[:-1] in (shape, shape[:-1], shape[1:]) and _is_one_hot(moved):
            return mask.holding(moved, bands="bands")
    return mask


def mask_labels(mask: Raster, by_colour: bool) -> NDArray[Any]:
    """Return a mask's numbers or, ``by_colour``, its colours packed as ``0xRRGGBB``.

    They are masked where the file is transparent or has no data.
    """
    path, stored = mask.path, mask.read(whole(mask.shape))
    if mask.is_inverted and not by_colour:
        warnings.warn(
            f"{path} is shown inverted (WhiteIsZero). Its labels are the values that it stores, so "
            "0 is white." + remedy(python=" To go by black and white, pass palette.", command=""),
            stacklevel=2,
        )
    pixels = look_up(mask.table, stored) if by_colour and mask.table is not None else stored
    values = np.ma.getdata(pixels)
    is_masked = np.ma.is_masked(stored)
    hidden: Any = np.ma.getmask(stored).all(axis=-1) if is_masked else np.zeros(mask.shape, bool)
    for value in mask.transparent:
        hidden |= (np.ma.getdata(stored) == value).all(axis=-1)
    n_channels = values.shape[-1]
    if not by_colour and _is_one_hot(values, mask.bands == "colours"):
        return _from_channels(values, hidden, path)
    if n_channels > 4 or (mask.bands == "bands" and _lacks_alpha(values)):
        raise ValueError(
            f"{path} has {n_channels} channels, but a mask is grey, has colours, or has one "
            "channel for each class, with a pixel in at most one. If these are classes that "
            "overlap or probabilities, save their argmax. Or are images and masks exchanged?"
        )
    if n_channels in (2, 4):
        values, hidden = values[..., :-1], hidden | (values[..., -1] == 0)
    if by_colour:
        return masked(_pack(_eight_bits(values, path)), hidden)
    if values.shape[-1] == 3 and (values != values[..., :1])[~hidden].any():
        raise NumbersAreNoClassesError(
            f"{path} is a colour mask, with the colours "
            f"{_commonest(_pack(_eight_bits(values[~hidden], path)))}. Say which label each stands "
            "for, also if there is a channel for each class: palette={(red, green, blue): label, "
            "...}. Rare colours along edges come from smoothing or lossy compression."
        )
    return masked(values[..., 0], hidden)


def _is_one_hot(values: NDArray[Any], has_colours: bool = False) -> bool:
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
        return np.where(colours, np.uint8(255), np.uint8(0))
    if colours.dtype == np.uint16 and colours.shape[-1] == 3:
        # Files of 16 bits may hold 8-bit colours as they are, or scaled to the full range.
        return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
    raise ValueError(
        f"{path} has {colours.shape[-1]} channel(s) of {colours.dtype}, which are not colours. "
        + remedy(
            python="Expected colours with palette, or one channel of labels without it.",
            command="Other masks are in colour: save all alike.",
        )
    )


def _pack(colours: NDArray[Any]) -> NDArray[np.int32]:
    """Return ``0xRRGGBB`` for a last axis of red, green and blue, or of grey."""
    red, green, blue = np.moveaxis(np.broadcast_to(colours, (*colours.shape[:-1], 3)), -1, 0)
    return red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue.astype(np.int32)


def _commonest(packed: NDArray[Any], limit: int = 8) -> str:
    distinct, counts = np.unique(packed, return_counts=True)
    shown = [str(tuple(n.to_bytes(3))) for n in distinct[np.argsort(-counts)[:limit]].tolist()]
    return ", ".join(shown) + (f" and {len(counts) - limit} more" if len(counts) > limit else "")


def is_photograph(values: NDArray[Any]) -> bool:
    """Tell whether a map has many values, which change from pixel to pixel."""
    rows = np.ma.getdata(values).squeeze()
    rows = rows.reshape(-1, rows.shape[-1] if rows.ndim else 1)[:: rows.size // SAMPLE_PIXELS + 1]
    n_changes = np.count_nonzero(rows[:, 1:] != rows[:, :-1])
    is_noisy = n_changes > PHOTOGRAPH_CHANGES * rows.size
    return bool(is_noisy) and len(distinct_labels(rows)) > PHOTOGRAPH_VALUES


def check_lossless(mask: Raster) -> None:
    is_lossy = mask.is_lossy
    if is_lossy is None:
        centre, least, most = _neighbourhoods(mask.read(whole(mask.shape))[..., 0])
        is_lossy = len(np.setdiff1d(centre, centre[least == most])) >= LEAST_INVENTED
    if is_lossy:
        raise ValueError(
            f"{mask.path} is a JPEG file, or has another lossy compression, which invents labels "
            "along every edge. Export the mask as PNG or plain TIFF, or threshold it."
        )


def check_not_smoothed(labels: NDArray[Any], path: Path) -> None:
    """Refuse many values that fill no area, and lie between those of their neighbours."""
    if labels.ndim < 2 or min(labels.shape[-2:]) < 3:
        return
    centre, least, most = _neighbourhoods(labels)
    extent = int(centre.max()) - int(centre.min())
    solid = distinct_labels(centre[least == most])
    if extent <= LEAST_FRINGES or not len(solid):
        return
    is_fringe = ~np.isin(centre, solid)
    if extent < LEAST_RANGE:
        is_fringe &= (solid[0] < centre) & (centre < solid[-1])
    fringes = distinct_labels(centre[is_fringe])
    is_common = is_fringe.sum() > LEAST_FRINGE_SHARE * np.count_nonzero(least < most)
    is_between = (least < centre) & (centre < most)
    if len(fringes) >= LEAST_FRINGES and is_common and is_between[is_fringe].mean() > 0.5:
        raise ValueError(
            f"{path} has {len(fringes)} values that lie only along edges, and each would be a "
            "class. Was it smoothed, resized with interpolation, or once a JPEG? Resize masks by "
            "nearest neighbour or, for two classes, threshold them"
            + remedy(python=": [mask > 127 for mask in load_folder(masks, None)[0]].", command=".")
        )


def _neighbourhoods(labels: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    """Return a sample of pixels, and the least and the greatest value in the square around each."""
    values, (height, width) = np.ma.getdata(labels), labels.shape[-2:]
    step = int(np.sqrt(values.size / SAMPLE_PIXELS)) + 1
    around = [
        values[
            ..., row : max(height - 2, 0) + row : step, column : max(width - 2, 0) + column : step
        ]
        for row in range(3)
        for column in range(3)
    ]
    return around[4], np.minimum.reduce(around), np.maximum.reduce(around)
