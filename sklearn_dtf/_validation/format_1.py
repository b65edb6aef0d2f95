"""The migrations of the field and the pixel classifier from format 1 to format 2."""

from typing import Any

Plain = dict[str, Any]


def field(attributes: Plain) -> Plain:
    state = _without(attributes["_state"], "format")
    return attributes | {"_state": state | {"field": _with_featurizer(state["field"])}}


def classifier(attributes: Plain) -> Plain:
    model = attributes["_state"]["model"]
    return attributes | {"_state": {"model": model and _with_featurizer(model)}}


def _with_featurizer(model: Plain) -> Plain:
    return _without(model, "reader") | {"featurizer": model["reader"]}


def _without(plain: Plain, *keys: str) -> Plain:
    return {key: value for key, value in plain.items() if key not in keys}
