"""Save and open models, and label a folder."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from pathlib import Path

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFileDialog, QProgressBar, QPushButton, QWidget

from .._app.batch import Tally
from .._app.command import FORMATS
from .._app.file_labelling import describe_error
from .._app.models import Model
from .._app.project import Project
from .._app.skops_files import load_model, save_model
from .background import Background
from .controls import combo_box, form, row, text_label
from .exporting import label_folder

CAUSES_SHOWN = 3


class ExportPanel(QWidget):
    """``current`` returns the model that is shown, the project that it has learned from, and
    the name of the class whose objects are counted."""

    opened = Signal(object, str)

    def __init__(self, current: Callable[[], tuple[Model, Project | None, str | None]]) -> None:
        super().__init__()
        self._current, self._is_ready, self._tally = current, False, ""
        self._batch = Background(self, self._count, self._batch_ended)
        self._files = Background(self, self._file_done, self._file_ended)
        self.open = QPushButton("Open model...", clicked=self._open)
        self.save = QPushButton("Save model...", clicked=self._save)
        self.folder = QPushButton("Label folder...", clicked=self._label_folder)
        self.format = combo_box({"tif or nii.gz": None} | {end: end for end in FORMATS})
        self.progress = QProgressBar(format="%v of %m")
        self.cancel = QPushButton("Cancel", clicked=self._cancel)
        self.report = text_label()
        self._batch.noted.connect(self._noted)
        layout = form(self)
        layout.addRow(row(self.open, self.save))
        layout.addRow("Format of labels", self.format)
        layout.addRow(self.folder)
        layout.addRow(row(self.progress, self.cancel, wide=self.progress))
        layout.addRow(self.report)
        self.set_ready(False)

    @property
    def is_busy(self) -> bool:
        return self._batch.is_busy or self._files.is_busy

    def set_ready(self, is_ready: bool) -> None:
        """Say whether there is a model, and it is that of the present strokes."""
        self._is_ready = is_ready
        self.open.setEnabled(not self._files.is_busy)
        self.save.setEnabled(is_ready and not self._files.is_busy)
        self.folder.setEnabled(is_ready and not self._batch.is_busy)
        self.progress.setVisible(self._batch.is_busy)
        self.cancel.setVisible(self._batch.is_busy)

    def stop(self) -> None:
        self._batch.stop()

    def _open(self) -> None:
        kinds = "Models (*.skops);;All files (*)"
        if name := QFileDialog.getOpenFileName(self, "Open a model", "", kinds)[0]:
            self._files.start(_open(Path(name)))
            self.set_ready(self._is_ready)

    def _save(self) -> None:
        model, project, _ = self._current()
        path = Path(project.folder.parent if project else "", "model.skops")
        if name := QFileDialog.getSaveFileName(self, "Save the model", str(path), "*.skops")[0]:
            self._files.start(_save(model, Path(name)))
            self.set_ready(self._is_ready)

    def _file_done(self, step: tuple[Path, Model | None]) -> None:
        path, opened = step
        self.report.setText(f"{'Saved' if opened is None else 'Opened'} {path}.")
        if opened is not None:
            self.opened.emit(opened, path.name)

    def _file_ended(self, error: BaseException | None) -> None:
        if error is not None:
            self.report.setText(describe_error(error))
        self.set_ready(self._is_ready)

    def _label_folder(self) -> None:
        model, project, counted = self._current()
        start = str(project.folder) if project else ""
        source = QFileDialog.getExistingDirectory(self, "The folder of images", start)
        title = "Where to make a folder for the labels"
        parent = source and QFileDialog.getExistingDirectory(self, title, str(Path(source).parent))
        if parent:
            options = self.format.currentData(), project, self._batch.note, counted
            self._batch.start(label_folder(model, Path(source), Path(parent), *options))
            self.progress.setRange(0, 0)
            self.cancel.setEnabled(True)
            self.report.clear()
            self.set_ready(self._is_ready)

    def _count(self, tally: Tally) -> None:
        self.progress.setRange(0, tally.n_files)
        self.progress.setValue(tally.n_labelled + len(tally.failures))
        causes = map(": ".join, tally.failures[:CAUSES_SHOWN])
        self._tally = "\n".join([str(tally), *causes])
        self.report.setText(self._tally)

    def _noted(self, text: str, _: float) -> None:
        self.report.setText(f"{self._tally}\n{text}")

    def _cancel(self) -> None:
        self._batch.finish()
        self.cancel.setEnabled(False)

    def _batch_ended(self, error: BaseException | None) -> None:
        if error is not None and not isinstance(error, CancelledError):
            self.report.setText(describe_error(error))
        elif not self.cancel.isEnabled():
            self.report.setText(f"Cancelled; label it again to go on. {self._tally}")
        self.set_ready(self._is_ready)


def _open(path: Path) -> Iterator[tuple[Path, Model]]:
    yield path, load_model(path)


def _save(model: Model, path: Path) -> Iterator[tuple[Path, None]]:
    try:
        save_model(model, path)
    except OSError as error:
        raise OSError(f"Could not save {path}: {error.strerror or error}.") from error
    yield path, None
