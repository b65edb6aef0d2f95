"""The layers that the widget writes: the result, views of it, and the mark of where to paint."""

import math
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Points
from napari.utils import Colormap

from .._app.advice import Advice
from .._app.class_styles import Styles
from .._app.project import Settings
from .class_list import colormap
from .controls import find_layer, keep_looks, key_of
from .geometry import placement

RESULT, UNCERTAINTY, OBJECTS, MARK = "result", "uncertainty", "objects", "paint here"
OUTLINES_ACROSS = 700
"""An outline is as wide as the image's longer side over this, so that it shows on a screen."""


class ResultLayers:
    """One layer of each use, which follows the image that is shown. No other is written to."""

    def __init__(self, layers: Any) -> None:
        self._layers = layers
        self.settings = Settings()
        """Those of the project, if there is one."""
        self._keys: dict[str, str] = {}
        self._colored: tuple[str, Styles] | None = None

    def use_of(self, layer: Any) -> str | None:
        return next((use for use, key in self._keys.items() if key == key_of(layer)), None)

    def get(self, use: str) -> Any:
        return find_layer(self._layers, self._keys.get(use))

    def release(self, layer: Any) -> None:
        """Leave a layer to the user."""
        self._keys = {use: key for use, key in self._keys.items() if key != key_of(layer)}

    def remove(self, *uses: str) -> None:
        for layer in map(self.get, uses):
            if layer is not None:
                self.release(layer)
                self._layers.remove(layer)

    def show_labels(self, labels: Any, strokes: Any) -> None:
        """Draw outlines, since filled regions would hide dim objects."""
        width = math.ceil(max(labels.shape[-2:]) / OUTLINES_ACROSS)
        self._write(RESULT, Labels, labels, strokes, opacity=0.7, contour=width)

    def show_objects(self, objects: Any, strokes: Any) -> None:
        self._write(OBJECTS, Labels, objects, strokes, opacity=0.4, contour=0)

    def show_uncertainty(self, uncertainty: Any, strokes: Any) -> None:
        glow = Colormap([[1, 1, 0, 0], [1, 1, 0, 1]], name=UNCERTAINTY)
        grey = partial(Image, rgb=False, colormap=glow)
        layer = self._write(UNCERTAINTY, grey, uncertainty, strokes, opacity=1)
        layer.contrast_limits = 0, max(float(uncertainty.max()), 1e-6)

    def color(self, styles: Styles) -> None:
        layer = self.get(RESULT)
        if layer is not None and self._colored != (key_of(layer), styles):
            layer.colormap, self._colored = colormap(styles), (key_of(layer), dict(styles))

    def mark(self, advice: Advice, strokes: Any) -> None:
        self.remove(MARK)
        ring = {"face_color": "transparent", "border_color": "white", "border_width": 0.03}
        points = partial(Points, size=1.5 * advice.size, **ring)
        self._write(MARK, points, np.array([advice.place]), strokes)

    def _write(self, use: str, kind: Any, data: Any, strokes: Any, **looks: Any) -> Any:
        """Put data in its own layer, below the strokes and the mark, and leave the brush alone."""
        layer, place = self.get(use), placement(strokes, strokes.ndim)
        if layer is not None and layer.ndim == strokes.ndim:
            layer.data = data
            for name, value in place.items():
                if not np.array_equal(value, placement(layer, layer.ndim)[name]):
                    setattr(layer, name, value)
            return layer
        self.remove(use)
        layer = kind(data, name=use, **place)
        for name, value in looks.items():
            setattr(layer, name, value)
        keep_looks(layer, use, self.settings, *looks)
        self._keys[use] = key_of(layer)
        selected = list(map(key_of, self._layers.selection))
        above = (other for other in (strokes, self.get(MARK)) if other is not None)
        self._layers.insert(min(map(self._layers.index, above)), layer)
        self._layers.selection = [other for other in self._layers if key_of(other) in selected]
        return layer
