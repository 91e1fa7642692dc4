"""`scipy.special`"""

import numpy as np
from scipy import special

from .cases import Case, awkward, matrix, side, vector

ELEMENTWISE = "erf erfc ndtr expit log_expit logit entr xlogy xlog1py gammaln sici rel_entr"
WITHOUT_DERIVATIVE = (special.sici, special.rel_entr)


def elementwise(ufunc):
    def fractions(n):
        return tuple(special.expit(vector(n, seed=seed)) for seed in range(ufunc.nin))

    def edges(n):
        vectors = awkward(n), awkward(n, "f"), vector(n, int)
        return tuple((x, x[::-1])[: ufunc.nin] for x in vectors)

    yield Case(
        ufunc, lambda *args: ufunc(*args), fractions, is_smooth=ufunc not in WITHOUT_DERIVATIVE
    )
    yield Case(
        ufunc, lambda *each: [ufunc(*args) for args in each], edges, largest=0, is_smooth=False
    )


def over_rows(function):
    yield Case(function, lambda x: function(x, axis=1), lambda n: (matrix(n),))
    yield Case(
        function,
        lambda x, k: (function(x, axis=0), function(k)),
        lambda n: (awkward((side(n), 23)), matrix(n, int)),
        largest=0,
    )


CASES = [
    *(case for name in ELEMENTWISE.split() for case in elementwise(getattr(special, name))),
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
