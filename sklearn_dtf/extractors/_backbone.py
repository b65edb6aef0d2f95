"""Load a network once per process: DINOv2 to run in NumPy, any other to run in PyTorch."""

import json
import os
import threading
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ._dinov2 import Dinov2, Weights, is_plain_dinov2
from ._model_files import CONFIG, PROCESSOR, WEIGHTS, missing_extra, model_file, unavailable
from ._patch_network import Network
from ._torch_network import TorchNetwork

DEFAULT_MODEL = "facebook/dinov2-small"
DEFAULT_REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
DEFAULT_FINGERPRINT = "c323e901ac246eccfbbb9e63feb2c7b88b1ba8c9d6f8f4d9d19e800a94015ccd"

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
        raise unavailable(name, f"it has no {CONFIG}.")
    # The hub's cache keeps a file in a folder that is named after its commit.
    revision = None if os.path.isdir(name) else config_file.parent.name
    config = _read_settings(name, config_file)
    weights_file = model_file(name, revision, WEIGHTS) if is_plain_dinov2(config) else None
    if weights_file is None:
        return TorchNetwork(name, revision)
    processor_file = model_file(name, revision, PROCESSOR)
    processor = {} if processor_file is None else _read_settings(name, processor_file)
    try:
        network = Dinov2(name, revision, config, processor, _read_weights(name, weights_file))
    except (KeyError, ValueError) as error:
        raise _damaged(name, weights_file, f"it does not go with {CONFIG}: {error}") from error
    if revision == DEFAULT_REVISION and network.fingerprint != DEFAULT_FINGERPRINT:
        raise _damaged(name, weights_file, "its weights are not the published ones")
    return network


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
        raise missing_extra(name, "safetensors", "pretrained") from error
    try:
        return {key: part.astype(np.float32, copy=False) for key, part in load_file(file).items()}
    except SafetensorError as error:
        raise _damaged(name, file, error) from error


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
