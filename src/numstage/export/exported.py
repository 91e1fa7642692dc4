"""`export`: from the arguments of a call, through a program, to results of the target's kind."""

from __future__ import annotations

import functools
import importlib
import itertools
from collections import deque
from collections.abc import Callable, Container, Sequence
from typing import Any, NoReturn

import numpy as np

from ..conversion import room_to_recurse
from ..errors import NotDifferentiable, Source, StagingError
from ..frameworks.sources import WrittenFor
from ..graph import OBJECT, Value, evaluate, walk
from ..graph.interface import Applied, Boxed, Recipe
from ..rewrite import Aliases, remove_dead_code
from ..settings import suggestion
from ..staging import History, definition
from .capacities import Capacities
from .functions import fit_functions
from .heaps import families
from .interpreter import Interpreter
from .memory import gather_from_references
from .ownership import stale_names
from .programs import Arguments, Program
from .routines import fit_routines
from .target import Target, Tracer
from .unrolling import unroll_reshaping_loops
from .untaken import gate_untaken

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
    prepare: Any = _Interpreted if target else _Evaluated
    programs: deque[_Exported] = deque(maxlen=_MOST_KEPT)
    history, written = History(), fn if source is None else WrittenFor(fn, source)

    @functools.wraps(fn, updated=())
    def exported(*args: Any, **keywords: Any) -> Any:
        arguments: Arguments = dict([*enumerate(args), *keywords.items()])
        program = next((x for x in tuple(programs) if x.takes(arguments)), None)
        if program is None:
            programs.appendleft(program := prepare(written, arguments, history, target))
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

    def run(self, inputs: Sequence[Any]) -> Any:
        self._refuse_overlap(inputs)
        body = self.graph.body
        results = evaluate(self.graph, list(map(_as_numpy, body.params, inputs)))
        return self.interface.result.build(list(map(_as_numpy, body.results, results)), {})


def _as_numpy(x: Value, obj: Any) -> Any:
    return np.asarray(obj, x.dtype)[()] if x.type.is_scalar and x.dtype != OBJECT else obj


class _Interpreted(_Exported):
    def __init__(self, function: Any, arguments: Arguments, history: History, target: Any) -> None:
        super().__init__(function, arguments, history, target)
        self.target: type[Target] = target
        is_traced = issubclass(target, Tracer)
        with room_to_recurse():
            if is_traced:
                unroll_reshaping_loops(self.graph)
            fit_routines(self.graph)
            fit_functions(self.graph, target)
            gate_untaken(self.graph)  # last, since the definitions of functions have selects too
            if not is_traced:
                gather_from_references(self.graph)
            remove_dead_code(self.graph)
        self.capacities = Capacities(self.graph)
        conflicts, self.stale = stale_names(self.graph) if is_traced else ({}, {})
        self.families = families(self.graph, self.capacities, conflicts) if conflicts else []

    def run(self, inputs: Sequence[Any]) -> Any:
        target = self.target()
        results = target.enclose(lambda: self._results(target, inputs), self.graph, inputs)
        return self._build(self.interface.result, target, results, {})

    def _results(self, target: Target, inputs: Sequence[Any]) -> list[Any]:
        """The graph's results, once its writes have reached the caller's arrays."""
        body, interpreter = self.graph.body, Interpreter(target, self.capacities, self.families)
        mutable = [k for k in self.writes if target.is_mutable(inputs[k])]
        self._refuse_lost_writes(mutable, interpreter.frame.heaps)
        if mutable:
            self._refuse_overlap(list(map(target.memory, inputs)))
        lent = list(inputs)
        for k in mutable:  # What is computed from them must outlast `assign`.
            lent[k] = target.copy(target.array(inputs[k], body.params[k].dtype))
        outputs = [*body.results, *(body.params[k] for k in mutable)]
        results = interpreter.run(self.graph, lent, outputs)
        if at := self.exporting.dropped_rule:
            results = [self._sealed(target, x, y, at) for x, y in zip(outputs, results)]
        for k, contents in zip(mutable, results[len(body.results) :]):
            target.assign(inputs[k], contents)
            for position, x in enumerate(body.results):
                if interpreter.frame.is_same(x, body.params[k]):
                    results[position] = inputs[k]
        return results

    def _sealed(self, target: Target, x: Value, contents: Any, at: Source) -> Any:
        def refuse(*_: Any) -> NoReturn:
            reason = f"{target.name} cannot see this function's own derivative"
            raise NotDifferentiable(reason, "export `ns.grad` of the whole function", at)

        return target.with_derivative(contents, refuse) if x.dtype.kind in "fc" else contents

    def _refuse_lost_writes(self, mutable: Sequence[int], placed: Container[Value]) -> None:
        for k, at in self.writes.items():
            if k in mutable:
                if (param := self.graph.body.params[k]) in self.stale and param not in placed:
                    raise StagingError(*self.stale[param].args)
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
