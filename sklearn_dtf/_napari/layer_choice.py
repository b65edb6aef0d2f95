"""Without a project: choose an image among the viewer's layers, and the layer of its strokes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from napari.layers import Image, Labels
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QMenu, QPushButton, QWidget

from .._app.project import check_grid
from .controls import combo_box, form, row
from .painting import Painting, grid, placement


class LayerChoice(QWidget):
    """Each image remembers its strokes, and all such pairs teach the model."""

    changed = Signal()
    refused = Signal(str)

    def __init__(self, layers: Any, is_output: Callable[[Any], bool]) -> None:
        super().__init__()
        self._layers, self._is_output = layers, is_output
        self._image: Any = None
        self._pairs: dict[Any, Any] = {}
        """By image layer, that of its strokes. The network is set up for the first ones."""
        self.last_painting: Painting | None = None
        self.image = combo_box(activated=lambda index: self._choose(self._listed(Image)[index]))
        self.strokes = combo_box(activated=lambda index: self._choose(self._listed(Labels)[index]))
        self.new = QPushButton(
            "New", clicked=lambda: self._add_strokes(0), toolTip="Add an empty layer to paint in"
        )
        self._axes = QMenu(self)
        self._axes.addAction("The first axis is depth", lambda: self._add_strokes(0))
        self._axes.addAction("The first axis holds channels", lambda: self._add_strokes(1))
        form(
            self, ("Image", self.image), ("Strokes", row(self.strokes, self.new, wide=self.strokes))
        )
        self.take_latest()

    def shown(self) -> tuple[Any, Any]:
        """Return the layers of the image and its strokes, or ``None`` for one that is missing."""
        return self._image, self._pairs.get(self._image)

    def painting(self) -> Painting:
        """Return the last painting if nothing has changed. A ``ValueError`` says what to do."""
        image, strokes = self.shown()
        if image is None:
            raise ValueError("Open a folder, or choose an image.")
        if strokes is None:
            raise ValueError("Choose a labels layer to paint in, or press New.")
        painting = Painting.of(image, strokes, list(self._pairs.items()))
        if self.last_painting is None or not painting.is_same(self.last_painting):
            self.last_painting = painting
        return self.last_painting

    def take_latest(self) -> None:
        """Choose the topmost image and the topmost free labels, where none are chosen."""
        self._image = self._image or next(reversed(self._listed(Image)), None)
        if free := [layer for layer in self._listed(Labels) if layer not in self._pairs.values()]:
            self._pairs.setdefault(self._image, free[-1])
        self.list_layers()

    def list_layers(self) -> None:
        """Show the viewer's layers, and forget those that are gone."""
        layers = list(self._layers)
        self._pairs = {
            image: strokes
            for image, strokes in self._pairs.items()
            if image in layers and strokes in layers
        }
        if self._image not in layers:
            self._image = None
        image, strokes = self.shown()
        for box, kind, chosen in ((self.image, Image, image), (self.strokes, Labels, strokes)):
            listed = self._listed(kind)
            box.clear()
            box.addItems([layer.name for layer in listed])
            box.setCurrentIndex(-1 if chosen is None else listed.index(chosen))
        self.strokes.setEnabled(image is not None)
        self.new.setEnabled(image is not None)
        is_stack = image is not None and image.ndim > 2 and not image.rgb
        self.new.setMenu(self._axes if is_stack else None)
        self.changed.emit()

    def _listed(self, kind: Any) -> list[Any]:
        return [one for one in self._layers if isinstance(one, kind) and not self._is_output(one)]

    def _choose(self, layer: Any) -> None:
        """Strokes belong to one image. On another, they would teach the model nonsense."""
        if isinstance(layer, Image):
            self._image = layer
        else:
            pairs = (self._pairs | {self._image: layer}).items()
            self._pairs = {key: mate for key, mate in pairs if key == self._image or mate != layer}
        self.list_layers()

    def _add_strokes(self, n_channel_axes: int) -> None:
        image = self._image
        shape = grid(image)[n_channel_axes:]
        try:
            check_grid(shape, image.name)
        except ValueError as error:
            return self.refused.emit(str(error))
        name, place = f"{image.name} strokes", placement(image, len(shape))
        layer = Labels(np.zeros(shape, np.uint8), name=name, opacity=1, **place)
        self._layers.append(layer)
        layer.mode = "paint"
        return self._choose(layer)
