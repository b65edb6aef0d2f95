"""What a field says about the pixels of a crop: marginals, labelings and samples."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .._features.map_source import MapSource
from .._images.image import Crop
from .._inference import gibbs_samples
from .._inference.energies import ABSENT, Energies
from .._inference.methods import DECODERS
from .._utils.threads import SERIAL, Threads
from .featurizer import Featurizer, View
from .fitted_field import Field, Known
from .lattice import at_lattice_points
from .upsampling import Upsampler


class Labeller(Protocol):
    """What the estimators need of a fitted model."""

    @property
    def featurizer(self) -> Featurizer: ...

    @property
    def upsampler(self) -> Upsampler: ...

    @property
    def margin(self) -> NDArray[np.int64]: ...

    def marginals(self, crop: Crop, known: Known, threads: Threads) -> NDArray[np.float32]: ...

    def labels(self, crop: Crop, known: Known, threads: Threads) -> NDArray[np.integer]: ...


@dataclass(frozen=True)
class FieldLabeller:
    field: Field
    source: MapSource | None
    decoder: str
    spread: float | None = 0.0

    @property
    def featurizer(self) -> Featurizer:
        return self.field.featurizer

    @property
    def upsampler(self) -> Upsampler:
        return self.field.upsampler

    @property
    def margin(self) -> NDArray[np.int64]:
        return self.field.margin(self.source)

    def problem(self, crop: Crop, known: Known, threads: Threads) -> tuple[View, Energies, Known]:
        """Return the crop's view, its energies, and the known labels on its lattice."""
        view = self.featurizer.view(crop, self.source, threads)
        if known is not None:
            known = at_lattice_points(known, self.featurizer.channels.step)
        energies = self.field.energies(view.integrals, view.raw, threads)
        if view.integrals.valid is not None:
            energies.unary[~view.integrals.valid] = 0
        return view, energies, known

    def guided(self, crop: Crop, known: Known, threads: Threads) -> tuple[View, Energies, Known]:
        """Return the same, with energies in which the known pixels have spread."""
        view, energies, fixed = self.problem(crop, known, threads)
        if fixed is not None and self.spread is not None and self.featurizer.channels.ndim:
            unary = self.field.spreader(energies.unary, fixed, view.integrals, self.spread)
            energies = replace(energies, unary=unary)
        return view, energies, fixed

    def marginals(self, crop: Crop, known: Known, threads: Threads) -> NDArray[np.float32]:
        view, energies, fixed = self.guided(crop, known, threads)
        return hold(self._on_pixels(self.field.inference(energies, fixed), view), known)

    def labels(self, crop: Crop, known: Known, threads: Threads) -> NDArray[np.integer]:
        if self.decoder == "mpm":
            return self.marginals(crop, known, threads).argmax(axis=-1)
        view, energies, fixed = self.guided(crop, known, threads)
        labels = DECODERS[self.decoder](energies, self.field.inference.seed, fixed)
        return self._labels_on_pixels(labels, view, known)

    def samples(self, crop: Crop, known: Known, n: int, seed: int) -> NDArray[Any]:
        """Return ``(n, d, h, w)`` class indices."""
        view, energies, fixed = self.guided(crop, known, SERIAL)
        drawn = gibbs_samples(energies, n, seed, fixed)
        return np.stack([self._labels_on_pixels(labels, view, known) for labels in drawn])

    def _on_pixels(self, marginals: NDArray[np.float32], view: View) -> NDArray[np.float32]:
        guide = self.upsampler.guide(view.components, view.beliefs)
        return self.upsampler(marginals, guide, view.integrals.valid, self.featurizer.channels.step)

    def _labels_on_pixels(
        self, labels: NDArray[np.int32], view: View, known: Known
    ) -> NDArray[np.integer]:
        one_hot = np.eye(self.field.n_classes, dtype=np.float32)[labels]
        return hold(self._on_pixels(one_hot, view), known).argmax(axis=-1)


def hold(marginals: NDArray[np.float32], known: Known) -> NDArray[np.float32]:
    """Make the known pixels certain, in place."""
    if known is not None:
        fixed = known != ABSENT
        marginals[fixed] = np.eye(marginals.shape[-1], dtype=np.float32)[known[fixed]]
    return marginals
