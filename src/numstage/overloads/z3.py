"""Python's control flow as `z3.If`, and its arithmetic as Python means it.

A loop on a symbolic condition is unrolled. What a term cannot express, such as a trip past the
bound, an exception or a division by zero, is refused unless Z3 proves that it cannot happen.
"""

from __future__ import annotations

import enum
import functools
import math
import numbers
import operator
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import Any, NoReturn

import numpy as np
import z3

from ..errors import StagingError
from .arithmetic import operate
from .control import Closure, branch, known_truth
from .framework import Flat, Framework, Number, Path, Type
from .hooks import Overloads
from .logic import truth
from .numbers import number_of
from .run import current_run, run

_PROOF_TIMEOUT_MS = 10_000
_ROOMS = {
    z3.Z3_BOOL_SORT: Number(frozenset([bool]), 0, 1),
    z3.Z3_INT_SORT: Number(frozenset([int]), -math.inf, math.inf),
    z3.Z3_REAL_SORT: Number(frozenset([float]), -math.inf, math.inf),
}


class Z3(Framework):
    wants_value = re.compile(
        r"Symbolic expressions cannot be cast|(Arith|Bool|BitVec)Ref|slice indices"
    )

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

    def room_in(self, type: Type) -> Number | None:
        return _ROOMS.get(type.dtype.kind())

    def number_of(self, x: Any) -> Number | None:
        return _ROOMS.get(x.sort_kind())

    def cast(self, x: Any, type: Type) -> Any:
        if self.type_of(x).dtype == z3.BoolSort() != type.dtype:
            return z3.If(x, type.dtype.cast(1), type.dtype.cast(0))
        if z3.is_bv_sort(type.dtype) and z3.is_int(x):
            return z3.Int2BV(x, type.dtype.size())
        if type.dtype == z3.IntSort() and z3.is_real(x):
            return z3.ToInt(x)
        if isinstance(x, float) and not math.isfinite(x):
            run().refuse(f"Z3's reals have no {x}", "start from the first item, or from None")
        x = x.value if isinstance(x, enum.Enum) else x
        return type.dtype.cast(z3.RealVal(Fraction(x)) if isinstance(x, float) else x)

    def zeros(self, type: Type) -> Any:
        return z3.FreshConst(type.dtype)

    def copy(self, x: Any) -> Any:
        return type(x)(x.ast, x.ctx)

    def scalar(self, x: Any) -> Any:
        return x

    def check(self, x: Any, holds: Any, error: StagingError) -> Any:
        if self.is_reachable([*run().path, (holds, False)]):
            run().refuse(error.reason, f"{error.hint}, or see `z3.bounded`")
        return self.copy(x)

    def record(self, block: Flat, types: Sequence[Type]) -> Flat:
        terms = block()
        return lambda: terms

    def cond(self, test: Any, then: Flat, otherwise: Flat) -> list[Any]:
        return [self.copy(a) if a.eq(b) else z3.If(test, a, b) for a, b in zip(then(), otherwise())]

    def conditions(self, path: Path) -> list[Any]:
        return [self.truth(x) if holds else z3.Not(self.truth(x)) for x, holds in path]

    def is_reachable(self, path: Path) -> bool:
        solver = z3.Solver()
        solver.set(timeout=_PROOF_TIMEOUT_MS)
        return solver.check(*self.assumptions, *self.conditions(path)) != z3.unsat

    def calculate(self, function: Callable[..., Any], *scalars: Any) -> Any:
        a, b = scalars[0], scalars[-1]
        if function is operator.invert:
            return -a - 1
        if function is operator.rshift:
            return a / self.calculate(operator.pow, z3.IntVal(2), b)
        if function is operator.pow:
            if (exponent := _whole(b)) is None:
                run().refuse("Z3's power is Python's only for a constant whole exponent")
            power = functools.reduce(operator.mul, [a] * abs(exponent), a.sort().cast(1))
            return power if exponent >= 0 else 1 / power
        if function not in (operator.floordiv, operator.mod):
            return self.copy(function(*scalars))
        # Z3's integer division leaves a positive remainder, where Python's rounds down.
        floor = z3.If(b > 0, a / b, -a / -b) if a.is_int() else z3.ToReal(z3.ToInt(a / b))
        return floor if function is operator.floordiv else a - b * floor


def _is_integer(x: Any) -> bool:
    return isinstance(x, numbers.Integral)


def _whole(term: Any) -> int | None:
    value = z3.simplify(z3.ToReal(term) if term.is_int() else term)
    is_whole = z3.is_rational_value(value) and value.denominator_as_long() == 1
    return value.numerator_as_long() if is_whole else None


# Z3 answers these by a term's looks, or not as Python does. They are called by code that no hook
# sees, such as `list.index` or `__post_init__`. So within a run, we answer in their place.


def _intercept(cls: type, name: str, answer: Callable[..., Any]) -> None:
    original = getattr(cls, name)

    @functools.wraps(original)
    def method(*args: Any) -> Any:
        active, caller = current_run(), sys._getframe(1).f_globals.get("__name__", "")
        is_for_z3 = caller == __name__ or caller.startswith("z3.")
        if is_for_z3 or not (active and isinstance(active.framework, Z3)):
            return original(*args)
        return answer(*args)

    setattr(cls, name, method)


def _truth(term: Any) -> bool:
    if not (z3.is_true(term) or z3.is_false(term)):
        run().refuse("this construct needs a concrete condition", "use `if`, `while` or `for`")
    return z3.is_true(term)


def _hash(term: Any) -> NoReturn:
    run().refuse("a Z3 term cannot be in a set, or the key of a dict", "use a `z3.Array`")


def _arithmetic(function: Any, is_reflected: bool, a: Any, b: Any) -> Any:
    b = b.item() if isinstance(b, np.generic) else b
    if number_of(b) is None:
        return NotImplemented
    return operate(function, b, a) if is_reflected else operate(function, a, b)


_intercept(z3.ExprRef, "__bool__", _truth)
_intercept(z3.ExprRef, "__hash__", _hash)
for _function in (operator.truediv, operator.mod, operator.pow):
    for _r in ("", "r"):
        _answer = functools.partial(_arithmetic, _function, bool(_r))
        _intercept(z3.ArithRef, f"__{_r}{_function.__name__}__", _answer)


class Unrolling(Overloads):
    framework: Z3

    def __init__(
        self, bound: int, assuming: Iterable[Any], on_overrun: Callable[[Any], Any] | None
    ) -> None:
        super().__init__(Z3(assuming))
        self.bound, self.on_overrun = bound, on_overrun

    def loop(self, going: Any, trip: Closure, most_trips: int | None = None) -> None:
        for _ in range(self.bound):
            going = branch(going, lambda: truth(trip()), bool)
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

    def call(self, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        is_term = function is isinstance and isinstance(*args)  # as well as a Python number
        return is_term or super().call(function, args, keywords)


def bounded(
    trips: int = 32, assuming: Iterable[Any] = (), on_overrun: Callable[[Any], Any] | None = None
) -> Overloads:
    """Overloads that unroll each symbolic loop `trips` times, for inputs that satisfy `assuming`.

    A loop that may need more is refused. With `on_overrun`, that function is given the condition
    under which it does, and the results hold only where that is false.
    """
    return Unrolling(trips, assuming, on_overrun)


__getattr__ = functools.partial(getattr, bounded())
