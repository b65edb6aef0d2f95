"""Generated data sets, and the way from your files to arrays and back."""

from ._folder import load_folder
from ._generators import make_shapes, make_snakes
from ._saving import save_labels
from ._scene_files import load_scene

__all__ = ["load_folder", "load_scene", "make_shapes", "make_snakes", "save_labels"]
