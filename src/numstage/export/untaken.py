"""Keep what a `where` leaves out from reaching the target's own derivatives.

    where(c, sqrt(x), 0)      =>      where(c, sqrt(gate(c, x)), 0)

A target multiplies the zero cotangent of the side not taken by that side's slope, which may be NaN.
`gate(c, x)` is `x`, but a constant wherever `c` is false. Most such selects are not the user's:
they come from short branches, from `x[mask]`, and from the library's formulas.
"""

from __future__ import annotations

from typing import NamedTuple

from .. import ops
from ..graph import Constant, Editor, Graph, Node, Region, Value, walk

_FINITE_SLOPES = frozenset(
    """add subtract negative cast where absolute maximum minimum real imag complex
    conjugate""".split()  # noqa: SIM905
)


class _Side(NamedTuple):
    condition: Value
    holds: bool


_Sides = tuple[_Side, ...]  # the outermost first


def gate_untaken(graph: Graph) -> None:
    _Gater(graph).run()


def _is_float_map(x: Value) -> bool:
    return isinstance(x, ops.Map) and x.dtype.kind in "fc"


def _sides(region: Region) -> dict[Value, _Sides]:
    """For each map that a derivative runs through, the sides on which all of those uses lie."""
    found: dict[Value, _Sides] = dict.fromkeys(region.results, ())
    for node in reversed(region.nodes):
        if not isinstance(node, ops.Map):
            inside = list(walk([node]))
            found |= {x: () for y in inside for x in y.uses}
            found |= {x: () for y in inside for inner in y.regions for x in inner.results}
        elif _is_float_map(node) and node in found:
            for position, x in enumerate(node.inputs):
                sides = found[node]
                if node.function == "where" and position:
                    sides += (_Side(node.inputs[0], position == 1),)
                # A scalar serves every element, so only a scalar condition can leave it out.
                sides = tuple(side for side in sides if side.condition.ndim <= x.ndim)
                found[x] = tuple(side for side in found.get(x, sides) if side in sides)
    return {x: found[x] for x in region.nodes if _is_float_map(x) and x in found}


class _Gater(Editor):
    """A condition may come after the maps that it leaves out, so those are emitted again."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.sides: dict[Value, _Sides] = {}
        self.gated: dict[Value, Value] = {}
        self.masks: dict[_Sides, Value] = {}

    def region(self, region: Region) -> None:
        self.sides |= _sides(region)
        outer, self.masks = self.masks, {}
        super().region(region)
        self.masks = outer

    def visit(self, node: Node) -> None:
        if isinstance(node, ops.Map) and self.sides.get(node) == ():
            node.update(inputs=tuple(map(self._again, node.inputs)))
        self.keep(node)

    def _again(self, x: Value) -> Value:
        if isinstance(x, ops.Map) and self.sides.get(x) and x not in self.gated:
            inputs = list(map(self._again, x.inputs))
            is_linear = x.function == "multiply" and any(isinstance(y, Constant) for y in inputs)
            if not (is_linear or x.function in _FINITE_SLOPES):
                inputs = [self._gate(self.sides[x], y) for y in inputs]
            self.gated[x] = twin = ops.Map(x.function, tuple(inputs), x.dtype)
            twin.source = x.source
            self.keep(twin)
        return self.gated.get(x, x)

    def _gate(self, sides: _Sides, x: Value) -> Value:
        if isinstance(x, Constant) or x.dtype.kind not in "fc":
            return x
        return ops.apply("gate", self._mask(sides), x)

    def _mask(self, sides: _Sides) -> Value:
        if sides not in self.masks:
            outer, (condition, holds) = sides[:-1], sides[-1]
            mask = condition if holds else ops.apply("logical_not", condition)
            self.masks[sides] = ops.apply("logical_and", self._mask(outer), mask) if outer else mask
        return self.masks[sides]
