"""A digest of a callable that changes when its code, or what the code uses, is edited.

A pickle, and so joblib's hash, has only the name of a function or class.
"""

import copyreg
import dis
import hashlib
import pickle
import sys
import sysconfig
from collections.abc import Iterator
from operator import methodcaller
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import joblib
import numpy as np

MUTATORS = {"append", "extend", "add", "update", "setdefault"}


def digest(value: Any, seen: dict[Any, int] | None = None) -> str:
    """Hash ``value`` with the code in it. ``seen`` numbers the functions and classes so far."""
    hasher = hashlib.sha256()
    pickler = _Pickler(SimpleNamespace(write=hasher.update), protocol=4)
    pickler.seen = {} if seen is None else seen
    pickler.dump(value)
    return hasher.hexdigest()


class _Pickler(pickle.Pickler):
    seen: dict[Any, int]

    def persistent_id(self, value: Any) -> Any:
        """Return what stands for ``value``, or ``None`` to pickle it as usual."""
        if isinstance(value, str):
            return value.encode(errors="surrogatepass")  # Equal strings hash alike, shared or not.
        if type(value) is np.ndarray and not value.dtype.hasobject:
            return joblib.hash(value)
        if isinstance(value, set | frozenset):
            return sorted(digest(item, dict(self.seen)) for item in value)
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names, value.co_varnames
        if isinstance(value, np.ufunc):
            return value.__name__
        if isinstance(value, ModuleType):
            return value.__name__, _release(value.__name__)
        if hasattr(type(value), "_record_weights"):
            value._record_weights()  # A PretrainedExtractor: its state then names them.
        elif isinstance(value, type | FunctionType):
            return self._definition(value)
        elif isinstance(value, property):
            return [value.fget]
        elif hasattr(type(value), "cache_info") or isinstance(value, staticmethod | classmethod):
            return [value.__wrapped__]
        return None

    def reducer_override(self, value: Any) -> Any:
        try:
            return copyreg.dispatch_table.get(type(value), methodcaller("__reduce_ex__", 4))(value)
        except (TypeError, ValueError, RuntimeError, pickle.PicklingError):
            # A lock, a file or a session: it has no value to compare.
            return str, (type(value).__qualname__,)

    def _definition(self, value: Any) -> Any:
        name, release = (value.__module__, value.__qualname__), _release(value.__module__)
        if release is not None and isinstance(value, type):
            return name, release
        if value in self.seen:
            return self.seen[value]
        self.seen[value] = len(self.seen)
        if isinstance(value, type):
            parts = {k: v for k, v in vars(value).items() if callable(v) or not k.startswith("__")}
            written = {n for v in parts.values() if hasattr(v, "__code__") for n in _written(v)}
            parts["<bases>"] = value.__bases__
        else:
            parts, written = _used(value, with_globals=release is None), _written(value)
        # What the code itself changes, such as a counter or a model loaded late, is left out.
        kept = sorted(parts.keys() - written)
        return name, release, [(k, digest(parts[k], self.seen)) for k in kept]


def _release(module: str | None) -> str | None:
    """Return the version of an installed module, which stands for its code; None for the user's."""
    name = str(module).partition(".")[0]
    package = sys.modules.get(name)
    file = Path(getattr(package, "__file__", None) or "")
    installed = (
        name in (*sys.builtin_module_names, __name__.partition(".")[0])
        or file.is_relative_to(sysconfig.get_path("stdlib"))
        or bool({"site-packages", "dist-packages"} & set(file.parts))
    )
    return str(getattr(package, "__version__", "")) if installed else None


def _used(function: FunctionType, with_globals: bool) -> dict[str, Any]:
    """Return a function's code, defaults and closure, and the globals that it names."""
    code = function.__code__
    used = {"<code>": code, "<defaults>": (function.__defaults__, function.__kwdefaults__)}
    used |= zip(code.co_freevars, map(_content, function.__closure__ or ()), strict=True)
    if with_globals:
        names = {name for inner in _nested(code) for name in inner.co_names}
        used = {
            name: function.__globals__[name] for name in names & function.__globals__.keys()
        } | used
        for name, module in list(used.items()):
            if isinstance(module, ModuleType) and _release(module.__name__) is None:
                used |= {f"{name}.{own}": vars(module)[own] for own in names & vars(module).keys()}
    return used


def _content(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # The variable has not been assigned yet.
        return None


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _written(function: Any) -> set[str]:
    """Return the names that a function assigns to, appends to, or sets an item of."""
    steps = [step for code in _nested(function.__code__) for step in dis.get_instructions(code)]
    return {
        step.argval
        for step, after, later in zip(steps, steps[1:], steps[2:], strict=False)
        if step.opname in ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")
        or (
            step.opname in ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR")
            and (
                (after.opname in ("LOAD_ATTR", "LOAD_METHOD") and after.argval in MUTATORS)
                or later.opname == "STORE_SUBSCR"
                or (later.opname, later.arg) == ("COPY", 2)
            )
        )
    }
