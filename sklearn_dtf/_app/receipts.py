"""What a batch remembers in its output folder: which files it wrote, and from what.

So a second run can tell what is missing or out of date, and replaces no file but its own.
"""

import hashlib
import json
import os
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import chain, count, takewhile
from pathlib import Path
from typing import Any

from ..datasets._formats import extension
from ..datasets._whole_files import written_whole

HOME = ".sklearn-dtf"


@dataclass
class Receipt:
    """Of the outputs of one image."""

    source: str
    stamp: str = ""
    """The size and time of the source."""
    files: dict[str, dict[str, str]] = field(default_factory=dict)
    """By path in the folder: the file's ``digest``, and the ``version`` of all that made it."""
    areas: list[dict[str, Any]] = field(default_factory=list)
    version: str = ""
    """That of the areas. A version begins with the model's key."""

    def is_current(self, folder: Path, name: str, version: str) -> bool:
        return self.files.get(name, {}).get("version") == version and (folder / name).is_file()

    def owns(self, folder: Path, name: str) -> bool:
        """Tell whether a file is as the batch left it."""
        return name in self.files and self.files[name]["digest"] == digest(folder / name)

    def write(self, folder: Path, stem: str) -> None:
        with written_whole(folder / HOME / f"{stem}.json") as path:
            path.write_text(json.dumps(asdict(self)), encoding="utf-8")


def read_receipts(folder: Path) -> dict[str, Receipt]:
    """Return the receipts of which a file is left, by the stem of their files' names."""
    receipts = {}
    for path in sorted((folder / HOME).glob("*.json")):
        try:
            receipt = Receipt(**json.loads(path.read_bytes()))
        except (ValueError, TypeError):
            continue  # Its files then count as someone else's, and are kept.
        if any((folder / name).exists() for name in receipt.files):
            receipts[path.stem] = receipt
    return receipts


def digest(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stamp(paths: Sequence[Path]) -> str:
    stats = [path.stat() for path in paths if os.path.exists(path)]
    return " ".join(f"{own.st_size}:{own.st_mtime_ns}" for own in stats)


def choose_stems(images: Sequence[tuple[Path, ...]], receipts: dict[str, Receipt]) -> list[str]:
    """Return a different name for each image's outputs, also where case does not count.

    An image keeps the name that it got in an earlier run, also if its folder has moved.
    """
    earlier = {own.source: stem for stem, own in receipts.items()}
    moved = {
        (Path(own.source).name, own.stamp): stem
        for stem, own in receipts.items()
        if not os.path.exists(own.source)
    }
    paths = [files[0] for files in images]
    options = [_names(path, below) for path, below in zip(paths, short_paths(paths), strict=True)]
    wanted = Counter(key for names in options for key in set(map(_folded, names)))
    taken, stems = set(map(_folded, receipts)), []
    for files, names in zip(images, options, strict=True):
        stem = earlier.get(str(files[0])) or moved.pop((files[0].name, stamp(files)), None)
        if stem is None:
            own = (name for name in names if wanted[_folded(name)] == 1)
            numbered = map(f"{names[-1]}_".__add__, map(str, count(1)))
            stem = next(name for name in chain(own, numbered) if _folded(name) not in taken)
            taken.add(_folded(stem))
        stems.append(stem)
    return stems


def short_paths(paths: Sequence[Path]) -> list[tuple[str, ...]]:
    """Return the parts of each path after the folders that all share."""
    levels = zip(*(path.parent.parts for path in paths), strict=False)
    n_shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return [path.parts[n_shared or 1 :] for path in paths]


def _names(path: Path, parts: tuple[str, ...]) -> list[str]:
    """Return ``a``, ``case1_a`` and ``case1_a.png`` for ``case1/a.png``."""
    whole, end = "_".join(parts), -len(extension(path)) or None
    return [path.name[:end], whole[:end], whole]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
