"""Ufuncs, their methods and operators, and the other elementwise functions."""

import operator

import numpy as np

from numstage.library.traced import ARITHMETIC, COMPARISONS, UNARY
from numstage.library.ufuncs import UFUNCS

from .cases import Case, awkward, matrix, side, square, vector

DTYPES = [np.dtype(char) for char in "dfDFlihbLIHB?"]


def dtypes_of(ufunc):
    """Those that it has a loop for, the most usual first."""
    return [x for x in DTYPES if any(loop[0] == x.char for loop in ufunc.types)]


def operands(ufunc, dtype, n):
    first, second = vector(n, dtype), vector(n, "i" if ufunc is np.ldexp else dtype, seed=1)
    if second.dtype.kind == "f":
        second += np.sign(second)  # A tiny divisor would put a jump within any finite difference.
    is_exponent = ufunc is np.power and dtype.kind == "i"
    return (first, abs(second) if is_exponent else second)[: ufunc.nin]


def call(ufunc):
    dtype = dtypes_of(ufunc)[0]
    function = (lambda x: ufunc(x)) if ufunc.nin == 1 else (lambda x, y: ufunc(x, y))
    return Case(ufunc, function, lambda n: operands(ufunc, dtype, n))


def other_dtypes(ufunc):
    return Case(
        ufunc,
        lambda *each: [ufunc(*arguments) for arguments in each],
        lambda n: tuple(operands(ufunc, dtype, n) for dtype in dtypes_of(ufunc)[1:]),
        largest=0,
    )


def terms(ufunc, n):
    """What the ufunc can fold. Floats are near one, so that nothing explodes."""
    dtype = next(x for x in DTYPES if f"{x.char * 2}->{x.char}" in ufunc.types)
    return 1 + matrix(n) / n if dtype.kind == "f" else abs(matrix(n, dtype))


def methods(ufunc):
    dtype = dtypes_of(ufunc)[0]
    if ufunc.nin == 2:
        yield Case(
            ufunc.outer, lambda x, y: ufunc.outer(x, y), lambda n: operands(ufunc, dtype, side(n))
        )
    if ufunc.nout == 1:
        yield Case(
            ufunc.at,
            lambda places, x, *others: ufunc.at(x, places, *others),
            lambda n: (np.arange(n) // 2 - n // 4, *operands(ufunc, dtype, n)),
            ulps=1e5 if ufunc is np.tan else 64,
            is_smooth=ufunc is not np.tan,
        )
    if ufunc is np.ldexp:
        yield Case(
            [ufunc.reduce, ufunc.accumulate],
            lambda x: ufunc.reduce(x),
            lambda n: (vector(n),),
            raises=TypeError,
        )
    elif (ufunc.nin, ufunc.nout) == (2, 1):
        yield Case(
            ufunc.reduce,
            lambda x: (ufunc.reduce(x), ufunc.reduce(x, 1)),
            lambda n: (terms(ufunc, n),),
            is_smooth=ufunc is not np.logaddexp2,  # which has no rule for its reduction
        )
        yield Case(
            ufunc.accumulate,
            lambda x: (ufunc.accumulate(x), ufunc.accumulate(x, 1)),
            lambda n: (terms(ufunc, n),),
        )


def operator_case(name):
    function = getattr(operator, f"__{name}__")
    make = square if name.endswith("matmul") else vector
    dtype = float if name.endswith(("truediv", "matmul")) else int
    count = 1 if name in UNARY else 2
    return Case(
        function,
        lambda *operands: function(*operands),
        lambda n: (make(n, dtype), abs(make(n, dtype, 1)))[:count],
    )


def pair(n):
    return vector(n), vector(n, seed=1)


def exactly(covers, function, dtype=float):
    """A case that must match to the bit, on NaNs, infinities and zeros too."""
    return Case(covers, function, lambda n: (awkward(n, dtype),), ulps=0, is_smooth=False)


OPERATORS = (*ARITHMETIC, *(f"i{name}" for name in ARITHMETIC), *COMPARISONS, *UNARY)

CASES = [
    *map(call, UFUNCS),
    *map(other_dtypes, UFUNCS),
    *(case for ufunc in UFUNCS for case in methods(ufunc)),
    *map(operator_case, OPERATORS),
    Case(np.add, lambda x, y: np.add(x, 1, out=y, where=x > 0), pair),
    Case(
        np.add,
        lambda x, y: np.add(x[:-1], y[1:], out=x[1:], dtype=np.float32),
        pair,
        is_smooth=False,
    ),
    Case(np.add, lambda k: np.add(k, 0.5, out=k), lambda n: (vector(n, int),), raises=TypeError),
    Case(np.add, lambda k: k + 300, lambda n: (vector(n, np.uint8),), raises=OverflowError),
    Case(np.power, lambda k: np.power(k, k, out=k, where=k > 0), lambda n: (vector(n, int),)),
    Case(np.power, lambda k: k**k, lambda n: (vector(n, int),), raises=ValueError),
    exactly(np.power, lambda x: (x**0.5, x**-1, x**2, (x > 0) ** 2)),
    Case(np.divmod, lambda x, y: np.divmod(x, 2, out=(None, y)), pair),
    exactly(np.modf, lambda x: (np.modf(x), np.frexp(x))),
    Case(
        np.less,
        lambda k: (k < -1, k < 2**64, k == None),  # noqa: E711
        lambda n: (vector(n, np.uint8),),
        largest=0,
    ),
    Case(np.add.at, lambda x: np.add.at(x, (slice(1, None), [0, 0]), 1), lambda n: (matrix(n),)),
    Case(np.add.at, lambda x: np.add.at(x, [len(x)], 1), lambda n: (vector(n),), raises=IndexError),
    Case(
        operator.add,
        lambda x: (x[:2] + [3, x[0]], x[:2].clip([0, x[1]], None)),
        lambda n: (vector(n),),
        largest=0,
    ),
    Case(np.where, lambda x, y: np.where(x > 0, x, y), pair),
    Case(
        [np.real, np.imag, "real", "imag"],
        lambda z: np.real(z) * np.imag(z) + z.real * z.imag,
        lambda n: (vector(n, complex),),
    ),
    Case(
        [np.ndarray.conj, np.ndarray.conjugate],
        lambda z: (z.conj(), z.conjugate()),
        lambda n: (vector(n, complex),),
    ),
    Case(np.angle, lambda z: np.angle(z, deg=True), lambda n: (vector(n, complex),)),
    Case(np.sinc, lambda x: np.sinc(x), lambda n: (vector(n),)),
    Case(
        [np.isposinf, np.isneginf],
        lambda x: (np.isposinf(x), np.isneginf(x)),
        lambda n: (awkward(n),),
    ),
    exactly(np.nan_to_num, lambda x: np.nan_to_num(x, neginf=-3)),
    exactly(np.nan_to_num, lambda x: np.nan_to_num(x, copy=False), np.complex64),
    exactly(np.clip, lambda x: np.clip(x, 0, 1)),
    Case(np.ndarray.clip, lambda x, y: x.clip(y, y + 1, out=x), pair),
    Case(np.clip, lambda k: np.clip(k, -5, 300), lambda n: (vector(n, np.uint8),)),
    exactly([np.round, np.around], lambda x: np.round(x, 2)),
    Case(
        np.ndarray.round,
        lambda k, z: (k.round(-1), z.round(1)),
        lambda n: (vector(n, int), vector(n, complex)),
        ulps=0,
    ),
    Case(np.isclose, lambda x: np.isclose(x, x * 1.00001, equal_nan=True), lambda n: (awkward(n),)),
    Case(np.allclose, lambda x, y: (np.allclose(x, y), np.allclose(x, y, atol=9)), pair),
    Case(
        np.array_equal,
        lambda x, y: (np.array_equal(x, y, equal_nan=True), np.array_equal(x, y[1:])),
        lambda n: (awkward(n), awkward(n)),
    ),
]
