"""What fitting by either objective returns."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._model.fitted_field import Field
from .settings import Settings

ByPatch = Callable[[int], NDArray[np.float32]]


@dataclass(frozen=True)
class Outcome:
    field: Field
    settings: Settings
    """With every choice filled in."""
    held_out: ByPatch
    """The marginals on a patch's lattice, from trees that have not seen its labels."""
    prepare: Callable[[], object] | None = None
    """Costly refits that ``held_out`` needs, to be run before threads call it."""
