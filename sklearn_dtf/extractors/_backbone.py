"""Load a network and run it on one window: the only code that imports torch."""

import hashlib
import inspect
import os
import threading
import warnings
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Normalization = list[list[float]]
"""The mean and the deviation of each colour."""

IMAGENET = [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]
CENTRED = [[0.5, 0.5, 0.5], [0.5, 0.5, 0.5]]
CENTRED_TYPES = ("vit", "beit", "siglip_vision_model")
"""The architectures whose original models take colours from -1 to 1."""
CONVOLUTIONAL_STRIDE = 32

_loading = threading.Lock()


class Network:
    """A frozen vision model of the ``transformers`` library, which gives one vector per patch."""

    def __init__(self, name: str, revision: str | None) -> None:
        try:
            import torch  # noqa: F401
            from transformers import AutoModel, ImageProcessingMixin
            from transformers.utils import cached_file
        except ImportError as error:
            raise ImportError(
                "PretrainedExtractor needs torch and transformers. Install sklearn-dtf with the "
                'extra "network": pip install ".[network]" in its source folder.'
            ) from error
        try:
            model, report = AutoModel.from_pretrained(
                name, revision=revision, trust_remote_code=False, output_loading_info=True
            )
            config = cached_file(name, "config.json", revision=revision)
        except (OSError, ValueError) as error:
            raise OSError(
                f"Could not load the model {name!r}. Expected the name of a model on the Hugging "
                "Face hub, which is downloaded on first use, or a folder that holds one. Without "
                "a connection, fetch it elsewhere with `hf download NAME --local-dir FOLDER` and "
                f"pass that folder as model. The cause: {error}"
            ) from error
        self._model = model.float().eval()
        # The hub's cache keeps a file in a folder that is named after its commit.
        self.revision = None if os.path.isdir(name) else Path(config).parent.name
        self.fingerprint = _fingerprint(self._model.state_dict(), set(report["missing_keys"]))
        try:
            settings, _ = ImageProcessingMixin.get_image_processor_dict(name, revision=revision)
        except OSError:
            settings = {}
        self._settings = settings
        self._name = name
        self._process = os.getpid()
        self.patch: int = getattr(self._model.config, "patch_size", CONVOLUTIONAL_STRIDE)
        if self._model.main_input_name != "pixel_values" or not isinstance(self.patch, int):
            raise self._unsuitable()
        option = "interpolate_pos_encoding"
        has_option = option in inspect.signature(self._model.forward).parameters
        self._options = {option: True} if has_option else {}

    def normalization(self, default: Normalization | None) -> Normalization:
        """Return what the model's files say, else ``default``, else what is usual for its kind."""
        if default is None:
            centred = self._model.config.model_type in CENTRED_TYPES
            default = CENTRED if centred else IMAGENET
            if centred and "image_mean" not in self._settings:
                warnings.warn(
                    f"{self._name!r} has no preprocessor_config.json that gives its normalisation, "
                    "so it is shown colours from -1 to 1, like the original ViT. If it was trained "
                    "otherwise, call save_pretrained on its image processor too.",
                    stacklevel=2,
                )
        keys = ("image_mean", "image_std")
        return [self._settings.get(key, own) for key, own in zip(keys, default, strict=True)]

    def resize(self, colours: NDArray[np.float32], grid: tuple[int, int]) -> NDArray[np.float32]:
        """Resample ``(h, w, 3)`` colours so that ``grid`` patches cover them exactly."""
        import torch

        if os.getpid() != self._process:
            # The OpenMP threads of the parent do not exist after a fork; torch would wait for them.
            torch.set_num_threads(1)
        batch = torch.from_numpy(colours).permute(2, 0, 1)[None]
        size = [cells * self.patch for cells in grid]
        resized = torch.nn.functional.interpolate(batch, size, mode="bicubic", antialias=True)
        return resized[0].permute(1, 2, 0).numpy()

    def __call__(self, colours: NDArray[np.float32]) -> NDArray[np.float32]:
        """Map ``(gh * patch, gw * patch, 3)`` normalised colours to ``(gh, gw, d)`` features."""
        import torch

        rows, columns = (side // self.patch for side in colours.shape[:2])
        batch = torch.from_numpy(colours).permute(2, 0, 1)[None]
        with torch.inference_mode():
            hidden = self._model(pixel_values=batch, **self._options).last_hidden_state[0].numpy()
        if hidden.shape[1:] == (rows, columns):
            return hidden.transpose(1, 2, 0)
        if hidden.ndim != 2 or len(hidden) < rows * columns:
            raise self._unsuitable()
        # The class token and any registers come before the patches.
        return hidden[-rows * columns :].reshape(rows, columns, -1)

    def _unsuitable(self) -> ValueError:
        return ValueError(
            f"The model {self._name!r} is a {type(self._model).__name__}, which does not give one "
            "vector per image patch. Expected a plain vision transformer (DINOv2, ViT) or a "
            "ResNet. For any other network, pass your own function as the extractor."
        )


def _fingerprint(tensors: dict[str, Any], missing: set[str]) -> str:
    """Hash the weights, without their names, which change between releases of transformers.

    Those that the files lack, such as a ViT's unused pooler, are drawn at random and left out.
    """
    digests = sorted(
        hashlib.sha256(tensor.contiguous().numpy()).digest()
        for key, tensor in tensors.items()
        if key not in missing and tensor.is_floating_point()
    )
    return hashlib.sha256(b"".join(digests)).hexdigest()


@lru_cache(maxsize=2)
def _load(name: str, revision: str | None, files: frozenset[Any]) -> Network:
    return Network(name, revision)


def load_network(name: str, revision: str | None = None) -> Network:
    """Return the network, loaded once per process, and again if the files of its folder change."""
    stats = {file: file.stat() for file in Path(name).glob("*") if file.is_file()}
    files = frozenset((file, own.st_size, own.st_mtime_ns) for file, own in stats.items())
    with _loading:
        return _load(name, revision, files)
