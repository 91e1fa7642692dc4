"""Python's own numbers: the built-ins, `math` and `cmath`."""

import cmath
import math

import numpy as np

from numstage.library.operands import DTYPES

from .cases import Case, vector


def each(covers, function, *makers, ulps=8, **options):
    """A case that applies `function` to the Python numbers in some vectors, in a loop."""

    def loop(*vectors):
        def result(i):
            return function(*[x[i].item() for x in vectors])

        # The array hides the results' types, so the first is also given as it is.
        return result(0), np.array([result(i) for i in range(len(vectors[0]))])

    def arguments(n):
        return tuple(make(n, seed) for seed, make in enumerate(makers))

    return Case(covers, loop, arguments, ulps, largest=1000, **options)


def reals(n, seed):
    return 10 * vector(n, seed=seed)


def fractions(n, seed):
    return np.tanh(abs(vector(n, seed=seed)))


def near_ties(n, seed):
    return (vector(n, int, seed) * 10 + 5) / 1000


def small(n, seed):
    return abs(vector(n, int, seed)) % 20


def large(n, seed):
    return np.random.default_rng(seed).integers(1, 2**63 - 1, n)


def complexes(n, seed):
    return vector(n, complex, seed)


def unbounded(n, seed):
    parts = np.random.default_rng(seed).choice([0.0, -0.0, 2.5, -np.inf, np.inf, np.nan], 2 * n)
    return parts.view(complex)


def functions(module, names, *makers, **options):
    return [each(f, f, *makers, **options) for f in (getattr(module, x) for x in names.split())]


CASES = [
    *(each(f, f, reals) for f in (bool, int, float, complex, abs, round)),
    *(each(dtype.type, dtype.type, small) for dtype in sorted(DTYPES, key=str)),
    Case([len, np.ndarray.item], lambda x: (len(x), x[:1].item()), lambda n: (vector(n),)),
    each(divmod, divmod, reals, reals, ulps=0),
    each(pow, pow, fractions, reals),
    each(pow, pow, large, large, large),
    each(pow, pow, complexes, complexes, ulps=64),
    each(pow, lambda z, w, k: (z * w, z / w, z**k, z**-3), complexes, complexes, small, ulps=0),
    each(round, lambda x: (round(x, 2), round(x * 1000, -1)), near_ties, ulps=0, is_smooth=False),
    each(round, lambda k: (round(k * 5, -1), round(k, 1)), small),
    each([int.bit_length, int.bit_count], lambda k: (k.bit_length(), (-k).bit_count()), large),
    each(
        [float.is_integer, np.float64.is_integer, np.float32.is_integer],
        lambda k: (
            (k / 2).is_integer(),
            np.float64(k / 3).is_integer(),
            np.float32(k).is_integer(),
        ),
        small,
    ),
    *functions(math, "trunc floor ceil fabs isnan isinf isfinite modf frexp ulp", reals, ulps=0),
    *functions(math, "cbrt exp exp2 expm1 sin cos tan sinh cosh tanh atan asinh", reals),
    *functions(math, "erf erfc degrees radians", reals),
    *functions(math, "sqrt log log2 log10 log1p asin acos atanh", fractions),
    *functions(math, "sqrt log asin acosh", reals, raises=ValueError),
    *functions(math, "fmod remainder copysign nextafter", reals, reals, ulps=0),
    *functions(math, "atan2 hypot", reals, reals),
    *functions(math, "pow log", fractions, fractions),
    *functions(math, "gamma", reals, ulps=16),
    *functions(math, "gamma lgamma", small, raises=ValueError),
    *functions(math, "gcd lcm comb", small, small),
    *functions(math, "factorial", small),
    *functions(math, "isqrt", large),
    each(math.perm, math.perm, small, small),
    each(math.lgamma, lambda x: 10 + math.lgamma(x), reals, ulps=1024, is_smooth=False),
    each(math.lgamma, lambda x: math.lgamma(3 + x), fractions, ulps=16),
    each(math.acosh, lambda x: math.acosh(1 + abs(x)), reals),
    each(math.exp, lambda x: math.exp(100 * x), reals, raises=OverflowError),
    each(math.ldexp, math.ldexp, reals, small, ulps=0),
    each(math.dist, lambda x, y: math.dist((x, 1), (2, y)), reals, reals),
    each(math.isclose, lambda x, y: math.isclose(x, y, rel_tol=0.5), reals, reals),
    *functions(
        cmath, "sqrt exp log log10 sin cos tan sinh cosh tanh phase polar", complexes, ulps=16
    ),
    *functions(cmath, "asin acos atan asinh acosh atanh", complexes, ulps=16),
    *functions(cmath, "isnan isinf isfinite sqrt asin acos", unbounded, is_smooth=False),
    *functions(cmath, "exp log", unbounded, raises=ValueError),
    each(cmath.rect, cmath.rect, reals, reals),
    each(cmath.isclose, lambda z, w: cmath.isclose(z, w, abs_tol=1), complexes, complexes),
]
