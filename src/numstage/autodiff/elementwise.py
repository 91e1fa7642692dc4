"""The derivatives of elementwise functions, written in NumPy.

A rule gives, for each operand, its cotangent from the result's cotangent `c`, the result `y` and
the operands. Complex values follow JAX's convention: a holomorphic rule takes no conjugate.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import ops
from ..graph import Constant, Value
from ..library import Kind, Traced

Rule = Callable[..., Any]
_LN2, _LN10 = math.log(2), math.log(10)


def _larger_share(c: Any, x: Any, other: Any, y: Any) -> Any:
    """The operand that was chosen gets it all, and a tie is split."""
    return np.where(x == y, np.where(other == y, c * 0.5, c), 0)


def _power_by_base(c: Any, y: Any, x: Any, n: Any) -> Any:
    return c * n * x ** np.where(n == 0, 1, n - 1)


def _special() -> Any:
    return sys.modules["scipy.special"]


def _absolute(c: Any, y: Any, x: Any) -> Any:
    return c * (np.sign(x) if x.dtype.kind == "f" else np.conj(x) / np.where(y == 0, 1, y))


def _sign(c: Any, y: Any, x: Any) -> Any:
    return None if x.dtype.kind == "f" else np.where(x == 0, 0, 1j * np.imag(c * y) / x)


def _cast(c: Any, y: Any, x: Any) -> Any:
    return Traced(ops.cast(c.value, x.dtype))


# These are linear, so a zero cotangent stays zero by itself.
_LINEAR: dict[str, Sequence[Rule | None]] = {
    "cast": [_cast],
    "positive": [lambda c, y, x: c],
    "negative": [lambda c, y, x: -c],
    "conjugate": [lambda c, y, x: np.conj(c)],
    "real": [_cast],
    "imag": [lambda c, y, x: _cast(c, y, x) * -1j],
    "complex": [lambda c, y, a, b: _part("real", c, a), lambda c, y, a, b: -_part("imag", c, b)],
    "add": [lambda c, y, a, b: c] * 2,
    "subtract": [lambda c, y, a, b: c, lambda c, y, a, b: -c],
    "where": [
        None,
        lambda c, y, t, a, b: np.where(t, c, 0),
        lambda c, y, t, a, b: np.where(t, 0, c),
    ],
    "unless_zero": [None, lambda c, y, t, x: c],
    **dict.fromkeys(("deg2rad", "radians"), (lambda c, y, x: c * (math.pi / 180),)),
    **dict.fromkeys(("rad2deg", "degrees"), (lambda c, y, x: c * (180 / math.pi),)),
    **dict.fromkeys(
        ("maximum", "minimum", "fmax", "fmin"),
        (
            lambda c, y, a, b: _larger_share(c, a, b, y),
            lambda c, y, a, b: _larger_share(c, b, a, y),
        ),
    ),
    **dict.fromkeys(("floor", "ceil", "trunc", "rint", "spacing"), (None,)),
    "floor_divide": [None, None],
    "heaviside": [None, lambda c, y, x, h: np.where(x == 0, c, 0)],
    "nextafter": [lambda c, y, a, b: c, None],
}

_NONLINEAR: dict[str, Sequence[Rule | None]] = {
    "multiply": [lambda c, y, a, b: c * b, lambda c, y, a, b: c * a],
    "divide": [lambda c, y, a, b: c / b, lambda c, y, a, b: -(c / b) * y],
    "fma": [lambda c, y, a, b, z: c * b, lambda c, y, a, b, z: c * a, lambda c, y, a, b, z: c],
    "square": [lambda c, y, x: c * (x + x)],
    "reciprocal": [lambda c, y, x: -c * y * y],
    "sqrt": [lambda c, y, x: c / (y + y)],
    "cbrt": [lambda c, y, x: c / (3 * y * y)],
    **dict.fromkeys(
        ("power", "float_power"),
        (_power_by_base, lambda c, y, x, n: c * y * np.log(np.where(x == 0, 1, x))),
    ),
    **dict.fromkeys(("absolute", "fabs"), (_absolute,)),
    "sign": [_sign],
    "copysign": [lambda c, y, a, b: c * np.sign(a) * np.sign(y), None],
    "remainder": [lambda c, y, a, b: c, lambda c, y, a, b: -c * (a // b)],
    "fmod": [lambda c, y, a, b: c, lambda c, y, a, b: -c * np.rint((a - y) / b)],
    "ldexp": [lambda c, y, x, n: np.ldexp(c, n), None],
    "frexp_mantissa": [lambda c, y, x: np.ldexp(c, -np.frexp(x)[1])],
    "exp": [lambda c, y, x: c * y],
    "exp2": [lambda c, y, x: c * y * _LN2],
    "expm1": [lambda c, y, x: c * np.exp(x)],
    "log": [lambda c, y, x: c / x],
    "log2": [lambda c, y, x: c / (x * _LN2)],
    "log10": [lambda c, y, x: c / (x * _LN10)],
    "log1p": [lambda c, y, x: c / (1 + x)],
    "logaddexp": [
        lambda c, y, a, b: c / (1 + np.exp(b - a)),
        lambda c, y, a, b: c / (1 + np.exp(a - b)),
    ],
    "logaddexp2": [
        lambda c, y, a, b: c / (1 + np.exp2(b - a)),
        lambda c, y, a, b: c / (1 + np.exp2(a - b)),
    ],
    "sin": [lambda c, y, x: c * np.cos(x)],
    "cos": [lambda c, y, x: -c * np.sin(x)],
    "tan": [lambda c, y, x: c * (1 + y * y)],
    "arcsin": [lambda c, y, x: c / np.sqrt((1 - x) * (1 + x))],
    "arccos": [lambda c, y, x: -c / np.sqrt((1 - x) * (1 + x))],
    "arctan": [lambda c, y, x: c / (1 + x * x)],
    "arctan2": [
        lambda c, y, a, b: c * b / (a * a + b * b),
        lambda c, y, a, b: -c * a / (a * a + b * b),
    ],
    "hypot": [
        lambda c, y, a, b: c * a / np.where(y == 0, 1, y),
        lambda c, y, a, b: c * b / np.where(y == 0, 1, y),
    ],
    "sinh": [lambda c, y, x: c * np.cosh(x)],
    "cosh": [lambda c, y, x: c * np.sinh(x)],
    "tanh": [lambda c, y, x: c * (1 - y * y)],
    "arcsinh": [lambda c, y, x: c / np.sqrt(x * x + 1)],
    "arccosh": [lambda c, y, x: c / (np.sqrt(x - 1) * np.sqrt(x + 1))],
    "arctanh": [lambda c, y, x: c / ((1 - x) * (1 + x))],
    # scipy.special, by the names of its ufuncs
    "erf": [lambda c, y, x: c * np.exp(-x * x) * (2 / math.sqrt(math.pi))],
    "erfc": [lambda c, y, x: c * np.exp(-x * x) * (-2 / math.sqrt(math.pi))],
    "erfcx": [lambda c, y, x: c * (2 * x * y - 2 / math.sqrt(math.pi))],
    "erfinv": [lambda c, y, x: c * np.exp(y * y) * (math.sqrt(math.pi) / 2)],
    "erfcinv": [lambda c, y, x: c * np.exp(y * y) * (-math.sqrt(math.pi) / 2)],
    "ndtr": [lambda c, y, x: c * np.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)],
    "log_ndtr": [lambda c, y, x: c * np.exp(-0.5 * x * x - y) / math.sqrt(2 * math.pi)],
    "ndtri": [lambda c, y, x: c * np.exp(0.5 * y * y) * math.sqrt(2 * math.pi)],
    "expit": [lambda c, y, x: c * y * (1 - y)],
    "logit": [lambda c, y, x: c / (x * (1 - x))],
    "log_expit": [lambda c, y, x: c / (1 + np.exp(x))],
    "xlogy": [lambda c, y, a, b: c * np.log(b), lambda c, y, a, b: c * np.where(a == 0, 0, a / b)],
    "xlog1py": [
        lambda c, y, a, b: c * np.log1p(b),
        lambda c, y, a, b: c * np.where(a == 0, 0, a / (1 + b)),
    ],
    "entr": [lambda c, y, x: -c * (np.log(x) + 1)],
    "rel_entr": [lambda c, y, a, b: c * (np.log(a / b) + 1), lambda c, y, a, b: -c * a / b],
    "gamma": [lambda c, y, x: c * y * _special().psi(x)],
    "rgamma": [lambda c, y, x: -c * y * _special().psi(x)],
    **dict.fromkeys(("gammaln", "loggamma"), (lambda c, y, x: c * _special().psi(x),)),
    "psi": [lambda c, y, x: c * _special()._ufuncs._zeta(2.0, x)],
    "_zeta": [NotImplemented, lambda c, y, s, x: -c * s * _special()._ufuncs._zeta(s + 1, x)],
    "betaln": [lambda c, y, a, b: c * _psi_gap(a, b), lambda c, y, a, b: c * _psi_gap(b, a)],
    "beta": [lambda c, y, a, b: c * y * _psi_gap(a, b), lambda c, y, a, b: c * y * _psi_gap(b, a)],
    "gammainc": [NotImplemented, lambda c, y, a, x: c * _gamma_density(a, x)],
    "gammaincc": [NotImplemented, lambda c, y, a, x: -c * _gamma_density(a, x)],
    "i0": [lambda c, y, x: c * _special().i1(x)],
    "i1": [lambda c, y, x: c * np.where(x == 0, 0.5, _special().i0(x) - y / x)],
    "i0e": [lambda c, y, x: c * (_special().i1e(x) - np.sign(x) * y)],
    "i1e": [
        lambda c, y, x: c * np.where(x == 0, 0.5, _special().i0e(x) - y * (np.sign(x) + 1 / x))
    ],
    "j0": [lambda c, y, x: -c * _special().j1(x)],
    "j1": [lambda c, y, x: c * np.where(x == 0, 0.5, _special().j0(x) - y / x)],
    "jv": [
        NotImplemented,
        lambda c, y, v, x: c * 0.5 * (_special().jv(v - 1, x) - _special().jv(v + 1, x)),
    ],
    "iv": [
        NotImplemented,
        lambda c, y, v, x: c * 0.5 * (_special().iv(v - 1, x) + _special().iv(v + 1, x)),
    ],
    "kv": [
        NotImplemented,
        lambda c, y, v, x: c * -0.5 * (_special().kv(v - 1, x) + _special().kv(v + 1, x)),
    ],
    "exp1": [lambda c, y, x: -c * np.exp(-x) / x],
    "expi": [lambda c, y, x: c * np.exp(x) / x],
}

RULES = _LINEAR | _NONLINEAR


def _part(name: str, z: Traced, like: Traced) -> Traced:
    return Traced(ops.apply(name, z.value, result=like.dtype))


def _psi_gap(a: Any, b: Any) -> Any:
    return _special().psi(a) - _special().psi(a + b)


def _gamma_density(a: Any, x: Any) -> Any:
    return np.exp((a - 1) * np.log(x) - x - _special().gammaln(a))


def unless_zero(cotangent: Value, part: Value) -> Value:
    """`part`, but zero wherever the cotangent is, so that no NaN leaks from an unselected side.

    To a further derivative it is just `part`, whose slope at a zero cotangent is not zero.
    """
    if isinstance(cotangent, Constant) and cotangent.data.all():
        return part
    return ops.apply("unless_zero", cotangent, part)


def pull_back(
    name: str, position: int, inputs: Sequence[Value], result: Value, cotangent: Value
) -> Value | None:
    """The cotangent of one operand, or None if it is zero."""
    rule = RULES[name][position]
    values = (cotangent, result, *inputs)
    part = rule and rule(*(Traced(x, Kind.ARRAY if x.shape else Kind.SCALAR) for x in values))
    if part is None:
        return None
    value = ops.cast(part.value, inputs[position].dtype)
    is_scaling = name in ("multiply", "divide") and _is_regular(inputs[1 - position])
    is_linear = name in _LINEAR or (is_scaling and (name, position) != ("divide", 1))
    return value if is_linear else unless_zero(cotangent, value)


def _is_regular(x: Value) -> bool:
    return isinstance(x, Constant) and bool(np.isfinite(x.data).all() and x.data.all())
