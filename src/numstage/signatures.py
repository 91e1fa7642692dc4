"""Arrays described by shape and dtype, and the check of arguments against such descriptions.

The check runs on real arguments before they are staged, to refuse them cheaply. It runs again on
their stand-ins, which turns it into guards: so a warm call checks its signature natively.
"""

from __future__ import annotations

import dataclasses
import inspect
import operator
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import ops
from .graph import DType, current, sizes
from .library import PYTHON_NUMBERS, Traced
from .staging import Abstract
from .staging.state import StandIn, type_of
from .transforms import trees

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


@dataclasses.dataclass(frozen=True, init=False, repr=False)
class TensorSpec(Abstract):
    """An array's shape and dtype. A size may be None, and so may the shape, for any rank."""

    __module__ = "numstage"

    shape: tuple[int | None, ...] | None
    dtype: DType

    def __init__(self, shape: Iterable[int | None] | None, dtype: DTypeLike = np.float64) -> None:
        if shape is not None:
            shape = tuple(None if n is None else operator.index(n) for n in shape)
            if any(n is not None and n < 0 for n in shape):
                raise ValueError(f"the shape {shape} has a negative size; None means unknown")
        vars(self).update(shape=shape, dtype=np.dtype(dtype))

    def __repr__(self) -> str:
        return f"TensorSpec({self.shape}, {self.dtype})"


def children(x: Any) -> dict[Any, Any] | None:
    """What a container holds, whether it is real or a stand-in."""
    if isinstance(x, StandIn):
        return trees.children(x)
    if isinstance(x, tuple | list):
        return dict(enumerate(x))
    if dataclasses.is_dataclass(x) and not isinstance(x, type | TensorSpec):
        return {field.name: getattr(x, field.name) for field in dataclasses.fields(x)}
    return x if isinstance(x, dict) else None


class Signature:
    """A nest of specs for each parameter that is not static, in order. None takes anything."""

    def __init__(
        self, fn: Callable[..., Any], specs: Sequence[Any], static: Collection[Any]
    ) -> None:
        if not isinstance(specs, list | tuple):
            raise TypeError("input_signature must be a list, with an entry for each argument")
        self.entries: dict[int | str, tuple[str, Any]] = {}  # by position and by name
        slots = [x for x in _slots(fn, len(specs) + len(static)) if x[1][0] not in static]
        if len(specs) > len(slots):
            raise TypeError(
                f"input_signature has {len(specs)} entries, "
                f"but {len(slots)} parameters are not static"
            )
        for (name, keys), spec in zip(slots, specs):
            self.entries |= dict.fromkeys(keys, (name, _frozen(spec)))

    def check(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        for key, x in (*enumerate(args), *keywords.items()):
            if key in self.entries:
                _check(*self.entries[key], x)


def _slots(fn: Callable[..., Any], most: int) -> Iterable[tuple[str, tuple[int | str, ...]]]:
    """The name of each place for an argument, and the keys that a call may give it under."""
    for position, parameter in enumerate(inspect.signature(fn).parameters.values()):
        name, kind = parameter.name, parameter.kind
        if kind is parameter.VAR_POSITIONAL:
            yield from ((f"{name}[{k}]", (position + k,)) for k in range(most))
        elif kind is parameter.POSITIONAL_OR_KEYWORD:
            yield name, (position, name)
        elif kind is not parameter.VAR_KEYWORD:
            yield name, (name if kind is parameter.KEYWORD_ONLY else position,)


def _frozen(spec: Any) -> Any:
    """A nest as dicts of our own, since guards would not notice a later change to the user's."""
    if spec is None or isinstance(spec, TensorSpec):
        return spec
    if (parts := children(spec)) is None:
        raise TypeError(f"input_signature has {spec!r}, where a TensorSpec should be")
    return {key: _frozen(part) for key, part in parts.items()}


def _check(name: str, spec: Any, x: Any) -> None:
    if isinstance(spec, TensorSpec):
        _check_array(name, spec, x)
    elif spec is not None:
        parts = children(x)
        if parts is None or parts.keys() != spec.keys():
            found = f"is of type {type_of(x).__name__}" if parts is None else f"has {list(parts)}"
            raise TypeError(f"argument `{name}` {found}, but its signature has items {list(spec)}")
        for key, part in spec.items():
            _check(f"{name}[{key!r}]", part, parts[key])


def _check_array(name: str, spec: TensorSpec, x: Any) -> None:
    subject, expected = f"argument `{name}`", f"but its signature is {spec}"
    if not isinstance(x, (Traced, np.ndarray, np.generic, *PYTHON_NUMBERS)):
        raise TypeError(f"{subject} is of type {type_of(x).__name__}, {expected}")
    array: Any = x.value if isinstance(x, Traced) else np.asarray(x)
    if array.dtype != spec.dtype:
        raise TypeError(f"{subject} has dtype {array.dtype}, {expected}")
    if spec.shape is not None and array.ndim != len(spec.shape):
        raise ValueError(f"{subject} has {array.ndim} axes, {expected}")
    subject = subject.replace("{", "{{").replace("}", "}}")
    for axis, (length, declared) in enumerate(zip(array.shape, spec.shape or ())):
        message = f"{subject} has length {{}} on axis {axis}, {expected}"
        if declared is None or length == declared:
            continue
        if isinstance(length, int):
            raise ValueError(message.format(length))
        if not current().facts.guess_equal(length, declared):
            ops.check(sizes.equal(length, declared), ValueError, message, length)
