"""Which of the input channels a field's splits depend on."""

import numpy as np
from numpy.typing import NDArray

from .._features.split_tests import MAP_INDEX
from .fitted_field import Field


def channel_importances(field: Field, n_channels: int) -> NDArray[np.float64]:
    """Return each channel's share of the gain; a feature map's goes to the channels that it mixes.

    Position and an extractor's features belong to no channel, and are left out.
    """
    featurizer, channels = field.featurizer, field.featurizer.channels
    forests = [
        *(unary.forest for unary in field.unaries if unary.n_trees),
        *(k.tree for k in field.factor_types),
    ]
    gains = sum(
        (forest.gain_by_map(featurizer.n_maps) for forest in forests),
        np.zeros(featurizer.n_maps),
    )
    # The heads count as much as the trees, each by the slopes of its outputs.
    heads = [unary.head for unary in field.unaries if unary.head]
    gains /= gains.sum() or 1
    for head in heads:
        slopes = np.bincount(head.tests[:, MAP_INDEX], head.slopes(), featurizer.n_maps)
        gains += slopes / (slopes.sum() or 1) / len(heads)
    squares = np.square(channels.mixing, dtype=np.float64)
    importances, n_image_channels = np.zeros(n_channels), len(channels.center)
    for gain, (kind, origin, _) in zip(gains, channels.names, strict=False):
        if kind == "channel":
            importances[origin] += gain
        elif kind != "position":
            importances[:n_image_channels] += gain * squares[origin] / squares[origin].sum()
    if n_channels > n_image_channels:
        # Precomputed probabilities. Of two classes one is shown, and stands for both.
        shown = field.n_classes if field.n_classes > 2 else 1
        by_class = gains[featurizer.first_context :].reshape(-1, shown).sum(axis=0)
        kept = min(np.prod([unary.keep for unary in field.unaries]), 1)
        importances[n_image_channels:] = (by_class * shown + kept) / field.n_classes
    return importances / (importances.sum() or 1)
