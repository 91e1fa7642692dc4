"""Nodes, regions and graphs, and the generic ways to walk, edit and copy them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Any, ClassVar

from ..errors import Source
from ..structs import Struct
from . import sizes
from .facts import Facts
from .sizes import Polynomial, Size
from .values import OBJECT, Computed, Param, Type, Value, as_size, from_size

if TYPE_CHECKING:
    from .evaluator import Evaluator

NOTHING = Type(OBJECT)


class Node(Value, Struct):
    """An operation, which is also the value that it computes.

    The fields that hold values, sizes, shapes or types, alone or in tuples, are its operands.
    The others are fixed attributes.
    """

    __match_args__: ClassVar[tuple[str, ...]]
    _operand_fields: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls._operand_fields = tuple(
            name
            for name, field in cls.FIELDS.items()
            if field.type != "DType"
            and any(word in str(field.type) for word in ("Value", "Size", "Shape", "Type"))
        )

    def __init__(self, /, *args: Any, **given: Any) -> None:
        Struct.__init__(self, *args, **given)
        Value.__init__(self)
        self.type = self.result_type()
        self.source: Source | None = None
        self._uses: frozenset[Value] | None = None

    def result_type(self) -> Type:
        return NOTHING

    def evaluate(self, run: Evaluator) -> Any:
        """The meaning of this node in NumPy. `run(operand)` gives an operand's contents."""
        raise NotImplementedError

    # Effects

    def reads(self) -> Sequence[Value]:
        """The references and lists whose contents this looks at."""
        return ()

    def writes(self) -> Sequence[Value]:
        return ()

    @property
    def is_ordered(self) -> bool:
        """Whether this can raise or talk to Python, and so keeps its place among its like."""
        return False

    @property
    def is_fresh(self) -> bool:
        """Whether this makes new memory, so that two equal nodes are still two things."""
        return False

    def is_safe_anywhere(self, facts: Facts) -> bool:
        """Whether this may run without the checks and tests that come before it."""
        return False

    # Structure

    @property
    def regions(self) -> Sequence[Region]:
        return ()

    @property
    def usual_regions(self) -> Sequence[Region]:
        """Without those that seldom run."""
        return self.regions

    @property
    def outputs(self) -> Sequence[Value]:
        return (self,)

    @property
    def uses(self) -> frozenset[Value]:
        """The nodes and parameters among the operands, those inside sizes included."""
        if self._uses is None:
            self._uses = values_in(map(vars(self).__getitem__, self._operand_fields))
        return self._uses

    def named_fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__match_args__}

    def fields(self) -> tuple[Any, ...]:
        return tuple(map(vars(self).__getitem__, self.__match_args__))

    def direct_operands(self) -> list[Value]:
        """Unlike `uses`, with the constants, and without what is only inside a size."""
        flat = (x for each in self.fields() for x in (each if type(each) is tuple else [each]))
        return list(dict.fromkeys(x for x in flat if isinstance(x, Value)))

    def update(self, **fields: Any) -> None:
        vars(self).update(fields, _uses=None)
        self.type = self.result_type()

    def substitute(self, change: Substitution) -> None:
        """Change the operands, though not yet what lies in the regions."""
        if change.affects(self.uses):
            before = self.type
            self.update(**{name: change(getattr(self, name)) for name in self._operand_fields})
            if self.type != before:
                change.retyped(self)

    def copy(self, change: Substitution) -> Node:
        twin = self.duplicate()
        vars(twin).pop("interval", None)
        twin.substitute(change)
        change[self] = twin
        return twin


class Region(Struct):
    params: list[Param] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)


class Graph(Struct):
    body: Region
    facts: Facts
    array_results: frozenset[int] = frozenset()  # the positions of those that are not scalars
    may_overlap: bool = False  # whether arguments may share memory with one that is written
    is_exported: bool = False  # so another framework may yet differentiate it

    is_placed: bool = False  # its nests have gone to a GPU, and the rest has been lowered

    def copy(self) -> Graph:
        """A graph that can be rewritten on its own. It has the very same parameters."""
        change = Substitution()
        nodes = [node.copy(change) for node in self.body.nodes]
        body = Region(list(self.body.params), nodes, change(self.body.results))
        return Graph(
            body, self.facts.copy(), self.array_results, self.may_overlap, self.is_exported
        )


class Substitution:
    """New values for old, applied to operands of any kind."""

    def __init__(self, values: Iterable[tuple[Value, Value]] = ()) -> None:
        self.values: dict[Value, Value] = {}
        self._changed: set[Value] = set()
        for old, new in values:
            self[old] = new

    def __setitem__(self, old: Value, new: Value) -> None:
        self.values[old] = new
        self._changed.add(old)

    def retyped(self, value: Value) -> None:
        """Note that the users of `value` have to work out their types again."""
        self._changed.add(value)

    def affects(self, values: frozenset[Value]) -> bool:
        return not self._changed.isdisjoint(values)

    def size(self, size: Polynomial) -> Size:
        known = {v: as_size(self.values[v]) for v in size.symbols if v in self.values}
        return sizes.substitute(size, known) if known else size

    def retype(self, param: Param) -> None:
        changed = self(param.type)
        if param.high is not None:
            param.narrow(self(param.low), self(param.high))
        if changed != param.type:
            param.type = changed
            self.retyped(param)

    def fresh(self, param: Param) -> Param:
        twin = Param(self(param.type), param.name, self(param.low), self(param.high))
        self[param] = twin
        return twin

    def __call__(self, operand: Any) -> Any:
        kind = type(operand)
        if kind is tuple or kind is list:
            return kind(map(self, operand))
        if kind is Polynomial:
            return self.size(operand)
        if kind is Computed:
            return from_size(self.size(operand.size), operand.dtype)
        if kind is Type:
            return operand._replace(shape=self(operand.shape)) if operand.shape else operand
        return self.values.get(operand, operand) if isinstance(operand, Value) else operand


def values_in(operands: Iterable[Any]) -> frozenset[Value]:
    found: set[Value] = set()
    pending = list(operands)
    for operand in pending:
        if isinstance(operand, (tuple, list)):
            pending += operand
        elif isinstance(operand, (Node, Param)):
            found.add(operand)
        elif isinstance(operand, (Value, Polynomial)):
            found |= operand.symbols
    return frozenset(found)


def clone(region: Region, change: Substitution) -> Region:
    params = [change.fresh(param) for param in region.params]
    return Region(params, [node.copy(change) for node in region.nodes], change(region.results))


def walk(nodes: Iterable[Node]) -> Iterator[Node]:
    """These nodes and all that they contain, in program order."""
    pending = list(nodes)[::-1]
    while pending:
        node = pending.pop()
        yield node
        if regions := node.regions:
            for region in reversed(regions):
                pending += reversed(region.nodes)


def regions_in(nodes: Iterable[Node]) -> Iterator[Region]:
    """The regions of these nodes, at any depth."""
    return (region for node in walk(nodes) for region in node.regions)


def free_values(node: Node) -> frozenset[Value]:
    """What a node, and everything in its regions, uses from outside it."""
    if not node.regions and node.outputs == (node,):
        return node.uses
    used: set[Value] = set()
    defined: set[Value] = set()
    for inner in walk([node]):
        used |= inner.uses
        defined.update(inner.outputs)
        if inner.regions or inner.outputs != (inner,):
            params = [param for region in inner.regions for param in region.params]
            results = [region.results for region in inner.regions]
            used |= values_in([results, [x.shape for x in (*params, *inner.outputs)]])
            defined.update(params)
    return frozenset(used - defined)


def free_in(nodes: Sequence[Node]) -> list[Value]:
    """What these nodes use but do not make, oldest first."""
    used = frozenset().union(*map(free_values, nodes))
    return sorted(used.difference(*(node.outputs for node in nodes)), key=lambda x: x.number)
