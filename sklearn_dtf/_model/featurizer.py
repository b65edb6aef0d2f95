"""The first half of a model: from a crop to the scene that the trees read."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._features.channels import Channels, Planes
from .._features.extracted import Extractor, Projection, extract
from .._features.filters import pool
from .._features.integral_features import IntegralFeatures
from .._images.image import Crop, Shape
from .._validation.state import require
from .._validation.value_range import ValueRange
from .probabilities import softmin, to_energies
from .upsampling import guide_of


@dataclass(frozen=True)
class View:
    integrals: IntegralFeatures
    guide: Planes
    """At full resolution, for the way back to the pixels."""
    prior: NDArray[np.float32] | None
    """Unary energies from ``init`` and from the linear part."""


@dataclass(frozen=True)
class Featurizer:
    """A scene's planes are the channels', then the extractor's components, then the context."""

    channels: Channels
    n_context: int
    value_range: ValueRange | None
    components: Projection | None = None
    linear: Projection | None = None

    @property
    def n_planes(self) -> int:
        n_components = 0 if self.components is None else len(self.components.bias)
        return len(self.channels.knots) + n_components + self.n_context

    def view(self, crop: Crop, extractor: Extractor | None) -> View:
        channels = self.channels
        require(
            len(channels.center) == crop.pixels.shape[3],
            "its number of channels is not n_features_in_",
        )
        # Of the tiles of a large image, some of which may be blank, the middle one answers for all.
        middle = all(
            w.start <= n // 2 < w.stop for w, n in zip(crop.window, crop.extent, strict=True)
        )
        if self.value_range is not None and middle:
            self.value_range.check(ValueRange.of(crop.pixels), crop.name, "those in fit were")
        integrals, components = IntegralFeatures.build(
            channels, crop, self.n_planes - len(channels.knots)
        )
        prior = believed_energies(crop, channels)
        if self.components is not None:
            if extractor is None:
                raise ValueError("The model was fitted with an extractor; set the same one again.")
            coarse = extract(extractor, crop, channels.ndim, channels.step)
            extent = crop.pixels.shape[:3]
            self.show_components(coarse, extent, integrals)
            if self.linear is not None:
                linear = self.linear(coarse, extent, channels.step)
                prior = linear if prior is None else prior + linear
        if prior is not None and self.n_context:
            integrals.show(softmin(prior))
        return View(integrals, guide_of(components, crop.beliefs), prior)

    def show_components(
        self, coarse: NDArray[np.float32], extent: Shape, integrals: IntegralFeatures
    ) -> None:
        if self.components is not None:
            values = self.components(coarse, extent, self.channels.step)
            self.components.show(values, integrals, len(self.channels.knots))

    def check(self) -> None:
        self.channels.check()
        require(self.n_context >= 0, "its number of planes is negative")
        for projection in (self.components, self.linear):
            if projection is not None:
                projection.check()


def believed_energies(crop: Crop, channels: Channels) -> NDArray[np.float32] | None:
    """Return the energies, on the lattice, of the probabilities that came with the crop."""
    if crop.beliefs is None:
        return None
    pooled = [pool(plane, channels.step) for plane in crop.beliefs]
    return to_energies(np.stack(pooled, axis=-1))
