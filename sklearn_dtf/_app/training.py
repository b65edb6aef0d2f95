"""``sklearn-dtf train``: a model from a project, or from files of labels."""

import math
import sys
import tempfile
import warnings
from argparse import Namespace
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._images.label_maps import Targets
from .._images.lazy import LazySequence
from .._score_table import printable
from .._training_set.plausibility import find_canvas
from ..datasets._formats import ANNOTATIONS, extension
from ..datasets._pairing import list_images, pair_files
from ..datasets._reading import open_image
from ..datasets._record import to_hex
from .class_styles import ClassStyle, default_style, names_of
from .command import FEATURES, NAME
from .examples import fit_strokes, new_field
from .layouts import Files, Layout, has_open_axis, layout_of, read_laid_out
from .listing import find_images
from .models import Model
from .project import Project
from .skops_files import check_model_path, save_model
from .true_labels import UNSAID, LabelReader, label_to_ignore, labels_in

BACKGROUND = "If all that is not drawn is a class of its own, name it with --background."


@dataclass(frozen=True)
class Pair:
    """An image and its labels, of which neither is kept in memory."""

    files: Files
    open_axis: int | None
    layout: Layout
    labels: Path
    classes: set[Any]
    styles: dict[Any, ClassStyle]


def run(arguments: Namespace) -> None:
    path = arguments.output.expanduser()
    check_model_path(path)
    _check_writable(path)
    with redirect_stdout(sys.stderr):
        model = _fit(arguments, n_jobs=arguments.jobs, verbose=1)
    path.parent.mkdir(parents=True, exist_ok=True)
    save_model(model, path)
    names = names_of(model.styles)
    classes = ", ".join(str(names.get(label, label)) for label in model.field.classes_.tolist())
    print(printable(f"Saved {path}, with the classes {classes}."))
    if not math.isnan(model.field.validation_score_):
        print(f"Mean IoU on held-out labels: {model.field.validation_score_:.4f}")


def _check_writable(path: Path) -> None:
    """Fail before a long fit, and not after it."""
    folder = next(own for own in path.absolute().parents if own.exists())
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(f"Cannot write {path}: {error.strerror}. Choose another folder.") from error


def _fit(arguments: Namespace, **params: Any) -> Model:
    images, labels, features = arguments.images, arguments.labels, arguments.features
    if project := Project.at(Path(labels or images)):
        if labels not in (None, images) and Path(images).expanduser().resolve() != project.folder:
            raise ValueError(f"{labels} was painted on {project.folder}, and not on {images}.")
        return train_on_project(project, features, **params)
    if labels is None:
        find_images(images)
        raise ValueError(f"Nothing has been painted in {images}. Give LABELS, or run {NAME} paint.")
    unlabelled = arguments.ignore_label, arguments.background
    return train_on_files(images, labels, features or FEATURES[0], *unlabelled, **params)


def train_on_project(project: Project, features: str | None, **params: Any) -> Model:
    """Return the model that the widget shows."""
    settings = project.settings
    features = features or settings.features
    field = fit_strokes(project.examples(), features, spread=settings.spread, **params)
    labels = field.classes_.tolist()
    return Model(field, {own: project.styles.get(own, default_style(own)) for own in labels})


def train_on_files(
    images: str,
    labels: str,
    features: str,
    ignore_label: Any = UNSAID,
    background: Any = None,
    **params: Any,
) -> Model:
    image_files, label_files = pair_files(images, labels, partial=True)
    _warn_of_unlabelled(images, image_files, label_files)
    reader = LabelReader(label_files, background)
    pairs = [_survey(reader, *own) for own in zip(image_files, label_files, strict=True)]
    found = _all_classes(pairs)
    ignored = label_to_ignore(ignore_label, found)
    are_drawn = background is None and extension(label_files[0]) in ANNOTATIONS
    if len(classes := found - {ignored}) < 2:
        raise ValueError(
            f"The labels hold only the classes {sorted(classes)}, but a model needs two or more. "
            + (BACKGROUND if are_drawn else "Label something else too, such as the background.")
        )
    pairs = [pair for pair in pairs if pair.classes & classes]

    def image(index: int) -> Any:
        return read_laid_out(pairs[index].files, pairs[index].open_axis)

    def label_map(index: int) -> Any:
        pair = pairs[index]
        return reader.read(pair.labels, pair.files).values.reshape(pair.layout.shape)

    X, y = (LazySequence(read, range(len(pairs))) for read in (image, label_map))
    if ignore_label is UNSAID and ignored is None and background is None:
        _refuse_canvas(Targets(y, len(y), pairs[0].layout.ndim, None, None, "y"))
    elif ignored is None:
        params["classes"] = sorted(classes)  # The user has said that all are classes.
    layouts = {str(pair.files[0]): pair.layout for pair in pairs}
    field = new_field(layouts, features, ignore_label=ignored, **params).fit(X, y)
    if are_drawn and field.label_style_ != "dense":
        warnings.warn(
            f"The model has learned from the drawn pixels only. {BACKGROUND}", stacklevel=2
        )
    styles = {label: style for pair in pairs[::-1] for label, style in pair.styles.items()}
    styles = {label: styles[label] for label in field.classes_.tolist()}
    return Model(field, styles, n_files=len(pairs[0].files))


def _warn_of_unlabelled(images: str, paired: Sequence[Files], labels: Sequence[Path]) -> None:
    used = {*labels, *(path for files in paired for path in files)}
    if bare := [files[0].name for files in list_images(images) if files[0] not in used]:
        warnings.warn(
            f"{len(bare)} of the {len(bare) + len(paired)} images have no labels, and are left "
            f"out: {', '.join(bare[:5])}{', ...' if len(bare) > 5 else '.'}",
            stacklevel=3,
        )


def _survey(reader: LabelReader, files: Files, path: Path) -> Pair:
    """Read a file of labels once. Its shape tells which axis of the image, if any, is channels."""
    raster, labels = open_image(files), reader.read(path, files)
    shape, classes = labels.values.shape, labels_in(labels.values)
    for axis in (None, 0, -1) if has_open_axis(raster) else (None,):
        layout = layout_of(raster, axis)
        if layout.ndim <= 3 and _long_sides(layout.shape) == _long_sides(shape):
            colors = {label: to_hex(colour) for label, colour in labels.colors.items()}
            styles = {own: ClassStyle(labels.names.get(own), colors.get(own)) for own in classes}
            return Pair(files, axis, layout, path, classes, styles)
    raise ValueError(
        f"{path} has the shape {shape}, and {files[0].name} has {raster.shape}. Expected one label "
        "for each pixel of an image or a volume."
    )


def _long_sides(shape: tuple[int, ...]) -> list[int]:
    return [n for n in shape if n > 1]


def _all_classes(pairs: Sequence[Pair]) -> set[Any]:
    paths = {isinstance(label, str): pair.labels for pair in pairs for label in pair.classes}
    if len(paths) > 1:
        raise ValueError(
            f"The classes of {paths[True]} are names, but those of {paths[False]} are numbers. "
            "Give labels of one kind."
        )
    return {label for pair in pairs for label in pair.classes}


def _refuse_canvas(targets: Targets) -> None:
    if (canvas := find_canvas(targets)) is not None:
        raise ValueError(
            f"The label {canvas} covers nearly everything, and the others look like brush strokes. "
            f"If it marks what is unpainted, give --ignore-label {canvas}. If it is a class, give "
            "--ignore-label none."
        )
