"""Choosing how marginals are brought from the lattice to the pixels."""

from itertools import product

import numpy as np

from .._graph.energies import ABSENT
from .._graph.probabilities import mean_log_loss
from .._learning.marginal_factors import ByPatch
from .._model.upsampling import Upsampler
from .._runtime.run import Run
from .._training_set.inputs import Inputs
from .._training_set.training_set import TrainingSet
from .held_out import SCORED_CELLS

UPSAMPLERS = [Upsampler(*own) for own in product((0.4, 0.55, 0.9), (0.0, 1.0, 2.5, 6.0))]


def choose_upsampler(inputs: Inputs, data: TrainingSet, held_out: ByPatch, run: Run) -> Upsampler:
    """Return the upsampler with the best log loss at full resolution, on held-out marginals."""
    channels, options = data.featurizer.channels, UPSAMPLERS
    if channels.step.max() == 1:
        return Upsampler()

    def losses(index: int) -> list[float]:
        patch = data.patches[index]
        crop = inputs.images[patch.image].read(patch.tile.window, channels.normalize)
        labels = inputs.targets[patch.image].indices(patch.tile.window, inputs.summary.classes)
        guide = options[0].guide(channels.components(crop), crop.beliefs)
        rows = np.flatnonzero((labels != ABSENT) & (True if crop.valid is None else crop.valid))
        rows = rows[:: len(rows) // 50_000 + 1 | 1]
        marginals, wanted = held_out(index), labels.ravel()[rows]
        upsampled = (up(marginals, guide, patch.integrals.valid, channels.step) for up in options)
        at_rows = (own.reshape(labels.size, -1)[rows] for own in upsampled)
        return [mean_log_loss(own, wanted, np.ones(len(rows))) for own in at_rows]

    order = run.rng.permutation(len(data.patches))
    sizes = np.cumsum([data.patches[i].labels.size * channels.step.prod() for i in order])
    chosen = order[: np.searchsorted(sizes, SCORED_CELLS) + 1].tolist()
    return options[np.sum(run.threads.map(losses, chosen), axis=0).argmin()]
