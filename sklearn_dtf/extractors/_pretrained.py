"""A frozen network's patch features for an image of any size."""

import math
import os
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator

from .._features.image_features import relative_spacing
from ._backbone import DEFAULT_MODEL, load_network
from ._colours import as_image, black_and_white, choose_bands
from ._patch_grid import WindowReader
from ._patch_network import IMAGENET, Network

DEPTHS = (3, 6, 9, 12)
"""The blocks of ``features="pretrained"``."""
WINDOW, OVERLAP = 40, 8
"""In patches. Attention is quadratic in those of one pass, so larger images are cut up."""
AUTO_PATCHES = 900
AUTO_MAX_SCALE = 2.0


class PretrainedExtractor(BaseEstimator):
    """The patch features of a frozen, pretrained network.

    Call it on one image, or pass it as the ``extractor`` of :class:`~sklearn_dtf.ImageFeatures`.
    DINOv2 needs the extra ``pretrained``, and other models the extra ``network``. The weights
    are loaded at the first call, once per process. The extractor then records their revision,
    fingerprint and normalisation, and refuses other weights under the same ``model``; a saved
    one holds this record, not the weights. A clone has no record.

    An estimator settles what is ``"auto"`` once, in ``fit``, for all images; its ``features_``
    has the values. It shows a volume slice by slice.

    Parameters
    ----------
    model : str or path, default="facebook/dinov2-small"
        The name of a model on the Hugging Face hub, or a folder that holds one: a plain vision
        transformer, such as DINOv2 or ViT, or a ResNet.
    scale : float or "auto", default="auto"
        How much to enlarge the image before the network sees it. The number of cells, and the
        time, grow at least with its square. ``"auto"`` enlarges a small image to about 900
        patches, at most twofold (in an estimator, threefold), and leaves a large one as it is.
    depths : sequence of int, default=None
        The blocks of a transformer after which features are taken, counted from 1. They are
        joined along the last axis. ``None`` is the last block.
    spacing : sequence of float, default=None
        A pixel's size along each spatial axis, so that the network sees true proportions. In an
        estimator the default is that of ``ImageFeatures``.
    bands : int, three ints or None, default=None
        The channel to show the network as grey, or those to show as red, green and blue. By
        default it sees the first three of four channels, and of more than four the means of
        their first, middle and last third.
    value_range : (float, float) or "auto", default="auto"
        The values of black and white, or of each in every band. ``"auto"`` is 0 and 255 for
        ``uint8``, and 0 and 1 for an image that lies between them and spans at least 0.1. Any
        other image is stretched, band by band, between its own percentiles 0.1 and 99.9. An
        estimator takes those percentiles of its training images, whatever their type.

    Attributes
    ----------
    revision_ : str or None
        The commit of the weights on the hub, once they have been used; ``None`` for a folder.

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
        model: str | os.PathLike[str] = DEFAULT_MODEL,
        *,
        scale: float | str = "auto",
        depths: Any = None,
        spacing: Any = None,
        bands: Any = None,
        value_range: Any = "auto",
    ) -> None:
        self.model = model
        self.scale = scale
        self.depths = depths
        self.spacing = spacing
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
        pixels = as_image(image)
        levels = black_and_white(choose_bands(pixels, self.bands), self.value_range)
        reader, shape = self._reader(levels, np.float32), pixels.shape[:2]
        sides = shape * relative_spacing(self.spacing, 2)[1:] / reader.network.patch
        n_patches = np.round(sides * self._zoom(sides, AUTO_MAX_SCALE)).clip(1)
        spans = [
            reader.spans(n_pixels, int(count), slice(0, n_pixels), slice(0, n_pixels))
            for n_pixels, count in zip(shape, n_patches, strict=True)
        ]
        return reader.blended(pixels, None, (0, 0), spans)

    @property
    def revision_(self) -> str | None:
        if not self._record or "revision" not in self._record:
            raise AttributeError("revision_ is known once the extractor has been used.")
        return self._record["revision"]

    def _reader(self, levels: NDArray[np.float64], dtype: Any, **options: Any) -> WindowReader:
        record, network = self._record_weights(), self._network()
        window, overlap = record["windows"]
        return WindowReader(
            network,
            record["normalization"],
            window,
            overlap,
            network.check_depths(self.depths),
            self.bands,
            levels,
            dtype,
            **options,
        )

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
                "windows": record.get("windows", [WINDOW, OVERLAP]),
            }
        return record

    def _network(self) -> Network:
        """Return the network that has the recorded weights."""
        record = self._record_weights()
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
        state = {"_record": earlier, "depths": None, "spacing": None} | state
        # Formats 1 and 2 have no windows in the record.
        state["_record"] = state["_record"] and {"windows": [52, 12]} | state["_record"]
        self.__dict__.update(state)
        self.__dict__.pop("_sklearn_version", None)

    def _zoom(self, sides: NDArray[np.float64], most: float) -> float:
        """Return how much to enlarge an image whose sides are given in patches."""
        if isinstance(self.scale, str) and self.scale == "auto":
            return min(max(math.sqrt(AUTO_PATCHES / sides.prod()), 1), most)
        if isinstance(self.scale, Real) and 0 < float(self.scale) < math.inf:
            return float(self.scale)
        raise ValueError(f"scale must be 'auto' or a positive number, got {self.scale!r}.")
