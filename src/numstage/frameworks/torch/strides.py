"""Where a staged array lies in memory, and the functions that ask: `view` and `contiguous`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from ... import ops
from ...errors import Failure, StagingError
from ...graph import Argument, Region, Shape, Size, Value, emit, from_size, sizes
from ...library import Layout, Traced
from ...library.operands import refuse_unless
from ...rewrite import Aliases
from ...rewrite.aliasing import c_strides, view_strides
from ...rewrite.layout_checks import LayoutCheck
from ...staging.state import stager

_NO_VIEW = Failure(
    RuntimeError,
    "view size is not compatible with input tensor's size and stride. Use .reshape(...) instead.",
)
_UNFORESEEN = Failure(
    StagingError,
    "whether this keeps its gradient under `no_grad` depends on strides that vary",
    "use `detach` or `clone`",
)


def ancestry(x: Value, aliases: Aliases, past_ravels: bool = False) -> Iterator[Value]:
    """`x`, and every array that it may be or be a view of. A ravel owes them no strides."""
    reached, pending = {x}, [x]
    for value in pending:
        yield value
        if isinstance(value, ops.View | ops.Reshape):
            is_ravel = isinstance(value, ops.Reshape) and value.always_copies_gaps
            new = {value.base} - reached if past_ravels or not is_ravel else set()
        else:
            new = set(aliases.sources(value)) - reached
        reached |= new
        pending += new


def as_one_view(x: Value) -> ops.View:
    """`x`, as a view of the first array behind it that is no view."""
    origin: Shape = (0,) * x.ndim
    steps: tuple[Shape, ...] = tuple(
        tuple(int(k == axis) for k in range(x.ndim)) for axis in range(x.ndim)
    )
    base = x
    while isinstance(base, ops.View):
        steps = tuple(base.base_index(step, (0,) * base.base.ndim) for step in steps)
        origin = base.base_index(origin)
        base = base.base
    return ops.View(base, x.shape, origin, steps)


def strides_of(x: Value, aliases: Aliases) -> Shape | None:
    """In elements, if sizes can express them. A reshape may yet turn out a view or a copy."""
    if all(aliases.is_contiguous(y) for y in ancestry(x, aliases)):
        return c_strides(x.shape)
    if not isinstance(x, ops.View | ops.Reshape) or (base := strides_of(x.base, aliases)) is None:
        return None
    if isinstance(x, ops.View):
        return view_strides(x, base)
    is_view, old = _is_view(x.base.shape, base, x.shape), x.base.shape

    def in_view(step: Size) -> Size:
        """The stride for so many elements, from the old axis that such a step moves along."""
        axes = zip(old, base, c_strides(old))
        return sum(
            sizes.within(step - unit, (n - 1) * unit) * stride * sizes.quotient(step, unit)
            for n, stride, unit in axes
        )

    return tuple(sizes.choose(is_view, in_view(step), step) for step in c_strides(x.shape))


def merges_axes(old: Shape, new: Shape) -> bool:
    """A reshape that only splits axes is a view whatever the strides."""
    return any(_survives(old, k, new) != 1 for k in range(1, len(old)))


def _survives(old: Shape, axis: int, new: Shape) -> Size:
    """Whether some new axis begins where this old one does."""
    cuts = range(len(new) + 1)
    # With a length of -1, only the axes on its other side multiply out.
    if sizes.product(old[:axis]) in (sizes.product(new[:k]) for k in cuts):
        return 1
    count = sizes.product(old[axis:])
    return sizes.less(0, sum(sizes.equal(count, sizes.product(new[k:])) for k in cuts))


def _is_view(old: Shape, strides: Shape, new: Shape) -> Size:
    """Each axis must carry on where the later ones end, unless the new shape breaks there too."""
    faults: Size = 0
    end: Size = 0
    for k in reversed(range(len(old))):
        is_long, is_seamless = sizes.less(1, old[k]), sizes.equal(strides[k], end)
        faults += is_long * (1 - sizes.either(is_seamless, _survives(old, k + 1, new)))
        end = sizes.choose(is_long, old[k] * strides[k], end)
    return sizes.equal(faults * sizes.less(0, sizes.product(old)), 0)


def require_view(x: Traced, shape: Shape) -> None:
    """NumPy's `reshape` copies where `view` fails."""
    if not merges_axes(x.sizes, shape):
        return
    if x.layout is Layout.UNKNOWN:
        reason = "whether this is a view depends on strides that vary with the path taken"
        kept = (_survives(x.sizes, k, shape) for k in range(1, x.ndim))
        refuse_unless(sizes.product(kept), reason, "use `reshape`")
    else:
        emit(WillView(x.value, shape, failure=_NO_VIEW, may_ask=not stager().outside.source))


class WillView(LayoutCheck):
    base: Value
    extents: Shape

    def condition(self, aliases: Aliases, entry: Region) -> Size:
        strides = strides_of(self.base, aliases)
        if strides is None:
            return self.ask(_judge_view, self.base, *map(from_size, self.extents), shares=True)
        is_contiguous = strides == c_strides(self.base.shape)
        return 1 if is_contiguous else _is_view(self.base.shape, strides, self.extents)


def _judge_view(x: np.ndarray, *lengths: int) -> list[bool]:
    with suppress(ValueError):
        return [x.reshape(lengths, copy=False) is not None]
    return [False]


def is_contiguous(x: Traced) -> Size:
    """Staging does not know the strides of every buffer. It supposes C order, under a check."""
    if isinstance(x.value, Argument):
        return int(x.value.is_contiguous)
    view = as_one_view(x.value)
    supposed = _is_contiguous(x.sizes, view_strides(view, c_strides(view.base.shape)))
    emit(AsSupposed(x.value, supposed, failure=_UNFORESEEN, may_ask=not stager().outside.source))
    return supposed


def _is_contiguous(shape: Shape, strides: Shape) -> Size:
    axes = zip(shape, strides, c_strides(shape))
    fits = (sizes.either(sizes.less(n, 2), sizes.equal(step, unit)) for n, step, unit in axes)
    return sizes.either(sizes.product(fits), sizes.equal(sizes.product(shape), 0))


class AsSupposed(LayoutCheck):
    base: Value
    is_contiguous: Size

    def condition(self, aliases: Aliases, entry: Region) -> Size:
        if (strides := strides_of(self.base, aliases)) is None:
            found = self.ask(lambda x: [x.flags.c_contiguous], self.base, shares=True)
        else:
            found = _is_contiguous(self.base.shape, strides)
        return sizes.equal(found, self.is_contiguous)
