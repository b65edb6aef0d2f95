"""``sklearn-dtf``. Results go to standard output, and all else to standard error."""

import argparse
import io
import json
import math
import os
import sys
import tempfile
import time
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from joblib import cpu_count

from .. import DecisionTreeField, __version__
from .._score_table import printable
from .batch import label_files, one_by_one
from .class_styles import names_of
from .cluster import on_cluster
from .examples import FEATURES
from .file_labelling import FORMATS, of_one_image
from .layouts import Files
from .listing import find_images
from .models import field_of, styles_of
from .project import Project
from .scoring import score_folder
from .skops_files import check_model_path, load_model, save_model
from .training import train_on_files, train_on_project
from .true_labels import UNSAID

NAME = "sklearn-dtf"
FAILED, INTERRUPTED = 1, 130
SECONDS_BETWEEN_REPORTS = 5
DEFAULT_JOBS = 4
"""At most: on a large image, each thread holds a tile."""


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    if not all(map(find_spec, ("skops", "dask", "tifffile", "filelock"))):
        _say('error: the command needs the extra "app": pip install ".[app]" in the source folder.')
        return FAILED
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack the letters of a name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            return arguments.run(arguments) or 0
    except BrokenPipeError:  # The reader, such as head, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except (ValueError, OSError, ImportError, MemoryError) as error:
        _say(f"error: {str(error) or 'out of memory'}")
        return FAILED
    except KeyboardInterrupt:
        goes_on = " The same command does what is missing." if arguments.run is _predict else ""
        _say(f"Interrupted. No file is half written.{goes_on}")
        return INTERRUPTED


def _say(text: str) -> None:
    print(*map(printable, text.split("\n")), sep="\n", file=sys.stderr, flush=True)


class _Seldom:
    """Says what it is told, unless it has just spoken."""

    _last = -math.inf

    def __call__(self, text: str, share: float) -> None:
        if time.monotonic() - self._last > SECONDS_BETWEEN_REPORTS:
            self._last = time.monotonic()
            _say(text)


def _paint(arguments: Any) -> None:
    project = Project.at(arguments.folder) or Project(arguments.folder)
    if arguments.features:
        project.settings.features = arguments.features
    if not (find_spec("napari") and any(map(find_spec, ("PySide6", "PyQt6", "PyQt5")))):
        raise ImportError(
            'paint needs napari and Qt: pip install ".[napari]" PySide6-Essentials in the source '
            "folder."
        )
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"} & set(
        os.environ
    ):
        raise OSError("paint needs a screen, but DISPLAY is not set.")
    import napari

    _, widget = napari.Viewer().window.add_plugin_dock_widget(NAME)
    widget.open_project(project)
    napari.run()


def _train(arguments: Any) -> None:
    path = arguments.output.expanduser()
    check_model_path(path)
    _check_writable(path)
    with redirect_stdout(sys.stderr):
        model = _fit(arguments, n_jobs=arguments.jobs, verbose=1)
    path.parent.mkdir(parents=True, exist_ok=True)
    save_model(model, path)
    names = names_of(styles_of(model))
    classes = ", ".join(str(names.get(label, label)) for label in model.classes_.tolist())
    print(printable(f"Saved {path}, with the classes {classes}."))
    if not math.isnan(model.validation_score_):
        print(f"Mean IoU on held-out labels: {model.validation_score_:.4f}")


def _check_writable(path: Path) -> None:
    """Fail before a long fit, and not after it."""
    folder = next(own for own in path.absolute().parents if own.exists())
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(f"Cannot write {path}: {error.strerror}. Choose another folder.") from error


def _fit(arguments: Any, **params: Any) -> DecisionTreeField:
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


def _predict(arguments: Any) -> int:
    import dask

    model = load_model(arguments.model.expanduser())
    images, is_whole = _all_images(arguments.images)
    if not images:
        return FAILED
    # A cluster has its own threads.
    n_jobs = arguments.jobs or (1 if arguments.scheduler else min(cpu_count(), DEFAULT_JOBS))
    field_of(model).set_params(n_jobs=n_jobs)
    tallies = label_files(
        model,
        images,
        arguments.output,
        file_format=arguments.format,
        probabilities=arguments.probabilities,
        run=(
            partial(on_cluster, arguments.scheduler)
            if arguments.scheduler
            else partial(one_by_one, watch=_Seldom())
        ),
    )
    tally = next(tallies)
    with dask.config.set(num_workers=n_jobs), warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", UserWarning)  # The same words may concern the next file.
        for new in tallies:
            for text in dict.fromkeys(str(own.message) for own in warned):
                _say(printable(f"warning: {new.last}: {of_one_image(text)}"))
            warned.clear()
            has_failed, tally = len(new.failures) > len(tally.failures), new
            n_done = min(tally.n_labelled + len(tally.failures), tally.n_files)
            news = "error: {}: {}".format(*tally.failures[-1]) if has_failed else tally.last
            _say(printable(f"[{n_done}/{tally.n_files}] {news}"))
    print(printable(tally))
    return 0 if is_whole and not tally.failures else FAILED


def _all_images(sources: Sequence[str]) -> tuple[list[Files], bool]:
    """Return the images, and whether each source has given some."""
    images, is_whole = [], True
    for source in sources:
        try:
            images += find_images(source)
        except (ValueError, OSError) as error:
            _say(f"error: {error}")
            is_whole = False
    return images, is_whole


def _score(arguments: Any) -> int:
    report, failures = score_folder(
        arguments.labels, arguments.predictions, arguments.ignore_label, arguments.background
    )
    for failure in failures:
        _say(f"error: {failure}")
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


def _label(text: str) -> Any:
    """Read a label as a number if it is one."""
    if text.lower() == "none":
        return None
    return int(text) if text.removeprefix("-").isdecimal() else text


def _jobs(text: str) -> int:
    if text != "-1" and not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(f"expected a positive number, or -1 for all; got {text!r}")
    return cpu_count() if text == "-1" else int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(NAME, description="Label the pixels of images and volumes.")
    parser.add_argument("--version", action="version", version=f"{NAME} {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Any, text: str) -> Any:
        own = commands.add_parser(
            run.__name__[1:], help=text, description=f"{text[0].upper()}{text[1:]}."
        )
        own.set_defaults(run=run)
        return own.add_argument

    def unlabelled(add: Any) -> None:
        text = "the label of unlabelled pixels, or none; by default 255 or -1 beside 0, 1, ..."
        add("--ignore-label", metavar="N", type=_label, default=UNSAID, help=text)
        text = "the class of all that annotation files leave undrawn"
        add("--background", metavar="NAME", type=_label, help=text)

    images = "a folder, a file, or a pattern in quotes such as 'cases/*/t1.nii.gz'"
    features = {
        "choices": FEATURES,
        "help": "pretrained, the default, adds a network to the filters, and downloads it once",
    }

    add = command(_paint, "open napari on a folder of images, where the last work stopped")
    add("folder", metavar="FOLDER", type=Path)
    add("--features", **features)

    add = command(_train, "fit a model to masks, strokes, annotation files or a project")
    add("images", metavar="IMAGES", help=images)
    add(
        "labels",
        metavar="LABELS",
        nargs="?",
        help="a folder or a pattern; leave it out for what was painted in IMAGES",
    )
    add("-o", "--output", metavar="MODEL", type=Path, required=True, help="such as model.skops")
    unlabelled(add)
    add("--features", **features)
    add(
        "--jobs",
        metavar="N",
        type=_jobs,
        default="-1",
        help="threads; by default one for each core",
    )

    add = command(_predict, "label images, and write a table of their areas")
    add("model", metavar="MODEL", type=Path)
    add("images", metavar="IMAGES", nargs="+", help=images)
    add("-o", "--output", metavar="FOLDER", type=Path, required=True)
    add("--format", choices=FORMATS, help="by default tif, and nii.gz for NIfTI")
    add("--probabilities", action="store_true", help="also write each class's probability")
    add("--jobs", metavar="N", type=_jobs, help=f"threads; by default up to {DEFAULT_JOBS}")
    add("--scheduler", metavar="ADDRESS", help="spread the files over this Dask cluster")

    add = command(_score, "compare predictions with true labels")
    add("labels", metavar="LABELS", help="masks or annotation files")
    add("predictions", metavar="PREDICTIONS", help="the folder that predict wrote")
    unlabelled(add)
    add("--json", action="store_true", help="print JSON in place of a table")
    return parser
