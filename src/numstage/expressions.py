"""Symbolic variables: calls that are written down now, and staged when a function is made."""

from __future__ import annotations

import operator
import sys
from collections import ChainMap
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from types import FunctionType
from typing import Any, NamedTuple, NoReturn

import numpy as np

from . import transforms
from .errors import Source
from .graph import DType
from .library import Traced, trace
from .library.traced import ARITHMETIC, COMPARISONS, UNARY
from .staging import Intrinsic, Wrapper
from .staging.constants import staged
from .staging.state import stager

_LARGEST_EMBEDDED = 256  # elements; a larger constant is passed to the compiled code


class Variable:
    """The result of a call that has not been made. `==` compares variables, not their values."""

    def __init__(self, name: str | None = None) -> None:
        self.name, self.source = name, _users_line()

    @property
    def parents(self) -> Sequence[Variable]:
        return ()

    def stage(self, values: Values) -> Any:
        raise ValueError(f"{self!r} is needed, but is not among the function's inputs")

    # NumPy and compiled functions hand their calls to these.

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **keywords: Any) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        result = Application(function, args, keywords)
        return result if ufunc.nout == 1 else tuple(result[k] for k in range(ufunc.nout))

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Variable:
        return Application(function, args, keywords)

    @staticmethod
    def __compiled_call__(function: Any, args: Any, keywords: Any) -> Variable:
        return Application(function, args, keywords)

    def __getitem__(self, index: Any) -> Variable:
        return Application(Direct(operator.getitem), (self, index), {})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"a symbolic variable has no attribute {name!r}")
        if not callable(getattr(np.ndarray, name)):
            return Application(Direct(getattr), (self, name), {})
        method = Direct(lambda x, *args, **keywords: getattr(_copy(x), name)(*args, **keywords))
        return lambda *args, **keywords: Application(method, (self, *args), keywords)

    def __iter__(self) -> Iterator[Variable]:
        if not isinstance(self._example, tuple):
            raise TypeError("a symbolic array has no known length: loop in a compiled function")
        return (self[k] for k in range(len(self._example)))

    def _has_no_value(self, *args: Any, **keywords: Any) -> NoReturn:
        raise TypeError(
            "a symbolic variable has no value yet: use np.where, or branch in a compiled function"
        )

    __bool__ = __array__ = __index__ = __float__ = _has_no_value

    @cached_property
    def _example(self) -> Any:
        from .symbolic import example_of

        return example_of(self)

    @property
    def dtype(self) -> DType:
        return np.asarray(self._example).dtype

    @property
    def ndim(self) -> int:
        return np.ndim(self._example)

    def eval(self, inputs: Mapping[Input, Any] | None = None) -> Any:
        """Its value, given those of the inputs that it depends on."""
        from .symbolic import function

        given = tuple(inputs or ())
        compiled = vars(self).setdefault("_compiled", {})
        if given not in compiled:
            compiled[given] = function(given, self)
        return compiled[given](*(inputs or {}).values())

    def __repr__(self) -> str:
        return self.name or f"<{type(self).__name__.lower()}>"


def _users_line() -> Source | None:
    frame: Any = sys._getframe(1)
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in ("numstage", "numpy"):
        frame = frame.f_back
    return frame and Source(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)


def _operator(name: str, is_reflected: bool = False) -> Callable[..., Variable]:
    function = getattr(operator, f"__{name}__")
    return lambda *operands: Application(function, operands[::-1] if is_reflected else operands, {})


for _name in (*ARITHMETIC, *UNARY, *(name for name in COMPARISONS if name not in ("eq", "ne"))):
    setattr(Variable, f"__{_name}__", _operator(_name))
for _name in ARITHMETIC:
    setattr(Variable, f"__r{_name}__", _operator(_name, is_reflected=True))


class Input(Variable):
    """An array of one dtype and number of axes, that each call brings."""

    def __init__(self, dtype: Any, lengths: Sequence[int | None], name: str | None) -> None:
        super().__init__(name)
        self.lengths = tuple(lengths)
        self._example = np.empty([0] * len(self.lengths), dtype)

    def example(self) -> np.ndarray:
        """An array that it could stand for. Many lengths divide this one, so reshapes work."""
        return np.empty([12 if n is None else n for n in self.lengths], self.dtype)

    def convert(self, given: Any) -> np.ndarray:
        """Python's numbers take this dtype if they are of its kind or a lesser one."""
        array, dtype = np.asarray(given), self._example.dtype
        if array.dtype == dtype:
            return array
        is_weak = not isinstance(given, np.ndarray | np.generic)
        brings = (
            array.dtype.type(0).item() if is_weak and array.dtype.kind in "biufc" else array.dtype
        )
        if array.size and np.result_type(brings, dtype) != dtype:
            raise TypeError(f"{self!r} takes {dtype}, which cannot hold {array.dtype}")
        return np.asarray(given, dtype)


class Shared(Input):
    """An array that keeps its value from call to call, and that `updates` may replace."""

    def __init__(self, value: Any, name: str | None) -> None:
        self.value = np.array(value)
        super().__init__(self.value.dtype, [None] * self.value.ndim, name)

    def example(self) -> np.ndarray:
        return np.asarray(self.value)

    def get_value(self, borrow: bool = False) -> np.ndarray:
        return np.asarray(self.value) if borrow else np.array(self.value)

    def set_value(self, value: Any, borrow: bool = False) -> None:
        array = self.convert(value)
        if array.ndim != self.ndim:
            raise TypeError(f"{self!r} has {self.ndim} axes, not {array.ndim}")
        self.value = array if borrow else array.copy()


class Direct(Intrinsic):
    """A function of ours, which takes staged values as they are."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def stage(self, *args: Any, **keywords: Any) -> Any:
        return self.function(*args, **keywords)

    __call__ = stage


def _mapped(function: Callable[[Any], Any], x: Any) -> Any:
    """Apply a function to all that lies in some arguments or an index."""
    if type(x) in (tuple, list):
        return type(x)(_mapped(function, item) for item in x)
    if type(x) is dict:
        return {key: _mapped(function, item) for key, item in x.items()}
    if type(x) is slice:
        return slice(*_mapped(function, (x.start, x.stop, x.step)))
    return function(x)


def _copy(x: Any) -> Any:
    """A variable never changes, so what might write to one gets a copy. Unwritten, it is free."""
    return x.copy() if isinstance(x, Traced) and x.python_type is np.ndarray else x


class Application(Variable):
    def __init__(self, function: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        super().__init__()
        if keywords.get("out") is not None:
            raise TypeError("a symbolic result cannot be written to an array")
        self.function, self._parents = function, list[Variable]()
        self.args, self.keywords = _mapped(self._keep, (tuple(args), dict(keywords)))

    def _keep(self, x: Any) -> Any:
        self._parents += [x] if isinstance(x, Variable) else []
        return x.copy() if isinstance(x, np.ndarray) else x

    @property
    def parents(self) -> Sequence[Variable]:
        return self._parents

    def stage(self, values: Values) -> Any:
        is_users = isinstance(self.function, FunctionType | Wrapper)

        def operand(x: Any) -> Any:
            if isinstance(x, np.ndarray) and x.size > _LARGEST_EMBEDDED:
                x = stager().outside.constant(x)
            x = values[x] if isinstance(x, Variable) else x
            return _copy(x) if is_users else x

        args, keywords = _mapped(operand, (self.args, self.keywords))
        staged_keywords = {key: staged(x) for key, x in keywords.items()}
        return stager().call(self.function, staged(args), staged_keywords)


def constant(value: Any) -> Variable:
    return Application(Direct(trace), (np.asarray(value)[()],), {})


class Gradient(Variable):
    """The derivatives of `cost` by each of `wrt`, as a tuple."""

    def __init__(self, cost: Variable, wrt: Sequence[Variable]) -> None:
        super().__init__()
        self.cost, self.wrt = cost, wrt

    @property
    def parents(self) -> Sequence[Variable]:
        return [self.cost, *self.wrt]

    def stage(self, values: Values) -> Any:
        # Differentiating by a zero that is added to a variable serves for any variable, even one
        # that is computed from another of `wrt`. Adding -0 changes nothing, and is rewritten away.
        def nudged_cost(*zeros: Any) -> Any:
            return Values(values.given, (*values.nudges, *map(_Nudge, self.wrt, zeros)))[self.cost]

        zeros = [np.full_like(values[x], -0.0)[()] for x in self.wrt]
        positions = tuple(range(len(zeros)))
        return transforms.gradient(nudged_cost, positions, False, False, *zeros)


class _Nudge(NamedTuple):
    variable: Variable
    amount: Any


def ancestors(variables: Iterable[Variable], known: Container[Variable] = ()) -> list[Variable]:
    """These and all that they are made of, each after its parents, stopping at the `known`."""
    order: dict[Variable, None] = {}
    pending = [(x, False) for x in variables][::-1]
    while pending:
        x, is_ready = pending.pop()
        if is_ready or x in known:
            order[x] = None
        elif x not in order:
            pending += [(x, True), *((parent, False) for parent in reversed(x.parents))]
    return list(order)


class Values:
    """The staged values of variables, from those that are given."""

    def __init__(self, given: dict[Variable, Any], nudges: tuple[_Nudge, ...] = ()) -> None:
        self.given, self.nudges = given, nudges
        self._staged: dict[Variable, Any] = {}

    def __getitem__(self, variable: Variable) -> Any:
        if variable not in self._staged:
            for x in ancestors([variable], ChainMap(self._staged, self.given)):
                if x not in self._staged:
                    self._staged[x] = self._stage(x)
        return self._staged[variable]

    def _stage(self, x: Variable) -> Any:
        stager().definition = x.source
        value = self.given[x] if x in self.given else x.stage(self)
        for nudge in self.nudges:
            value = value + nudge.amount if nudge.variable is x else value
        if x.name and isinstance(value, Traced):
            value.value.name = x.name
        return value
