"""The plainest feature maps: a cell's principal components, and its place in the image."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .family import Family, FeatureMap, FeatureMaps, MapName, Material


@dataclass(frozen=True)
class Components(Family):
    kind: str = "component"

    def names(self, ndim: int, n_components: int) -> list[MapName]:
        return [MapName(self.kind, component, 0) for component in range(n_components)]

    def feature_maps(self, material: Material) -> FeatureMaps:
        return np.moveaxis(material.guide, -1, 0)


@dataclass(frozen=True)
class Position(Family):
    """From -1 to 1 along each axis of the whole image."""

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
