"""Load a network and run it on one window: the only code that imports torch."""

import inspect
import os
import threading
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
CONVOLUTIONAL_STRIDE = 32

_loading = threading.Lock()


class Network:
    """A frozen vision model of the ``transformers`` library, which gives one vector per patch."""

    def __init__(self, name: str) -> None:
        try:
            import torch  # noqa: F401
            from transformers import AutoModel, ImageProcessingMixin
        except ImportError as error:
            raise ImportError(
                "PretrainedExtractor needs torch and transformers. Install sklearn-dtf with the "
                'extra "network": pip install ".[network]" in its source folder.'
            ) from error
        try:
            self._model = AutoModel.from_pretrained(name, trust_remote_code=False).float().eval()
        except (OSError, ValueError) as error:
            raise OSError(
                f"Could not load the model {name!r}. Expected the name of a model on the Hugging "
                "Face hub, which is downloaded on first use, or a folder that holds one. Without "
                "a connection, fetch it elsewhere with `hf download NAME --local-dir FOLDER` and "
                f"pass that folder as model. The cause: {error}"
            ) from error
        try:
            settings, _ = ImageProcessingMixin.get_image_processor_dict(name)
        except OSError:
            settings = {}
        self._mean = np.array(settings.get("image_mean", IMAGENET_MEAN), dtype=np.float32)
        self._std = np.array(settings.get("image_std", IMAGENET_STD), dtype=np.float32)
        self._name = name
        self._process = os.getpid()
        self.patch: int = getattr(self._model.config, "patch_size", CONVOLUTIONAL_STRIDE)
        if self._model.main_input_name != "pixel_values" or not isinstance(self.patch, int):
            raise self._unsuitable()
        option = "interpolate_pos_encoding"
        has_option = option in inspect.signature(self._model.forward).parameters
        self._options = {option: True} if has_option else {}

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
        """Map ``(gh * patch, gw * patch, 3)`` colours from 0 to 1 to ``(gh, gw, d)`` features."""
        import torch

        rows, columns = (side // self.patch for side in colours.shape[:2])
        batch = torch.from_numpy((colours - self._mean) / self._std).permute(2, 0, 1)[None]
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


_load = lru_cache(maxsize=2)(Network)


def load_network(name: str) -> Network:
    """Return the network, loaded once per process however many extractors and threads ask."""
    with _loading:
        return _load(name)
