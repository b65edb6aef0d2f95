"""The migrations of the field and the pixel classifier from format 2 to format 3."""

from typing import Any

Plain = dict[str, Any]


def field(attributes: Plain) -> Plain:
    state = attributes["_state"]
    model = _model(state["field"]) | {"spreader": _spreader(state["field"]["spreader"])}
    return attributes | {"_state": state | {"field": model}}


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


def _spreader(spreader: Plain) -> Plain:
    """Format 2 had other names, did not smooth noisy images, and left constants unsaved."""
    names = {
        "mending": "correction_reach",
        "mending_toll": "correction_step_cost",
        "toll": "step_cost",
        "nearness": "distance_offset",
        "evenness": "balances",
        "fairness": "size_power",
    }
    histograms = {"n_bins": 32, "outlier_share": 0.002, "bandwidth": 1.0, "pseudocount": 0.03}
    added = {"least_step": 0.05, "contrast_to_noise": 0.0, "histograms": histograms}
    return {names.get(name, name): value for name, value in spreader.items()} | added
