"""Stage a function for one call's shapes and integers, and tell whether another call fits."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..conversion import room_to_recurse
from ..frameworks.sources import source_of
from ..graph import Graph, current
from ..graph.builder import Exporting
from ..graph.interface import MISSING, Guard, Input, Path
from ..modes import Mode
from ..pipeline import compiling
from ..rewrite import specialise
from ..rewrite.references import copy_before_reshapes
from ..staging import History, Intrinsic, stage
from ..staging.state import stager
from .rolls import expand_rolls
from .target import Placeholder, Target, Tracer

Describe = Callable[[Any], Placeholder | None]
Arguments = Mapping[int | str, Any]  # by position or keyword

_STEPS: dict[str, Callable[[Any, Any], Any]] = {
    "attribute": getattr,
    "entry": operator.getitem,
    "item": operator.getitem,
    "apply": lambda parent, function: function(parent),
}
_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "is": operator.is_,
    "equals": lambda obj, expected: type(obj) is type(expected) and obj == expected,
    "type": lambda obj, expected: type(obj) is expected,
    "length": lambda obj, expected: len(obj) == expected,
    "same": operator.is_,
    "other": operator.is_not,
}


def follow(path: Path, arguments: Arguments) -> Any:
    if path.parent is None:
        return arguments[path.key] if path.step == "argument" else path.key.obj
    try:
        return _STEPS[path.step](follow(path.parent, arguments), path.key)
    except (AttributeError, LookupError, ValueError):  # The last is for an empty cell.
        return MISSING


class Program:
    """A rewritten graph, in which every size that the call brings is a constant."""

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Arguments,
        history: History,
        target: type[Target] | None = None,
    ) -> None:
        """With no target the graph is for NumPy, where a result that is a view must stay one."""
        self.keys = list(arguments)
        self.describe: Describe = target.describe if target else lambda _: None
        self.exporting = Exporting(target is not None and issubclass(target, Tracer))
        call = _Call(function, arguments, self.describe, self.exporting if target else None)
        with compiling, room_to_recurse():
            staged = stage(call, (), {}, lambda _: False, history)
            self.graph: Graph = staged.graph
            self.graph.is_exported = True
            example: Any = self.graph.facts.example
            specialise(self.graph, example, list(example), guess=False)
            expand_rolls(self.graph)
            if target:  # Then only a write is a reason to be a reference.
                self.graph.array_results = frozenset()
                copy_before_reshapes(self.graph)
            Mode().rewrite(self.graph)
        self.interface = staged.interface
        self.summaries = {x: self._summary(x, arguments) for x in self.interface.inputs}

    def takes(self, arguments: Arguments) -> bool:
        steps = self.interface.steps
        return list(arguments) == self.keys and all(self._passes(x, arguments) for x in steps)

    def inputs(self, arguments: Arguments) -> Sequence[Any]:
        """An object for each parameter of the graph."""
        found = [(x, follow(x.path, arguments)) for x in self.interface.inputs]
        return [y for x, obj in found for y in (*(obj.shape if x.sizes else ()), obj)]

    @property
    def paths(self) -> Sequence[Path]:
        """Where each parameter of the graph comes from."""
        return [x.path for x in self.interface.inputs for _ in (*x.sizes, x.param)]

    def _passes(self, step: Guard | Input, arguments: Arguments) -> bool:
        if isinstance(step, Input):
            return self._summary(step, arguments) == self.summaries[step]
        expected = step.expected
        if step.test in ("same", "other"):
            expected = follow(expected, arguments)
        return _TESTS[step.test](follow(step.path, arguments), expected)

    def _summary(self, step: Input, arguments: Arguments) -> Any:
        """What the graph takes for granted about an input."""
        obj = follow(step.path, arguments)
        if placeholder := self.describe(obj):
            return placeholder
        if isinstance(obj, np.ndarray):
            return obj.shape, obj.dtype, obj.strides, obj.flags.writeable
        return int(obj) if isinstance(obj, int | np.int64) else type(obj)


class _Call(Intrinsic):
    """Stages a call in which the target's arrays, wherever they are found, are abstract."""

    def __init__(
        self, function: Any, arguments: Arguments, describe: Describe, exporting: Exporting | None
    ) -> None:
        self.__wrapped__, self.arguments = function, arguments
        self.describe, self.exporting = describe, exporting

    def stage(self) -> Any:
        outside = stager().outside
        outside.describe, current().exporting = self.describe, self.exporting
        outside.source = source_of([self.__wrapped__, *self.arguments.values()], self.describe)
        read = {key: outside.read(x, Path("argument", key)) for key, x in self.arguments.items()}
        keywords = {key: x for key, x in read.items() if isinstance(key, str)}
        args = tuple(x for key, x in read.items() if key not in keywords)
        return stager().call(outside.constant(self.__wrapped__), args, keywords)
