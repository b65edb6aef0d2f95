"""What ``fit_transform`` keeps of the patches: their held-out marginals."""

import numpy as np
from numpy.typing import NDArray

from .._graph.lattice import Tile
from .._model.labelling import Labeller
from .._prediction.out_of_fold import HeldOut, HeldOutImages
from .._training_set.training_set import Data
from .outcome import ByPatch


def held_out_marginals(data: Data, marginals: ByPatch, labeller: Labeller) -> HeldOutImages:
    """Return the images as they were trained on, and what gives their held-out marginals."""
    source, n = data.source, len(data.patches)
    tiles: list[list[tuple[Tile, NDArray[np.float32]]]] = [[] for _ in range(len(source.images))]
    results = source.progress.track(
        source.threads.imap(marginals, range(n)), n, "held-out marginals"
    )
    for patch, own in zip(data.patches, results, strict=True):
        tiles[patch.image].append((patch.tile, own))
    return source.images, [HeldOut(labeller, own) for own in tiles]
