"""The error function and its complement: a series near zero, and an exponential beyond."""

from __future__ import annotations

from ..llvm import F32, F64, Reg, where
from .coefficients import ERF, ERF_TAIL, ERFC
from .exponential import Exponential, precise_exp
from .floats import at_most, copysign, exact_product, fabs, fma, polynomial
from .table import FLOATS, ufunc

_ERF_IS_ONE = {F32: 4.0, F64: 6.0}
_ERFC_IS_ZERO = {F32: 10.25, F64: 28.0}


def _erf_near_zero(x: Reg) -> Reg:
    return fma(x, polynomial(ERF, x * x), x)


@ufunc(FLOATS)
def erf(x: Reg) -> Reg:
    size = at_most(fabs(x), _ERF_IS_ONE[x.dtype])
    tail = Exponential.of(polynomial(ERF_TAIL, size - 1.0)).minus_one()
    return where(size < 1, _erf_near_zero(x), copysign(tail, x))


@ufunc(FLOATS)
def erfc(x: Reg) -> Reg:
    size = at_most(fabs(x), _ERFC_IS_ZERO[x.dtype])
    excess = polynomial(ERFC, (size - 3.0) / (size + 3.0))
    # (1 + excess) / (1 + 2 size), refined once so that neither sum's rounding counts.
    inverse = 1.0 / fma(size, 2.0, 1.0)
    ratio = fma(excess, inverse, inverse)
    ratio = fma(fma(ratio, size * -2.0, 1.0) - ratio + excess, inverse, ratio)
    tail = precise_exp(*exact_product(-size, size)) * ratio
    return where(size < 0.5, 1.0 - _erf_near_zero(x), where(x < 0, 2.0 - tail, tail))
