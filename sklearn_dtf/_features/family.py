"""What a family of feature maps is, and what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._images.image import Shape, Window

FeatureMap = NDArray[np.float32]
"""``(d, h, w)``."""
FeatureMaps = NDArray[np.float32]
"""``(n, d, h, w)``."""


class MapName(NamedTuple):
    kind: str
    origin: int
    """The principal component that the map comes from; for the kind "channel", the channel."""
    number: int


@dataclass(frozen=True)
class Material:
    """A crop, made ready for the families."""

    ndim: int
    step: NDArray[np.int32]
    spacing: NDArray[np.float64]
    cell_size: NDArray[np.float64]
    window: Window
    extent: Shape
    components: FeatureMaps
    """At full resolution."""
    guide: NDArray[np.float32]
    """``(d, h, w, n_components)``: the components on the lattice."""
    valid: NDArray[np.bool_] | None
    """The cells that have data; ``None`` for all."""
    earlier: Mapping[MapName, FeatureMap]
    """The feature maps of the families before this one."""


class Family(ABC):
    """A frozen dataclass, whose saved fields hold every number that defines its feature maps.

    One field is ``kind``, whose default tells the families apart in a saved model.
    """

    @abstractmethod
    def names(self, ndim: int, n_components: int) -> list[MapName]: ...

    @abstractmethod
    def feature_maps(self, material: Material) -> Iterable[FeatureMap]:
        """Return the feature maps on the lattice, in the order of their names."""

    def is_sound(self) -> bool:
        """Tell whether loaded values are safe to compute with."""
        return True
