"""Each call is first made for real, on examples. So the framework itself decides whether the call
is valid and what dtypes it gives, and a table has only to say what the values are."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import ops
from ..errors import StagingError
from ..graph import INT, Region, Size, Value, as_size, current, sizes
from ..library import Kind, Series, Traced
from ..staging.state import StandIn, refuse, type_of
from ..staging.tensors import Tensor

Convert = Callable[[Tensor, np.ndarray], Any]


class Example(NamedTuple):
    """One way to choose what only the run knows. A call need only be valid for one of them."""

    has_real_sizes: bool
    other_sizes: int
    element: int

    def size(self, n: Size) -> int:
        found = sizes.substitute(n, {x: self._integer(x) for x in sizes.symbols(n)})
        return found if isinstance(found, int) else self.other_sizes

    def _integer(self, x: Value) -> Size:
        match x:
            # The library clamps a length that might be huge, such as `batch * steps`.
            case ops.Map("minimum" | "maximum" as name, inputs) if x.dtype == INT:
                return (min if name == "minimum" else max)(self.size(as_size(y)) for y in inputs)
        known = current().facts.example if self.has_real_sizes else {}
        return known.get(x, self.other_sizes)

    def length(self, n: Size) -> int:
        """An axis that depends on data is not left empty, since it could not be indexed."""
        is_known = current().facts.in_example(n) is not None
        return max(self.size(n), 0 if is_known and self.has_real_sizes else 1)

    def of(self, x: Any, convert: Convert | None) -> Any:
        """A real argument for a staged one. Without a way to `convert` them, tensors stay."""
        match x:
            case Tensor():
                return convert(x, self.of(x.array, None)) if convert else x
            case Traced(kind=Kind.ARRAY):
                return np.full(list(map(self.length, x.sizes)), self.element, x.dtype)
            case Traced() if x.dtype.kind == "i":
                return x.python_type(self.size(as_size(x.value)))
            case Traced():
                return x.python_type(0.5)
            case tuple() | list():
                return (list if isinstance(x, list) else tuple)(self.of(y, convert) for y in x)
            case slice():
                return slice(*self.of((x.start, x.stop, x.step), convert))
            case Series() if x.known is not None:
                return [self.of(item, convert) for item in x.known]
            case Series():
                with current().inside(Region()):
                    return [self.of(x.item(0), convert)] * max(1, self.size(x.length))
            case StandIn():
                refuse(f"passing a {type_of(x).__name__} to this function")
        return x


# Axes of two come first, since a shorter one shows no order in memory.
_EXAMPLES = [Example(real, n, x) for n in (2, 1, 0) for real in (True, False) for x in (1, 0)]


class Rehearsal(NamedTuple):
    """A call with an example's numbers, whose tensors are yet to be made."""

    function: Any
    arguments: tuple[Any, ...]
    names: tuple[str, ...]  # of the last arguments
    example: Example

    @property
    def tensors(self) -> list[Any]:
        """In the order in which they are converted."""
        return [x for x in _leaves(self.arguments) if isinstance(x, Tensor)]

    def run(self, convert: Convert) -> Trial:
        real = self.example.of(self.arguments, convert)
        count = len(real) - len(self.names)
        with warnings.catch_warnings(action="ignore"):
            result = self.function(*real[:count], **dict(zip(self.names, real[count:])))
        return Trial(self, result, count > 0 and result is real[0])


class Trial(NamedTuple):
    call: Rehearsal
    result: Any
    gives_operand: bool  # its very first argument

    @property
    def results(self) -> list[Any]:
        return list(_leaves(self.result))


def try_call(
    function: Any, args: Sequence[Any], keywords: Mapping[str, Any], convert: Convert
) -> Trial:
    """With the first example for which the call is valid."""
    failure = None
    for example in _EXAMPLES:
        arguments = example.of((*args, *keywords.values()), None)
        try:
            return Rehearsal(function, arguments, tuple(keywords), example).run(convert)
        except Exception as error:
            failure = failure or f"{type(error).__name__}: {error}".partition("\n")[0]
    raise StagingError(f"`{function.__name__}` fails for such arguments, with {failure}")


def _leaves(x: Any) -> Iterator[Any]:
    if isinstance(x, slice):
        x = x.start, x.stop, x.step
    if isinstance(x, tuple | list):
        yield from itertools.chain.from_iterable(map(_leaves, x))
    else:
        yield x
