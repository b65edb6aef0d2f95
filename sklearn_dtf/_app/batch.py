"""Label many files, so that nothing is lost and a second run does only what is missing."""

import os
import shutil
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import joblib

from ..datasets._files import PREDICTED, Files, Spacing, join_bands
from ..extractors import PretrainedExtractor
from ..extractors._backbone import load_network
from .examples import Watch, unwatched
from .file_labelling import Options, Task, label_file
from .manifests import (
    Manifest,
    choose_stems,
    digest,
    fingerprint,
    manifest_path,
    read_details,
    read_manifests,
    short_paths,
)
from .models import Model
from .summaries import REPORT, remove_summaries, write_summaries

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
        if self.n_labelled:
            text += f" Check them in {REPORT} there."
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
    objects: str | None = None,
    pixel_size: tuple[Spacing, str] | None = None,
    strokes: Mapping[Path, Path] | None = None,
    run: Callable[[Model, Sequence[Task]], Outcomes] = one_by_one,
) -> Iterator[Tally]:
    """Yield a tally at the start, after each file, and for each summary that cannot be written.

    ``objects`` is the name or number of the class to count. ``strokes`` gives, for an image, the
    file of strokes that its labels must agree with.
    """
    options = Options(file_format, probabilities, model.counted_label(objects), pixel_size)
    target, key = target.expanduser().resolve(), model_key(model)
    images = list(dict.fromkeys(tuple(map(_normal, files)) for files in images))
    images = join_bands(images, model.band_endings, model.field.n_features_in_)
    _make_folder(target, images)
    with _locked(target):
        for leftover in (target / PREDICTED).glob("*/"):  # Of a run that was killed.
            shutil.rmtree(leftover, ignore_errors=True)
        tasks = _plan(key, images, target, options, strokes or {})
        pending = [task for task in tasks if task.missing()]
        n_earlier = len(tasks) - len(pending)
        yield (tally := Tally(target, len(tasks), n_earlier, n_earlier))
        try:
            for task, failure in run(model, pending) if pending else ():
                if not tally.last:
                    remove_summaries(target)  # They would mislead if this run were killed.
                yield (tally := tally.after(task.name, failure))
        except BaseException:
            if results := _results(target, key, tasks):
                write_summaries(model, target, results, tally.failures)
            raise
        for failed in write_summaries(model, target, _results(target, key, tasks), tally.failures):
            yield (tally := tally.after(*failed))


def model_key(model: Model) -> str:
    """Return a hash of all in a model that the labels depend on."""
    return joblib.hash(model.with_threads(None))


def _plan(
    key: str, images: Sequence[Files], target: Path, options: Options, strokes: Mapping[Path, Path]
) -> list[Task]:
    """Return a task for each image, with what earlier runs have left of it."""
    stamps = {files: fingerprint(files) for files in images}
    _follow_images(target, stamps)
    manifests, tasks = read_manifests(target), []
    stems, names = choose_stems(images, manifests), short_paths([files[0] for files in images])
    for files, stem, name in zip(images, stems, names, strict=True):
        painted = strokes.get(files[0])
        version = f"{key} {stamps[files]} {options.pixel_size} {painted and digest(painted)}"
        earlier = manifests.get(stem, Manifest(str(files[0])))
        if earlier.stamp != stamps[files] and earlier.version.startswith(key):  # It has changed.
            earlier.discard(target, earlier.files)
        manifest = replace(earlier, stamp=stamps[files])
        tasks.append(Task(files, name, painted, target, stem, options, version, manifest))
    return tasks


def _follow_images(target: Path, stamps: dict[Files, str]) -> None:
    """Look for each image of an earlier run that is no longer where it was.

    In another folder it keeps its outputs. Under another name it gets new ones, and the old ones
    are deleted. If it is not found they are kept, since nothing could make them again.
    """
    manifests = read_manifests(target)
    known = {manifest.source: manifest.stamp for manifest in manifests.values()}
    new_stamps = {stamp for files, stamp in stamps.items() if known.get(str(files[0])) != stamp}
    new_paths = defaultdict(list)
    for (path, *_), stamp in stamps.items():
        if str(path) not in known:
            new_paths[path.name, stamp].append(str(path))

    gone = []
    for stem, manifest in manifests.items():
        if os.path.lexists(manifest.source):
            continue
        if paths := new_paths[Path(manifest.source).name, manifest.stamp]:
            replace(manifest, source=paths.pop(0)).write(target, stem, read_details(target, stem))
        elif manifest.stamp in new_stamps:
            manifest.discard(target, manifest.files)
            manifest_path(target, stem).unlink()
        else:
            gone.append(manifest.source)
    if gone:
        warnings.warn(
            f"{len(gone)} of the images of earlier runs are gone, such as {gone[0]}. The tables "
            f"leave them out. Their labels stay in {target} until you delete them.",
            stacklevel=2,
        )


def _results(target: Path, key: str, tasks: Sequence[Task]) -> dict[str, Manifest]:
    """Return the manifests of this model's labels, of any run, whose images are still there."""
    versions = {task.stem: task.version for task in tasks}
    return {
        stem: manifest
        for stem, manifest in read_manifests(target).items()
        if manifest.version.startswith(versions.get(stem, key)) and os.path.lexists(manifest.source)
    }


@contextmanager
def _locked(target: Path) -> Iterator[None]:
    """Keep out other runs, which would choose the same names. A killed run's lock is free."""
    from filelock import FileLock, Timeout

    lock = FileLock(target / PREDICTED / "lock", thread_local=False)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise OSError(
            f"Another run is writing to {target}. Wait for it, or name another folder."
        ) from None
    except (OSError, NotImplementedError):  # Some network drives have no locks.
        warnings.warn(f"{target} cannot be locked. Let no other run write to it.", stacklevel=2)
    try:
        yield
    finally:
        lock.release()


def _normal(path: Path) -> Path:
    """Spell a file's folder one way. A link to a file keeps its own name."""
    return path.parent.resolve() / path.name


def _make_folder(target: Path, images: Sequence[Files]) -> None:
    if target.exists() and not target.is_dir():
        raise ValueError(f"{target} is a file. Name a folder for the labels.")
    folders = {end.parent for files in images for path in files for end in (path, path.resolve())}
    if target.exists() and any(folder.exists() and target.samefile(folder) for folder in folders):
        raise ValueError(
            f"{target} holds the images, where labels could overwrite them or be taken for them. "
            "Name another folder."
        )
    (target / PREDICTED).mkdir(parents=True, exist_ok=True)
