"""What the file of an image says about it, kept beside the array that was read.

Only that very array has the description. What is cut or computed from it has none, since its axes
and bands may be others.
"""

import weakref
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Description:
    shape: tuple[int, ...]
    """Without the bands, which come last."""
    directions: str | None
    """Where each axis points, as one of the letters R or L, A or P, and S or I."""
    band_names: tuple[str, ...]


_DESCRIPTIONS: dict[int, Description] = {}
"""By the arrays' identities, for as long as they live: a NumPy array takes no attributes."""


def describe(array: Any, description: Description) -> Any:
    """Return the same array, for which `description_of` then gives the description."""
    _DESCRIPTIONS[id(array)] = description
    weakref.finalize(array, _DESCRIPTIONS.pop, id(array), None)
    return array


def description_of(array: Any) -> Description | None:
    return _DESCRIPTIONS.get(id(array))
