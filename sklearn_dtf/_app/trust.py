"""What a model from a file may hold: our own types, plain values, and one known network."""

import json
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from .. import DecisionTreeField, ImageFeatures, IoUDecisionRule
from ..extractors import PretrainedExtractor
from ..extractors._backbone import DEFAULT_MODEL, DEFAULT_REVISION
from ..objects import ObjectSegmenter

OWN_TYPES = [
    f"{kind.__module__}.{kind.__name__}"
    for kind in (
        DecisionTreeField,
        ImageFeatures,
        IoUDecisionRule,
        ObjectSegmenter,
        PretrainedExtractor,
    )
]
TRUSTED = [*OWN_TYPES, "numpy.dtype"]
PLAIN_LOADERS = (
    *("JsonNode", "BytesNode", "DictNode", "ListNode", "TupleNode", "SetNode", "TypeNode"),
    *("NdArrayNode", "DTypeNode", "RandomStateNode"),
)
NONE_NODE = {
    "__loader__": "JsonNode",
    "__module__": "builtins",
    "__class__": "str",
    "content": "null",
}
IF_TRUSTED = "If you trust the model's author, use it from Python, with skops.io.load."


def safe_schema(schema: bytes) -> str:
    """Return a skops file's schema without cache folders. Refuse other objects before any is made.

    By itself skops trusts NumPy's functions and all of scikit-learn's estimators, whose compiled
    code does not check the state that it is given. Which plain types are safe is left to skops.
    """

    def check(node: dict[str, Any]) -> dict[str, Any]:
        if "__loader__" in node:
            loader, name = node["__loader__"], f"{node['__module__']}.{node['__class__']}"
            is_plain = loader in PLAIN_LOADERS and name.startswith(("builtins.", "numpy."))
            is_own = loader == "ObjectNode" and name in (*OWN_TYPES, "sklearn.pipeline.Pipeline")
            if not (is_plain or is_own):
                raise ValueError(f"it holds {name}, which could run code. {IF_TRUSTED}")
        return node

    def drop_cache(node: dict[str, Any]) -> dict[str, Any]:
        if node.get("memory", {}).get("__module__", "").startswith(("pathlib", "joblib")):
            node["memory"] |= NONE_NODE
        return node

    without_caches = json.dumps(json.loads(schema, object_hook=drop_cache))
    json.loads(without_caches, object_hook=check)
    return without_caches


def make_safe(model: Any) -> None:
    """Check the estimators that were loaded, and keep them from reading the paths they name."""
    steps = [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
    if isinstance(model, ObjectSegmenter):
        steps = [getattr(model, "estimator_", None)]
    if list(map(type, steps)) not in ([DecisionTreeField], [DecisionTreeField, IoUDecisionRule]):
        raise ValueError(
            "it is no fitted DecisionTreeField: alone, before an IoUDecisionRule, or in an "
            "ObjectSegmenter."
        )
    if getattr(steps[0], "spatial_ndim_", None) not in (2, 3):
        raise ValueError("it has not been fitted on images or volumes.")
    parts = list(_estimators(model))
    for part in parts:
        if hidden := [name for name in vars(part) if callable(getattr(type(part), name, None))]:
            raise ValueError(f"it replaces the method {hidden[0]}. {IF_TRUSTED}")
        if isinstance(part, ImageFeatures | Pipeline):
            part.memory = None  # A joblib cache is a folder of pickles.
    # A fitted field names its network once more, in plain values.
    fields = [
        part for part in parts if isinstance(part, DecisionTreeField) and hasattr(part, "_state")
    ]
    for part in (*parts, *(field.features_.extractor for field in fields)):
        if isinstance(part, PretrainedExtractor):
            _check_network(part)


def check_default_network() -> None:
    """Refuse a folder that would be loaded in the network's place, as one sent with a model."""
    if os.path.exists(DEFAULT_MODEL):
        raise ValueError(
            f"The network would be loaded from the folder {os.path.abspath(DEFAULT_MODEL)}, but "
            "only that from the Hugging Face hub is trusted. Rename the folder, or work in another."
        )


def _estimators(root: Any) -> Iterator[Any]:
    """Yield every estimator in ``root``, at any depth."""
    waiting, seen = [root], {}
    while waiting:
        value = waiting.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, np.ndarray):
            waiting.extend(value.flat if value.dtype.hasobject else ())
        elif isinstance(value, dict):
            waiting.extend(value.values())
        elif isinstance(value, list | tuple | set):
            waiting.extend(value)
        elif isinstance(value, BaseEstimator):
            yield value
            waiting.extend(vars(value).values())


def _check_network(extractor: PretrainedExtractor) -> None:
    # Anyone can put files under another revision, by opening a pull request on the hub.
    revision = (extractor._record or {}).get("revision")
    if extractor.model != DEFAULT_MODEL or revision not in (None, DEFAULT_REVISION):
        raise ValueError(
            f"it would load the network {str(extractor.model)!r}"
            + (f" at the revision {revision!r}" if revision else "")
            + f", but only {DEFAULT_MODEL} at {DEFAULT_REVISION} is trusted. {IF_TRUSTED}"
        )
    check_default_network()
