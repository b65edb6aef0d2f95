"""A frozen network's patch features for an image of any size."""

import math
import os
from contextlib import suppress
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator

from ._backbone import load_network
from ._colours import to_colours
from ._patch_network import IMAGENET, Network

# Attention is quadratic in the patches of one pass, so larger images are cut into windows.
WINDOW = 52
OVERLAP = 12
AUTO_PATCHES = 900
AUTO_MAX_SCALE = 2.0


class PretrainedExtractor(BaseEstimator):
    """The patch features of a frozen, pretrained network.

    Call it on one image, or pass it as the ``extractor`` of
    :class:`~sklearn_dtf.ImageFeatures`. It needs the extra ``network``. The weights are loaded
    at the first call, once per process. The extractor then records their revision, fingerprint
    and normalisation, and refuses other weights under the same ``model``; a saved one holds this
    record, not the weights. A clone has no record.

    Parameters
    ----------
    model : str or path, default="facebook/dinov2-small"
        The name of a model on the Hugging Face hub, or a folder that holds one: a plain vision
        transformer, such as DINOv2 or ViT, or a ResNet.
    scale : float or "auto", default="auto"
        How much to enlarge the image before the network sees it. The number of cells, and the
        time, grow at least with its square. ``"auto"`` enlarges a small image to about 900
        patches, at most twofold, and leaves a large one as it is.
    bands : int, three ints or None, default=None
        The channel to show the network as grey, or those to show as red, green and blue. By
        default it sees the first three of four channels, and of more than four the means of
        their first, middle and last third.
    value_range : (float, float) or "auto", default="auto"
        The values of black and white. ``"auto"`` is 0 and 255 for ``uint8``, and 0 and 1 for
        an image that lies between them and spans at least 0.1. Any other image is stretched,
        band by band, between its own percentiles 0.1 and 99.9.

    Examples
    --------
    >>> from sklearn_dtf.datasets import make_shapes
    >>> from sklearn_dtf.extractors import PretrainedExtractor
    >>> X, y = make_shapes(1, shape=(70, 98), random_state=0)
    >>> PretrainedExtractor()(X[0]).shape
    (10, 14, 384)
    """

    _record: dict[str, Any] | None = None

    def __init__(
        self,
        model: str | os.PathLike[str] = "facebook/dinov2-small",
        *,
        scale: float | str = "auto",
        bands: Any = None,
        value_range: tuple[float, float] | str = "auto",
    ) -> None:
        self.model = model
        self.scale = scale
        self.bands = bands
        self.value_range = value_range

    def __call__(self, image: ArrayLike) -> NDArray[np.float32]:
        """Compute the feature map of one image.

        Parameters
        ----------
        image : array-like of shape (height, width) or (height, width, n_channels)
            An image of any size and numeric type.

        Returns
        -------
        ndarray of shape (n_rows, n_columns, n_features), float32
            One vector per cell of an even grid that covers exactly the image.
        """
        colours = to_colours(image, self.bands, self.value_range)
        record = self._record_weights()
        network = self._recorded_network(record)
        mean, deviation = (np.array(own, np.float32) for own in record["normalization"])
        patch = network.patch
        grid = self._grid(colours.shape[0] / patch, colours.shape[1] / patch)
        colours = network.resize(colours, grid)
        features = None
        for (rows, down), (columns, across) in product(*map(_windows, grid)):
            pixels = (slice(cells.start * patch, cells.stop * patch) for cells in (rows, columns))
            part = network((colours[tuple(pixels)] - mean) / deviation)
            if features is None:
                features = np.zeros((*grid, part.shape[2]), dtype=np.float32)
            features[rows, columns] += np.outer(down, across)[..., None] * part
        assert features is not None
        return features

    def _record_weights(self) -> dict[str, Any]:
        """Return the record of the weights of ``model``, which is made the first time."""
        if not isinstance(self.model, str | os.PathLike):
            raise ValueError(
                f"model must be a name on the Hugging Face hub or a folder, got a "
                f"{type(self.model).__name__}. Write a loaded network and its image processor to a "
                "folder with their save_pretrained, or pass your own function as the extractor."
            )
        name = os.fspath(self.model)
        record = self._record if self._record and self._record["model"] == name else {}
        if "fingerprint" not in record:
            network = load_network(os.path.expanduser(name))
            record = self._record = {
                "model": name,
                "revision": network.revision,
                "fingerprint": network.fingerprint,
                "normalization": network.normalization(record.get("normalization")),
            }
        return record

    def _recorded_network(self, record: dict[str, Any]) -> Network:
        name, revision = os.path.expanduser(self.model), record["revision"]
        network = load_network(name)
        if network.fingerprint != record["fingerprint"] and revision is not None:
            with suppress(OSError):  # The hub has moved on, but keeps its history.
                network = load_network(name, revision)
        if network.fingerprint != record["fingerprint"]:
            source = "" if revision is None else f", from revision {revision}"
            raise ValueError(
                f"The weights of {name!r} have changed: their fingerprint is "
                f"{network.fingerprint[:12]}, but this extractor was first used with "
                f"{record['fingerprint'][:12]}{source}. Restore those weights, or fit a clone of "
                "the model on the new ones."
            )
        return network

    def __getstate__(self) -> dict[str, Any]:
        return {"_record": None, **super().__getstate__()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Format 1 has no record, and took ImageNet's normalisation wherever the files gave none.
        earlier = {"model": str(state["model"]), "normalization": IMAGENET}
        self.__dict__.update({"_record": earlier} | state)
        self.__dict__.pop("_sklearn_version", None)

    def _grid(self, height: float, width: float) -> tuple[int, int]:
        """Return the numbers of cells for an image whose sides are given in patches."""
        if isinstance(self.scale, str) and self.scale == "auto":
            scale = min(max(math.sqrt(AUTO_PATCHES / (height * width)), 1), AUTO_MAX_SCALE)
        elif isinstance(self.scale, Real) and 0 < float(self.scale) < math.inf:
            scale = float(self.scale)
        else:
            raise ValueError(f"scale must be 'auto' or a positive number, got {self.scale!r}.")
        return max(round(height * scale), 1), max(round(width * scale), 1)


def _windows(length: int) -> list[tuple[slice, NDArray[np.float32]]]:
    """Cover an axis with equal windows, whose weights fade into each other and sum to one."""
    count = max(math.ceil((length - OVERLAP) / (WINDOW - OVERLAP)), 1)
    size = math.ceil((length + (count - 1) * OVERLAP) / count)
    starts = np.linspace(0, length - size, count).round().astype(int)
    windows = [slice(start, start + size) for start in starts]
    tent = np.minimum(np.arange(size), np.arange(size)[::-1]).astype(np.float32) + 1
    total = np.zeros(length, dtype=np.float32)
    for window in windows:
        total[window] += tent
    return [(window, tent / total[window]) for window in windows]
