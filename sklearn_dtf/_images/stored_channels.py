"""Channels that add nothing to an image: an opaque alpha channel, and grey stored as colour."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def has_opaque_alpha(rows: NDArray[Any]) -> bool:
    return rows.shape[-1] in (2, 4) and bool((rows[..., -1] == _opaque(rows.dtype)).all())


def is_grey_as_colour(rows: NDArray[Any]) -> bool:
    return rows.shape[-1] in (3, 4) and bool((rows[..., 1:3] == rows[..., :1]).all())


def fit_channels(
    pixels: NDArray[Any], rows: NDArray[Any], n_channels: int, may_repeat: bool, may_add_alpha: bool
) -> NDArray[Any] | None:
    """Return the pixels with the model's ``n_channels``, or ``None`` if something would be lost.

    ``rows`` are the pixels that have data. Grey is repeated, and an alpha channel added, only for a
    model whose training images were stored so: other channels may be any measurements.
    """
    n_colours = pixels.shape[-1] - 1 if has_opaque_alpha(rows) else pixels.shape[-1]
    n_wanted = n_channels - 1 if may_add_alpha else n_channels
    if n_colours == n_wanted:
        colours = pixels[..., :n_wanted]
    elif (n_colours, n_wanted) == (3, 1) and is_grey_as_colour(rows):
        colours = pixels[..., :1]
    elif n_colours == 1 and may_repeat:
        colours = pixels[..., [0] * n_wanted]
    else:
        return None
    alpha = np.full(
        (*pixels.shape[:-1], n_channels - n_wanted), _opaque(pixels.dtype), pixels.dtype
    )
    return np.concatenate([colours, alpha], axis=-1)


def _opaque(dtype: np.dtype[Any]) -> int:
    return int(np.iinfo(dtype).max) if dtype.kind in "iu" else 1
