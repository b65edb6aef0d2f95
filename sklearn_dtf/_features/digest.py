"""The key under which an extractor's maps are cached.

A pickle, and so ``joblib.hash``, has only the name of a function or class. The key adds their
source text, so that it changes when they are edited.
"""

import inspect
import pickle
import re
from functools import partial
from numbers import Number
from types import FunctionType, MethodType
from typing import Any

import joblib
import numpy as np

SETTINGS = (Number, str, tuple, dict, np.ndarray, FunctionType)
"""The globals that count. Others, such as a list of calls, tend to change as the code runs."""


def digest(value: Any, callers: tuple[Any, ...] = ()) -> str:
    """Hash a callable, or a value that it holds. ``callers`` lead to it, and end a recursion."""
    if any(value is caller for caller in callers):
        return "recursion"
    if hasattr(type(value), "_record_weights"):
        value._record_weights()  # A PretrainedExtractor: its state then names them.
    elif parts := _parts(value):
        return str(joblib.hash([digest(part, (*callers, value)) for part in parts]))
    try:
        return str(joblib.hash(value))
    except (TypeError, ValueError, RuntimeError, pickle.PicklingError):
        return type(value).__name__  # A lock, a file or a session has no value to compare.


def _parts(value: Any) -> list[Any]:
    """Return what a callable or a container is made of; nothing for a plain value."""
    if isinstance(value, FunctionType):
        return _parts_of_function(value)
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, list | tuple | dict):
        return list(value.items() if isinstance(value, dict) else value)
    owner = value.__self__ if isinstance(value, MethodType) else value
    if callable(value) and hasattr(owner, "__dict__") and not isinstance(owner, type):
        return [getattr(value, "__name__", ""), vars(owner), _written_in(type(owner))]
    return []


def _parts_of_function(function: FunctionType) -> list[Any]:
    """Return its text, defaults and closure, and the settings and helpers of its module."""
    code, module = function.__code__, function.__module__
    try:
        text = inspect.getsource(code)
    except OSError:  # It was typed at a prompt.
        text = f"{code.co_code.hex()} {code.co_names}"
    named = {name: function.__globals__.get(name) for name in re.findall(r"\w+", text)}
    used = [
        value
        for value in (*code.co_consts, *named.values())
        if isinstance(value, SETTINGS) and getattr(value, "__module__", module) == module
    ]
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    return [text, used, closure, function.__defaults__, function.__kwdefaults__]


def _written_in(kind: type) -> list[Any]:
    """Return a class's name, methods and constants, with those of its bases in the same module."""
    bases = [base for base in kind.__mro__ if base.__module__ == kind.__module__]
    members = [member for base in bases for member in vars(base).values()]
    return [kind.__name__, *(member for member in members if isinstance(member, SETTINGS))]
