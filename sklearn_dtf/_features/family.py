"""What a family of feature maps is and what it is given, and the two plainest families."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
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


@dataclass(frozen=True)
class Components(Family):
    """A cell's principal components."""

    kind: str = "component"

    def names(self, ndim: int, n_components: int) -> list[MapName]:
        return [MapName(self.kind, component, 0) for component in range(n_components)]

    def feature_maps(self, material: Material) -> FeatureMaps:
        return np.moveaxis(material.guide, -1, 0)


@dataclass(frozen=True)
class Position(Family):
    """A cell's place, from -1 to 1 along each axis of the whole image."""

    kind: str = "position"

    def names(self, ndim: int, n_components: int) -> list[MapName]:
        return [MapName(self.kind, 0, axis) for axis in range(3 - ndim, 3)]

    def feature_maps(self, material: Material) -> Iterator[FeatureMap]:
        shape = material.guide.shape[:3]
        for axis in range(3 - material.ndim, 3):
            cells = np.arange(shape[axis]) + 0.5
            centers = material.window[axis].start + cells * material.step[axis]
            line = np.asarray(2 * centers / material.extent[axis] - 1, np.float32)
            yield np.broadcast_to(line.reshape(-1, *(1,) * (2 - axis)), shape)
