"""The dock widget: it watches the layers, and updates the result after each change."""

import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from napari.layers import Image, Labels
from qtpy.QtCore import QEvent, QSize, QTimer
from qtpy.QtWidgets import (
    QCheckBox,
    QFileDialog,
    QFormLayout,
    QLabel,
    QMainWindow,
    QProgressBar,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from .._app.advice import Advice
from .._app.class_styles import names_of
from .._app.examples import FEATURES, UNPAINTED
from .._app.file_labelling import describe_error
from .._app.models import Model
from .._app.project import Project, Settings
from .background import Background, one_step
from .class_list import ClassList, colormap
from .controls import combo_box, key_of, row, text_label
from .export_panel import ExportPanel
from .layer_choice import LayerChoice
from .painting import Painting, Result
from .project_panel import ProjectPanel
from .result_layers import MARK, OBJECTS, RESULT, UNCERTAINTY, ResultLayers

SPREADS = {"Find more like this": 0, "Cut this out": 1}
FEATURE_NAMES = dict(zip(("Network and filters", "Filters only"), FEATURES, strict=True))
EDITS = ("paint", "data", "scale", "translate", "rotate", "shear", "affine", "units")
LEAST_WINDOW = QSize(1200, 700)
"""In the window of napari's first start, the docks would leave no room for the image."""
SETTLE_MILLISECONDS = 150
"""An undo is heard only as a redraw, as is each move of a slider: wait for the last of them."""
ZOOM = 3
"""How much "Go there" enlarges the view of the whole image."""


class StrokesWidget(QWidget):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        # The readers silence it for a moment, which another thread's filters can undo.
        warnings.filterwarnings("ignore", "Dataset has no geotransform")
        self._viewer, self._layers = napari_viewer, napari_viewer.layers
        self._outputs = ResultLayers(self._layers)
        self._painting: Painting | None = None
        self._is_new = True
        self._request: tuple[Any, ...] = ()
        self._strokes_key: str | None = None
        self._result: Result | None = None
        self._opened: tuple[Model, str] | None = None
        self._advice: Advice | None = None
        self._pending_mark: Advice | None = None
        self._soon = QTimer(self, singleShot=True, timeout=self._update)
        self.panel: ProjectPanel | None = None
        self._add_controls()
        self._updates = Background(self, self._show, partial(self._ended, self.status))
        self._advising = Background(self, self._advise, partial(self._ended, self.hint))
        self._counting = Background(self, self._show_objects, partial(self._ended, self.count))
        self._updates.noted.connect(self._noted)
        self._advising.noted.connect(self._advice_noted)
        self._listen_to_all("connect")
        self._update()

    @property
    def is_busy(self) -> bool:
        work = (self._updates, self._advising, self._counting, self.export, self.panel)
        return self._soon.isActive() or any(part is not None and part.is_busy for part in work)

    @property
    def _source(self) -> ProjectPanel | LayerChoice:
        return self.choice if self.panel is None else self.panel

    def _add_controls(self) -> None:
        self.open = QPushButton("Open folder...", clicked=self._choose_folder)
        self.open.setToolTip("Paint on the images of a folder. Your work is saved in it")
        self.leave = QPushButton("Close folder", clicked=self._close_project)
        self.choice = LayerChoice(self._layers, lambda layer: bool(self._outputs.use_of(layer)))
        self.choice.changed.connect(self._changed)
        self.classes = ClassList()
        self.classes.chosen.connect(self._class_chosen)
        self.classes.changed.connect(self._restyled)
        self.classes.remove.clicked.connect(self._remove_class)
        self.job, self.features = combo_box(SPREADS), combo_box(FEATURE_NAMES)
        self.uncertainty = QCheckBox("Show where it is least sure", toggled=self._views_changed)
        self.objects, self.count = combo_box({"None": UNPAINTED}), text_label()
        self.objects.activated.connect(self._objects_chosen)
        for choice in (self.job, self.features):
            choice.currentIndexChanged.connect(self._settings_changed)
        # A bar that moves by itself redraws the window, which without a GPU slows updates fivefold.
        self.progress = QProgressBar(textVisible=False)
        self.stop = QPushButton("Stop", clicked=self._stop, toolTip="Cancel this update")
        self.status, self.hint = text_label(), text_label()
        self.go = QPushButton("Go there", clicked=self._follow_advice)
        self.export = ExportPanel(self._current)
        self.export.opened.connect(self._model_opened)
        settings = QFormLayout()
        settings.setFieldGrowthPolicy(QFormLayout.AllNonFixedFieldsGrow)
        settings.addRow("Job", self.job)
        settings.addRow("Features", self.features)
        settings.addRow("Count objects of", row(self.objects, self.count))
        settings.addRow(self.uncertainty)
        column = QVBoxLayout(self)
        column.addLayout(row(self.open, self.leave))
        column.addWidget(self.choice)
        column.addWidget(self.classes)
        column.addLayout(settings)
        column.addWidget(self.status)
        column.addLayout(row(self.hint, self.go, wide=self.hint))
        column.addLayout(row(self.progress, self.stop, wide=self.progress))
        column.addStretch()  # The buttons below stay put as the texts above change.
        column.addWidget(self.export)

    def _enable_controls(self) -> None:
        is_updating = self._soon.isActive() or self._updates.is_busy
        is_working = self._updates.is_busy or self._advising.is_busy
        self.leave.setEnabled(self.panel is not None)
        self.choice.setVisible(self.panel is None)
        self.progress.setVisible(is_working)
        self.stop.setVisible(is_working)
        self.go.setVisible(self._advice is not None)
        self.export.set_ready(bool(self._opened or (self._result and not is_updating)))

    def changeEvent(self, event: QEvent) -> None:
        # That is all that a widget hears when its dock is closed.
        if event.type() == QEvent.ParentChange and self.parent() is None:
            self._listen_to_all("disconnect")
            for work in (self._soon, self._updates, self._advising, self._counting, self.export):
                work.stop()
            if self.panel is not None:
                self.panel.save_now()
        super().changeEvent(event)

    def showEvent(self, event: QEvent) -> None:
        window = self.window()
        if self._is_new and isinstance(window, QMainWindow):
            room = window.screen().availableSize()
            window.resize(window.size().expandedTo(LEAST_WINDOW.boundedTo(room)))
        self._is_new = False
        super().showEvent(event)

    def hideEvent(self, event: QEvent) -> None:
        if self.panel is not None:  # The window may be closing.
            self.panel.keep()
            self.panel.save()
        super().hideEvent(event)

    # Projects

    def open_project(self, project: Project) -> None:
        if not self._close_project():
            return
        settings = project.settings
        self.job.setCurrentIndex(self.job.findData(settings.spread))
        self.features.setCurrentIndex(self.features.findData(settings.features))
        self.uncertainty.setChecked(settings.show_doubt)
        self.classes.show_styles(project.styles)
        self._outputs.settings = settings
        self.panel = ProjectPanel(self._viewer, project)
        self.panel.changed.connect(self._changed)
        self.layout().insertWidget(1, self.panel)
        is_there = settings.image in project.images
        self.panel.go_to(settings.image if is_there else next(iter(project.images)))

    def _choose_folder(self) -> None:
        name = QFileDialog.getExistingDirectory(self, "The folder of images")
        if name and self._close_project():  # It may be the same one, which must be saved first.
            try:
                self.open_project(Project.at(Path(name)) or Project(Path(name)))
            except (ValueError, OSError) as error:
                self._refuse(describe_error(error))

    def _close_project(self) -> bool:
        """Return whether all was saved. If not, the project stays open."""
        if self.panel is not None:
            try:
                self.panel.save_now()
            except (OSError, ValueError) as error:
                self.status.setText(f"The folder stays open, since it could not be saved: {error}")
                return False
            self.panel.leave()
            self.panel.deleteLater()
            self.panel = None
            self.classes.show_styles(dict(self.classes.styles))
            self._outputs.settings = Settings()
        self._result = None
        self._changed()
        return True

    def _settings_changed(self) -> None:
        self._save_settings()
        self._changed()

    def _save_settings(self) -> None:
        settings = self._outputs.settings
        settings.spread, settings.features = self.job.currentData(), self.features.currentData()
        settings.show_doubt = self.uncertainty.isChecked()
        if self.panel is not None:
            self.panel.save()

    # Views of the result, which need no update

    def _views_changed(self) -> None:
        self._save_settings()
        if self.uncertainty.isChecked() and self._result and self._outputs.get(RESULT):
            self._outputs.show_uncertainty(self._result.uncertainty, self._source.shown()[1])
        else:
            self._outputs.remove(UNCERTAINTY)

    def _list_objects(self) -> None:
        self.objects.clear()
        self.objects.setEnabled(not (self._result and self._result.model.finds_objects))
        styles = self.classes.styles
        if self._result is not None:  # A class that is not painted yet cannot be counted.
            labels = self._result.model.classes.keys()
            styles = self._result.styles or {key: styles[key] for key in labels & styles.keys()}
        for label, name in [(UNPAINTED, "None"), *sorted(names_of(styles).items())]:
            self.objects.addItem(name, label)
        self.objects.setCurrentIndex(max(self.objects.findData(self._outputs.settings.objects), 0))

    def _objects_chosen(self) -> None:
        self._outputs.settings.objects = self.objects.currentData()
        self._save_settings()
        self._count()

    def _count(self) -> None:
        label, result, painting = self.objects.currentData(), self._result, self._painting
        is_shown = self._outputs.get(RESULT) is not None
        if is_shown and result and painting and (label != UNPAINTED or result.model.finds_objects):
            self.count.setText("Counting...")
            self._counting.start(one_step(result.objects_of, label, painting.spacing))
        else:
            self._counting.stop()
            self.count.clear()
            self._outputs.remove(OBJECTS)

    def _show_objects(self, objects: Any) -> None:
        self._outputs.show_objects(objects, self._source.shown()[1])
        self.count.setText(f"{objects.max():,} here")

    # Classes

    def _class_chosen(self, label: int) -> None:
        if (strokes := self._source.shown()[1]) is not None:
            self._layers.selection.active = strokes
            strokes.selected_label = label
            if strokes.mode not in ("paint", "fill", "polygon"):
                strokes.mode = "paint"

    def _remove_class(self) -> None:
        """Take a class off the list, unless it has strokes: those would bring it back."""
        label = self.classes.label()
        try:
            is_painted = label is not None and self._source.painting().has_strokes_of(label)
        except (ValueError, OSError) as error:
            return self.status.setText(describe_error(error))
        if label is None or is_painted:
            return self.status.setText("Choose a class without strokes, or erase them first.")
        return self.classes.drop(label)

    def _brush_changed(self, event: Any) -> None:
        if key_of(event.source) == self._strokes_key:
            self.classes.select(event.source.selected_label)

    def _restyled(self) -> None:
        self._color(self._source.shown()[1])
        if self._opened is None:
            self._outputs.color(self.classes.styles)
            self._list_objects()
        if self.panel is not None:
            self.panel.save()

    def _color(self, strokes: Any) -> None:
        if strokes is not None:
            strokes.colormap = colormap(self.classes.styles)

    # The viewer's layers

    def _listen_to_all(self, action: str) -> None:
        getattr(self._layers.events.inserted, action)(self._inserted)
        getattr(self._layers.events.removed, action)(self._removed)
        for layer in self._layers:
            self._listen(layer, action)

    def _listen(self, layer: Any, action: str) -> None:
        if isinstance(layer, Image | Labels):
            calls = dict.fromkeys(EDITS, self._edited) | {"name": self.choice.list_layers}
            calls |= {"set_data": self._redrawn, "selected_label": self._brush_changed}
            for name, call in calls.items():
                if name in layer.events:
                    getattr(layer.events[name], action)(call)

    def _inserted(self, event: Any) -> None:
        self._listen(event.value, "connect")
        if self.panel is None:
            self.choice.inserted(event.value)
        else:
            self.choice.list_layers()

    def _removed(self, event: Any) -> None:
        layer, use = event.value, self._outputs.use_of(event.value)
        self._listen(layer, "disconnect")
        self.choice.removed(layer)
        if self.panel is not None:
            self.panel.removed(layer)
        if use == RESULT:
            self.status.setText(f'"{layer.name}" was deleted. The next stroke brings it back.')
        elif use == UNCERTAINTY and self._source.shown()[1] is not None:
            self.uncertainty.setChecked(False)

    def _edited(self, event: Any) -> None:
        layer = event.source
        if self._outputs.use_of(layer) is None:
            if event.type == "data":  # It may be the same array, with other values.
                self.choice.forget()
            if event.type == "paint" and key_of(layer) == self._strokes_key:
                self._opened = None
            self._changed()
        elif event.type == "paint":
            self._outputs.release(layer)
            layer.name += " (edited)"
            self.status.setText(
                f'You painted in a result, which is kept as "{layer.name}". To teach the model, '
                "paint in the strokes' layer."
            )

    def _redrawn(self, event: Any) -> None:
        if key_of(event.source) == self._strokes_key and not self._soon.isActive():
            self._soon.start(SETTLE_MILLISECONDS)

    def _changed(self) -> None:
        self._soon.start(0)
        self._enable_controls()

    # Updates

    def _update(self) -> None:
        self._follow(self._source.shown()[1])
        try:
            painting = self._source.painting()
        except ValueError as error:
            return self._refuse(str(error))
        spread, features = self.job.currentData(), self.features.currentData()
        request = spread, features, id(self._opened)
        if painting is self._painting and request == self._request:
            return self._enable_controls()
        if painting is not self._painting:
            self._outputs.remove(MARK)
        self._painting, self._request = painting, request
        if self._pending_mark is not None and self._pending_mark.name == painting.shown.name:
            self._mark(self._pending_mark)
        self._pending_mark = None
        self._forget_advice()
        if self._opened is None:
            self._updates.start(painting.update(spread, True, features, self._updates.note))
        else:
            self._updates.start(painting.apply(*self._opened, self._updates.note))
        self._noted("Updating...", 0)
        return self._enable_controls()

    def _follow(self, strokes: Any) -> None:
        """Move on to another layer of strokes. What was shown belongs to the last."""
        key = None if strokes is None else key_of(strokes)
        if key != self._strokes_key:
            self._strokes_key, self._painting = key, None
            self._outputs.remove(RESULT, UNCERTAINTY, MARK)
            self._count()
            if strokes is not None:
                self._color(strokes)
                self.classes.select(strokes.selected_label)

    def _refuse(self, message: str) -> None:
        self._soon.stop()
        self._updates.stop()
        self._forget_advice()
        self._painting = None
        self.status.setText(message)
        self._enable_controls()

    def _stop(self) -> None:
        if self._updates.is_busy:
            self._updates.stop()
            self.status.setText("Stopped. The next stroke starts a new update.")
        self._forget_advice()
        self._enable_controls()

    def _noted(self, text: str, share: float) -> None:
        if self._updates.is_busy:
            self.status.setText(text)
            self.progress.setValue(round(100 * share))

    def _show(self, result: Result | None) -> None:
        if result is None:
            return
        painting, request = self._painting, self._request
        if self._soon.isActive():  # The layers may have changed, or only been redrawn.
            self._soon.stop()
            self._update()
        if painting is None or painting is not self._painting or request != self._request:
            return
        self._result = result
        self._outputs.show_labels(result.labels, self._source.shown()[1])
        if result.styles is None:
            self.classes.include(result.model.field.classes_.tolist())
            self._advising.start(painting.advice(result.model, self._advising.note))
        self._outputs.color(result.styles or self.classes.styles)
        self.status.setText(result.summary)
        self._views_changed()
        self._list_objects()
        self._count()

    def _ended(self, label: QLabel, error: BaseException | None) -> None:
        if error is not None:
            label.setText(describe_error(error))
        self._enable_controls()

    # Advice

    def _advice_noted(self, text: str, share: float) -> None:
        if self._advising.is_busy:
            self.progress.setValue(round(100 * share))
            if self._advice is None:
                self.hint.setText(text)

    def _advise(self, advice: Advice) -> None:
        if self._painting is not None:
            is_here = advice.name == self._painting.shown.name
            where = "in this image" if is_here else f"on {advice.name}"
            why = ", which has none yet" if advice.is_new else ""
            self._advice = advice
            self.hint.setText(f"A stroke would help most {where}{why}.")
            self._enable_controls()

    def _forget_advice(self) -> None:
        self._advising.stop()
        self._advice = None
        self.hint.clear()

    def _follow_advice(self) -> None:
        if (advice := self._advice) is None or self._painting is None:
            return
        if self.panel is None or advice.name == self._painting.shown.name:
            self._mark(advice)
        else:
            self._pending_mark = advice
            self.panel.go_to(advice.name)

    def _mark(self, advice: Advice) -> None:
        strokes, dims = self._source.shown()[1], self._viewer.dims
        self._outputs.mark(advice, strokes)
        world = strokes.data_to_world(advice.place)
        dims.set_point(range(dims.ndim - len(world), dims.ndim), world)
        self._viewer.reset_view()
        camera = getattr(self._viewer, "scene", self._viewer).camera  # It moved in napari 0.9.
        camera.center = [dims.point[axis] for axis in dims.displayed]
        camera.zoom *= ZOOM

    # Models

    def _model_opened(self, model: Model, name: str) -> None:
        self._opened = model, name
        self._changed()

    def _current(self) -> tuple[Model, Project | None, str | None]:
        is_counting = self.objects.isEnabled() and self.objects.currentData() != UNPAINTED
        counted = self.objects.currentText() if is_counting else None
        if self._opened is not None:
            return self._opened[0], None, counted
        assert self._result is not None
        model = self._result.model
        styles = {label: self.classes.styles[label] for label in model.field.classes_.tolist()}
        project = None if self.panel is None else self.panel.project
        return replace(model, styles=styles), project, counted
