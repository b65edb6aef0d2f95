"""``sklearn-dtf score``: the report on a folder of predictions."""

import json
import warnings
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .._images.lazy import LazySequence
from .._images.sequences import load
from .._score_table import ScoreTable
from ..datasets._label_files import read_labels
from ..datasets._pairing import pair_files
from ..datasets._reading import open_image
from ..metrics import pixel_report
from .command import FAILED, say
from .layouts import Files, Layout, layout_of
from .true_labels import UNSAID, LabelReader, label_to_ignore, labels_in


@dataclass(frozen=True)
class Comparison:
    true: Any
    predicted: Any
    names: dict[Any, str]
    layout: Layout


def run(arguments: Namespace) -> int:
    report, failures = score_folder(
        arguments.labels, arguments.predictions, arguments.ignore_label, arguments.background
    )
    for failure in failures:
        say(f"error: {failure}")
    if not arguments.json:
        print(report)
        return FAILED if failures else 0
    *classes, totals = (
        {name: None if value != value else value for name, value in zip(report, row, strict=True)}
        for row in zip(*report.values(), strict=True)
    )
    means = {f"mean_{name}": totals[name] for name in ("iou", "dice", "precision", "recall")}
    print(
        json.dumps(
            means | {"classes": classes, "unit": report.unit, "failures": failures}, indent=2
        )
    )
    return FAILED if failures else 0


def score_folder(
    labels: str, predictions: str, ignore_label: Any = UNSAID, background: Any = None
) -> tuple[ScoreTable, list[str]]:
    """Return the report on the files that can be compared, and what is wrong with each other."""
    strays: list[Path] = []
    predicted_files, label_files = pair_files(predictions, labels, partial=True, strays=strays)
    failures = [f"{path.name}: it has no prediction in {predictions}." for path in strays]
    reader, pairs, layouts = LabelReader(label_files, background), [], []
    names: dict[Any, str] = {}
    true: set[Any] = set()
    predicted: set[Any] = set()
    for path, files in zip(label_files, predicted_files, strict=True):
        try:
            own = _compare(reader, path, files)
        except (ValueError, OSError) as error:
            failures.append(f"{path.name}: {error}")
            continue
        pairs.append((path, files))
        layouts.append(own.layout)
        names |= own.names
        true |= labels_in(own.true)
        predicted |= labels_in(own.predicted)
    if not pairs:
        raise ValueError("No file could be scored.\n" + "\n".join(failures))
    ignored = label_to_ignore(ignore_label, true, predicted)
    if ignore_label is UNSAID and (missed := sorted(true - predicted - {ignored}, key=str)):
        warnings.warn(
            f"The label {missed[0]} is never predicted. If it marks unlabelled pixels, give "
            f"--ignore-label {missed[0]}.",
            stacklevel=2,
        )
    y_true = LazySequence(lambda n: load(reader.read(*pairs[n]).values), range(len(pairs)))
    y_pred = LazySequence(lambda n: _compare(reader, *pairs[n]).predicted, range(len(pairs)))
    report = pixel_report(
        y_true, y_pred, ignore_label=ignored, target_names=names, **_sizes(layouts)
    )
    return report, failures


def _compare(reader: LabelReader, path: Path, files: Files) -> Comparison:
    """Read two maps. If the truth has names, the prediction's numbers become its file's."""
    truth, found = reader.read(path, files), read_labels(files[0], lazy=False)
    true, predicted = truth.values, found.values
    if np.squeeze(true).shape != np.squeeze(predicted).shape:
        raise ValueError(f"it has the shape {true.shape}, but {files[0]} has {predicted.shape}.")
    layout, predicted = layout_of(open_image(files)), predicted.reshape(true.shape)
    if true.dtype.kind not in "OU":
        return Comparison(true, predicted, found.names | truth.names, layout)
    if not labels_in(predicted) <= found.names.keys():
        raise ValueError(f"its classes are names, but {files[0]} does not name all of its numbers.")
    named = np.ma.masked_array(np.full(true.shape, "", object), np.ma.getmaskarray(predicted))
    for number, name in found.names.items():
        named.data[np.ma.getdata(predicted) == number] = name
    return Comparison(true, named, {}, layout)


def _sizes(layouts: list[Layout]) -> dict[str, Any]:
    """Return the pixels' sizes, if all files give them in one unit."""
    kinds = {(own.unit, own.ndim) for own in layouts}
    if len(kinds) > 1 or layouts[0].unit is None:
        return {}
    return {"spacing": [own.spacing for own in layouts], "unit": layouts[0].unit}
