"""Load a network once per process: DINOv2 to run in NumPy, any other to run in PyTorch.

Its files are in a folder, in the Hugging Face cache, or else on the hub.
"""

import json
import os
import threading
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ._dinov2 import Dinov2, Weights, is_plain_dinov2
from ._patch_network import Network
from ._torch_network import TorchNetwork

DEFAULT_MODEL = "facebook/dinov2-small"
DEFAULT_REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
DEFAULT_FINGERPRINT = "c323e901ac246eccfbbb9e63feb2c7b88b1ba8c9d6f8f4d9d19e800a94015ccd"
CONFIG, PROCESSOR, WEIGHTS = "config.json", "preprocessor_config.json", "model.safetensors"

_loading = threading.Lock()


def load_network(name: str, revision: str | None = None) -> Network:
    """Return the network, loaded once per process, and again if the files of its folder change."""
    if name == DEFAULT_MODEL:
        revision = revision or DEFAULT_REVISION
    stats = {file: file.stat() for file in Path(name).glob("*") if file.is_file()}
    files = frozenset((file, stat.st_size, stat.st_mtime_ns) for file, stat in stats.items())
    with _loading:
        return _load(name, revision, files)


@lru_cache(maxsize=2)
def _load(name: str, revision: str | None, files: frozenset[Any]) -> Network:
    config_file = model_file(name, revision, CONFIG)
    if config_file is None:
        raise _unavailable(name, f"it has no {CONFIG}.")
    # The hub's cache keeps a file in a folder that is named after its commit.
    revision = None if os.path.isdir(name) else config_file.parent.name
    config = _read_settings(name, config_file)
    weights_file = model_file(name, revision, WEIGHTS) if is_plain_dinov2(config) else None
    if weights_file is None:
        return _load_with_torch(name, revision)
    processor_file = model_file(name, revision, PROCESSOR)
    processor = {} if processor_file is None else _read_settings(name, processor_file)
    try:
        network = Dinov2(name, revision, config, processor, _read_weights(name, weights_file))
    except (KeyError, ValueError) as error:
        raise _damaged(name, weights_file, f"it does not go with {CONFIG}: {error}") from error
    if revision == DEFAULT_REVISION and network.fingerprint != DEFAULT_FINGERPRINT:
        raise _damaged(name, weights_file, "its weights are not the published ones")
    return network


def _load_with_torch(name: str, revision: str | None) -> TorchNetwork:
    try:
        import torch  # noqa: F401
        from transformers import AutoModel, ImageProcessingMixin
    except ImportError as error:
        raise _missing_extra(name, "torch and transformers", "network") from error
    try:
        model, report = AutoModel.from_pretrained(
            name,
            revision=revision,
            trust_remote_code=False,
            weights_only=True,  # Of a model that has no safetensors file, read only tensors.
            output_loading_info=True,
        )
    except (OSError, ValueError) as error:
        raise _unavailable(name, error) from error
    try:
        processor, _ = ImageProcessingMixin.get_image_processor_dict(name, revision=revision)
    except OSError:
        processor = {}
    return TorchNetwork(name, revision, model, report["missing_keys"], processor)


def model_file(name: str, revision: str | None, file: str) -> Path | None:
    """Return the path of a file, or None if the model has none. A cached one needs no network."""
    if os.path.isdir(name):
        return Path(name, file) if Path(name, file).is_file() else None
    try:
        from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache
        from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError
    except ImportError as error:
        raise _missing_extra(name, "huggingface_hub", "pretrained") from error
    try:
        found = try_to_load_from_cache(name, file, revision=revision)
        found = found or hf_hub_download(name, file, revision=revision)
    except LocalEntryNotFoundError as error:
        if revision is None:
            raise _unavailable(name, error) from error
        folder = Path(constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}", "snapshots")
        raise OSError(
            f"Could not load the model {name!r}: it is not on this computer yet, and the hub "
            f"cannot be reached. Connect once, or fetch {CONFIG}, {PROCESSOR} and {WEIGHTS} "
            f"elsewhere from {constants.ENDPOINT}/{name}/tree/{revision} and put them into "
            f"{folder / revision}."
        ) from error
    except EntryNotFoundError:
        return None
    except Exception as error:  # The hub's client lets the errors of its HTTP library through.
        raise _unavailable(name, error) from error
    # Anything but a path is the cache's note that the hub has no such file.
    return Path(found) if isinstance(found, str) else None


def _read_settings(name: str, file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (TypeError, ValueError) as error:
        raise _damaged(name, file, error) from error


def _read_weights(name: str, file: Path) -> Weights:
    try:
        from safetensors import SafetensorError
        from safetensors.numpy import load_file
    except ImportError as error:
        raise _missing_extra(name, "safetensors", "pretrained") from error
    try:
        return {key: part.astype(np.float32, copy=False) for key, part in load_file(file).items()}
    except SafetensorError as error:
        raise _damaged(name, file, error) from error


def _unavailable(name: str, cause: object) -> OSError:
    """Return the error for a model that cannot be found or read."""
    return OSError(
        f"Could not load the model {name!r}. Expected the name of a model on the Hugging Face "
        "hub, which is downloaded on first use, or a folder that holds one. Without a connection, "
        "copy its files into a folder and give that to PretrainedExtractor. "
        f"The cause: {cause}"
    )


def _missing_extra(name: str, packages: str, extra: str) -> ImportError:
    """Return the error for a model that needs packages which are not installed."""
    return ImportError(
        f'The network {name!r} needs {packages}. Install sklearn-dtf with the extra "{extra}": '
        f'pip install ".[{extra}]" in its source folder.'
    )


def _damaged(name: str, file: Path, cause: object) -> OSError:
    return OSError(
        f"Could not load the model {name!r}: its {file.name} is damaged ({cause}). Delete "
        f"{file.resolve()}, and fetch it again."
    )


def _renew_lock() -> None:
    """Replace the lock, which a thread that did not survive a fork may hold."""
    global _loading
    _loading = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)
