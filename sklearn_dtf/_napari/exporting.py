"""The labels of a folder, in a folder of their own."""

import shutil
from collections.abc import Generator
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from .._app.batch import Tally, label_files, model_key, one_by_one
from .._app.examples import Watch, unwatched
from .._app.manifests import read_manifests
from .._app.models import Model
from .._app.project import Project
from ..datasets._files import find_images


def label_folder(
    model: Model,
    source: Path,
    parent: Path,
    file_format: str | None = None,
    project: Project | None = None,
    watch: Watch = unwatched,
    objects: str | None = None,
) -> Generator[Tally, None, None]:
    """Label a file in each step, into ``parent``. The project's images agree with their strokes.

    The folder is new or empty, unless the same model has begun one. ``objects`` names the class
    to count.
    """
    with TemporaryDirectory() as copies:
        strokes = {}
        if project is not None:
            project.save()
            # The user may paint on, even with a class that this model lacks.
            for index, name in enumerate(project.painted()):
                copy = strokes[project.images[name][0]] = Path(copies, f"{index}.tif")
                shutil.copyfile(project.strokes_file(name), copy)
        images, key = find_images(source), model_key(model)
        names = (f"{source.name}_labels" + (f"_{n}" if n > 1 else "") for n in count(1))
        target = next(path for path in map(parent.joinpath, names) if _is_free(path, key))
        run = partial(one_by_one, watch=watch)
        yield from label_files(
            model,
            images,
            target,
            file_format=file_format,
            objects=objects,
            strokes=strokes,
            run=run,
        )


def _is_free(target: Path, key: str) -> bool:
    if versions := [manifest.version for manifest in read_manifests(target).values()]:
        return all(version.startswith(key) for version in versions)
    return not target.exists() or (target.is_dir() and not any(target.glob("[!.]*")))
