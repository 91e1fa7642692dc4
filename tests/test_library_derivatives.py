"""Every native function of floats has the derivative that finite differences give."""

import copy
import warnings

import numpy as np
import pytest
from scipy import special

from differences import check_gradient, check_higher_orders
from library.cases import array, collect
from numstage.autodiff.elementwise import RULES

SIZE = 400  # so that no axis of a matrix is compiled as a constant


def weighed(result):
    """One real number that depends on every finite float of a result, each in its own way."""
    if isinstance(result, tuple | list):
        total = 0.0
        for part in result:
            total = 0.5 * total + weighed(part)
        return total
    if not isinstance(result, np.ndarray | np.generic | float | complex):
        return 0.0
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


NOT_UNIQUE = {np.linalg.eig, np.linalg.svd}  # Their vectors are checked below, through invariants.
CASES = [
    case
    for case in collect()
    if case.is_smooth
    and not case.raises
    and NOT_UNIQUE.isdisjoint(case.covers)
    and prepared(case)[1]
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case_has_the_right_gradient(case):
    function, (args, argnums) = case.function, prepared(case)

    def loss(*args):
        result = function(*args)
        return weighed(result) + weighed([args[k] for k in argnums])

    with warnings.catch_warnings(action="ignore"):
        is_coarse = "float32" in repr(function(*copy.deepcopy(args)))
        check_gradient(loss, *args, argnums=argnums, step=1e-3 if is_coarse else 1e-6)


def invariants_of_svd(a):
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return (u * np.sin(s)) @ vh, np.abs(u), np.abs(vh)


def invariants_of_eigh(a):
    values, vectors = np.linalg.eigh(a[:3, :3], "U")
    return (vectors * np.exp(values)) @ vectors.T.conj()


def factors(a):
    gram = a[:3, :3] @ a[:3, :3].T.conj() + np.eye(3) + 0.1 * np.tril(a[:3, :3], -1)
    return np.linalg.cholesky(gram), np.linalg.inv(gram), np.linalg.solve(gram, a[0, :3])


@pytest.mark.parametrize("shape", [(3, 3), (5, 3), (3, 5)])
@pytest.mark.parametrize("function", [invariants_of_svd, invariants_of_eigh, factors, np.linalg.qr])
def test_factorisations_of_real_and_complex_matrices(function, shape):
    def loss(a):
        return weighed(function(a))

    check_gradient(loss, array(shape, complex))
    check_gradient(loss, array(shape))
    if shape == (5, 3):
        check_higher_orders(loss, array(shape))


@pytest.mark.parametrize(
    "name", sorted(RULES.keys() & (set(dir(np)) | set(dir(special))) - {"where"})
)
def test_every_elementwise_rule_and_its_own_derivative(name):
    function = (
        getattr(np, name)
        if isinstance(getattr(np, name, 0), np.ufunc)
        else getattr(special, name, None)
    )
    if function is None:
        function = getattr(np, name)
    count, shift = len(RULES[name]), float(name == "arccosh")
    before, after = (1.5,) * (RULES[name][0] is NotImplemented), (3,) * (name == "ldexp")

    def loss(x):
        operands = (x[0] + shift, x[1], x[1])[: count - len(before) - len(after)]
        return weighed(function(*before, *operands, *after))

    x = np.random.default_rng(0).uniform(0.1, 0.9, (2, 5))
    check_gradient(loss, x)
    check_higher_orders(loss, x)
