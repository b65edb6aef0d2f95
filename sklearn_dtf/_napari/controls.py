"""Small parts that the panels share."""

from contextlib import suppress
from typing import Any

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox, QFormLayout, QHBoxLayout, QLabel, QWidget

from .._app.project import Settings


def key_of(layer: Any) -> str:
    """Return what to remember a layer by: it outlives a new name and napari's proxies."""
    return str(layer.unique_id)


def find_layer(layers: Any, key: str | None) -> Any:
    return next((layer for layer in layers if key_of(layer) == key), None)


def keep_looks(layer: Any, use: str, settings: Settings, *names: str) -> None:
    """Give a layer the attributes that the user gave the last of its use, and note changes."""

    def note(event: Any) -> None:
        value = np.asarray(getattr(event.source, event.type)).tolist()
        settings.looks = settings.looks | {f"{use} {event.type}": value}

    for name in names:
        # There may be none, or one that napari refuses.
        with suppress(LookupError, ArithmeticError, TypeError, ValueError):
            setattr(layer, name, settings.looks[f"{use} {name}"])
        layer.events[name].connect(note)


def text_label() -> QLabel:
    """Return a label that shows names and paths as they are, and never as markup."""
    label = QLabel(wordWrap=True, textFormat=Qt.PlainText)
    label.setTextInteractionFlags(Qt.TextSelectableByMouse)
    label.setMinimumWidth(1)  # Or a long path would widen the dock.
    return label


def combo_box(items: dict[str, Any] | None = None) -> QComboBox:
    box = QComboBox()
    box.setSizeAdjustPolicy(QComboBox.AdjustToMinimumContentsLengthWithIcon)
    for text, value in (items or {}).items():
        box.addItem(text, value)
    return box


def form(panel: QWidget) -> QFormLayout:
    layout = QFormLayout(panel)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setFieldGrowthPolicy(QFormLayout.AllNonFixedFieldsGrow)
    return layout


def row(*widgets: QWidget, wide: QWidget | None = None) -> QHBoxLayout:
    """Return a row whose spare room goes to ``wide``, or else to all alike."""
    layout = QHBoxLayout()
    for widget in widgets:
        layout.addWidget(widget, int(wide is None or widget is wide))
    return layout
