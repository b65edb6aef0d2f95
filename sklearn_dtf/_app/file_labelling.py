"""One file of a batch: read it, label it, and put its outputs in place."""

import math
import os
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .._images.sequences import is_dask
from .._utils.wording import worded_for_command
from ..datasets import save_labels
from ..datasets._files import (
    PREDICTED,
    SIDECARS,
    Files,
    Spacing,
    extension,
    hidden_folder,
    move_into_place,
    save_objects,
)
from .class_styles import colors_of
from .examples import Watch, unwatched
from .manifests import Manifest, digest, read_details
from .models import Model, read_frames
from .project import read_strokes
from .report import Preview
from .segmentation import Segmentation

PROBABILITIES, OBJECTS = "probabilities", "objects"
"""Their subfolders, which keep them from being taken for labels."""
MOST_PIXELS_FOR_OBJECTS = 50_000_000
"""Objects are parted with the whole image in memory."""


@dataclass(frozen=True)
class Options:
    file_format: str | None = None
    probabilities: bool = False
    counted: Any = None
    """The label whose objects are wanted."""
    pixel_size: tuple[Spacing, str] | None = None


@dataclass(frozen=True)
class Task:
    files: Files
    name: str
    """The image's path, after the folders that the whole batch shares."""
    strokes: Path | None
    target: Path
    stem: str
    options: Options
    version: str
    manifest: Manifest

    def outputs(self) -> dict[str, str]:
        """Return the version of each wanted file, by its path in the target; labels first."""
        chosen = self.options.file_format
        usual = "nii.gz" if extension(self.files[0]).startswith(".nii") else "tif"
        outputs = {f"{self.stem}.{chosen or usual}": self.version}
        raster = chosen if chosen in ("tif", "nii.gz") else usual
        if self.options.probabilities:
            outputs[f"{PROBABILITIES}/{self.stem}.{raster}"] = self.version
        if self.options.counted is not None:
            outputs[f"{OBJECTS}/{self.stem}.{raster}"] = f"{self.version} {self.options.counted}"
        return outputs

    def missing(self) -> list[str]:
        """Return the outputs that are absent or out of date."""
        return [
            name
            for name, version in self.outputs().items()
            if self.manifest.files.get(name, {}).get("version") != version
            or not (self.target / name).is_file()
        ]

    def keeps(self, version: str) -> bool:
        """Tell whether an earlier output holds. Objects do until another class is counted."""
        if self.options.counted is None:
            return version.startswith(self.version)
        return version in self.outputs().values()


def label_file(model: Model, task: Task, watch: Watch = unwatched) -> str | None:
    """Write a task's outputs. Return the cause of a failure, or ``None``."""
    try:
        with hidden_folder(task.target / PREDICTED) as stage, worded_for_command([task.name]):
            frames = _segment(model, task, watch)
            preview = Preview(frames[len(frames) // 2])
            _write(model, task, frames, stage)
            _publish(task, stage, *_measure(task, frames, preview))
    except CancelledError:
        raise
    except Exception as error:  # Whatever one file does, the others go on.
        return describe_error(error)
    return None


def describe_error(error: BaseException) -> str:
    is_told = isinstance(error, ValueError | OSError | ImportError)
    return str(error) if is_told else f"{type(error).__name__}: {error}"


def kept(path: Path) -> OSError:
    return FileExistsError(
        f"{path} was made or edited by something else, so it is kept. Move it, or name another "
        "folder."
    )


def _segment(model: Model, task: Task, watch: Watch) -> list[Segmentation]:
    """Return the results for each frame. Only a time lapse has several."""
    counted = task.options.counted
    images, layout = read_frames(model, task.files, task.options.pixel_size)
    n_pixels = len(images) * math.prod(layout.shape)
    if counted is not None and n_pixels > MOST_PIXELS_FOR_OBJECTS:
        raise ValueError(
            f"{task.name} has {n_pixels:,} pixels, but the limit for counting objects is "
            f"{MOST_PIXELS_FOR_OBJECTS:,}. Cut it into parts"
            + ("." if model.finds_objects else ", or leave out --objects.")
        )
    known = None if task.strokes is None else read_strokes(task.strokes)

    def progress(index: int, share_of_frame: float) -> None:
        share = (index + share_of_frame) / len(images)
        watch(f"{task.name}: {share:.0%}", share)

    return [
        Segmentation(model, image, layout, known, counted, partial(progress, index))
        for index, image in enumerate(images)
    ]


def _write(model: Model, task: Task, frames: list[Segmentation], stage: Path) -> None:
    """Write the missing files, and the labels in any case: that computes a large image's areas."""
    names = {label: name or str(label) for label, (_, name) in model.classes.items()}
    labels_name = next(iter(task.outputs()))
    save_labels(
        stage / labels_name,
        _stacked([frame.labels for frame in frames]),
        like=task.files,
        classes=names if any(name for _, name in model.classes.values()) else list(names),
        colors={label: color for label, color in colors_of(model.styles).items() if label in names},
    )
    for path in map(stage.joinpath, task.missing()):
        path.parent.mkdir(exist_ok=True)
        if path.parent.name == PROBABILITIES:
            marginals = _stacked([frame.marginals for frame in frames])
            save_labels(path, marginals, like=task.files, classes=names)
        elif path.parent.name == OBJECTS:
            save_objects(path, _stacked([frame.objects for frame in frames]), task.files)


def _stacked(arrays: list[Any]) -> Any:
    if len(arrays) == 1:
        return arrays[0]
    return np.stack(arrays) if is_dask(arrays[0]) else np.ma.stack(arrays)


def _measure(task: Task, frames: list[Segmentation], preview: Preview) -> tuple[Manifest, Any]:
    """Return the manifest with its areas, and its details: pictures, and tables of objects."""
    if task.options.counted is None and task.manifest.version == task.version:
        # The labels are as before, so the objects that an earlier run has counted still hold.
        return task.manifest, read_details(task.target, task.stem)
    areas, objects = [], []
    for index, frame in enumerate(frames):
        when = {"frame": index} if len(frames) > 1 else {}
        areas += [row | when for row in frame.area_rows()]
        if frame.objects is not None:
            objects.append(frame.object_columns(**when))
    uncertainty = float(np.mean([frame.uncertainty() for frame in frames]))
    manifest = replace(task.manifest, areas=areas, uncertainty=uncertainty, version=task.version)
    return manifest, {"pictures": preview.pictures(), "objects": objects}


def _publish(task: Task, stage: Path, manifest: Manifest, details: dict[str, Any]) -> None:
    """Move finished files into place, in an order that may be interrupted anywhere.

    The image's other outputs stay if they are up to date.
    """
    target, names, versions = task.target, task.missing(), task.outputs()
    for name in names:
        is_free = not os.path.lexists(target / name) or manifest.is_unedited(target, name)
        if not is_free and digest(target / name) != digest(stage / name):
            raise kept(target / name)
    new = {
        name + end: {"digest": found, "version": versions[name]}
        for name in names
        for end in ("", *SIDECARS)
        if (found := digest(stage / (name + end)))
    }
    current = {name: file for name, file in manifest.files.items() if task.keeps(file["version"])}
    manifest.discard(target, manifest.files.keys() - (current.keys() - new.keys()))
    replace(manifest, files=current | new).write(target, task.stem, details)
    for name in names:
        (target / name).parent.mkdir(exist_ok=True)
        move_into_place(stage / name, target / name)
