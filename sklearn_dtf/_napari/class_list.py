"""The list of classes: their names and colours, and which one the brush paints."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from napari.utils import DirectLabelColormap
from qtpy.QtCore import QSignalBlocker, Qt, Signal
from qtpy.QtGui import QColor, QIcon, QKeySequence, QPixmap
from qtpy.QtWidgets import (
    QColorDialog,
    QListWidget,
    QListWidgetItem,
    QPushButton,
    QShortcut,
    QWidget,
)

from .._app.class_styles import COLORS, Styles, colors_of, default_style, names_of
from .._app.examples import UNPAINTED
from .._app.project import MAX_LABEL
from .controls import form, row


class ClassList(QWidget):
    chosen = Signal(int)
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.items = QListWidget(
            toolTip="Click a class to paint it, or press Ctrl+1 to Ctrl+9",
            maximumHeight=5 * self.fontMetrics().height() + 24,
            currentRowChanged=self._choose_row,
            itemClicked=lambda item: self.chosen.emit(item.data(Qt.UserRole)),
            itemChanged=self._renamed,
        )
        self.add = QPushButton("Add", clicked=self._add, toolTip="Add a class")
        self.remove = QPushButton("Remove", toolTip="Remove a class that has no strokes")
        self.rename = QPushButton(
            "Rename", clicked=lambda: self.items.edit(self.items.currentIndex())
        )
        self.color = QPushButton("Colour", clicked=self._choose_color)
        form(self, self.items, row(self.add, self.remove, self.rename, self.color))
        for index in range(9):
            key = QShortcut(QKeySequence(f"Ctrl+{index + 1}"), self)
            key.activated.connect(partial(self._choose_row, index))
        self.show_styles({label: default_style(label) for label in (1, 2)}, 1)

    def show_styles(self, styles: Styles, selected: int | None) -> None:
        """List these classes. The user's changes go into this very dict."""
        self.styles = styles
        with QSignalBlocker(self.items):
            self.items.clear()
        for label, style in sorted(styles.items()):
            usual, swatch = default_style(label), QPixmap(14, 14)
            swatch.fill(QColor(style.color or usual.color))
            icon = QIcon(swatch)
            icon.addPixmap(swatch, QIcon.Selected)  # Or the selection would tint it.
            item = QListWidgetItem(icon, style.name or usual.name)
            item.setData(Qt.UserRole, label)
            item.setFlags(item.flags() | Qt.ItemIsEditable)
            self.items.addItem(item)
        self.select(selected)
        self.changed.emit()

    def include(self, labels: Iterable[int]) -> None:
        """Add the labels that were painted without being listed."""
        if new := set(labels) - {UNPAINTED, *self.styles}:
            self.styles.update({label: default_style(label) for label in new})
            self.show_styles(self.styles, self.label())

    def drop(self, label: int) -> None:
        del self.styles[label]
        self.show_styles(self.styles, None)
        self.items.setCurrentRow(0)

    def select(self, label: int | None) -> None:
        """Show which label the brush has, and leave the brush alone."""
        labels = sorted(self.styles)
        with QSignalBlocker(self.items):
            self.items.setCurrentRow(labels.index(label) if label in labels else -1)

    def label(self) -> int | None:
        item = self.items.currentItem()
        return None if item is None else item.data(Qt.UserRole)

    def _choose_row(self, index: int) -> None:
        if 0 <= index < len(self.styles):
            self.chosen.emit(sorted(self.styles)[index])

    def _add(self) -> None:
        if free := set(range(1, MAX_LABEL + 1)) - self.styles.keys():
            self.include([min(free)])
            self.items.setCurrentRow(min(free) - 1)  # Every lower label has a row.

    def _renamed(self, item: QListWidgetItem) -> None:
        """Outlines tell classes apart by name, so an empty or a second one is not taken."""
        label, name = item.data(Qt.UserRole), item.text().strip()
        if name and name not in names_of(self.styles).values():
            self.styles[label] = replace(self.styles[label], name=name)
            self.changed.emit()
        item.setText(self.styles[label].name or default_style(label).name)

    def _choose_color(self) -> None:
        if (label := self.label()) is not None:
            color = QColorDialog.getColor(QColor(self.styles[label].color or "white"), self)
            if color.isValid():
                self.styles[label] = replace(self.styles[label], color=color.name())
                self.show_styles(self.styles, label)


def colormap(styles: Styles) -> DirectLabelColormap:
    """Return the classes' colours, and for a label that is not yet a class the one it will get."""
    usual = {label: default_style(label) for label in (*range(1, len(COLORS) * 2 + 1), *styles)}
    colors = colors_of(usual) | colors_of(styles)
    return DirectLabelColormap(color_dict={None: "white", UNPAINTED: "transparent"} | colors)
