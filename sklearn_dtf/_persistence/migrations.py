"""Loading a model that an earlier release saved.

A migration takes the attributes of a fitted estimator in one format and returns them in the next.
It spells out every value that it adds, and imports none: the package's constants may change, but
what an old model meant does not.
"""

import inspect
from collections.abc import Callable
from typing import Any, ClassVar

from . import format_1, format_2, format_3
from .checksum import checksums, verify
from .state import require

Attributes = dict[str, Any]

FORMAT = 4
FIRST_FORMAT_WITH_CHECKSUMS = 3
MIGRATIONS: dict[tuple[str, int], Callable[[Attributes], Attributes]] = {
    ("field", 1): format_1.field,
    ("classifier", 1): format_1.classifier,
    ("rule", 1): format_1.rule,
    ("field", 2): format_2.field,
    ("classifier", 2): format_2.classifier,
    ("field", 3): format_3.field,
    ("classifier", 3): format_3.classifier,
    ("rule", 3): format_3.rule,
}
"""By the kind of estimator and the format that is read. Without a row, nothing has changed."""


class Saved:
    """An estimator that loads from any earlier release, whatever the version of scikit-learn.

    Once fitted, it has its format's number in ``_format``. It is saved with checksums, and refused
    on loading if they do not match.
    """

    _saved_as: ClassVar[str] = ""

    def __getstate__(self) -> Attributes:
        return vars(self) | {"_checksums": checksums(vars(self))}

    def __setstate__(self, state: Attributes) -> None:
        state = {key: value for key, value in state.items() if key != "_sklearn_version"}
        saved_checksums = state.pop("_checksums", None)
        if isinstance(state.get("_state"), dict) and "_format" not in state:
            state["_format"] = state["_state"].get("format")  # Where format 1 has it.
        if "_format" in state:
            check_format(state["_format"])
        if saved_checksums is not None or state.get("_format", 0) >= FIRST_FORMAT_WITH_CHECKSUMS:
            verify(state, saved_checksums)
        for old in range(state.get("_format", FORMAT), FORMAT):
            state = _migrate(self._saved_as, old, state)
        parameters = inspect.signature(type(self).__init__).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self.__dict__.update(defaults | state)


def check_format(found: Any) -> None:
    """Refuse a model that a later release saved."""
    require(isinstance(found, int) and found >= 1, "its format number is missing")
    if found > FORMAT:
        raise ValueError(
            f"This model was saved in format {found}, but this release of sklearn_dtf reads "
            f"formats up to {FORMAT}. Upgrade sklearn_dtf."
        )


def _migrate(kind: str, old: int, state: Attributes) -> Attributes:
    try:
        state = MIGRATIONS.get((kind, old), dict)(state)
    except (KeyError, TypeError, IndexError, AttributeError) as error:
        require(False, f"a part of format {old} is missing or malformed ({error!r})")
    return state | {"_format": old + 1}
