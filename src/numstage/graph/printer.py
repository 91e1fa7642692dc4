"""A graph as text. Names are the user's where there is one, and stable from run to run."""

from __future__ import annotations

import dataclasses
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..errors import Failure, Source
from . import sizes
from .nodes import NOTHING, Graph, Node, Region
from .values import Computed, Constant, Type, Value


class Line(NamedTuple):
    text: str
    source: Source | None = None

    def indented(self) -> Line:
        return Line("  " + self.text, self.source)


def show(graph: Graph, complaint: tuple[Node | None, str] = (None, "")) -> str:
    return "\n".join(line.text for line in listing(graph, complaint))


def listing(graph: Graph, complaint: tuple[Node | None, str] = (None, "")) -> list[Line]:
    return list(_Printer(complaint).region("graph", graph.body, "return"))


def listing_of(node: Node) -> list[Line]:
    return list(_Printer().node(node))


def show_size(size: sizes.Size, names: Mapping[Value, str]) -> str:
    printer = _Printer()
    printer.names.update(names)
    return printer.text(size)


class _Printer:
    def __init__(self, complaint: tuple[Node | None, str] = (None, "")) -> None:
        self.culprit, self.complaint = complaint
        self.names: dict[Value, str] = {}
        self.taken: Counter[str] = Counter()

    def name(self, value: Value) -> str:
        if value not in self.names:
            count = self.taken[value.name]
            self.taken[value.name] += 1
            self.names[value] = f"{value.name}%{count}" if count or not value.name else value.name
        return self.names[value]

    def text(self, thing: Any) -> str:
        match thing:
            case Constant():
                return " ".join(np.array2string(thing.data, threshold=8).split())
            case Computed():
                return self.text(thing.size)
            case Value():
                return self.name(thing)
            case sizes.Polynomial():
                return self.polynomial(thing)
            case sizes.Derived():
                return type(thing).__name__.lower() + self.text(thing.args)
            case Type(dtype, shape, is_reference, nesting):
                axes = f"[{', '.join(map(self.text, shape))}]" if shape else ""
                return "list " * nesting + "&" * is_reference + dtype.name + axes
            case tuple() | list():
                return f"({', '.join(map(self.text, thing))})"
            case Failure(kind):
                return kind.__name__
        return str(getattr(thing, "__name__", thing))

    def polynomial(self, size: sizes.Polynomial) -> str:
        def term(monomial: sizes.Monomial, factor: int) -> str:
            scale = [str(abs(factor))] if abs(factor) != 1 or not monomial else []
            return ("- " if factor < 0 else "+ ") + "*".join([*scale, *map(self.text, monomial)])

        order = sorted(size.terms, key=lambda m: (not m, size.terms[m] < 0, [a.number for a in m]))
        return " ".join(term(m, size.terms[m]) for m in order).removeprefix("+ ")

    def declare(self, values: Sequence[Value]) -> str:
        return ", ".join(f"{self.name(value)}: {self.text(value.type)}" for value in values)

    def region(self, title: str, region: Region, ending: str) -> Iterator[Line]:
        yield Line(f"{title}({self.declare(region.params)}):")
        for node in region.nodes:
            yield from map(Line.indented, self.node(node))
        if region.results:
            yield Line(f"  {ending} {', '.join(map(self.text, region.results))}")

    def node(self, node: Node) -> Iterator[Line]:
        outputs = [value for value in node.outputs if value.type is not NOTHING]
        op = re.sub(r"(?<=.)(?=[A-Z])", "_", type(node).__name__).lower()
        words = [*([self.declare(outputs), "="] if outputs else []), op, *self.operands(node)]
        yield Line(" ".join(words), node.source)
        if node is self.culprit:
            yield Line(f"^^^ {self.complaint}")
        for region in node.regions:
            yield from map(Line.indented, self.region("do", region, "yield"))

    def operands(self, node: Any) -> Iterator[str]:
        """An optional field is shown by its name, and only if it is set."""
        for field in node.FIELDS.values():
            x = getattr(node, field.name)
            if field.default is not dataclasses.MISSING:
                if x != field.default:
                    yield field.name if x is True else f"{field.name}={self.text(x)}"
            elif not isinstance(x, Region) and field.name != "given":
                yield self.text(x)
