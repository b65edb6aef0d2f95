"""From labelled images to a fitted field.

A fit takes four steps. ``inputs`` summarises the labels, ``settings`` resolves every ``"auto"``,
``loading`` reads the training set, and one of three recipes fits the field to it.
"""

from .label_map_recipe import fit_to_label_maps
from .paper_recipe import fit_as_in_the_paper
from .stroke_recipe import fit_to_strokes

RECIPES = {
    "strokes": fit_to_strokes,
    "label maps": fit_to_label_maps,
    "paper": fit_as_in_the_paper,
}
