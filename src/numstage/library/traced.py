"""The stand-in for an array or a number whose contents are known only at run time."""

from __future__ import annotations

import enum
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from ..errors import StagingError
from ..graph import DType, Shape, Value, current

PYTHON_NUMBERS = (bool, int, float, complex)
_PYTHON_TYPES: dict[str, type] = {"b": bool, "i": int, "f": float, "c": complex}

# What each function, operator and array attribute does with traced values. See `registry`.
FUNCTIONS: dict[Any, Callable[..., Any]] = {}


class Kind(enum.IntEnum):
    """What Python would see. It decides promotion, errors and the type of a result."""

    PYTHON = 0  # bool, int, float or complex
    SCALAR = 1  # a NumPy scalar
    ARRAY = 2


class Layout(enum.IntEnum):
    """How NumPy would have laid an array out. Our own temporaries are always in C order."""

    C_ORDER = 0  # with strides that shrink from axis to axis, like ours
    PERMUTED = 1  # in another order, and so is ours
    UNKNOWN = 2  # perhaps not as ours is


if TYPE_CHECKING:

    def _any_operator(self: Any, *others: Any) -> Any: ...


class Traced:
    __slots__ = ("kind", "layout", "value")

    def __init__(self, value: Value, kind: Kind = Kind.ARRAY, layout: Layout = Layout.C_ORDER):
        self.value, self.kind = value, kind
        self.layout = Layout.C_ORDER if layout is Layout.PERMUTED and value.ndim < 2 else layout

    @property
    def dtype(self) -> DType:
        return self.value.dtype

    @property
    def ndim(self) -> int:
        return self.value.ndim

    @property
    def sizes(self) -> Shape:
        """The shape for the graph's use, where `shape` is for the user's."""
        return tuple(map(current().facts.resolve, self.value.shape))

    @property
    def python_type(self) -> type:
        if self.kind is Kind.PYTHON:
            return _PYTHON_TYPES[self.dtype.kind]
        return np.ndarray if self.kind is Kind.ARRAY else self.dtype.type

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _hook("getattr", self, name)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **keywords: Any) -> Any:
        return _hook(
            "call", ufunc if method == "__call__" else getattr(ufunc, method), args, keywords
        )

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        return _hook("call", function, args, keywords)

    def __getitem__(self, index: Any) -> Any:
        return _hook("call", operator.getitem, (self, index), {})

    def __setitem__(self, index: Any, value: Any) -> None:
        _hook("call", operator.setitem, (self, index, value), {})

    # Python insists on concrete answers to these, so they specialise the function or refuse.

    def __bool__(self) -> bool:
        return bool(_hook("concrete", self, bool))

    def __index__(self) -> int:
        return int(_hook("concrete", self, int))

    def __hash__(self) -> int:
        return hash(_hook("concrete", self, hash))

    def __iter__(self) -> Iterator[Any]:
        count = _hook("concrete", self, len) if self.ndim else _hook("call", len, (self,), {})
        return iter([self[i] for i in range(count)])

    def _escape(self, *args: Any, **keywords: Any) -> NoReturn:
        raise StagingError(
            "this needs the contents of a value that is known only at run time",
            hint="move it out of the compiled function",
        )

    if TYPE_CHECKING:  # These are set below, from a table.
        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = _any_operator
        __rtruediv__ = __floordiv__ = __mod__ = __pow__ = __matmul__ = _any_operator
        __and__ = __or__ = __xor__ = __lt__ = __le__ = __gt__ = __ge__ = _any_operator
        __neg__ = __pos__ = __invert__ = __abs__ = _any_operator

    __array__ = __float__ = __complex__ = __str__ = __repr__ = __format__ = _escape


def _hook(name: str, *args: Any) -> Any:
    return FUNCTIONS[name](*args)


def is_operand(x: Any) -> bool:
    """Whether our operators take `x`. Anything else gets its turn at the reflected operator."""
    kinds = (Traced, np.generic, np.ndarray, tuple, list, str, range, *PYTHON_NUMBERS)
    return isinstance(x, kinds) or x is None or getattr(type(x), "is_series", False)


def _operator(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: Traced, *others: Any) -> Any:
        if not all(map(is_operand, others)):
            return NotImplemented
        return _hook("call", function, (*others, self) if reflected else (self, *others), {})

    return method


ARITHMETIC = (
    *("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"),
    *("and", "or", "xor", "lshift", "rshift"),
)
COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
UNARY = ("neg", "pos", "abs", "invert")

for _name in (*ARITHMETIC, *(f"i{name}" for name in ARITHMETIC), *COMPARISONS, *UNARY):
    setattr(Traced, f"__{_name}__", _operator(getattr(operator, f"__{_name}__")))
for _name in ARITHMETIC:
    setattr(Traced, f"__r{_name}__", _operator(getattr(operator, f"__{_name}__"), reflected=True))
