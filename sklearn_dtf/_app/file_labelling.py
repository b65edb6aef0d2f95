"""One file of a batch: read it, label it, and put its outputs in place."""

import os
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from .._images.description import describe, description_of
from .._images.lazy import is_dask
from ..datasets import save_labels
from ..datasets._files import Files, ImageReader, Layout, kind_of
from ..datasets._formats import extension
from ..datasets._whole_files import SIDECARS
from .areas import PixelCounts
from .class_styles import colors_of, names_of
from .examples import Watch, unwatched
from .models import Model
from .project import read_strokes
from .receipts import HOME, Receipt, digest

FORMATS = ("png", "tif", "nii.gz", "geojson", "gpkg")
PROBABILITIES = "probabilities"
"""Their subfolder, which keeps them from being taken for labels."""


@dataclass(frozen=True)
class Task:
    files: Files
    strokes: Path | None
    target: Path
    stem: str
    file_format: str | None
    probabilities: bool
    version: str
    receipt: Receipt

    def missing(self) -> list[str]:
        """Return the outputs that are absent or out of date, as paths in the target."""
        usual = "nii.gz" if extension(self.files[0]).startswith(".nii") else "tif"
        names = [f"{self.stem}.{self.file_format or usual}"]
        if self.probabilities:
            own = self.file_format if self.file_format in ("tif", "nii.gz") else usual
            names.append(f"{PROBABILITIES}/{self.stem}.{own}")
        if self.receipt.version != self.version:
            return names
        return [n for n in names if not self.receipt.is_current(self.target, n, self.version)]


def label_file(model: Model, task: Task, watch: Watch = unwatched) -> str | None:
    """Write a task's outputs. Return the cause of a failure, or ``None``."""
    try:
        with TemporaryDirectory(dir=task.target / HOME, ignore_cleanup_errors=True) as folder:
            stage, names = Path(folder), task.missing()
            (stage / PROBABILITIES).mkdir()
            _publish(task, _write(model, task, names, stage, watch), names, stage)
    except CancelledError:
        raise
    except Exception as error:  # Whatever one file does, the others go on.
        return of_one_image(describe_error(error))
    return None


def describe_error(error: BaseException) -> str:
    is_told = isinstance(error, ValueError | OSError | ImportError)
    return str(error) if is_told else f"{type(error).__name__}: {error}"


def of_one_image(message: str) -> str:
    """Reword a message of the estimator's, which knows the only image by its index."""
    return message.replace("image 0 ", "the image ")


def kept(path: Path) -> OSError:
    return FileExistsError(
        f"{path} was made or edited by something else, so it is kept. Move it, or name another "
        "folder."
    )


def read_for(model: Model, files: Files) -> tuple[Any, Layout]:
    """Return an image as the model was trained to see it, and its layout."""
    stored, kind = model.stored_values, kind_taken_by(model)
    # The end at which the model had its channels is tried before the other.
    for axis in (None, 0, -1) if model.field.channel_axis == 0 else (None, -1, 0):
        if (layout := ImageReader(files, axis, stored).layout).kind == kind:
            image = ImageReader(files, axis, stored).read()
            return with_channels_for(model, image, layout), layout
    raise ValueError(f"it is {ImageReader(files).layout.kind}, but the model takes {kind}.")


def kind_taken_by(model: Model) -> str:
    return kind_of(model.field.spatial_ndim_, model.field.n_features_in_)


def with_channels_for(model: Model, image: Any, layout: Layout) -> Any:
    """Return the image with its channels on the model's axis."""
    axis = model.field.channel_axis
    if image.ndim == layout.ndim or (axis - layout.channel_axis) % image.ndim == 0:
        return image
    moved, description = np.moveaxis(image, layout.channel_axis, axis), description_of(image)
    return describe(moved, description) if description else moved


def _write(model: Model, task: Task, names: list[str], stage: Path, watch: Watch) -> Receipt:
    field, styles, receipt = model.field, model.styles, task.receipt
    image, layout = read_for(model, task.files)
    known = {} if task.strokes is None else {"known": [read_strokes(task.strokes)]}
    named, labels = names_of(styles), field.classes_.tolist()
    for name in names:
        if name.startswith(f"{PROBABILITIES}/"):
            (marginals,) = field.predict_proba([image], **known)
            bands = [named.get(label, label) for label in labels]
            marginals = _watched(marginals, name, watch)
            save_labels(stage / name, marginals, like=task.files, classes=bands)
        else:
            counter = PixelCounts(model.estimator.predict([image], **known)[0], field.classes_)
            classes = {own: named.get(own, str(own)) for own in labels} if named else labels
            colors = {own: color for own, color in colors_of(styles).items() if own in labels}
            save_labels(
                stage / name,
                _watched(counter.labels, name, watch),
                like=task.files,
                classes=classes,
                colors=colors or None,
            )
            areas = counter.rows(styles, layout)
            receipt = replace(receipt, areas=areas, version=task.version)
    return receipt


def _watched(array: Any, name: str, watch: Watch) -> Any:
    """Return the array. One that is computed by tile then tells how far it is."""
    if not is_dask(array):
        return array
    done = set()

    def passing(tile: Any, block_id: Any = None) -> Any:
        done.add(block_id)
        watch(f"{name}: {len(done)} of {array.npartitions} tiles", len(done) / array.npartitions)
        return tile

    return array.map_blocks(passing, meta=array._meta)


def _publish(task: Task, receipt: Receipt, names: list[str], stage: Path) -> None:
    """Move finished files into place, in an order that may be interrupted anywhere."""
    target, new = task.target, {name: digest(stage / name) or "" for name in names}
    for name in names:
        is_free = not os.path.lexists(target / name) or receipt.owns(target, name)
        if not is_free and digest(target / name) != new[name]:
            raise kept(target / name)
    for name in names:
        for end in ("", *SIDECARS):
            (target / f"{name}{end}").unlink(missing_ok=True)
    files = {name: {"digest": new[name], "version": task.version} for name in names}
    replace(receipt, files=receipt.files | files).write(target, task.stem)
    for name in names:
        (target / name).parent.mkdir(exist_ok=True)
        for end in (*SIDECARS, ""):
            if (stage / f"{name}{end}").exists():
                (stage / f"{name}{end}").replace(target / f"{name}{end}")
