"""From an estimator's ``features`` to what ``fit`` makes of them, and to their source of maps."""

import copy
from collections.abc import Sequence
from typing import Any

from ._features.image_features import ImageFeatures, cached_extractor, check_features
from ._features.map_source import FunctionSource, MapSource
from ._images.images import Images
from .extractors._network_source import NetworkSettings, NetworkSource
from .extractors._pretrained import DEPTHS, PretrainedExtractor

N_IMAGES = 16
"""The network's zoom and levels are measured on at most so many."""


def given_features(features: Any) -> ImageFeatures:
    """Return the parameter ``features`` as a checked object."""
    if isinstance(features, str) and features == "pretrained":
        return ImageFeatures(extractor=PretrainedExtractor(depths=DEPTHS))
    return check_features(features)


def new_source(
    features: ImageFeatures, images: Images, labelled: Sequence[int], ndim: int, normalize: bool
) -> MapSource | None:
    """Return the source of a fit's maps. A pretrained network is set up for images like these."""
    if type(features.extractor) is not PretrainedExtractor:
        return map_source(features, None) if ndim else None
    if ndim < 2:
        raise ValueError(
            f"A pretrained network takes images or volumes, but X is a {('table', 'chain')[ndim]}. "
            "Leave features at None."
        )
    some = [images[index] for index in labelled[:: len(labelled) // N_IMAGES + 1]]
    network = NetworkSettings.choose(features.extractor, some, features.spacing, normalize)
    return map_source(features, network)


def fitted_features(given: ImageFeatures, network: NetworkSettings | None) -> ImageFeatures:
    """Return the features with the network's settings.

    The weights are looked for where the given extractor says, so that a folder may be moved.
    """
    features = copy.copy(given)
    if network is not None:
        network.check()
        named = given.extractor if isinstance(given.extractor, PretrainedExtractor) else network
        features.extractor = network.extractor(named.model)
    return features


def map_source(given: ImageFeatures, network: NetworkSettings | None) -> MapSource | None:
    if network is not None:
        extractor = fitted_features(given, network).extractor
        assert isinstance(extractor, PretrainedExtractor)
        return NetworkSource(network, extractor, given.memory)
    extractor = cached_extractor(given)
    return None if extractor is None else FunctionSource(extractor)
