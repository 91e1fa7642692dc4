"""Which functions have a native form, and how a call reaches it."""

from __future__ import annotations

import functools
import importlib
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from ..errors import StagingError
from ..graph import Size, as_size, current, sizes
from .operands import Series, Unsupported, refuse_unless
from .traced import FUNCTIONS, Kind, Traced

F = TypeVar("F", bound=Callable[..., Any])
_ATTRIBUTES: dict[str, Callable[[Traced], Any]] = {}
_AWAITED: dict[tuple[str, str], Callable[..., Any]] = {}  # by the module and name of the original
# Imported in this order, when a function is sought that the other modules do not have.
_SELDOM_USED = (
    *("matrices", "linalg", "rearranging", "sorting", "signals", "grids", "quantiles", "sets"),
    *("histograms", "complex_maths", "special", "fft"),
)


def implements(*originals: Any) -> Callable[[F], F]:
    """Register a function for these originals. `np.ndarray.sum` and its like are methods."""

    def register(function: F) -> F:
        FUNCTIONS.update(dict.fromkeys(originals, function))
        return function

    return register


def implements_optional(module: str, name: str) -> Callable[[F], F]:
    """Register a function for an original in a package that only the user may import."""

    def register(function: F) -> F:
        _AWAITED[module, name] = function
        return function

    return register


def _register_imported() -> None:
    for module, name in list(_AWAITED):
        if original := getattr(sys.modules.get(module), name, None):
            FUNCTIONS[original] = _AWAITED.pop((module, name))


def _seek(function: Any = None) -> None:
    """Register functions until this one is among them, or else all that there are."""
    for module in _SELDOM_USED:
        if function in FUNCTIONS:
            return
        importlib.import_module(f".{module}", __package__)
    _register_imported()


def provides(name: str) -> Callable[[F], F]:
    """Register the getter of an array attribute."""

    def register(getter: F) -> F:
        _ATTRIBUTES[name] = getter
        return getter

    return register


def is_implemented(function: Any) -> bool:
    """Of the modules imported so far. The others have only plain functions, none the user's."""
    try:
        return function in FUNCTIONS or isinstance(function, np.ufunc)
    except TypeError:
        return False


def catalogue() -> dict[Any, str]:
    """Each original that has a native form, or name of an attribute, and how users spell it."""
    _seek()
    originals = [x for x in FUNCTIONS if not isinstance(x, str) and x is not np.ufunc]
    return {x: _spelling(x) for x in originals} | {x: f"ndarray.{x}" for x in _ATTRIBUTES}


def _spelling(function: Any) -> str:
    owner = getattr(function, "__objclass__", None) or getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):
        return f"{_spelling(owner)}.{function.__name__}"
    if isinstance(owner, type):
        return f"{owner.__name__}.{function.__name__}"
    if function.__name__ == "__getitem__":
        return next(f"np.{name}" for name, x in vars(np).items() if x is owner)
    module = getattr(function, "__module__", None) or "scipy.special"
    public = [part.lstrip("_") if k == 0 else part for k, part in enumerate(module.split("."))]
    path = ".".join(part for part in public if part[0] != "_" and part != "builtins")
    return f"{path}.{function.__name__}".lstrip(".").replace("numpy.", "np.")


def attribute(x: Traced, name: str) -> Any:
    if not hasattr(x.python_type, name):
        raise AttributeError(f"'{x.python_type.__name__}' object has no attribute '{name}'")
    if name in _ATTRIBUTES:
        return _ATTRIBUTES[name](x)
    method = getattr(x.python_type, name)
    if not callable(method):
        raise StagingError(f"`.{name}` is not supported", hint="read it outside the function")
    return Method(getattr(np.ndarray, name, method), x)


class Method(functools.partial[Any]):
    """A method of a traced value. NumPy's scalars have the arrays' methods, so one table serves."""

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return call(self.func, (*self.args, *args), keywords)


def call(function: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """Stage a call. An error is passed on only if the real function raises it too: otherwise it
    is ours, an argument that we do not know perhaps, and must not pass for the user's."""
    _seek(function)
    try:
        if function in FUNCTIONS:
            return FUNCTIONS[function](*args, **keywords)
        if isinstance(function, np.ufunc):
            return FUNCTIONS[np.ufunc](function, *args, **keywords)
        fault = None
    except (StagingError, RecursionError):
        raise
    except Exception as error:
        fault = error
        real = _error_on_examples(function, args, keywords)
        if real is not None and any(type(fault) is kind for kind in type(real).__mro__[:-3]):
            raise real from None
    name = getattr(function, "__name__", function)
    raise Unsupported(
        f"`{name}` is not supported" + (f" with these arguments ({fault})" if fault else ""),
        hint="call it outside the compiled function",
    ) from fault


def native_only_if(holds: Size, otherwise: str, hint: str) -> None:
    """Leave a rare case to the interpreter if the arguments show it, and refuse it if data does."""
    facts = current().facts
    if facts.guess_equal(holds, 0):
        raise Unsupported(otherwise, hint)
    if not facts.guess_equal(holds, 1):
        refuse_unless(holds, otherwise, hint)


def _error_on_examples(function: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    args, keywords = example(tuple(args)), example(dict(keywords))
    if getattr(function, "__objclass__", None) is np.ndarray and args:
        function, args = getattr(args[0], function.__name__), args[1:]
    try:
        with warnings.catch_warnings(action="ignore"):
            function(*args, **keywords)
    except Exception as error:
        return error
    return None


def example(x: Any) -> Any:
    """Something real that has the type of `x`, and its sizes where the call has shown them."""

    def instance(size: Size, otherwise: int) -> int:
        found = current().facts.in_example(size)
        return otherwise if found is None else found

    match x:
        case Traced(kind=Kind.ARRAY):
            shape = [max(0, instance(n, 2)) for n in x.sizes]
            while current().is_abstract and np.prod(shape, dtype=float) > 2**20:
                shape = [min(n, max(shape) // 2) for n in shape]
            return np.ones(shape, x.dtype)
        case Traced():
            is_size = x.dtype.kind == "i" and sizes.symbols(as_size(x.value))
            return x.python_type(instance(as_size(x.value), 1) if is_size else 1)
        case Series():
            return list(map(example, [x.item(0)] * 2 if x.known is None else x.known))
        case tuple() | list():
            return (tuple if isinstance(x, tuple) else list)(map(example, x))
        case dict():
            return {key: example(item) for key, item in x.items()}
        case slice():
            return slice(*example((x.start, x.stop, x.step)))
    return x


FUNCTIONS.update(call=call, getattr=attribute)
