"""Python's scoping rules: which names a scope binds, and which variable each name means.

Functions, lambdas and comprehensions keep their variables in boxes. Class bodies, type parameters
and asynchronous comprehensions leave theirs to Python, but reach outer variables through boxes.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterable, Iterator
from dataclasses import field
from enum import Enum, auto
from typing import Any

from ..structs import Struct
from .syntax import BOX_PREFIX, CHILD_FIELDS, Comprehension, Function, parameters_of


class Kind(Enum):
    FUNCTION = auto()
    COMPREHENSION = auto()
    GENERATOR = auto()
    CLASS = auto()
    TYPE_PARAMETERS = auto()
    CLOSURE = auto()  # the free variables of the function being converted
    MODULE = auto()


_EXPRESSION_KINDS = (Kind.COMPREHENSION, Kind.GENERATOR)
_INLINED_KINDS = (Kind.COMPREHENSION,) if sys.version_info >= (3, 12) else ()


class Scope(Struct):
    kind: Kind
    parent: Scope | None
    class_name: str | None
    """The innermost enclosing class, which gives private names their prefix."""
    names: dict[str, None] = field(default_factory=dict)
    """The names bound here, in order of appearance."""
    declared_global: set[str] = field(default_factory=set)
    first_parameter: str | None = None
    opaque: str | None = None
    """The construct, if any, that keeps this scope's code from being moved into closures."""
    writes: list[str] = field(default_factory=list)
    """A log of the names assigned by the code rewritten so far."""
    blocks: list[ast.stmt] = field(default_factory=list)
    """The closures that hold this function's branches and loop bodies."""

    @property
    def is_boxed(self) -> bool:
        if self.kind in _EXPRESSION_KINDS:
            return self.opaque is None
        return self.kind not in (Kind.CLASS, Kind.TYPE_PARAMETERS)

    def box(self, name: str) -> str:
        """The identifier of the box for `name`, a variable of this scope."""
        # One function holds the boxes of its locals and of the globals that inner functions use.
        return BOX_PREFIX * (2 if self.kind is Kind.MODULE else 1) + name

    def mangle(self, name: str) -> str:
        prefix = (self.class_name or "").lstrip("_")
        if prefix and name.startswith("__") and not name.endswith("__"):
            return f"_{prefix}{name}"
        return name

    def declare(self, names: Iterable[str]) -> None:
        self.names.update(dict.fromkeys(map(self.mangle, names)))

    def outwards(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent

    def up_to_statement(self) -> Iterator[Scope]:
        """This scope and those around it, as far as the one that holds the current statement."""
        for scope in self.outwards():
            yield scope
            if scope.kind not in _EXPRESSION_KINDS:
                return

    def resolve(self, name: str) -> tuple[Scope, bool]:
        """The scope that owns `name`, and whether it belongs to an enclosing frame."""
        sees_class, is_free, is_global = True, False, False
        for scope in self.outwards():
            if scope.kind is not Kind.CLASS or sees_class:
                is_global = is_global or name in scope.declared_global
                if name in scope.names and not is_global:
                    return scope, is_free
            sees_class = sees_class and scope.kind is Kind.TYPE_PARAMETERS
            is_free = is_free or scope.kind not in _INLINED_KINDS
        scope.names[name] = None
        return scope, False

    def log_write(self, name: str, owner: Scope) -> None:
        for scope in self.up_to_statement():
            scope.writes.append(name)
            if scope is owner:
                return


def outer_scope(free_names: Iterable[str], class_name: str | None) -> Scope:
    """What surrounds the function being converted."""
    module = Scope(Kind.MODULE, None, None)
    return Scope(Kind.CLOSURE, module, class_name, dict.fromkeys(free_names))


def function_scope(node: Function, parent: Scope) -> Scope:
    scope = Scope(Kind.FUNCTION, parent, parent.class_name)
    scope.declare(parameter.arg for parameter in parameters_of(node))
    survey = _Survey([node.body] if isinstance(node, ast.Lambda) else node.body)
    survey.fill(scope)
    scope.opaque = "async" if isinstance(node, ast.AsyncFunctionDef) else survey.opaque
    if positional := node.args.posonlyargs + node.args.args:
        scope.first_parameter = positional[0].arg
    return scope


def class_scope(node: ast.ClassDef, parent: Scope) -> Scope:
    scope = Scope(Kind.CLASS, parent, node.name, opaque="class")
    scope.declare(["__module__", "__qualname__", "__annotations__"])
    _Survey(node.body).fill(scope)
    return scope


def comprehension_scope(node: Comprehension, parent: Scope) -> Scope:
    kind = Kind.GENERATOR if isinstance(node, ast.GeneratorExp) else Kind.COMPREHENSION
    scope = Scope(kind, parent, parent.class_name)
    _Survey([clause.target for clause in node.generators]).fill(scope)
    scope.opaque = "async" if _Survey([node]).awaits else None
    return scope


def type_parameter_scope(node: ast.AST, parent: Scope) -> Scope:
    scope = Scope(Kind.TYPE_PARAMETERS, parent, parent.class_name, opaque="class")
    scope.declare(parameter.name for parameter in getattr(node, "type_params", ()))
    return scope


def names_bound_by(node: ast.Import | ast.ImportFrom | ast.pattern) -> list[str]:
    return _Survey([node]).bound


def names_imported_by(module: ast.Module) -> list[str]:
    return _Survey(module.body).imported


class _Survey:
    """What some code binds and does in its own scope, leaving out the scopes nested in it."""

    def __init__(self, code: Iterable[ast.AST]) -> None:
        self.bound: list[str] = []
        self.imported: list[str] = []
        self.declared_global: list[str] = []
        self.declared_nonlocal: list[str] = []
        self.opaque: str | None = None
        self.awaits = self.jumps = False
        pending: list[Any] = list(code)[::-1]
        while pending:
            node = pending.pop()
            if type(node) is ast.Name:
                if type(node.ctx) is not ast.Load:
                    self.bound.append(node.id)
            elif type(node) is list:
                pending += reversed(node)
            elif isinstance(node, ast.AST):
                fields = CHILD_FIELDS[type(node)]
                if type(node) in _NOTABLE:
                    fields = self._note(node) or fields
                for name in reversed(fields):
                    pending.append(getattr(node, name, None))

    def _note(self, node: ast.AST) -> tuple[str, ...] | None:
        """Record `node`. If only some of its fields belong to this scope, return those."""
        match node:
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
                self.bound.append(name)
                return "decorator_list", "args", "returns"
            case ast.ClassDef(name):
                self.bound.append(name)
                return "decorator_list", "bases", "keywords"
            case ast.Lambda():
                return ("args",)
            case ast.comprehension():
                self.awaits = self.awaits or bool(node.is_async)
                return "iter", "ifs"
            case ast.alias(name, alias):
                self.bound.append(alias or name.partition(".")[0])
                self.imported.append(self.bound[-1])
            case (
                ast.ExceptHandler(name=str(name))
                | ast.MatchAs(name=str(name))
                | ast.MatchStar(name=str(name))
                | ast.MatchMapping(rest=str(name))
            ):
                self.bound.append(name)
            case ast.Global(names):
                self.declared_global += names
            case ast.Nonlocal(names):
                self.declared_nonlocal += names
            case ast.Await():
                self.awaits = True
            case ast.Yield() | ast.YieldFrom():
                self.opaque = "yield"
            case ast.Return() | ast.Break() | ast.Continue():
                self.jumps = True
            case ast.Try() | ast.TryStar() if _Survey(node.finalbody).jumps:
                # Such a jump discards the exception in flight, which setting a flag would not do.
                self.opaque = self.opaque or "try"
        return None

    def fill(self, scope: Scope) -> None:
        outside = {*self.declared_global, *self.declared_nonlocal}
        scope.declare(name for name in self.bound if name not in outside)
        scope.declared_global.update(map(scope.mangle, self.declared_global))


# A `match` tries its cases in turn, which is too slow for the many nodes that meet none of them.
_NOTABLE = {
    *(ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, ast.comprehension),
    *(ast.alias, ast.ExceptHandler, ast.MatchAs, ast.MatchStar, ast.MatchMapping),
    *(ast.Global, ast.Nonlocal, ast.Await, ast.Yield, ast.YieldFrom),
    *(ast.Return, ast.Break, ast.Continue, ast.Try, ast.TryStar),
}
