"""Operations that stay whole, because a tuned routine does them better than a loop nest."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import Failure
from ..graph import DType, Evaluator, Facts, Node, Type, Value, constant
from .arrays import ArrayOp, At, Index
from .control import Control
from .elementwise import apply

SHORT_SIDE = 16  # Matrices no longer than this either way are worth code of their own.
SHORT_CHAIN = 8  # So are products of any height, with sums so short that rows overlap in time.


class MatMul(Node):
    """`a[..., m, k] @ b[..., k, n]`, for equal leading shapes and one dtype."""

    a: Value
    b: Value

    def result_type(self) -> Type:
        assert self.a.ndim == self.b.ndim >= 2 and self.a.dtype == self.b.dtype
        return Type(self.a.dtype, self.a.shape[:-1] + self.b.shape[-1:])

    def evaluate(self, run: Evaluator) -> Any:
        return run(self.a) @ run(self.b)

    def is_safe_anywhere(self, facts: Facts) -> bool:
        return self.a.shape[-1] == self.b.shape[-2] and self.a.shape[:-2] == self.b.shape[:-2]


class ShortProduct(ArrayOp):
    """`MatMul` of reals, as a function of the index, where `b` has a small constant shape.

    Each element is the chain of multiply-adds that `Gemm` would give it, so that variants agree.
    """

    a: Value
    b: Value

    def result_type(self) -> Type:
        return Type(self.a.dtype, self.a.shape[:-1] + self.b.shape[-1:])

    def evaluate(self, run: Evaluator) -> Any:
        return run(self.a) @ run(self.b)

    def element(self, at: At, index: Index) -> Value:
        *lead, row, column = index
        total: Value = constant(0, self.dtype)
        for k in range(self._terms):
            factors = at(self.a, (*lead, row, k)), at(self.b, (*lead, k, column))
            total = apply("multiply_add", *factors, total)
        return total

    @property
    def _terms(self) -> int:
        assert isinstance(self.b.shape[-2], int)
        return self.b.shape[-2]

    @property
    def cost(self) -> int:
        return 3 * self._terms

    @property
    def repeats_operands(self) -> bool:
        return True


class Gemm(Node):
    """`MatMul` between references to real matrices. The target overlaps neither operand."""

    target: Value
    a: Value
    b: Value

    def evaluate(self, run: Evaluator) -> None:
        run(self.target)[...] = run(self.a) @ run(self.b)

    def reads(self) -> Sequence[Value]:
        return (self.a, self.b)

    def writes(self) -> Sequence[Value]:
        return (self.target,)


class Foreign(Control):
    """A ufunc or generalised ufunc that NumPy's own inner loop computes.

    The operands have that loop's dtypes, and one shape ahead of their core axes. If there is a
    `failure`, the loop reports it by raising the floating-point "invalid" flag. If it
    `overwrites` its first operand it gets a copy, which is then one more output, the last.
    """

    ufunc: np.ufunc
    inputs: tuple[Value, ...]
    failure: Failure | None = None
    overwrites: bool = False
    signs_cancel: bool = False  # in every use of its vectors, so any algorithm's will do

    @property
    def is_ordered(self) -> bool:
        return self.failure is not None

    def evaluate(self, run: Evaluator) -> Any:
        inputs = list(map(np.array, run(self.inputs)))
        results = [np.empty(run(x.shape), x.dtype) for x in self.given[: self.ufunc.nout]]
        _call(self, self.ufunc, [*inputs, *results], self.failure)
        return results + inputs[: self.overwrites]


class CallLoop(Node):
    """`Foreign` between references: the inputs and then the outputs, with one outer axis."""

    ufunc: np.ufunc
    operands: tuple[Value, ...]
    failure: Failure | None = None
    overwrites: bool = False

    @property
    def is_ordered(self) -> bool:
        return self.failure is not None

    def evaluate(self, run: Evaluator) -> None:
        _call(self, self.ufunc, run(self.operands), self.failure)

    def reads(self) -> Sequence[Value]:
        return self.operands[: self.ufunc.nin]

    def writes(self) -> Sequence[Value]:
        return self.operands[: self.overwrites] + self.operands[self.ufunc.nin :]


def _call(node: Node, ufunc: np.ufunc, operands: Sequence[Any], failure: Failure | None) -> None:
    try:
        with np.errstate(invalid="raise" if failure else "ignore"):
            ufunc(*operands)
    except FloatingPointError:
        assert failure
        raise failure.exception(node.source) from None


class Routine(Node):
    """Call a C function that does not touch Python and cannot fail.

    A scalar is passed by value, and an array as a pointer to its elements, which must be
    contiguous. One that `has_state` keeps its place among the checks and the other such calls.
    """

    address: int
    inputs: tuple[Value, ...]
    result: DType
    changes: frozenset[int] = frozenset()  # the positions of the arrays that it writes
    has_state: bool = False
    purpose: str = ""  # what it does, for a target that cannot call it

    def result_type(self) -> Type:
        return Type(self.result)

    @property
    def is_ordered(self) -> bool:
        return self.has_state

    def reads(self) -> Sequence[Value]:
        return [x for x in self.inputs if x.type.is_reference]

    def writes(self) -> Sequence[Value]:
        return [self.inputs[position] for position in self.changes]

    def evaluate(self, run: Evaluator) -> Any:
        c_type = np.ctypeslib.as_ctypes_type
        held = [np.require(x, requirements="C") for x in run(self.inputs)]
        args = [
            c_type(x.dtype)(data.item()) if x.type.is_scalar else ctypes.c_void_p(data.ctypes.data)
            for x, data in zip(self.inputs, held)
        ]
        function = ctypes.CFUNCTYPE(c_type(self.result), *map(type, args))(self.address)
        return self.result.type(function(*args))
