"""The napari plugin. Only napari imports it, and it uses only the package's public names."""
