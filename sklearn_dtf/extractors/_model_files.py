"""Find a model's files: in a folder, in the Hugging Face cache, or else on the hub."""

import os
from pathlib import Path

CONFIG, PROCESSOR, WEIGHTS = "config.json", "preprocessor_config.json", "model.safetensors"


def model_file(name: str, revision: str | None, file: str) -> Path | None:
    """Return the path of a file, or None if the model has none. A cached one needs no network."""
    if os.path.isdir(name):
        return Path(name, file) if Path(name, file).is_file() else None
    try:
        from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache
        from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError
    except ImportError as error:
        raise missing_extra(name, "huggingface_hub", "pretrained") from error
    try:
        found = try_to_load_from_cache(name, file, revision=revision)
        found = found or hf_hub_download(name, file, revision=revision)
    except LocalEntryNotFoundError as error:
        if revision is None:
            raise unavailable(name, error) from error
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
        raise unavailable(name, error) from error
    # Anything but a path is the cache's note that the hub has no such file.
    return Path(found) if isinstance(found, str) else None


def unavailable(name: str, cause: object) -> OSError:
    """Return the error for a model that cannot be found or read."""
    return OSError(
        f"Could not load the model {name!r}. Expected the name of a model on the Hugging Face "
        "hub, which is downloaded on first use, or a folder that holds one. Without a connection, "
        "copy its files into a folder and give that to PretrainedExtractor. "
        f"The cause: {cause}"
    )


def missing_extra(name: str, packages: str, extra: str) -> ImportError:
    """Return the error for a model that needs packages which are not installed."""
    return ImportError(
        f'The network {name!r} needs {packages}. Install sklearn-dtf with the extra "{extra}": '
        f'pip install ".[{extra}]" in its source folder.'
    )
