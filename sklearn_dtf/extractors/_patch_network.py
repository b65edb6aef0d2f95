"""What every network offers, whichever library runs it."""

import hashlib
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

Normalization = list[list[float]]
"""The mean and the deviation of each colour, for colours from 0 to 1."""

IMAGENET = [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]
CENTRED = [[0.5, 0.5, 0.5], [0.5, 0.5, 0.5]]
CENTRED_TYPES = ("vit", "beit", "siglip_vision_model")
"""The architectures whose original models take colours from -1 to 1."""


@dataclass(eq=False)
class Network(ABC):
    """A frozen vision model, which gives one vector per patch. Threads may share it."""

    name: str
    revision: str | None
    """The commit on the hub; a folder has none."""
    fingerprint: str
    model_type: str
    processor: dict[str, Any]
    """The settings of the model's image processor, if its files have any."""
    patch: int
    n_blocks: int
    """The greatest depth that features can be taken at; 1 for a convolutional network."""

    def normalization(self, default: Normalization | None) -> Normalization:
        """Return what the model's image processor does, else what is usual for its kind.

        ``default`` is for extractors saved in format 1, which read only the processor's mean and
        deviation, and took ``default`` without them.
        """
        settings = {key: value for key, value in self.processor.items() if value is not None}
        centred = self.model_type in CENTRED_TYPES
        usual = default or (CENTRED if centred else IMAGENET)
        mean, deviation = settings.get("image_mean", usual[0]), settings.get("image_std", usual[1])
        if default is not None:
            return [mean, deviation]
        if not settings.get("do_normalize", True):
            mean, deviation = 0, 1
        elif centred and "image_mean" not in settings:
            warnings.warn(
                f"{self.name!r} has no preprocessor_config.json that gives its normalisation, "
                "so it is shown colours from -1 to 1, like the original ViT. If it was trained "
                "otherwise, call save_pretrained on its image processor too.",
                stacklevel=2,
            )
        mean, deviation = np.full(3, mean, float), np.full(3, deviation, float)
        white = 255
        if settings.get("do_rescale", True):
            white *= settings.get("rescale_factor", 1 / 255)
            mean += settings.get("rescale_offset", False)
        if settings.get("include_top"):  # EfficientNet's processor then divides once more.
            deviation *= settings.get("image_std", usual[1])
        return [(mean / white).tolist(), (deviation / white).tolist()]

    def __call__(
        self, colours: NDArray[np.float32], depths: Sequence[int] | None = None, n_threads: int = 1
    ) -> NDArray[np.float32]:
        """Map ``(rows * patch, columns * patch, 3)`` normalised colours to their patches' features.

        The result is ``(rows, columns, len(depths) * width)``: the tokens after each of the blocks
        ``depths``, counted from 1, through the model's final layer norm. ``None`` is the last
        block. ``n_threads`` does not change the result.
        """
        chosen = self.check_depths(depths)
        tokens = self._tokens(np.asarray(colours, np.float32), set(chosen), n_threads)
        return np.concatenate([tokens[depth] for depth in chosen], axis=2)

    def check_depths(self, depths: Any) -> tuple[int, ...]:
        """Return the blocks that ``depths`` names, or raise a ValueError."""
        if depths is None:
            return (self.n_blocks,)
        chosen = list(depths) if np.iterable(depths) else []
        if not chosen or not all(
            isinstance(depth, Integral) and 1 <= int(depth) <= self.n_blocks for depth in chosen
        ):
            raise ValueError(
                f"depths must be None or a list of blocks of {self.name!r}, from 1 to "
                f"{self.n_blocks}; got {depths!r}."
            )
        return tuple(map(int, chosen))

    @abstractmethod
    def _tokens(
        self, colours: NDArray[np.float32], depths: set[int], n_threads: int
    ) -> dict[int, NDArray[np.float32]]:
        """Return the ``(rows, columns, width)`` features at each depth."""


def fingerprint(weights: Iterable[NDArray[np.float32]]) -> str:
    """Hash the weights, without their names or order, which depend on who loads them."""
    digests = sorted(hashlib.sha256(np.ascontiguousarray(part).data).digest() for part in weights)
    return hashlib.sha256(b"".join(digests)).hexdigest()
