"""Feature maps of edges, ridges and orientations, measured on pixels and pooled over cells."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from .family import Family, FeatureMap, MapName, Material
from .filters import N_TEXTURES, pool, pool_texture

N_ORIENTATIONS = 6
"""The last of a level's ``N_TEXTURES`` feature maps."""


@dataclass(frozen=True)
class Textures(Family):
    blurs: tuple[float, ...] = (0.0, 1.0, 2.0, 4.0)
    """The Gaussian widths, in pixels, at which the first component is measured."""
    other_level: int = 2
    """The one of those at which the other components are, without orientations."""
    kind: str = "texture"

    def names(self, ndim: int, n_components: int) -> list[MapName]:
        names = []
        for component, level, kept in self._levels(n_components):
            names += [MapName(self.kind, component, level * N_TEXTURES + k) for k in range(kept)]
            names += [MapName("depth", component, level)] * (2 * (ndim == 3))
        return names

    def feature_maps(self, material: Material) -> Iterator[FeatureMap]:
        for component, level, kept in self._levels(len(material.components)):
            width = self.blurs[level] / material.spacing
            # A wide blur is taken on a coarser grid: one that divides the lattice's.
            coarser = np.gcd(material.step, 2 ** np.log2(width.clip(1)).astype(int))
            values, step = pool(material.components[component], coarser), material.step // coarser
            widths = np.where(np.array(values.shape) > 1, width / coarser, 0)
            values = ndimage.gaussian_filter(values, widths, mode="nearest", truncate=2.0)
            yield from pool_texture(values, step)[:kept]
            if material.ndim == 3:
                padded = np.pad(values, ((1, 1), (0, 0), (0, 0)), mode="edge")
                yield pool(np.abs(padded[2:] - padded[:-2]), step)
                yield pool(padded[2:] + padded[:-2] - 2 * values, step)

    def is_sound(self) -> bool:
        return self.other_level < len(self.blurs) and all(0 <= b <= 1024 for b in self.blurs)

    def _levels(self, n_components: int) -> Iterator[tuple[int, int, int]]:
        """Yield a component, a level of blur, and how many of its textures are kept."""
        for level in range(len(self.blurs)):
            yield 0, level, N_TEXTURES
        for component in range(1, n_components):
            yield component, self.other_level, N_TEXTURES - N_ORIENTATIONS
