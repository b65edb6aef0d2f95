"""Save and open models, and label a folder."""

from collections.abc import Callable
from pathlib import Path

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFileDialog, QPushButton, QWidget

from .._app.batch import Tally
from .._app.command import FORMATS
from .._app.models import Model
from .._app.project import Project
from .._app.skops_files import load_model, save_model
from .background import Background
from .controls import combo_box, form, row
from .exporting import label_folder
from .painting import without_share

CAUSES_SHOWN = 3
STOPPED = "Stopped. Label the folder again to go on."


class ExportPanel(QWidget):
    """``current`` returns the model that is shown, the project that it has learned from, and
    the name of the class whose objects are counted."""

    opened = Signal(object, str)

    def __init__(self, current: Callable[[], tuple[Model, Project | None, str | None]]) -> None:
        super().__init__()
        self._current = current
        self.batch = Background(self._show_tally)
        self.report = self.batch.label
        self.batch.button.clicked.connect(lambda: self.report.setText(STOPPED))
        self.open = QPushButton("Open model...", clicked=self._open)
        self.save = QPushButton("Save model...", clicked=self._save)
        self.folder = QPushButton("Label folder...", clicked=self._label_folder)
        self.format = combo_box({"tif or nii.gz": None} | {end: end for end in FORMATS})
        form(
            self,
            row(self.open, self.save),
            ("Format of labels", self.format),
            self.folder,
            self.batch,
        )

    def _open(self) -> None:
        kinds = "Models (*.skops);;All files (*)"
        if name := QFileDialog.getOpenFileName(self, "Open a model", "", kinds)[0]:
            try:
                self.opened.emit(load_model(Path(name)), Path(name).name)
                self.report.setText(f"Opened {name}.")
            except (ValueError, OSError, ImportError, MemoryError) as error:
                self.report.setText(str(error))

    def _save(self) -> None:
        model, project, _ = self._current()
        path = Path(project.folder.parent if project else "", "model.skops")
        if name := QFileDialog.getSaveFileName(self, "Save the model", str(path), "*.skops")[0]:
            try:
                save_model(model, Path(name))
                self.report.setText(f"Saved {name}.")
            except (ValueError, OSError) as error:
                cause = getattr(error, "strerror", None) or error
                self.report.setText(f"Could not save {name}: {cause}")

    def _label_folder(self) -> None:
        model, project, counted = self._current()
        start = str(project.folder) if project else ""
        source = QFileDialog.getExistingDirectory(self, "The folder of images", start)
        title = "Where to make a folder for the labels"
        parent = source and QFileDialog.getExistingDirectory(self, title, str(Path(source).parent))
        if parent:
            options = self.format.currentData(), project, without_share(self.batch.note), counted
            self.batch.start(label_folder(model, Path(source), Path(parent), *options))
            self.batch.show_progress(f"Reading {source}...", 0)
            self.report.clear()

    def _show_tally(self, tally: Tally) -> None:
        self.batch.show_progress("", (tally.n_labelled + len(tally.failures)) / tally.n_files)
        causes = map(": ".join, tally.failures[:CAUSES_SHOWN])
        self.report.setText("\n".join([str(tally), *causes]))
