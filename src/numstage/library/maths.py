"""The `math` module, which raises where NumPy's functions give NaN or infinity."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import ops
from ..graph import BOOL, INT, Size, Value, constant, sizes
from .builtins import as_real
from .numbers import python, select
from .operands import Series, as_dtype, condition, is_python, number, require, size, test
from .registry import implements
from .traced import FUNCTIONS, Kind, Traced


def as_float(x: Any) -> Any:
    """An argument as a NumPy scalar, whose arithmetic never raises."""
    return Traced(as_real(x), Kind.SCALAR)


def outside_domain(fails: Size) -> None:
    require(1 - fails, ValueError, "math domain error")


def out_of_range(fails: Size) -> None:
    require(1 - fails, OverflowError, "math range error")


def _above_one(x: Value, function: str) -> Size:
    return test(function, ops.apply("absolute", x), 1)


# Where each function raises ValueError. One that `_GROWING` names may raise OverflowError.
_DOMAIN_ERRORS: dict[str, Callable[..., Size]] = {
    "sqrt": lambda x: test("less", x, 0),
    **dict.fromkeys(("log", "log2", "log10"), lambda x: test("less_equal", x, 0)),
    "log1p": lambda x: test("less_equal", x, -1),
    **dict.fromkeys(("sin", "cos", "tan"), lambda x: test("isinf", x)),
    **dict.fromkeys(("arcsin", "arccos"), lambda x: _above_one(x, "greater")),
    "arctanh": lambda x: _above_one(x, "greater_equal"),
    "arccosh": lambda x: test("less", x, 1),
    "fmod": lambda x, y: sizes.either(
        test("isinf", x) * (1 - test("isnan", y)), test("equal", y, 0) * (1 - test("isnan", x))
    ),
    "power": lambda x, y: (
        test("isfinite", x)
        * test("isfinite", y)
        * sizes.either(
            test("equal", x, 0) * test("less", y, 0),
            test("less", x, 0) * test("not_equal", ops.apply("floor", y), y),
        )
    ),
}
_GROWING = ("exp", "exp2", "expm1", "sinh", "cosh", "power")


def _math(function: str, arity: int, *args: Any) -> Traced:
    if len(args) != arity:
        raise TypeError(f"expected {arity} arguments")
    values = [as_real(x) for x in args]
    if function in _DOMAIN_ERRORS:
        outside_domain(_DOMAIN_ERRORS[function](*values))
    result = ops.apply(function, *values)
    if function in _GROWING:
        finite = sizes.product(test("isfinite", x) for x in values)
        out_of_range(test("isinf", result) * finite)
    return python(result)


_SAME_NAME = """sqrt cbrt exp exp2 expm1 log2 log10 log1p sin cos tan sinh cosh tanh erf erfc fabs
    isnan isinf isfinite degrees radians"""
for _name in _SAME_NAME.split():
    FUNCTIONS[getattr(math, _name)] = functools.partial(_math, _name, 1)
for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    FUNCTIONS[getattr(math, f"a{_name}")] = functools.partial(_math, f"arc{_name}", 1)
for _name, _ufunc in (
    ("atan2", "arctan2"),
    ("pow", "power"),
    ("fmod", "fmod"),
    ("nextafter", "nextafter"),
    ("copysign", "copysign"),
):
    FUNCTIONS[getattr(math, _name)] = functools.partial(_math, _ufunc, 2)


@implements(math.log)
def log(x: Any, base: Any = None, /) -> Any:
    return _math("log", 1, x) if base is None else _math("log", 1, x) / _math("log", 1, base)


@implements(math.hypot)
def hypot(*coordinates: Any) -> Traced:
    first, *rest = map(as_float, coordinates)
    return python(functools.reduce(np.hypot, rest, abs(first)).value)


@implements(math.dist)
def dist(p: Any, q: Any, /) -> Traced:
    p, q = (x.unrolled() if isinstance(x, Series) else x for x in (p, q))
    return hypot(*(as_float(a) - as_float(b) for a, b in zip(p, q, strict=True)))


@implements(math.modf)
def modf(x: Any, /) -> tuple[Traced, ...]:
    return tuple(python(part.value) for part in np.modf(as_float(x)))


@implements(math.frexp)
def frexp(x: Any, /) -> tuple[Traced, Traced]:
    x = as_float(x)
    mantissa, exponent = np.frexp(x)
    return python(mantissa.value), python((exponent.astype(INT) * np.isfinite(x)).value)


@implements(math.ldexp)
def ldexp(x: Any, i: Any, /) -> Traced:
    if not is_python(i):
        raise TypeError("Expected an int as second argument to ldexp.")
    x = as_float(x)
    result = np.ldexp(x, Traced(as_dtype(number(size(i)), INT), Kind.SCALAR))
    out_of_range(condition(np.isinf(result) & np.isfinite(x)))
    return python(result.value)


@implements(math.ulp)
def ulp(x: Any, /) -> Traced:
    x = abs(as_float(x))
    above = np.nextafter(x, np.inf)
    gap = select(condition(np.isinf(above)), x - np.nextafter(x, 0.0), above - x)
    return python(gap.value)


@implements(math.remainder)
def remainder(x: Any, y: Any, /) -> Traced:
    """`x - n * y` for the nearest whole `n`, and the even one at a tie. Every step is exact."""
    x, y = as_float(x), abs(as_float(y))
    outside_domain(_DOMAIN_ERRORS["fmod"](x.value, y.value))
    below = np.fmod(abs(x), y)
    above = y - below
    is_odd = np.fmod(abs(x), 2 * y) >= y
    goes_up = (above < below) | ((above == below) & is_odd)
    return python((np.copysign(1.0, x) * select(condition(goes_up), -above, below)).value)


def is_close(
    convert: Callable[[Any], Any], a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0
) -> Any:
    a, b, relative, absolute = convert(a), convert(b), as_float(rel_tol), as_float(abs_tol)
    is_negative = condition((relative < 0) | (absolute < 0))
    require(1 - is_negative, ValueError, "tolerances must be non-negative")
    gap = abs(a - b)
    is_near = (gap <= relative * abs(a)) | (gap <= relative * abs(b)) | (gap <= absolute)
    return number(condition((a == b) | (is_near & ~np.isinf(a) & ~np.isinf(b))), BOOL)


implements(math.isclose)(functools.partial(is_close, as_float))


# The gamma function. Python has its own, which is further from the C library's than rounding
# allows, so this uses the same approximation: Lanczos's, with 13 terms.

_LANCZOS_SHIFT = 6.024680040776729583740234375
_LANCZOS_NUMERATOR = (
    *(2.5066282746310002701649, 210.82427775157934587251, 8071.6720023658162106380),
    *(186056.26539522349504029, 2876370.6289353724412254, 31426415.585400194380614),
    *(248874557.86205415651146, 1439720407.3117216736632, 6039542586.3520280050643),
    *(17921034426.037209699920, 35711959237.355668049440, 42919803642.649098768958),
    23531376880.410759688572,
)
_LANCZOS_DENOMINATOR = tuple(map(float, np.poly(-np.arange(12.0))))  # x (x + 1) ... (x + 11)
_FACTORIALS = np.array([float(math.factorial(n)) for n in range(23)])  # the exact ones
_TINY = 1e-20  # Below this, gamma(x) rounds to 1 / x.


def _lanczos_sum(x: Any) -> Any:
    def polynomial(coefficients: tuple[float, ...]) -> Any:
        # Divided through by the highest power where that power could overflow.
        plain = functools.reduce(lambda total, c: total * x + c, coefficients)
        scaled = functools.reduce(lambda total, c: total / x + c, coefficients[::-1])
        return np.where(x < 5, plain, scaled)

    return polynomial(_LANCZOS_NUMERATOR) / polynomial(_LANCZOS_DENOMINATOR)


def _sin_pi(x: Any) -> Any:
    """`sin(pi * x)` for a positive `x`, reduced exactly to keep its digits near the zeros."""
    turn = np.fmod(x, 2.0)
    quarters = np.floor(2 * turn + 0.5)
    angle = np.pi * (turn - quarters / 2)
    result = np.where(quarters % 2 == 1, np.cos(angle), np.sin(angle))
    return np.where((quarters == 2) | (quarters == 3), -result, result)


def _is_pole(x: Any) -> Any:
    return (x <= 0) & (x == np.floor(x))


@implements(math.lgamma)
def lgamma(x: Any, /) -> Traced:
    x = as_float(x)
    outside_domain(condition(_is_pole(x) & np.isfinite(x)))
    size = abs(x)
    result = np.log(_lanczos_sum(size)) - _LANCZOS_SHIFT
    result = result + (size - 0.5) * (np.log(size + _LANCZOS_SHIFT - 0.5) - 1)
    (value,) = ops.cond(
        condition(x < 0),
        lambda: [(math.log(math.pi) - np.log(abs(_sin_pi(size))) - np.log(size) - result).value],
        lambda: [result.value],
    )
    found: Any = np.where(size < _TINY, -np.log(size), Traced(value))
    found = np.where((x == 1) | (x == 2), 0.0, np.where(np.isinf(x), np.inf, found))[()]
    out_of_range(condition(np.isinf(found) & np.isfinite(x)))
    return python(found.value)


@implements(math.gamma)
def gamma(x: Any, /) -> Traced:
    x = as_float(x)
    outside_domain(condition(_is_pole(x)))
    size, shift = np.minimum(abs(x), 200.0), _LANCZOS_SHIFT - 0.5  # Past 200 it is 0 or infinite.
    base = size + shift
    lost = np.where(size > shift, (base - size) - shift, (base - shift) - size)
    correction = lost * _LANCZOS_SHIFT / base
    # A large power goes in as two halves, since it overflows before the result does.
    is_large = size >= 140
    power = np.power(base, np.where(is_large, size / 2 - 0.25, size - 0.5))
    again, series = np.where(is_large, power, 1.0), _lanczos_sum(size)

    def positive() -> list[Value]:
        factor = series / np.exp(base)
        return [((factor + correction * factor) * power * again).value]

    def reflected() -> list[Value]:
        factor = -np.pi / _sin_pi(abs(x)) / size * np.exp(base) / series
        return [((factor - correction * factor) / power / again).value]

    (value,) = ops.cond(condition(x < 0), reflected, positive)
    row = np.fmin(np.fmax(x, 1.0), len(_FACTORIALS))
    exact = Traced(constant(_FACTORIALS))[row.astype(INT) - 1]
    found: Any = np.where(size < _TINY, 1 / x, Traced(value))
    found = np.where(x == np.floor(row), exact, found)[()]
    out_of_range(condition(np.isinf(found) & np.isfinite(x)))
    return python(found.value)
