"""Which predicted class is which true one: by their names, colours or codes, never by position."""

import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._images.label_pairs import check_same_coding
from ..datasets._files import Labels, to_hex


class Class(NamedTuple):
    """What a file says of one of its labels."""

    label: Any
    code: int | None
    name: str | None
    colour: str | None = None

    @property
    def title(self) -> Any:
        return self.code if self.name is None else self.name


Confusion = Counter[tuple[Class, Class | None]]
"""The number of pixels of each true and predicted class; ``None`` where nothing is predicted."""


def classes_of(labels: Labels) -> dict[Any, Class]:
    """Return the class of each label that is found in a file, or that it lists."""
    # A model of named classes writes their places in alphabetical order, which are no codes.
    are_places = labels.names == dict(enumerate(sorted(labels.names.values()))) != {}
    classes = {}
    for label in {*labels.found, *labels.names, *labels.colors}:
        name = label if isinstance(label, str) else labels.names.get(label)
        code = None if isinstance(label, str) or are_places else int(label)
        colour = labels.colors.get(label) or labels.shown.get(label)
        if name and re.fullmatch("-?(0|[1-9][0-9]*)", name):
            code, name = int(name), None
        shown = to_hex(colour) if colour else None
        is_colour = name and re.fullmatch("#[0-9a-f]{6}", name)
        classes[label] = Class(label, code, name, name if is_colour else shown)
    return classes


def matching_field(confusion: Confusion, listed: set[Class], *files: Path) -> str:
    """Return the field of ``Class`` by which the two sides agree.

    ``listed`` holds all classes that the predictions know. ``files`` name one file of each side.
    """
    true = {true for true, _ in confusion}
    predicted = {found for _, found in confusion if found}
    names, colours = {c.name for c in true}, {c.colour for c in true}
    if all(c.name for c in true | predicted) and names & {c.name for c in listed}:
        return "name"
    are_distinct = len(colours - {None}) == len({c.label for c in true})
    if are_distinct and colours <= {c.colour for c in listed}:
        return "colour"
    sides = [sorted({c.title for c in side}, key=str)[:8] for side in (true, predicted)]
    told = f"The classes of {files[0]} are {sides[0]}, but those of {files[1]} are {sides[1]}."
    if any(c.code is None for c in true | predicted):
        raise ValueError(
            f"{told} Nothing says which is which. Score against labels of the kind that the model "
            "was trained on; in a vector file, --column chooses between names and codes."
        )
    rows = [(true.code, found.code, n) for (true, found), n in confusion.items() if found]
    true_codes, codes, sizes = np.array(rows, np.int64).reshape(-1, 3).T
    try:
        check_same_coding(true_codes, codes, sizes, None)
    except ValueError:
        raise ValueError(
            f"{told} They seem to number the classes differently. Save the masks with the numbers "
            "that the model was trained on, or name a label of unlabelled pixels with "
            "--ignore-label."
        ) from None
    return "code"
