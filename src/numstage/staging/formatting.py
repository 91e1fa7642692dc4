"""`print` and f-strings, which stage the user's `__str__`, `__repr__` and `__format__`.

One that cannot be staged, or is reached through a container, is left to Python: see `watching`.
"""

from __future__ import annotations

import builtins
import enum
import sys
from typing import Any

from ..conversion import defaults
from ..errors import StagingError
from ..graph import Region
from ..graph.interface import Path
from . import callbacks
from .attributes import get_attribute
from .constants import is_constant, real
from .control import adopt
from .objects import Text, is_users_object, may_run_hooks, special, text
from .state import Either, Scope, refuse, stager, type_of
from .watching import is_users

_STDOUT = Path.to(sys).attribute("stdout")
_FORMATS_AS_STR = (object.__format__, enum.Enum.__format__)


def format_string(parts: tuple[Any, ...]) -> Any:
    parts = tuple(part if isinstance(part, str) else _field(*part) for part in parts)
    if is_constant(parts) and not may_run_hooks(parts):
        return defaults.format_string(real(parts))
    return text(defaults.format_string, parts)


def print_later(*args: Any, **keywords: Any) -> None:
    for k, x in enumerate(args):
        if _own_method(x, "s", ""):
            if k:  # What comes before is out before the method runs.
                print_later(*args[:k], "", **keywords | {"end": "", "flush": False})
            args = (format_string(((x, "s", ""),)), *args[k + 1 :])
            return print_later(*args, **keywords)
    if keywords.get("file") is None:
        is_own = _is_own_stream(sys.stdout)
        stager().outside.guard(_STDOUT.apply(_is_own_stream), "is", is_own)
        if is_own:
            keywords["file"] = get_attribute(sys, "stdout")
    callbacks.perform(lambda *a, **k: builtins.print(*a, **k), args, keywords, is_kept=False)


def _is_own_stream(stream: Any) -> bool:
    """One that is installed, such as a notebook's, knows nothing of the user's variables."""
    write: Any = getattr(type(stream), "write", None)
    return is_users(write) and "-packages" not in write.__code__.co_filename


def _own_method(x: Any, conversion: str | None, spec: Any) -> str | None:
    """The name of the method that makes a field's text, if it is the user's."""
    if not is_users_object(x):
        return None
    cls: Any = type_of(x)
    name = {None: "__format__", "s": "__str__"}.get(conversion, "__repr__")
    if conversion is None and type(spec) is str and not spec and cls.__format__ in _FORMATS_AS_STR:
        name = "__str__"
    if name == "__str__" and cls.__str__ is object.__str__:
        name = "__repr__"
    return name if is_users(getattr(cls, name)) else None


def _field(x: Any, conversion: str | None, spec: Any) -> tuple[Any, str | None, Any]:
    spec = "" if spec is None else spec
    name = _own_method(x, conversion, spec)
    if name is None or conversion == "a":
        return x, conversion, spec
    is_formatted = name == "__format__"

    def run() -> Any:
        result = special(x, name, *[spec] * is_formatted)
        if type(result) is str:
            return result
        choices = result.choices if isinstance(result, Either) else [result]
        if any(type_of(choice) is not str for choice in choices):
            refuse(f"a `{name}` that gives no string")
        return Text(str, callbacks.handle_of(str, (result,), is_kept=False))

    try:
        attempt = stager().control.attempt(Scope(), Region(), run)
    except StagingError:
        return x, conversion, spec
    return adopt(attempt), None, "" if is_formatted else spec
