"""With a project: move between the images of its folder, and save as the user works."""

import weakref
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from napari.layers import Image, Labels
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QPushButton, QWidget

from .._app.examples import Example
from .._app.file_labelling import describe_error
from .._app.project import Project
from .._images.lazy import is_dask
from .background import Background, one_step
from .controls import combo_box, find_layer, form, keep_looks, key_of, row, text_label
from .painting import Painting

AXES = {"A volume": None, "Channels first": 0, "Channels last": -1}
BRUSHES_ACROSS = 100
"""The first brush is the longer side of the image over this."""


class ProjectPanel(QWidget):
    """It puts one image at a time into the viewer, with its strokes."""

    changed = Signal()

    def __init__(self, viewer: Any, project: Project) -> None:
        super().__init__()
        self.project, self._viewer, self._layers = project, viewer, viewer.layers
        self._keys: tuple[str | None, ...] = (None, None)
        self._painting: Painting | None = None
        self._fits: dict[str, Any] = {}
        self._problem = ""
        self._loading = Background(self, self._show, self._loading_ended)
        self._saving = Background(self, lambda _: None, self._saving_ended)
        weakref.finalize(self, project.save)  # Also when Python ends.
        self.image = combo_box({name: name for name in project.images})
        self.previous = QPushButton("<", shortcut="PgUp", toolTip="Previous image (Page Up)")
        self.next = QPushButton(">", shortcut="PgDown", toolTip="Next image (Page Down)")
        self.previous.clicked.connect(lambda: self._step(-1))
        self.next.clicked.connect(lambda: self._step(1))
        self.axes, self.saved = combo_box(AXES), text_label()
        self.axes.setToolTip("This file does not say what its third axis holds")
        self.axes.setCurrentIndex(list(AXES.values()).index(project.settings.channel_axis))
        self.axes.setVisible(False)
        layout = form(self)
        layout.addRow(row(self.previous, self.image, self.next, wide=self.image))
        layout.addRow(self.axes)
        layout.addRow(self.saved)
        self.image.activated.connect(lambda index: self.go_to(self.image.itemData(index)))
        self.axes.activated.connect(self._axes_chosen)
        self._mark_painted()

    @property
    def is_busy(self) -> bool:
        return self._loading.is_busy or self._saving.is_busy

    def shown(self) -> tuple[Any, Any]:
        image, strokes = (find_layer(self._layers, key) for key in self._keys)
        return image, strokes

    def painting(self) -> Painting:
        """Return the last painting if nothing has changed. A ``ValueError`` says what to do."""
        self.keep()
        if self._painting is None or None in self.shown():
            raise ValueError(self._problem)
        return self._painting

    def go_to(self, name: str) -> None:
        self.leave()
        self.project.settings.image, self._problem = name, f"Reading {name}..."
        self.image.setCurrentIndex(index := self.image.findData(name))
        self.previous.setEnabled(index > 0)
        self.next.setEnabled(index < self.image.count() - 1)
        self._loading.start(_read(self.project, name))
        self.save()
        self.changed.emit()

    def leave(self) -> None:
        """Take the image out of the viewer."""
        self._loading.stop()
        for layer in self.shown():
            if layer is not None:
                self._layers.remove(layer)
        self._painting = None

    def save(self) -> None:
        self._saving.start(one_step(self.project.save))

    def save_now(self) -> None:
        """Save the last stroke too, before returning. A failure is raised."""
        self.keep()
        self._saving.stop()
        self.project.save()

    def removed(self, layer: Any) -> None:
        if key_of(layer) == self._keys[1]:
            self._keep(layer)
        if key_of(layer) in self._keys:
            self._problem = "The strokes are kept. To paint on, choose the image again."
            self.changed.emit()

    def keep(self) -> None:
        """Save the strokes, if they have changed."""
        self._keep(self.shown()[1])

    def _keep(self, strokes: Any) -> None:
        if strokes is None or self._painting is None:
            return
        shown = self._painting.shown
        if strokes.data.shape == shown.strokes.shape and (strokes.data != shown.strokes).any():
            edited, self._fits = replace(shown, strokes=np.array(strokes.data)), {}
            self._painting = Painting(edited, self.project, fits=self._fits)
            self.project.keep(shown.name, edited.strokes, before=shown.strokes)
            self.save()

    def _step(self, step: int) -> None:
        self.go_to(self.image.itemData(self.image.currentIndex() + step))

    def _axes_chosen(self) -> None:
        self.keep()
        if self.project.painted():  # The strokes have the axes that were chosen before.
            self.axes.setCurrentIndex(list(AXES.values()).index(self.project.settings.channel_axis))
            return
        self.project.settings.channel_axis = self.axes.currentData()
        self.go_to(self.image.currentData())

    def _show(self, read: tuple[Example, Any, bool]) -> None:
        example, pixels, is_ambiguous = read
        self.axes.setVisible(is_ambiguous)
        shape, spacing = example.layout.shape, example.layout.spacing
        scale = np.divide(spacing, min(spacing)) if spacing else np.ones(len(shape))
        is_rgb = pixels.shape[:-1] == shape and pixels.shape[-1] == 3 and pixels.dtype == np.uint8
        channels = [1] * (pixels.ndim - is_rgb - len(shape))
        image = Image(pixels, name=example.name, rgb=is_rgb, scale=[*channels, *scale])
        strokes = Labels(example.strokes.copy(), name="strokes", opacity=1, scale=scale)
        self._keys = key_of(image), key_of(strokes)
        self._painting = Painting(example, self.project, fits=self._fits)
        self._layers.extend([image, strokes])
        strokes.brush_size, strokes.mode = max(max(shape) // BRUSHES_ACROSS, 3), "paint"
        settings = self.project.settings
        keep_looks(strokes, "strokes", settings, "opacity", "brush_size", "selected_label", "mode")
        keep_looks(image, "image", settings, "opacity", "contrast_limits", "gamma")
        if len(shape) == 3 and self._viewer.dims.ndim == image.ndim:  # Show the thick slices.
            order = [image.ndim - 3 + axis for axis in np.argsort(-scale.round(1), kind="stable")]
            self._viewer.dims.order = (*range(image.ndim - 3), order[0], *sorted(order[1:]))
        self._viewer.reset_view()
        self.changed.emit()

    def _loading_ended(self, error: BaseException | None) -> None:
        if error is not None:
            self._problem = describe_error(error)
            self.changed.emit()

    def _saving_ended(self, error: BaseException | None) -> None:
        self._mark_painted()
        if error is not None:
            self.saved.setText(
                f"NOT SAVED, and tried again with each stroke: {describe_error(error)}"
            )

    def _mark_painted(self) -> None:
        painted = set(self.project.painted())
        for index, name in enumerate(self.project.images):
            text = f"{name} (painted)" if name in painted else name
            if self.image.itemText(index) != text:
                self.image.setItemText(index, text)
        self.axes.setEnabled(not painted)
        self.saved.setText(
            f"{self.project.folder.name}: {len(painted)} of {self.image.count()} images painted. "
            "Your work is saved."
        )


def _read(project: Project, name: str) -> Iterator[tuple[Example, Any, bool]]:
    """Yield an example, its pixels as napari shows them, and whether its axes are in doubt."""
    example = project.example(name)
    layout, image = example.layout, example.image
    pixels = image.map_blocks(_plain, meta=_plain(image._meta)) if is_dask(image) else _plain(image)
    pixels = np.moveaxis(pixels, layout.channel_axis, -1).reshape(*layout.shape, -1)
    if pixels.dtype == np.uint8 and pixels.shape[-1] in (3, 4):
        pixels = pixels[..., :3]
    else:
        pixels = pixels[..., 0] if pixels.shape[-1] == 1 else np.moveaxis(pixels, -1, 0)
    yield example, pixels, project.is_ambiguous(name)


def _plain(pixels: Any) -> Any:
    """Without this, a no-data value such as -9999 would set the contrast."""
    return np.ma.filled(pixels, np.nan if pixels.dtype.kind == "f" else 0)
