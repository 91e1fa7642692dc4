"""`scipy.special`"""

import numpy as np
from scipy import special

from .cases import Case, awkward, matrix, side, vector

UNARY = "erf erfc ndtr expit log_expit logit entr gammaln sici"


def unary(ufunc):
    yield Case(ufunc, lambda x: ufunc(x), lambda n: (awkward(n),))
    yield Case(
        ufunc,
        lambda x, k: (ufunc(x), ufunc(k)),
        lambda n: (awkward(n, "f"), vector(n, int)),
        largest=0,
    )


def binary(ufunc):
    return Case(ufunc, lambda x, y: ufunc(x, y), lambda n: (awkward(n), awkward(n)[::-1]))


def over_rows(function):
    yield Case(function, lambda x: function(x, axis=1), lambda n: (matrix(n),))
    yield Case(
        function,
        lambda x, k: (function(x, axis=0), function(k)),
        lambda n: (awkward((side(n), 23)), matrix(n, int)),
        largest=0,
    )


CASES = [
    *(case for name in UNARY.split() for case in unary(getattr(special, name))),
    *map(binary, (special.xlogy, special.xlog1py, special.rel_entr)),
    *(
        case
        for function in (special.logsumexp, special.softmax, special.log_softmax)
        for case in over_rows(function)
    ),
    Case(special.erf, lambda z: special.erf(z), lambda n: (vector(n, complex),)),
    Case(
        special.logsumexp,
        lambda x: special.logsumexp(x, keepdims=True),
        lambda n: (np.r_[0.0, vector(n) - 60],),
    ),
]
