"""Without a project: choose an image among the viewer's layers, and the layer of its strokes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from napari.layers import Image, Labels
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QMenu, QPushButton, QWidget

from .._app.project import check_grid
from .controls import combo_box, find_layer, form, key_of, row
from .geometry import grid, placement
from .painting import Painting


class LayerChoice(QWidget):
    """Each image remembers its strokes, and all such pairs teach the model."""

    changed = Signal()

    def __init__(self, layers: Any, is_output: Callable[[Any], bool]) -> None:
        super().__init__()
        self._layers, self._is_output = layers, is_output
        self._pairs: dict[str, str] = {}
        self._painting: Painting | None = None
        self._problem = ""
        self.image, self.strokes = combo_box(), combo_box()
        self.new = QPushButton("New", clicked=lambda: self._add_strokes(False))
        self.new.setToolTip("Add an empty layer to paint in")
        self._axes = QMenu(self)
        self._axes.addAction("The first axis is depth", lambda: self._add_strokes(False))
        self._axes.addAction("The first axis holds channels", lambda: self._add_strokes(True))
        layout = form(self)
        layout.addRow("Image", self.image)
        layout.addRow("Strokes", row(self.strokes, self.new, wide=self.strokes))
        self.list_layers()
        for choice in (self.image, self.strokes):
            choice.setCurrentIndex(choice.count() - 1)
        self._strokes_chosen()
        self.image.currentIndexChanged.connect(self._image_chosen)
        self.strokes.currentIndexChanged.connect(self._strokes_chosen)

    def shown(self) -> tuple[Any, Any]:
        """Return the layers of the image and its strokes, or ``None`` for one that is missing."""
        image, strokes = (choice.currentData() for choice in (self.image, self.strokes))
        return find_layer(self._layers, image), find_layer(self._layers, strokes)

    def painting(self) -> Painting:
        """Return the last painting if nothing has changed. A ``ValueError`` says what to do."""
        image, strokes = self.shown()
        if image is None or strokes is None:
            ask = "Choose a labels layer to paint in, or press New."
            raise ValueError(self._problem or (ask if image else "Open a folder, or an image."))
        pairs = [[find_layer(self._layers, key) for key in pair] for pair in self._pairs.items()]
        painting = Painting.of(image, strokes, [pair for pair in pairs if None not in pair])
        if self._painting is None or not painting.is_same(self._painting):
            self._painting = painting
        return self._painting

    def forget(self) -> None:
        """Take the layers as changed, though their arrays are the same objects."""
        self._painting = None

    def list_layers(self) -> None:
        for choice, kind in ((self.image, Image), (self.strokes, Labels)):
            chosen = choice.currentData()
            choice.blockSignals(True)
            choice.clear()
            for layer in self._layers:
                if isinstance(layer, kind) and not self._is_output(layer):
                    choice.addItem(layer.name, key_of(layer))
            choice.setCurrentIndex(choice.findData(chosen))
            choice.blockSignals(False)
        self._enable_controls()

    def inserted(self, layer: Any) -> None:
        self.list_layers()
        for choice in (self.image, self.strokes):
            if choice.currentIndex() < 0:
                choice.setCurrentIndex(choice.findData(key_of(layer)))

    def removed(self, layer: Any) -> None:
        was_chosen = key_of(layer) in (self.image.currentData(), self.strokes.currentData())
        self.list_layers()
        if was_chosen:
            self._problem = f'"{layer.name}" was deleted. Choose another layer.'
        if was_chosen or key_of(layer) in (*self._pairs, *self._pairs.values()):
            self.changed.emit()

    def _image_chosen(self) -> None:
        """Strokes belong to their image. On another, they would teach the model nonsense."""
        strokes = self._pairs.get(self.image.currentData())
        if strokes is not None or self.strokes.currentData() in self._pairs.values():
            self.strokes.blockSignals(True)
            self.strokes.setCurrentIndex(self.strokes.findData(strokes))
            self.strokes.blockSignals(False)
        self._strokes_chosen()

    def _strokes_chosen(self) -> None:
        image, strokes = self.image.currentData(), self.strokes.currentData()
        if image is not None and strokes is not None:
            # The order stays, since the network is set up for the first images.
            pairs = (self._pairs | {image: strokes}).items()
            self._pairs = {key: mate for key, mate in pairs if key == image or mate != strokes}
        self._problem = ""
        self._enable_controls()
        self.changed.emit()

    def _enable_controls(self) -> None:
        image = self.shown()[0]
        self.new.setEnabled(image is not None)
        is_stack = image is not None and image.ndim > 2 and not image.rgb
        self.new.setMenu(self._axes if is_stack else None)

    def _add_strokes(self, has_channels_first: bool) -> None:
        image = self.shown()[0]
        shape = grid(image)[has_channels_first:]
        name, place = f"{image.name} strokes", placement(image, len(shape))
        try:
            check_grid(shape, image.name)
        except ValueError as error:
            self._problem = str(error)
            self.changed.emit()
            return
        layer = Labels(np.zeros(shape, np.uint8), name=name, opacity=1, **place)
        self._layers.append(layer)
        layer.mode = "paint"
        self.strokes.setCurrentIndex(self.strokes.findData(key_of(layer)))
