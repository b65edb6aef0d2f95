"""The dock widget: it watches the layers, and updates the result after each change."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari.layers import Image, Labels
from qtpy.QtCore import QEvent, QSize, QTimer
from qtpy.QtWidgets import QFileDialog, QPushButton, QVBoxLayout, QWidget

from .._app.class_styles import default_style
from .._app.examples import FEATURES
from .._app.models import Model
from .._app.project import Project, Settings
from .background import Background
from .class_list import ClassList, colormap
from .controls import combo_box, form, row
from .export_panel import ExportPanel
from .layer_choice import LayerChoice
from .painting import Painting, Result
from .project_panel import ProjectPanel
from .result_panel import MARK, ResultPanel
from .uncertainty import Advice

SPREADS = {"Find more like this": 0, "Cut this out": 1}
FEATURE_NAMES = dict(zip(("Network and filters", "Filters only"), FEATURES, strict=True))
EDITS = ("paint", "data", "scale", "translate", "rotate", "shear", "affine", "units")
STOPPED = "Stopped. The next stroke starts a new update."
LEAST_WINDOW = QSize(1200, 700)
"""In the window of napari's first start, the docks would leave no room for the image."""
SETTLE_MILLISECONDS = 150
"""An undo is heard only as a redraw, as is each move of a slider: wait for the last of them."""


class StrokesWidget(QWidget):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        # The readers silence it for a moment, which another thread's filters can undo.
        warnings.filterwarnings("ignore", "Dataset has no geotransform")
        self._viewer, self._layers = napari_viewer, napari_viewer.layers
        self._painting: Painting | None = None
        """That of the last update which was started."""
        self._opened: tuple[Model, str] | None = None
        self._advice: Advice | None = None
        self._pending_mark: Advice | None = None
        self._soon = QTimer(self, singleShot=True, timeout=self._update)
        self.panel: ProjectPanel | None = None
        self._add_controls()
        self._connect_controls()
        self._layers.events.connect(self._heard)  # The list passes on its layers' events.
        self._update()

    @property
    def is_busy(self) -> bool:
        return self._soon.isActive() or any(work.is_busy for work in self.findChildren(Background))

    @property
    def _source(self) -> ProjectPanel | LayerChoice:
        return self.choice if self.panel is None else self.panel

    def _add_controls(self) -> None:
        self.open = QPushButton(
            "Open folder...",
            clicked=self._choose_folder,
            toolTip="Paint on the images of a folder. Your work is saved in it",
        )
        self.leave = QPushButton("Close folder", clicked=self._close_project)
        self.views = ResultPanel(self._viewer)
        self.choice = LayerChoice(self._layers, self.views.is_output)
        self.classes = ClassList()
        self.job, self.features = combo_box(SPREADS), combo_box(FEATURE_NAMES)
        self._updates, self._advising = Background(self._show), Background(self._advise)
        self.status, self.hint = self._updates.label, self._advising.label
        self.go = QPushButton("Go there", clicked=self._follow_advice)
        self.export = ExportPanel(self._current)
        self._upper = form(
            QWidget(),
            row(self.open, self.leave),
            self.choice,
            self.classes,
            ("Job", self.job),
            ("Features", self.features),
            self.views,
            self._updates,
            self._advising,
            self.go,
        )
        column = QVBoxLayout(self)
        column.addWidget(self._upper)
        column.addStretch(1)  # The buttons below stay put as the texts above change.
        column.addWidget(self.export)

    def _connect_controls(self) -> None:
        self.choice.changed.connect(self._changed)
        self.choice.refused.connect(self._refuse)
        self.classes.chosen.connect(self._class_chosen)
        self.classes.changed.connect(self._restyled)
        self.classes.remove.clicked.connect(self._remove_class)
        self.job.currentIndexChanged.connect(self._settings_changed)
        self.features.currentIndexChanged.connect(self._settings_changed)
        self.views.changed.connect(self._save)
        self._updates.changed.connect(self._enable_controls)
        self._updates.button.clicked.connect(lambda: self.status.setText(STOPPED))
        self.export.opened.connect(self._model_opened)
        self.export.batch.changed.connect(self._enable_controls)

    def _enable_controls(self) -> None:
        is_updating = self._soon.isActive() or self._updates.is_busy
        has_model = bool(self._opened or (self.views.result and not is_updating))
        self.leave.setEnabled(self.panel is not None)
        self.choice.setVisible(self.panel is None)
        self.go.setVisible(self._advice is not None)
        self.export.save.setEnabled(has_model)
        self.export.folder.setEnabled(has_model and not self.export.batch.is_busy)

    def changeEvent(self, event: QEvent) -> None:
        # That is all that a widget hears when its dock is closed.
        if event.type() == QEvent.ParentChange and self.parent() is None:
            self._layers.events.disconnect(self._heard)
            for work in (*self.findChildren(Background), self._soon):
                work.stop()
            if self.panel is not None:
                self.panel.save_now()
        super().changeEvent(event)

    def showEvent(self, event: QEvent) -> None:
        window = self.window()
        if window.inherits("QMainWindow") and not event.spontaneous():
            room = window.screen().availableSize()
            window.resize(window.size().expandedTo(LEAST_WINDOW.boundedTo(room)))

    def hideEvent(self, event: QEvent) -> None:
        if self.panel is not None:  # The window may be closing.
            self.panel.keep()
            self.panel.save()

    # Projects

    def open_project(self, project: Project) -> None:
        if not self._close_project():
            return
        settings = project.settings
        self.job.setCurrentIndex(self.job.findData(settings.spread))
        self.features.setCurrentIndex(self.features.findData(settings.features))
        self.views.uncertainty.setChecked(settings.show_doubt)
        self.views.settings = settings
        self.classes.show_styles(project.styles, None)
        self.panel = ProjectPanel(self._viewer, project)
        self.panel.loading.changed.connect(self._changed)
        self._upper.layout().insertRow(1, self.panel)
        is_there = settings.image in project.images
        self.panel.go_to(settings.image if is_there else next(iter(project.images)))

    def _choose_folder(self) -> None:
        name = QFileDialog.getExistingDirectory(self, "The folder of images")
        if name and self._close_project():  # It may be the same one, which must be saved first.
            try:
                self.open_project(Project.at(Path(name)) or Project(Path(name)))
            except (ValueError, OSError) as error:
                self._refuse(str(error))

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
            self._upper.layout().takeRow(self.panel)
            self.panel = None
            self.classes.styles = dict(self.classes.styles)
            self.views.settings = Settings()
        self._changed()
        return True

    def _settings_changed(self) -> None:
        settings = self.views.settings
        settings.spread, settings.features = self.job.currentData(), self.features.currentData()
        self._save()
        self._start_anew()

    def _save(self) -> None:
        if self.panel is not None:
            self.panel.save()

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
            if label is None or self._source.painting().has_strokes_of(label):
                raise ValueError("Choose a class without strokes, or erase them first.")
            self.classes.drop(label)
        except (ValueError, OSError) as error:
            self.status.setText(str(error))

    def _restyled(self) -> None:
        if self.views.strokes is not None:
            self.views.strokes.colormap = colormap(self.classes.styles)
        self.views.restyle(self.classes.styles)
        self._save()

    # The viewer's layers

    def _heard(self, event: Any) -> None:
        """Take any event of the list of layers, or of one of them."""
        layer = event.value if event.type in ("inserted", "removed") else event.sources[0]
        if self.views.is_output(layer):
            self._output_changed(layer, event.type)
        elif isinstance(layer, Image | Labels):
            self._input_changed(layer, event.type)

    def _output_changed(self, layer: Any, change: str) -> None:
        if change == "removed":
            self.views.release(layer)
            self.status.setText(f'"{layer.name}" was deleted. The next stroke starts an update.')
        elif change == "paint":
            self.views.release(layer)
            layer.name += " (edited)"
            self.status.setText(
                f'You painted in a result, which is kept as "{layer.name}". To teach the model, '
                "paint in the strokes' layer."
            )

    def _input_changed(self, layer: Any, change: str) -> None:
        is_strokes = layer == self.views.strokes
        if change == "inserted" and self.panel is None:
            self.choice.take_latest()
        if change in ("inserted", "removed", "name"):
            self.choice.list_layers()  # That starts an update, also in a project.
        if change == "data":  # It may be the same array, with other values.
            self.choice.last_painting = None
        if is_strokes and change == "paint" and self._opened is not None:
            self._opened = None
            self._start_anew()
        if change in EDITS:
            self._changed()
        if is_strokes and change == "set_data" and not self._soon.isActive():
            self._soon.start(SETTLE_MILLISECONDS)
        if is_strokes and change == "selected_label":
            self.classes.select(layer.selected_label)

    # Updates

    def _changed(self) -> None:
        """Start an update soon, if the painting is another."""
        self._soon.start(0)
        self._enable_controls()

    def _start_anew(self) -> None:
        """Start an update soon, even for the same painting."""
        self._painting = None
        self._updates.stop()
        self._changed()

    def _update(self) -> None:
        self._soon.stop()
        if (strokes := self._source.shown()[1]) != self.views.strokes:
            self._painting = None
            self.views.follow(strokes)
            self.classes.show_styles(self.classes.styles, strokes and strokes.selected_label)
        try:
            painting = self._source.painting()
        except ValueError as error:
            return self._refuse(str(error))
        if painting is not self._painting:
            self._start(painting)
        return self._enable_controls()

    def _start(self, painting: Painting) -> None:
        self._painting = painting
        self._forget_advice()
        self.views.remove(MARK)
        if self._pending_mark is not None and self._pending_mark.name == painting.shown.name:
            self.views.mark(self._pending_mark)
        self._pending_mark = None
        if self._opened is None:
            spread, features = self.job.currentData(), self.features.currentData()
            self._updates.start(painting.update(spread, True, features, self._updates.note))
        else:
            self._updates.start(painting.apply(*self._opened, self._updates.note))
        self.status.setText("Updating...")
        self._updates.show_progress("", 0)

    def _refuse(self, message: str) -> None:
        self._painting = None
        self._soon.stop()
        self._updates.stop()
        self._forget_advice()
        self.status.setText(message)
        self._enable_controls()

    def _show(self, result: Result) -> None:
        painting = self._painting
        if self._soon.isActive():  # The layers may have changed, or only been redrawn.
            self._update()
        if painting is None or painting is not self._painting:
            return
        if result.styles is None:
            self.classes.include(result.model.classes)
            self._advising.start(painting.advice(result.model, self._advising.note))
        self.views.show_result(result, self.classes.styles)
        self.status.setText(result.summary)

    # Advice

    def _advise(self, advice: Advice) -> None:
        self._advice = advice
        where = "in this image" if self._is_shown(advice) else f"on {advice.name}"
        why = ", which has none yet" if advice.is_new else ""
        self.hint.setText(f"A stroke would help most {where}{why}.")
        self._enable_controls()

    def _is_shown(self, advice: Advice) -> bool:
        return self.panel is None or advice.name == self.panel.project.settings.image

    def _forget_advice(self) -> None:
        self._advising.stop()
        self._advice = None
        self.hint.clear()

    def _follow_advice(self) -> None:
        assert self._advice is not None
        if self.panel is None or self._is_shown(self._advice):
            self.views.mark(self._advice)
        else:
            self._pending_mark = self._advice
            self.panel.go_to(self._advice.name)

    # Models

    def _model_opened(self, model: Model, name: str) -> None:
        self._opened = model, name
        self._start_anew()

    def _current(self) -> tuple[Model, Project | None, str | None]:
        objects, result = self.views.objects, self.views.result
        counted = objects.currentText() if objects.currentIndex() > 0 else None
        if self._opened is not None:
            return self._opened[0], None, counted
        assert result is not None
        # A class may have been removed since the last fit that succeeded.
        styles = {
            label: self.classes.styles.get(label, default_style(label))
            for label in result.model.classes
        }
        project = None if self.panel is None else self.panel.project
        return replace(result.model, styles=styles), project, counted
