"""Build a computation from variables and then compile it, as in Aesara and PyTensor.

    x = dvector("x")
    loss = np.sum(np.log(1 + np.exp(x)))
    slope = function([x], grad(loss, x))

`function` stages the variables' calls as `jit` stages a function's, so the library, the
derivatives, the rewrites and the code are the same.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from . import library, ops
from .compiled import jit
from .expressions import (
    Application,
    Direct,
    Gradient,
    Input,
    Shared,
    Values,
    Variable,
    ancestors,
    constant,
)
from .graph import Graph, show
from .library import Traced, trace
from .library.operands import checked_dtype, computed, same_length
from .modes import PRESETS, Mode
from .rewrite import remove_dead_code, specialise
from .staging import History, stage
from .staging.lists import List

Pairs = Mapping[Any, Any] | Iterable[tuple[Any, Any]]


def tensor(
    name: str | None = None, *, dtype: Any = "float64", shape: Sequence[int | None] = ()
) -> Input:
    """An input with an axis for each item of `shape`, which is its length or None for any."""
    return Input(checked_dtype(dtype), shape, name)


def _kin(dtype: str) -> list[Callable[..., Input]]:
    def maker(ndim: int) -> Callable[..., Input]:
        return lambda name=None: tensor(name, dtype=dtype, shape=[None] * ndim)

    return [maker(ndim) for ndim in range(3)]


dscalar, dvector, dmatrix = _kin("float64")
fscalar, fvector, fmatrix = _kin("float32")
iscalar, ivector, imatrix = _kin("int32")
lscalar, lvector, lmatrix = _kin("int64")


def as_tensor_variable(x: Any, name: str | None = None) -> Variable:
    """A variable for an array, a number, or a list that may have variables in it."""
    if isinstance(x, Variable):
        return x
    stacked = Application(np.array, (x,), {})
    variable = stacked if stacked.parents else constant(x)
    variable.name = name
    return variable


def shared(value: Any, name: str | None = None) -> Shared:
    return Shared(value, name)


def apply(fn: Callable[..., Any], /, *args: Any, **keywords: Any) -> Variable:
    """`fn(*args)` as a variable, for a Python function with any loops, branches and writes."""
    return Application(fn, args, keywords)


def grad(cost: Variable, wrt: Variable | Sequence[Variable]) -> Any:
    """The gradient of a scalar by a variable, or a list of them for a list."""
    wanted = [wrt] if isinstance(wrt, Variable) else list(wrt)
    reached = set(ancestors([cost]))
    for x in wanted:
        if x not in reached:
            raise ValueError(f"the cost does not depend on {x!r}")
    gradients = Gradient(cost, wanted)
    return gradients[0] if isinstance(wrt, Variable) else [gradients[k] for k in range(len(wanted))]


class _Program:
    """From the inputs and the shared variables, to the outputs and the updates."""

    def __init__(
        self, inputs: Sequence[Input], outputs: Sequence[Any], updates: Pairs, givens: Pairs
    ) -> None:
        self.outputs = list(map(as_tensor_variable, outputs))
        self.updates = {x: as_tensor_variable(new) for x, new in dict(updates).items()}
        self.givens = {x: as_tensor_variable(new) for x, new in dict(givens).items()}
        if not all(type(x) is Input for x in inputs) or len(set(inputs)) < len(inputs):
            raise TypeError(
                "inputs must be distinct variables from `tensor`, `dvector` or their kin"
            )
        if not all(isinstance(x, Shared) for x in self.updates):
            raise TypeError("only a shared variable can be updated")
        needed = ancestors([*self.outputs, *self.updates.values()], self.givens)
        needed = [x for x in needed if x not in self.givens] + ancestors(self.givens.values())
        for x in needed:
            if type(x) is Input and x not in inputs:
                raise ValueError(f"{x!r} is needed, but is not among the function's inputs")
        self.shared = list(dict.fromkeys(x for x in needed if isinstance(x, Shared)))
        self.inputs = [*inputs, *self.shared]

    def stage(self, *args: Any) -> Any:
        given: dict[Variable, Any] = {x: _admit(x, arg) for x, arg in zip(self.inputs, args)}
        plain = Values(given)
        values = Values(given | {x: _fit(x, plain[new]) for x, new in self.givens.items()})
        updates = [_fit(x, values[new]) for x, new in self.updates.items()]
        return tuple(map(_own, [*(values[x] for x in self.outputs), *updates]))

    def graph(self, mode: Mode | None) -> Graph:
        """As it is for the inputs' examples, rewritten if there is a mode."""
        examples = [x.example() for x in self.inputs]
        graph = stage(Direct(self.stage), examples, {}, lambda key: False, History()).graph
        specialise(graph, {}, (), guess=False)
        (mode.rewrite if mode else remove_dead_code)(graph)
        return graph


def _fit(variable: Variable, staged: Any) -> Any:
    """A value that is to take a variable's place."""
    x = trace(staged)
    if x.ndim != variable.ndim or not np.can_cast(x.dtype, variable.dtype):
        raise TypeError(
            f"{variable!r} is {variable.dtype} with {variable.ndim} axes, "
            f"and cannot take {x.dtype} with {x.ndim}"
        )
    return x if x.dtype == variable.dtype else computed(ops.cast(x.value, variable.dtype))


def _admit(variable: Input, arg: Any) -> Any:
    x = _fit(variable, arg)
    for have, want in zip(x.sizes, variable.lengths):
        if want is not None:
            same_length(
                have, want, TypeError, "an input has an axis of {} where it needs one of {}"
            )
    return x if x.ndim else x[()]


def _own(result: Any) -> Any:
    """No result shares memory with an input, a shared variable or another result."""
    if isinstance(result, tuple | List):
        return tuple(map(_own, result))
    return result.copy() if isinstance(result, Traced) and result.ndim else result


class Function:
    """A compiled computation. `compiled` takes the inputs' arrays and then the shared ones."""

    def __init__(self, program: _Program, is_single: bool, mode: Mode) -> None:
        self.compiled = jit(Direct(program.stage), mode=mode)
        self._inputs = program.inputs[: len(program.inputs) - len(program.shared)]
        self._shared, self._updated = program.shared, list(program.updates)
        self._count, self._is_single = len(program.outputs), is_single

    def __call__(self, *args: Any) -> Any:
        if len(args) != len(self._inputs):
            raise TypeError(f"expected {len(self._inputs)} inputs, but got {len(args)}")
        for arg in args:
            if type(arg) is not np.ndarray:
                args = tuple(map(Input.convert, self._inputs, args))
                break
        if self._shared:
            args = (*args, *[x.value for x in self._shared])
        results = self.compiled(*args)
        if self._updated:
            for x, value in zip(self._updated, results[self._count :]):
                x.value = value
        return results[0] if self._is_single else list(results[: self._count])


def _mode(mode: Mode | str | None) -> Mode:
    if mode is None or mode == PRESETS[0]:
        return Mode().including("stabilize")
    return Mode(mode) if isinstance(mode, str) else mode


def _listed(outputs: Any) -> list[Any]:
    return (
        [] if outputs is None else list(outputs) if isinstance(outputs, list | tuple) else [outputs]
    )


def function(
    inputs: Sequence[Input],
    outputs: Any = None,
    mode: Mode | str | None = None,
    updates: Pairs | None = None,
    givens: Pairs | None = None,
) -> Function:
    """Compile the way from `inputs` to one output, or a list of them.

    Each call sets the shared variables in `updates`, all from their old values. `givens` puts other
    variables in place of some. The default mode includes `stabilize`.
    """
    if not isinstance(inputs, list | tuple):
        raise TypeError("inputs must be a list of variables")
    program = _Program(inputs, _listed(outputs), updates or (), givens or ())
    is_single = not (outputs is None or isinstance(outputs, list | tuple))
    if isinstance(mode, Mode) and mode.cache_key is None:
        # Code waits for the first call's shapes, but faults of the user's rules can be told now.
        program.graph(mode)
    return Function(program, is_single, _mode(mode))


def _closed(outputs: Sequence[Any]) -> _Program:
    """A program of whatever inputs these outputs need."""
    variables = list(map(as_tensor_variable, outputs))
    return _Program([x for x in ancestors(variables) if type(x) is Input], variables, (), ())


def graph_text(outputs: Any, mode: Mode | str | None = None) -> str:
    """The graph of one variable or several: as staged, or as a mode rewrites it."""
    return show(_closed(_listed(outputs)).graph(_mode(mode) if mode else None))


def debugprint(outputs: Any, mode: Mode | str | None = None) -> None:
    print(graph_text(outputs, mode))


def example_of(variable: Variable) -> Any:
    """Something real that has a variable's type, which only staging can tell."""
    found: list[Any] = []

    def note(x: Any) -> None:
        found.append(library.example(tuple(x) if isinstance(x, List) else x))

    _closed([apply(Direct(note), variable)]).graph(None)
    if not found:
        raise TypeError(f"{variable!r} has no type, because computing it fails")
    return found[-1]
