"""Express the compiled loops of NumPy and SciPy by the few routines that a target has.

    w = foreign eigvalsh_up (a)      =>      w = call eigvalsh (where(upper, a, a.T))

The definitions are written in NumPy, over the library, as the rules for derivatives are.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from .. import ops
from ..graph import Editor, Graph, Node, Param, Shape, Type, Value, emit, sizes
from ..library import Traced, condition, number
from ..library.operands import FLOAT
from ..rewrite.aliasing import root


class Call(ops.Control):
    """`target.routines[routine](*inputs, *options)`

    fft, ifft, rfft, irfft    take a length, and scale as `np.fft` does unless told otherwise
    solve, inv, cholesky      give NaNs or infinities where NumPy raises
    det, slogdet, eigvalsh, svdvals
    qr, any_svd               take whether to complete the basis. `any_svd` may choose its signs.
    svd, eigh, eig, eigvals   must choose signs and order as NumPy does, so a target may lack them
    """

    routine: str
    inputs: tuple[Value, ...]
    options: Shape


def fit_routines(graph: Graph) -> None:
    graph.facts.example = {}  # The library must not guess.
    _Fitter(graph).run()


class _Fitter(Editor):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.factored: dict[Value, tuple[Traced, Traced]] = {}  # a matrix and its Q, by its R

    def visit(self, node: Node) -> None:
        if isinstance(node, ops.Foreign) and (results := self._define(node)):
            self.replace(node, [ops.cast(x.value, y.dtype) for x, y in zip(results, node.given)])
        else:
            self.keep(node)

    def _define(self, node: ops.Foreign) -> Sequence[Traced] | None:
        name, types = node.ufunc.__name__, [x.type for x in node.given]
        if not node.ufunc.signature:
            return _special(node)
        a: Any = Traced(node.inputs[0])
        others: list[Any] = list(map(Traced, node.inputs[1:]))
        match name.split("_"):
            case ["fft" | "ifft" | "rfft" | "irfft" as routine, *parity]:
                return [_transform(routine, a, others[0], types[0], "odd" in parity)]
            case ["solve" | "inv"]:
                return _unless_singular(node, [a, *others], _call(name, [a, *others], types))
            case ["solve1"]:
                b = others[0][..., None]
                (x,) = _unless_singular(node, [a, b], _call("solve", [a, b], [b.value.type]))
                return [x[..., 0]]
            case ["cholesky", triangle]:
                a = _hermitian(a, triangle)
                (lower,) = _unless_singular(node, [a], _call("cholesky", [a], types))
                return [lower if triangle == "lo" else _adjoint(lower)]
            case ["eigvalsh", triangle]:
                return _call("eigvalsh", [_hermitian(a, triangle)], types)
            case ["eigh", triangle]:
                return _call("eigh", [_hermitian(a, triangle)], types, triangle == "lo")
            case ["det" | "slogdet" | "eig" | "eigvals"]:
                return _call(name, [a], types)
            case ["svd"]:
                return _call("svdvals", [_without_nan(a)], types)
            case ["svd", size]:
                name = "any_svd" if node.signs_cancel else "svd"
                return _call(name, [_without_nan(a)], types, size == "f")
            case ["lstsq"]:
                return _least_squares(_without_nan(a), *others)
            case ["qr", "r", "raw"]:
                # Only the next case uses the scales, or what lies below the diagonal.
                basis = Type(a.dtype, (*a.sizes[:-1], types[0].shape[-1]))
                q, r = _call("qr", [a], [basis, types[1]], False)
                self.factored[r.value] = a, q
                return [Traced(emit(ops.Undefined(types[0]))), r]
            case ["qr", size] if root(a.value) in self.factored:
                a, q = self.factored[root(a.value)]
                is_reduced = size == "reduced"
                return [q] if is_reduced else _call("qr", [a], [types[0], a.value.type], True)[:1]
        return None


def _call(routine: str, inputs: Sequence[Traced], types: Sequence[Type], *options: Any) -> Any:
    values, given = tuple(x.value for x in inputs), list(map(Param, types))
    return list(map(Traced, emit(Call(routine, values, options, given=given)).given))


def _special(node: ops.Foreign) -> list[Traced] | None:
    """A function of reals from `scipy.special` is a map. Some lose digits in single precision."""
    name, dtypes = node.ufunc.__name__, {x.dtype for x in (*node.inputs, *node.given)}
    is_scipys = getattr(sys.modules.get("scipy.special"), name, None) is node.ufunc
    if is_scipys and len(node.given) == len(dtypes) == 1 and dtypes.pop().kind == "f":
        return [Traced(ops.apply(name, *(ops.cast(x, FLOAT) for x in node.inputs)))]
    return None


def _transform(routine: str, x: Traced, scale: Any, result: Type, is_odd: bool) -> Any:
    count = result.shape[-1]
    points = 2 * (count - 1) + is_odd if routine == "rfft" else count
    (transformed,) = _call(routine, [x], [result], points)
    # NumPy's loops divide by nothing but their scale.
    return transformed * (scale * number(points) if routine[0] == "i" else scale)[..., None]


def _adjoint(a: Any) -> Any:
    return np.conjugate(a).mT


def _hermitian(a: Any, triangle: str) -> Any:
    """NumPy reads one triangle only, so the other must have no derivative."""
    place = Traced(emit(ops.Arange(a.sizes[-1])))
    is_read = place[:, None] >= place if triangle == "lo" else place[:, None] <= place
    return np.where(is_read, a, _adjoint(a))


def _are_finite(arrays: Sequence[Any]) -> Any:
    return functools.reduce(np.logical_and, (np.isfinite(x).all() for x in arrays))


def _unless_singular(node: ops.Foreign, operands: Sequence[Any], results: Any) -> Any:
    assert node.failure
    emit(ops.Check(condition(_are_finite(results) | ~_are_finite(operands)), node.failure))
    return results


def _without_nan(a: Any) -> Any:
    ops.check(1 - condition(np.isnan(a).any()), LinAlgError, "SVD did not converge")
    return a


def _least_squares(a: Any, b: Any, cutoff: Any) -> list[Any]:
    (m, n), least = a.sizes, sizes.minimum(*a.sizes)
    real = np.finfo(a.dtype).dtype
    types = [Type(a.dtype, (m, least)), Type(real, (least,)), Type(a.dtype, (least, n))]
    u, s, vh = _call("any_svd", [a], types, False)
    cutoff = np.where((cutoff > 0) & (cutoff < 1), cutoff, np.finfo(real).epsneg)  # as in LAPACK
    is_kept = s > cutoff * s.max(initial=0)
    x = _adjoint(vh) @ (np.where(is_kept, 1 / s, 0)[:, None] * (_adjoint(u) @ b))
    return [x, (abs(b - a @ x) ** 2).sum(0), is_kept.sum(), s]
