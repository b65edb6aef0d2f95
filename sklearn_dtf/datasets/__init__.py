"""Generated data sets, and the way from your files to arrays and back."""

from ._generators import make_shapes, make_snakes
from ._loading import load_folder, load_scene
from ._saving import save_labels

__all__ = ["load_folder", "load_scene", "make_shapes", "make_snakes", "save_labels"]
