"""The migration of the decision rule from format 1 to format 2."""

from typing import Any

import numpy as np


def rule(attributes: dict[str, Any]) -> dict[str, Any]:
    pixels, labelled = attributes["_evidence"]
    part = labelled["part"]
    if part:  # The labelled pixels have no places. They came in order, so they count as one image.
        labelled = labelled | {"part": [*part, np.linspace(0, 1, len(part[1]), endpoint=False)]}
    rest = {"contacts": 0.0, "records": np.empty(0), "n_images": 1}
    new = {"_evidence": [pixels, labelled, rest], "_presence": None, "validation_gain_": np.nan}
    return attributes | new
