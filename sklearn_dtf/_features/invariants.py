"""Feature maps that turn with the image: smoothings, gradients and eigenvalues by scale."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from .family import Family, FeatureMap, MapName, Material
from .filters import pool
from .pyramid import Gridded
from .scale_kernels import differentiate, eigenvalues

LARGEST = 1e4
"""In deviations. Values are cut off here, so that their fourth powers stay finite."""


@dataclass(frozen=True)
class Invariants(Family):
    """Widths are those of Gaussians, in units of half a cell but at least a pixel."""

    scales: tuple[float, ...] = (0.7, 1.4, 2.8, 5.6)
    """The first component's local shape is measured at each: see `local_shape`."""
    colour_scales: tuple[float, ...] = ()
    """The other components' curvatures are measured at these."""
    n_pooled: int = 3
    pools: tuple[float, ...] = (4.0, 12.0)
    """At so many of the scales, its ridges, valleys and edges are averaged over these widths."""
    smoothings: tuple[float, ...] = (0.7, 2.0, 6.0, 18.0)
    """Every component is blurred by the first, and then each blur less the next follows."""
    spreads: tuple[float, ...] = (2.0, 6.0)
    """And its deviation is measured over these."""
    least: float = 1.4
    """The samples that a blur must span on its grid."""
    kind: str = "invariant"

    def names(self, ndim: int, n_components: int) -> list[MapName]:
        kinds = []
        for index in range(len(self.scales)):
            n_pooled = 3 * len(self.pools) * (index < self.n_pooled)
            kinds += [self.kind] * 2 + ["curvature"] * ndim + [self.kind] * (ndim + n_pooled)
        names = [MapName(kind, 0, k) for k, kind in enumerate(kinds)]
        for component in range(1, n_components):
            n_maps = ndim * len(self.colour_scales)
            names += [MapName("curvature", component, k) for k in range(n_maps)]
        for component in range(n_components):
            names += [MapName("tone", component, k) for k in range(len(self.smoothings))]
            names += [MapName("spread", component, k) for k in range(len(self.spreads))]
        return names

    def feature_maps(self, material: Material) -> Iterator[FeatureMap]:
        step = tuple(material.step.tolist())
        unit = max(float((material.step * material.spacing)[3 - material.ndim :].min()) / 2, 1)
        finer = np.where(material.step % 2, 1, material.step // 2).astype(np.int32)
        spacing = (math.inf,) * (3 - material.ndim) + (
            *material.spacing[3 - material.ndim :] / unit,
        )
        grid = tuple(finer.tolist()), material.window, spacing
        bases = [
            Gridded(pool(part, finer).clip(-LARGEST, LARGEST), *grid)
            for part in material.components
        ]
        for shape in self._shapes(bases[0]):
            yield shape.on(step).values
        for base, sigma in product(bases[1:], self.colour_scales):
            smooth = base.blurred(sigma, self.least)
            yield from (smooth.holding(part).on(step).values for part in local_shape(smooth)[2])
        for base in bases:
            tones = [base.blurred(sigma, self.least).on(step).values for sigma in self.smoothings]
            yield from [*tones[:1], *(fine - coarse for fine, coarse in pairwise(tones))]
            squared = base.holding(np.square(base.values))
            for sigma in self.spreads:
                mean, square = (part.blurred(sigma, self.least) for part in (base, squared))
                variance = np.maximum(square.values - np.square(mean.values), 0)
                yield mean.holding(np.sqrt(variance)).on(step).values

    def is_sound(self) -> bool:
        widths = (*self.scales, *self.colour_scales, *self.pools, *self.smoothings, *self.spreads)
        return self.n_pooled <= len(self.scales) and are_sound(widths, self.least)

    def _shapes(self, base: Gridded) -> Iterator[Gridded]:
        for index, sigma in enumerate(self.scales):
            smooth = base.blurred(sigma, self.least)
            gradient, size, curvatures = local_shape(smooth)
            yield from map(smooth.holding, [smooth.values, size, *curvatures])
            yield from self._structure(smooth, gradient, 2 * sigma)
            if index < self.n_pooled:
                for response in (
                    np.maximum(curvatures[0], 0),
                    np.maximum(-curvatures[-1], 0),
                    size,
                ):
                    yield from (smooth.holding(response).blurred(p, self.least) for p in self.pools)

    def _structure(self, smooth: Gridded, gradient: FeatureMap, sigma: float) -> Iterator[Gridded]:
        """Yield the roots of the structure tensor's eigenvalues."""
        n = len(gradient)
        pairs = [(a, a) for a in range(n)] + [(a, b) for a in range(n) for b in range(a)]
        products = (smooth.holding(gradient[a] * gradient[b]) for a, b in pairs)
        entries = [product.blurred(sigma, self.least) for product in products]
        values = eigenvalues(np.stack([entry.values for entry in entries]))
        return map(entries[0].holding, np.sqrt(np.abs(values)))


def local_shape(smooth: Gridded) -> tuple[FeatureMap, FeatureMap, FeatureMap]:
    """Return the gradient, its size, and the eigenvalues of the Hessian, the largest first."""
    scales = np.array([1 / size for size in smooth.sizes if size < math.inf], np.float32)
    gradient, hessian = differentiate(smooth.values, scales)
    return gradient, np.sqrt(np.einsum("a...,a...->...", gradient, gradient)), eigenvalues(hessian)


def are_sound(widths: tuple[float, ...], least: float) -> bool:
    return 0.5 <= least <= 16 and all(0 < width <= 1024 for width in widths)
