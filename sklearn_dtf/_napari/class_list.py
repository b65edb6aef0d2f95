"""The list of classes: their names and colours, and which one the brush paints."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from napari.utils import DirectLabelColormap
from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QColor, QIcon, QKeySequence, QPixmap
from qtpy.QtWidgets import (
    QColorDialog,
    QListWidget,
    QListWidgetItem,
    QPushButton,
    QShortcut,
    QWidget,
)

from .._app.class_styles import COLORS, Styles, colors_of, default_style
from .._app.examples import UNPAINTED
from .._app.project import MAX_LABEL
from .controls import form, row


class ClassList(QWidget):
    chosen = Signal(int)
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.items = QListWidget(toolTip="Click a class to paint it, or press Ctrl+1 to Ctrl+9")
        self.items.setFixedHeight(5 * self.fontMetrics().height() + 24)
        self.add = QPushButton("Add", clicked=self._add, toolTip="Add a class")
        self.remove = QPushButton("Remove", toolTip="Remove a class that has no strokes")
        self.rename = QPushButton("Rename", clicked=self._rename)
        self.color = QPushButton("Colour", clicked=self._choose_color)
        layout = form(self)
        layout.addRow(self.items)
        layout.addRow(row(self.add, self.remove, self.rename, self.color))
        self.items.currentRowChanged.connect(self._row_chosen)
        self.items.itemClicked.connect(self._row_chosen)
        self.items.itemChanged.connect(self._renamed)
        for index in range(9):
            key = QShortcut(QKeySequence(f"Ctrl+{index + 1}"), self)
            key.activated.connect(partial(self._choose_row, index))
        self.show_styles({label: default_style(label) for label in (1, 2)})

    def show_styles(self, styles: Styles) -> None:
        """List these classes. The user's changes go into this very dict."""
        self.styles = styles
        self.items.blockSignals(True)
        self.items.clear()
        for label in sorted(styles):
            item = QListWidgetItem()
            item.setData(Qt.UserRole, label)
            item.setFlags(item.flags() | Qt.ItemIsEditable)
            self.items.addItem(item)
        self.items.setCurrentRow(0)
        self.items.blockSignals(False)
        self._refresh()

    def include(self, labels: Iterable[int]) -> None:
        """Add the labels that were painted without being listed."""
        if new := set(labels) - {UNPAINTED, *self.styles}:
            current = self.label()
            self.styles.update({label: default_style(label) for label in new})
            self.show_styles(self.styles)
            self.select(current)
            self.changed.emit()

    def drop(self, label: int) -> None:
        del self.styles[label]
        self.show_styles(self.styles)
        self._row_chosen()
        self.changed.emit()

    def select(self, label: int | None) -> None:
        """Show which label the brush has, and leave the brush alone."""
        labels = sorted(self.styles)
        self.items.blockSignals(True)
        self.items.setCurrentRow(labels.index(label) if label in labels else -1)
        self.items.blockSignals(False)

    def label(self) -> int | None:
        item = self.items.currentItem()
        return None if item is None else item.data(Qt.UserRole)

    def _refresh(self) -> None:
        self.items.blockSignals(True)
        for index, label in enumerate(sorted(self.styles)):
            style, usual, swatch = self.styles[label], default_style(label), QPixmap(14, 14)
            swatch.fill(QColor(style.color or usual.color))
            icon = QIcon(swatch)
            icon.addPixmap(swatch, QIcon.Selected)  # Or the selection would tint it.
            self.items.item(index).setIcon(icon)
            self.items.item(index).setText(style.name or usual.name)
        self.items.blockSignals(False)

    def _row_chosen(self) -> None:
        if (label := self.label()) is not None:
            self.chosen.emit(label)

    def _choose_row(self, index: int) -> None:
        if index < len(self.styles):
            self.chosen.emit(sorted(self.styles)[index])

    def _add(self) -> None:
        label = next((n for n in range(1, MAX_LABEL + 1) if n not in self.styles), None)
        if label is not None:
            self.include([label])
            self.select(label)
            self._row_chosen()

    def _rename(self) -> None:
        if self.label() is not None:
            self.items.editItem(self.items.currentItem())

    def _renamed(self, item: QListWidgetItem) -> None:
        """Outlines tell classes apart by name, so an empty or a second one is not taken."""
        name = item.text().strip()
        if name and name not in {style.name for style in self.styles.values()}:
            self._restyle(item.data(Qt.UserRole), name=name)
        self._refresh()

    def _choose_color(self) -> None:
        if (label := self.label()) is not None:
            color = QColorDialog.getColor(QColor(self.styles[label].color or "white"), self)
            if color.isValid():
                self._restyle(label, color=color.name())
                self._refresh()

    def _restyle(self, label: int, **changes: str) -> None:
        self.styles[label] = replace(self.styles[label], **changes)
        self.changed.emit()


def colormap(styles: Styles) -> DirectLabelColormap:
    """Return the classes' colours, and for a label that is not yet a class the one it will get."""
    usual = {label: default_style(label) for label in (*range(1, len(COLORS) * 2 + 1), *styles)}
    colors = colors_of(usual) | colors_of(styles)
    return DirectLabelColormap(color_dict={None: "white", UNPAINTED: "transparent"} | colors)
