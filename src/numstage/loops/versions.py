"""Give an inner loop a second version without checks, which runs if one test shows them idle.

    for k in range(a, b):             if 0 <= a and b <= n:
        total += x[wrap(k, n)]   =>       for k in range(a, b): total += x[k]
                                      else: the loop as it was

The checked version still raises at the very trip that Python would.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .. import ops
from ..graph import (
    BOOL,
    INT,
    Editor,
    Graph,
    Node,
    Region,
    Size,
    Substitution,
    Value,
    as_size,
    constant,
    emit,
    free_values,
    from_size,
    sizes,
    walk,
)
from ..rewrite import Aliases
from .lanes import Lanes

_LARGEST_BODY = 100  # nodes; a longer one would gain less than it costs to compile twice
_STEEPEST = 1024  # An index that steps no further cannot go round 64 bits within an array's length.
_ARITHMETIC = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul}


def version_checked_loops(graph: Graph) -> None:
    if any(map(_is_candidate, walk(graph.body.nodes))):
        _Versioner(graph).run()


def _is_candidate(node: Node) -> bool:
    if not isinstance(node, ops.Loop) or node.is_library or node.stop is None:
        return False
    inside = list(walk(node.body.nodes))
    return (
        len(inside) <= _LARGEST_BODY
        and not any(isinstance(x, ops.Loop | ops.Recursive | ops.Callback) for x in inside)
        and (any(isinstance(x, ops.Wrap | ops.Check) for x in node.body.nodes) or _shifts(inside))
    )


def _shifts(nodes: list[Node]) -> bool:
    """Whether these load from one place in an array and store to another."""
    stored = {x.target: x.index for x in nodes if isinstance(x, ops.Store)}
    loads = (x for x in nodes if isinstance(x, ops.Load))
    return any(stored.get(x.array, x.index) != x.index for x in loads)


class _Versioner(Editor):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.aliases = Aliases(graph)
        self.surveyed: dict[Node, Size] = {}  # checks of index arrays, and whether all are in range
        self.in_loop = False

    def visit(self, node: Node) -> None:
        if _is_candidate(node):
            assert isinstance(node, ops.Loop)
            self.region(node.body)
            self._version(node)
        elif isinstance(node, ops.Loop) and not self.in_loop:
            self._survey_index_arrays(node)
            self.in_loop = True
            self.keep(node)
            self.in_loop = False
        else:
            self.keep(node)

    def _survey_index_arrays(self, outer: ops.Loop) -> None:
        """Test once, before a loop, the indices that each of its trips would read again."""
        gathers = list(_gathers(outer))
        if not gathers:
            return
        outside, written = free_values(outer), self.aliases.written([outer])
        varying, survey = Lanes(outer).varying, functools.cache(_all_within)
        for check, load, length in gathers:
            if (
                load not in varying
                and outside >= {load.array, *sizes.symbols(length)}
                and written.isdisjoint(self.aliases.origins(load.array))
                and not self.aliases.may_be_undefined(load.array)
            ):
                self.surveyed[check] = as_size(survey(*self.change((load.array, length))))

    def _version(self, loop: ops.Loop) -> None:
        trip, change = _Trip(loop), Substitution()
        fast = Region([change.fresh(x) for x in loop.body.params])
        tests: list[Size] = []
        for node in loop.body.nodes:
            found = trip.without_check(node, self.surveyed.get(node))
            # A test that the example fails, as a periodic index does, would fail most calls.
            if found and 0 not in map(self.facts.in_example, found.tests):
                tests += found.tests
                change[node] = from_size(change(found.position))
            else:
                fast.nodes.append(node.copy(change))
        fast.results = change(loop.body.results)
        given, twins = loop.given, [change.fresh(x) for x in loop.given]
        twin = ops.Loop(loop.start, loop.stop, loop.initial, fast, loop.folds, given=twins)
        if (leads := _leads(twin, self.aliases)) is not None:
            twin.update(reads_ahead=True)
            tests += (1 - sizes.less(lead, 0) for lead in leads)
        if not tests:
            emit(loop)
        elif (test := _all(tests)) == 1:
            twin.given = given  # `aliases` knows these.
            emit(twin)
        else:
            twin.source, loop.given = loop.source, [change.fresh(x) for x in given]
            unchecked, checked = (Region([], [x], list(x.given)) for x in (twin, loop))
            emit(ops.Cond(test, unchecked, checked, is_likely=True, given=given))


class _Unchecked(NamedTuple):
    """What stands for a check, and the tests before the loop under which it may."""

    position: Size
    tests: list[Size]


class _Trip:
    """Relates the sizes in a loop's body to what is known before the loop."""

    def __init__(self, loop: ops.Loop) -> None:
        self.loop = loop
        self.inside = {*loop.body.params, *(x for node in loop.body.nodes for x in node.outputs)}

    def is_steady(self, size: Size) -> bool:
        return self.inside.isdisjoint(sizes.symbols(size))

    def spelt_out(self, size: Size, depth: int = 4) -> Size:
        """With NumPy's integer arithmetic as terms. They wrap around just as it does."""

        def spell(atom: sizes.Atom) -> Size:
            match atom:
                case ops.Map(function, (a, b)) if function in _ARITHMETIC and atom.dtype == INT:
                    if depth and atom in self.inside:
                        operands = (self.spelt_out(as_size(x), depth - 1) for x in (a, b))
                        return _ARITHMETIC[function](*operands)
            return atom.as_polynomial

        return sizes.transform(size, spell)

    def without_check(self, node: Node, is_surveyed: Size | None) -> _Unchecked | None:
        if isinstance(node, ops.Check) and self.is_steady(node.condition):
            return _Unchecked(0, [node.condition])
        if (bounds := _bounds(node)) is None or not self.is_steady(bounds[1]):
            return None
        if is_surveyed is not None:
            return _Unchecked(bounds[0], [is_surveyed])
        loop, index, length = self.loop, self.spelt_out(bounds[0]), bounds[1]
        slope, base = sizes.split(index, loop.index)
        if not (isinstance(slope, int) and abs(slope) <= _STEEPEST and self.is_steady(base)):
            return None
        if slope == 0:
            position = base + length * sizes.less(base, 0) * isinstance(node, ops.Wrap)
            return _Unchecked(position, [sizes.within(position, length)])
        assert loop.stop is not None
        ends = (base + slope * loop.start, base + slope * (loop.stop - 1))
        low, high = ends if slope > 0 else ends[::-1]
        if index == loop.index.as_polynomial or (sizes.fits(low) and sizes.fits(high)):
            return _Unchecked(index, [1 - sizes.less(low, 0), sizes.less(high, length)])
        # Between ends that are in range and this close, the index cannot have wrapped around.
        spans = (low, high, loop.stop - 1 - loop.start)
        return _Unchecked(index, [sizes.within(x, length) for x in spans])


def _leads(loop: ops.Loop, aliases: Aliases) -> list[Size] | None:
    """How far each load runs ahead of a loop's one store, if some load of its array is elsewhere.

    While none falls behind, a vector of trips may do all its loads before its stores.
    """
    trip, nodes = _Trip(loop), loop.body.nodes
    stores = [node for node in nodes if isinstance(node, ops.Store)]
    is_plain = all(isinstance(node, ops.Map | ops.Load | ops.Store) for node in nodes)
    if not (is_plain and len(stores) == 1 and loop.trips is not None):
        return None
    (store,) = stores
    slopes = [sizes.slope(position, loop.index) for position in store.index]
    axis = next((k for k, slope in enumerate(slopes) if slope in (1, -1)), None)
    if axis is None or not aliases.has_distinct_elements(store.target):
        return None
    direction, base = sizes.split(store.index[axis], loop.index)
    leads = []
    for load in nodes:
        if isinstance(load, ops.Load) and aliases.may_overlap(load.array, store.target):
            if load.array is not store.target or nodes.index(load) > nodes.index(store):
                return None
            leads.append((load.index[axis] - store.index[axis]) * direction)
    is_known = trip.is_steady(base) and store.target not in trip.inside
    may_lead = all(
        trip.is_steady(x) and sizes.fits(x, 2**63) and not sizes.nonnegative(-1 - x) for x in leads
    )
    return leads if is_known and may_lead and any(x != 0 for x in leads) else None


def _bounds(node: Node) -> Sequence[Size] | None:
    """The index and the length, if a node checks that one lies within the other."""
    if isinstance(node, ops.Wrap):
        return node.details
    test = sizes.lone_atom(node.condition) if isinstance(node, ops.Check) else None
    return test.args if isinstance(test, sizes.Within) else None


def _gathers(outer: ops.Loop) -> Iterator[tuple[Node, ops.Load, Size]]:
    """The checks, in the loops to be versioned, of an index that the same trip loads."""
    for loop in filter(_is_candidate, walk(outer.body.nodes)):
        nodes = loop.regions[0].nodes
        for node in nodes:
            index, length = _bounds(node) or (0, 0)
            if isinstance(load := sizes.lone_atom(index), ops.Load) and load in nodes:
                yield node, load, length


def _all_within(indices: Value, length: Size, at: ops.Index = ()) -> Value:
    if len(at) == indices.ndim:
        return from_size(sizes.within(as_size(emit(ops.Load(indices, at))), length), BOOL)

    def trip(i: Size, so_far: Value) -> list[Value]:
        return [ops.apply("bitwise_and", so_far, _all_within(indices, length, (*at, i)))]

    # Not a logical fold, which would be arranged to stop early.
    return ops.loop(0, indices.shape[len(at)], trip, [constant(True)], ("bitwise_and",))[0]


def _all(tests: Sequence[Size]) -> Size:
    """As nodes, because a product of negations has exponentially many terms."""
    values = [from_size(test, BOOL) for test in dict.fromkeys(tests) if test != 1] or [
        constant(True)
    ]
    return as_size(functools.reduce(functools.partial(ops.apply, "logical_and"), values))
