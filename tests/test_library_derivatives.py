"""Every native function of floats has the derivative that finite differences give."""

import copy
import warnings

import numpy as np
import pytest
from differences import check_gradient
from library.cases import collect

SIZE = 48


def weighed(result):
    """One real number that depends on every finite float of a result, each in its own way."""
    if isinstance(result, tuple | list):
        total = 0.0
        for part in result:
            total = 0.5 * total + weighed(part)
        return total
    flat = np.asarray(result).flatten()
    if flat.dtype.kind not in "fc":
        return 0.0
    terms = np.where(np.isfinite(flat), flat, 0) * np.cos(np.arange(len(flat)))
    return np.sum(terms.real + 0.7 * terms.imag)


def in_double_precision(x):
    is_single = isinstance(x, np.ndarray | np.generic) and x.dtype.char in "fF"
    return x.astype(np.result_type(x.dtype, float)) if is_single else x


def prepared(case):
    args = tuple(map(in_double_precision, case.arguments(SIZE)))
    kinds = (float, complex, np.ndarray, np.generic)
    floats = [
        k for k, x in enumerate(args) if isinstance(x, kinds) and np.asarray(x).dtype.kind in "fc"
    ]
    return args, tuple(floats)


CASES = [case for case in collect() if not case.raises and prepared(case)[1]]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case_has_the_right_gradient(case):
    function, (args, argnums) = case.function, prepared(case)

    def loss(*args):
        result = function(*args)
        return weighed(result) + weighed([args[k] for k in argnums])

    with warnings.catch_warnings(action="ignore"):
        check_gradient(loss, *args, argnums=argnums)
