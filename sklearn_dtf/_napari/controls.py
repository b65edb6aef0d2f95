"""Small parts that the panels share."""

from contextlib import suppress
from typing import Any

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox, QFormLayout, QHBoxLayout, QLabel, QWidget

from .._app.project import Settings


def keep_looks(layer: Any, use: str, settings: Settings, **defaults: Any) -> None:
    """Give a layer the attributes that the user gave the last of its use, and note changes."""

    def note(event: Any) -> None:
        value = np.asarray(getattr(event.source, event.type)).tolist()
        settings.looks = settings.looks | {f"{use} {event.type}": value}

    for name, default in defaults.items():
        setattr(layer, name, default)
        # There may be none, or one that napari refuses.
        with suppress(LookupError, ArithmeticError, TypeError, ValueError):
            setattr(layer, name, settings.looks[f"{use} {name}"])
        layer.events[name].connect(note)


def text_label() -> QLabel:
    """Return a label that shows names and paths as they are, and never as markup."""
    return QLabel(
        wordWrap=True,
        textFormat=Qt.PlainText,
        textInteractionFlags=Qt.TextSelectableByMouse,
        minimumWidth=1,  # Or a long path would widen the dock.
    )


def combo_box(items: dict[str, Any] | None = None, **properties: Any) -> QComboBox:
    box = QComboBox(sizeAdjustPolicy=QComboBox.AdjustToMinimumContentsLengthWithIcon, **properties)
    for text, value in (items or {}).items():
        box.addItem(text, value)
    return box


def form(panel: QWidget, *rows: Any) -> QWidget:
    """Fill a panel and return it. A row is a widget or a layout, alone or after its title."""
    layout = QFormLayout(panel, fieldGrowthPolicy=QFormLayout.AllNonFixedFieldsGrow)
    layout.setContentsMargins(0, 0, 0, 0)
    for parts in rows:
        layout.addRow(*parts if isinstance(parts, tuple) else [parts])
    return panel


def row(*widgets: QWidget, wide: QWidget | None = None) -> QHBoxLayout:
    """Return a row whose spare room goes to ``wide``, or else to all alike."""
    layout = QHBoxLayout()
    for widget in widgets:
        layout.addWidget(widget, 1 if wide in (None, widget) else 0)
    return layout
