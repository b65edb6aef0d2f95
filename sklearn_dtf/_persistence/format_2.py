"""The migrations of the field and the pixel classifier from format 2 to format 3."""

from typing import Any

Plain = dict[str, Any]


def field(attributes: Plain) -> Plain:
    state = attributes["_state"]
    return attributes | {"_state": state | {"field": _model(state["field"])}}


def classifier(attributes: Plain) -> Plain:
    model = attributes["_state"]["model"]
    return attributes | {"_state": {"model": model and _model(model)}}


def _model(model: Plain) -> Plain:
    return _with_plain_outliers(model)


def _with_plain_outliers(model: Plain) -> Plain:
    """Format 2 neither left outliers out of an image's moments nor compressed them."""
    featurizer = model["featurizer"]
    channels = featurizer["channels"] | {"outlier_share": 0.0, "linear_range": 1e9}
    return model | {"featurizer": featurizer | {"channels": channels}}
