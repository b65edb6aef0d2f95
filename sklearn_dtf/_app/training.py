"""``sklearn-dtf train``: a model from a project, or from files of labels."""

import math
import tempfile
import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

from .._images.label_checks import find_unpainted_label
from .._images.label_maps import MAX_CLASSES, Targets
from .._images.sequences import LazySequence
from .._utils.wording import printable, worded_for_command
from ..datasets._files import (
    Files,
    ImageReader,
    band_endings,
    find_images,
    is_annotation,
    listed,
    pair_files,
)
from ..objects import ObjectSegmenter
from .class_styles import default_style, names_of
from .command import FEATURES, NAME, say
from .examples import fit_strokes, new_field
from .models import Model
from .project import Project
from .skops_files import check_model_path, save_model
from .true_labels import Summary, TrueLabels

BACKGROUND = "If all that is undrawn or transparent is a class, name it with --background."


def run(arguments: Namespace) -> None:
    path = arguments.output.expanduser()
    check_model_path(path)
    _check_writable(path)
    # The last of several paths is LABELS. The shell may have made the others of one pattern.
    images, labels = [arguments.images, *arguments.labels[:-1]], (arguments.labels or [None])[-1]
    if project := _project(images[0], labels):
        model = _train_on_project(project, arguments)
    else:
        model = _train_on_files(TrueLabels(_pairs(images, labels), arguments), arguments)
    path.parent.mkdir(parents=True, exist_ok=True)
    save_model(model, path)
    if arguments.objects:
        print(printable(f"Saved {path}, which finds objects."))
        return
    field, names = model.field, names_of(model.styles)
    classes = ", ".join(str(names.get(label, label)) for label in field.classes_.tolist())
    print(printable(f"Saved {path}, with the classes {classes}."))
    # Held-out strokes lie where the labels are easy, so their score says little of the image.
    if field.label_style_ == "dense" and not math.isnan(field.validation_score_):
        print(f"Mean IoU on held-out labels: {field.validation_score_:.4f}")


def _check_writable(path: Path) -> None:
    """Fail before a long fit, and not after it."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(f"Cannot write {path}: {error.strerror}. Choose another folder.") from error


def _project(images: str, labels: str | None) -> Project | None:
    """Return the project to train on, or ``None`` if ``labels`` names files."""
    project = Project.at(Path(labels or images))
    if project is None and labels is None:
        find_images(images)
        raise ValueError(f"Nothing has been painted in {images}. Give LABELS, or run {NAME} paint.")
    if project and Path(images).expanduser().resolve() != project.folder and labels:
        raise ValueError(f"{labels} was painted on {project.folder}, and not on {images}.")
    if not project and (painted := Project.at(Path(images))) and painted.painted():
        warnings.warn(
            f"The strokes that were painted in {images} are not used. To learn from them in place "
            f"of {labels}, leave out LABELS.",
            stacklevel=2,
        )
    return project


def _train_on_project(project: Project, arguments: Namespace) -> Model:
    """Return the model that the widget shows."""
    if arguments.objects:
        raise ValueError(
            "--objects needs masks that number each object, but a project has strokes. Train "
            "without it, and give predict --objects CLASS."
        )
    examples = project.examples(pixel_size=arguments.pixel_size)
    say(f"Learning from the strokes on {listed(map(Path, project.painted()))}...")
    features = arguments.features or project.settings.features
    field = fit_strokes(examples, features, spread=project.settings.spread, n_jobs=arguments.jobs)
    labels = field.classes_.tolist()
    return Model(
        field, {label: project.styles.get(label, default_style(label)) for label in labels}
    )


def _train_on_files(truth: TrueLabels, arguments: Namespace) -> Model:
    truth.warn_of_void()
    classes = _classes(truth, arguments)
    images = [
        _reader(files, summary, arguments)
        for files, summary in truth.summaries.items()
        if summary.styles.keys() - {truth.ignored}
    ]
    layouts = {str(image.files[0]): image.layout for image in images}

    def label_map(index: int) -> Any:
        return truth.read(images[index].files).values.reshape(images[index].layout.shape)

    X = LazySequence(lambda index: images[index].read(), range(len(images)))
    y = LazySequence(label_map, range(len(images)))
    # A map of objects comes masked where it is ignored, and the segmenter makes its own classes.
    params: dict[str, Any] = {} if arguments.objects else {"ignore_label": truth.ignored}
    if not arguments.objects and truth.ignored not in truth.styles:
        params["classes"] = classes
        if arguments.ignore_label is not None and arguments.background is None:
            _refuse_canvas(Targets(y, len(y), images[0].layout.ndim, None, None, "y"), truth)
    first = images[0].files
    bands = f", with {len(first)} files for the bands of an image" if len(first) > 1 else ""
    say(f"Learning from {listed(image.files[0] for image in images)}{bands}...")
    field = new_field(layouts, arguments.features or FEATURES[0], n_jobs=arguments.jobs, **params)
    with worded_for_command(list(layouts)):
        if arguments.objects:
            return Model(ObjectSegmenter(field).fit(X, y), band_endings=band_endings(first))
        field.fit(X, y)
    are_drawn = is_annotation(truth.holding(classes[0])) and arguments.background is None
    if are_drawn and field.label_style_ != "dense":
        warnings.warn(f"The model learned from the drawn pixels only. {BACKGROUND}", stacklevel=2)
    styles = {label: truth.styles[label] for label in field.classes_.tolist()}
    return Model(field, styles, band_endings=band_endings(first))


def _pairs(images: list[str], labels: str) -> dict[Files, Path]:
    if len(images) > 1 and not (Path(labels).is_file() and is_annotation(Path(labels))):
        raise ValueError(
            "Several IMAGES are the bands of one scene, and need one vector file as LABELS. For "
            'many images, give their folder, or a pattern in quotes such as "images/*.png".'
        )
    pairing = pair_files(images, labels)
    pairing.check(partial=True)
    if bare := pairing.unlabelled:
        warnings.warn(
            f"{len(bare)} of the {len(bare) + len(pairing.labels_of)} images have no labels, and "
            f"are left out: {listed(bare)}.",
            stacklevel=2,
        )
    return pairing.labels_of


def _classes(truth: TrueLabels, arguments: Namespace) -> list[Any]:
    """Return the labels to learn, which must be two or more."""
    classes = sorted(truth.styles.keys() - {truth.ignored})
    if len(classes) < 2:
        is_said = arguments.objects or arguments.background is not None
        raise ValueError(
            f"The labels in {arguments.labels[-1]} hold only the classes {classes}, but a model "
            "needs two or more. "
            + ("Label something else too." if is_said or truth.ignored is not None else BACKGROUND)
        )
    if len(classes) > MAX_CLASSES and not arguments.objects:
        raise ValueError(
            f"With {truth.holding(classes[-1])} there are {len(classes)} labels, and the limit is "
            f"{MAX_CLASSES} classes. If each object has its own number, give --objects."
        )
    return classes


def _reader(files: Files, labels: Summary, arguments: Namespace) -> ImageReader:
    """Open an image. The shape of its labels tells which of its axes, if any, holds channels."""
    for axis in (None, 0, -1):
        image = ImageReader(files, axis)
        sides, wanted = ([n for n in x.shape if n > 1] for x in (image.layout, labels))
        if image.layout.ndim <= 3 and sides == wanted:
            return ImageReader(files, axis, pixel_size=arguments.pixel_size)
    raise ValueError(
        f"{labels.path} has the shape {labels.shape}, and {files[0].name} has "
        f"{image.raster.shape}. Expected one label for each pixel of an image or a volume."
    )


def _refuse_canvas(targets: Targets, truth: TrueLabels) -> None:
    if (canvas := find_unpainted_label(targets)) is not None:
        option = f'"{canvas}"' if isinstance(canvas, str) else canvas
        raise ValueError(
            f"In {truth.holding(canvas)}, the label {canvas} covers nearly everything, and the "
            "others look like brush strokes. If it marks what is unpainted, give --ignore-label "
            f"{option}. If it is a class, give --ignore-label none."
        )
