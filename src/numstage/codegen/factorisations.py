"""Small linear systems, for which LAPACK spends longer on its call than on its arithmetic.

These are LAPACK's algorithms, with its choice of pivots. They give up on a matrix that is large,
nearly singular, far out of scale or not finite, and LAPACK takes that one. So every error and
every NaN is NumPy's own.

A row of known length is one vector, and any other is a loop. Each element meets the same
arithmetic either way, so variants agree.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from numpy.linalg import _umath_linalg as lapack

from .. import ops
from ..ops import SHORT_SIDE
from . import math
from .llvm import BOOL, F64, Code, Operand, Reg, intrinsic, where
from .math.floats import at_least, copysign, fabs, isfinite, sqrt

Length = int | Reg
# Each pivot keeps some share of its column's size. While the product of those shares is above
# this, no order of rounding could have made a pivot zero.
_LEAST_SHARE = 2.0**-36
_WIDEST_SCALE = 2.0**56  # Within it, a product of pivots neither overflows nor underflows.
_VECTOR = 4  # elements


class Matrix(NamedTuple):
    data: Reg
    rows: Length
    columns: Length
    row_stride: Length
    column_stride: Length

    @staticmethod
    def of(data: Reg, shape: Sequence[Length], strides: Sequence[Length]) -> Matrix:
        """A vector is one column, and a scalar one element."""
        (rows, columns, *_), (down, across, *_) = (*shape, 1, 1), (*strides, 0, 0)
        return Matrix(data, rows, columns, down, across)

    def transposed(self) -> Matrix:
        return Matrix(self.data, self.columns, self.rows, self.column_stride, self.row_stride)

    def at(self, i: Operand, j: Operand) -> Reg:
        return self.data.offset(i * self.row_stride, F64).offset(j * self.column_stride, F64)

    def load(self, i: Operand, j: Operand) -> Reg:
        return self.at(i, j).load(F64)


Require = Callable[[Reg], None]  # gives up, unless the condition holds
Routine = Callable[..., None]  # of a `Require`, and then the operands and the results


def routine_for(node: ops.CallLoop) -> Routine | None:
    lengths = (n for x in node.operands for n in x.shape[1:] if isinstance(n, int))
    may_fit = node.operands[0].dtype == F64 and all(0 < n <= SHORT_SIDE for n in lengths)
    return _ROUTINES.get(node.ufunc) if may_fit else None


def attempt(routine: Routine, matrices: Sequence[Matrix]) -> Reg:
    """Run a routine, and tell whether it has succeeded."""
    code = matrices[0].data.code
    is_done, after = code.variable(False, BOOL), code.new_block()

    def require(condition: Reg) -> None:
        code.leave(after, (~condition).any(), rare=True)

    for n in (n for x in matrices for n in (x.rows, x.columns) if isinstance(n, Reg)):
        require((n > 0) & (n <= SHORT_SIDE))
    routine(require, *matrices)
    is_done.set(True)
    code.jump(after)
    code.block = after
    return is_done.get()


class _Rows:
    """A working matrix on the stack. Its rows are read and written piece by piece."""

    def __init__(self, code: Code, rows: Length, columns: Length) -> None:
        self.code, self.rows, self.columns = code, rows, columns
        if isinstance(columns, int):
            self.lanes = self.pitch = columns if columns < 3 else columns + -columns % _VECTOR
        else:
            self.lanes, self.pitch = 1, SHORT_SIDE
        height = rows if isinstance(rows, int) else SHORT_SIDE
        self.data = code.stack(height * self.pitch * F64.itemsize, align=32)

    @contextmanager
    def pieces(self) -> Iterator[Length]:
        """Where each piece of a row starts."""
        if isinstance(self.columns, int):
            yield 0
        else:
            with self.code.count(0, self.columns) as j:
                yield j

    def _offsets(self) -> range:
        return range(self.columns if isinstance(self.columns, int) else 1)

    def at(self, i: Operand, j: Operand) -> Reg:
        return self.data.offset(i * self.pitch + j, F64)

    def element(self, i: Operand, j: Operand) -> Reg:
        return self.at(i, j).load(F64)

    def piece(self, i: Operand, j: Operand) -> Reg:
        return self.at(i, j).load(F64, lanes=self.lanes)

    def fill(self, element: Callable[[Reg, Length], Reg]) -> _Rows:
        with self.code.count(0, self.rows) as i, self.pieces() as j:
            piece = self.code.constant(0, F64, self.lanes)
            for lane in self._offsets():
                value = element(i, j + lane)
                piece = value if self.lanes == 1 else piece.with_lane(lane, value)
            self.at(i, j).store(piece)
        return self

    def copy_row(self, i: Reg, target: Matrix) -> None:
        with self.pieces() as j:
            piece = self.piece(i, j)
            for lane in self._offsets():
                target.at(i, j + lane).store(piece.lane(lane))

    def swap(self, i: Reg, k: Reg) -> None:
        with self.pieces() as j:
            ours, theirs = self.piece(i, j), self.piece(k, j)
            self.at(i, j).store(theirs)
            self.at(k, j).store(ours)

    def subtract(self, i: Reg, factor: Reg, k: Reg) -> None:
        """Take a multiple of row `k` from row `i`."""
        with self.pieces() as j:
            self.at(i, j).store(intrinsic("fmuladd", -factor, self.piece(k, j), self.piece(i, j)))


def _copy(x: Matrix) -> _Rows:
    return _Rows(x.data.code, x.rows, x.columns).fill(x.load)


def _column_sizes(a: _Rows) -> _Rows:
    sizes = _Rows(a.code, 1, a.columns)
    with a.pieces() as j:
        largest = a.code.variable(a.code.constant(0, F64, a.lanes))
        with a.code.count(0, a.rows) as i:
            largest.set(at_least(largest.get(), fabs(a.piece(i, j))))
        sizes.at(0, j).store(largest.get())
    return sizes


def _eliminate(require: Require, a: _Rows, *others: _Rows) -> Reg:
    """Make `a` upper triangular, with the same row operations on the others. Gives its determinant.

    What is left below the diagonal is rounding error, and is never used.
    """
    code, sizes = a.code, _column_sizes(a)
    determinant, share = code.variable(1, F64), code.variable(1, F64)
    with code.count(0, a.rows) as k:
        best, greatest = code.variable(k), code.variable(fabs(a.element(k, k)))
        with code.count(k + 1, a.rows) as i:
            candidate = fabs(a.element(i, k))
            best.set(where(candidate > greatest.get(), i, best.get()))
            greatest.set(at_least(greatest.get(), candidate))
        with code.when(best.get() != k):
            for x in (a, *others):
                x.swap(k, best.get())
            determinant.set(-determinant.get())
        pivot, size = a.element(k, k), sizes.element(0, k)
        with code.count(k + 1, a.rows) as i:
            factor = a.element(i, k) / pivot
            for x in (a, *others):
                x.subtract(i, factor, k)
        require((size > 1 / _WIDEST_SCALE) & (size < _WIDEST_SCALE))
        determinant.set(determinant.get() * pivot)
        share.set(share.get() * fabs(pivot / size))
    require(share.get() > _LEAST_SHARE)
    return determinant.get()


def _solve_rows(require: Require, a: _Rows, b: _Rows, result: Matrix) -> None:
    code = a.code
    _eliminate(require, a, b)
    with code.count(0, a.rows) as step:
        k = a.rows - 1 - step
        with b.pieces() as j:
            solved = b.piece(k, j) / a.element(k, k)
            require(isfinite(solved))
            b.at(k, j).store(solved)
        with code.count(0, k) as i:
            b.subtract(i, a.element(i, k), k)
        b.copy_row(k, result)


def _solve(require: Require, a: Matrix, b: Matrix, result: Matrix) -> None:
    _solve_rows(require, _copy(a), _copy(b), result)


def _invert(require: Require, a: Matrix, result: Matrix) -> None:
    identity = _Rows(a.data.code, a.rows, a.rows).fill(lambda i, j: (i == j).to(F64))
    _solve_rows(require, _copy(a), identity, result)


def _determinant(require: Require, a: Matrix, result: Matrix) -> None:
    result.data.store(_eliminate(require, _copy(a)))


def _log_determinant(require: Require, a: Matrix, sign: Matrix, logarithm: Matrix) -> None:
    determinant = _eliminate(require, _copy(a))
    sign.data.store(copysign(1.0, determinant))
    logarithm.data.store(math.apply("log", fabs(determinant)))


def _upper_cholesky(require: Require, a: Matrix, result: Matrix) -> None:
    """What lies below the diagonal of `a` comes along in its lanes, and touches no other."""
    code, u = a.data.code, _copy(a)
    share = code.variable(1, F64)
    with code.count(0, a.rows) as k:
        pivot = u.element(k, k)
        share.set(share.get() * (pivot / a.load(k, k)))
        require((pivot > 1 / _WIDEST_SCALE**2) & (share.get() > _LEAST_SHARE))
        root = sqrt(pivot)
        with u.pieces() as j:
            column = code.lane_numbers(u.lanes) + j if u.lanes > 1 else code.lift(j)
            scaled = where(column == k, root, u.piece(k, j) / root)
            u.at(k, j).store(where(column < k, 0.0, scaled))
        with code.count(k + 1, a.rows) as i:
            u.subtract(i, u.element(k, i), k)
        u.copy_row(k, result)


def _lower_cholesky(require: Require, a: Matrix, result: Matrix) -> None:
    _upper_cholesky(require, a.transposed(), result.transposed())


_ROUTINES: dict[object, Routine] = {
    lapack.solve: _solve,
    lapack.solve1: _solve,
    lapack.inv: _invert,
    lapack.det: _determinant,
    lapack.slogdet: _log_determinant,
    lapack.cholesky_up: _upper_cholesky,
    lapack.cholesky_lo: _lower_cholesky,
}
