"""The layers that the widget writes: the result, the doubt, and the mark of where to paint."""

from typing import Any

import numpy as np
from napari.layers import Image, Labels, Points
from napari.utils import Colormap

from .._app.advice import Advice
from .._app.class_styles import Styles
from .class_list import colormap
from .controls import find_layer, key_of
from .geometry import placement
from .painting import Result

RESULT, DOUBT, MARK = "result", "doubt", "paint here"


class ResultLayers:
    """One layer of each use, which follows the image that is shown. No other is written to."""

    def __init__(self, layers: Any) -> None:
        self._layers = layers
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

    def show(self, result: Result, strokes: Any) -> None:
        self._write(RESULT, Labels, result.labels, strokes, opacity=0.4)
        if result.doubt is not None:
            glow = Colormap([[1, 1, 0, 0], [1, 1, 0, 1]], name="doubt")
            layer = self._write(DOUBT, Image, result.doubt, strokes, colormap=glow, rgb=False)
            layer.contrast_limits = 0, max(float(result.doubt.max()), 1e-6)

    def color(self, styles: Styles) -> None:
        layer = self.get(RESULT)
        if layer is not None and self._colored != (key_of(layer), styles):
            layer.colormap, self._colored = colormap(styles), (key_of(layer), dict(styles))

    def mark(self, advice: Advice, strokes: Any) -> None:
        self.remove(MARK)
        ring = {"face_color": "transparent", "border_color": "white", "border_width": 0.08}
        self._write(MARK, Points, np.array([advice.place]), strokes, size=1.5 * advice.size, **ring)

    def _write(self, use: str, kind: type, data: Any, strokes: Any, **style: Any) -> Any:
        """Put data in its own layer, below the strokes and the mark, and leave the brush alone."""
        layer, place = self.get(use), placement(strokes, strokes.ndim)
        if layer is not None and layer.ndim == strokes.ndim:
            layer.data = data
            for name, value in place.items():
                if not np.array_equal(value, placement(layer, layer.ndim)[name]):
                    setattr(layer, name, value)
            return layer
        self.remove(use)
        layer = kind(data, name=use, **place, **style)
        self._keys[use] = key_of(layer)
        selected = [key_of(own) for own in self._layers.selection]
        above = (own for own in (strokes, self.get(MARK)) if own is not None)
        self._layers.insert(min(map(self._layers.index, above)), layer)
        self._layers.selection = [own for own in self._layers if key_of(own) in selected]
        return layer
