"""Turn operations on whole arrays into loops over their elements.

An array that is not stored is a function from index to scalar, and is computed where it is used:

    t = multiply x, y             for i in range(n):
    write out, (add t, 1)   =>        out[i] = x[i] * y[i] + 1

It is stored only for a reason: it is costly and used again, a routine or a loop needs it in
memory, or a write is about to change what it reads.
"""

from __future__ import annotations

import re
from collections import Counter

from .. import ops
from ..graph import Editor, Graph, Node, Region, Value, as_size, emit, values_in
from ..ops import Index
from ..rewrite import Aliases
from ..rewrite.columns import BY_COLUMNS, BY_ROWS, Grains
from ..structs import Struct
from .blocks import emit_tall_sum, is_tall_sum

_CHEAP = 4  # An element that takes no more operations and loads than this is computed twice.
_CHEAP_ALONE = 12  # One that takes no more gains too little from vectors to get a loop of its own.
_LARGEST_KERNEL = 300  # operations; compile time and register pressure grow past it
_LONGEST_CHAIN = 64  # Each link of a chain takes a few Python frames to lower.


def lower_arrays(graph: Graph) -> None:
    lowering = _Lowering(graph)
    lowering.run()
    if lowering.adopted:  # Only now, since the lowering's aliases know each by its old name.
        editor = Editor(graph)
        for target, buffer in lowering.adopted.items():
            editor.change[target] = buffer
        editor.run()


class _Uses:
    """How often each array's elements are asked for, and for the last time."""

    def __init__(self, graph: Graph) -> None:
        self.position: dict[Node, int] = {}
        self.last: dict[Value, int] = {}
        self.count: Counter[Value] = Counter()
        self.every_trip: set[Value] = set()  # those used in one of the user's loops, from outside
        self.scanned: set[Value] = set()  # those that a library loop takes one by one, in order
        self._loops: dict[Value, tuple[Node, ...]] = {}
        self._clock = 0
        self._survey(graph.body, ())
        for node in reversed(self.position):
            if isinstance(node, ops.View):
                self.count[node.base] += self.count[node] - 1
                self.scanned |= {node.base} if node in self.scanned else set()
                self.every_trip |= {node.base} if node in self.every_trip else set()

    def transfer(self, old: Value, new: Value) -> None:
        self.last[new], self.count[new] = self.last.get(old, 0), self.count[old]

    def _survey(self, region: Region, loops: tuple[Node, ...]) -> None:
        for node in region.nodes:
            self._clock += 1
            self.position[node], self._loops[node] = self._clock, loops
            self._use(node.uses, loops)
            self._count_repeats(node, loops)
            for inner in node.regions:
                self._survey(inner, loops if isinstance(node, ops.Cond) else (*loops, node))
        self._clock += 1
        self._use(values_in(region.results), loops)

    def _use(self, values: frozenset[Value], loops: tuple[Node, ...]) -> None:
        for x in values:
            if x.shape and x in self._loops:
                entered = loops[len(self._loops[x]) :]
                self.last[x] = self._clock
                self.count[x] += 1 + bool(entered)
                if not all(isinstance(loop, ops.Loop) and loop.is_library for loop in entered):
                    self.every_trip.add(x)

    def _count_repeats(self, node: Node, loops: tuple[Node, ...]) -> None:
        if isinstance(node, ops.Gather) and node.ndim == node.indices[0].ndim:
            self.count[node.base] += 1
        elif isinstance(node, ops.ArrayOp) and node.repeats_operands:
            self.count.update(node.uses)
        elif isinstance(node, ops.Load) and node.index and node.array in self._loops:
            entered = loops[len(self._loops[node.array]) :]
            scans = [x for x in entered if isinstance(x, ops.Loop) and x.is_library]
            if len(scans) == len(entered) and node.index == tuple(as_size(x.index) for x in scans):
                self.count[node.array] -= 1
                self.scanned.add(node.array)


class _Unstored(Struct):
    cost: int
    depth: int
    reads: frozenset[Value]  # references
    is_free: bool  # it is a view of memory, or a constant


class _Lowering(Editor):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.uses, self.aliases = _Uses(graph), Aliases(graph)
        self.grains = Grains()
        self.unstored: dict[Value, _Unstored] = {}
        self.stored: dict[Value, Value] = {}
        self.adopted: dict[Value, Value] = {}  # new buffers, and those that will stand for them
        self.visiting: Node | None = None
        self.at_risk: list[Value] = []  # the unstored arrays that read references
        self.elements: dict[tuple[Region, Value, Index], Value] = {}  # made for the node at hand

    # Elements

    def at(self, x: Value, index: Index) -> Value:
        x = self.stored.get(x, x)
        if x in self.unstored or isinstance(x, ops.View):
            assert isinstance(x, ops.ArrayOp)
            key = (self.builder.region, x, index)
            if key not in self.elements:
                self.elements[key] = x.element(self.at, index)
            return self.elements[key]
        return x if x.type.is_scalar else emit(ops.Load(x, index))

    def _assign(self, target: Value, contents: Value) -> None:
        is_turned = self.grains[target] == BY_COLUMNS and self.grains[contents] != BY_ROWS
        order = slice(None, None, -1 if is_turned else 1)

        def assign(index: Index) -> None:
            element = self.at(contents, index[order] if contents.shape else ())
            self._store(target, index[order], element)

        ops.nest(target.shape[order], assign)

    def _store(self, target: Value, index: Index, element: Value) -> None:
        while isinstance(target, ops.View):
            index, target = target.base_index(index), target.base
        emit(ops.Store(target, index, element))

    # Memory

    def store(self, x: Value, any_layout: bool = True) -> Value:
        is_turned = any_layout and self.grains[x] == BY_COLUMNS
        is_only_time = x is self.visiting or self.uses.count[x] == 1
        spent = self._spent(x) if is_only_time and not is_turned else None
        buffer = spent or emit(ops.New(x.dtype, x.shape[::-1] if is_turned else x.shape))
        buffer.name = x.name
        buffer = ops.reverse_axes(buffer) if is_turned else buffer
        self._assign(buffer, x)
        if x.shape:
            self.stored.setdefault(x, buffer)
        return buffer

    def _spent(self, x: Value) -> Value | None:
        """A product's buffer that `x` can overwrite, because each element goes into `x` alone."""
        pending = [x]
        for y in pending:
            if isinstance(y, ops.Map) and y in self.unstored and y not in self.stored:
                pending += (z for z in dict.fromkeys(y.inputs) if self.uses.count[z] == 1)
        products = (y for y in pending[1:] if isinstance(y, ops.MatMul) and y.type == x.type)
        return next((self.stored[y] for y in products), None)

    def own(self, x: Value) -> Value:
        """A value in contiguous memory that nothing will write, or anything else as it is."""
        if x.type.is_reference or x.type.nesting or not x.shape:
            return x
        found = self.stored.get(x, x)
        # One that may be undefined cannot be copied. It was made our own as it left its branch.
        is_ready = found not in self.unstored and (
            self.aliases.is_contiguous(found) or self.aliases.may_be_undefined(found)
        )
        return found if is_ready else self.store(x, any_layout=False)

    def borrow(self, x: Value) -> Value:
        """A value in memory of any layout, for use at once."""
        found = self.stored.get(x, x)
        if found not in self.unstored:
            return self.store(x) if found.type.is_scalar else found
        if isinstance(found, ops.View):
            return emit(ops.View(self.borrow(found.base), *found.fields()[1:]))
        return found.reference if isinstance(found, ops.Read) else self.store(x)

    def _protect(self, node: Node) -> None:
        """Store the arrays, still needed afterwards, whose operands this node may overwrite."""
        now = self.uses.position[node]
        self.at_risk = [x for x in self.at_risk if self.uses.last.get(x, 0) > now]
        written = self.aliases.written([node]) if self.at_risk else frozenset()
        for x in self.at_risk if written else ():
            reads = self.unstored[x].reads
            if node.regions:
                is_hit = any(not written.isdisjoint(self.aliases.origins(read)) for read in reads)
            else:
                is_hit = any(self.aliases.may_overlap(a, b) for a in reads for b in node.writes())
            while isinstance(x, ops.View) and x.repeats_operands and x not in self.stored:
                x = x.base
            if is_hit and x in self.unstored and x not in self.stored:
                self.store(x)

    def _can_overwrite(self, target: Value, x: Value) -> bool:
        """Whether each element of `x` reads, of the target, at most the one that it replaces."""
        reached, pending = {x}, [x]
        for y in pending:
            reads = self.unstored[y].reads if y in self.unstored and y not in self.stored else ()
            if not any(self.aliases.may_overlap(read, target) for read in reads):
                continue
            if isinstance(y, ops.Map):
                pending += set(y.inputs) - reached
                reached.update(y.inputs)
            elif self.graph.may_overlap or not (
                isinstance(y, ops.Read) and _is(y.reference, target)
            ):
                return False
        return True

    def _can_adopt(self, target: Value, x: Value) -> bool:
        """Whether a buffer that has only just been made can be the one that holds `x` instead."""
        is_new = isinstance(target, ops.New) and self.builder.region.nodes[-1:] == [target]
        if not (is_new and x.shape == target.shape and self.uses.count[x] == 1):
            return False
        return isinstance(self.stored[x], ops.New) if x in self.stored else bool(self._spent(x))

    # Nodes

    def region(self, region: Region) -> None:
        count, at_risk = len(self.stored), list(self.at_risk)
        super().region(region)
        while len(self.stored) > count:
            self.stored.popitem()
        self.at_risk = at_risk

    def results(self, values: list[Value]) -> list[Value]:
        return list(map(self.own, values))

    def visit(self, node: Node) -> None:
        self.elements.clear()
        self.visiting = node
        self.grains.note(node)
        if isinstance(node, ops.Loop):
            node.update(initial=tuple(map(self.own, node.initial)))
        elif isinstance(node, ops.Callback):
            node.update(inputs=tuple(self.borrow(x) if x.shape else x for x in node.inputs))
        elif isinstance(node, ops.Routine | ops.Recursive | ops.Recurse):
            node.update(inputs=tuple(map(self.own, node.inputs)))
        if node.regions or node.writes():
            self._protect(node)
        match node:
            case ops.Write(target, contents) if self._can_adopt(target, contents):
                self.builder.region.nodes.pop()
                self.adopted[target] = self.own(contents)
            case ops.Write(target, contents):
                is_safe = self._can_overwrite(target, contents)
                self._assign(target, contents if is_safe else self.store(contents))
            case ops.Store(target, index, element):
                self._store(target, index, element)
            case ops.Load(array, index):
                self.replace(node, [self.at(array, index)])
            case ops.Put():
                node.update(item=self.own(node.item))
                emit(node)
            case ops.Reshape(ops.Read(memory) as read) if self._is_plain_read(read):
                self._read_through(node, emit(ops.Reshape(memory, node.extents)))
            case ops.Reshape() if not node.type.is_reference:
                base = self.store(node.base) if node.base.type.is_scalar else self.own(node.base)
                self._settle(node, emit(ops.Reshape(base, node.extents)))
            case ops.MatMul():
                self._settle(node, self._multiply(node))
            case ops.Reduce() if is_tall_sum(node, self.facts):
                self._settle(node, emit_tall_sum(node, self.at))
            case ops.Foreign():
                self._call(node)
            case ops.ArrayOp() if not node.type.is_reference:
                self._defer(node)
            case _:
                self.keep(node)

    def _is_plain_read(self, read: ops.Read) -> bool:
        """Whether it is of contiguous memory that has not been written since."""
        is_current = read in self.unstored and read not in self.stored
        return is_current and self.aliases.is_contiguous(read.reference)

    def _read_through(self, node: ops.Reshape, memory: Value) -> None:
        read = ops.Read(memory)
        self.uses.transfer(node, read)
        self._defer(read)
        self.change[node] = self.change(read)

    def _settle(self, value: Value, memory: Value) -> None:
        if value.shape:
            self.stored[value] = memory
        else:
            self.change[value] = emit(ops.Load(memory, ()))

    def _defer(self, node: ops.ArrayOp) -> None:
        if not node.shape:
            if isinstance(node, ops.Map):
                emit(node)
            else:
                self.replace(node, [node.element(self.at, ())])
            return
        arrays = [x for x in node.direct_operands() if not x.type.is_scalar]
        inner = [self.unstored[x] for x in arrays if x in self.unstored and x not in self.stored]
        cost = node.cost + len(arrays) - len(inner) + sum(x.cost for x in inner)
        reads = frozenset(node.reads()).union(*(x.reads for x in inner))
        is_free = node.cost == 0 and all(x.is_free for x in inner)
        depth = 1 + max((x.depth for x in inner), default=0)
        self.unstored[node] = _Unstored(cost, depth, reads, is_free)
        is_reused = self.uses.count[node] > 1 and (cost > _CHEAP or node in self.uses.every_trip)
        # A scan, such as a running sum or a scatter, may keep all that joins it out of vectors.
        largest = _CHEAP_ALONE if node in self.uses.scanned else _LARGEST_KERNEL
        is_large = cost > largest or depth > _LONGEST_CHAIN
        if not isinstance(node, ops.View) and (is_large or (is_reused and not is_free)):
            self.store(node)
        elif reads:
            self.at_risk.append(node)

    def _multiply(self, node: ops.MatMul) -> Value:
        a, b = self.borrow(node.a), self.borrow(node.b)
        result = emit(ops.New(node.dtype, node.shape))
        ops.nest(
            node.shape[:-2], lambda i: emit(ops.Gemm(*(ops.part(x, i) for x in (result, a, b))))
        )
        return result

    def _call(self, node: ops.Foreign) -> None:
        results = [emit(ops.New(x.dtype, x.shape)) for x in node.given]
        operands = [*map(self.borrow, node.inputs), *results[: node.ufunc.nout]]
        if node.overwrites:
            self._assign(results[-1], node.inputs[0])
            operands[0] = results[-1]
        core = re.findall(r"\w+", (node.ufunc.signature or "").partition(")")[0])
        batch = operands[0].shape[: operands[0].ndim - len(core)]

        def call(index: Index) -> None:
            parts = [
                ops.part(x, index) if batch else ops.broadcast(x, (1, *x.shape)) for x in operands
            ]
            emit(ops.CallLoop(node.ufunc, tuple(parts), node.failure, node.overwrites))

        ops.nest(batch[:-1], call)
        for given, result in zip(node.given, results):
            self._settle(given, result)


def _is(a: Value, b: Value) -> bool:
    """Whether two references have the same element at each index."""
    if isinstance(a, ops.View) and isinstance(b, ops.View):
        return (a.base, a.extents, a.start, a.steps) == (b.base, b.extents, b.start, b.steps)
    return a is b
