"""Python's control flow as `z3.If`, and its arithmetic as Python means it.

A loop on a symbolic condition is unrolled. What a term cannot express, such as a trip past the
bound, an exception or a division by zero, is refused unless Z3 proves that it cannot happen.
"""

from __future__ import annotations

import functools
import numbers
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import Any

import z3

from ..conversion.defaults import PLAIN_OPERATORS
from . import calls
from .control import Closure, branch, known_truth
from .framework import Flat, Framework, Path, Type
from .hooks import Overloads
from .objects import is_instance, reachable
from .run import current_run, run

_PROOF_TIMEOUT_MS = 10_000
# The builtins that never compare, hash or test what they are given
_STRUCTURAL = (
    *(len, list, tuple, zip, enumerate, reversed, map, functools.reduce),
    *(isinstance, type, print, repr, sum, abs),
)
_STRUCTURAL_METHODS = ("append", "extend", "insert")


class _Condition(z3.BoolRef):
    """Z3 answers `bool(a == b)` by whether the terms look alike, which is not their truth."""

    def __bool__(self) -> bool:
        if active := current_run():
            active.refuse("this construct needs a concrete condition", "use `if`, `while` or `for`")
        return bool(super().__bool__())


class Z3(Framework):
    wants_value = re.compile(r"Symbolic expressions cannot be cast|(Arith|Bool|BitVec)Ref")

    def __init__(self, assumptions: Iterable[Any]) -> None:
        self.assumptions = list(assumptions)

    def is_tensor(self, x: Any) -> bool:
        return isinstance(x, z3.ExprRef)

    is_traced = is_tensor

    def truth(self, x: Any) -> Any:
        return x if z3.is_bool(x) else x != 0

    def type_of(self, x: Any) -> Type:
        if self.is_tensor(x):
            return Type(x.sort())
        sort = z3.BoolSort if type(x) is bool else z3.IntSort if _is_integer(x) else z3.RealSort
        return Type(sort(), is_weak=True)

    def promote(self, a: Type, b: Type) -> Type:
        order = [z3.BoolSort(), z3.IntSort(), z3.RealSort()]
        return max(a, b, key=lambda x: order.index(x.dtype) if x.dtype in order else len(order))

    def cast(self, x: Any, type: Type) -> Any:
        if self.type_of(x).dtype == z3.BoolSort() != type.dtype:
            return z3.If(x, type.dtype.cast(1), type.dtype.cast(0))
        return type.dtype.cast(z3.RealVal(Fraction(x)) if isinstance(x, float) else x)

    def zeros(self, type: Type) -> Any:
        return z3.FreshConst(type.dtype)

    def record(self, block: Flat, types: Sequence[Type]) -> Flat:
        terms = block()
        return lambda: terms

    def cond(self, test: Any, then: Flat, otherwise: Flat) -> list[Any]:
        return [a if a.eq(b) else z3.If(test, a, b) for a, b in zip(then(), otherwise())]

    def conditions(self, path: Path) -> list[Any]:
        return [self.truth(x) if holds else z3.Not(self.truth(x)) for x, holds in path]

    def is_reachable(self, path: Path) -> bool:
        solver = z3.Solver()
        solver.set(timeout=_PROOF_TIMEOUT_MS)
        return solver.check(*self.assumptions, *self.conditions(path)) != z3.unsat

    def operate(self, function: Callable[..., Any], *operands: Any) -> Any:
        function = PLAIN_OPERATORS.get(function, function)
        if all(isinstance(x, int | float | z3.ArithRef | z3.BoolRef) for x in operands):
            result = self._on_numbers(function, operands)
        else:
            result = function(*operands)
        return _Condition(result.ast, result.ctx) if z3.is_bool(result) else result

    def _on_numbers(self, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        common = functools.reduce(self.promote, map(self.type_of, operands))
        if function is operator.truediv:
            common = Type(z3.RealSort())
        elif function not in (operator.and_, operator.or_, operator.xor, operator.eq, operator.ne):
            common = self.promote(common, Type(z3.IntSort()))
        if function is operator.pow:
            base, exponent = operands
            if not _is_integer(exponent) or exponent < 0:
                run().refuse("Z3's power is Python's only for a constant natural exponent")
            factors = [self.cast(base, common)] * exponent
            return functools.reduce(operator.mul, factors, self.cast(1, common))
        terms = [self.cast(x, common) for x in operands]
        if function not in (operator.truediv, operator.floordiv, operator.mod):
            return function(*terms)
        a, b = terms
        if self.is_reachable([*run().path, (b == 0, True)]):
            run().refuse("this may divide by zero", "test the divisor, or see `z3.bounded`")
        if function is operator.truediv:
            return a / b
        # Z3's integer division leaves a positive remainder, where Python's rounds down.
        floor = z3.If(b > 0, a / b, -a / -b) if a.is_int() else z3.ToReal(z3.ToInt(a / b))
        return floor if function is operator.floordiv else a - b * floor

    def call(self, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        owner = getattr(function, "__self__", None)
        name = getattr(function, "__name__", "")
        is_safe = (
            (getattr(function, "__module__", None) or "").startswith("z3")
            or any(function is x for x in _STRUCTURAL)
            or (isinstance(owner, list) and name in _STRUCTURAL_METHODS)
            or (
                isinstance(function, type)
                and (is_instance(function) or issubclass(function, Exception))
            )
        )
        searched = owner if isinstance(owner, list | tuple) and name not in ("pop", "copy") else ()
        if not is_safe and _has_terms([args, keywords, searched]):
            run().refuse(
                f"`{name}` would take a Z3 term for a concrete value", "write it as a loop"
            )
        return function(*args, **keywords)


def _is_integer(x: Any) -> bool:
    return isinstance(x, numbers.Integral)


def _has_terms(roots: Iterable[Any]) -> bool:
    return any(map(z3.is_expr, reachable(roots, z3.is_expr)))


class Unrolling(Overloads):
    framework: Z3

    def __init__(
        self, bound: int, assuming: Iterable[Any], on_overrun: Callable[[Any], Any] | None
    ) -> None:
        super().__init__(Z3(assuming))
        self.bound, self.on_overrun = bound, on_overrun

    def loop(self, going: Any, trip: Closure, most_trips: int | None = None) -> None:
        for _ in range(self.bound):
            going = branch(going, lambda: calls.truth(trip()), bool)
            if known_truth(going) is False:
                return
        overrun = [*run().path, (going, True)]
        if self.on_overrun:
            self.on_overrun(z3.And(self.framework.conditions(overrun)))
        elif self.framework.is_reachable(overrun):
            run().refuse(
                f"this loop may take more than the {self.bound} trips that were unrolled",
                "give `z3.bounded` a higher bound, assumptions, or `on_overrun`",
            )

    def items(self, obj: Any) -> Any:
        return _Lookup(obj) if isinstance(obj, dict) else super().items(obj)

    def display(self, value: Any) -> Any:
        if isinstance(value, set | dict):
            _refuse_as_keys(value)
        return value

    def opaque(self, construct: str) -> None:
        if construct == "match" and _has_terms(run().references()):
            run().refuse("`match` would take a Z3 term for a concrete value", "use `if`")


def _refuse_as_keys(keys: Iterable[Any]) -> None:
    """A set or dict would tell terms apart by their looks."""
    if _has_terms(keys):
        run().refuse("a Z3 term cannot be in a set, or the key of a dict", "use a `z3.Array`")


class _Lookup:
    """A dict whose keys must be concrete."""

    def __init__(self, mapping: dict[Any, Any]) -> None:
        self.mapping = mapping

    def _with(self, key: Any) -> dict[Any, Any]:
        _refuse_as_keys([key])
        return self.mapping

    def __getitem__(self, key: Any) -> Any:
        return self._with(key)[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._with(key)[key] = value

    def __delitem__(self, key: Any) -> None:
        del self._with(key)[key]


def bounded(
    trips: int = 32, assuming: Iterable[Any] = (), on_overrun: Callable[[Any], Any] | None = None
) -> Overloads:
    """Overloads that unroll each symbolic loop `trips` times, for inputs that satisfy `assuming`.

    A loop that may need more is refused. With `on_overrun`, that function is given the condition
    under which it does, and the results hold only where that is false.
    """
    return Unrolling(trips, assuming, on_overrun)


__getattr__ = functools.partial(getattr, bounded())
