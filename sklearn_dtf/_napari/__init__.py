"""The napari plugin. Only napari imports it. What it shares with the command is in ``_app``."""
