"""Sums, extremes, running totals, averages and quantiles."""

import numpy as np

from .cases import Case, cube, gappy, matrix, side, square, vector


def holes(n):
    return 0.5 + gappy((side(n), side(n) + 1))


def over_axes(function, make=matrix):
    yield Case(function, lambda x: function(x), lambda n: (make(n),))
    yield Case(function, lambda x: function(x, axis=0), lambda n: (make(n),))
    yield Case(function, lambda x: function(x, 1), lambda n: (make(n),))


def in_other_dtypes(function):
    def arguments(n):
        return cube(n, "f")[:, ::-1], cube(n, "b").T, cube(n, "L")

    axis = -1 if "arg" in function.__name__ else (0, 2)
    return Case(
        function,
        lambda *each: [function(x, axis, keepdims=True) for x in each],
        arguments,
        largest=0,
    )


def of_nothing(function, raises=None):
    return Case(
        function, lambda x: function(x[:0], 0), lambda n: (matrix(n),), raises=raises, largest=0
    )


def method(name):
    function = getattr(np.ndarray, name)
    return Case(function, lambda x: getattr(x, name)(-1), lambda n: (matrix(n),))


TOTALS = (np.sum, np.prod, np.any, np.all, np.count_nonzero, np.mean, np.var, np.std, np.median)
EXTREMES = (np.max, np.min, np.amax, np.amin, np.ptp, np.argmax, np.argmin)
NAN_TOTALS = (np.nansum, np.nanprod, np.nanmean, np.nanvar, np.nanstd, np.nanmedian)
NAN_EXTREMES = (np.nanmax, np.nanmin, np.nanargmax, np.nanargmin)
METHODS = "sum prod any all mean var std max min argmax argmin cumsum cumprod"

CASES = [
    *(
        case
        for f in (*TOTALS, *EXTREMES, np.average, np.cumsum, np.cumprod)
        for case in over_axes(f)
    ),
    *(
        case
        for f in (*NAN_TOTALS, *NAN_EXTREMES, np.nancumsum, np.nancumprod)
        for case in over_axes(f, holes)
    ),
    *map(in_other_dtypes, (*TOTALS, *EXTREMES)),
    *map(of_nothing, (*TOTALS, *NAN_TOTALS, np.cumsum)),
    *(of_nothing(f, ValueError) for f in (*EXTREMES, *NAN_EXTREMES)),
    *map(method, METHODS.split()),
    Case(np.sum, lambda x: x.sum(1, np.float32, initial=2, where=x > 0), lambda n: (matrix(n),)),
    Case(np.sum, lambda k, y: k.sum(0, out=y), lambda n: (square(n, int), vector(side(n)))),
    Case(np.max, lambda x: x.max(0, initial=-1, where=x < 0), lambda n: (matrix(n),)),
    Case(np.mean, lambda x: x.mean(0, where=x > 0), lambda n: (matrix(n),)),
    Case(np.var, lambda z: z.var(1, ddof=1), lambda n: (matrix(n, complex),)),
    Case(np.std, lambda x: np.std(x, 0, correction=1, mean=x[:1]), lambda n: (matrix(n),)),
    Case(np.cumsum, lambda x: np.cumsum(x[::-1], out=x), lambda n: (vector(n),), ulps=0),
    Case(
        np.nanargmax, lambda x: np.nanargmax(x * np.nan), lambda n: (vector(n),), raises=ValueError
    ),
    Case(
        np.cumulative_sum,
        lambda x: np.cumulative_sum(x, include_initial=True),
        lambda n: (vector(n),),
    ),
    Case(np.cumulative_prod, lambda x: np.cumulative_prod(x, axis=1), lambda n: (matrix(n),)),
    Case(np.average, lambda x: np.average(x, 1, abs(x[0]), returned=True), lambda n: (matrix(n),)),
    Case(
        np.average,
        lambda x: np.average(x, weights=0 * x),
        lambda n: (vector(n),),
        raises=ZeroDivisionError,
    ),
    Case(np.trapezoid, lambda y, x: np.trapezoid(y, x), lambda n: (vector(n), np.arange(n))),
    Case(np.cov, lambda x: np.cov(x, rowvar=False), lambda n: (matrix(n),)),
    Case(
        np.cov,
        lambda x, k: (np.cov(x), np.cov(x, k, bias=True)),
        lambda n: (vector(n), vector(n, int)),
    ),
    Case(np.corrcoef, lambda x: np.corrcoef(x), lambda n: (matrix(n),)),
    Case(np.median, lambda x: (np.median(x, 0), np.median(x[x > 9])), lambda n: (holes(n),)),
    Case(np.quantile, lambda x: np.quantile(x, 0.3), lambda n: (vector(n, "f"),), ulps=0),
    Case(np.quantile, lambda x: np.quantile(x, 1.5), lambda n: (vector(n),), raises=ValueError),
    Case(
        np.quantile,
        lambda k: [
            np.quantile(k, 0.33, method=m) for m in ("lower", "higher", "nearest", "midpoint")
        ],
        lambda n: (vector(n, int),),
    ),
    Case(
        np.percentile,
        lambda x: np.percentile(x, [0, 30, 100], 0, keepdims=True),
        lambda n: (matrix(n),),
        ulps=0,
    ),
    Case(np.nanquantile, lambda x: np.nanquantile(x, [0.1, 0.9], 1), lambda n: (holes(n),)),
    Case(np.nanpercentile, lambda x: np.nanpercentile(x, 40), lambda n: (holes(n),)),
]
