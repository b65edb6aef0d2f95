"""Each kind of ``input`` to checked probabilities, with one row per class."""

import warnings
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ..._utils.columns import are_distributions, transpose
from ..._utils.labels import encode_labels, read_labels
from ..passes import softmax_in_place
from .chunks import Chunk, item_name

INPUTS = ("proba", "logits", "foreground", "multilabel", "samples")

SUM_TOLERANCE = 5e-3
"""Wide enough for probabilities that were once bfloat16."""
FEWEST_PIXELS_TO_DOUBT = 16
"""Fewer logits may all lie between 0 and 1 by chance."""

BYTES = (
    "If they are bytes, scale them to probabilities: divide bytes of one class by 255, and those "
    "of all classes by their sum, as in X / X.sum(class_axis, keepdims=True)."
)
ONE_CHANNEL = "If its one channel is the probability of one class, pass input='foreground'."


def probabilities(chunk: Chunk, kind: str, classes: NDArray[Any]) -> NDArray[Any]:
    """Return a new array of shape (n_classes, n_pixels), for the pixels that are not masked."""
    if kind == "samples":
        return _frequencies(sampled_indices(chunk, classes), len(classes))
    values = chunk.pixels(_as_floats(chunk))
    if kind == "logits":
        if all(part.start == 0 for part in chunk.window) and not chunk.item:
            _warn_of_probabilities(values, chunk.values.dtype)
        if len(values) == 1:
            values = np.concatenate([np.zeros_like(values), values])
        values = softmax(values)
        is_valid = not np.isnan(values[0]).any()
    elif kind == "proba":
        is_valid = are_distributions(values, SUM_TOLERANCE)
    else:
        is_valid = values.min(initial=0) >= 0 and values.max(initial=1) <= 1
    if not is_valid:
        raise ValueError(_describe_fault(chunk, values, kind))
    return yes_or_no(values[0]) if kind == "foreground" else values


def sampled_indices(chunk: Chunk, classes: NDArray[Any]) -> NDArray[np.int16]:
    """Return the class indices of ``input="samples"``, of shape (n_samples, n_pixels)."""
    values, labelled = read_labels(chunk.pixels(chunk.values), None, item_name(chunk.item))
    return encode_labels(values, labelled, classes, item_name(chunk.item)).astype(np.int16, "C")


def softmax(logits: NDArray[Any]) -> NDArray[Any]:
    """Return the probabilities for logits with one row per class, which may be overwritten.

    A pixel with a NaN, or whose largest logit is infinite, gets NaN in every row.
    """
    if logits.dtype == np.float32:
        softmax_in_place(logits)
        return logits
    with np.errstate(all="ignore"):
        return special.softmax(logits, axis=0)


def yes_or_no(foreground: NDArray[Any]) -> NDArray[Any]:
    """Return the probabilities of two classes from those of the second."""
    return np.stack([1 - foreground, foreground])


def _frequencies(indices: NDArray[np.int16], n_classes: int) -> NDArray[np.float32]:
    """Return how often each pixel was drawn with each class."""
    n_samples, n_pixels = indices.shape
    entries = indices.astype(np.intp) * n_pixels + np.arange(n_pixels)
    counts = np.bincount(entries.ravel(), minlength=n_classes * n_pixels)
    return (counts / n_samples).astype(np.float32).reshape(n_classes, n_pixels)


def _as_floats(chunk: Chunk) -> NDArray[Any]:
    """Return a copy of the values in C order: as float32, unless their type is wider."""
    values = np.asarray(np.ma.getdata(chunk.values))
    if values.dtype.kind not in "biufO":
        raise ValueError(
            f"{item_name(chunk.item)} has the type {values.dtype}; expected numbers. For "
            "sampled label maps, pass input='samples'."
        )
    if values.dtype == np.float16:  # Looking up is faster than NumPy's conversion.
        return _every_float16().take(values.view(np.uint16), mode="wrap")
    dtype = np.float32 if values.itemsize <= 4 else np.float64
    if values.strides[0] != values.itemsize:
        return np.array(values, dtype, order="C")
    # The classes of a pixel lie side by side, and NumPy is slow to transpose them.
    rows = np.require(np.moveaxis(values, 0, -1).reshape(-1, len(values)), dtype, "A")
    columns = np.empty(rows.shape[::-1], dtype)
    transpose(rows, columns)
    return columns


@cache
def _every_float16() -> NDArray[np.float32]:
    with np.errstate(invalid="ignore"):  # Some of the bit patterns are signalling NaNs.
        return np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


def _warn_of_probabilities(logits: NDArray[Any], dtype: np.dtype[Any]) -> None:
    if logits.shape[1] < FEWEST_PIXELS_TO_DOUBT:
        return
    if dtype.kind == "u" or (logits.min() >= 0 and 0 < logits.max() <= 1):
        warnings.warn(
            "input='logits', but X seems to hold probabilities, which a second softmax would "
            "flatten. Pass input='proba'; or input='foreground' for the probability of one class, "
            f"and input='multilabel' for independent channels. {BYTES}",
            UserWarning,
            stacklevel=2,
        )


def _describe_fault(chunk: Chunk, values: NDArray[Any], kind: str) -> str:
    """Say what is wrong with the first bad pixel, and how to mend it."""
    is_finite = np.isfinite(values).all(axis=0)
    highest = 1 + SUM_TOLERANCE if kind == "proba" else 1
    is_outside = ((values < 0) | (values > highest)).any(axis=0)
    if not is_finite.all():
        pixel = np.argmin(is_finite)
        fault = "contains NaN or infinity. Mask pixels that have no data with np.ma.masked_invalid."
    elif is_outside.any():
        pixel = np.argmax(is_outside)
        for_logits = "pass input='logits'" if kind == "proba" else "apply scipy.special.expit first"
        fault = (
            f"has values from {values[:, pixel].min():.4g} to {values[:, pixel].max():.4g}, but "
            f"probabilities are neither negative nor above one. If they are logits, {for_logits}. "
            f"{BYTES}"
        )
    else:
        pixel = np.argmax(np.abs(values.sum(axis=0) - 1))
        fault = (
            f"sums to {values[:, pixel].sum():.4g} over the {len(values)} classes on its axis "
            f"{chunk.class_axis}, but probabilities sum to one. If the classes are on another "
            f"axis, set class_axis (1 for NCHW, 0 for a list of CHW). {ONE_CHANNEL} Pass "
            "input='multilabel' for independent channels. Otherwise divide by the sum."
        )
    positions = chunk.pixels(np.mgrid[chunk.window])
    return f"At pixel {tuple(positions[:, pixel].tolist())}, {item_name(chunk.item)} {fault}"
