"""Complex functions. Where NumPy has a formula of its own we use the same one, so that infinities
and NaN come out alike; where it calls the C library, so do we."""

from __future__ import annotations

import math
import operator

from ..llvm import U8, Reg, intrinsic, make_complex, where
from . import libm
from .casts import cast
from .exponential import Exponential
from .floats import copysign, fabs, format_of, isfinite, isinf, isnan, trunc
from .integers import square_and_multiply
from .reals import hypot
from .table import COMPLEXES, FLOATS, Function, apply, define, ufunc
from .trigonometry import Angle

define(FLOATS, complex=make_complex)
define(
    COMPLEXES,
    real=lambda z: z.real,
    imag=lambda z: z.imag,
    add=lambda a, b: make_complex(a.real + b.real, a.imag + b.imag),
    subtract=lambda a, b: make_complex(a.real - b.real, a.imag - b.imag),
    negative=lambda z: make_complex(-z.real, -z.imag),
    conjugate=lambda z: make_complex(z.real, -z.imag),
    rint=lambda z: make_complex(intrinsic("rint", z.real), intrinsic("rint", z.imag)),
    absolute=lambda z: hypot(z.real, z.imag),
    isinf=lambda z: isinf(z.real) | isinf(z.imag),
    isfinite=lambda z: isfinite(z.real) & isfinite(z.imag),
)


@ufunc(COMPLEXES, "isnan")
def _has_nan(z: Reg) -> Reg:
    return isnan(z.real) | isnan(z.imag)


def _scale(z: Reg, factor: float) -> Reg:
    return make_complex(z.real * factor, z.imag * factor)


# Arithmetic


@ufunc(COMPLEXES)
def multiply(a: Reg, b: Reg) -> Reg:
    p, q, r, s = a.real, a.imag, b.real, b.imag
    return make_complex(p * r - q * s, p * s + q * r)


def _slope(z: Reg) -> tuple[Reg, Reg, Reg]:
    """Smith's way to divide by z without squaring it: whether its real part is the larger, the
    smaller part over the larger, and |z|² over the larger."""
    x, y = z.real, z.imag
    flat = fabs(x) >= fabs(y)
    larger, smaller = where(flat, x, y), where(flat, y, x)
    ratio = smaller / larger
    return flat, ratio, larger + smaller * ratio


@ufunc(COMPLEXES)
def divide(a: Reg, b: Reg) -> Reg:
    x, y = a.real, a.imag
    flat, ratio, norm = _slope(b)
    scale = 1.0 / norm
    real = where(flat, x + y * ratio, x * ratio + y) * scale
    imag = where(flat, y - x * ratio, y * ratio - x) * scale
    return where(equal(b, b.like(0)), _scale(a, math.inf), make_complex(real, imag))


@ufunc(COMPLEXES)
def reciprocal(z: Reg) -> Reg:
    flat, ratio, norm = _slope(z)
    return make_complex(where(flat, 1.0, ratio) / norm, -where(flat, ratio, 1.0) / norm)


@ufunc(COMPLEXES)
def sign(z: Reg) -> Reg:
    x, y = z.real, z.imag
    size = hypot(x, y)
    result = where(size == 0, z.like(0), make_complex(x / size, y / size))
    result = where(isinf(x), make_complex(copysign(1.0, x), 0.0), result)
    result = where(isinf(y), make_complex(0.0, copysign(1.0, y)), result)
    return where(isinf(x) & isinf(y), z.like(complex(math.nan, math.nan)), result)


# Order is by real part and then by imaginary part. A NaN in either makes a number unordered.


@ufunc(COMPLEXES)
def equal(a: Reg, b: Reg) -> Reg:
    return (a.real == b.real) & (a.imag == b.imag)


def _precedes(a: Reg, b: Reg, on_a_tie: Function) -> Reg:
    p, q, r, s = a.real, a.imag, b.real, b.imag
    return ((p < r) & (q == q) & (s == s)) | ((p == r) & on_a_tie(q, s))


define(
    COMPLEXES,
    not_equal=lambda a, b: ~equal(a, b),
    less=lambda a, b: _precedes(a, b, operator.lt),
    less_equal=lambda a, b: _precedes(a, b, operator.le),
    greater=lambda a, b: _precedes(b, a, operator.lt),
    greater_equal=lambda a, b: _precedes(b, a, operator.le),
    maximum=lambda a, b: where(_has_nan(a) | _precedes(b, a, operator.le), a, b),
    minimum=lambda a, b: where(_has_nan(a) | _precedes(a, b, operator.le), a, b),
    fmax=lambda a, b: where(_has_nan(b) | _precedes(b, a, operator.le), a, b),
    fmin=lambda a, b: where(_has_nan(b) | _precedes(a, b, operator.le), a, b),
)


@ufunc(COMPLEXES)
def clip(z: Reg, low: Reg, high: Reg) -> Reg:
    """NumPy orders by real part here even if a bound's imaginary part is NaN."""
    for bound, inside in ((low, operator.gt), (high, operator.lt)):
        keep = where(z.real == bound.real, inside(z.imag, bound.imag), inside(z.real, bound.real))
        z = where(_has_nan(z) | keep, z, bound)
    return z


# Transcendental functions


def _from_libm(name: str) -> Function:
    return lambda z: libm.call("c" + name.replace("arc", "a"), z)


_INVERTIBLE = ["sin", "cos", "tan", "sinh", "cosh", "tanh"]
_IN_LIBM = ["sqrt", "log", *_INVERTIBLE, *(f"arc{name}" for name in _INVERTIBLE)]
define(COMPLEXES, **{name: _from_libm(name) for name in _IN_LIBM})
define(
    COMPLEXES,
    exp2=lambda z: apply("exp", _scale(z, math.log(2))),
    log2=lambda z: _scale(apply("log", z), math.log2(math.e)),
    log10=lambda z: _scale(apply("log", z), math.log10(math.e)),
)


@ufunc(COMPLEXES)
def exp(z: Reg) -> Reg:
    x, angle = z.real, Angle(z.imag)
    radius = Exponential.of(x).value()
    usual = make_complex(radius * angle.cos(), radius * angle.sin())
    moderate = fabs(x) < format_of(x).bias / 2
    return libm.patch(usual, ~moderate | angle.too_large, "cexp", z)


@ufunc(COMPLEXES)
def expm1(z: Reg) -> Reg:
    x, y = z.real, z.imag
    half_chord = apply("sin", y * 0.5)
    real = apply("expm1", x) * apply("cos", y) - 2.0 * half_chord * half_chord
    return make_complex(real, apply("exp", x) * apply("sin", y))


@ufunc(COMPLEXES)
def log1p(z: Reg) -> Reg:
    x, y = z.real + 1.0, z.imag
    return make_complex(apply("log", hypot(x, y)), apply("arctan2", y, x))


@ufunc(COMPLEXES[1:], "float_power")
@ufunc(COMPLEXES)
def power(a: Reg, b: Reg) -> Reg:
    """Small whole exponents multiply, which is exact more often than exp(b log a)."""
    n, one = b.real, a.like(1)
    small = (b.imag == 0) & (trunc(n) == n) & (fabs(n) < 100)
    product = square_and_multiply(a, cast(where(small, fabs(n), 0.0), U8))
    product = where(n < 0, divide(one, product), product)
    # The general loop starts from 1, and multiplying an infinity by that would give NaN.
    square = multiply(a, a)
    for exponent, direct in ((1, a), (2, square), (3, multiply(a, square))):
        product = where(n == exponent, direct, product)
    result = libm.patch(product, ~small, "cpow", a, b)
    of_zero = where(n > 0, a.like(0), a.like(complex(math.nan, math.nan)))
    return where(equal(b, b.like(0)), one, where(equal(a, a.like(0)), of_zero, result))
