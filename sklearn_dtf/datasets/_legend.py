"""The masks of one set must store each class as the same number."""

from pathlib import Path
from typing import Any

from .._validation.wording import remedy
from ._label_files import Labels
from ._masks import NumbersAreNoClassesError

WHITES = ({1}, {255}, {65535})
"""What a mask of one class and its background holds besides 0."""


class Legend:
    """What each number stands for in the masks that have been checked so far."""

    def __init__(self) -> None:
        self._numbers: dict[Any, tuple[Any, Path]] = {}
        self._colours: dict[Any, tuple[Any, Path]] = {}
        self._names: dict[Any, tuple[str, Path]] = {}
        self._foregrounds: dict[frozenset[Any], Path] = {}

    def check(self, mask: Labels) -> None:
        """Refuse a mask whose names or palette disagree with those of an earlier one."""
        path, found = mask.path, sorted(mask.found)
        if foreground := mask.found - {0}:
            self._foregrounds.setdefault(foreground, path)
        for label in filter(mask.names.__contains__, found):
            name, other = self._names.setdefault(label, (mask.names[label], path))
            if name != mask.names[label]:
                raise NumbersAreNoClassesError(
                    f"The label {label} is {name!r} in {other}, but {mask.names[label]!r} in "
                    f"{path}. Save all masks with the same classes."
                )
        for label in filter(mask.shown.__contains__, found):
            colour = mask.shown[label]
            number, other = self._numbers.setdefault(colour, (label, path))
            if mask.shown.get(number) != colour:
                raise NumbersAreNoClassesError(
                    f"The masks differ in their palettes or bit depths: {other} stores the colour "
                    f"{colour} as {number}, but {path} as {label}. If the colours are the classes, "
                    "pass palette={(red, green, blue): label, ...}."
                )
        for label in filter(mask.colors.__contains__, found if mask.shown else ()):
            colour, other = self._colours.setdefault(label, (mask.colors[label], path))
            if colour != mask.colors[label]:
                advice = remedy(
                    python="pass palette={(red, green, blue): label, ...}",
                    command="save them as RGB, and if the numbers are, as grey",
                )
                raise ValueError(
                    f"The masks differ in their palettes: {other} shows the label {label} as "
                    f"{colour}, but {path} as {mask.colors[label]}. If the colours are the "
                    f"classes, {advice}."
                )

    @property
    def has_two_whites(self) -> bool:
        """Whether some masks hold 0 and 1, others 0 and 255, and none holds more."""
        return len(self._foregrounds) > 1 and all(labels in WHITES for labels in self._foregrounds)

    def check_whites(self) -> None:
        """Refuse two whites. Call it after all masks, since one that holds both settles it."""
        if self.has_two_whites:
            (low, first), (high, second), *_ = sorted(
                (int(*labels), path) for labels, path in self._foregrounds.items()
            )
            advice = remedy(
                python=f"pass palette={{(0, 0, 0): 0, (1, 1, 1): 1, (255, 255, 255): {high}}}, "
                "with 1 in place of the last if they are one class",
                command=f"give --ignore-label {high}, or --ignore-label none if it is a class",
            )
            raise ValueError(
                f"{first} holds the label {low}, and {second} holds {high}; no mask holds both. If "
                f"they are one class, save all masks alike. If {high} marks unlabelled pixels, "
                f"{advice}."
            )
