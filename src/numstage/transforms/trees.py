"""Nested containers as trees, whose leaves are arrays and numbers."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..errors import StagingError
from ..library import PYTHON_NUMBERS, Traced, trace
from ..library.operands import refuse_unless
from ..staging.attributes import get_attribute
from ..staging.containers import Dict
from ..staging.lists import List
from ..staging.objects import Instance
from ..staging.state import Either, Mutable, Slot, held_by, type_of
from ..staging.tensors import Tensor, array_of


def is_leaf(x: Any) -> bool:
    return isinstance(x, (Traced, np.generic, *PYTHON_NUMBERS))


def rebuilt(tree: Any) -> Any:
    """The same leaves in new containers, whose identity does not depend on the path taken."""
    return tree_map(lambda x: x, tree, whole=True)


def merged(x: Any) -> Any:
    """One tree for a choice of like ones, as the caller's parameters and their update in a loop."""
    reason, hint = "the type of this value depends on the path taken", "give it one type"

    def chosen(choice: Any) -> Any:
        # The None of an unset variable or a missing `return` is seldom met, so the run refuses it.
        refuse_unless(int(choice is not None), reason, hint)
        return rebuilt(choice)

    x = x.split(chosen, promotes=True) if isinstance(x, Either) else x
    if isinstance(x, Either):
        raise StagingError(reason, hint)
    return x


def children(x: Any) -> dict[Any, Any] | None:
    """What a container holds, by position, key or field."""
    x = merged(x)
    if isinstance(x, tuple | List):
        return dict(enumerate(x))
    if isinstance(x, Dict):
        return dict(x.items())
    if isinstance(x, Instance) and dataclasses.is_dataclass(x.python_type):
        return {
            field.name: get_attribute(x, field.name) for field in dataclasses.fields(x.python_type)
        }
    return None


def _like(x: Any, parts: dict[Any, Any], whole: bool) -> Any:
    if isinstance(x, tuple):
        return tuple.__new__(type(x), parts.values())
    if isinstance(x, Instance):
        made = Instance(x.python_type, x.outside if whole else None)
        others = {name: slot.value for name, slot in x.slots.items()} if whole else {}
        made.slots = {name: Slot(name, value) for name, value in (others | parts).items()}
        return made
    return List.of(parts.values()) if isinstance(x, List) else Dict(parts)


def tree_map(function: Callable[..., Any], tree: Any, *others: Any, whole: bool = False) -> Any:
    """Apply a function to each leaf, and to what the other trees have in its place.

    Anything that is neither a leaf nor a container, such as None or a string, stays as it is.
    Only with `whole` does a dataclass keep the attributes that are not among its fields.
    """
    tree = merged(tree)
    if is_leaf(tree):
        return function(trace(tree), *others)
    if isinstance(tree, Tensor):
        result = function(array := tree.read(), *map(array_of, others))
        return tree if result is array else type(tree)(result) if is_leaf(result) else result
    parts = children(tree)
    if parts is None:
        return tree
    theirs = [children(other) for other in others]
    if any(each is None or each.keys() != parts.keys() for each in theirs):
        raise TypeError(
            f"a {type_of(tree).__name__} is matched with something of another structure"
        )
    return _like(
        tree,
        {
            key: tree_map(function, part, *(each[key] for each in theirs if each), whole=whole)
            for key, part in parts.items()
        },
        whole,
    )


def leaves(tree: Any) -> list[Traced]:
    found: list[Traced] = []
    tree_map(found.append, tree)
    return found


def with_leaves(tree: Any, new: Iterable[Any], whole: bool = False) -> Any:
    supply = iter(new)
    return tree_map(lambda _: next(supply), tree, whole=whole)


def held_arrays(tree: Any) -> list[Traced]:
    """Its leaves, and whatever other arrays and numbers its objects and closures hold."""
    pending, seen = [tree], set()
    for x in pending:
        if id(x) not in seen and not isinstance(x, Traced):
            seen.add(id(x))
            pending += held_by(x)
    return [x for x in pending if isinstance(x, Traced)]


def containers(tree: Any) -> Iterator[Mutable]:
    """Those of a tree that can be changed."""
    if isinstance(tree, List | Dict | Instance):
        yield tree
    for part in (children(tree) or {}).values() if not isinstance(tree, Either) else ():
        yield from containers(part)


def freeze(tree: Any) -> Any:
    """Refuse changes to the containers of a tree that stands for another."""
    for container in containers(tree):
        container.is_copy = True
    return tree


@contextmanager
def held_still(tree: Any) -> Iterator[None]:
    """Refuse changes to a tree while another stands for it, and would not show them."""
    held = [x for x in containers(tree) if children(x) is not None and not x.is_copy]
    for container in held:
        container.is_copy = True
    try:
        yield
    finally:
        for container in held:
            container.is_copy = False
