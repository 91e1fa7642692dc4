"""The derivatives of linear algebra and Fourier transforms, by the names of NumPy's routines.

A rule takes the operands, the results and the results' cotangents, and gives one cotangent for
each operand. One that is None is zero.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import NotDifferentiable
from ..library import condition
from ..library.creation import asarray, count_to
from ..library.matrices import eye
from ..library.operands import refuse_unless

Rule = Callable[[Any, Any, Any], list[Any]]
RULES: dict[str, Rule] = {}


def _rule(*names: str) -> Callable[[Rule], Rule]:
    """Register a rule in the textbooks' convention, whose cotangents are conjugates of ours."""

    def register(rule: Rule) -> Rule:
        def conjugated(operands: Any, results: Any, cotangents: Any) -> list[Any]:
            given = rule(operands, results, [c if c is None else c.conj() for c in cotangents])
            return [x if x is None else x.conj() for x in given]

        RULES.update(dict.fromkeys(names, conjugated))
        return rule

    return register


def _h(x: Any) -> Any:
    return x.mT.conj()


def _or_zeros(cotangent: Any, like: Any) -> Any:
    return np.zeros_like(like) if cotangent is None else cotangent


def _eye(like: Any) -> Any:
    return eye(like.shape[-1], dtype=bool)


@_rule("solve")
def _solve(operands: Any, results: Any, cotangents: Any) -> list[Any]:
    by_b = np.linalg.solve(_h(operands[0]), cotangents[0])
    return [-by_b @ _h(results[0]), by_b]


@_rule("solve1")
def _solve_for_a_vector(operands: Any, results: Any, cotangents: Any) -> list[Any]:
    by_b = np.linalg.solve(_h(operands[0]), cotangents[0][..., None])
    return [-by_b * results[0].conj()[..., None, :], by_b[..., 0]]


@_rule("inv")
def _inv(operands: Any, results: Any, cotangents: Any) -> list[Any]:
    return [-(_h(results[0]) @ cotangents[0] @ _h(results[0]))]


def _times_inverse(scale: Any, a: Any) -> list[Any]:
    return [asarray(scale)[..., None, None] * _h(np.linalg.inv(a))]


@_rule("det")
def _det(operands: Any, results: Any, cotangents: Any) -> list[Any]:
    return _times_inverse(cotangents[0] * results[0].conj(), operands[0])


@_rule("slogdet")
def _slogdet(operands: Any, results: Any, cotangents: Any) -> list[Any]:
    sign, (by_sign, by_log) = results[0], map(_or_zeros, cotangents, results)
    turn = 1j * (sign.conj() * by_sign).imag if sign.dtype.kind == "c" else 0
    return _times_inverse(by_log + turn, operands[0])


def _onto_triangle(gradient: Any, is_lower: bool) -> Any:
    """A routine for Hermitian matrices reads one triangle, which then stands for both."""
    both = gradient + _h(gradient)
    return np.where(_eye(both), both / 2, np.tril(both) if is_lower else np.triu(both))


def _cholesky(is_lower: bool, operands: Any, results: Any, cotangents: Any) -> list[Any]:
    factor, cotangent = (x[0] if is_lower else _h(x[0]) for x in (results, cotangents))
    inner = np.tril(_h(factor) @ np.tril(cotangent))
    inner = np.where(_eye(inner), inner / 2, inner)
    gradient = _h(np.linalg.solve(_h(factor), _h(np.linalg.solve(_h(factor), inner))))
    return [_onto_triangle(gradient, is_lower)]


def _over_gaps(x: Any, values: Any) -> Any:
    """x[i, j] / (values[j] - values[i]), where a zero stays zero even if two values are equal."""
    gaps = values[..., None, :] - values[..., :, None]
    return np.where(_eye(x) | ((gaps == 0) & (x == 0)), 0, x / gaps)


def _eigh(is_lower: bool, operands: Any, results: Any, cotangents: Any) -> list[Any]:
    values, vectors = (
        results if len(results) == 2 else np.linalg.eigh(operands[0], "L" if is_lower else "U")
    )
    scaled = vectors * _or_zeros(cotangents[0], values)[..., None, :]
    if len(results) == 2 and cotangents[1] is not None:
        turn = _h(vectors) @ cotangents[1]
        scaled = scaled + vectors @ _over_gaps((turn - _h(turn)) / 2, values)
    return [_onto_triangle(scaled @ _h(vectors), is_lower)]


for _suffix, _is_lower in (("lo", True), ("up", False)):
    _rule(f"cholesky_{_suffix}")(functools.partial(_cholesky, _is_lower))
    _rule(f"eigh_{_suffix}", f"eigvalsh_{_suffix}")(functools.partial(_eigh, _is_lower))


@_rule("eig", "eigvals")
def _eigenvalues(operands: Any, results: Any, cotangents: Any) -> list[Any]:
    if len(results) == 2 and cotangents[1] is not None:
        raise NotDifferentiable("the vectors of `eig` have no derivative here", "use `eigh`")
    vectors = (results if len(results) == 2 else np.linalg.eig(operands[0]))[1]
    return [np.linalg.solve(_h(vectors), cotangents[0][..., :, None] * _h(vectors))]


@_rule("svd")
def _singular_values(operands: Any, results: Any, cotangents: Any) -> list[Any]:
    u, _, vh = np.linalg.svd(operands[0], full_matrices=False)
    return [(u * cotangents[0][..., None, :]) @ vh]


def _refuse_unless_zero(cotangent: Any) -> None:
    refuse_unless(
        condition((cotangent == 0).all()),
        "the derivative runs through vectors that merely complete a basis, which have none",
        "ask for the reduced factors",
    )


@_rule("svd_s", "svd_f")
def _svd(operands: Any, results: Any, cotangents: Any) -> list[Any]:
    u, s, vh = results
    by_u, by_s, by_vh = map(_or_zeros, cotangents, results)
    k = s.shape[-1]
    for spare in (by_u[..., k:], by_vh[..., k:, :]):
        _refuse_unless_zero(spare)
    u, by_u, v, by_v = u[..., :k], by_u[..., :k], _h(vh[..., :k, :]), _h(by_vh[..., :k, :])
    gradient = u * by_s[..., None, :]
    if cotangents[0] is None and cotangents[2] is None:
        return [gradient @ _h(v)]
    row, column = s[..., None, :], s[..., :, None]
    left, right = _h(u) @ by_u, _h(v) @ by_v
    skew_left, skew_right = left - _h(left), right - _h(right)
    inner = _over_gaps(skew_left * row + column * skew_right, s * s)
    if u.dtype.kind == "c":
        inner = np.where(_eye(inner), skew_left / (2 * row), inner)
    gradient = gradient + u @ inner + (by_u - u @ left) / row
    return [gradient @ _h(v) + (u / row) @ _h(by_v - v @ right)]


@_rule("qr")
def _qr(operands: Any, results: Any, cotangents: Any) -> list[Any]:
    """For reduced factors. A wide matrix is a square one beside columns that only rotate."""
    (a,), (q, r), (by_q, by_r) = operands, results, map(_or_zeros, cotangents, results)
    k = q.shape[-1]
    by_q = by_q + a[..., k:] @ _h(by_r[..., k:])
    m = r[..., :k] @ _h(by_r[..., :k]) - _h(by_q) @ q
    hermitian = np.where(_eye(m), m.real, np.tril(m) + _h(np.tril(m)))
    square = _h(np.linalg.solve(r[..., :k], _h(by_q + q @ hermitian)))
    return [np.concatenate([square, q @ by_r[..., k:]], axis=-1)]


@_rule("lstsq")
def _lstsq(operands: Any, results: Any, cotangents: Any) -> list[Any]:
    (a, b, _), x, by_x = operands, results[0], _or_zeros(cotangents[0], results[0])
    inverse, residual = np.linalg.pinv(a), b - a @ x
    by_b = _h(inverse) @ by_x
    by_a = residual @ _h(inverse @ by_b) + _h(inverse) @ x @ _h(by_x - inverse @ a @ by_x)
    if cotangents[1] is not None:
        by_b = by_b + 2 * residual * cotangents[1][..., None, :]
    if cotangents[3] is not None:
        by_a = by_a + _singular_values([a], None, cotangents[3:])[0]
    return [by_a - by_b @ _h(x), by_b, None]


@_rule("matmul")
def _matmul(operands: Any, results: Any, cotangents: Any) -> list[Any]:
    return [cotangents[0] @ _h(operands[1]), _h(operands[0]) @ cotangents[0]]


def _fourier(transposed: Callable[[Any], Any]) -> Rule:
    """A transform cuts or pads its input, so its transpose pads or cuts."""

    def rule(operands: Any, results: Any, cotangents: Any) -> list[Any]:
        x, scale = operands
        whole = transposed(cotangents[0]) * asarray(scale)[..., None]
        last = count_to(x.sizes[-1])
        fitted = np.where(
            last < whole.shape[-1], whole[..., np.minimum(last, whole.shape[-1] - 1)], 0
        )
        return [fitted if x.dtype.kind == "c" else fitted.real, None]

    return rule


def _irfft_transposed(c: Any) -> Any:
    spectrum, n = asarray(np.fft.rfft(c)), c.shape[-1]
    k = count_to(spectrum.sizes[-1])
    return np.where((k == 0) | (2 * k == n), spectrum, 2 * spectrum).conj()


RULES["fft"] = _fourier(lambda c: np.fft.fft(c))
RULES["ifft"] = _fourier(lambda c: np.fft.ifft(c, norm="forward"))
RULES["rfft_n_even"] = _fourier(lambda c: np.fft.fft(c, 2 * c.shape[-1] - 2))
RULES["rfft_n_odd"] = _fourier(lambda c: np.fft.fft(c, 2 * c.shape[-1] - 1))
RULES["irfft"] = _fourier(_irfft_transposed)
