"""What a batch remembers in its output folder: which files it wrote, and from what.

So a second run can tell what is missing or out of date, and replaces no file but its own. Each
image has a file of two lines of JSON: its manifest, and the details that only the summaries need.
"""

import hashlib
import json
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, count, takewhile
from pathlib import Path
from typing import Any

from ..datasets._files import PREDICTED, Files, extension, open_image, stem_of, written_whole


@dataclass(frozen=True)
class Manifest:
    """The record of one image's outputs."""

    source: str
    stamp: str = ""
    """The fingerprint of the source."""
    files: dict[str, dict[str, str]] = field(default_factory=dict)
    """By path in the folder: the file's ``digest``, and the ``version`` of all that made it."""
    areas: list[dict[str, Any]] = field(default_factory=list)
    uncertainty: float = 0.0
    version: str = ""
    """That of the labels and areas. A version begins with the model's key."""

    def is_unedited(self, folder: Path, name: str) -> bool:
        """Tell whether a file is as the batch left it."""
        return name in self.files and self.files[name]["digest"] == digest(folder / name)

    def discard(self, folder: Path, names: Iterable[str]) -> None:
        """Delete outputs that are out of date, unless someone has edited them."""
        for name in names:
            if self.is_unedited(folder, name):
                (folder / name).unlink()
            elif (folder / name).exists():
                warnings.warn(f"{folder / name} is out of date, but was edited.", stacklevel=2)

    def write(self, folder: Path, stem: str, details: dict[str, Any]) -> None:
        with written_whole(manifest_path(folder, stem)) as path:
            path.write_text(f"{json.dumps(vars(self))}\n{json.dumps(details)}", encoding="utf-8")


def manifest_path(folder: Path, stem: str) -> Path:
    return folder / PREDICTED / f"{stem}.json"


def read_manifests(folder: Path) -> dict[str, Manifest]:
    """Return the manifests of which a file is left, by the stem of their files' names."""
    manifests = {}
    for path in sorted((folder / PREDICTED).glob("*.json")):
        # The files of a damaged manifest count as someone else's, and are kept.
        with suppress(ValueError, TypeError), path.open("rb") as file:
            manifest = Manifest(**json.loads(file.readline()))
            if any((folder / name).exists() for name in manifest.files):
                manifests[path.stem] = manifest
    return manifests


def read_details(folder: Path, stem: str) -> Any:
    """Return an image's ``pictures`` for the report, and the tables of its ``objects``."""
    return json.loads(manifest_path(folder, stem).read_bytes().partition(b"\n")[2] or "{}")


def digest(path: Path) -> str | None:
    """Return the hash of a file's content, or ``None`` if it cannot be read."""
    with suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def fingerprint(files: Files) -> str:
    """Return a hash of an image's files, and of what a world file or the like says about them.

    Sizes and times would not do: a copy has another time, and a changed file may keep both.
    """
    facts: list[Any] = [(digest(path), digest(Path(f"{path}.msk"))) for path in files]
    with suppress(ValueError, OSError, ImportError):  # That is told when the image is labelled.
        raster = open_image(files)
        facts += [raster.place, raster.no_data, raster.scaling, raster.band_names]
        facts += map(digest, sorted(raster.companions))
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def choose_stems(images: Sequence[Files], manifests: dict[str, Manifest]) -> list[str]:
    """Return a different name for each image's outputs, also where case does not count.

    An image keeps the name that it got in an earlier run.
    """
    earlier = {manifest.source: stem for stem, manifest in manifests.items()}
    options = list(map(_names, images, short_paths([files[0] for files in images])))
    wanted = Counter(key for names in options for key in set(map(_folded, names)))
    taken, stems = set(map(_folded, manifests)), []
    for files, names in zip(images, options, strict=True):
        stem = earlier.get(str(files[0]))
        if stem is None:
            unique = (name for name in names if wanted[_folded(name)] == 1)
            numbered = (f"{names[-1]}_{number}" for number in count(1))
            stem = next(name for name in chain(unique, numbered) if _folded(name) not in taken)
            taken.add(_folded(stem))
        stems.append(stem)
    return stems


def short_paths(paths: Sequence[Path]) -> list[str]:
    """Return each path after the folders that all share."""
    levels = zip(*(path.parent.parts for path in paths), strict=False)
    n_shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return ["/".join(path.parts[n_shared or 1 :]) for path in paths]


def _names(files: Files, short_path: str) -> list[str]:
    """Return ``a``, ``case1_a`` and ``case1_a.png`` for ``case1/a.png``."""
    whole, end = short_path.replace("/", "_"), -len(extension(files[0])) or None
    return [stem_of(files), whole[:end], whole]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
