"""A folder of images, with the strokes, classes and settings that are kept beside them.

::

    FOLDER/sklearn-dtf/project.json       the classes and the settings
    FOLDER/sklearn-dtf/strokes/NAME.tif   the strokes on the image NAME; 0 is unpainted
"""

import copy
import json
import math
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..datasets import save_labels
from ..datasets._files import ImageReader, find_images, written_whole
from .class_styles import Styles, default_style, from_rows, to_rows
from .examples import FEATURES, UNPAINTED, Example, Watch, unwatched

HOME, FILE, STROKES = "sklearn-dtf", "project.json", "strokes"
FORMAT = 1
MAX_LABEL = 255
MAX_PIXELS = 100_000_000
"""Each update copies the strokes and labels every pixel, in memory."""
LOCK_SECONDS = 30
"""How long to wait for another window that is saving."""
CHOICES: dict[str, tuple[Any, ...]] = {
    "features": FEATURES,
    "spread": (0, 1),
    "show_doubt": (False, True),
    "channel_axis": (None, 0, -1),
}


@dataclass
class Settings:
    """A list or dict is replaced and never changed, since another thread may be saving it."""

    image: str = ""
    """The one that was open last."""
    features: str = FEATURES[0]
    spread: int = 0
    show_doubt: bool = False
    channel_axis: int | None = None
    """For files of three axes that do not say whether one of them holds channels."""
    objects: int = UNPAINTED
    """The class whose objects are counted, if any."""
    order: list[str] = field(default_factory=list)
    """The images in the order of their first strokes. The network is set up for the first ones."""
    looks: dict[str, Any] = field(default_factory=dict)
    """The contrast, opacity and brush of the layers."""

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            value = getattr(self, name)
            if not any(type(value) is type(choice) and value == choice for choice in choices):
                raise ValueError(f"{name} must be one of {json.dumps(choices)}, but is {value!r}")
        for name, kind in {"image": str, "objects": int, "order": list, "looks": dict}.items():
            if not isinstance(value := getattr(self, name), kind):
                raise ValueError(f"{name} must be of the type {kind.__name__}, but is {value!r}")


class Project:
    """One thread may change it while others read or save it.

    Saving adds this window's changes to what is on disk, so two windows may share a project.
    """

    def __init__(self, folder: Path) -> None:
        """Open the project of a folder of images, or begin one. Nothing is written yet."""
        self.folder = folder.expanduser().resolve()
        if not self.folder.is_dir():
            raise FileNotFoundError(f"Expected a folder of images, but there is none at {folder}.")
        self.images = {
            files[0].relative_to(self.folder).as_posix(): files
            for files in find_images(self.folder)
        }
        self._file, self._strokes_folder = self.folder / HOME / FILE, self.folder / HOME / STROKES
        for name in sorted(self._names_of_saved_strokes() - self.images.keys()):
            if (self.folder / name).is_file():  # It is painted, though it is named like a mask.
                self.images[name] = (self.folder / name,)
        self._unsaved: dict[str, tuple[NDArray[Any], NDArray[np.bool_]]] = {}
        """By image, the strokes and where they have changed."""
        self._changing, self._saving = threading.Lock(), threading.Lock()
        self.settings, self.styles = Settings(), {label: default_style(label) for label in (1, 2)}
        if self._file.exists():
            self.settings, self.styles = self._read()
        elif painted := self.painted():
            self.settings.channel_axis = self._channel_axis_of(painted[0])
        self._saved = copy.copy(self.settings), dict(self.styles)

    @classmethod
    def at(cls, path: Path) -> Self | None:
        """Return the project whose images, folder or file ``path`` names, if there is one."""
        path = path.expanduser().resolve()
        for home in (path / HOME, path, *([path.parent] if path.name == FILE else [])):
            if home.name == HOME and ((home / FILE).is_file() or (home / STROKES).is_dir()):
                return cls(home.parent)
        return None

    def _read(self) -> tuple[Settings, Styles]:
        try:
            saved = json.loads(self._file.read_bytes())
            if type(saved["format"]) is not int:
                raise ValueError(f"format must be a whole number, but is {saved['format']!r}")
            if saved["format"] > FORMAT:
                raise ValueError("a later release wrote it, so upgrade sklearn-dtf")
            styles = from_rows(saved["classes"])
            if not all(type(label) is int and 0 < label <= MAX_LABEL for label in styles):
                raise ValueError(f"a label must be a whole number from 1 to {MAX_LABEL}")
            names = vars(Settings()).keys() & saved.keys()
            return Settings(**{name: saved[name] for name in names}), styles
        except (ValueError, KeyError, TypeError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise ValueError(
                f"Could not read {self._file}: {cause}. If you delete that file, the strokes stay "
                "and the names, colours and settings begin anew."
            ) from error

    def _channel_axis_of(self, name: str) -> int | None:
        """Return the axis of channels that an image's strokes were painted with."""
        shape, files = read_strokes(self.strokes_file(name)).shape, self.images[name]
        shapes = {axis: ImageReader(files, axis).layout.shape for axis in (None, 0, -1)}
        return next((axis for axis in shapes if shapes[axis] == shape), None)

    def strokes_file(self, name: str) -> Path:
        return self._strokes_folder / f"{name}.tif"

    def _names_of_saved_strokes(self) -> set[str]:
        """Hidden files are those of a running save, or the metadata that macOS leaves."""
        folder = self._strokes_folder
        paths = (path.relative_to(folder).with_suffix("") for path in folder.rglob("*.tif"))
        return {path.as_posix() for path in paths if not any(p[0] == "." for p in path.parts)}

    def painted(self) -> list[str]:
        """Return the images that have strokes, in the order in which they were first painted."""
        unsaved = dict(self._unsaved)
        names = self._names_of_saved_strokes() - unsaved.keys()
        names |= {name for name, (strokes, _) in unsaved.items() if strokes.any()}
        ordered = dict.fromkeys(map(str, [*self.settings.order, *self.images]))
        return [name for name in ordered if name in names and name in self.images]

    def is_ambiguous(self, name: str) -> bool:
        return ImageReader(self.images[name]).has_open_axis

    def example(self, name: str, pixel_size: Any = None) -> Example:
        """Read an image and its strokes."""
        reader = ImageReader(self.images[name], self.settings.channel_axis, pixel_size=pixel_size)
        layout = reader.layout
        check_grid(layout.shape, name)
        strokes = self.strokes(name, layout.shape)
        return Example(name, reader.read(), strokes, layout)

    def examples(self, watch: Watch = unwatched, pixel_size: Any = None) -> list[Example]:
        """Read all painted images. Strokes that have lost their image are refused."""
        if lost := sorted(self._names_of_saved_strokes() - self.images.keys()):
            raise ValueError(
                f"The strokes in {self.strokes_file(lost[0])} have lost their image, {lost[0]}. "
                "Put the image back, give the strokes its new name, or move them away; then open "
                "the folder again."
                + (f" The same holds for {len(lost) - 1} more." if len(lost) > 1 else "")
            )
        examples, names = [], self.painted()
        for index, name in enumerate(names):
            watch(f"Reading {name}...", index / len(names))
            examples.append(self.example(name, pixel_size))
        return examples

    def strokes(self, name: str, shape: tuple[int, ...] | None = None) -> NDArray[Any]:
        """Return an image's saved strokes, with the changes that are not saved yet."""
        unsaved, path = self._unsaved.get(name), self.strokes_file(name)
        if not path.exists():
            return np.zeros(shape or (), np.uint8) if unsaved is None else unsaved[0]
        saved = read_strokes(path)
        if shape not in (None, saved.shape):
            raise ValueError(
                f"The strokes in {path} have the shape {saved.shape}, but {name} has {shape}. "
                "Restore the image that they were painted on, or move the strokes away."
            )
        return saved if unsaved is None else np.where(unsaved[1], unsaved[0], saved)

    def keep(self, name: str, strokes: NDArray[Any], before: Any = UNPAINTED) -> None:
        """Take an image's strokes for the next ``save``. They must not change afterwards.

        Only what differs from the strokes ``before`` replaces what another window has saved.
        """
        self.settings.order = list(dict.fromkeys([*self.painted(), name]))
        with self._changing:
            _, changed = self._unsaved.get(name, (None, False))
            self._unsaved[name] = strokes, changed | (strokes != before)

    def save(self) -> None:
        """Write what has changed. What could not be written is kept for the next call."""
        from filelock import FileLock

        with self._saving, ExitStack() as locks:
            unsaved = dict(self._unsaved)
            settings, styles = copy.copy(self.settings), dict(self.styles)
            if not unsaved and (settings, styles) == self._saved:
                return
            self._file.parent.mkdir(exist_ok=True)  # This fails if the folder has been moved.
            # Saving without the lock is better than not saving: some network drives have none.
            with suppress(OSError, NotImplementedError):
                locks.enter_context(FileLock(self._file.with_name(".lock"), LOCK_SECONDS))
            for name, change in unsaved.items():
                self._write_strokes(name, self.strokes(name, change[0].shape))
                with self._changing:
                    if self._unsaved[name] is change:
                        del self._unsaved[name]
            classes = to_rows(self._merged(styles) if self._file.exists() else styles)
            saved = {"format": FORMAT, "classes": classes, **vars(settings)}
            text = json.dumps(saved, indent=2, ensure_ascii=False) + "\n"
            with written_whole(self._file) as path:
                path.write_text(text, encoding="utf-8", errors="backslashreplace")
            self._saved = settings, styles

    def _write_strokes(self, name: str, strokes: NDArray[Any]) -> None:
        path = self.strokes_file(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if strokes.any():
            save_labels(path, strokes)
        else:
            path.unlink(missing_ok=True)

    def _merged(self, styles: Styles) -> Styles:
        """Return the classes on disk, with what this window has changed since it last saved."""
        before, on_disk = self._saved[1], self._read()[1]
        changed = {label: style for label, style in styles.items() if style != before.get(label)}
        removed = before.keys() - styles.keys()
        return {label: on_disk[label] for label in on_disk if label not in removed} | changed


def read_strokes(path: Path) -> NDArray[Any]:
    return ImageReader((path,), stored=True).raster.values()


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
