"""``sklearn-dtf paint``: napari, with the widget open on a folder."""

import os
import sys
from argparse import Namespace
from importlib.util import find_spec

from .command import NAME
from .project import Project


def run(arguments: Namespace) -> None:
    project = Project.at(arguments.folder) or Project(arguments.folder)
    if arguments.features:
        project.settings.features = arguments.features
    if not (find_spec("napari") and any(map(find_spec, ("PySide6", "PyQt6", "PyQt5")))):
        raise ImportError(
            'paint needs napari and Qt: pip install ".[napari]" PySide6-Essentials in the source '
            "folder."
        )
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"} & set(
        os.environ
    ):
        raise OSError("paint needs a screen, but DISPLAY is not set.")
    import napari

    _, widget = napari.Viewer().window.add_plugin_dock_widget(NAME)
    widget.open_project(project)
    napari.run()
