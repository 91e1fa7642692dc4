"""Sums of products. Each is a `MatMul` if it is a product of matrices, and otherwise a `Reduce`."""

from __future__ import annotations

import itertools
import math
import operator
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import ops
from ..graph import BOOL, Argument, Shape, Size, Value, constant, current, emit, sizes
from .creation import asarray
from .joins import stack
from .operands import (
    Unsupported,
    broadcast_shapes,
    computed,
    copy_of,
    delivered,
    known_items,
    layout_after,
    promoted,
    refuse_unless,
    same_length,
    stretch,
    with_shape,
)
from .registry import implements
from .shapes import axis_tuple, flatten, moveaxis, regrouped
from .traced import Layout, Traced

INNER_MISMATCH = "mismatch in the core dimension of a product: size {} is different from {}"
_TYPICAL_LENGTH = 100  # of an axis that depends on the data, when choosing an order of products


def batched(x: Value, batch: Shape, core: Shape) -> Value:
    """`x` with its core axes under checked sizes, and the others broadcast."""
    return stretch(with_shape(x, x.shape[: x.ndim - len(core)] + core), batch + core)


@implements(np.matmul, np.linalg.matmul)
def matmul(a: Any, b: Any, out: Any = None) -> Traced:
    a, b = asarray(a), asarray(b)
    if not (a.ndim and b.ndim):
        raise ValueError("matmul: an operand does not have enough dimensions")
    dtype = promoted(a, b)
    left, right = (a[None] if a.ndim == 1 else a), (b[:, None] if b.ndim == 1 else b)
    inner = same_length(left.sizes[-1], right.sizes[-2], ValueError, INNER_MISMATCH)
    batch = broadcast_shapes([left.sizes[:-2], right.sizes[:-2]])
    x = batched(ops.cast(left.value, dtype), batch, (left.sizes[-2], inner))
    y = batched(ops.cast(right.value, dtype), batch, (inner, right.sizes[-1]))
    layout = layout_after(a, b) if len(batch) > 1 else Layout.C_ORDER
    result = Traced(emit(ops.MatMul(x, y)), layout=layout)
    if 1 in (a.ndim, b.ndim):
        index = (0 if z.ndim == 1 else slice(None) for z in (a, b))
        result = result[(*[slice(None)] * len(batch), *index)]
    if out is None:
        return result
    (out,) = out if isinstance(out, tuple) else (out,)
    if not np.can_cast(dtype, out.dtype, "same_kind"):
        raise TypeError("`out` does not suit the product")
    return delivered(Traced(ops.cast(result.value, out.dtype)), out)


# Arrays whose axes have labels

Labels = Sequence[Hashable]


class _Term(NamedTuple):
    value: Value
    labels: Labels

    @property
    def lengths(self) -> dict[Hashable, Size]:
        return dict(zip(self.labels, self.value.shape))

    def arranged(self, labels: Labels, lengths: dict[Hashable, Size]) -> Value:
        """A view with an axis for each label, which stands still where this has no such axis."""
        axes = {label: k for k, label in enumerate(self.labels)}
        return ops.view(self.value, [(lengths[x], axes.get(x), 1) for x in labels])

    def summed(self, wanted: Iterable[Hashable]) -> _Term:
        kept = [label for label in self.labels if label in wanted]
        axes = tuple(k for k, label in enumerate(self.labels) if label not in kept)
        function = "logical_or" if self.value.dtype == BOOL else "add"
        return _Term(emit(ops.Reduce(function, self.value, axes)), kept) if axes else self


def _contract(a: _Term, b: _Term, wanted: Labels) -> _Term:
    """The product of two terms of one dtype, summed over the labels that are not wanted."""
    a, b = a.summed([*wanted, *b.labels]), b.summed([*wanted, *a.labels])
    lengths = b.lengths | a.lengths
    batch = [x for x in a.labels if x in b.labels and x in wanted]
    inner = [x for x in a.labels if x in b.labels and x not in wanted]
    rows = [x for x in a.labels if x not in b.labels]
    columns = [x for x in b.labels if x not in a.labels]
    if not (inner and rows and columns):
        # The larger term sets the order of the loops, so that it is read as it lies in memory.
        larger, smaller = sorted((a, b), key=lambda term: -len(term.labels))
        labels = list(dict.fromkeys([*larger.labels, *smaller.labels]))
        product = ops.apply("multiply", *(term.arranged(labels, lengths) for term in (a, b)))
        return _Term(product, labels).summed(wanted)

    def matrices(term: _Term, first: Labels, second: Labels) -> Value:
        lead = len(batch)
        if term.labels.index(second[0]) < term.labels.index(first[0]):
            # Merging axes in the order that they have needs no copy.
            return ops.transpose(matrices(term, second, first), [*range(lead), lead + 1, lead])
        value = term.arranged([*batch, *first, *second], lengths)
        if len(first) == len(second) == 1:
            return value
        merged = (sizes.product(lengths[x] for x in group) for group in (first, second))
        return regrouped(copy_of(value), (*value.shape[:lead], *merged))

    labels = [*batch, *rows, *columns]
    product = emit(ops.MatMul(matrices(a, rows, inner), matrices(b, inner, columns)))
    return _Term(regrouped(product, tuple(lengths[x] for x in labels)), labels)


def _estimate(lengths: Iterable[Size]) -> int:
    found = map(current().facts.in_example, lengths)
    return math.prod(_TYPICAL_LENGTH if n is None else n for n in found)


def _contract_all(terms: list[_Term], wanted: Labels) -> Value:
    """Multiply the pair with the smallest product first. The order affects only rounding."""
    lengths = {label: n for term in terms for label, n in term.lengths.items()}

    def needed(pair: Sequence[int]) -> list[Hashable]:
        others = (term.labels for k, term in enumerate(terms) if k not in pair)
        return [*wanted, *itertools.chain(*others)]

    def result_size(pair: Sequence[int]) -> int:
        labels = {label for k in pair for label in terms[k].labels}.intersection(needed(pair))
        return _estimate(lengths[label] for label in labels)

    while len(terms) > 1:
        i, j = pair = min(itertools.combinations(range(len(terms)), 2), key=result_size)
        product = _contract(terms[i], terms[j], needed(pair))
        terms = [product if k == i else term for k, term in enumerate(terms) if k != j]
    result = terms[0].summed(wanted)
    return result.value if result.labels == wanted else copy_of(result.arranged(wanted, lengths))


def _paired(a: Traced, b: Traced, pairs: Iterable[tuple[int, int]]) -> Value:
    """Sum the products over pairs of axes. The other axes of `a` come first, then those of `b`."""
    left, right = list(range(a.ndim)), list(range(a.ndim, a.ndim + b.ndim))
    shapes, dtype = [list(a.sizes), list(b.sizes)], promoted(a, b)
    for i, j in pairs:
        right[j] = left[i]
        shapes[0][i] = shapes[1][j] = same_length(
            a.sizes[i], b.sizes[j], ValueError, INNER_MISMATCH
        )
    terms = [
        _Term(with_shape(ops.cast(x.value, dtype), tuple(shape)), labels)
        for x, shape, labels in zip((a, b), shapes, (left, right))
    ]
    return _contract_all(terms, [x for x in left + right if (x in left) != (x in right)])


@implements(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Traced:
    a, b, given = asarray(a), asarray(b), known_items(axes)
    if given is None:
        count = operator.index(axes)
        given = range(-count, 0), range(count)
    left, right = (axis_tuple(each, x.ndim) for each, x in zip(given, (a, b), strict=True))
    return Traced(_paired(a, b, zip(left, right, strict=True)))


def _scaled(a: Traced, b: Traced) -> Any:
    if promoted(a, b).kind in "fc":
        # BLAS skips a factor of zero, so that even infinities come out as zeros.
        raise Unsupported("a product with a lone float is not supported", hint="use `*` instead")
    return a * b


def _is_contiguous(x: Traced) -> bool:
    if isinstance(x.value, ops.Watch):
        return _is_contiguous(Traced(x.value.base, x.kind, x.layout))
    is_whole = isinstance(x.value, (ops.New, ops.Map)) and x.layout is Layout.C_ORDER
    return is_whole or (isinstance(x.value, Argument) and x.value.is_contiguous)


@implements(np.dot, np.ndarray.dot)
def dot(a: Any, b: Any, out: Any = None) -> Any:
    a, b = asarray(a), asarray(b)
    if out is not None and not (out.ndim and _is_contiguous(out)):
        raise Unsupported("`out` may not be contiguous", hint="use `np.matmul` instead")
    if not (a.ndim and b.ndim):
        return delivered(_scaled(a, b), out)
    if a.ndim <= 2 and b.ndim <= 2:
        return delivered(matmul(a, b), out)
    return delivered(computed(_paired(a, b, [(a.ndim - 1, max(b.ndim - 2, 0))])), out)


@implements(np.inner)
def inner(a: Any, b: Any) -> Any:
    a, b = asarray(a), asarray(b)
    if not (a.ndim and b.ndim):
        return _scaled(a, b)
    return computed(_paired(a, b, [(a.ndim - 1, b.ndim - 1)]))


@implements(np.vdot)
def vdot(a: Any, b: Any) -> Traced:
    return matmul(flatten(asarray(a)).conj(), flatten(asarray(b)))


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, *, axis: Any = -1) -> Any:
    a, b = (moveaxis(x, axis, -1) for x in (x1, x2))
    n = same_length(a.sizes[-1], b.sizes[-1], ValueError, INNER_MISMATCH)
    a, b = (Traced(with_shape(x.value, (*x.sizes[:-1], n)), layout=x.layout) for x in (a, b))
    return (a.conj() * b).sum(-1, promoted(a, b))


@implements(np.outer)
def outer(a: Any, b: Any, out: Any = None) -> Any:
    return np.multiply(flatten(asarray(a))[:, None], flatten(asarray(b)), out=out)


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Any) -> Any:
    chain = [asarray(x) for x in known_items(arrays) or ()]
    if len(chain) == 2:
        return dot(*chain)
    are_matrices = all(x.ndim == 2 for x in chain[1:-1]) and {x.ndim for x in chain} <= {1, 2}
    if len(chain) < 2 or not are_matrices or len({x.dtype for x in chain}) > 1:
        raise Unsupported("`multi_dot` needs matrices of one dtype", hint="use `@` instead")
    while len(chain) > 1:
        k = min(
            range(len(chain) - 1),
            key=lambda k: _estimate(chain[k].sizes[:-1] + chain[k + 1].sizes[1:]),
        )
        chain[k : k + 2] = [matmul(chain[k], chain[k + 1])]
    return chain[0]


@implements(np.cross)
def cross(a: Any, b: Any, *, axis: Any = -1) -> Traced:
    a, b = (moveaxis(x, axis, -1) for x in (a, b))
    reason, hint = "`cross` needs vectors of three elements", "write it out"
    for n in (a.sizes[-1], b.sizes[-1]):
        if current().facts.specialise(n) not in (3, None):
            raise Unsupported(reason, hint)
        refuse_unless(sizes.equal(current().facts.resolve(n), 3), reason, hint)
    parts = [a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return moveaxis(Traced(stack(parts, -1).value), -1, axis)


# einsum


def _labels(subscript: str, ndim: int) -> list[Hashable]:
    """A label for each axis. Those under an ellipsis count back from its end, and so broadcast."""
    before, dots, after = subscript.partition("...")
    hidden = ndim - len(before + after)
    if not all(x.isascii() and x.isalpha() for x in before + after):
        raise ValueError("invalid subscript in einstein sum subscripts string")
    if hidden < 0 or (hidden and not dots):
        raise ValueError("the subscripts do not match the number of dimensions")
    return [*before, *range(-hidden, 0), *after]


def _without_repeats(x: Traced, labels: Labels) -> _Term:
    """The view of `x` that walks all the axes with one label together."""
    lengths: dict[Hashable, Size] = {}
    message = "the axes of a repeated subscript differ: {} against {}"
    for label, n in zip(labels, x.sizes):
        lengths[label] = same_length(lengths.get(label, n), n, ValueError, message)
    if len(lengths) == x.ndim:
        return _Term(x.value, labels)
    steps = tuple(tuple(int(own == label) for own in labels) for label in lengths)
    view = emit(ops.View(x.value, tuple(lengths.values()), (0,) * x.ndim, steps))
    return _Term(view, list(lengths))


@implements(np.einsum)
def einsum(subscripts: str, *operands: Any, out: Any = None, optimize: Any = False) -> Traced:
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    arrays = [asarray(x) for x in operands]
    given = [_labels(each, x.ndim) for each, x in zip(inputs.split(","), arrays, strict=True)]
    counts = Counter(itertools.chain(*given))
    if not arrow:
        output = "..." + "".join(sorted(x for x in counts if type(x) is str and counts[x] == 1))
    hidden = sum(type(label) is int for label in counts)
    wanted = _labels(output, len(output.replace("...", "")) + hidden)
    if len(set(wanted)) < len(wanted) or not counts.keys() >= set(wanted):
        raise ValueError("an output subscript is repeated, or appears in no input")
    # With `optimize`, the dtype of each partial sum and the type of a scalar follow NumPy's path.
    if optimize is not False and (not wanted or len({x.dtype for x in arrays}) > 1):
        raise Unsupported("`optimize` is not supported for these operands", hint="leave it out")
    terms = list(map(_without_repeats, arrays, given))
    if len(terms) == 1 and len(wanted) == len(counts) and out is None:
        view = Traced(terms[0].arranged(wanted, terms[0].lengths))
        layout = max(arrays[0].layout, Layout.PERMUTED)
        return Traced(view.value, layout=layout) if wanted else view[()]
    lengths = {
        label: broadcast_shapes((term.lengths[label],) for term in terms if label in term.labels)[0]
        for label in counts
    }
    dtype = promoted(*arrays)
    terms = [
        _Term(stretch(ops.cast(value, dtype), tuple(lengths[x] for x in labels)), labels)
        for value, labels in terms
    ]
    result = _contract_all(terms, wanted)
    if len(wanted) == len(counts):
        # NumPy adds even a lone product to zero, so that none comes out as a negative zero.
        result = ops.apply("add", result, constant(0, dtype))
    made = Traced(result, layout=Layout.UNKNOWN) if result.ndim > 1 else computed(result)
    return delivered(made, out)
