"""The migrations of the field and the pixel classifier from format 1 to format 2."""

from typing import Any

Plain = dict[str, Any]


def field(attributes: Plain) -> Plain:
    state, n_classes = attributes["_state"], len(attributes["classes_"])
    settings = state["settings"] | {"upsampler": _upsampler(state["settings"]["upsampler"])}
    parts = {"field": _model(state["field"], n_classes), "settings": settings}
    return attributes | {"_state": _without(state, "format") | parts}


def classifier(attributes: Plain) -> Plain:
    model = attributes["_state"]["model"]
    return attributes | {"_state": {"model": model and _model(model, len(attributes["classes_"]))}}


def _model(model: Plain, n_classes: int) -> Plain:
    reader = model["reader"]
    context = {"n_classes": n_classes, "distances": [8.0, 30.0], "contrasts": [0.3, 1.0]}
    featurizer = _without(reader, "n_context") | {
        "channels": _channels(reader["channels"]),
        "context": context if reader["n_context"] else None,
        "component_range": 5.0,
        "belief_floor": 1e-4,
    }
    upsampler = _upsampler(model["upsampler"])
    return _without(model, "reader") | {"featurizer": featurizer, "upsampler": upsampler}


def _channels(channels: Plain) -> Plain:
    """Write down the planes that format 1 took for granted."""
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
