"""Which framework a function is written for, when its arguments do not say, as in an export."""

from __future__ import annotations

import dis
import functools
import types
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from ..staging import Intrinsic, Wrapper
from ..staging.tensors import FRAMEWORKS, framework_of
from ..staging.watching import is_users


class WrittenFor(Wrapper):
    """A function whose framework the user has named."""

    def __init__(self, function: Callable[..., Any], source: str) -> None:
        if source not in (*FRAMEWORKS, "numpy"):
            raise ValueError(f"source must be 'numpy', 'torch' or 'tensorflow', not {source!r}")
        self.__wrapped__ = self._function = function
        self.source = source


def source_of(roots: Iterable[Any], is_array: Callable[[Any], Any]) -> str:
    """The first framework that these objects, or the user's code behind them, mention.

    If this misses one, its functions are handed NumPy's arrays, and refuse them.
    """
    pending, seen = list(roots), set()
    for x in pending:
        if id(x) not in seen and not is_array(x):
            seen.add(id(x))
            if framework := x.source if isinstance(x, WrittenFor) else framework_of(x):
                return framework
            pending += _mentioned_by(x)
    return "numpy"


def _mentioned_by(x: Any) -> Iterator[Any]:
    match x:
        case types.FunctionType() if is_users(x):
            yield from (x.__globals__.get(name) for name in _global_names(x.__code__))
            for cell in x.__closure__ or ():
                with suppress(ValueError):  # for an empty one
                    yield cell.cell_contents
        case types.MethodType():
            yield from (x.__self__, x.__func__)
        case functools.partial():
            yield from (x.func, *x.args, *x.keywords.values())
        case Wrapper():
            yield x._function
        case Intrinsic():
            yield getattr(x, "__wrapped__", None)
        case _ if callable(x) and not isinstance(x, type):
            yield type(x).__call__ if is_users(type(x).__call__) else None


def _global_names(code: types.CodeType) -> Iterator[str]:
    yield from (x.argval for x in dis.get_instructions(code) if x.opname == "LOAD_GLOBAL")
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _global_names(inner)
