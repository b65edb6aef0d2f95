"""The migrations of the field, the pixel classifier and the rule from format 1 to format 2."""

from typing import Any

import numpy as np

Plain = dict[str, Any]


def field(attributes: Plain) -> Plain:
    state, n_classes = attributes["_state"], len(attributes["classes_"])
    settings = state["settings"] | {"upsampler": _upsampler(state["settings"]["upsampler"])}
    settings |= {"n_stages": None, "normalize": None}
    model = _model(state["field"], n_classes)
    model["unary"] = model["unary"] | {"head": None, "doubt": 0.0}
    model["spreader"] = {"mending": 0.0, "mending_toll": 1.5, "toll": 0.6, "power": 2.3}
    model["spreader"] |= {"nearness": 10.0, "colour_share": 0.7, "evenness": [1.0, 0.35]}
    model["spreader"] |= {"floor": 0.01, "region": [30.0, 3.0], "fairness": 0.5, "island": 0.1}
    settings |= dict.fromkeys(["n_estimators", "max_depth", "min_samples_leaf", "reach"])
    style, ndim = state["situation"].split()[0], attributes["spatial_ndim_"]
    situation = {"style": style, "ndim": ndim, "n_classes": n_classes, "n_labelled": None}
    parts = {"field": model, "settings": settings, "situation": situation | {"searches": True}}
    fitted = {
        "label_style_": style.replace("rows", "dense"),
        "normalize_": "image" if model["featurizer"]["channels"]["normalize"] else None,
        "n_stages_": 1,
        "validation_score_": float("nan"),
    }
    return attributes | fitted | {"_state": _without(state, "format") | parts}


def classifier(attributes: Plain) -> Plain:
    model = attributes["_state"]["model"]
    return attributes | {"_state": {"model": model and _model(model, len(attributes["classes_"]))}}


def _model(model: Plain, n_classes: int) -> Plain:
    reader = model["reader"]
    context = {"n_classes": n_classes, "distances": [8.0, 30.0], "contrasts": [0.3, 1.0]}
    context |= {"ndim": reader["channels"]["ndim"], "scales": [], "least": 1.2}
    no_units = np.zeros((0, n_classes), np.float32)
    featurizer: Plain = _without(reader, "n_context", "linear") | {
        "map_head": reader["linear"] and {"sums": reader["linear"], "output": no_units},
        "stages": [],
        "channels": _channels(reader["channels"]),
        "context": context if reader["n_context"] else None,
        "component_range": 5.0,
        "belief_floor": 1e-4,
    }
    upsampler = _upsampler(model["upsampler"])
    return _without(model, "reader") | {"featurizer": featurizer, "upsampler": upsampler}


def _channels(channels: Plain) -> Plain:
    """Write down the feature maps that format 1 took for granted."""
    families: list[Plain] = [{"kind": "component"}] if len(channels["center"]) > 1 else []
    families += [
        {"kind": "texture", "blurs": [0.0, 1.0, 2.0, 4.0], "other_level": 2},
        {"kind": "region", "textured": True, "distance": 12.0, "contrast": 0.35},
    ]
    families += [{"kind": "position"}] if channels["position"] else []
    return _without(channels, "position") | {"families": families if channels["ndim"] else []}


def _upsampler(upsampler: Plain | None) -> Plain | None:
    return upsampler and upsampler | {"belief_contrast": 2.0}


def _without(plain: Plain, *keys: str) -> Plain:
    return {key: value for key, value in plain.items() if key not in keys}


def rule(attributes: dict[str, Any]) -> dict[str, Any]:
    pixels, labelled = attributes["_evidence"]
    part = labelled["part"]
    if part:  # The labelled pixels have no places. They came in order, so they count as one image.
        labelled = labelled | {"part": [*part, np.linspace(0, 1, len(part[1]), endpoint=False)]}
    rest = {"contacts": 0.0, "records": np.empty(0), "n_images": 1}
    new = {"_evidence": [pixels, labelled, rest], "_presence": None, "validation_gain_": np.nan}
    return attributes | new
