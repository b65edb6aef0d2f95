"""The migrations of the field, the pixel classifier and the rule from format 3 to format 4."""

from typing import Any

import numpy as np

Plain = dict[str, Any]


def field(attributes: Plain) -> Plain:
    state = _with_one_range(attributes["_state"], "field")
    for name in ("settings", "situation"):  # A warm start needs only the fitted attributes now.
        state.pop(name, None)
    model = state["field"]
    stages = [_with_uncertainty(stage) for stage in model["featurizer"]["stages"]]
    state["field"] = model | {
        "featurizer": model["featurizer"] | {"stages": stages},
        "unary": _with_uncertainty(model["unary"]),
        "local_colours": None,
        "painted_cells": None,
    }
    return attributes | {"_state": state}


def classifier(attributes: Plain) -> Plain:
    return attributes | {"_state": _with_one_range(attributes["_state"], "model")}


def rule(attributes: Plain) -> Plain:
    pixels, labelled, rest = attributes["_evidence"]
    if labelled["part"]:  # Each pixel's place within its image was added to the image's number.
        *arrays, places = labelled["part"]
        labelled = labelled | {"part": [*arrays, places // 1]}
    # Absent classes are in the coefficients.
    return attributes | {"_evidence": [pixels, labelled, rest], "_absent": None}


def _with_uncertainty(unary: Plain) -> Plain:
    renamed = dict(unary)
    renamed["least_uncertainty"] = renamed.pop("doubt")
    return renamed


def _with_one_range(state: Plain, part: str) -> Plain:
    """Format 3 kept each image's quantiles, to rescale by, and the earlier ones only a peak."""
    if state[part] is None:  # A classifier of a table.
        return dict(state)
    featurizer = dict(state[part]["featurizer"])
    peaks = featurizer.pop("value_range")
    conventions: Plain = {"steps": None, "band_names": [], "is_normalized": False}
    conventions |= state.get("conventions", {})
    values = _range_of_quantiles(conventions.pop("levels", None)) or _range_of_peaks(peaks)
    conventions |= {"values": values, "pixel_sizes": None, "profile": None}
    return state | {part: state[part] | {"featurizer": featurizer}, "conventions": conventions}


def _range_of_quantiles(levels: Any) -> Any:
    if levels is None or not len(levels["quantiles"]):
        return None
    rows = np.concatenate(levels["quantiles"])
    ends = np.array([rows.min(axis=0), rows.max(axis=0)])
    if levels["has_zeros"]:  # Those were left out of the quantiles.
        ends[0] = np.minimum(ends[0], 0)
    opaque = {"uint8": 255, "uint16": 65535}.get(levels["kind"], 1)
    return {
        "kind": levels["kind"],
        "ends": ends,
        "brightest": float(ends.max()),
        "is_grey_as_colour": rows.shape[1] in (3, 4) and bool((rows[:, 1:3] == rows[:, :1]).all()),
        "has_opaque_alpha": rows.shape[1] in (2, 4) and bool((rows[:, -1] == opaque).all()),
    }


def _range_of_peaks(peaks: Any) -> Any:
    if peaks is None or not peaks["high"]:
        return None
    kind, peak = peaks["kind"], peaks["high"]
    ends = np.array([[-peak if kind.startswith(("float", "int")) else 0.0], [peak]])
    storage = {"is_grey_as_colour": False, "has_opaque_alpha": False}
    return {"kind": kind, "ends": ends, "brightest": peak, **storage}
