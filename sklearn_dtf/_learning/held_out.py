"""What ``fit_transform`` keeps of the patches: their held-out marginals."""

import numpy as np
from numpy.typing import NDArray

from .._graph.lattice import Tile
from .._model.held_out import HeldOut
from .._model.labelling import Labeller
from .._model.tiling import Compute
from .data import Data
from .outcome import ByPatch


def held_out_computes(data: Data, marginals: ByPatch, labeller: Labeller) -> list[Compute]:
    """Return, for each image, what gives its held-out marginals at full resolution."""
    source, n = data.source, len(data.patches)
    tiles: list[list[tuple[Tile, NDArray[np.float32]]]] = [[] for _ in range(len(source.images))]
    results = source.progress.track(
        source.threads.imap(marginals, range(n)), n, "held-out marginals"
    )
    for patch, own in zip(data.patches, results, strict=True):
        tiles[patch.image].append((patch.tile, own))
    return [HeldOut(labeller, own) for own in tiles]
