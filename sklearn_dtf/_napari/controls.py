"""Small parts that the panels share."""

from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox, QFormLayout, QHBoxLayout, QLabel, QWidget


def key_of(layer: Any) -> str:
    """Return what to remember a layer by: it outlives a new name and napari's proxies."""
    return str(layer.unique_id)


def find_layer(layers: Any, key: str | None) -> Any:
    return next((layer for layer in layers if key_of(layer) == key), None)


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
