"""What leaves the viewer: the model as a file, and the labels of a folder."""

import copy
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from numpy.typing import NDArray

from .. import DecisionTreeField
from ..datasets import load_folder, save_labels


def save_model(model: DecisionTreeField, path: Path) -> None:
    """Write the file whole or not at all. A script chooses its own number of threads."""
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        written = Path(folder, path.name)
        joblib.dump(copy.copy(model).set_params(n_jobs=None), written)
        written.replace(path)


@dataclass(frozen=True)
class Tally:
    target: Path
    n_files: int
    n_labelled: int = 0
    failures: tuple[str, ...] = ()

    def __str__(self) -> str:
        text = f"Labelled {self.n_labelled} of {self.n_files} images, into {self.target}."
        if self.failures:
            text += f" {len(self.failures)} failed, the first being {self.failures[0]}"
        return text


def label_folder(model: DecisionTreeField, source: Path, parent: Path) -> Iterator[Tally]:
    """Label a file in each step, into a new folder in ``parent``, so that nothing is replaced."""
    images, _ = load_folder(source, None)
    target, number = parent / f"{source.name}_labels", 1
    while target.exists():
        number += 1
        target = parent / f"{source.name}_labels_{number}"
    target.mkdir()
    tally = Tally(target, len(images))
    yield tally
    for index, path in enumerate(images.paths):
        try:
            labels = model.predict([_with_channels_as_fitted(images[index], model)])[0]
            save_labels(_free_name(path, target), labels, like=path)
            tally = replace(tally, n_labelled=tally.n_labelled + 1)
        except (ValueError, OSError, MemoryError) as error:
            tally = replace(tally, failures=(*tally.failures, f"{path.name}: {error}"))
        yield tally


def _with_channels_as_fitted(image: NDArray[Any], model: DecisionTreeField) -> NDArray[Any]:
    """A file's channels are read last if it declares them, wherever napari shows them."""
    axis, n_channels = model.channel_axis, model.n_features_in_
    other_end = -1 - axis
    if (
        image.ndim > model.spatial_ndim_
        and image.shape[axis] != n_channels == image.shape[other_end]
    ):
        return np.moveaxis(image, other_end, axis)
    return image


def _free_name(path: Path, target: Path) -> Path:
    if path.name.lower().endswith((".nii", ".nii.gz")):
        return target / path.name
    name, stem = target / f"{path.stem}.tif", path.name
    while name.exists():  # Both a.jpg and a.png.
        name, stem = target / f"{stem}.tif", f"{stem}_"
    return name
