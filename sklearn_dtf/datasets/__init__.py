"""Generated data sets, and a reader for folders of images and masks."""

from ._folder import load_folder
from ._generators import make_shapes, make_snakes

__all__ = ["load_folder", "make_shapes", "make_snakes"]
