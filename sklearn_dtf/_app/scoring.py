"""``sklearn-dtf score``: the report on a folder of predictions."""

import json
import math
import os
import warnings
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .._images.label_pairs import PIXELS_AT_ONCE, count_objects, count_pair
from .._images.sequences import load
from .._utils.wording import ScoreTable, about_file
from ..datasets._files import (
    PREDICTED,
    Files,
    ImageReader,
    Layout,
    NumbersAreNoClassesError,
    indexed,
    is_annotation,
    pair_files,
    read_labels,
)
from ..metrics import tabulate
from .class_matching import Class, Confusion, classes_of, matching_field
from .command import FAILED, say
from .true_labels import UNSAID, TrueLabels, check_are_labels, numbered_pieces

GROUND_AND_OBJECT = {False: Class(0, 0, "background"), True: Class(1, 1, "object")}


@dataclass(frozen=True)
class Comparison:
    """The counts of one image."""

    labels: Path
    prediction: Path
    layout: Layout
    confusion: Confusion
    listed: set[Class]
    """The classes that the prediction's file knows."""
    objects: tuple[int, int, int]
    """How many are matched, true and predicted."""


def run(arguments: Namespace) -> int:
    images, ignored, failures = _compare_folders(arguments)
    for failure in failures:
        say(f"error: {failure}")
    confusion: Confusion = sum((image.confusion for image in images), Counter())
    if not confusion:
        raise ValueError(f"No labelled pixel of {arguments.labels} could be scored.")
    listed = {known for image in images for known in image.listed}
    field = matching_field(confusion, listed, images[0].labels, images[0].prediction)
    report = _report(images, field, ignored)
    folder = os.path.commonpath([image.labels.parent for image in images])
    rows = [
        {"image": image.labels.relative_to(folder).as_posix()}
        | _means([image], _report([image], field, ignored), arguments.objects)
        for image in images
    ]
    totals = _means(images, report, arguments.objects)
    n_missing = sum(n for (_, found), n in confusion.items() if found is None)
    if n_missing:
        warnings.warn(
            f"{n_missing:,} of the {confusion.total():,} labelled pixels have no prediction, and "
            "count as misses. Without them, the mean IoU is "
            f"{_report(images, field, ignored, count_missing=False)['iou'][-1]:.4f}.",
            stacklevel=2,
        )
    if arguments.ignore_label is UNSAID:
        _warn_of_unpredicted(confusion, field)
    if arguments.json:
        classes = [
            dict(zip(report, row, strict=True)) for row in zip(*report.values(), strict=True)
        ]
        details = {"classes": classes[:-1], "images": rows, "unit": report.unit}
        text = json.dumps(totals | details | {"unpredicted": n_missing, "failures": failures})
        # JSON has no NaN, so it becomes null.
        print(json.dumps(json.loads(text, parse_constant=lambda _: None), indent=2))
    else:
        rows.append({"image": "all"} | totals)
        print(ScoreTable({key: [row[key] for row in rows] for key in rows[0]}), report, sep="\n\n")
    return FAILED if failures else 0


def _compare_folders(arguments: Namespace) -> tuple[list[Comparison], Any, list[str]]:
    """Return the counts of each pair of files, the ignored label, and what could not be scored."""
    folder = Path(arguments.predictions).expanduser()
    if arguments.objects and (folder / "objects").is_dir():
        folder /= "objects"
    elif arguments.objects and (folder / PREDICTED).exists():
        raise ValueError(f"{folder} holds classes, but no objects. Run predict with --objects.")
    pairing, images = pair_files(folder, arguments.labels), []
    truth = TrueLabels(pairing.labels_of, arguments, goes_on=True)
    failures = [f"{path.name}: it has no prediction in {folder}." for path in pairing.strays]
    failures += truth.failures
    for files, summary in truth.summaries.items():
        try:
            images.append(_compare(truth, files, arguments.objects))
        except (ValueError, OSError) as error:
            failures.append(about_file(summary.path.name, error))
    predicted = {found.code for image in images for _, found in image.confusion if found}
    if arguments.objects or (arguments.ignore_label is UNSAID and truth.ignored in predicted):
        return images, None, failures
    truth.warn_of_void()
    for image in images:
        for pair in [pair for pair in image.confusion if pair[0].label == truth.ignored]:
            del image.confusion[pair]
    return images, truth.ignored, failures


def _compare(truth: TrueLabels, files: Files, objects: bool) -> Comparison:
    if len(files) > 1:
        raise ValueError(f"it has {len(files)} predictions. Name the one to score.")
    true = truth.read(files)
    try:
        found = read_labels(files[0])
    except NumbersAreNoClassesError:
        found = read_labels(files[0], as_shown=True, objects=objects)
    check_are_labels(found)
    true_map, found_map = true.values.squeeze(), found.values.squeeze()
    if true_map.shape != found_map.shape:
        raise ValueError(
            f"{true.path} has the shape {true_map.shape}, but {files[0]} has {found_map.shape}."
        )
    if objects:
        found_map = load(found_map)
        numbers = numbered_pieces(found_map) if len(found.found - {0}) == 1 else found_map
        counts = count_objects(true_map, np.ma.filled(numbers, 0), 0.5, files[0].name)
        true_map, found_map = true_map != 0, found_map != 0
        true_classes = classes = GROUND_AND_OBJECT
    else:
        true_classes, classes, counts = classes_of(true), classes_of(found), (0, 0, 0)
    confusion: Confusion = Counter()
    for label, prediction, n_pixels in _count_pairs(true_map, found_map):
        confusion[true_classes[label], classes.get(prediction)] += n_pixels
    layout = ImageReader(files).layout
    if not is_annotation(true.path) and _reaches_beyond(ImageReader((true.path,)).layout, layout):
        warnings.warn(
            f"{true.path} reaches beyond {files[0]}. Only what lies on that is scored.",
            stacklevel=2,
        )
    return Comparison(true.path, files[0], layout, confusion, set(classes.values()), counts)


def _reaches_beyond(mask: Layout, image: Layout) -> bool:
    """Tell whether a mask of other pixels than its image's covers clearly more ground."""
    areas = [math.prod((*layout.shape, *(layout.spacing or ()))) for layout in (mask, image)]
    is_placed = mask.unit == image.unit and sorted(mask.shape) != sorted(image.shape)
    return is_placed and mask.ndim == image.ndim and areas[0] > 1.01 * areas[1]


def _count_pairs(true: Any, predicted: Any) -> Iterator[tuple[Any, Any, int]]:
    """Yield a true and a predicted label, or ``None`` for none, and a number of such pixels."""
    n_rows = max(PIXELS_AT_ONCE // math.prod(true.shape[1:]), 1)
    for start in range(0, len(true), n_rows):
        labels, rows = indexed(load(true[start : start + n_rows]))
        predictions, columns = indexed(load(predicted[start : start + n_rows]))
        pairs, _ = count_pair(rows, columns, None, -1, "the labels")  # Masked pixels have -1.
        for row, column, n_pixels in zip(pairs.true, pairs.predicted, pairs.sizes, strict=True):
            yield labels[row], None if column < 0 else predictions[column], int(n_pixels)


def _report(
    images: list[Comparison], field: str, ignored: Any, count_missing: bool = True
) -> ScoreTable:
    """Return each class's scores and areas, with the images pooled."""
    (unit, ndim), *others = {(image.layout.unit, image.layout.ndim) for image in images}
    has_unit = unit is not None and not others
    # By class: the pixels in both maps, in the truth and in the prediction; and their areas.
    sums: dict[Any, Any] = defaultdict(lambda: np.zeros((2, 3)))
    classes = []
    for image in images:
        pixel = (1, math.prod(image.layout.spacing or ()) if has_unit else 1)
        for (true, found), n in image.confusion.items():
            if found and (ignored is None or ignored not in (found.code, found.name)):
                is_right = getattr(found, field) == getattr(true, field)
                sums[getattr(found, field)] += np.outer(pixel, (n if is_right else 0, 0, n))
                classes.append(found)
            if found or count_missing:
                sums[getattr(true, field)] += np.outer(pixel, (0, n, 0))
                classes.append(true)
    # A class is shown by its name, if either side gives one.
    shown = {getattr(c, field): c for c in sorted(classes, key=lambda c: c.name is not None)}
    keys = sorted(shown, key=lambda key: (shown[key].code or 0, str(key)))
    counts, areas = np.reshape([sums[key] for key in keys], (-1, 2, 3)).transpose(1, 2, 0)
    titles = [shown[key].title for key in keys]
    return tabulate(titles, counts, areas, f"{unit}^{ndim}" if has_unit else "pixels")


def _means(images: list[Comparison], report: ScoreTable, objects: bool) -> dict[str, Any]:
    means = {f"mean_{name}": report[name][-1] for name in ("iou", "dice", "precision", "recall")}
    if objects:
        matched, true, predicted = np.sum([image.objects for image in images], axis=0).tolist()
        means["object_f1"] = 2 * matched / (true + predicted) if true + predicted else 1.0
    return means


def _warn_of_unpredicted(confusion: Confusion, field: str) -> None:
    predicted = {getattr(found, field) for _, found in confusion if found}
    if missed := {true.label for true, _ in confusion if getattr(true, field) not in predicted}:
        warnings.warn(
            f"The label {max(missed)} is never predicted. If it marks unlabelled pixels, give it "
            "to --ignore-label.",
            stacklevel=2,
        )
