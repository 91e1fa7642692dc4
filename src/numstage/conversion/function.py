"""From a function to its converted function.

The converted code depends only on the original code and the transformers, and is cached. All else
(the overloads, the globals, the closure's cells) reaches it through one free variable, `_ns`.
"""

from __future__ import annotations

import ast
import inspect
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any
from weakref import WeakKeyDictionary

from . import source
from .arithmetic import operators
from .calls import functions
from .containers import data
from .control import control_flow
from .logic import logical_ops
from .rewriter import BLOCK_PREFIX, Rewriter, Transformer, variables
from .runtime import Runtime
from .scopes import outer_scope
from .syntax import RUNTIME, Function

# Control flow is last, because its rules replace the statements that the others adjust.
ALL = (variables, data, functions, operators, logical_ops, control_flow)

_MARK = "<converted by numstage>"
_cache: WeakKeyDictionary[CodeType, dict[object, CodeType]] = WeakKeyDictionary()


def convert(
    fn: Callable[..., Any], overloads: object, transformers: Iterable[Transformer] = ALL
) -> Callable[..., Any]:
    """A copy of `fn` in which the syntax that `transformers` cover calls the hooks of `overloads`.

    `overloads` is any object; for a hook that it lacks, the function does what Python does.
    If its hooks only work together, it lists the transformers that it `requires`.
    Raises `SourceError` if the source of `fn` cannot be found, or has changed since it was loaded.
    """
    if isinstance(fn, MethodType):
        return MethodType(convert(fn.__func__, overloads, transformers), fn.__self__)
    original, chosen = _code_of(fn), _in_order([*transformers, *getattr(overloads, "requires", ())])
    variants = _cache.setdefault(original, {})
    # Code objects compare equal without regard to these two names.
    key = original.co_filename, original.co_qualname, chosen
    if key not in variants:
        variants[key] = _convert_code(original, fn.__globals__, chosen)
    code = variants[key]

    free = dict(zip(original.co_freevars, fn.__closure__ or ()))
    runtime = Runtime(overloads, variables in chosen, fn.__globals__, free)
    cells = {**free, RUNTIME: CellType(runtime)}
    # In a class, merely naming a local `super` asks for a `__class__` that `fn` may not have.
    closure = tuple(cells.get(name, CellType()) for name in code.co_freevars)
    converted = FunctionType(code, fn.__globals__, fn.__name__, fn.__defaults__, closure)
    for name in ("__kwdefaults__", "__qualname__", "__module__", "__doc__", "__annotations__"):
        setattr(converted, name, getattr(fn, name))
    return runtime.entry(converted)


def is_converted(fn: object) -> bool:
    """Whether `fn` came from `convert`, or was defined by a function that did."""
    function = fn.__func__ if isinstance(fn, MethodType) else fn
    return isinstance(function, FunctionType) and function.__code__.co_consts[-1:] == (_MARK,)


def converted_source(fn: Callable[..., Any], transformers: Iterable[Transformer] = ALL) -> str:
    """What `convert` makes of `fn`, for reading. `$x` is the box of `x`, and `$$x` of a global."""
    with room_to_recurse():
        return ast.unparse(_rewrite(_code_of(fn), fn.__globals__, _in_order(transformers)))


def _code_of(fn: object) -> CodeType:
    if not isinstance(fn, FunctionType):
        raise TypeError(f"only functions written in Python can be converted, not {fn!r}")
    if is_converted(fn):
        raise ValueError(f"`{fn.__qualname__}` is already converted; convert the original instead")
    return fn.__code__


def _in_order(transformers: Iterable[Transformer]) -> tuple[Transformer, ...]:
    """A user's own transformers come first, so that they meet a node before it becomes a hook."""
    chosen = dict.fromkeys(transformers)
    if strangers := [each for each in chosen if not isinstance(each, Transformer)]:
        raise TypeError(f"expected transformers such as `control_flow`, not {strangers[0]!r}")
    return tuple(sorted(chosen, key=lambda each: ALL.index(each) if each in ALL else -1))


def _rewrite(
    code: CodeType, namespace: dict[str, Any], transformers: tuple[Transformer, ...]
) -> Function:
    definition = source.find_definition(code, namespace)
    class_name = next((name for name, is_class in source.surroundings(code) if is_class), None)
    outer = outer_scope((name for name in code.co_freevars if name != "__class__"), class_name)
    evaluates_annotations = not code.co_flags & source.POSTPONED_ANNOTATIONS
    Rewriter(transformers, outer, evaluates_annotations).rewrite_function(definition)
    return definition


def _convert_code(
    code: CodeType, namespace: dict[str, Any], transformers: tuple[Transformer, ...]
) -> CodeType:
    with room_to_recurse():
        definition = _rewrite(code, namespace, transformers)
        free_names = [RUNTIME, *(name for name in code.co_freevars if name == "__class__")]
        compiled = source.compile_enclosed(source.enclose(definition, code, free_names), code)
        return _label(compiled, code.co_name, code.co_qualname)


def _label(code: CodeType, name: str, qualname: str) -> CodeType:
    """Mark `code` and all within it as converted, and hide our closures from their names."""
    separator = ".<locals>." if code.co_flags & inspect.CO_NEWLOCALS else "."
    constants = []
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            if _is_our_closure(constant):
                constant = _label(constant, name, qualname)
            else:
                constant = _label(
                    constant, constant.co_name, qualname + separator + constant.co_name
                )
        elif separator == "." and isinstance(constant, str) and constant == code.co_qualname:
            constant = qualname  # a class body assigns its `__qualname__` from a constant
        constants.append(constant)
    return code.replace(co_name=name, co_qualname=qualname, co_consts=(*constants, _MARK))


def _is_our_closure(code: CodeType) -> bool:
    if code.co_name == "<lambda>":
        return "run_lambda" not in code.co_names
    return code.co_name.startswith((BLOCK_PREFIX, "<listcomp>", "<generic parameters"))


_RECURSION_ROOM = 10_000  # Python frames, which a thread's stack of 8 MB can hold
_recursion_lock = threading.RLock()
os.register_at_fork(
    before=_recursion_lock.acquire,
    after_in_parent=_recursion_lock.release,
    after_in_child=_recursion_lock.release,
)


@contextmanager
def room_to_recurse() -> Iterator[None]:
    """Each arm of an `elif` chain nests in the last, and costs a few frames to walk or to run.

    The limit belongs to the whole process, so one thread at a time may lift it.
    """
    with _recursion_lock:
        limit = sys.getrecursionlimit()
        lifted = max(limit, _RECURSION_ROOM)
        sys.setrecursionlimit(lifted)
        try:
            yield
        finally:
            if sys.getrecursionlimit() == lifted:  # or else somebody has set their own
                sys.setrecursionlimit(limit)
