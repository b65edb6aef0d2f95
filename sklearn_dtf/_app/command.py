"""The arguments of ``sklearn-dtf``. Results go to standard output, and all else to standard error.

Each subcommand is the function ``run`` of its own module. That module is imported only after the
arguments are parsed, so that help and mistakes are answered at once.
"""

import argparse
import io
import os
import re
import sys
import warnings
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .. import __version__
from .._utils.wording import printable, worded_for_command

NAME = "sklearn-dtf"
FAILED, INTERRUPTED = 1, 130
FEATURES = ("pretrained", "filters")
FORMATS = ("png", "tif", "nii.gz", "geojson", "gpkg")
DEFAULT_JOBS = 4
"""The most threads that ``predict`` takes unasked: on a large image, each holds a tile."""
POSITIVE = r"(?=[\d.]*[1-9])(?:\d+\.?\d*|\.\d+)"
PIXEL_SIZE = rf"({POSITIVE}(?:x{POSITIVE}){{0,2}}) ?(nm|um|mm|cm|m|km)"
MICRO_AS_U = str.maketrans("\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}", "uu")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    if not all(map(find_spec, ("skops", "dask", "tifffile", "filelock"))):
        say('error: the command needs the extra "app": pip install ".[app]" in the source folder.')
        return FAILED
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack the letters of a name.
        sys.stdout.reconfigure(errors="backslashreplace")
    say_once = cache(say)
    try:
        subcommand = import_module(arguments.module, __package__)
        with warnings.catch_warnings(), worded_for_command():
            warnings.showwarning = lambda message, *_, **__: say_once(f"warning: {message}")
            return subcommand.run(arguments) or 0
    except BrokenPipeError:  # The reader, such as head, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except (ValueError, OSError, ImportError, MemoryError) as error:
        say(f"error: {str(error) or 'out of memory'}")
        return FAILED
    except KeyboardInterrupt:
        say("Interrupted. No file is half written. The same command does what is missing.")
        return INTERRUPTED


def say(text: str) -> None:
    """Write to standard error, with control characters as escapes."""
    print(*map(printable, text.split("\n")), sep="\n", file=sys.stderr, flush=True)


def _label(text: str) -> int | str | None:
    """Read a label as a number if it is one."""
    if text.lower() == "none":
        return None
    return int(text) if text.removeprefix("-").isdecimal() else text


def _jobs(text: str) -> int:
    if text != "-1" and not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(f"expected a positive number, or -1 for all; got {text!r}")
    return int(text)


def _pixel_size(text: str) -> tuple[tuple[float, ...], str]:
    """Return a pixel's sides, either one for all axes or one for each, and their unit."""
    if not (found := re.fullmatch(PIXEL_SIZE, text.translate(MICRO_AS_U))):
        raise argparse.ArgumentTypeError(
            "expected a length in nm, um, mm, cm, m or km, such as 0.65um, or one for each axis, "
            f"such as 2x0.5x0.5um; got {text!r}"
        )
    return tuple(map(float, found[1].split("x"))), found[2]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(NAME, description="Label the pixels of images and volumes.")
    parser.add_argument("--version", action="version", version=f"{NAME} {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, module: str, text: str) -> Any:
        subparser = commands.add_parser(
            name, help=text, description=f"{text[0].upper()}{text[1:]}."
        )
        subparser.set_defaults(module=module)
        return subparser.add_argument

    images = 'a folder, a file, or a pattern in quotes such as "cases/*/t1.nii.gz"'
    features = {
        "choices": FEATURES,
        "help": "pretrained, the default, adds a network to the filters, and downloads it once",
    }
    pixel_size = {
        "metavar": "SIZE",
        "type": _pixel_size,
        "help": "such as 0.65um, or 2x0.5x0.5um for a stack; it overrules the files",
    }

    add = command("paint", ".painting", "open napari on a folder, where the last work stopped")
    add("folder", metavar="FOLDER", type=Path)
    add("--features", **features)

    add = command("train", ".training", "fit a model to masks, strokes, annotations or a project")
    add("images", metavar="IMAGES", help=f"{images}; or the files of a scene's bands")
    add(
        "labels",
        metavar="LABELS",
        nargs="*",
        help="a folder, a pattern or a file; leave it out for what was painted in IMAGES",
    )
    add("-o", "--output", metavar="MODEL", type=Path, required=True, help="such as model.skops")
    _add_label_options(add)
    add("--features", **features)
    add("--pixel-size", **pixel_size)
    add("--jobs", metavar="N", type=_jobs, default=-1, help="threads; by default one for each core")

    add = command("predict", ".predicting", "label images, and write their areas and a report")
    add("model", metavar="MODEL", type=Path, help="the file that train wrote")
    add("images", metavar="IMAGES", nargs="+", help=images)
    add("-o", "--output", metavar="FOLDER", type=Path, required=True, help="for all results")
    add("--format", choices=FORMATS, help="by default tif, and nii.gz for NIfTI")
    add("--probabilities", action="store_true", help="also write each class's probability")
    add(
        "--objects",
        metavar="CLASS",
        help="count and measure the objects of this class; a model of objects needs no option",
    )
    add("--pixel-size", **pixel_size)
    add("--jobs", metavar="N", type=_jobs, help=f"threads; by default up to {DEFAULT_JOBS}")
    add("--scheduler", metavar="ADDRESS", help="spread the files over this Dask cluster")

    add = command("score", ".scoring", "compare predictions with true labels")
    add("labels", metavar="LABELS", help="masks or annotation files")
    add("predictions", metavar="PREDICTIONS", help="the folder that predict wrote")
    _add_label_options(add)
    add("--json", action="store_true", help="print JSON in place of a table")
    return parser


def _add_label_options(add: Any) -> None:
    """Add the options that say how to read true labels."""
    add(
        "--ignore-label",
        metavar="N",
        type=_label,
        default=...,  # None is an answer: that every label is a class.
        help="the label of unlabelled pixels, or none; by default 255 or -1 beside 0, 1, ...",
    )
    add(
        "--background",
        metavar="NAME",
        type=_label,
        help="the class of all that annotation files leave undrawn",
    )
    add("--column", metavar="NAME", help="the column of a vector file that holds the classes")
    add("--layer", metavar="NAME", help="the layer of a vector file that has several")
    add(
        "--objects",
        action=argparse.BooleanOptionalAction,
        help="whether the masks give each object its own number",
    )
