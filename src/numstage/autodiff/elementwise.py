"""The derivatives of elementwise functions, written in NumPy.

A function has a rule for each operand, in terms of its result `y` and its operands. None means
zero. Complex values follow JAX's convention: a holomorphic rule takes no conjugate.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import ops
from ..graph import Constant, Value
from ..library import Traced
from ..library.operands import as_dtype, computed, operand, promoted

Rule = Callable[..., Any]
_LN2, _LN10 = math.log(2), math.log(10)


def _larger_share(c: Any, x: Any, other: Any, y: Any) -> Any:
    """The operand that was chosen gets it all, and a tie is split."""
    return np.where(x == y, np.where(other == y, c * 0.5, c), 0)


def _power_by_base(y: Any, x: Any, n: Any) -> Any:
    return n * x ** np.where(n == 0, 1, n - 1)


def _special() -> Any:
    return sys.modules["scipy.special"]


def _absolute(y: Any, x: Any) -> Any:
    return np.sign(x) if x.dtype.kind == "f" else np.conj(x) / np.where(y == 0, 1, y)


def _sign(c: Any, y: Any, x: Any) -> Any:
    return None if x.dtype.kind == "f" else np.where(x == 0, 0, 1j * np.imag(c * y) / x)


def _cast(c: Any, y: Any, x: Any) -> Any:
    return Traced(ops.cast(c.value, x.dtype))


# These take the cotangent too, and give that of their operand.
_COTANGENTS: dict[str, Sequence[Rule | None]] = {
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
    "sign": [_sign],
    "scale": [lambda c, y, a, b: scale(c, b), lambda c, y, a, b: scale(c, a, "scale_both")],
    "scale_both": [
        lambda c, y, a, b: scale(c, b, "scale_both"),
        lambda c, y, a, b: scale(c, a, "scale_both"),
    ],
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

# The others give the slope, by which the cotangent is scaled.
_SLOPES: dict[str, Sequence[Rule | None]] = {
    "multiply": [lambda y, a, b: b, lambda y, a, b: a],
    "divide": [lambda y, a, b: 1 / b, lambda y, a, b: -(1 / b) * y],
    "fma": [lambda y, a, b, z: b, lambda y, a, b, z: a, lambda y, a, b, z: 1],
    "square": [lambda y, x: x + x],
    "reciprocal": [lambda y, x: -y * y],
    "sqrt": [lambda y, x: 1 / (y + y)],
    "cbrt": [lambda y, x: 1 / (3 * y * y)],
    **dict.fromkeys(
        ("power", "float_power"),
        (_power_by_base, lambda y, x, n: y * np.log(np.where(x == 0, 1, x))),
    ),
    **dict.fromkeys(("absolute", "fabs"), (_absolute,)),
    "copysign": [lambda y, a, b: np.sign(a) * np.sign(y), None],
    "remainder": [lambda y, a, b: 1, lambda y, a, b: -(a // b)],
    "fmod": [lambda y, a, b: 1, lambda y, a, b: -np.rint((a - y) / b)],
    "ldexp": [lambda y, x, n: np.ldexp(np.ones_like(y), n), None],
    "frexp_mantissa": [lambda y, x: np.ldexp(np.ones_like(y), -np.frexp(x)[1])],
    "exp": [lambda y, x: y],
    "exp2": [lambda y, x: y * _LN2],
    "expm1": [lambda y, x: np.exp(x)],
    "log": [lambda y, x: 1 / x],
    "log2": [lambda y, x: 1 / (x * _LN2)],
    "log10": [lambda y, x: 1 / (x * _LN10)],
    "log1p": [lambda y, x: 1 / (1 + x)],
    "logaddexp": [
        lambda y, a, b: 1 / (1 + np.exp(b - a)),
        lambda y, a, b: 1 / (1 + np.exp(a - b)),
    ],
    "logaddexp2": [
        lambda y, a, b: 1 / (1 + np.exp2(b - a)),
        lambda y, a, b: 1 / (1 + np.exp2(a - b)),
    ],
    "sin": [lambda y, x: np.cos(x)],
    "cos": [lambda y, x: -np.sin(x)],
    "tan": [lambda y, x: 1 + y * y],
    "arcsin": [lambda y, x: 1 / np.sqrt((1 - x) * (1 + x))],
    "arccos": [lambda y, x: -1 / np.sqrt((1 - x) * (1 + x))],
    "arctan": [lambda y, x: 1 / (1 + x * x)],
    "arctan2": [
        lambda y, a, b: b / (a * a + b * b),
        lambda y, a, b: -a / (a * a + b * b),
    ],
    "hypot": [
        lambda y, a, b: a / np.where(y == 0, 1, y),
        lambda y, a, b: b / np.where(y == 0, 1, y),
    ],
    "sinh": [lambda y, x: np.cosh(x)],
    "cosh": [lambda y, x: np.sinh(x)],
    "tanh": [lambda y, x: 1 - y * y],
    "arcsinh": [lambda y, x: 1 / np.sqrt(x * x + 1)],
    "arccosh": [lambda y, x: 1 / (np.sqrt(x - 1) * np.sqrt(x + 1))],
    "arctanh": [lambda y, x: 1 / ((1 - x) * (1 + x))],
    # scipy.special, by the names of its ufuncs
    "erf": [lambda y, x: np.exp(-x * x) * (2 / math.sqrt(math.pi))],
    "erfc": [lambda y, x: np.exp(-x * x) * (-2 / math.sqrt(math.pi))],
    "erfcx": [lambda y, x: 2 * x * y - 2 / math.sqrt(math.pi)],
    "erfinv": [lambda y, x: np.exp(y * y) * (math.sqrt(math.pi) / 2)],
    "erfcinv": [lambda y, x: np.exp(y * y) * (-math.sqrt(math.pi) / 2)],
    "ndtr": [lambda y, x: np.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)],
    "log_ndtr": [lambda y, x: np.exp(-0.5 * x * x - y) / math.sqrt(2 * math.pi)],
    "ndtri": [lambda y, x: np.exp(0.5 * y * y) * math.sqrt(2 * math.pi)],
    "expit": [lambda y, x: y * (1 - y)],
    "logit": [lambda y, x: 1 / (x * (1 - x))],
    "log_expit": [lambda y, x: 1 / (1 + np.exp(x))],
    "xlogy": [lambda y, a, b: np.log(b), lambda y, a, b: np.where(a == 0, 0, a / b)],
    "xlog1py": [
        lambda y, a, b: np.log1p(b),
        lambda y, a, b: np.where(a == 0, 0, a / (1 + b)),
    ],
    "entr": [lambda y, x: -(np.log(x) + 1)],
    "rel_entr": [lambda y, a, b: np.log(a / b) + 1, lambda y, a, b: -a / b],
    "gamma": [lambda y, x: y * _special().psi(x)],
    "rgamma": [lambda y, x: -y * _special().psi(x)],
    **dict.fromkeys(("gammaln", "loggamma"), (lambda y, x: _special().psi(x),)),
    "psi": [lambda y, x: _special()._ufuncs._zeta(2.0, x)],
    "_zeta": [NotImplemented, lambda y, s, x: -s * _special()._ufuncs._zeta(s + 1, x)],
    "betaln": [lambda y, a, b: _psi_gap(a, b), lambda y, a, b: _psi_gap(b, a)],
    "beta": [lambda y, a, b: y * _psi_gap(a, b), lambda y, a, b: y * _psi_gap(b, a)],
    "gammainc": [NotImplemented, lambda y, a, x: _gamma_density(a, x)],
    "gammaincc": [NotImplemented, lambda y, a, x: -_gamma_density(a, x)],
    "i0": [lambda y, x: _special().i1(x)],
    "i1": [lambda y, x: np.where(x == 0, 0.5, _special().i0(x) - y / x)],
    "i0e": [lambda y, x: _special().i1e(x) - np.sign(x) * y],
    "i1e": [lambda y, x: np.where(x == 0, 0.5, _special().i0e(x) - y * (np.sign(x) + 1 / x))],
    "j0": [lambda y, x: -_special().j1(x)],
    "j1": [lambda y, x: np.where(x == 0, 0.5, _special().j0(x) - y / x)],
    "jv": [
        NotImplemented,
        lambda y, v, x: 0.5 * (_special().jv(v - 1, x) - _special().jv(v + 1, x)),
    ],
    "iv": [
        NotImplemented,
        lambda y, v, x: 0.5 * (_special().iv(v - 1, x) + _special().iv(v + 1, x)),
    ],
    "kv": [
        NotImplemented,
        lambda y, v, x: -0.5 * (_special().kv(v - 1, x) + _special().kv(v + 1, x)),
    ],
    "exp1": [lambda y, x: -np.exp(-x) / x],
    "expi": [lambda y, x: np.exp(x) / x],
}

RULES = _COTANGENTS | _SLOPES


def _part(name: str, z: Traced, like: Traced) -> Traced:
    return Traced(ops.apply(name, z.value, result=like.dtype))


def _psi_gap(a: Any, b: Any) -> Any:
    return _special().psi(a) - _special().psi(a + b)


def _gamma_density(a: Any, x: Any) -> Any:
    return np.exp((a - 1) * np.log(x) - x - _special().gammaln(a))


def scale(cotangent: Traced, slope: Any, function: str = "scale") -> Traced:
    """Their product, but zero wherever the cotangent is, so no NaN leaks from an unselected side.

    It is a function of its own because its slope by a zero cotangent is not zero. With
    `scale_both`, which its derivative needs, a zero on either side wins.
    """
    dtype = promoted(cotangent, operand(slope))
    a, b = as_dtype(cotangent, dtype), as_dtype(slope, dtype)
    is_plain = _is_regular(b) or (function == "scale" and _is_regular(a))
    return computed(ops.apply("multiply" if is_plain else function, a, b))


def pull_back(
    name: str, position: int, inputs: Sequence[Value], result: Value, cotangent: Value
) -> Value | None:
    """The cotangent of one operand, or None if it is zero."""
    rule = RULES[name][position]
    c, *known = (computed(x) for x in (cotangent, result, *inputs))
    if rule is None:
        return None
    part = rule(c, *known) if name in _COTANGENTS else scale(c, rule(*known))
    return None if part is None else ops.cast(part.value, inputs[position].dtype)


def _is_regular(x: Value) -> bool:
    return isinstance(x, Constant) and bool(np.isfinite(x.data).all() and x.data.all())
