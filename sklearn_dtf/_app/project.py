"""A folder of images, with the strokes, classes and settings that are kept beside them.

::

    FOLDER/sklearn-dtf/project.json       the classes and the settings
    FOLDER/sklearn-dtf/strokes/NAME.tif   the strokes on the image NAME; 0 is unpainted
"""

import json
import math
import threading
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..datasets import save_labels
from ..datasets._formats import open_raster
from ..datasets._reading import open_image
from ..datasets._whole_files import written_whole
from .class_styles import Styles, default_style, from_rows, to_rows
from .examples import FEATURES, Example, Watch, unwatched
from .layouts import has_open_axis, layout_of, read_laid_out
from .listing import find_images

HOME, FILE = "sklearn-dtf", "project.json"
FORMAT = 1
MAX_LABEL = 255
MAX_PIXELS = 100_000_000
"""Each update copies the strokes and labels every pixel, in memory."""
CHOICES: dict[str, tuple[Any, ...]] = {
    "features": FEATURES,
    "spread": (0, 1),
    "show_doubt": (False, True),
    "channel_axis": (None, 0, -1),
}


@dataclass
class Settings:
    image: str = ""
    """The one that was open last."""
    features: str = FEATURES[0]
    spread: int = 0
    show_doubt: bool = False
    channel_axis: int | None = None
    """For files of three axes that do not say whether one of them holds channels."""

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            value = getattr(self, name)
            if not any(type(value) is type(own) and value == own for own in choices):
                raise ValueError(f"{name} must be one of {json.dumps(choices)}, but is {value!r}")
        if not isinstance(self.image, str):
            raise ValueError(f"image must be the name of a file, but is {self.image!r}")


class Project:
    """One thread may change it while others read or save it."""

    def __init__(self, folder: Path) -> None:
        """Open the project of a folder of images, or begin one. Nothing is written yet."""
        self.folder = folder.expanduser().resolve()
        if not self.folder.is_dir():
            raise FileNotFoundError(f"Expected a folder of images, but there is none at {folder}.")
        self.images = {files[0].name: files for files in find_images(self.folder)}
        self.settings = Settings()
        self.styles: Styles = {label: default_style(label) for label in (1, 2)}
        self._file = self.folder / HOME / FILE
        self._unsaved: dict[str, NDArray[Any]] = {}
        self._changing, self._saving = threading.Lock(), threading.Lock()
        if self._file.exists():
            self._read()
        self._written = self._text() if self._file.exists() else None

    @classmethod
    def at(cls, path: Path) -> Self | None:
        """Return the project whose images, folder or file ``path`` names, if there is one."""
        path = path.expanduser().resolve()
        files = (path / HOME / FILE, path / FILE, path)
        found = next((f for f in files if f.parts[-2:] == (HOME, FILE) and f.is_file()), None)
        return None if found is None else cls(found.parents[1])

    def _read(self) -> None:
        try:
            saved = json.loads(self._file.read_bytes())
            if type(saved["format"]) is not int:
                raise ValueError(f"format must be a whole number, but is {saved['format']!r}")
            if saved["format"] > FORMAT:
                raise ValueError("a later release wrote it, so upgrade sklearn-dtf")
            self.settings = Settings(**{own.name: saved[own.name] for own in fields(Settings)})
            self.styles = from_rows(saved["classes"])
            if not all(type(label) is int and 0 < label <= MAX_LABEL for label in self.styles):
                raise ValueError(f"a label must be a whole number from 1 to {MAX_LABEL}")
        except (ValueError, KeyError, TypeError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise ValueError(
                f"Could not read {self._file}: {cause}. If you delete that file, the strokes stay "
                "and the names, colours and settings begin anew."
            ) from error

    def _text(self) -> str:
        saved = {"format": FORMAT, "classes": to_rows(dict(self.styles)), **asdict(self.settings)}
        return json.dumps(saved, indent=2, ensure_ascii=False) + "\n"

    def strokes_file(self, name: str) -> Path:
        return self.folder / HOME / "strokes" / f"{name}.tif"

    def painted(self) -> list[str]:
        """Return the images that have strokes, in the folder's order."""
        unsaved = dict(self._unsaved)
        saved = {path.stem for path in self.strokes_file("").parent.glob("*.tif")}
        return [n for n in self.images if (unsaved[n].any() if n in unsaved else n in saved)]

    def all_strokes(self) -> Iterator[NDArray[Any]]:
        for name in self.painted():
            unsaved = self._unsaved.get(name)
            yield read_strokes(self.strokes_file(name)) if unsaved is None else unsaved

    def is_ambiguous(self, name: str) -> bool:
        return has_open_axis(open_image(self.images[name]))

    def example(self, name: str) -> Example:
        """Read an image and its strokes."""
        files, open_axis = self.images[name], self.settings.channel_axis
        layout = layout_of(open_image(files), open_axis)
        check_grid(layout.shape, name)
        strokes = self._strokes(name, layout.shape)
        return Example(name, read_laid_out(files, open_axis), strokes, layout)

    def examples(self, watch: Watch = unwatched) -> list[Example]:
        examples, names = [], self.painted()
        for index, name in enumerate(names):
            watch(f"Reading {name}...", index / len(names))
            examples.append(self.example(name))
        return examples

    def _strokes(self, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
        strokes, path = self._unsaved.get(name), self.strokes_file(name)
        if strokes is None:
            strokes = read_strokes(path) if path.exists() else np.zeros(shape, np.uint8)
        if strokes.shape != shape:
            raise ValueError(
                f"The strokes in {path} have the shape {strokes.shape}, but {name} has {shape}. "
                "Restore the image that they were painted on, or move the strokes away."
            )
        return strokes

    def keep(self, name: str, strokes: NDArray[Any]) -> None:
        """Take an image's strokes, which must not change afterwards, for the next ``save``."""
        with self._changing:
            self._unsaved[name] = strokes

    def save(self) -> None:
        """Write what has changed. What could not be written is kept for the next call."""
        with self._saving:
            self.strokes_file("").parent.mkdir(parents=True, exist_ok=True)
            if (text := self._text()) != self._written:
                with written_whole(self._file) as path:
                    path.write_text(text, encoding="utf-8", errors="backslashreplace")
                self._written = text
            for name, strokes in dict(self._unsaved).items():
                if strokes.any():
                    save_labels(self.strokes_file(name), strokes)
                else:
                    self.strokes_file(name).unlink(missing_ok=True)
                with self._changing:
                    if self._unsaved[name] is strokes:
                        del self._unsaved[name]


def read_strokes(path: Path) -> NDArray[Any]:
    return open_raster(path).values()


def check_grid(shape: tuple[int, ...], name: str) -> None:
    if len(shape) > 3:
        raise ValueError(
            f'"{name}" has {len(shape)} axes to paint on, but a volume has three. If the first '
            "holds channels, press New and say so; otherwise take one time point."
        )
    if math.prod(shape) > MAX_PIXELS:
        raise ValueError(
            f'"{name}" has {math.prod(shape):,} pixels; the limit is {MAX_PIXELS:,}. Paint on a '
            "part of it, and save the model for the whole."
        )
