"""The files that sum up a batch: its two tables and its report."""

import csv
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..datasets._files import PREDICTED, hidden_folder, natural_order
from .file_labelling import kept
from .manifests import Manifest, digest, read_details, short_paths
from .models import Model
from .report import write_report

SUMMARIES = AREAS, OBJECTS, REPORT = "areas.csv", "objects.csv", "report.html"
AREA_COLUMNS = ("image", "label", "class", "pixels", "area", "unit", "fraction")
MONTH = (
    "(jan|january|feb|february|mar|march|apr|april|may|june?|july?|aug|august|sept?|september"
    "|oct|october|nov|november|dec|december)"
)
FORMULA, NUMBER = r"\s*[=+\-@].*|[\t\r].*", r"\s*[\d.($][\d\s.,:/%()e+-]*"
DATE = rf"{MONTH}[-/ ]?\d[\d, ]*|\d+[-/ ]?{MONTH}[-/ \d]*"
NOT_TEXT = re.compile(f"{FORMULA}|{NUMBER}|{DATE}|true|false", re.IGNORECASE | re.DOTALL)
"""What a spreadsheet would not leave as it is, such as the name of the protein Oct4."""

Failures = Sequence[tuple[str, str]]
"""Each a file's name and the cause."""


def write_summaries(
    model: Model, target: Path, manifests: dict[str, Manifest], failures: Failures
) -> Failures:
    """Sum up the images of these manifests. Return the files that could not be put in place."""
    stems = sorted(manifests, key=lambda stem: natural_order(manifests[stem].source))
    names = short_paths([Path(manifests[stem].source) for stem in stems])
    results = {stem: (name, manifests[stem]) for stem, name in zip(stems, names, strict=True)}
    areas = [row | {"image": name} for name, manifest in results.values() for row in manifest.areas]
    optional = [column for column in ("objects", "frame") if any(column in row for row in areas)]

    unplaced = []
    with hidden_folder(target / PREDICTED) as stage:
        write_table(stage / AREAS, [*AREA_COLUMNS, *optional], areas)
        if "objects" in optional:
            _write_objects(stage / OBJECTS, target, dict(zip(stems, names, strict=True)))
        write_report(stage / REPORT, model, target, results, failures)
        for name in SUMMARIES:
            try:
                _replace(target, stage / name)
            except PermissionError as error:
                advice = "If another program has it open, close it there and run this again."
                unplaced.append(
                    (name, f"{target / name} is out of date: {error.strerror}. {advice}")
                )
            except OSError as error:
                unplaced.append((name, str(error)))
    return unplaced


def _write_objects(path: Path, target: Path, names: dict[str, str]) -> None:
    """Write an image's objects at a time, since all of them may not fit in memory."""

    def tables() -> Iterator[tuple[str, dict[str, list[Any]]]]:
        for stem, name in names.items():
            yield from ((name, table) for table in read_details(target, stem)["objects"])

    columns = dict.fromkeys(column for _, table in tables() for column in table)
    rows = (
        dict(zip(table, values, strict=True), image=name)
        for name, table in tables()
        for values in zip(*table.values(), strict=True)
    )
    write_table(path, ["image", *columns], rows)


def write_table(path: Path, columns: Sequence[str], rows: Iterable[dict[str, Any]]) -> None:
    """Write CSV, with the byte order mark by which spreadsheets know UTF-8."""
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        csv.writer(file).writerow(columns)
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([_cell(row.get(name)) for name in columns] for row in rows)


def _cell(value: Any) -> Any:
    """Round a number to eight digits, and mark text that a spreadsheet would compute."""
    if isinstance(value, float):
        return float(f"{value:.8g}")
    return f"'{value}" if isinstance(value, str) and NOT_TEXT.fullmatch(value) else value


def remove_summaries(target: Path) -> None:
    """Remove those that nobody has edited or holds open."""
    for name in SUMMARIES:
        with suppress(OSError):
            _remove_unedited(target, name)


def _replace(target: Path, new: Path) -> None:
    """Put a summary in place, or remove the old one if there is no ``new``."""
    path = target / new.name
    if digest(path) == digest(new):
        return
    _remove_unedited(target, new.name)
    if new.exists():
        if os.path.lexists(path):
            raise kept(path)
        shutil.copyfile(new, target / PREDICTED / new.name)
        new.replace(path)


def _remove_unedited(target: Path, name: str) -> None:
    """Remove a summary that still equals the copy that was kept of it."""
    if (target / name).is_file() and digest(target / name) == digest(target / PREDICTED / name):
        (target / name).unlink()
