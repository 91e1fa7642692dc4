"""Many elements folded into one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..graph import (
    INT,
    Constant,
    DType,
    Evaluator,
    Facts,
    Param,
    Size,
    Type,
    Value,
    as_size,
    constant,
    current,
    from_size,
    sizes,
)
from .arrays import ArrayOp, At, Index
from .control import loop
from .elementwise import apply, cast
from .memory import Read
from .views import View

_COST = 1000  # A loop for each element is never worth repeating.
_BLOCK = 256
_SHORT_ROW, _LONG_ROW = 16, 128
_POSITION = np.dtype(np.int32)  # within a block


def identity(function: str, dtype: DType) -> Constant:
    """The value that folding with `function` leaves unchanged."""
    if function in ("fmax", "fmin") and dtype.kind in "fc":
        return constant(np.nan, dtype)
    if function in ("maximum", "minimum", "fmax", "fmin"):
        if dtype.kind in "iu":
            ends: Any = np.iinfo(dtype).min, np.iinfo(dtype).max
        elif dtype.kind == "c":
            ends = complex(-np.inf, -np.inf), complex(np.inf, np.inf)
        else:
            ends = (False, True) if dtype.kind == "b" else (-np.inf, np.inf)
        return constant(ends["min" in function], dtype)
    return Constant(np.array(getattr(np, function).identity).astype(dtype))


class Reduce(ArrayOp):
    """Fold `axes` away with an associative and commutative function, from its identity."""

    function: str
    x: Value
    axes: tuple[int, ...]
    joined: int = 1  # how many of the last axes count as one, which decides the order of a sum

    def result_type(self) -> Type:
        kept = (n for axis, n in enumerate(self.x.shape) if axis not in self.axes)
        return Type(self.x.dtype, tuple(kept))

    def evaluate(self, run: Evaluator) -> Any:
        start = identity(self.function, self.dtype).data[()]
        return getattr(np, self.function).reduce(run(self.x), self.axes, self.dtype, initial=start)

    def element(self, at: At, index: Index) -> Value:
        def fold(axes: tuple[int, ...], inner: Index) -> Value:
            if not axes:
                kept, folded = iter(index), iter(inner)
                picks = (folded if axis in self.axes else kept for axis in range(self.x.ndim))
                return at(self.x, tuple(map(next, picks)))

            together = axes if len(axes) <= self.joined else axes[:1]
            lengths = [self.x.shape[axis] for axis in together]

            def trip(i: Size, total: Value) -> Sequence[Value]:
                term = fold(axes[len(together) :], (*inner, *unravelled(i, lengths)))
                return [apply(self.function, total, term)]

            # Only the last axis, which is contiguous, is spread over lanes. Along another, lanes
            # are better spent on neighbouring results.
            is_last = together[-1] == self.x.ndim - 1
            is_rounded = self.function == "add" and self.dtype.kind in "fc"
            how = "add in order" if is_rounded and not is_last else self.function
            start = identity(self.function, self.dtype)
            folds = (None if self.is_in_order else how,)
            return loop(0, sizes.product(lengths), trip, [start], folds)[0]

        return fold(self.axes, ())

    @property
    def is_in_order(self) -> bool:
        return self.function in _ORDERED and self.dtype.kind in "fc"

    @property
    def cost(self) -> int:
        return _COST


def unravelled(position: Size, lengths: Sequence[Size]) -> Index:
    """The index of a position in C order. Its divisions cancel in a contiguous array's address."""
    if len(lengths) == 1:
        return (position,)
    row = sizes.quotient(position, lengths[-1])
    return (*unravelled(row, lengths[:-1]), position - row * lengths[-1])


# In another order these overflow elsewhere or round differently, and gain too little by it.
_ORDERED = ("multiply", "logaddexp", "logaddexp2", "hypot")


class ArgReduce(ArrayOp):
    """Where the first greatest or least element of a non-empty axis is. A NaN beats all others."""

    comparison: str  # "greater" or "less"
    x: Value
    axis: int

    def result_type(self) -> Type:
        return Type(INT, self.x.shape[: self.axis] + self.x.shape[self.axis + 1 :])

    def evaluate(self, run: Evaluator) -> Any:
        return (np.argmax if self.comparison == "greater" else np.argmin)(run(self.x), self.axis)

    def element(self, at: At, index: Index) -> Value:
        n = self.x.shape[self.axis]
        function = "maximum" if self.comparison == "greater" else "minimum"
        worst = identity(function, self.x.dtype)

        def read(i: Size) -> Value:
            return at(self.x, (*index[: self.axis], i, *index[self.axis :]))

        def winner(count: Size, candidate: Callable[[Size], Value]) -> Value:
            def trip(i: Size, best: Value, position: Value) -> Sequence[Value]:
                wins = self._beats(x := candidate(i), best)
                return [apply("where", wins, x, best), apply("where", wins, from_size(i), position)]

            return loop(0, count, trip, [worst, from_size(0)])[1]

        whole = self.x.base if isinstance(self.x, View) else self.x
        is_along_rows = self.axis == len(index) and isinstance(whole, Param | Read)
        is_long = (current().facts.in_example(n) or 0) >= _LONG_ROW
        if self.x.dtype.kind == "c" or sizes.interval(n)[1] <= _SHORT_ROW:
            return winner(n, read)
        if index and not (is_along_rows and is_long):
            return winner(n, read)  # Its neighbours fill the lanes.

        # A search has one order, which lanes cannot share. But a maximum has none.
        def best_of(start: Size, count: Size) -> Value:
            def trip(i: Size, best: Value) -> Sequence[Value]:
                return [apply(function, best, read(start + i))]

            return loop(0, count, trip, [worst], (function,))[0]

        def whole_block(number: Size) -> Value:  # The last steps back to be whole.
            return best_of(sizes.minimum(number * _BLOCK, n - _BLOCK), _BLOCK)

        blocks = sizes.quotient(n + _BLOCK - 1, _BLOCK) * sizes.less(_BLOCK, n)
        start = as_size(winner(blocks, whole_block)) * _BLOCK
        count = sizes.minimum(n - start, _BLOCK)
        best, nowhere = best_of(start, count), constant(_BLOCK, _POSITION)

        def look(i: Size, first: Value) -> Sequence[Value]:
            x = read(start + i)
            is_best = apply("logical_or", apply("equal", x, best), apply("isnan", x))
            here = apply("where", is_best, cast(from_size(i), _POSITION), nowhere)
            return [apply("minimum", first, here)]

        (first,) = loop(0, count, look, [nowhere], ("minimum",))
        return apply("add", from_size(start), cast(first, INT))

    def _beats(self, x: Value, best: Value) -> Value:
        if x.dtype.kind not in "fc":
            return apply(self.comparison, x, best)
        opposite = "less_equal" if self.comparison == "greater" else "greater_equal"
        settled = apply("logical_or", apply(opposite, x, best), apply("isnan", best))
        return apply("logical_not", settled)

    @property
    def cost(self) -> int:
        return _COST

    def bounds(self) -> tuple[Sequence[Size], Sequence[Size]]:
        return [0], [sizes.maximum(self.x.shape[self.axis] - 1, 0)]

    def is_safe_anywhere(self, facts: Facts) -> bool:
        return facts.nonnegative(self.x.shape[self.axis] - 1)
