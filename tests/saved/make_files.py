"""Write a project and its models as the widget and the command do, with the command's labels.

    python tests/saved/make_files.py tests/saved/format_N_files

The files of a released format never change: a new format gets files of its own.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from sklearn_dtf._app.class_styles import ClassStyle
from sklearn_dtf._app.command import main as command
from sklearn_dtf._app.examples import fit_strokes
from sklearn_dtf._app.models import Model
from sklearn_dtf._app.project import Project
from sklearn_dtf._app.skops_files import save_model
from sklearn_dtf.datasets import make_shapes

STYLES = {1: ClassStyle("ground", "#102030"), 2: ClassStyle("état", "#ff8000")}


def main(folder):
    images = folder / "project"
    images.mkdir(parents=True)
    X, y = make_shapes(3, shape=(42, 56), random_state=1)
    for name, image in zip("abc", X, strict=True):
        Image.fromarray(image).save(images / f"{name}.png")

    project = Project(images)
    project.styles = STYLES
    project.settings.image, project.settings.features = "b.png", "filters"
    project.settings.show_doubt = True
    strokes = np.where(np.arange(42)[:, None] % 5 == 2, np.minimum(y, 1) + 1, 0).astype(np.uint8)
    project.keep("a.png", strokes[0])
    project.keep("b.png", strokes[1])
    project.save()

    field = fit_strokes(project.examples(), "filters")
    save_model(Model(field, STYLES, stored_values=True), folder / "widget.skops")
    command(["train", str(images), "--features", "pretrained", "-o", str(folder / "command.skops")])
    for name in ("widget", "command"):
        with tempfile.TemporaryDirectory() as out:
            command(["predict", str(folder / f"{name}.skops"), str(images / "c.png"), "-o", out])
            shutil.copy(next(Path(out).rglob("c.tif")), folder / f"{name}.tif")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
