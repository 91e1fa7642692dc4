"""`export`: from the arguments of a call, through a program, to results of the target's kind."""

from __future__ import annotations

import functools
import importlib
import itertools
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import StagingError
from ..frameworks.sources import WrittenFor
from ..graph import OBJECT, Value, evaluate, walk
from ..graph.interface import Applied, Boxed, Recipe
from ..rewrite import Aliases
from ..settings import suggestion
from ..staging import History, definition
from .capacities import Capacities
from .functions import fit_functions
from .interpreter import Interpreter
from .ownership import check_ownership
from .programs import Arguments, Program
from .target import Target, Tracer

TARGETS = ("jax", "tensorflow", "torch", "numpy")
_MOST_KEPT = 32  # programs for one function


def export(fn: Callable[..., Any], to: str, source: str | None = None) -> Callable[..., Any]:
    """`fn` as a function of another framework's arrays, made of that framework's operations.

    It gives NumPy's values and dtypes, or raises `StagingError` at the user's line. A write to an
    argument reaches the caller only if that array is mutable, which those of JAX and TensorFlow
    are not: there the function has a copy of its own.

    `source` is the framework that `fn` is written for, if its code does not mention it.
    """
    if not callable(fn):
        raise TypeError(f"export needs a function, not a {type(fn).__name__}")
    if to not in TARGETS:
        raise ValueError(f"unknown target {to!r}{suggestion(str(to), TARGETS)}")
    target = None if to == "numpy" else importlib.import_module(f".{to}", __package__).TARGET
    prepare: Any = functools.partial(_Interpreted, target) if target else _Evaluated
    programs: deque[_Exported] = deque(maxlen=_MOST_KEPT)
    history, written = History(), fn if source is None else WrittenFor(fn, source)

    @functools.wraps(fn, updated=())
    def exported(*args: Any, **keywords: Any) -> Any:
        arguments: Arguments = dict([*enumerate(args), *keywords.items()])
        program = next((x for x in tuple(programs) if x.takes(arguments)), None)
        if program is None:
            programs.appendleft(program := prepare(written, arguments, history))
        return program.run(program.inputs(arguments))

    return target.present(exported) if target else exported


class _Exported(Program):
    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        super().__init__(function, *args)
        self.definition, self.aliases = definition(function), Aliases(self.graph)
        params: list[object] = list(self.graph.body.params)
        # A line that writes each input, by its position.
        self.writes = {
            params.index(origin): node.source
            for node in walk(self.graph.body.nodes)
            for target in node.writes()
            for origin in self.aliases.origins(target).intersection(params)
        }

    def run(self, inputs: Sequence[Any]) -> Any:
        raise NotImplementedError

    def _refuse_overlap(self, memory: Sequence[Any]) -> None:
        arrays = [(k, x) for k, x in enumerate(memory) if isinstance(x, np.ndarray)]
        for (k, written), (_, other) in itertools.permutations(arrays, 2):
            if k in self.writes and np.shares_memory(written, other):
                reason = "this writes to an array that shares memory with another argument"
                raise StagingError(reason, "pass a copy", self.writes[k])


class _Evaluated(_Exported):
    """NumPy needs no table, since each primitive knows its own meaning there."""

    keeps_identity = True

    def __init__(self, function: Callable[..., Any], arguments: Arguments, history: History):
        super().__init__(function, arguments, lambda _: None, history)

    def run(self, inputs: Sequence[Any]) -> Any:
        self._refuse_overlap(inputs)
        body = self.graph.body
        results = evaluate(self.graph, list(map(_as_numpy, body.params, inputs)))
        return self.interface.result.build(list(map(_as_numpy, body.results, results)), {})


def _as_numpy(x: Value, obj: Any) -> Any:
    return np.asarray(obj, x.dtype)[()] if x.type.is_scalar and x.dtype != OBJECT else obj


class _Interpreted(_Exported):
    def __init__(
        self, target: type[Target], function: Any, arguments: Arguments, history: History
    ) -> None:
        super().__init__(function, arguments, target.describe, history)
        self.target = target
        fit_functions(self.graph, target)
        self.capacities = Capacities(self.graph)
        self.stale = check_ownership(self.graph) if issubclass(target, Tracer) else {}

    def run(self, inputs: Sequence[Any]) -> Any:
        target, params = self.target(), self.graph.body.params
        mutable = [k for k in self.writes if target.is_mutable(inputs[k])]
        self._refuse_lost_writes(mutable)
        if mutable:
            self._refuse_overlap(list(map(target.memory, inputs)))
        with target.running():
            interpreter = Interpreter(target, self.capacities)
            outputs = [*self.graph.body.results, *(params[k] for k in mutable)]
            lent = [target.borrow(x) if k in mutable else x for k, x in enumerate(inputs)]
            results = interpreter.run(self.graph, lent, outputs)
            for k, contents in zip(mutable, results[len(self.graph.body.results) :]):
                target.assign(inputs[k], contents)
            for position, x in enumerate(self.graph.body.results):
                for k in (k for k in mutable if interpreter.frame.is_same(x, params[k])):
                    results[position] = inputs[k]
            return self._build(self.interface.result, target, results, {})

    def _refuse_lost_writes(self, mutable: Sequence[int]) -> None:
        for k, at in self.writes.items():
            if k in mutable:
                if refusal := self.stale.get(self.graph.body.params[k]):
                    raise StagingError(*refusal.args)
            elif not (self.paths[k].is_from_argument and self.graph.body.results):
                reason = f"{self.target.name} cannot change this array, so the write would be lost"
                raise StagingError(reason, "pass the array as an argument, and return it", at)

    def _build(self, recipe: Recipe, target: Target, results: list[Any], made: Any) -> Any:
        """As `Recipe.build`, but only integers that are not being traced go back to Python."""
        if isinstance(recipe, Boxed):
            x, dtype = results[recipe.position], self.graph.body.results[recipe.position].dtype
            known = target.concrete(x) if recipe.kind == "python" and dtype.kind in "bi" else None
            return x if known is None else known.item()
        if not isinstance(recipe, Applied):
            return recipe.build(results, made)
        if id(recipe) not in made:
            parts = [self._build(part, target, results, made) for part in recipe.parts]
            try:
                is_listing = parts and recipe.function in (np.ndarray.tolist, list)
                made[id(recipe)] = (_items if is_listing else recipe.function)(*parts)
            except TypeError as error:
                reason = f"{target.name} cannot give a result whose type depends on data"
                hint = "return arrays and numbers, in the same containers on every path"
                raise StagingError(reason, hint, self.definition) from error
        return made[id(recipe)]


def _items(line: Any) -> list[Any]:
    return [line[k] for k in range(line.shape[0])]
