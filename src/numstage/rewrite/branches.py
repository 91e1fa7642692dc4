"""Simplify branches and loops: decided tests, unchanging state, and short branches as selects.

r = cond c: yield x + 1       =>      t = x + 1
       else: yield x                  r = where c, t, x
"""

from __future__ import annotations

from collections import defaultdict

from .. import ops
from ..graph import (
    BOOL,
    INT,
    Editor,
    Graph,
    Node,
    Param,
    Region,
    Size,
    Value,
    as_size,
    constant,
    emit,
    from_size,
    sizes,
)
from .dead_code import keep_outputs

_CHEAP_BRANCH = 14  # A mispredicted branch costs about this many operations.
_FLAGS = {constant(False), constant(True)}


def simplify_control(graph: Graph) -> None:
    _Simplifier(graph).run()


class _Simplifier(Editor):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.exits: set[Node] = set()  # As selects, these would lengthen their loop's every trip.

    def visit(self, node: Node) -> None:
        if isinstance(node, ops.Cond):
            self._cond(node)
        elif isinstance(node, ops.Loop):
            self._loop(node)
        else:
            self.keep(node)

    def _cond(self, node: ops.Cond) -> None:
        if isinstance(node.test, int):
            side = node.then if node.test else node.otherwise
            self.nodes(side.nodes)
            self.replace(node, self.change(side.results))
            return
        for side in node.regions:
            self.region(side)
        stores = _take_common_stores(node)
        self._choose(node)
        self.nodes(stores)

    def _choose(self, node: ops.Cond) -> None:
        pairs = list(zip(node.then.results, node.otherwise.results))
        if self._is_short(node) and all(
            a == b or (a.type.is_scalar and a.dtype.kind != "O") for a, b in pairs
        ):
            for side, is_taken in ((node.then, node.test), (node.otherwise, 1 - node.test)):
                for inner in side.nodes:
                    if isinstance(inner, ops.Check):
                        inner.update(condition=1 - is_taken * (1 - inner.condition))
                self.builder.region.nodes += side.nodes
            self.replace(
                node, [_select(node.test, a, b, given) for (a, b), given in zip(pairs, node.given)]
            )
            return
        known = {
            k: _select(node.test, a, b, node.given[k])
            for k, (a, b) in enumerate(pairs)
            if a == b or {a, b} == _FLAGS
        }
        self._drop(node, known)
        emit(node)

    def _is_short(self, node: ops.Cond) -> bool:
        cost = sum(map(self._cost, node.then.nodes + node.otherwise.nodes))
        pairs = zip(node.then.results, node.otherwise.results)
        carries_data = any(a != b and a.dtype != BOOL for a, b in pairs)
        return cost <= _CHEAP_BRANCH and not (node in self.exits and carries_data)

    def _cost(self, node: Node) -> int:
        """Of running a node on both paths. A check that always fails is a `raise`, and is left."""
        if isinstance(node, ops.Map) and not node.shape:
            return node.cost
        if isinstance(node, ops.Load) and node.is_harmless(self.facts):
            return 1
        return 2 if isinstance(node, ops.Check) and node.condition != 0 else _CHEAP_BRANCH + 1

    def _loop(self, node: ops.Loop) -> None:
        if node.stop is not None and sizes.nonnegative(node.start - node.stop):
            self.replace(node, node.initial)
            return
        again = node.body.results[0]
        self._find_exits(node.body, set(sizes.atoms(as_size(again))))
        for first, state, following in zip(node.initial, node.state, node.following):
            if following == again and first == constant(True):  # Or no trip would have begun.
                self.change[state] = first
        self.region(node.body)
        known = _known_states(node)
        for k, (inside, _) in known.items():
            self.change[node.state[k]] = inside
        self._drop(node, {k: after for k, (_, after) in known.items()})
        if known:
            self.region(node.body)
        emit(node)

    def _find_exits(self, region: Region, deciding: set[sizes.Atom]) -> None:
        for node in reversed(region.nodes) if deciding else ():
            if isinstance(node, ops.Cond):
                merges = zip(node.given, node.then.results, node.otherwise.results)
                sources = [x for given, *sides in merges if given in deciding for x in sides]
                if sources or not deciding.isdisjoint(sizes.atoms(node.test)):
                    self.exits.add(node)
                    deciding.update(*(sizes.atoms(as_size(x)) for x in sources))
                    for side in node.regions:
                        self._find_exits(side, deciding)

    def _drop(self, node: ops.Cond | ops.Loop, fixed: dict[int, Value]) -> None:
        for k, value in fixed.items():
            self.change[node.given[k]] = value
        keep_outputs(node, (k for k in range(len(node.given)) if k not in fixed))
        if fixed:
            node.substitute(self.change)


def _known_states(loop: ops.Loop) -> dict[int, tuple[Value, Value]]:
    """The state that need not be carried: what it is on each trip, and after the last."""
    known: dict[int, tuple[Value, Value]] = {}
    integers: dict[Value, list[int]] = defaultdict(list)  # by where they start
    for k, (first, state, following) in enumerate(zip(loop.initial, loop.state, loop.following)):
        if following in (state, first):
            known[k] = first, first
        elif state.type.is_scalar and state.dtype == INT:
            integers[first].append(k)
    for leader, *others in integers.values():
        alike = {loop.state[k]: as_size(loop.state[leader]) for k in others}
        steps = {sizes.substitute(as_size(loop.following[k]), alike) for k in (leader, *others)}
        if len(steps) == 1:  # They keep in step, as the lengths of two shrinking arrays do.
            known |= dict.fromkeys(others, (loop.state[leader], loop.given[leader]))
    return known


def _take_common_stores(node: ops.Cond) -> list[ops.Store]:
    """Where both sides end by storing to one place, have them give the element instead."""
    stores: list[ops.Store] = []
    while node.then.nodes and node.otherwise.nodes:
        match node.then.nodes[-1], node.otherwise.nodes[-1]:
            case ops.Store() as a, ops.Store() as b if (a.target, a.index) == (b.target, b.index):
                for side, store in ((node.then, a), (node.otherwise, b)):
                    side.nodes.pop()
                    side.results.append(store.element)
                node.given.append(Param(a.element.type))
                a.update(element=node.given[-1])
                stores.insert(0, a)
            case _:
                break
    return stores


def _select(test: Size, a: Value, b: Value, given: Value) -> Value:
    if a == b:
        return a
    if a.dtype == BOOL:
        x, y = as_size(a), as_size(b)
        if isinstance(x, int) or isinstance(y, int):
            found = test * x + (1 - test) * y
            if isinstance(found, int) or len(found.terms) <= 4:
                return from_size(found, BOOL)
        if test in (x, y):  # from `or` and `and`
            return ops.apply("logical_or" if test == x else "logical_and", a, b)
    chosen = ops.apply("where", from_size(test, BOOL), a, b)
    chosen.name = given.name
    return chosen
