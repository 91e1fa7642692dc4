"""The hook for arithmetic and comparisons: Python's rules for which operand gets to answer."""

from __future__ import annotations

import enum
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import library
from ..library import PYTHON_NUMBERS, Kind, Series, Traced
from ..library.traced import ARITHMETIC, COMPARISONS, is_operand
from . import prelude
from .constants import is_constant, real, staged
from .containers import Dict, Set
from .iterators import Range
from .lists import List
from .objects import Instance, Text, is_users_object, may_run_hooks, special, text
from .state import Either, StandIn, refuse, stager, type_of
from .tensors import Lengths, dialect_among
from .watching import COMPARING

Operator = Callable[..., Any]

_NUMERIC = frozenset([Traced, *PYTHON_NUMBERS])
_INERT = (type(None), type(NotImplemented), *PYTHON_NUMBERS)  # which ask nothing of an instance
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


def operate(function: Operator, *operands: Any) -> Any:
    if _NUMERIC.issuperset(map(type, operands)):
        return function(*operands)
    for k, x in enumerate(operands):
        if isinstance(x, Either):
            return x.split(lambda y, k=k: operate(function, *operands[:k], y, *operands[k + 1 :]))  # type: ignore[misc]
    if (owner := dialect_among(operands)) and all(map(_suits_tensor, operands)):
        return owner.call(function, operands, {})
    name = function.__name__.rstrip("_")
    if any(map(is_users_object, operands)):
        result = _by_methods(name, *operands)
        if isinstance(result, Either) and any(x is NotImplemented for x in result.choices):
            refuse("returning `NotImplemented` on only some paths", "decide by the operand's type")
        if result is not NotImplemented:
            return result
    if any(isinstance(x, Traced) for x in operands):
        operands = tuple(_beside_traced(x, name, operands) for x in operands)
    if _makes_array(name, operands):
        if isinstance(operands[0], Series) and name not in (*ARITHMETIC, *COMPARISONS):
            function = getattr(operator, f"__{name[1:]}__")  # `items += array` makes a new array
        return function(*map(library.trace, operands))
    if name in COMPARISONS:
        return _compare(function, *operands)
    return _built_in(function, name, *operands)


def _suits_tensor(x: Any) -> bool:
    """A string formats a tensor, and an instance has operators of its own."""
    return type_of(x) is not str and not isinstance(x, Instance)


def _makes_array(name: str, operands: tuple[Any, ...]) -> bool:
    """Whether NumPy takes a list or range for an array here. A scalar times a list repeats it."""
    kinds = np.ndarray if name in ("mul", "imul") else (np.ndarray, np.generic)
    has_numpy = any(issubclass(type_of(x), kinds) for x in operands)
    return has_numpy and any(isinstance(x, Series) for x in operands)


def _by_methods(name: str, left: Any, *rest: Any) -> Any:
    if not rest:
        return special(left, f"__{name}__")
    (right,) = rest
    plain = name if name in (*ARITHMETIC, *COMPARISONS) else name[1:]
    mirrored = _MIRRORED.get(plain, f"r{plain}")
    if issubclass(type_of(left), (np.ndarray, np.generic)):
        if not isinstance(right, Instance):
            return NotImplemented
        left = _as_numpy_passes(left, right)
    turns = [(left, plain, right), (right, mirrored, left)]
    first, second = type_of(left), type_of(right)
    if first is second and plain in ARITHMETIC:
        turns.pop()
    elif first is not second and issubclass(second, first):
        methods = [getattr(cls, f"__{mirrored}__", None) for cls in (first, second)]
        if plain in COMPARISONS or methods[0] is not methods[1]:
            turns.reverse()
    for owner, method, other in turns if name == plain else [(left, name, right), *turns]:
        result = special(owner, f"__{method}__", other)
        if result is NotImplemented and method == "ne":
            result = special(owner, "__eq__", other)
            result = result if result is NotImplemented else stager().not_(result)
        if result is not NotImplemented:
            return result
    return NotImplemented


def _as_numpy_passes(x: Any, instance: Instance) -> Any:
    """What the reflected method of an instance gets, when a NumPy object is on its left."""
    find = stager().outside.class_attribute
    if find(instance.python_type, "__array_ufunc__") is None:
        return x
    protocols = ("__len__", "__array__", "__array_ufunc__", "__array_priority__")
    if type_of(x) is np.ndarray or any(hasattr(instance.python_type, name) for name in protocols):
        refuse(f"mixing NumPy with a {instance.python_type.__name__}", "put the instance first")
    return x.item()


def _beside_traced(x: Any, name: str, operands: tuple[Any, ...]) -> Any:
    """Python would ask `x` about a real number, where it would now be asked about a `Traced`."""
    if isinstance(x, enum.IntEnum | enum.IntFlag) and name in COMPARISONS:
        return int(x)
    if isinstance(x, enum.IntEnum):
        has_numpy = any(isinstance(y, Traced) and y.kind is not Kind.PYTHON for y in operands)
        return np.int64(x) if has_numpy else int(x)
    has_array = any(type_of(y) is np.ndarray for y in operands)
    if not (is_operand(x) or type_of(x) is str) and (has_array or isinstance(x, (int, float))):
        refuse(f"mixing numbers with a {type_of(x).__name__}")
    return x


def _compare(test: Operator, a: Any, b: Any) -> Any:
    active = stager()
    if any(isinstance(x, Lengths) and isinstance(y, List) for x, y in ((a, b), (b, a))):
        refuse("comparing a tensor's shape with a list", "compare it with a tuple")
    is_sequence = isinstance(a, tuple | List)
    if is_constant((a, b)) and not (is_sequence and may_run_hooks((a, b), COMPARING)):
        return staged(test(real(a), real(b)))
    if any(issubclass(type_of(a), kind) and issubclass(type_of(b), kind) for kind in (tuple, list)):
        return active.call(prelude.compare_sequences, (test, a, b), {})
    if all(is_operand(x) for x in (a, b)) and any(
        isinstance(x, (Traced, np.generic)) for x in (a, b)
    ):
        return library.call(test, (a, b), {})
    if test not in (operator.eq, operator.ne):
        return _built_in(test, test.__name__, a, b)
    if isinstance(a, Dict) and isinstance(b, Dict):
        are_equal = active.call(prelude.equal_dicts, (a, b), {})
    elif isinstance(a, Range) and isinstance(b, Range):
        are_equal = range(*a.parts()) == range(*b.parts())
    elif a is None or b is None or all(_is_plain(x) for x in (a, b)):
        are_equal = active.is_(a, b) if type_of(a) is type_of(b) else False
    else:
        refuse(f"comparing a {type_of(a).__name__} with a {type_of(b).__name__}")
    return are_equal if test is operator.eq else active.not_(are_equal)


def _is_plain(x: Any) -> bool:
    """Whether, by this point, `x` is equal only to itself."""
    return isinstance(x, (Instance, List, Dict)) or not isinstance(x, (StandIn, slice))


def _built_in(function: Operator, name: str, left: Any, *rest: Any) -> Any:
    operands = (left, *rest)
    if isinstance(left, Set) and name not in (*ARITHMETIC, *COMPARISONS):
        refuse("changing a set")
    runs_hooks = name.endswith("mod") and may_run_hooks(operands)
    if isinstance(left, (str, Text, Set)) and is_constant(operands) and not runs_hooks:
        return staged(function(*real(operands)))
    if type_of(left) is str and _gives_string(name.removeprefix("i"), *map(type_of, rest)):
        return text(function, *operands)
    try:
        return function(*operands)
    except TypeError:
        # This names one of our classes. If Python would raise too, let it do so in its own words.
        if all(
            type_of(x) in (list, dict, tuple, str, type(None), *PYTHON_NUMBERS) for x in operands
        ):
            function(*(type_of(x)() for x in operands))
        if all(isinstance(x, Instance) or type_of(x) in _INERT for x in operands):
            names = " and ".join(repr(type_of(x).__name__) for x in operands)
            raise TypeError(f"unsupported operand type(s) for {name}: {names}") from None
        raise


def _gives_string(name: str, right: type | None = None) -> bool:
    return name == "mod" or (name, right) in (("add", str), ("mul", int))
