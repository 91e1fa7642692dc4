"""Find the user's loops whose state only gathers terms, in a way that no order could change.

    if x[i] > 0: count += 1          best = max(best, x[i])          if x[i] < 0: found = True

Sums of floats are not among them. Such a loop is marked like one of the library's reductions, and
each lane or thread then runs the same body from the fold's identity.
"""

from __future__ import annotations

from typing import NamedTuple

from .. import ops
from ..graph import (
    BOOL,
    Computed,
    Editor,
    Graph,
    Node,
    Param,
    Region,
    Substitution,
    Value,
    as_size,
    constant,
    emit,
    from_size,
    sizes,
    values_in,
    walk,
)
from ..rewrite.algebra import has_no_sign

_EXACT = (
    *("add", "multiply", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor"),
    *("logical_and", "logical_or"),
)
_BEATS = {"maximum": "greater", "minimum": "less"}


def find_folds(graph: Graph) -> None:
    if any(map(_is_candidate, walk(graph.body.nodes))):
        _Finder(graph).run()


def _is_candidate(node: Node) -> bool:
    return (
        isinstance(node, ops.Loop)
        and not node.is_library
        and node.trips is not None
        and None in node.folds
        and all(x.type.is_scalar and x.dtype.kind in "biuf" for x in node.state)
    )


class _Finder(Editor):
    def visit(self, node: Node) -> None:
        if not (isinstance(node, ops.Loop) and _is_candidate(node) and (folds := _folds(node))):
            self.keep(node)
            return
        # Of two zeros the first wins, but lanes do not know which came first.
        unsure = [k for k, fold in enumerate(folds) if fold.may_meet_both_zeros]
        if unsure and not all(map(_can_run_twice, walk([node]))):
            self.keep(node)
            return
        self.region(node.body)
        in_order = node.copy(Substitution()) if unsure else None
        given = node.given
        node.update(folds=tuple(x.function for x in folds), given=[Param(x.type) for x in given])
        for x in (x for fold in folds for x in fold.totals if isinstance(x, Param)):
            x.narrow(None, None)  # They no longer start where the user's do.
        results = list(map(_first_at_a_tie, folds, node.initial, emit(node).given))
        if in_order:
            is_tied = sum(_is_new_zero(results[k], node.initial[k]) for k in unsure)
            sides = Region([], [], results), Region([], [in_order], list(in_order.outputs))
            emit(ops.Cond(sizes.equal(is_tied, 0), *sides, is_likely=True, given=given))
        else:
            for old, new in zip(given, results):
                self.change[old] = new


def _can_run_twice(node: Node) -> bool:
    return isinstance(node, ops.Check | ops.Wrap) or not (node.writes() or node.is_ordered)


def _first_at_a_tie(fold: _Fold, initial: Value, result: Value) -> Value:
    if result.dtype.kind != "f":
        return result
    return ops.apply("where", ops.apply(_BEATS[fold.function], result, initial), result, initial)


def _is_new_zero(result: Value, initial: Value) -> sizes.Size:
    zero = constant(0, result.dtype)
    return as_size(ops.apply("equal", result, zero)) * as_size(
        ops.apply("not_equal", initial, zero)
    )


def _folds(loop: ops.Loop) -> list[_Fold] | None:
    folds = []
    for k, state in enumerate(loop.state):
        fold, others = _Fold(state), [*loop.following[:k], *loop.following[k + 1 :]]
        if not (
            fold.follow(loop.body.nodes)
            and fold.is_total(loop.following[k])
            and fold.is_term(*others)
            and fold.function
        ):
            return None
        folds.append(fold)
    return folds


class _Contest(NamedTuple):
    """A test of whether a term beats a running total."""

    function: str
    term: Value
    total: Value


class _Fold:
    """Follows a piece of state through a trip, for as long as one function adds terms to it."""

    def __init__(self, state: Value) -> None:
        self.dtype, self.function = state.dtype, ""
        self.totals = {state}
        self.tainted = {state}  # the totals, and comparisons with them
        self.may_meet_both_zeros = False

    def is_term(self, *operands: object) -> bool:
        return self.tainted.isdisjoint(values_in(operands))

    def is_total(self, x: Value) -> bool:
        if x in self.totals:
            return True
        totals = self.tainted & x.symbols
        if not totals <= self.totals:
            return False
        if x.dtype == BOOL == self.dtype:  # A flag that, once set, stays so.
            return any(
                sizes.substitute(as_size(x), dict.fromkeys(totals, end)) == end
                and self._is(function)
                for end, function in ((1, "logical_or"), (0, "logical_and"))
            )
        is_sum = isinstance(x, Computed) and [sizes.slope(x.size, y) for y in totals] == [1]
        return is_sum and x.dtype == self.dtype and self._is("add")

    def _is(self, function: str) -> bool:
        self.function = self.function or function
        return self.function == function

    def _add(self, *totals: Value) -> bool:
        self.totals.update(totals)
        self.tainted.update(totals)
        return all(x.dtype == self.dtype for x in totals)

    def follow(self, nodes: list[Node]) -> bool:
        return all(map(self._follow, nodes))

    def _follow(self, node: Node) -> bool:
        match node:
            case ops.Cond(test):
                if not (self.is_term(test) and all(self.follow(x.nodes) for x in node.regions)):
                    return False
                merges = zip(node.given, node.then.results, node.otherwise.results)
                return all(self._merges(given, *sides) for given, *sides in merges)
            case ops.Loop(start, stop, initial):
                carried = [k for k, first in enumerate(initial) if not self.is_term(first)]
                self._add(*(node.state[k] for k in carried))
                return (
                    self.follow(node.body.nodes)
                    and self.is_term(start, stop, node.body.results[0])
                    and all(
                        self._merges(given, first, following)
                        if k in carried
                        else self.is_term(following)
                        for k, (given, first, following) in enumerate(
                            zip(node.given, initial, node.following)
                        )
                    )
                )
            case _ if self.tainted.isdisjoint(node.uses):
                return not node.regions
            case ops.Map("where", (test, a, b)) if self.is_term(test):
                return self._merges(node, a, b)
            case ops.Map("where", (test, a, b)):
                contest = self._contest(test)
                if contest is None or (a, b) != contest[1:] or not self._is(contest.function):
                    return False
                self.may_meet_both_zeros |= self.dtype.kind == "f" and not has_no_sign(a)
                return self._add(node)
            case ops.Map("greater" | "less"):
                self.tainted.add(node)
                return self._contest(node) is not None
            case ops.Map(function, (a, b)) if self.dtype.kind != "f":
                if function == "subtract":
                    function = "add"
                elif self.is_term(a):
                    a, b = b, a
                is_exact = function in _EXACT and self._is(function)
                return is_exact and self.is_total(a) and self.is_term(b) and self._add(node)
        return False

    def _merges(self, result: Value, *sources: Value) -> bool:
        return self.is_term(*sources) or (all(map(self.is_total, sources)) and self._add(result))

    def _contest(self, test: Value) -> _Contest | None:
        match sizes.lone_atom(as_size(test)):
            case ops.Map("less", (low, high)) | ops.Map("greater", (high, low)):
                pass
            case sizes.Less() as less:
                low, high = map(from_size, less.args)
            case _:
                return None
        contests = _Contest("maximum", high, low), _Contest("minimum", low, high)
        return next((x for x in contests if x.total in self.totals and self.is_term(x.term)), None)
