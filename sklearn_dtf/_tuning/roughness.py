"""Whether labels form regions, which decides the objectives that are worth trying."""

import numpy as np

from .._graph.energies import ABSENT
from .._graph.lattice import shifted
from .bench import Bench

ROUGHNESS = 0.5


def is_rough(bench: Bench) -> bool:
    """Tell whether most classes seldom lie beside themselves, so that labels are not regions.

    On regions, true neighbours give a label away, and the pseudo-likelihood learns little else.
    """
    if not bench.preset.shows_shapes:
        return False
    data = bench.data
    counts = np.zeros((2, data.n_classes))
    for patch in data.patches[:: len(data.patches) // 50 + 1]:
        for offset in np.eye(3, dtype=np.int32):
            beside = shifted(patch.labels, offset, ABSENT)
            both = (patch.labels != ABSENT) & (beside != ABSENT)
            equal = np.asarray(patch.labels == beside, np.intp)
            np.add.at(counts, (equal[both], patch.labels[both]), 1)
    counts = counts[:, counts.any(axis=0)]
    return bool(counts.size and np.mean(counts[0] / counts.sum(axis=0)) > ROUGHNESS)
