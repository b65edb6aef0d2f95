"""Where results go: the arrays of ``out=``."""

import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._images.filling import can_hold, with_fill_value
from .._images.image import Image, Window
from .._images.lazy import is_array, is_dask


class Output:
    """The user's ``out``, written by one thread at a time.

    To write a part of a chunk, a store such as Zarr rewrites all of it. Of two writes at once one
    would be lost, even if they are for different images.
    """

    def __init__(self, out: Any, fill_value: Any) -> None:
        self._out, self._fill_value, self._lock = out, fill_value, threading.Lock()

    def write(self, index: int, image: Image, window: Window, part: NDArray[Any]) -> None:
        shape, key = image.user_shape + part.shape[image.ndim :], window[3 - image.ndim :]
        if image.turn is not None:
            back = image.turn.back
            shape, key, part = back.shape(shape), back.window(key, shape), back.apply(part)
        with self._lock:
            if is_array(self._out):
                # An item of a stack may be a copy, so the stack itself is written to.
                store, place = self._out, (index, *key)
                check_out(store, shape, part, image.name, n_leading=1)
            else:
                store, place = self._out[index], key
                check_out(store, shape, part, image.name)
            if np.ma.isMaskedArray(store):
                if can_hold(store.dtype, self._fill_value):
                    store.fill_value = self._fill_value
                    part = with_fill_value(part.astype(store.dtype), self._fill_value)
            elif np.ma.is_masked(part):
                # A plain array has no mask, so pixels without data keep what it holds.
                part = np.where(np.ma.getmaskarray(part), store[place], np.ma.getdata(part))
            store[place] = part


def check_out(
    out: Any, shape: tuple[int, ...], part: NDArray[Any], name: str, n_leading: int = 0
) -> None:
    found = tuple(out.shape)[n_leading:] if hasattr(out, "shape") else type(out).__name__
    if found != shape:
        raise ValueError(
            f"out must hold an array of shape {shape} for {name}, got {found}. Pass one array for "
            "each image."
        )
    if is_dask(out) or not isinstance(out.dtype, np.dtype):
        raise ValueError(
            f"out must hold arrays that can be written to, such as NumPy's, Zarr's or memory maps, "
            f"got {type(out).__name__} for {name}."
        )
    values = np.ma.getdata(part)
    if values.dtype.kind == out.dtype.kind == "f" or np.can_cast(values.dtype, out.dtype):
        return
    if values.dtype.kind in "OUS" or (values.astype(out.dtype) != values).any():
        raise ValueError(
            f"out has the type {out.dtype}, which cannot hold the results for {name}; "
            f"use {values.dtype}."
        )
