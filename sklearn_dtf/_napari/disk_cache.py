"""The widget's cache of features and fitted fields, which outlives the process.

It lies in the user's cache folder and never in a project, so nothing in it comes from someone
else. Each entry is a zip archive, whose checksum reveals a damaged or half-written file.
"""

import os
import pickle
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from .._utils.array_cache import key_of

MAX_BYTES = 2**31
LIBRARIES = ("numpy", "scipy", "scikit-learn", "scikit-image")


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "sklearn-dtf").expanduser()


def remembered(key: str, compute: Callable[[], Any]) -> Any:
    """Return what ``compute`` gives. Without a usable folder, it is computed each time."""
    path = cache_folder() / f"{key_of(key, _code_key())}.zip"
    # A damaged archive fails with many types of exception.
    with suppress(Exception), zipfile.ZipFile(path) as archive:
        path.touch()
        return pickle.loads(archive.read("value"))
    value = compute()
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("value", pickle.dumps(value))
        _delete_oldest(path.parent)
    return value


def _delete_oldest(folder: Path) -> None:
    stats, n_bytes = {path: path.stat() for path in folder.glob("*.zip")}, 0
    for path in sorted(stats, key=lambda path: stats[path].st_mtime_ns, reverse=True):
        n_bytes += stats[path].st_size
        if n_bytes > MAX_BYTES:
            path.unlink()


@cache
def _code_key() -> str:
    """Return a key that changes with this package's files, and with the libraries' versions."""
    files = Path(__file__).parents[1].rglob("*")
    code = sorted(path for path in files if path.suffix in (".py", ".so", ".pyd"))
    return key_of([(path, path.stat().st_mtime_ns) for path in code], *map(version, LIBRARIES))
