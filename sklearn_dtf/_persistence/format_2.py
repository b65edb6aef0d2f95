"""The migrations of the field and the pixel classifier from format 2 to format 3."""

from typing import Any

import numpy as np

Plain = dict[str, Any]


def field(attributes: Plain) -> Plain:
    state = attributes["_state"]
    model, situation = _model(state["field"]), dict(state["situation"])
    model["unary"] = model["unary"] | {"map_head": None}
    model["spreader"] = _spreader(model["spreader"])
    situation["n_blocks"] = 2**31 if situation.pop("searches") else 0
    parts = {"field": model, "situation": situation, "network": None}
    return attributes | {"_state": state | parts}


def classifier(attributes: Plain) -> Plain:
    model = attributes["_state"]["model"]
    return attributes | {"_state": {"model": model and _model(model), "network": None}}


def _model(model: Plain) -> Plain:
    return _with_plain_outliers(_with_head_as_stage(model))


def _with_head_as_stage(model: Plain) -> Plain:
    """Format 2 kept all of an extractor's features, and added their head before the stages."""
    featurizer = dict(model["featurizer"])
    stages = [stage | {"map_head": None} for stage in featurizer["stages"]]
    if head := featurizer.pop("map_head"):
        last, bias = model["unary"], np.zeros_like(model["unary"]["bias"])
        no_trees = {"tables": np.zeros_like(last["tables"]), "head": None, "doubt": 0.0}
        stages.insert(0, last | no_trees | {"keep": 1.0, "bias": bias, "map_head": head})
    return model | {"featurizer": featurizer | {"reduction": None, "stages": stages}}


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
