"""With a project: move between the images of its folder, and save as the user works."""

import weakref
from dataclasses import replace
from typing import Any

import numpy as np
from napari.layers import Image, Labels
from qtpy.QtWidgets import QPushButton, QWidget

from .._app.examples import Example
from .._app.project import Project
from .._images.sequences import is_dask
from .background import Background, Steps
from .controls import combo_box, form, keep_looks, row
from .painting import Painting

AXES = {"A volume": None, "Channels first": 0, "Channels last": -1}
BRUSHES_ACROSS = 100
"""The first brush is the longer side of the image over this."""


class ProjectPanel(QWidget):
    """It puts one image at a time into the viewer, with its strokes."""

    def __init__(self, viewer: Any, project: Project) -> None:
        super().__init__()
        self.project, self._viewer, self._layers = project, viewer, viewer.layers
        self._shown: tuple[Any, Any] = None, None
        self._painting: Painting | None = None
        self._fits: dict[str, Any] = {}
        self.loading = Background(self._show)
        self.loading.hide()  # The widget's status repeats its text.
        self.saving = Background(self._mark_painted)
        weakref.finalize(self, project.save)  # Also when Python ends.
        self.image = combo_box({name: name for name in project.images}, activated=self._go_to_row)
        self.previous = QPushButton("<", shortcut="PgUp", toolTip="Previous image (Page Up)")
        self.next = QPushButton(">", shortcut="PgDown", toolTip="Next image (Page Down)")
        self.previous.clicked.connect(lambda: self._go_to_row(self.image.currentIndex() - 1))
        self.next.clicked.connect(lambda: self._go_to_row(self.image.currentIndex() + 1))
        self.axes = combo_box(
            AXES,
            toolTip="This file does not say what its third axis holds",
            visible=False,
            activated=self._axes_chosen,
        )
        images = row(self.previous, self.image, self.next, wide=self.image)
        form(self, images, self.axes, self.saving, self.loading)

    def shown(self) -> tuple[Any, Any]:
        """Return the layers of the image and its strokes, or ``None`` for one that is missing."""
        image, strokes = (layer if layer in list(self._layers) else None for layer in self._shown)
        return image, strokes

    def painting(self) -> Painting:
        """Return the last painting if nothing has changed. A ``ValueError`` says what to do."""
        self.keep()
        if self._painting is None:
            raise ValueError(self.loading.label.text())
        if None in self.shown():
            raise ValueError("The strokes are kept. To paint on, choose the image again.")
        return self._painting

    def go_to(self, name: str) -> None:
        self.leave()
        self.project.settings.image = name
        self.image.setCurrentIndex(index := self.image.findData(name))
        self.previous.setEnabled(index > 0)
        self.next.setEnabled(index < self.image.count() - 1)
        self.loading.label.setText(f"Reading {name}...")
        self.loading.start(_read(self.project, name))
        self.save()

    def leave(self) -> None:
        """Take the image out of the viewer."""
        self.loading.stop()
        self.keep()
        self._painting = None
        for layer in filter(None, self.shown()):
            self._layers.remove(layer)

    def keep(self) -> None:
        """Save the strokes if they have changed, also those of a layer that has been deleted."""
        if self._painting is None:
            return
        shown, strokes = self._painting.shown, self._shown[1].data
        if strokes.shape == shown.strokes.shape and (strokes != shown.strokes).any():
            edited, self._fits = replace(shown, strokes=np.array(strokes)), {}
            self._painting = Painting(edited, self.project, fits=self._fits)
            self.project.keep(shown.name, edited.strokes, before=shown.strokes)
            self.save()

    def save(self) -> None:
        self.saving.start(_save(self.project))

    def save_now(self) -> None:
        """Save the last stroke too, before returning. A failure is raised."""
        self.keep()
        self.project.save()

    def _go_to_row(self, index: int) -> None:
        self.go_to(self.image.itemData(index))

    def _axes_chosen(self) -> None:
        self.keep()
        if not self.project.painted():  # Strokes have the axes that were chosen before.
            self.project.settings.channel_axis = self.axes.currentData()
        self.go_to(self.image.currentData())

    def _show(self, read: tuple[Example, Any, bool]) -> None:
        example, pixels, is_ambiguous = read
        settings, shape, spacing = (
            self.project.settings,
            example.layout.shape,
            example.layout.spacing,
        )
        self.axes.setVisible(is_ambiguous)
        self.axes.setCurrentIndex(list(AXES.values()).index(settings.channel_axis))
        scale = np.divide(spacing, min(spacing)) if spacing else np.ones(len(shape))
        is_rgb = pixels.shape[:-1] == shape and pixels.shape[-1] == 3 and pixels.dtype == np.uint8
        channels = [] if is_rgb or pixels.ndim == len(shape) else [1]
        image = Image(pixels, name=example.name, rgb=is_rgb, scale=[*channels, *scale])
        strokes = Labels(example.strokes.copy(), name="strokes", scale=scale)
        self._shown = image, strokes
        self._painting = Painting(example, self.project, fits=self._fits)
        self._layers.extend(self._shown)
        brush = {"brush_size": max(max(shape) // BRUSHES_ACROSS, 3), "mode": "paint"}
        keep_looks(strokes, "strokes", settings, opacity=1, selected_label=1, **brush)
        contrast = {"contrast_limits": image.contrast_limits, "gamma": 1}
        keep_looks(image, "image", settings, opacity=1, **contrast)
        if len(shape) == 3 and self._viewer.dims.ndim == image.ndim:  # Show the thick slices.
            order = [image.ndim - 3 + axis for axis in np.argsort(-scale.round(1), kind="stable")]
            self._viewer.dims.order = (*range(image.ndim - 3), order[0], *sorted(order[1:]))
        self._viewer.reset_view()

    def _mark_painted(self, painted: set[str]) -> None:
        for index, name in enumerate(self.project.images):
            text = f"{name} (painted)" if name in painted else name
            if self.image.itemText(index) != text:
                self.image.setItemText(index, text)
        self.axes.setEnabled(not painted)
        self.saving.label.setText(
            f"{self.project.folder.name}: {len(painted)} of {self.image.count()} images painted. "
            "Your work is saved."
        )


def _save(project: Project) -> Steps:
    """Save, and yield the names of the painted images."""
    try:
        project.save()
    except Exception as error:
        raise OSError(f"NOT SAVED, and tried again with each stroke: {error}") from error
    yield set(project.painted())


def _read(project: Project, name: str) -> Steps:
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
