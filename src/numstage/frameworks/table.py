"""A framework's functions as short functions of our arrays, and how a call reaches one."""

from __future__ import annotations

import enum
import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from .. import library, ops
from ..conversion.defaults import PLAIN_OPERATORS
from ..errors import StagingError
from ..graph import DType, Node, current, sizes, walk
from ..graph.interface import Path
from ..library import Kind, Series, Traced, Unsupported
from ..library.creation import asarray
from ..library.joins import NonEmpty
from ..library.operands import require
from ..rewrite.aliasing import root
from ..staging.iterators import Computed
from ..staging.lists import List
from ..staging.objects import Bound
from ..staging.state import refuse, stager, takes, type_of
from ..staging.tensors import Dialect, Tensor, without_gradient
from .formulas import as_number, cast
from .trials import Example, Trial, try_call

F = TypeVar("F", bound=Callable[..., Any])
_OUTSIDE = "call it outside the compiled function"


class Effect(enum.Enum):
    """How a result is related to the operands."""

    COMPUTES = enum.auto()  # a new tensor
    CONVERTS = enum.auto()  # a new tensor, perhaps from NumPy's arrays
    CREATES = enum.auto()  # the same, and no gradient passes
    VIEWS = enum.auto()  # may share the memory of the first operand
    WRITES = enum.auto()  # changes the first operand
    DESCRIBES = enum.auto()  # no tensor, and nothing that needs a trial


_FROM_ARRAYS = (Effect.CONVERTS, Effect.CREATES)


class Entry(NamedTuple):
    function: Callable[..., Any]
    effect: Effect


class Table(dict[Any, Entry]):
    """By the framework's own function. A name stands for it in each namespace that has one."""

    def __init__(self, *namespaces: Any) -> None:
        super().__init__()
        self.namespaces = namespaces
        self.attributes: dict[str, Callable[[Any], Any]] = {}

    def add(self, originals: Any, function: F, effect: Effect = Effect.COMPUTES) -> F:
        """`originals` is a function, or some names with spaces between them."""
        for original in self.named(originals) if isinstance(originals, str) else [originals]:
            self[original] = Entry(function, effect)
        return function

    def named(self, names: str) -> list[Any]:
        found = (getattr(space, name, None) for name in names.split() for space in self.namespaces)
        return [x for x in found if callable(x) and not isinstance(x, type)]

    def __call__(self, originals: Any, effect: Effect = Effect.COMPUTES) -> Callable[[F], F]:
        return lambda function: self.add(originals, function, effect)

    def add_conversions(self) -> None:
        """To Python's own numbers, which carry no gradient."""
        self.add(len, lambda x: library.call(len, (x,), {}), Effect.DESCRIBES)
        self.add(bool, lambda x: library.call(bool, (x,), {}), Effect.DESCRIBES)
        self.add(operator.index, lambda x: x.item(), Effect.CREATES)
        for cls in (int, float):
            self.add(cls, lambda x, cls=cls: library.call(cls, (as_number(x),), {}), Effect.CREATES)


class TabledDialect(Dialect):
    table: ClassVar[Table]
    errors: ClassVar[Mapping[Any, Any]]  # what it raises, by what NumPy would

    @property
    def is_frozen(self) -> bool:
        """Whether gradients stop at every operation."""
        return False

    # What each framework says for itself

    def example(self, x: Tensor, array: np.ndarray) -> Any:
        raise NotImplementedError

    def trying(self) -> AbstractContextManager[Any]:
        """In this context its functions run at once, and leave no record."""
        raise NotImplementedError

    def dtype_of(self, result: Any) -> DType | None:
        """None for a result that is no tensor."""
        raise NotImplementedError

    def options(self, keywords: Mapping[str, Any]) -> dict[str, Any]:
        """The keywords that bear on the values, under the names that the table uses."""
        raise NotImplementedError

    def sequence(self, real: Any, items: list[Any]) -> Any:
        """The staged form of a function's several results."""
        return List.of(items) if isinstance(real, list) else tuple(items)

    def entry(self, function: Any, keywords: Mapping[str, Any]) -> Entry:
        return self.table[function]

    def after_write(self, trial: Trial, nodes: Sequence[Node]) -> None:
        """These nodes have changed the first operand in place."""

    def after_call(self, trial: Trial, results: list[Any]) -> list[Any]:
        """The last word on the tensors that any other call gives."""
        return results

    # What they share

    def pass_in(self, obj: Any, path: Path, to_array: Callable[[Any], Any]) -> Tensor:
        """`to_array` shares a tensor's memory, or gives the reason why it cannot."""
        outside = stager().outside
        if isinstance(array := to_array(obj), str):
            raise StagingError(f"compiled code cannot take this tensor: {array}")
        outside.guard(path, "type", type(obj))
        adopted = self.tensor(outside.read(array, path.apply(to_array)))
        self.originals[adopted.array.value] = (obj, path)
        return adopted

    def attribute(self, x: Tensor, name: str) -> Any:
        if name in self.table.attributes:
            return self.table.attributes[name](x)
        if not hasattr(x.original[0] if x.original else x.python_type, name):
            raise AttributeError(f"'{x.python_type.__name__}' object has no attribute '{name}'")
        if not callable(method := getattr(x.python_type, name, None)):
            refuse(f"`.{name}` of a tensor", "read it outside the compiled function")
        return Bound(method, x)

    def call(self, function: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        name = getattr(function, "__name__", type(function).__name__)
        if function not in self.table:
            refuse(f"`{name}` with tensors", _OUTSIDE)
        if function in PLAIN_OPERATORS and not isinstance(args[0], Tensor):  # as in `0 += tensor`
            function = PLAIN_OPERATORS[function]
        entry, options = self.entry(function, keywords), self.options(keywords)
        if not takes(entry.function, args, options):
            refuse(f"`{name}` with these arguments", _OUTSIDE)
        if entry.effect is Effect.DESCRIBES:
            return self._run(name, entry, args, options)
        with self.trying():
            trial = try_call(function, args, keywords, self.example)
        start = len(current().region.nodes)
        ours = self._run(name, entry, args, options)
        if entry.effect is Effect.WRITES:
            self.after_write(trial, current().region.nodes[start:])
            return args[0]
        are_several = isinstance(trial.result, tuple | list)
        ours = ours if are_several else [ours]
        _require_agreement(len(ours) == len(trial.results))
        source = args[0] if entry.effect is Effect.VIEWS else None
        results = [
            self._result(*pair, trial.call.example, source) for pair in zip(ours, trial.results)
        ]
        if all(isinstance(x, Tensor) for x in results):
            results = self.after_call(trial, results)
        return self.sequence(trial.result, results) if are_several else results[0]

    def _run(self, name: str, entry: Entry, args: Sequence[Any], options: dict[str, Any]) -> Any:
        nodes, effect = current().region.nodes, entry.effect
        start, keeps_first = len(nodes), effect in (Effect.VIEWS, Effect.WRITES, Effect.DESCRIBES)
        arrays = [self._operand(x, effect, keeps_first and not k) for k, x in enumerate(args)]
        named = {key: self._operand(x, effect) for key, x in options.items()}
        try:
            result = entry.function(*arrays, **named)
        except Unsupported as error:
            raise StagingError(f"`{name}`: {error.reason}", _OUTSIDE) from error
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
            reason = f"`{name}` is not supported with these arguments ({error})"
            raise StagingError(reason, _OUTSIDE) from error
        finally:
            self._translate_errors(nodes[start:])
        return result if keeps_first else _unshared(result, set(nodes[start:]))

    def _translate_errors(self, nodes: Sequence[Node]) -> None:
        for node in walk(nodes):
            if isinstance(node, ops.Check | ops.Wrap | ops.WillWrite):
                kind = self.errors.get(node.failure.kind, node.failure.kind)
                node.update(failure=node.failure.replace(kind=kind))

    def _operand(self, x: Any, effect: Effect, is_memory: bool = False) -> Any:
        """An argument with arrays for its tensors."""
        match x:
            case Tensor() if not isinstance(x, self.tensor):
                refuse("mixing the tensors of two frameworks")
            case Tensor() if is_memory:
                return x.array
            case Tensor():
                is_constant = self.is_frozen or effect is Effect.CREATES
                return without_gradient(x.array) if is_constant else x.read()
            case Traced(kind=Kind.ARRAY) if not is_memory and effect not in _FROM_ARRAYS:
                refuse("mixing NumPy's arrays with tensors", "convert the array to a tensor first")
            case tuple():
                return tuple(self._operand(item, effect) for item in x)
            case slice():
                return slice(*self._operand((x.start, x.stop, x.step), effect))
            case Series() if x.known is not None:
                return [self._operand(item, effect) for item in x.known]
            case Series():
                require(sizes.less(0, x.length), ValueError, "expected a list that is not empty")
                return NonEmpty(
                    Computed(x.length, lambda i: self._operand(x.item(i), effect), False)
                )
        return x

    def _result(self, ours: Any, real: Any, example: Example, source: Any) -> Any:
        """Our result, in the types of the trial's. It may be a view of `source`."""
        if (dtype := self.dtype_of(real)) is None:
            _require_agreement(type_of(ours) is type(real))
            return ours
        array = asarray(cast(ours, dtype))
        _require_agreement(array.ndim == len(real.shape))
        shape = [current().facts.in_example(n) for n in array.sizes]
        if example.has_real_sizes:
            _require_agreement(all(n in (None, wanted) for n, wanted in zip(shape, real.shape)))
        if not isinstance(source, Tensor):
            return self.tensor(array)
        view = self.tensor(array, self.is_frozen or source.is_detached)
        base = root(array.value)
        if isinstance(base, Node) and base is not root(source.array.value):  # It is a copy.
            return self.tensor(array if view.is_detached is False else view.read().copy())
        return view


def _unshared(result: Any, made: set[Node]) -> Any:
    """NumPy gives views in places where the frameworks give new tensors."""
    if isinstance(result, tuple | list):
        return [_unshared(item, made) for item in result]
    if isinstance(result, Traced) and result.kind is Kind.ARRAY:
        base = root(result.value)
        if base is not result.value or base not in made or isinstance(base, ops.Stop):
            return np.copy(result)
    return result


def _require_agreement(holds: bool) -> None:
    if not holds:
        refuse("a call with these arguments", _OUTSIDE)
