"""Follow the tutorial in Python, napari and the command, and save its pictures and its table.

It needs the extras ``napari`` and ``plot``::

    xvfb-run -a python doc/draw_tutorial.py
"""

import doctest
import shutil
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import napari
import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from qtpy.QtWidgets import QApplication
from skimage import color, io
from sklearn.base import clone

from sklearn_dtf._app.class_styles import COLORS
from sklearn_dtf._app.command import main as command
from sklearn_dtf._app.project import Project

DOC = Path(__file__).resolve().parent
PICTURES = DOC / "tutorial"
NAMES = ["nucleus", "gland", "stroma"]
BAD_STROKES = {1: (34, 50, 36, 90), 2: (165, 45, 175, 60), 3: (160, 195, 190, 195)}


def main() -> None:
    names, first_strokes = run_page()
    first, second, strokes = names["first"], names["second"], names["strokes"]
    io.imsave(PICTURES / "first.png", first)
    io.imsave(PICTURES / "second.png", second)

    def result(of_strokes: Any) -> Any:
        field = clone(names["field"]).fit([first], [of_strokes])
        return tinted(first, field.predict([first])[0], 0.4)

    bad_strokes = np.zeros_like(strokes)
    for label, line in BAD_STROKES.items():
        names["paint"](bad_strokes, label, line)
    good_and_bad = {
        "Good strokes": tinted(first, first_strokes, 1),
        "Their result": result(first_strokes),
        "Bad strokes": tinted(first, bad_strokes, 1),
        "Their poor result": result(bad_strokes),
    }
    corrections = {
        "Where it is unsure (bright)": names["uncertainty"],
        "With corrections": tinted(first, strokes, 1),
        "The new result": result(strokes),
    }
    nuclei = names["nuclei"]
    objects = {
        "The second image": second,
        "Its classes": tinted(second, names["labels"], 0.4),
        f"Its {nuclei.max()} nuclei": color.label2rgb(nuclei, second, alpha=0.6, bg_color=None),
    }
    save_row("good_and_bad.jpg", good_and_bad)
    save_row("corrections.jpg", corrections)
    save_row("objects.jpg", objects)

    with TemporaryDirectory() as temporary:
        images, model, labels = (Path(temporary, name) for name in ("images", "m.skops", "labels"))
        images.mkdir()
        shutil.copy(PICTURES / "first.png", images)
        paint_in_napari(images, first_strokes, strokes)
        command(["train", str(images), "-o", str(model)])
        inputs = [str(model), str(PICTURES / "second.png")]
        command(["predict", *inputs, "-o", str(labels), "--objects", NAMES[0]])
        table = (labels / "areas.csv").read_text(encoding="utf-8-sig")
        (PICTURES / "areas.csv").write_text(table, encoding="utf-8")


def run_page() -> tuple[dict[str, Any], Any]:
    """Run the page's code. Return the names that it defines, and the strokes of its first fit."""
    page = (DOC / "tutorial.rst").read_text(encoding="utf-8")
    names: dict[str, Any] = {}
    fitted_strokes = []
    for example in doctest.DocTestParser().get_examples(page):
        exec(example.source, names)
        if ".fit(" in example.source:
            fitted_strokes.append(names["strokes"].copy())
    return names, fitted_strokes[0]


def tinted(image: Any, labels: Any, opacity: float) -> Any:
    """Return the image with its labelled pixels in the widget's colours."""
    colours = np.array([to_rgb(name) for name in ("black", *COLORS)])
    mixed = opacity * colours[labels] + (1 - opacity) * image / 255
    return np.where(labels[..., None] > 0, mixed, image / 255)


def save_row(name: str, panels: dict[str, Any]) -> None:
    figure = Figure(figsize=(10, 10 / len(panels) + 0.3), layout="constrained")
    for ax, (title, picture) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        ax.imshow(picture, cmap="magma")
        ax.set_title(title)
        ax.set_axis_off()
    figure.savefig(PICTURES / name, dpi=110, pil_kwargs={"quality": 85, "subsampling": 0})


def paint_in_napari(folder: Path, first_strokes: Any, corrected_strokes: Any) -> None:
    """Paint the first strokes, take the screenshot, and add the corrections."""
    viewer = napari.Viewer()
    _, widget = viewer.window.add_plugin_dock_widget("sklearn-dtf")

    def settle() -> None:
        while widget.is_busy:
            QApplication.processEvents()
            time.sleep(0.01)
        QApplication.processEvents()

    def paint(strokes: Any) -> None:
        viewer.layers["strokes"].data_setitem(strokes.nonzero(), strokes[strokes > 0])
        settle()

    widget.open_project(Project(folder))
    settle()
    widget.classes.add.click()
    for row, name in enumerate(NAMES):
        widget.classes.items.item(row).setText(name)
    paint(first_strokes)
    viewer.reset_view()
    viewer.screenshot(str(DOC / "napari.png"), canvas_only=False, flash=False)
    paint(corrected_strokes)
    viewer.close()


if __name__ == "__main__":
    main()
