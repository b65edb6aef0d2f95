"""The names and colours of classes."""

import re
from dataclasses import dataclass
from typing import Any

COLORS = (
    *("#e6194b", "#00a6ed", "#3cb44b", "#f58231", "#911eb4", "#00d5c0"),
    *("#f032e6", "#9a6324", "#a0d911", "#4345d8", "#fabed4", "#808080"),
)
"""Without yellow, in which the widget shows doubt."""


@dataclass(frozen=True)
class ClassStyle:
    name: str | None = None
    color: str | None = None
    """As ``#rrggbb``."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str | None):
            raise ValueError(f"the name of a class must be text, but one is {self.name!r}")
        if self.color is not None and not re.fullmatch("#[0-9a-fA-F]{6}", str(self.color)):
            raise ValueError(f"a colour must be written like #ff8000, but one is {self.color!r}")


Styles = dict[Any, ClassStyle]
"""By label."""


def default_style(label: int) -> ClassStyle:
    """Return the style of a class that is painted before it is named."""
    return ClassStyle(f"class {label}", COLORS[(label - 1) % len(COLORS)])


def to_rows(styles: Styles) -> list[dict[str, Any]]:
    return [{"label": label, **vars(style)} for label, style in styles.items()]


def from_rows(rows: list[dict[str, Any]]) -> Styles:
    return {row["label"]: ClassStyle(row["name"], row["color"]) for row in rows}


def names_of(styles: Styles) -> dict[Any, str]:
    return {label: style.name for label, style in styles.items() if style.name}


def colors_of(styles: Styles) -> dict[Any, str]:
    return {label: style.color for label, style in styles.items() if style.color}
