"""The backward pass: each region's nodes in reverse, with a backward region for each of its own."""

from __future__ import annotations

from collections.abc import Sequence, Set

from .. import ops
from ..errors import NotDifferentiable
from ..graph import (
    INT,
    OBJECT,
    Graph,
    Node,
    Param,
    Region,
    Size,
    Substitution,
    Type,
    Value,
    as_size,
    constant,
    current,
    emit,
    from_size,
    sizes,
    walk,
)
from ..library.operands import LONGEST
from ..rewrite.aliasing import root
from . import arrays, tape
from .activity import Activity, is_mutable
from .checkpoints import Segment, find_segments
from .cotangents import Cotangents, zeros
from .shadows import Travelling


class Passed:
    """How the cotangents of some values cross a region's edge, with the sizes that may vary."""

    def __init__(self, values: Sequence[Value], inner: Set[Value]) -> None:
        self.values = values
        self.varying = [[not inner.isdisjoint(sizes.symbols(n)) for n in x.shape] for x in values]

    def params(self) -> tuple[list[Param], list[Value]]:
        """Parameters to receive what `flatten` gives, and those of them that are the cotangents."""
        params: list[Param] = []
        cotangents: list[Value] = []
        for x, varying in zip(self.values, self.varying):
            lengths = {
                k: Param(Type(INT), "", 0, LONGEST) for k, varies in enumerate(varying) if varies
            }
            shape = tuple(as_size(lengths[k]) if k in lengths else n for k, n in enumerate(x.shape))
            params += [*lengths.values(), Param(Type(x.dtype, shape), x.name and f"d_{x.name}")]
            cotangents.append(params[-1])
        return params, cotangents

    def flatten(self, cotangents: Sequence[Value]) -> list[Value]:
        return [
            value
            for x, varying in zip(cotangents, self.varying, strict=True)
            for value in (*(from_size(n) for n, varies in zip(x.shape, varying) if varies), x)
        ]


class Sweep:
    def __init__(self, graph: Graph, activity: Activity) -> None:
        self.graph, self.activity, self.watches = graph, activity, set(activity.watches)
        self.segments: dict[Node, Segment] = {}
        self.travelling = Travelling(activity)
        self.cotangents = Cotangents(activity, self.travelling)
        self.home = Region()  # the lists that are made once for the stretch at hand
        self.before: dict[Node, Region] = {}  # the tapes to make ahead of each forward node
        self._recursions: dict[Value, tuple[Param, Passed, Passed, list[int], list[int]]] = {}

    def forward(self, nodes: Sequence[Node], segments: dict[Node, Segment]) -> list[Node]:
        """These nodes with their travelling shadows."""
        self.segments |= segments
        self.travelling.skipped.update(*(segment.nodes for segment in segments.values()))
        with current().inside(Region()) as region:
            self.travelling.emit_nodes(nodes)
        return region.nodes

    def whole(self, x: Value) -> Value:
        if is_mutable(x):
            return emit(ops.Read(self.cotangents.shadow(x)))
        found = self.cotangents.take(x)
        return zeros(x) if found is None else found

    def stretch(self, nodes: Sequence[Node]) -> list[Node]:
        """As `nodes`, for those of one run: the whole function, a segment or a recursive call."""
        outer, self.home = self.home, Region()
        taped = self.nodes(nodes)
        lists, self.home = self.home.nodes, outer
        return lists + taped

    def nodes(self, nodes: Sequence[Node]) -> list[Node]:
        """Emit the backward nodes for these, and return the forward nodes with their tapes."""
        increments, position = _increments(nodes), len(nodes)
        while position:
            node = nodes[position - 1]
            current().source = node.source
            if node in self.segments:
                self._segment(self.segments[node])
                position = nodes.index(self.segments[node].start)
            else:
                self._node(node, increments.get(node))
                position -= 1
        return [x for node in nodes for x in (*self.before.pop(node, Region()).nodes, node)]

    def _matters(self, node: Node) -> bool:
        written = (x for inner in walk([node]) for x in inner.writes())
        return any(x in self.activity for x in (*node.outputs, *written))

    def _node(self, node: Node, increment: Value | None) -> None:
        to = self.cotangents
        match node:
            case ops.Write() | ops.Store() | ops.Put():
                if node.writes()[0] in to:
                    arrays.undo_write(node, to, increment)
            case ops.Recurse() if node.target in self._recursions:
                self._call(node, node.target)
            case ops.CustomRule():
                self._custom_rule(node)
            case _ if is_mutable(node) or node in self.watches or not self._matters(node):
                pass
            case ops.Cond():
                self._cond(node)
            case ops.Loop():
                self._loop(node)
            case ops.Recursive():
                self._recursion(node)
            case ops.Foreign() | ops.KnownRule():
                arrays.pull_back_routine(node, to)
            case _ if isinstance(node, ops.Control) or node.writes():
                if any(x in to for x in node.uses):
                    raise arrays.no_derivative(node)
            case _ if (cotangent := to.take(node)) is not None:
                arrays.pull_back(node, cotangent, to)

    def _positions(self, *groups: Sequence[Value]) -> list[int]:
        """Where values are passed whose cotangents must pass the other way."""
        return [
            k
            for k, same in enumerate(zip(*groups))
            if any(x in self.activity and not is_mutable(x) for x in same)
        ]

    def _cond(self, node: ops.Cond) -> None:
        arriving = {k: self.cotangents.take(node.given[k]) for k in self._positions(node.given)}
        sides, leaving = [Region(), Region()], []
        for forward, backward in zip(node.regions, sides):
            with (
                current().inside(backward),
                self.cotangents.level((), forward.nodes, is_branch=True) as pending,
            ):
                for k, cotangent in arriving.items():
                    if cotangent is not None:
                        self.cotangents.add(forward.results[k], cotangent)
                forward.nodes = self.nodes(forward.nodes)
            leaving.append(pending)
        inner = {x for side in node.regions for y in side.nodes for x in y.outputs}
        outer = [x for x in leaving[0] | leaving[1] if x not in inner]
        for forward, backward, pending in zip(node.regions, sides, leaving):
            with current().inside(backward):
                backward.results = [pending[x] if x in pending else zeros(x) for x in outer]
            tape.restore(
                self.graph,
                self.activity,
                forward,
                backward,
                tape.on_branch(node, forward),
                Substitution(),
            )
        given = [Param(x.type, x.name and f"d_{x.name}") for x in outer]
        emit(ops.Cond(node.test, sides[0], sides[1], given=given))
        for x, cotangent in zip(outer, given):
            self.cotangents.add(x, cotangent)

    def _loop(self, node: ops.Loop) -> None:
        positions, body = self._positions(node.state, node.given), node.body
        passed = Passed([node.state[k] for k in positions], set(body.params))
        initial = passed.flatten([self.whole(node.given[k]) for k in positions])
        count = _trip_count(node)
        (params, arriving), index = passed.params(), ops.loop_index(0, count)
        with (
            current().inside(Region([index, *params])) as backward,
            self.cotangents.level(body.params, body.nodes),
        ):
            for k, cotangent in zip(positions, arriving):
                self.cotangents.add(node.following[k], cotangent)
            body.nodes = self.nodes(body.nodes)
            leaving = passed.flatten([self.whole(node.state[k]) for k in positions])
            backward.results = [constant(True), *leaving]
        trip = count - 1 - as_size(index)
        before = self.before.setdefault(node, Region())
        known = Substitution([(node.index, from_size(node.start + trip))])
        with tape.on_loop(self.graph, self.activity, self.home, before, node, trip) as save:
            tape.restore(self.graph, self.activity, body, backward, save, known)
        given, finished = passed.params()
        folds = (None,) * len(given)
        emit(ops.Loop(0, count, tuple(initial), backward, folds, given=given))
        for k, cotangent in zip(positions, finished):
            self.cotangents.add(node.initial[k], cotangent)

    def _recursion(self, node: ops.Recursive) -> None:
        """Each call takes a number as it returns, under which it tapes what its twin will need."""
        body, before = node.body, self.before.setdefault(node, Region())
        calls: list[ops.Recursive | ops.Recurse] = [node, *node.calls()]
        inputs = self._positions(body.params[1:])
        outputs = self._positions(*(call.given for call in calls))
        inner = {*body.params, *(x for call in calls for x in call.given)}
        going_in = Passed([node.given[k] for k in outputs], inner)
        coming_out = Passed([body.params[1 + k] for k in inputs], inner)
        with current().inside(before):
            counter = emit(ops.New(INT, ()))
            emit(ops.Store(counter, (), constant(0)))
        with current().inside(body):
            number = emit(ops.Load(counter, ()))
            emit(ops.Store(counter, (), from_size(as_size(number) + 1)))
        body.results.append(number)
        for call in calls:
            call.given.append(Param(Type(INT), "call"))
        itself, which = Param(Type(OBJECT)), Param(Type(INT), "call")
        self._recursions[node.itself] = (itself, going_in, coming_out, inputs, outputs)
        params, arriving = going_in.params()
        with (
            current().inside(Region([itself, which, *params])) as backward,
            self.cotangents.level(body.params, body.nodes),
        ):
            for k, cotangent in zip(outputs, arriving):
                self.cotangents.add(body.results[k], cotangent)
            body.nodes = self.stretch(body.nodes)
            backward.results = coming_out.flatten([self.whole(x) for x in coming_out.values])
        save = tape.in_lists(before, body, as_size(number), as_size(which))
        tape.restore(self.graph, self.activity, body, backward, save, Substitution())
        self._call(node, node.itself, backward)

    def _call(
        self, node: ops.Recursive | ops.Recurse, target: Value, body: Region | None = None
    ) -> None:
        itself, going_in, coming_out, inputs, outputs = self._recursions[target]
        passed = (node.given[-1], *going_in.flatten([self.whole(node.given[k]) for k in outputs]))
        given, finished = coming_out.params()
        emit(
            ops.Recursive(passed, body, given=given)
            if body
            else ops.Recurse(itself, passed, given=given)
        )
        for k, cotangent in zip(inputs, finished):
            self.cotangents.add(node.inputs[k], cotangent)

    def _custom_rule(self, node: ops.CustomRule) -> None:
        arriving = list(map(self.cotangents.take, node.given))
        if node.level != self.activity.level:
            pairs = zip(node.results, arriving)
        elif any(x is not None for x in arriving):
            closed_over = node.inputs[len(node.rule.results) :]  # The rule says nothing of these.
            if any(x in self.activity for x in closed_over):
                raise NotDifferentiable(
                    "the derivative runs through a value that a `custom_vjp` function closes over",
                    hint="pass it as an argument, or apply ns.stop_gradient to it beforehand",
                )
            self._refuse_changed_lists(node.rule)
            cotangents = (
                zeros(x) if found is None else found for x, found in zip(node.given, arriving)
            )
            change = Substitution(zip(node.rule.params, cotangents))
            for inner in node.rule.nodes:
                emit(inner.copy(change))
            pairs = zip(node.inputs, change(node.rule.results))
        else:
            return
        for x, cotangent in pairs:
            if cotangent is not None:
                self.cotangents.add(x, cotangent)

    def _refuse_changed_lists(self, rule: Region) -> None:
        """A rule has copies of the arrays around it, but not of lists or of what they hold."""
        memory = self.activity.memory
        own = memory.written(rule.nodes)
        for node in walk(rule.nodes):
            listed = (x for x in node.reads() if x.type.nesting or isinstance(root(x), ops.Get))
            is_older = any(own.isdisjoint(memory.origins(x)) for x in listed)
            if is_older and self.activity.is_overwritten(node):
                raise NotDifferentiable(
                    "the backward rule reads a list that may have changed since the call",
                    hint="return what it needs as a residual",
                    at=node.source,
                )

    def _segment(self, segment: Segment) -> None:
        """Run a copy of the nodes, on copies of the memory that they use, and reverse that."""
        to, change = self.cotangents, Substitution()
        for memory, snapshot in segment.snapshots.items():
            if self.activity.is_overwritten(snapshot):
                change[memory] = copy = emit(ops.New(memory.dtype, memory.shape))
                emit(ops.Write(copy, snapshot))
                if memory in to:
                    self.travelling.shadows[copy] = to.shadow(memory)
        for view in segment.views:
            emit(view.copy(change))
        copies = [node.copy(change) for node in segment.nodes]
        self.activity.alias(change)
        arriving = [(change(x), to.take(x)) for node in segment.nodes for x in node.outputs]
        kept = [x for x, cotangent in arriving if cotangent]
        inner = find_segments(copies, kept, self.activity.memory, self.activity.original)
        forward = self.forward(copies, inner)
        with (
            current().inside(Region()) as backward,
            to.level((), forward, is_branch=True) as pending,
        ):
            for x, cotangent in arriving:
                if cotangent is not None:
                    to.add(x, cotangent)
            taped = self.stretch(forward)
        current().region.nodes += taped + backward.nodes
        for x, cotangent in pending.items():
            to.add(x, cotangent)


def _trip_count(loop: ops.Loop) -> Size:
    """How often a loop has run. One that can end early is made to count."""
    if loop.trips is not None:
        return loop.trips
    loop.body.params.append(Param(Type(INT), "trips"))
    loop.body.results.append(from_size(as_size(loop.index) + 1 - loop.start))
    count = Param(Type(INT), "trips", 0, 2**60)
    loop.update(
        initial=(*loop.initial, constant(0)), folds=(*loop.folds, None), given=[*loop.given, count]
    )
    return as_size(count)


def _increments(nodes: Sequence[Node]) -> dict[Node, Value]:
    """The writes that are `target += x` or `target -= x`, each with its `x`."""
    found: dict[Node, Value] = {}
    fresh_reads: set[Node] = set()
    for node in nodes:
        if isinstance(node, ops.Write | ops.Store):
            written = node.fields()[-1]
            if isinstance(written, ops.Map) and written.function in ("add", "subtract"):
                old, increment = written.inputs
                is_alike = isinstance(old, ops.Read if isinstance(node, ops.Write) else ops.Load)
                if old in fresh_reads and is_alike and old.fields() == node.fields()[:-1]:
                    found[node] = increment
        if node.writes() or node.regions:
            fresh_reads.clear()
        else:
            fresh_reads.add(node)
    return found
