"""Each kind of ``input`` to checked probabilities, with one row per class."""

import warnings
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._runtime.columns import are_distributions, transpose
from ..._validation.labels import encode_labels, read_labels
from .chunks import Place, Tile

INPUTS = ("proba", "logits", "foreground", "multilabel", "samples")

# Wide enough for probabilities that were once bfloat16.
SUM_TOLERANCE = 5e-3

BYTES = (
    "Integers must be scaled to probabilities first: divide bytes of one class by 255, and those "
    "of all classes by their sum, as in X / X.sum(class_axis, keepdims=True)."
)
ONE_CHANNEL = "If its one channel is the probability of one class, pass input='foreground'."


@dataclass(frozen=True)
class Block:
    """The pixels of a tile that have data."""

    place: Place
    has_data: NDArray[np.bool_] | None  # per pixel of the tile; None unless X is a masked array
    proba: NDArray[Any]  # (n_classes, n_pixels), float32 or float64
    draws: NDArray[np.int16] | None = None  # (n_samples, n_pixels), for input="samples"


def read_block(tile: Tile, kind: str, classes: NDArray[Any] | None = None) -> Block:
    """Return the probabilities of a tile. Only samples need ``classes``."""
    name = tile.place.name()
    rows = np.ma.getdata(tile.values).reshape(-1, tile.values.shape[-1])
    has_data: Any = None
    if isinstance(tile.values, np.ma.MaskedArray):
        has_data = ~np.ma.getmaskarray(tile.values).reshape(rows.shape).any(axis=1)
        rows = rows if has_data.all() else rows[has_data]
    if kind == "samples":
        assert classes is not None
        values, labelled = read_labels(rows.T, None, name)
        draws = encode_labels(values, labelled, classes, name).astype(np.int16, order="C")
        return Block(tile.place, has_data, frequencies(draws, len(classes)), draws)

    rows = _as_float(rows, name)
    proba = np.empty(rows.shape[::-1], dtype=rows.dtype)
    transpose(rows, proba)
    if kind == "logits":
        is_valid = bool(np.isfinite(proba.max(axis=0)).all())
    elif kind == "proba":
        is_valid = are_distributions(proba, SUM_TOLERANCE)
    else:
        is_valid = proba.min(initial=0) >= 0 and proba.max(initial=1) <= 1
    if not is_valid:
        raise ValueError(_fault(Block(tile.place, has_data, proba), kind, tile.values.dtype))
    if kind == "logits":
        if not tile.place.item and not any(tile.place.start):
            _warn_unless_logits(proba, tile.values.dtype.kind == "u")
        proba = softmax(np.concatenate([np.zeros_like(proba), proba]) if len(proba) == 1 else proba)
    return Block(tile.place, has_data, yes_or_no(proba[0]) if kind == "foreground" else proba)


def softmax(logits: NDArray[Any]) -> NDArray[Any]:
    """Turn logits with one row per class into probabilities, in place."""
    with np.errstate(under="ignore", over="ignore"):
        logits -= logits.max(axis=0)
        np.exp(logits, out=logits)
        logits /= logits.sum(axis=0)
    return logits


def yes_or_no(foreground: NDArray[Any]) -> NDArray[Any]:
    """Return the probabilities of two classes from those of the second."""
    return np.stack([1 - foreground, foreground])


def frequencies(draws: NDArray[np.int16], n_classes: int) -> NDArray[np.float32]:
    """Return how often each pixel was drawn with each class."""
    n_samples, n_pixels = draws.shape
    cells = draws.astype(np.intp) * n_pixels + np.arange(n_pixels)
    counts = np.bincount(cells.ravel(), minlength=n_classes * n_pixels)
    return (counts / n_samples).astype(np.float32).reshape(n_classes, n_pixels)


def _as_float(rows: NDArray[Any], name: str) -> NDArray[Any]:
    if rows.dtype.kind not in "biufO":
        raise ValueError(
            f"{name} has the type {rows.dtype}; expected numbers. For sampled label maps, pass "
            "input='samples'."
        )
    if rows.dtype == np.float16:  # Looking up is faster than NumPy's conversion.
        return _every_float16().take(rows.view(np.uint16), mode="wrap")
    return np.require(rows, np.float32 if rows.itemsize <= 4 else np.float64, "A")


@cache
def _every_float16() -> NDArray[np.float32]:
    with np.errstate(invalid="ignore"):  # Some of the bit patterns are signalling NaNs.
        return np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


def _are_bytes(values: NDArray[Any]) -> bool:
    """Tell whether floats were once bytes, as in a tensor that was made from a picture."""
    return values.min() >= 0 and 127 < values.max() <= 255 and not (values % 1).any()


def _warn_unless_logits(values: NDArray[Any], is_unsigned: bool) -> None:
    if values.shape[1] < 16 or values.min() < 0:
        return
    if is_unsigned or _are_bytes(values):
        remedy = BYTES
    elif 0 < values.max() <= 1:
        remedy = (
            "Pass input='proba'; or input='foreground' for the probability of one class, and "
            "input='multilabel' for independent channels."
        )
    else:
        return
    warnings.warn(
        "input='logits', but X seems to hold probabilities, which a second softmax would flatten. "
        + remedy,
        UserWarning,
        stacklevel=2,
    )


def _fault(block: Block, kind: str, dtype: np.dtype[Any]) -> str:
    """Say what is wrong with the first bad pixel, and how to mend it."""
    proba, place = block.proba, block.place
    finite = np.isfinite(proba.max(axis=0)) if kind == "logits" else np.isfinite(proba).all(axis=0)
    outside = ((proba < 0) | (proba > 1 + SUM_TOLERANCE * (kind == "proba"))).any(axis=0)
    if not finite.all():
        pixel = int(np.argmin(finite))
        fault = "contains NaN or infinity"
        remedy = "Mask pixels that have no data with np.ma.masked_invalid."
    elif outside.any():
        pixel = int(np.argmax(outside))
        fault = (
            f"has values from {proba[:, pixel].min():.4g} to {proba[:, pixel].max():.4g}, but "
            "probabilities are neither negative nor above one"
        )
        remedy = "If they are logits, " + (
            "pass input='logits'." if kind == "proba" else "apply scipy.special.expit first."
        )
        remedy = BYTES if dtype.kind in "iu" or _are_bytes(proba) else remedy
    else:
        pixel = int(np.argmax(np.abs(proba.sum(axis=0) - 1)))
        fault = (
            f"sums to {proba[:, pixel].sum():.4g} over the {len(proba)} classes on its axis "
            f"{place.axis}, but probabilities sum to one"
        )
        remedy = (
            ONE_CHANNEL
            if len(proba) == 1
            else (
                "If the classes are on another axis, set class_axis (1 for NCHW, 0 for a list of "
                "CHW). Pass input='foreground' for the probability of one class without a class "
                "axis, input='multilabel' for independent channels, or input='logits'. Otherwise "
                "divide by the sum."
            )
        )
    if block.has_data is not None:
        pixel = int(np.flatnonzero(block.has_data)[pixel])
    position = tuple(np.add(place.start, np.unravel_index(pixel, place.shape)).tolist())
    return f"At pixel {position}, {place.name()} {fault}. {remedy}"
