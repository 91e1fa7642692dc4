"""Turn what is computed from the elements under a mask into a select.

    x[m] = np.exp(x[m]) + y[m]      =>      x[...] = np.where(m, np.exp(x) + y, x)
    x[m].sum()                      =>      np.where(m, x, 0).sum()

As written, the first finds the mask's positions three times, gathers twice and scatters. The
select is one vector loop. A map cannot fail, so it may as well run on what is left out.
"""

from __future__ import annotations

from typing import NamedTuple

from .. import ops
from ..graph import (
    INT,
    Editor,
    Graph,
    Node,
    Region,
    Value,
    as_size,
    constant,
    emit,
    from_size,
    sizes,
    walk,
)
from .aliasing import root
from .dead_code import remove_dead_code
from .merge import MergeOptimizer
from .rules import canonicalize
from .structure import is_whole

_LONGEST_ROW = 8  # With longer ones, a sparse mask would make a select the slower.
_tidy, _merge = canonicalize.query("+useless"), MergeOptimizer()


def select_under_masks(graph: Graph) -> bool:
    if not any(map(_search_of, walk(graph.body.nodes))):
        return False
    _tidy(graph)
    _merge(graph)
    if _SharedSearches(graph).run():
        # The selections now have one length, so the checks and broadcasts between them go.
        _merge(graph)
        _tidy(graph)
    selects = _Selects(graph)
    if selects.run():
        remove_dead_code(graph)
        _Counts(graph, selects.searched).run()
    return True


class _Search(NamedTuple):
    """What `library.indexing.positions` emits: loops that list where a mask is true."""

    mask: Value
    buffers: tuple[Value, ...]  # one for each axis
    found: Value  # how many


def _search_of(node: Node) -> _Search | None:
    loops: list[ops.Loop] = []
    buffers: list[Value] = []
    inner: Node | None = node
    while isinstance(inner, ops.Loop) and inner.is_library and len(inner.state) == 1:
        buffers += [root(x.target) for x in inner.body.nodes if isinstance(x, ops.Write)]
        loops.append(inner)
        inner = next(iter(inner.body.nodes), None)
    if not loops or loops[0].initial != (constant(0),):
        return None
    last, indices = loops[-1], tuple(as_size(loop.index) for loop in loops)
    match last.body.nodes:
        case [ops.Store(ops.New() as buffer, (at,), position), ops.Load(mask, index) as is_true]:
            count = as_size(last.state[0])
            if (
                (at, position, index) == (count, last.index, indices)
                and last.following == [from_size(count + as_size(is_true))]
                and tuple(ops.loop_bound(loop.stop or 0) for loop in loops)
                == tuple(map(ops.loop_bound, mask.shape))
                and len(buffers) == len(loops) - 1
                and not mask.type.is_reference
            ):
                return _Search(mask, (*buffers, buffer), loops[0].given[0])
    return None


class _Scatter(NamedTuple):
    """What `array[positions] = contents` emits, for rows that are short."""

    array: Value
    positions: tuple[Value, ...]
    contents: Value


def _scatter_of(loop: ops.Loop) -> _Scatter | None:
    nest = [x for x in walk([loop]) if isinstance(x, ops.Loop)]
    match [x for x in walk([loop]) if x not in nest]:
        case [*picks, ops.Load(contents, source) as element, ops.Store(array, index, stored)]:
            loads = [x for x in picks if isinstance(x, ops.Load)]
        case _:
            return None
    each, *row = (as_size(x.index) for x in nest)
    lengths = list(array.shape[len(picks) :])
    is_scatter = (
        all(x.is_library and x.start == 0 and not x.state for x in nest)
        and [x.index for x in loads] == [(each,)] * len(picks)
        and (source, stored) == ((each, *row), element)
        and index == (*map(as_size, picks), *row)
        and [x.trips for x in nest[1:]] == lengths
        and sizes.product(lengths) in range(_LONGEST_ROW + 1)
    )
    return _Scatter(array, tuple(x.array for x in loads), contents) if is_scatter else None


class _SharedSearches(Editor):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.searches: dict[Value, _Search] = {}

    def region(self, region: Region) -> None:
        outer = self.searches.copy()
        super().region(region)
        self.searches = outer

    def visit(self, node: Node) -> None:
        self.keep(node)
        search = _search_of(node)
        if search and (first := self.searches.setdefault(search.mask, search)) is not search:
            self.builder.region.nodes.pop()
            self.replace(node, [first.found])
            for buffer, same in zip(search.buffers, first.buffers):
                self.change[buffer] = same


def _memory(reference: Value) -> Value:
    while isinstance(reference, ops.View) and is_whole(reference):
        reference = reference.base
    return reference


class _Selects(Editor):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.masks: dict[tuple[Value | None, ...], Value] = {}  # by the buffers of their positions
        self.searched: dict[Node, Value] = {}  # the mask of each search
        # `x[m] += y` puts its selection in memory, and reads it back.
        self.written: dict[Value, Value] = {}  # by the last write, if nothing has happened since
        self.read: dict[Value, Value] = {}

    def region(self, region: Region) -> None:
        self.written = {}
        super().region(region)
        self.written = {}

    def visit(self, node: Node) -> None:
        if isinstance(node, ops.Reduce) and self._reduce(node):
            return
        if isinstance(node, ops.Read) and _memory(node.reference) in self.written:
            self.read[node] = self.written[_memory(node.reference)]
        elif node.writes():
            self.written = {}
        self.keep(node)
        if isinstance(node, ops.Write):
            self.written = {_memory(node.target): node.contents}
        elif isinstance(node, ops.Loop):
            if search := _search_of(node):
                self.masks[search.buffers] = self.searched[node] = search.mask
            # Where elements may share memory, writing back one that is left out could undo another.
            elif not self.graph.may_overlap:
                self._select(node)

    def _mask_of(self, positions: tuple[Value, ...], array: Value) -> Value | None:
        """The mask that these index arrays came from, if it fits the first axes of `array`."""
        views = (x.reference if isinstance(x, ops.Read) else None for x in positions)
        mask = self.masks.get(tuple(x.base if isinstance(x, ops.View) else None for x in views))
        return mask if mask and mask.shape == array.shape[: mask.ndim] else None

    def _select(self, loop: ops.Loop) -> None:
        """In place of a loop that scatters, which has just been emitted."""
        if not (scatter := _scatter_of(loop)):
            return
        target = scatter.array
        with self.builder.inside(Region()) as select:
            mask = self._mask_of(scatter.positions, target)
            if not (mask and (dense := self._dense(scatter.contents, mask, {}))):
                return
            if dense.shape not in ((), target.shape):
                return
            axes = [(n, k if k < mask.ndim else None, 1) for k, n in enumerate(target.shape)]
            chosen = mask if mask.ndim == target.ndim else ops.view(mask, axes)
            emit(ops.Write(target, ops.apply("where", chosen, dense, emit(ops.Read(target)))))
        self.builder.region.nodes[-1:] = select.nodes
        self.has_changed = True

    def _reduce(self, node: ops.Reduce) -> bool:
        selection = node.x
        while isinstance(selection, ops.Map) and selection.shape:
            selection = next(x for x in selection.inputs if x.shape)
        if node.x.ndim != 1 or node.is_in_order or not isinstance(selection, ops.Gather):
            return False
        mask = self._mask_of(selection.indices, selection.base)
        dense = self._dense(node.x, mask, {}) if mask else None
        if mask and dense:
            terms = ops.apply("where", mask, dense, ops.identity(node.function, node.dtype))
            self.replace(node, [_folded(node.function, terms)])
        return bool(dense)

    def _dense(self, x: Value, mask: Value, made: dict[Value, Value | None]) -> Value | None:
        """An array of which `x` is the part that a mask selects."""
        x = self.read.get(x, x)
        if x.type.is_scalar:
            return x
        if isinstance(x, ops.Gather) and self._mask_of(x.indices, x.base) is mask:
            return x.base
        if isinstance(x, ops.Map) and x not in made:
            inputs = [dense for y in x.inputs if (dense := self._dense(y, mask, made))]
            is_dense = len(inputs) == len(x.inputs)
            made[x] = ops.apply(x.function, *inputs, result=x.dtype) if is_dense else None
        return made.get(x)


class _Counts(Editor):
    """A search whose positions have all gone unused only counts, which vectors can do."""

    def __init__(self, graph: Graph, searched: dict[Node, Value]) -> None:
        super().__init__(graph)
        self.searched = searched

    def visit(self, node: Node) -> None:
        if node in self.searched and not any(x.writes() for x in walk([node])):
            self.replace(node, [_folded("add", ops.cast(self.searched[node], INT))])
        else:
            self.keep(node)


def _folded(function: str, x: Value) -> Value:
    return emit(ops.Reduce(function, x, tuple(range(x.ndim))))
