"""Adding an extractor's features to the patches, reduced to their principal components."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from .._features.extracted import CoarseMap, Projection, Reduction
from .._features.map_source import MapSource
from .._graph.lattice import Tile
from .._model.featurizer import Featurizer
from .._runtime.run import Run
from .inputs import Inputs
from .patches import Patch

MEASURED_ENTRIES = 12_000
"""The components are measured on so many entries of the maps, from at most a dozen patches."""


def add_extracted(
    inputs: Inputs, featurizer: Featurizer, patches: Sequence[Patch], source: MapSource, run: Run
) -> tuple[Featurizer, tuple[Patch, ...]]:
    channels, margin = featurizer.channels, source.margin(featurizer.channels)

    def extract(patch: Patch, reduction: Reduction | None) -> CoarseMap:
        image, wanted = inputs.images[patch.image], patch.tile.window
        window = Tile.around(wanted, margin * channels.step, image.shape).window
        coarse = source(
            image.read(window, channels.normalize), wanted, channels, reduction, run.threads
        )
        return coarse.trimmed(patch.labels.shape)

    # The maps that are measured are kept, so that the extractor sees no patch twice.
    measured: dict[int, CoarseMap] = {}
    for index in range(0, len(patches), len(patches) // 12 + 1):
        if sum(coarse.n_entries for coarse in measured.values()) < 2 * MEASURED_ENTRIES:
            measured[index] = extract(patches[index], None)
    reduction = Reduction.principal(_some_rows(list(measured.values())), source.n_blocks)
    for index, own in measured.items():
        again = source.is_cached and extract(patches[index], reduction)
        measured[index] = again or replace(own, values=reduction(own.values))
    components = Projection.principal(_some_rows(list(measured.values())))
    featurizer, extended = replace(featurizer, reduction=reduction, components=components), []
    for index, patch in enumerate(run.progress.track(patches, len(patches), "extracting features")):
        coarse = measured.get(index) or extract(patch, reduction)
        featurizer.show_components(integrals := replace(patch.integrals, extracted=coarse))
        extended.append(replace(patch, integrals=integrals))
    return featurizer, tuple(extended)


def _some_rows(maps: Sequence[CoarseMap]) -> NDArray[np.float32]:
    if len(widths := {coarse.values.shape[3] for coarse in maps}) > 1:
        raise ValueError(f"The extractor gave {sorted(widths)} features; expected one number.")
    every = sum(coarse.n_entries for coarse in maps) // MEASURED_ENTRIES + 1 | 1
    return np.concatenate([own.values.reshape(own.n_entries, -1)[::every] for own in maps])
