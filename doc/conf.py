"""Sphinx settings. Build the manual with ``python -m sphinx -W doc doc/_build``."""

import sklearn_dtf

project = "sklearn_dtf"
author = "The sklearn_dtf developers"
release = version = sklearn_dtf.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build"]
default_role = "literal"

# scikit-learn adds a method for each of these, whose text refers to its own manual.
ROUTED = ("fit", "partial_fit", "predict", "predict_proba", "score", "transform")
autodoc_default_options = {
    "members": True,
    "exclude-members": ", ".join(f"set_{method}_request" for method in ROUTED),
}
autodoc_typehints = "none"
toc_object_entries_show_parents = "hide"
numpydoc_show_class_members = False

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "ignore_pattern": r"quickstart\.py",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "write_computation_times": False,
}

html_show_copyright = False
html_theme_options = {
    "page_width": "1200px",
    "body_max_width": "none",
    "code_font_size": "0.8em",
    "description": "Label pixels with scikit-learn",
}


def escape_shapes(app, what, name, obj, options, lines):
    """Keep the attribute in a shape such as ``(n_features_in_,)`` from being read as a link."""
    lines[:] = [line.replace("_,)", r"\_,)") for line in lines]


def setup(app):
    app.connect("autodoc-process-docstring", escape_shapes, priority=900)
