"""The migrations of the field, the pixel classifier and the rule from format 3 to format 4."""

from typing import Any

Plain = dict[str, Any]


def field(attributes: Plain) -> Plain:
    state = dict(attributes["_state"])
    return attributes | {"_state": state}


def classifier(attributes: Plain) -> Plain:
    state = dict(attributes["_state"])
    return attributes | {"_state": state}


def rule(attributes: Plain) -> Plain:
    return attributes
