"""The layers that the widget writes: the result, views of it, and the mark of where to paint."""

import math
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Points
from napari.utils import Colormap
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QCheckBox, QWidget

from .._app.class_styles import Styles, names_of
from .._app.examples import UNPAINTED
from .._app.project import Settings
from .background import Background, one_step
from .class_list import colormap
from .controls import combo_box, form, keep_looks, row
from .painting import Result, placement
from .uncertainty import Advice

RESULT, UNCERTAINTY, OBJECTS, MARK = "result", "uncertainty", "objects", "paint here"
OUTLINES_ACROSS = 700
"""An outline is as wide as the image's longer side over this, so that it shows on a screen."""
ZOOM = 3
"""How much a mark enlarges the view of the whole image."""


class ResultPanel(QWidget):
    """It has one layer for each use, below the strokes that are shown, and writes to no other.

    Its views of the result need no update.
    """

    changed = Signal()
    """The user has changed one of the settings."""

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self._viewer, self._layers = viewer, viewer.layers
        self.settings = Settings()
        """Those of the project, if there is one."""
        self.strokes: Any = None
        self.result: Result | None = None
        self._outputs: dict[str, Any] = {}
        self.uncertainty = QCheckBox("Show where it is least sure", toggled=self._box_ticked)
        self.objects = combo_box({"None": UNPAINTED}, activated=self._objects_chosen)
        self.counting = Background(self._show_objects)
        form(self, ("Count objects of", row(self.objects, self.counting)), self.uncertainty)

    def is_output(self, layer: Any) -> bool:
        return layer in self._outputs.values()

    def release(self, layer: Any) -> None:
        """Leave a layer to the user."""
        self._outputs = {use: other for use, other in self._outputs.items() if other != layer}

    def remove(self, *uses: str) -> None:
        for use in self._outputs.keys() & uses:
            self._layers.remove(self._outputs.pop(use))

    def follow(self, strokes: Any) -> None:
        """Move on to another layer of strokes. What was shown belongs to the last."""
        self.strokes, self.result = strokes, None
        self.remove(*self._outputs)
        self._count()

    def show_result(self, result: Result, styles: Styles) -> None:
        """Draw outlines, since filled regions would hide dim objects."""
        self.result = result
        width = math.ceil(max(result.labels.shape[-2:]) / OUTLINES_ACROSS)
        self._write(RESULT, Labels, result.labels, opacity=0.7, contour=width)
        self.restyle(styles)
        self._show_uncertainty()
        self._count()

    def restyle(self, styles: Styles) -> None:
        """Colour the result, and offer to count its classes. An opened model has its styles."""
        if self.result is None:
            return
        model = self.result.model
        styles = self.result.styles or {key: styles[key] for key in styles.keys() & model.classes}
        if RESULT in self._outputs:
            self._outputs[RESULT].colormap = colormap(styles)
        self.objects.clear()
        for label, name in [(UNPAINTED, "None"), *sorted(names_of(styles).items())]:
            self.objects.addItem(name, label)
        self.objects.setEnabled(not model.finds_objects)
        index = 0 if model.finds_objects else self.objects.findData(self.settings.objects)
        self.objects.setCurrentIndex(max(index, 0))

    def mark(self, advice: Advice) -> None:
        """Draw a ring round the place to paint, and zoom in on it."""
        self.remove(MARK)
        ring = {"face_color": "transparent", "border_color": "white", "border_width": 0.03}
        self._write(MARK, partial(Points, size=1.5 * advice.size, **ring), np.array([advice.place]))
        world, dims = self.strokes.data_to_world(advice.place), self._viewer.dims
        dims.set_point(range(dims.ndim - len(world), dims.ndim), world)
        self._viewer.reset_view()
        camera = getattr(self._viewer, "scene", self._viewer).camera  # It moved in napari 0.9.
        camera.center = [dims.point[axis] for axis in dims.displayed]
        camera.zoom *= ZOOM

    def _box_ticked(self, is_ticked: bool) -> None:
        self.settings.show_doubt = is_ticked
        self._show_uncertainty()
        self.changed.emit()

    def _show_uncertainty(self) -> None:
        if self.result is not None and self.uncertainty.isChecked():
            glow = Colormap([[1, 1, 0, 0], [1, 1, 0, 1]], name=UNCERTAINTY)
            grey = partial(Image, rgb=False, colormap=glow)
            layer = self._write(UNCERTAINTY, grey, self.result.uncertainty, opacity=1)
            layer.contrast_limits = 0, max(float(layer.data.max()), 1e-6)
        else:
            self.remove(UNCERTAINTY)

    def _objects_chosen(self) -> None:
        self.settings.objects = self.objects.currentData()
        self._count()
        self.changed.emit()

    def _count(self) -> None:
        label, result = self.objects.currentData(), self.result
        if result is not None and (label != UNPAINTED or result.model.finds_objects):
            self.counting.label.setText("Counting...")
            self.counting.start(one_step(result.objects_of, label))
        else:
            self.counting.stop()
            self.counting.label.clear()
            self.remove(OBJECTS)

    def _show_objects(self, objects: Any) -> None:
        self._write(OBJECTS, Labels, objects, opacity=0.4, contour=0)
        self.counting.label.setText(f"{objects.max():,} here")

    def _write(self, use: str, kind: Any, data: Any, **looks: Any) -> Any:
        """Put data in its own layer, below the strokes and the mark, and leave the brush alone."""
        layer, place = self._outputs.get(use), placement(self.strokes, self.strokes.ndim)
        if layer and all(
            map(np.array_equal, placement(layer, layer.ndim).values(), place.values())
        ):
            layer.data = data
            return layer
        self.remove(use)
        layer = self._outputs[use] = kind(data, name=use, **place)
        keep_looks(layer, use, self.settings, **looks)
        selected, above = list(self._layers.selection), (self.strokes, self._outputs.get(MARK))
        indices = [index for index, other in enumerate(self._layers) if other in above]
        self._layers.insert(min(indices, default=len(self._layers)), layer)
        self._layers.selection = selected
        return layer
