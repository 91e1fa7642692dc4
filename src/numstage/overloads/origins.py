"""Whose code a module holds, which decides whether it is converted, observed or trusted."""

from __future__ import annotations

import functools
import os
import sys
from enum import Enum, auto
from types import FunctionType, ModuleType
from typing import Any


class Origin(Enum):
    USER = auto()
    LIBRARY = auto()  # any installed package but these below
    PYTHON = auto()  # the standard library, and NumPy
    FRAMEWORK = auto()  # which puts its own effects in the graph
    OURS = auto()


_KNOWN = {
    **dict.fromkeys([*sys.stdlib_module_names, "numpy"], Origin.PYTHON),
    **dict.fromkeys(["jax", "jaxlib", "keras", "tensorflow", "torch", "z3"], Origin.FRAMEWORK),
    "numstage": Origin.OURS,
}
_STANDARD = os.path.dirname(os.__file__) + os.sep
_adopted: set[str] = set()


def adopt_package(module: str) -> None:
    """The package of a converted function is the user's, wherever it is installed."""
    package = module.partition(".")[0]
    if package not in _KNOWN and package not in _adopted:
        _adopted.add(package)
        module_origin.cache_clear()


@functools.cache
def module_origin(module: str) -> Origin:
    package = module.partition(".")[0]
    if package in _adopted:
        return Origin.USER
    known = _KNOWN.get(package, Origin.LIBRARY)
    filename = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
    if filename is None or known in (Origin.FRAMEWORK, Origin.OURS):
        return _KNOWN.get(package, Origin.USER)
    # A file of the user's may have a standard module's name.
    return known if filename.startswith(_STANDARD) or "-packages" in filename else Origin.USER


def origin(x: Any) -> Origin:
    """Who wrote a function, a module, a class, or the class of any other object."""
    cls = type(x)
    if cls is FunctionType:  # `functools.wraps` copies `__module__`
        name = x.__globals__.get("__name__")
    elif issubclass(cls, ModuleType):
        name = x.__name__
    else:
        name = (x if issubclass(cls, type) else cls).__module__
    return module_origin(name if isinstance(name, str) else "")


def is_users(x: Any) -> bool:
    return origin(x) is Origin.USER
