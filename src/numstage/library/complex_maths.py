"""The `cmath` module.

Finite arguments go to NumPy's functions. For the rest, Python has tables of results and errors that
differ from C's here and there, so those are read from Python itself when a call is staged.
"""

from __future__ import annotations

import cmath
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import ops
from ..graph import BOOL, INT, Value, constant
from .builtins import COMPLEX, as_scalar
from .folds import load
from .maths import as_float, is_close, out_of_range, outside_domain
from .numbers import python, select
from .operands import condition, size
from .registry import implements
from .traced import FUNCTIONS, Kind, Traced

# One float of each class that Python's tables tell apart.
_CLASSES = (0.0, 0.5, math.inf, -0.0, -0.5, -math.inf, math.nan)


def _as_complex(z: Any) -> Any:
    return Traced(ops.cast(as_scalar(z, "biufc"), COMPLEX), Kind.SCALAR)


def _class_of(x: Any) -> Any:
    magnitude = (x != 0).astype(INT) + np.isinf(x)
    return select(condition(np.isnan(x)), 6, magnitude + 3 * np.signbit(x))


def _with_special_values(
    original: Callable[[float, float], complex], x: Any, y: Any, usual: Value
) -> Traced:
    """`original(x, y)`, given what it is for finite numbers."""
    shape = (len(_CLASSES),) * 2
    values, fails = np.zeros(shape, COMPLEX), np.zeros(shape, BOOL)
    for row, column in np.ndindex(shape):
        try:
            values[row, column] = original(_CLASSES[row], _CLASSES[column])
        except ValueError:
            fails[row, column] = True

    def look_up() -> list[Value]:
        place = size(_class_of(x)), size(_class_of(y))
        outside_domain(condition(Traced(load(constant(fails), *place), Kind.SCALAR)))
        # An infinity at an ordinary angle takes its signs from that angle.
        is_turned = np.isinf(x * y) & (np.isfinite(x) | np.isfinite(y))
        return [ops.apply("where", is_turned.value, usual, load(constant(values), *place))]

    is_finite = condition(np.isfinite(x) & np.isfinite(y))
    return python(ops.cond(is_finite, lambda: [usual], look_up)[0])


def _function(original: Callable[[complex], complex], ufunc: np.ufunc, z: Any, /) -> Traced:
    z = _as_complex(z)
    result = ufunc(z)
    complain = outside_domain if ufunc in _WITH_POLES else out_of_range
    complain(condition(np.isinf(result) & np.isfinite(z)))
    return _with_special_values(lambda x, y: original(complex(x, y)), z.real, z.imag, result.value)


def _predicate(ufunc: np.ufunc, z: Any, /) -> Traced:
    return python(ufunc(_as_complex(z)).value)


_WITH_POLES = (np.log, np.log10, np.arctan, np.arctanh)
_CIRCULAR = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_NUMPY_NAMES = {name: name for name in ("sqrt", "exp", "log", "log10", *_CIRCULAR)}
for _name, _ufunc in (_NUMPY_NAMES | {f"a{name}": f"arc{name}" for name in _CIRCULAR}).items():
    _original = getattr(cmath, _name)
    FUNCTIONS[_original] = functools.partial(_function, _original, getattr(np, _ufunc))
for _name in ("isnan", "isinf", "isfinite"):
    FUNCTIONS[getattr(cmath, _name)] = functools.partial(_predicate, getattr(np, _name))
implements(cmath.isclose)(functools.partial(is_close, _as_complex))


@implements(cmath.phase)
def phase(z: Any, /) -> Traced:
    z = _as_complex(z)
    return python(np.arctan2(z.imag, z.real).value)


@implements(cmath.polar)
def polar(z: Any, /) -> tuple[Any, Traced]:
    return abs(python(_as_complex(z).value)), phase(z)


@implements(cmath.rect)
def rect(r: Any, phi: Any, /) -> Traced:
    r, phi = as_float(r), as_float(phi)
    parts = (r * np.cos(phi)).value, (r * np.sin(phi)).value
    return _with_special_values(cmath.rect, r, phi, ops.apply("complex", *parts, result=COMPLEX))
