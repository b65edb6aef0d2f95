"""The dock widget: its controls, and the layers that it watches and writes."""

from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Image, Labels
from napari.utils import Colormap
from qtpy.QtCore import QEvent, Qt, QTimer
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFileDialog,
    QFormLayout,
    QHBoxLayout,
    QLabel,
    QMenu,
    QProgressBar,
    QPushButton,
    QWidget,
)

from .. import DecisionTreeField
from .background import Background
from .exporting import Tally, label_folder, save_model
from .painting import Painting, Result, check_grid, describe, grid, placement

SPREADS = {"Find more like this": 0, "Cut this out": 1}
EDITS = ("paint", "data", "scale", "translate", "rotate", "shear", "affine")
SETTLE_MILLISECONDS = 150
"""An undo is heard only as a redraw, as is each move of a slider: wait for the last of them."""


class StrokesWidget(QWidget):
    """Layers are remembered by ``unique_id``, which outlives a new name and napari's proxies."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        self._layers = napari_viewer.layers
        self._outputs: dict[tuple[str, ...], str] = {}
        """The layers that updates may overwrite, by their kind, image and strokes."""
        self._painting: Painting | None = None
        self._request: tuple[Any, ...] = ()
        self._model: DecisionTreeField | None = None
        self._updates = Background(self, self._show, self._update_ended)
        self._batch = Background(self, self._count, self._batch_ended)
        self._soon = QTimer(self, singleShot=True, timeout=self._update)
        self._add_controls()
        for layer in self._layers:
            self._listen(layer, "connect")
        self._layers.events.inserted.connect(self._inserted)
        self._layers.events.removed.connect(self._removed)
        self._list_layers()
        for choice in (self.image, self.strokes):
            choice.setCurrentIndex(choice.count() - 1)
        self._update()

    @property
    def is_busy(self) -> bool:
        return self._soon.isActive() or self._updates.is_busy or self._batch.is_busy

    def _add_controls(self) -> None:
        self.image, self.strokes, self.job = QComboBox(), QComboBox(), QComboBox()
        self.job.addItems(list(SPREADS))
        for choice in (self.image, self.strokes, self.job):
            choice.setSizeAdjustPolicy(QComboBox.AdjustToMinimumContentsLengthWithIcon)
            choice.currentIndexChanged.connect(self._changed)
        self.new = QPushButton("New", clicked=lambda: self._add_strokes(False))
        self.new.setToolTip("Add an empty layer to paint in")
        self._axes = QMenu(self)
        self._axes.addAction("The first axis is depth", lambda: self._add_strokes(False))
        self._axes.addAction("The first axis holds channels", lambda: self._add_strokes(True))
        self.doubt = QCheckBox("Show where it is least sure", toggled=self._doubt_toggled)
        self.save = QPushButton("Save model...", clicked=self._save)
        self.folder = QPushButton("Label folder...", clicked=self._label_folder)
        self.progress = QProgressBar(visible=False, format="%v of %m")
        self.cancel = QPushButton("Cancel", visible=False, clicked=self._cancel)
        self.status = QLabel(wordWrap=True, textFormat=Qt.PlainText)
        self.report = QLabel(wordWrap=True, textFormat=Qt.PlainText)
        self.report.setMinimumWidth(1)  # Or a long path would widen the dock.
        form = QFormLayout(self)
        form.setFieldGrowthPolicy(QFormLayout.AllNonFixedFieldsGrow)
        form.addRow("Image", self.image)
        form.addRow("Strokes", _row(self.strokes, self.new, stretch=0))
        form.addRow("Job", self.job)
        form.addRow(self.doubt)
        form.addRow(self.status)
        form.addRow(_row(self.save, self.folder, stretch=1))
        form.addRow(_row(self.progress, self.cancel, stretch=0))
        form.addRow(self.report)

    def _enable_controls(self) -> None:
        image, is_labelling = self._layer(self.image.currentData()), self._batch.is_busy
        self.new.setEnabled(image is not None)
        is_stack = image is not None and image.ndim > 2 and not image.rgb
        self.new.setMenu(self._axes if is_stack else None)
        is_ready = self._model is not None and not self._updates.is_busy
        self.save.setEnabled(is_ready)
        self.folder.setEnabled(is_ready and not is_labelling)
        self.progress.setVisible(is_labelling)
        self.cancel.setVisible(is_labelling)

    def changeEvent(self, event: QEvent) -> None:
        # That is all that a widget hears when its dock is closed.
        if event.type() == QEvent.ParentChange and self.parent() is None:
            self._layers.events.inserted.disconnect(self._inserted)
            self._layers.events.removed.disconnect(self._removed)
            for layer in self._layers:
                self._listen(layer, "disconnect")
            for work in (self._soon, self._updates, self._batch):
                work.stop()
        super().changeEvent(event)

    # The viewer's layers

    def _layer(self, key: str | None) -> Any:
        return next((layer for layer in self._layers if _key(layer) == key), None)

    def _chosen(self) -> tuple[str, str]:
        return self.image.currentData(), self.strokes.currentData()

    def _listen(self, layer: Any, action: str) -> None:
        if isinstance(layer, Image | Labels):
            calls = dict.fromkeys(EDITS, self._edited)
            for name, call in (
                calls | {"set_data": self._redrawn, "name": self._list_layers}
            ).items():
                if name in layer.events:
                    getattr(layer.events[name], action)(call)

    def _list_layers(self) -> None:
        for choice, kind in ((self.image, Image), (self.strokes, Labels)):
            chosen = choice.currentData()
            choice.blockSignals(True)
            choice.clear()
            for layer in self._layers:
                if isinstance(layer, kind) and _key(layer) not in self._outputs.values():
                    choice.addItem(layer.name, _key(layer))
            choice.setCurrentIndex(choice.findData(chosen))
            choice.blockSignals(False)

    def _inserted(self, event: Any) -> None:
        self._listen(event.value, "connect")
        self._list_layers()
        for choice in (self.image, self.strokes):
            if choice.currentIndex() < 0:
                choice.setCurrentIndex(choice.findData(_key(event.value)))

    def _removed(self, event: Any) -> None:
        layer, chosen = event.value, self._chosen()
        self._listen(layer, "disconnect")
        self._list_layers()
        if _key(layer) in chosen:
            self._refuse(f'"{layer.name}" was deleted. Choose another layer.')
        elif _key(layer) == self._outputs.get(("result", *chosen)):
            self.status.setText(f'"{layer.name}" was deleted. The next stroke brings it back.')
        elif _key(layer) == self._outputs.get(("doubt", *chosen)):
            self.doubt.setChecked(False)

    def _edited(self, event: Any) -> None:
        layer = event.source
        if _key(layer) in self._chosen():
            if event.type == "data":  # It may be the same array, with other values.
                self._painting = None
            self._changed()
        elif event.type == "paint" and _key(layer) in self._outputs.values():
            self._outputs = {use: key for use, key in self._outputs.items() if key != _key(layer)}
            layer.name += " (edited)"
            self.status.setText(
                f'You painted in a result, which is kept as "{layer.name}". To teach the model, '
                "paint in the strokes' layer."
            )

    def _redrawn(self, event: Any) -> None:
        if _key(event.source) == self.strokes.currentData() and not self._soon.isActive():
            self._soon.start(SETTLE_MILLISECONDS)

    def _changed(self, *_: Any) -> None:
        self._soon.start(0)
        self._enable_controls()

    def _add_strokes(self, has_channels_first: bool) -> None:
        image = self._layer(self.image.currentData())
        shape = grid(image)[has_channels_first:]
        name, place = f"{image.name} strokes", placement(image, len(shape))
        try:
            check_grid(shape, image.name)
        except ValueError as error:
            self._refuse(str(error))
            return
        layer = Labels(np.zeros(shape, np.uint8), name=name, opacity=1, **place)
        self._layers.append(layer)
        layer.mode = "paint"
        self.strokes.setCurrentIndex(self.strokes.findData(_key(layer)))

    def _write(self, use: str, kind: type, data: Any, **style: Any) -> Any:
        """Put data in its own layer, just below the strokes, and leave the brush where it is."""
        image, strokes = map(self._layer, self._chosen())
        layer = self._layer(self._outputs.get((use, *self._chosen())))
        place = placement(strokes, data.ndim)
        if layer is not None and layer.ndim == data.ndim:
            layer.data = data
            for name, value in place.items():
                if not np.array_equal(value, placement(layer, data.ndim)[name]):
                    setattr(layer, name, value)
            return layer
        layer = kind(data, name=f"{image.name} {use}", **place, **style)
        self._outputs[use, *self._chosen()] = _key(layer)
        selected = [_key(own) for own in self._layers.selection]
        self._layers.insert(self._layers.index(strokes), layer)
        self._layers.selection = [own for own in self._layers if _key(own) in selected]
        return layer

    # Updates

    def _update(self) -> None:
        image, strokes = map(self._layer, self._chosen())
        if image is None:
            return self._refuse("Open an image, and choose it here.")
        if strokes is None:
            return self._refuse("Choose a labels layer to paint in, or press New.")
        try:
            painting = Painting.of(image, strokes)
        except ValueError as error:
            return self._refuse(str(error))
        spread, with_doubt = SPREADS[self.job.currentText()], self.doubt.isChecked()
        request = (*self._chosen(), spread, with_doubt)
        if self._painting is None or not self._painting.equals(painting):
            self._painting = painting
        elif request == self._request:
            return None
        self._request = request
        self._updates.start(self._painting.update(spread, with_doubt))
        self.status.setText("Updating...")
        return self._enable_controls()

    def _refuse(self, message: str) -> None:
        self._soon.stop()
        self._updates.stop()
        self._painting = None
        self.status.setText(message)
        self._enable_controls()

    def _show(self, result: Result | None) -> None:
        if result is None:
            return
        if self._soon.isActive():  # The layers may have changed since this update began.
            self._request = ()
            return
        self._model, colours = result.model, self._layer(self.strokes.currentData()).colormap
        self._write("result", Labels, result.labels, opacity=0.4, colormap=colours)
        if result.doubt is not None:
            glow = Colormap([[1, 1, 0, 0], [1, 1, 0, 1]], name="doubt")
            layer = self._write("doubt", Image, result.doubt, colormap=glow, rgb=False)
            layer.contrast_limits = 0, max(float(result.doubt.max()), 1e-6)
        self.status.setText(describe(result))

    def _update_ended(self, error: BaseException | None) -> None:
        if error is not None:
            self.status.setText(_plain(error))
        self._enable_controls()

    def _doubt_toggled(self, is_on: bool) -> None:
        for use in [use for use in self._outputs if use[0] == "doubt" and not is_on]:
            if (layer := self._layer(self._outputs.pop(use))) is not None:
                self._layers.remove(layer)
        self._changed()

    # Files

    def _save(self) -> None:
        name, _ = QFileDialog.getSaveFileName(self, "Save the model", "model.joblib", "*.joblib")
        if name and self._model is not None:
            try:
                save_model(self._model, Path(name))
                self.report.setText(f"Saved {name}.")
            except OSError as error:
                self.report.setText(f"Could not save {name}: {error.strerror}.")

    def _label_folder(self) -> None:
        source = QFileDialog.getExistingDirectory(self, "The folder of images")
        title = "Where to make a new folder for the labels"
        parent = source and QFileDialog.getExistingDirectory(self, title, str(Path(source).parent))
        if parent and self._model is not None:
            self._batch.start(label_folder(self._model, Path(source), Path(parent)))
            self.progress.setRange(0, 0)
            self.cancel.setEnabled(True)
            self.report.clear()
            self._enable_controls()

    def _count(self, tally: Tally) -> None:
        self.progress.setRange(0, tally.n_files)
        self.progress.setValue(tally.n_labelled + len(tally.failures))
        self.report.setText(str(tally))

    def _cancel(self) -> None:
        self._batch.finish()
        self.cancel.setEnabled(False)

    def _batch_ended(self, error: BaseException | None) -> None:
        if error is not None:
            self.report.setText(_plain(error))
        elif self.progress.value() < self.progress.maximum():
            self.report.setText(f"Cancelled. {self.report.text()}")
        self._enable_controls()


def _key(layer: Any) -> str:
    return str(layer.unique_id)


def _plain(error: BaseException) -> str:
    return str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"


def _row(first: QWidget, second: QWidget, stretch: int) -> QHBoxLayout:
    row = QHBoxLayout()
    row.addWidget(first, 1)
    row.addWidget(second, stretch)
    return row
