"""Label many files, so that nothing is lost and a second run does only what is missing."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import joblib

from ..datasets._files import Files, join_bands, natural_order
from ..datasets._whole_files import written_whole
from ..extractors import PretrainedExtractor
from ..extractors._backbone import load_network
from .areas import area_table
from .examples import Watch, unwatched
from .file_labelling import Task, kept, label_file
from .models import Model
from .receipts import HOME, Receipt, choose_stems, digest, read_receipts, short_paths, stamp

TABLE = "areas.csv"
N_NAMED = 10
"""So many failures are named again in the summary."""

Outcomes = Iterable[tuple[Task, str | None]]
"""Each task as it ends, with the cause if it has failed."""


@dataclass(frozen=True)
class Tally:
    target: Path
    n_files: int
    n_earlier: int
    """Those that an earlier run has labelled."""
    n_labelled: int
    """With the earlier ones."""
    failures: tuple[tuple[str, str], ...] = ()
    """Each a file's name and the cause."""
    last: str = ""

    def after(self, name: str, failure: str | None) -> "Tally":
        if failure is None:
            return replace(self, n_labelled=self.n_labelled + 1, last=name)
        return replace(self, failures=(*self.failures, (name, failure)), last=name)

    def __str__(self) -> str:
        text = f"Labelled {self.n_labelled} of {self.n_files} images, into {self.target}."
        if self.n_earlier:
            text += f" {self.n_earlier} of them had been done before."
        if names := [name for name, _ in self.failures]:
            more = f" and {len(names) - N_NAMED} more" if len(names) > N_NAMED else ""
            text += f" Failed: {', '.join(names[:N_NAMED])}{more}."
        return text


def one_by_one(model: Model, tasks: Sequence[Task], watch: Watch = unwatched) -> Outcomes:
    extractor = model.field.features_.extractor
    if isinstance(extractor, PretrainedExtractor):
        load_network(os.fspath(extractor.model))  # If it is missing, say so once.
    return ((task, label_file(model, task, watch)) for task in tasks)


def label_files(
    model: Model,
    images: Sequence[Files],
    target: Path,
    *,
    file_format: str | None = None,
    probabilities: bool = False,
    strokes: Mapping[Path, Path] | None = None,
    run: Callable[[Model, Sequence[Task]], Outcomes] = one_by_one,
) -> Iterator[Tally]:
    """Yield a tally at the start, after each file, and after the table of areas.

    ``strokes`` gives, for an image, the file of strokes that its labels must agree with.
    """
    target = target.expanduser().resolve()
    images = list(dict.fromkeys(tuple(map(_normal, files)) for files in images))
    images = join_bands(images, model.band_endings, model.field.n_features_in_)
    _make_folder(target, images)
    with _locked(target):
        for leftover in (target / HOME).glob("*/"):  # Of a run that was killed.
            shutil.rmtree(leftover, ignore_errors=True)
        receipts, key, tasks = read_receipts(target), model_key(model), []
        for files, stem in zip(images, choose_stems(images, receipts), strict=True):
            painted = (strokes or {}).get(files[0])
            version = f"{key} {stamp(files)} {digest(painted) if painted else ''}"
            receipt = receipts.get(stem, Receipt(""))
            receipt = replace(receipt, source=str(files[0]), stamp=stamp(files))
            task = Task(files, painted, target, stem, file_format, probabilities, version, receipt)
            if task.missing():
                tasks.append(task)
        n_earlier = len(images) - len(tasks)
        tally = Tally(target, len(images), n_earlier, n_earlier)
        outcomes = run(model, tasks) if tasks else ()
        if tasks and _is_own_table(target):
            (target / TABLE).unlink()  # If this run were interrupted, the table would mislead.
        yield tally
        names = dict(zip(images, _names([files[0] for files in images]), strict=True))
        for task, failure in outcomes:
            yield (tally := tally.after(names[task.files], failure))
        try:
            _write_table(target, key)
        except OSError as error:
            yield tally.after(TABLE, str(error))


@contextmanager
def _locked(target: Path) -> Iterator[None]:
    """Keep out other runs, which would choose the same names. A killed run's lock is free."""
    from filelock import FileLock, Timeout

    lock = FileLock(target / HOME / "lock", thread_local=False)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise OSError(
            f"Another run is writing to {target}. Wait for it, or name another folder."
        ) from None
    try:
        yield
    finally:
        lock.release()


def _names(paths: Sequence[Path]) -> list[str]:
    return ["/".join(parts) for parts in short_paths(paths)]


def model_key(model: Model) -> str:
    """Return a hash of all that the labels depend on."""
    return joblib.hash(model.with_threads(None))


def _normal(path: Path) -> Path:
    """Spell a file's folder one way. A link to a file keeps its own name."""
    return path.parent.resolve() / path.name


def _make_folder(target: Path, images: Sequence[Files]) -> None:
    if target.exists() and not target.is_dir():
        raise ValueError(f"{target} is a file. Name a folder for the labels.")
    folders = {own.parent for files in images for path in files for own in (path, path.resolve())}
    if target.exists() and any(own.exists() and target.samefile(own) for own in folders):
        raise ValueError(
            f"{target} holds the images, where labels could overwrite them or be taken for them. "
            "Name another folder."
        )
    (target / HOME).mkdir(parents=True, exist_ok=True)


def _is_own_table(target: Path) -> bool:
    own = digest(target / TABLE)
    return own is not None and own == digest(target / HOME / TABLE)


def _write_table(target: Path, key: str) -> None:
    """Write the areas of all labels in the folder that this model has made, in any run."""
    receipts = sorted(
        (own for own in read_receipts(target).values() if own.version.startswith(key)),
        key=lambda own: natural_order(own.source),
    )
    names = _names([Path(own.source) for own in receipts])
    table = area_table(zip(names, (own.areas for own in receipts), strict=True))
    path = target / TABLE
    if path.is_file() and path.read_bytes() == table:
        return
    if os.path.lexists(path) and not _is_own_table(target):
        raise kept(path)
    path.unlink(missing_ok=True)
    for place in (target / HOME / TABLE, path):
        with written_whole(place) as written:
            written.write_bytes(table)
