"""Label maps to class indices, the weights that go with them, and what fills masked labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

UNLABELLED = -1


def read_labels(
    labels: Any, ignore_label: Any, name: str
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Return the values of a label map and where it is labelled: neither masked nor ignored.

    ``name`` is what errors call the map.
    """
    array = np.asanyarray(labels)
    values = np.asarray(np.ma.getdata(array))
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    labelled = ~np.ma.getmaskarray(array)
    if ignore_label is not None:
        if np.ndim(ignore_label) != 0:
            raise ValueError(
                f"ignore_label must be one label, got {ignore_label!r}. To ignore several, mask "
                "them: np.ma.masked_where(np.isin(labels, ignored), labels)."
            )
        is_nan = ignore_label != ignore_label
        labelled &= (values == values) if is_nan else (values != ignore_label)
    if values.dtype.kind in "fc":
        used = values[labelled]
        if not np.isfinite(used).all():
            raise ValueError(
                f"{name} contains NaN or infinity. Mask unlabelled pixels with "
                "np.ma.masked_invalid, or give them a label and pass it as ignore_label."
            )
        if values.dtype.kind == "c" or (used != np.round(used)).any():
            raise ValueError(
                f"Unknown label type: {name} holds continuous values, but labels are integers, "
                "booleans or strings. Resize label maps with nearest-neighbour interpolation."
            )
    return values, labelled


def read_object_numbers(objects: Any, ignore_label: Any, name: str) -> Any:
    """Return a map that numbers each object as integers, masked where it is unlabelled."""
    values, labelled = read_labels(objects, ignore_label, name)
    if values.ndim not in (2, 3):
        raise ValueError(
            f"{name} has shape {values.shape}; expected the objects of an image or a volume. Pass "
            "a single map in a list."
        )
    if values.dtype.kind not in "biuf" or (values[labelled] < 0).any():
        raise ValueError(
            f"{name} must have a positive number for each object, and 0 for none. If another "
            "value marks what is unlabelled, mask it."
        )
    return np.ma.MaskedArray(np.where(labelled, values, 0).astype(np.int64), ~labelled)


def distinct_labels(values: NDArray[Any]) -> NDArray[Any]:
    """Return the sorted distinct values; fast on label maps, which are mostly long runs."""
    flat = values.ravel()
    try:
        return np.unique(np.concatenate([flat[:1], flat[1:][flat[1:] != flat[:-1]]]))
    except TypeError as error:
        raise ValueError(
            "Unknown label type: the labels cannot be sorted. Use only numbers or only strings."
        ) from error


def check_classes(classes: Any, ignore_label: Any) -> NDArray[Any]:
    """Return the ``classes`` parameter as an array, in the order given."""
    array = np.array(classes)
    if array.ndim != 1 or array.size == 0 or len(distinct_labels(array)) != len(array):
        raise ValueError(f"classes must be a list of distinct labels, got {classes!r}.")
    if ignore_label is not None and ignore_label in array.tolist():
        raise ValueError(
            f"ignore_label={ignore_label!r} is among classes, but it is never a class: remove it."
        )
    return array


def encode_labels(
    values: NDArray[Any], labelled: NDArray[np.bool_], classes: NDArray[Any], name: str
) -> NDArray[np.int32]:
    """Return the index of each label in ``classes``, and ``UNLABELLED`` where there is none."""
    order = np.argsort(classes).astype(np.int32)
    used = values[labelled]
    try:
        found = order[np.searchsorted(classes[order], used).clip(max=len(classes) - 1)]
        unknown = used[classes[found] != used]
    except TypeError:
        unknown = used
    if unknown.size:
        raise ValueError(
            f"{name} has the labels {distinct_labels(unknown)[:5].tolist()}, which are not among "
            f"the classes {classes[:20].tolist()}. If a label marks void, pass it as ignore_label "
            "(to every step of a pipeline); otherwise list it in classes."
        )
    indices = np.full(values.shape, UNLABELLED, dtype=np.int32)
    if used.size:
        indices[labelled] = found
    return indices


def read_weights(weights: Any, shape: tuple[int, ...], name: str) -> NDArray[np.float64]:
    """Return one item of ``sample_weight``, a number or a map, as a read-only map of ``shape``."""
    array = np.asarray(np.ma.filled(weights, 0), dtype=np.float64)
    if array.shape not in ((), shape):
        raise ValueError(
            f"sample_weight for {name} has shape {array.shape}; expected one number, or a map of "
            f"shape {shape}."
        )
    if not (np.isfinite(array) & (array >= 0)).all():
        raise ValueError(f"sample_weight for {name} must be finite and not negative.")
    return np.broadcast_to(array, shape)


def class_weights(
    class_weight: Any, classes: NDArray[Any], counts: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return one weight per class from ``None``, ``"balanced"`` or ``{label: weight}``."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        seen = counts > 0
        return np.where(seen, counts.sum() / (seen.sum() * np.where(seen, counts, 1)), 1.0)
    if not isinstance(class_weight, Mapping):
        raise ValueError(
            f"class_weight must be None, 'balanced' or a dict from label to weight, "
            f"got {class_weight!r}."
        )
    labels = classes.tolist()
    unknown = [label for label in class_weight if label not in labels]
    # A fold may lack a class that has a weight; only a dict that also misses one is a mistake.
    if unknown and any(label not in class_weight for label in labels):
        raise ValueError(f"class_weight names {unknown}, which are not among the classes {labels}.")
    weights = np.array([class_weight.get(label, 1.0) for label in labels], dtype=np.float64)
    if not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
        raise ValueError(
            f"class_weight must be finite, not negative and not all zero, got {class_weight!r}."
        )
    return weights


def void_label(classes: NDArray[Any], ignore_label: Any) -> Any:
    """Return ``ignore_label``; without one, for integers, -1 or the largest that is no class.

    NumPy's own choice is 63 for bytes, which passes for a class.
    """
    if ignore_label is not None or classes.dtype.kind not in "iu":
        return ignore_label
    first = -1 if classes.dtype.kind == "i" else np.iinfo(classes.dtype).max
    free = set(range(first, first - len(classes) - 1, -1)) - set(classes.tolist())
    return max(free)


def with_fill_value(labels: NDArray[Any], fill_value: Any) -> NDArray[Any]:
    """Put ``fill_value`` under the mask of labels, if any; their type grows to hold it."""
    if fill_value is None or not np.ma.isMaskedArray(labels):
        return labels
    dtype = labels.dtype
    if not can_hold(dtype, fill_value):
        dtype = np.promote_types(dtype, np.min_scalar_type(fill_value))
        if (dtype.kind in "US") != (labels.dtype.kind in "US") or not can_hold(dtype, fill_value):
            dtype = np.dtype(object)  # A word among numbers, or a number among words.
    values = np.ma.filled(labels.astype(dtype), fill_value)
    return np.ma.MaskedArray(values, np.ma.getmask(labels), fill_value=fill_value)


def can_hold(dtype: np.dtype[Any], value: Any) -> bool:
    if value is None or isinstance(value, str | bytes) != (dtype.kind in "US"):
        return value is not None and dtype.kind == "O"
    if value != value:
        return dtype.kind == "f"
    return bool(np.asarray(value).astype(dtype).item() == value)
