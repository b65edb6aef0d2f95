"""Sphinx settings. Build the manual with ``python -m sphinx -W doc doc/_build``."""

from importlib.metadata import version as installed_version

project = "sklearn_dtf"
author = "The sklearn_dtf developers"
release = version = installed_version("sklearn-dtf")

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build"]
default_role = "literal"

autodoc_default_options = {"members": True}
autodoc_typehints = "none"
numpydoc_show_class_members = False

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "ignore_pattern": r"quickstart\.py",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
}

html_show_copyright = False
html_theme_options = {"page_width": "1100px", "description": "Label pixels with scikit-learn"}
